"""What a traced graph took for granted about a module: all but the values of its weights."""

from typing import Any

import torch

_PLAIN = (type(None), bool, int, float, str)
_TRACED = {"_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks"}
_BOOKKEEPING = vars(torch.nn.Module()).keys() - _TRACED - {"training"}


class Outline:
    """A module's layers, modes, hooks and attributes, through lists, tuples and dicts."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.containers: list[dict[Any, Any] | list[Any]] = []
        self._tokens: list[object] = []
        self._open: set[int] = set()
        self._alive: list[object] = []  # so that no address is used again
        for layer in module.modules():
            self._add_holder(vars(layer))

    def matches(self, other: "Outline") -> bool:
        return self._tokens == other._tokens

    def _add_holder(self, holder: dict[str, Any]) -> None:
        """A layer's own tensors are looked up by name, so which ones they are does not matter."""
        self.containers.append(holder)
        self._tokens += id(holder), tuple(holder)
        self._alive += holder.values()
        for key, value in holder.items():
            if isinstance(value, torch.Tensor):
                self._tokens.append("tensor")
            elif key in ("_parameters", "_buffers") and isinstance(value, dict):
                self._add_holder(value)
            elif key not in _BOOKKEEPING:
                self._add(value)

    def _add(self, value: object) -> None:
        """Containers count by their contents, because an export leaves copies in their place."""
        if type(value) in _PLAIN:
            self._tokens.append(repr(value))
        elif isinstance(value, tuple):
            self._add_items(list(value))
        elif not isinstance(value, dict | list):
            self._tokens.append(id(value))
        elif id(value) in self._open:
            self._tokens.append("itself")
        else:
            self.containers.append(value)
            self._open.add(id(value))
            self._add_items([*value, *value.values()] if isinstance(value, dict) else value)
            self._open.remove(id(value))

    def _add_items(self, items: list[object]) -> None:
        self._tokens.append(len(items))
        self._alive += items
        for item in items:
            self._add(item)
