"""What forge.compile returns."""

import os
from typing import Any, NoReturn

import torch

from forge._C import runtime
from forge.module import PyTorchModule
from forge.tensor import unwrapped_arguments
from tilework._torch.module_program import ModuleProgram
from tilework._torch.training import TrainingProgram


class CompiledModel:
    """Call it as the module is called. It always returns a flat list of new tensors."""

    def __init__(self, program: ModuleProgram | TrainingProgram, module: PyTorchModule) -> None:
        self.program = program
        self.framework_module = module
        self.module_name = module.name
        program._set_name(module.name)

    def __call__(self, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
        operands, named = unwrapped_arguments(args, kwargs)
        return self.program(*operands, **named)

    def backward(self) -> list[runtime.Tensor]:
        raise RuntimeError(f"{self.module_name} has no backward pass; compile with training=True")

    def step(self) -> None:
        raise RuntimeError(
            f"{self.module_name} was compiled without one of forge.optimizers; "
            "with PyTorch's, call optimizer.step()"
        )

    def optimizer_on_device(self) -> bool:
        """Whether it was compiled with one of forge.optimizers."""
        return False

    def update_host_weights(self) -> None:
        """Does nothing: an optimizer's step writes to the module's own weights."""

    def training(self) -> bool:
        """Whether a backward pass was compiled."""
        return False

    def save(self, output_path: str | os.PathLike[str]) -> None:
        """Write a program file, for `tilework.load` or twrun. A card cannot run it."""
        if not os.fspath(output_path).endswith((".ttnn", ".twp")):
            raise ValueError(f"'{output_path}' must have a '.ttnn' extension, or '.twp'")
        self.program.save(output_path)

    def export_to_cpp(self, export_path: str | os.PathLike[str]) -> NoReturn:
        """Upstream writes C++ for a card. Here the way to a card is a Python script."""
        raise NotImplementedError(
            "Tilework writes no C++; compiled.program.to_python(folder) writes the same calls as a "
            "ttnn script for a card"
        )

    def refresh_weights(self) -> None:
        """Read every weight again, after a write through `.data` to only a few of its elements."""
        self.program.refresh_weights()

    def __repr__(self) -> str:
        return f"CompiledModel({self.module_name!r})"
