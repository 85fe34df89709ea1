"""What forge.compile returns."""

import os
from typing import Any

import torch

from tilework._torch.module_program import ModuleProgram


class CompiledModel:
    """Call it as the module is called. It always returns a flat list of new tensors."""

    def __init__(self, program: ModuleProgram, module_name: str) -> None:
        self.program = program
        self.module_name = module_name

    def __call__(self, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
        return self.program(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
        return self.program(*args, **kwargs)

    def training(self) -> bool:
        """Whether a backward pass was compiled."""
        return False

    def save(self, output_path: str | os.PathLike[str]) -> None:
        """Write a program file, for `tilework.load` or twrun. A card cannot run it."""
        if not os.fspath(output_path).endswith((".ttnn", ".twp")):
            raise ValueError(f"'{output_path}' must have a '.ttnn' extension, or '.twp'")
        self.program.save(output_path)

    def refresh_weights(self) -> None:
        """Read every weight again, after a write through `.data` to only a few of its elements."""
        self.program.refresh_weights()

    def __repr__(self) -> str:
        return f"CompiledModel({self.module_name!r})"
