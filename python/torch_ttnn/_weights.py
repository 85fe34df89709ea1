"""Binds the parameters that Dynamo passes to a graph as weights, without keeping them alive.

Graphs that have a parameter in common share one store, and so one copy of what is packed from it.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch

from tilework import _C, _fork_guard, _tensors
from tilework._torch.watch import align, marks_of, needs_version

_lock = _fork_guard.new_lock()
_stores: weakref.WeakSet[_Store] = weakref.WeakSet()
_version = operator.attrgetter("_version")


def refresh_weights() -> None:
    """Have every compiled model read all of its weights again at its next call."""
    with _lock:
        for store in list(_stores):
            store.forget_marks()


class Weights:
    """The tensors of one model that one graph reads. `retire` is called when one is freed."""

    def __init__(self, tensors: Sequence[torch.Tensor], retire: Callable[[], object]) -> None:
        self.names = [f"tensor at {id(tensor):#x}" for tensor in tensors]
        self.retire = retire
        self._versioned: list[int] = []
        self._seen: object = None
        with _lock:
            self._store = _store_for(set(self.names))
            self._store.users.add(self)
            self._bind_changed(tuple(tensors))
        self.native = self._store.native

    def catch_up(self, tensors: tuple[torch.Tensor, ...]) -> None:
        if self._look(tensors) != self._seen:
            with _lock:
                self._bind_changed(tensors)
        # Writes through .data, and to tensors made in inference mode, leave no mark.
        self.native.notice_changes()

    def bind_constants(self, constants: Mapping[str, torch.Tensor]) -> list[torch.Tensor]:
        """Their names say what they hold. The caller keeps the result for as long as it runs."""
        with _lock:
            return [self._store.bind_once(name, tensor) for name, tensor in constants.items()]

    def _bind_changed(self, tensors: tuple[torch.Tensor, ...]) -> None:
        for name, tensor in zip(self.names, tensors, strict=True):
            self._store.bind_if_changed(name, tensor)
        self._versioned = [i for i, tensor in enumerate(tensors) if needs_version(tensor)]
        self._seen = self._look(tensors)

    def _look(self, tensors: tuple[torch.Tensor, ...]) -> object:
        places = _C.fingerprint((), tensors, torch.Tensor.__dlpack_c_exchange_api__)
        versions = list(map(_version, map(tensors.__getitem__, self._versioned)))
        return self._store.changes, places, versions


class _Slot(NamedTuple):
    tensor: weakref.ref[torch.Tensor]
    storage: torch.UntypedStorage  # stays valid if the parameter is given other data
    marks: object


class _Store:
    def __init__(self) -> None:
        self.native = _C.Weights()
        self.slots: dict[str, _Slot] = {}
        self.users: weakref.WeakSet[Weights] = weakref.WeakSet()
        self.changes = 0

    def bind_if_changed(self, name: str, tensor: torch.Tensor) -> None:
        if name not in self.slots or self.slots[name].marks != marks_of(tensor):
            # In this order, Ctrl-C leaves nothing that passes for bound.
            self.changes += 1
            if name in self.slots:
                self.slots[name] = self.slots[name]._replace(marks=None)
            self._bind(name, tensor)

    def bind_once(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        slot = self.slots.get(name)
        bound = slot.tensor() if slot else None
        if bound is None:
            self._bind(name, bound := tensor)
        return bound

    def forget_marks(self) -> None:
        for name, slot in list(self.slots.items()):
            self.slots[name] = slot._replace(marks=None)
        self.changes += 1

    def _bind(self, name: str, tensor: torch.Tensor) -> None:
        align(tensor)
        self.native.bind(name, _tensors.array_of(tensor))
        store = weakref.ref(self)  # a cycle would keep packed weights until the next collection

        def unbind(_: object) -> None:
            if alive := store():
                alive._unbind(name)

        watcher = weakref.ref(tensor, unbind)
        self.slots[name] = _Slot(watcher, tensor.untyped_storage(), marks_of(tensor))

    def _unbind(self, name: str) -> None:
        """Runs wherever the tensor happens to be freed, so it takes no lock."""
        for user in list(self.users):
            if name in user.names:
                user.retire()
        self.native.bind(name, (0, "float32", (0,), (1,)))
        self.slots.pop(name, None)


def _store_for(names: set[str]) -> _Store:
    sharing = [store for store in list(_stores) if not names.isdisjoint(list(store.slots))]
    sharing.sort(key=lambda store: len(store.slots))
    chosen = sharing.pop() if sharing else _Store()
    _stores.add(chosen)
    # The users of the others find the chosen one at their next call.
    for store in sharing:
        _stores.discard(store)
        for user in list(store.users):
            user.retire()
    return chosen
