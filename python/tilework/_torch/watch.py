"""Notices when a module no longer is what was compiled. Runs before every call, so it keeps its
loops inside `map`."""

import operator
from typing import Any

import torch

from tilework import _C, _tensors

_is_training = operator.attrgetter("training")
_version = operator.attrgetter("_version")


class Structure:
    """The submodules, their training flags, and which parameters and buffers there are."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._modules = list(module.modules())
        self._children = [m._modules for m in self._modules if m._modules]
        self._known_children = [dict(children) for children in self._children]
        self._flags = list(map(_is_training, self._modules))
        self._absent = [
            (holder, name)
            for m in self._modules
            for holder in (m._parameters, m._buffers)
            for name, tensor in holder.items()
            if tensor is None
        ]

    def is_unchanged(self) -> bool:
        return (
            self._children == self._known_children
            and list(map(_is_training, self._modules)) == self._flags
            and all(holder.get(name) is None for holder, name in self._absent)
        )


class WeightWatch:
    """Keeps a set of C weights bound to the tensors that a module holds under the same names."""

    def __init__(self, module: torch.nn.Module, tensors: dict[str, torch.Tensor]) -> None:
        self.weights = _C.Weights()
        self._names = list(tensors)
        places = [_find(module, name) or ({name: tensor}, name) for name, tensor in tensors.items()]
        self._holders = [holder for holder, _ in places]
        self._keys = [key for _, key in places]
        # A tensor that has two names is exported under one of them.
        self._ties = [
            (index, *place)
            for index, aliases in enumerate(_aliases(module, self._look_up()))
            for name in aliases
            if name != self._names[index] and (place := _find(module, name))
        ]
        self._bound: dict[int, torch.Tensor] = {}
        self.forget()

    def forget(self) -> None:
        """Have the next update bind everything again."""
        self._tensors: list[Any] = [None] * len(self._names)
        self._marks: list[tuple[int, int] | None] = [None] * len(self._names)

    def update(self) -> bool:
        """Bind what has changed. False if weights came or went, which needs a new graph."""
        tensors = self._look_up()
        if any(holder.get(key) is not tensors[index] for index, holder, key in self._ties):
            return False
        same_objects = all(map(operator.is_, tensors, self._tensors))
        if not same_objects and not all(isinstance(tensor, torch.Tensor) for tensor in tensors):
            return False
        marks = _marks_of(tensors)
        if not same_objects or marks != self._marks:
            for index, tensor in enumerate(tensors):
                if tensor is not self._tensors[index] or marks[index] != self._marks[index]:
                    self._bind(index, tensor)
                    self._tensors[index], self._marks[index] = tensor, _marks_of([tensor])[0]
        # Writes through .data, and to tensors made in inference mode, leave no mark.
        self.weights.notice_changes()
        return True

    def _look_up(self) -> list[Any]:
        return list(map(dict.get, self._holders, self._keys))

    def _bind(self, index: int, tensor: torch.Tensor) -> None:
        name = self._names[index]
        if not _tensors.is_aligned(tensor):
            # Moved, not copied: a copy would miss later writes through .data.
            with torch.inference_mode(tensor.is_inference()):
                tensor.data = tensor.detach().clone()
        # The alias keeps the memory alive even if the parameter is given other data.
        alias = _tensors.readable(tensor, f"weight '{name}'").detach()
        self.weights.bind(name, _tensors.array_of(alias))
        self._bound[index] = alias


def _marks_of(tensors: list[torch.Tensor]) -> list[tuple[int, int] | None]:
    try:
        versions = list(map(_version, tensors))
    except RuntimeError:
        versions = [0 if tensor.is_inference() else tensor._version for tensor in tensors]
    return list(zip(map(torch.Tensor.data_ptr, tensors), versions, strict=True))


def _find(module: torch.nn.Module, name: str) -> tuple[dict[str, Any], str] | None:
    """The dictionary and key under which `module` holds a tensor; None for a literal constant."""
    path, _, key = name.rpartition(".")
    try:
        owner = module.get_submodule(path)
    except AttributeError:
        return None
    holders: list[dict[str, Any]] = [owner._parameters, owner._buffers, vars(owner)]
    return next(((holder, key) for holder in holders if key in holder), None)


def _aliases(module: torch.nn.Module, tensors: list[torch.Tensor]) -> list[list[str]]:
    names: dict[int, list[str]] = {}
    for named in (module.named_parameters, module.named_buffers):
        for name, tensor in named(remove_duplicate=False):
            names.setdefault(id(tensor), []).append(name)
    return [names.get(id(tensor), []) for tensor in tensors]
