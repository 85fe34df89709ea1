"""Tells the user about work that PyTorch does in our place, and finds the ops chosen for it."""

import re
import warnings
import weakref
from collections.abc import Collection, Mapping

import torch
from torch.fx import Node

from torch_ttnn._option import TorchTtnnOption


class FallbackWarning(UserWarning):
    """A part of a compiled model runs in PyTorch, so the card plan says nothing about it."""


DATA_DEPENDENT = "the shape of its result depends on the data"

_reported: weakref.WeakKeyDictionary[TorchTtnnOption, set[str]] = weakref.WeakKeyDictionary()


def report(option: TorchTtnnOption, reasons: Mapping[str, str]) -> None:
    """Warn once for each option and subject, or raise if the option allows no fallback."""
    if reasons and not option.allow_fallback:
        lines = [f"  {subject}: {reason}" for subject, reason in reasons.items()]
        raise NotImplementedError(
            "\n".join(["allow_fallback is off, and this would run in PyTorch:", *lines])
        )
    reported = _reported.setdefault(option, set())
    for subject, reason in reasons.items():
        if subject not in reported:
            warnings.warn(f"{subject} runs in PyTorch: {reason}", FallbackWarning, stacklevel=1)
            reported.add(subject)


def packet_name(op: str) -> str:
    """The name without its overload."""
    return ".".join(op.split(".")[:2])


def chosen_names(ops: Collection[object]) -> frozenset[str]:
    """The full names of the ops in `run_in_pytorch`."""
    if isinstance(ops, str) or not isinstance(ops, Collection):
        raise TypeError(f"run_in_pytorch must be a list of ops or of their names, not {ops!r}")
    return frozenset(map(_full_name, ops))


def _full_name(op: object) -> str:
    name = str(op).replace("::", ".")
    name = name if "." in name else f"aten.{name}"
    found: object = torch.ops
    for part in name.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        raise ValueError(
            f"run_in_pytorch: {op!r} is not an op; give one like 'gelu', 'aten.add.Tensor' or "
            "torch.ops.aten.mm"
        )
    return name


def is_chosen(node: Node, names: Collection[str]) -> bool:
    """PyTorch takes ops such as linear apart before we see them, so their pieces count too."""
    ops = [str(node.target), str(node.meta.get("original_aten"))]
    for call, _ in (node.meta.get("source_fn_stack") or [])[-1:]:
        ops.append("aten." + re.sub(r"_\d+$", "", call))
    return any(op in names or packet_name(op) in names for op in ops)
