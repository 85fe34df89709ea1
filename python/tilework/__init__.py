"""Tenstorrent's software stack on ordinary CPUs. This package holds what upstream lacks."""

from tilework import _C
from tilework._C import OutOfMemory, PortabilityWarning
from tilework._dry_run import NoValues, dry_run
from tilework._loading import load
from tilework._settings import Settings, configure, settings
from tilework.precision import PrecisionReport, compare_precision
from tilework.program import CardStep, KernelTime, Memory, Program, TensorInfo
from tilework.recording import Run, record

__version__ = _C.version

__all__ = [
    "CardStep",
    "KernelTime",
    "Memory",
    "NoValues",
    "OutOfMemory",
    "PortabilityWarning",
    "PrecisionReport",
    "Program",
    "Run",
    "Settings",
    "TensorInfo",
    "compare_precision",
    "configure",
    "dry_run",
    "load",
    "record",
    "settings",
    "supported_ops",
]


def supported_ops() -> list[str]:
    """The ATen ops that have rows in C. Others compile if PyTorch can decompose them to these."""
    return sorted(_C.aten_op_names())
