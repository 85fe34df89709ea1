"""The arguments that a module was compiled for: their nesting, their tensors and the rest."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from tilework import _tensors
from tilework._torch import trees


class Arguments:
    """Anything but a tensor is a constant of the program, so each call must repeat it."""

    def __init__(
        self, module: torch.nn.Module, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self._parameters = _positional_names(module)
        self._keywords = list(kwargs)
        self._positional_count = len(args)
        named = self._named(args, kwargs)
        tensors = [
            (path, leaf) for path, leaf in trees.leaves(named) if isinstance(leaf, torch.Tensor)
        ]
        self.names = [path for path, _ in tensors]
        self.types = [_tensors.type_of(tensor) for _, tensor in tensors]
        self._devices = [tensor.device for _, tensor in tensors]
        self._is_plain = all(isinstance(value, torch.Tensor) for value in named.values())
        # The samples' memory is not kept.
        shells = (_tensors.empty(tensor_type, "meta") for tensor_type in self.types)
        self._tree = trees.with_tensors(named, shells)
        self._leaves = list(trees.leaves(self._tree))

    def new_tensors(self) -> list[torch.Tensor]:
        """Distinct ones: export would merge two inputs whose samples are one object."""
        return list(map(_tensors.empty, self.types, self._devices))

    def nest(self, tensors: Sequence[torch.Tensor]) -> tuple[list[Any], dict[str, Any]]:
        values = list(trees.with_tensors(self._tree, iter(tensors)).values())
        count = self._positional_count
        return values[:count], dict(zip(self._keywords, values[count:], strict=True))

    def flatten(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
        """The tensors of a call. They may also be given alone, in order."""
        if not kwargs and self._are_tensors_alone(args):
            return args
        given = dict(trees.leaves(self._named(args, kwargs)))
        tensors = []
        for path, sample in self._leaves:
            if path not in given:
                raise ValueError(f"the input '{path}' is missing; the sample inputs had it")
            leaf = given.pop(path)
            if isinstance(sample, torch.Tensor):
                tensors.append(leaf)
            elif not (leaf is sample or (type(leaf) is type(sample) and leaf == sample)):
                raise ValueError(
                    f"the input '{path}' was compiled as the constant {sample!r}; compile again, "
                    "or make it a tensor"
                )
        if given:
            raise ValueError(f"the input '{next(iter(given))}' was not among the sample inputs")
        return tensors

    def _are_tensors_alone(self, args: Sequence[Any]) -> bool:
        if self._is_plain:  # the program says what is wrong with them
            return True
        return len(args) == len(self.types) and all(isinstance(a, torch.Tensor) for a in args)

    def _named(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = [*self._parameters, *(f"input{i}" for i in range(len(self._parameters), len(args)))]
        named = dict(zip(names, args, strict=False))
        if repeated := named.keys() & kwargs.keys():
            raise TypeError(f"the input '{repeated.pop()}' is given twice")
        return named | kwargs


def _positional_names(module: torch.nn.Module) -> list[str]:
    try:
        parameters = inspect.signature(module.forward).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
