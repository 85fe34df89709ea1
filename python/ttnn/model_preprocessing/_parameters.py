"""The trees that hold a model's parameters."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import torch

import ttnn
from ttnn.dot_access import DotAccessDict


class ModuleArgs(DotAccessDict):
    """The sizes and options of one layer."""


class ParameterDict(DotAccessDict):
    """A module's parameters and children, by name."""

    def __repr__(self) -> str:
        return _listing("{}", (f"{key}: {_outline(item)}" for key, item in self.items()))


class ParameterList(list[Any]):
    """The children of a `ModuleList`. `in` asks for an index, as it does of a dict."""

    def __contains__(self, index: Any) -> bool:
        return bool(index < len(self))

    def __repr__(self) -> str:
        return _listing("[]", map(_outline, self))


def _listing(brackets: str, lines: Iterable[str]) -> str:
    body = textwrap.indent(",\n".join(lines), "  ")
    return f"{brackets[0]}\n{body}\n{brackets[1]}" if body else brackets


def _outline(item: object) -> str:
    if isinstance(item, ttnn.Tensor):
        return f"ttnn.Tensor(shape={item.shape}, layout={item.layout}, dtype={item.dtype})"
    if isinstance(item, torch.Tensor):
        return f"torch.Tensor(shape={item.shape}, dtype={item.dtype})"
    return repr(item)


def make_parameter_dict(dictionary: Mapping[Any, Any]) -> ParameterDict:
    """Converts the dicts within it too."""
    if isinstance(dictionary, ParameterDict):
        return dictionary
    tree = ParameterDict(dictionary)
    for key, item in tree.items():
        if isinstance(item, dict) and not isinstance(item, ModuleArgs):
            tree[key] = make_parameter_dict(item)
    return tree


def move_to_device(object: Any, device: ttnn.Device) -> Any:
    """Moves the ttnn tensors of a tree in place. Those in plain lists and tuples stay."""
    if isinstance(object, ttnn.Tensor):
        return ttnn.to_device(object, device)
    if isinstance(object, ParameterDict | ParameterList):
        keys: Iterable[Any] = list(object) if isinstance(object, dict) else range(len(object))
        for key in keys:
            object[key] = move_to_device(object[key], device)
    return object
