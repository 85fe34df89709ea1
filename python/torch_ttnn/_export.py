"""The option export_code: each program is written out as a `ttnn` script before its first run."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch

from tilework._card.folder import write
from tilework.program import Program
from torch_ttnn._option import TorchTtnnOption

Exporter: TypeAlias = Callable[[Program, Sequence[torch.Tensor]], None]


def exporter_for(option: TorchTtnnOption) -> Exporter | None:
    if not option.export_code:
        return None
    parent = f"export_code/{option.export_code}/{option.metrics_path}"
    return functools.partial(_export, parent, option.export_code == "accuracy")


def _export(parent: str, compares: bool, program: Program, inputs: Sequence[torch.Tensor]) -> None:
    folders = (f"{parent}/{number:02}" for number in itertools.count())
    free = next(itertools.filterfalse(os.path.lexists, folders))
    write(program.card_plan(), free, inputs, with_outputs=compares)
