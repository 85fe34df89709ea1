"""Notices when a module no longer is what was compiled."""

import operator
from collections.abc import Collection, Iterator, Sequence, Set
from typing import Any, TypeAlias

import torch

from tilework import _C, _overlap, _tensors
from tilework._torch.outline import Outline

_Place: TypeAlias = tuple[dict[str, Any], str]
_version = operator.attrgetter("_version")


class ModuleWatch:
    """Keeps a set of C weights bound to the tensors that a module holds under the same names."""

    def __init__(
        self,
        module: torch.nn.Module,
        tensors: dict[str, torch.Tensor],
        states: Set[str] = frozenset(),
    ) -> None:
        self.weights = _C.Weights()
        self._states = states
        self._places = {
            name: _find(module, name) or ({name: tensor}, name) for name, tensor in tensors.items()
        }
        self._ties = list(_ties(module, self._places))
        self._module = module
        self._outline = Outline(module)
        self._bound: dict[str, _Binding] = {}
        self._glance: _Glance | None = None
        self._storages: set[int] = set()

    def forget(self) -> None:
        """Have the next update bind everything again."""
        self._glance = None
        for binding in self._bound.values():
            binding.marks = None

    def update(self) -> bool:
        """Bind what has changed. False if the module needs a new graph."""
        if self._glance is None or not self._glance.is_unchanged():
            self._glance = None
            outline = Outline(self._module)
            if not outline.matches(self._outline) or not self._has_same_ties():
                return False
            self._bind_changed()
            tensors = {name: binding.tensor for name, binding in self._bound.items()}
            self._check_apart((), ())
            self._storages = set(map(_overlap.storage_of, tensors.values()))
            self._glance = _Glance(outline, tensors, self._states)
        # Writes through .data, and to tensors made in inference mode, leave no mark.
        self.weights.notice_changes()
        return True

    def has_same_graph(self) -> bool:
        """What `update` would say, without binding anything."""
        return Outline(self._module).matches(self._outline) and self._has_same_ties()

    def states(self) -> list[torch.Tensor]:
        return [self._bound[name].tensor for name in self._states]

    def check_inputs(self, inputs: Sequence[torch.Tensor], written: Collection[int]) -> None:
        """The graph takes an input and a weight for two tensors, even if the caller passes one."""
        writes = written or self._states
        if writes and not self._storages.isdisjoint(map(_overlap.storage_of, inputs)):
            self._check_apart(inputs, written)

    def _check_apart(self, inputs: Sequence[torch.Tensor], written: Collection[int]) -> None:
        names = [f"input {index}" for index in range(len(inputs))]
        names += [f"the module's '{name}'" for name in self._bound]
        tensors = [*inputs, *(binding.tensor for binding in self._bound.values())]
        states = [i for i, name in enumerate(self._bound, len(inputs)) if name in self._states]
        _overlap.check_views_apart(tensors, names, {*written, *states})

    def _has_same_ties(self) -> bool:
        return all(_at(place) is _at(other) for place, other in self._ties)

    def _bind_changed(self) -> None:
        for name, place in self._places.items():
            tensor, binding = _at(place), self._bound.get(name)
            if binding is None or binding.tensor is not tensor or binding.marks != marks_of(tensor):
                if binding is not None:
                    binding.marks = None  # so that Ctrl-C cannot leave it standing for the new one
                binding = _Binding(name, tensor)
                self.weights.bind(name, _tensors.array_of(binding.alias))
                self._bound[name] = binding


class _Binding:
    def __init__(self, name: str, tensor: torch.Tensor) -> None:
        align(tensor)
        self.tensor = tensor
        # The alias keeps the memory alive even if the parameter is given other data.
        self.alias = _tensors.readable(tensor, f"weight '{name}'").detach()
        if tensor.is_complex():
            self.alias = torch.view_as_real(self.alias.resolve_conj())
        if self.alias.dtype == torch.float64:
            self.alias = self.alias.float()
        self.marks: object = marks_of(tensor)


class _Glance:
    """Tells quickly that nothing has changed, which is the case before nearly every call."""

    def __init__(
        self, outline: Outline, tensors: dict[str, torch.Tensor], states: Set[str]
    ) -> None:
        self._outline = outline  # keeps alive the objects whose addresses are compared
        self._watched = (
            tuple(outline.containers),
            tuple(tensors.values()),
            torch.Tensor.__dlpack_c_exchange_api__,
        )
        self._versioned = [
            tensor
            for name, tensor in tensors.items()
            if name not in states and needs_version(tensor)
        ]
        self._seen = self._look()

    def is_unchanged(self) -> bool:
        return self._look() == self._seen

    def _look(self) -> tuple[int, list[int]]:
        return _C.fingerprint(*self._watched), list(map(_version, self._versioned))


def align(tensor: torch.Tensor) -> None:
    if not _tensors.is_aligned(tensor):
        # Moved, not copied: a copy would miss later writes through .data.
        with torch.inference_mode(tensor.is_inference()):
            tensor.data = tensor.detach().clone()


def needs_version(tensor: torch.Tensor) -> bool:
    """Reading a version is slow, and the C library compares all of a small weight's values."""
    return not tensor.is_inference() and (
        tensor.nbytes > _C.WEIGHT_BYTES_COMPARED_WHOLE
        or not tensor.is_contiguous()
        or tensor.dtype == torch.float64
        or tensor.is_complex()
    )


def marks_of(tensor: torch.Tensor) -> object:
    return _tensors.array_of(tensor), 0 if tensor.is_inference() else tensor._version


def _at(place: _Place) -> Any:
    return place[0].get(place[1])


def _holders(layer: torch.nn.Module) -> list[dict[str, Any]]:
    return [layer._parameters, layer._buffers, vars(layer)]


def _find(module: torch.nn.Module, name: str) -> _Place | None:
    """Where `module` holds a tensor; None for a literal constant."""
    path, _, key = name.rpartition(".")
    try:
        owner = module.get_submodule(path)
    except AttributeError:
        return None
    return next(((holder, key) for holder in _holders(owner) if key in holder), None)


def _ties(module: torch.nn.Module, places: dict[str, _Place]) -> Iterator[tuple[_Place, _Place]]:
    """A tensor that is held in two places is exported under one of their names."""
    exported = {id(_at(place)): place for place in places.values()}
    for layer in module.modules():
        for holder in _holders(layer):
            for key, value in holder.items():
                place = exported.get(id(value))
                if place and (place[0] is not holder or place[1] != key):
                    yield place, (holder, key)
