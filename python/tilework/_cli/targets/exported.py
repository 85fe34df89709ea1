"""FILE.pt2, as torch.export.save writes it."""

import argparse
import inspect
import logging
import os
import zipfile
from typing import Any, Self

import torch

from tilework._cli.progress import Progress
from tilework._cli.targets.model import Model


class _Exported(torch.nn.Module):
    """Takes every argument by name, and hides that an exported module refuses eval()."""

    def __init__(self, exported: torch.export.ExportedProgram) -> None:
        super().__init__()
        self.model = exported.module()
        parameters = list(inspect.signature(self.model.forward).parameters)
        self.positional = parameters[: len(exported.example_inputs[0])]

    def forward(self, /, **named: Any) -> Any:
        return self.model(*[named.pop(name) for name in self.positional], **named)

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        return self


def load(options: argparse.Namespace, progress: Progress) -> Model:
    path = options.target
    os.stat(path)
    if not zipfile.is_zipfile(path):
        raise ValueError(f'Cannot load "{path}": it is not an archive from torch.export.save')
    with progress.step(f"Reading {path}"):
        exported = _read(path)
    if exported.example_inputs is None:
        raise ValueError(
            f'"{path}" holds no example inputs; set `example_inputs` before torch.export.save'
        )
    module, (args, kwargs) = _Exported(exported), exported.example_inputs
    samples = dict(zip(module.positional, args, strict=True)) | kwargs
    model = Model(os.path.basename(path), module, samples)
    model.read_inputs(options)
    return model


def _read(path: str) -> torch.export.ExportedProgram:
    logging.disable(logging.WARNING)  # PyTorch logs a backtrace before it tries an older format
    try:
        return torch.export.load(path)
    except Exception as error:
        raise ValueError(f'Cannot load "{path}": torch.export.load says: {error}') from error
    finally:
        logging.disable(logging.NOTSET)
