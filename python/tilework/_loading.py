"""Programs from files. They need no PyTorch, so they take NumPy's arrays too."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tilework import _C
from tilework.program import KernelTime, Program

_Result = TypeVar("_Result")


def load(path: str | os.PathLike[str], card: str | None = None) -> LoadedProgram:
    """Read a program that `Program.save` wrote, and plan it for `card` (default: TILEWORK_CARD).

    Raises ValueError for a damaged file, NotImplementedError for one that needs a newer Tilework,
    and tilework.OutOfMemory if the program does not fit the card.
    """
    os.stat(path)  # for the usual OSError
    return LoadedProgram(_C.load_program(path, card))


class LoadedProgram(Program):
    """Call it with torch tensors to get torch tensors, or with NumPy arrays to get NumPy arrays."""

    def __init__(self, native: _C.Program) -> None:
        super().__init__(native)
        self._updated = native.updated_inputs()
        self._has_met_torch = False

    def __call__(self, *inputs: Any) -> list[Any]:
        return super().__call__(*inputs)

    def profile(self, *inputs: Any) -> list[KernelTime]:
        return super().profile(*inputs)

    def _run(
        self, method: Callable[..., _Result], inputs: Sequence[Any]
    ) -> tuple[list[Any], _Result]:
        if len(inputs) != len(self._input_types):
            count = f"{len(inputs)} input" + "s" * (len(inputs) != 1)
            raise ValueError(f"got {count}, but {self._expectation()}")
        torch = sys.modules.get("torch")
        if torch is not None and not self._has_met_torch:
            _C.share_openmp()
            self._has_met_torch = True
        if torch is not None and any(isinstance(given, torch.Tensor) for given in inputs):
            return self._run_on_tensors(method, inputs)
        return self._run_on_arrays(method, inputs)

    def _run_dry(self, inputs: Sequence[Any]) -> list[Any]:
        torch = sys.modules.get("torch")
        if torch is None or not all(isinstance(given, torch.Tensor) for given in inputs):
            raise TypeError("in a dry run a program takes torch tensors; NumPy's must have values")
        return super()._run_dry(inputs)

    def _run_on_tensors(
        self, method: Callable[..., _Result], inputs: Sequence[Any]
    ) -> tuple[list[Any], _Result]:
        import torch

        tensors = self._checked(inputs)
        self._check_apart(inputs)
        with self._lock:
            result = self._run_locked(method, tensors)
        for index in self._updated:
            if tensors[index] is not inputs[index]:
                inputs[index].detach().copy_(tensors[index])
            torch.autograd.graph.increment_version(inputs[index])
        return result

    def _run_on_arrays(
        self, method: Callable[..., _Result], inputs: Sequence[Any]
    ) -> tuple[list[Any], _Result]:
        from tilework import _ndarrays

        held = [
            _ndarrays.readable(given, self._input_types[index], f"input {index}")
            for index, given in enumerate(inputs)
        ]
        for index in self._updated:
            if not inputs[index].flags.writeable:
                raise ValueError(f"input {index} is read-only, but the program writes to it")
        self._check_apart(inputs)
        outputs = [_ndarrays.empty(output) for output in self._output_types]
        dtypes = [dtype for dtype, _ in self._input_types + self._output_types]
        with self._lock:
            arrays = list(map(_ndarrays.array_of, held + outputs, dtypes))
            result = method(self._native, arrays, len(inputs))
        for index in self._updated:
            if held[index] is not inputs[index]:
                inputs[index][...] = _ndarrays.values(held[index], dtypes[index])
        return list(map(_ndarrays.values, outputs, dtypes[len(inputs) :])), result

    def _check_apart(self, inputs: Sequence[Any]) -> None:
        """The program was made for separate inputs; one would not see a write to the other."""
        if self._updated:
            from tilework._overlap import check_apart

            check_apart(inputs, [f"input {index}" for index in range(len(inputs))], self._updated)
