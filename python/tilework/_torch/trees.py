"""Tensors inside tuples, lists, dicts and objects, such as Hugging Face's outputs and caches."""

import copy
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch

_OPAQUE = torch.Tensor | torch.nn.Module | type | ModuleType | FunctionType | MethodType


def _items(tree: Any) -> list[tuple[Any, Any]] | None:
    """None for a leaf."""
    if isinstance(tree, Mapping):
        return list(tree.items())
    if isinstance(tree, list | tuple):
        return list(enumerate(tree))
    if isinstance(tree, _OPAQUE):
        return None
    fields = getattr(tree, "__dataclass_fields__", None) or getattr(tree, "__dict__", None)
    return [(name, getattr(tree, name)) for name in fields] if fields else None


def leaves(tree: Any, path: str = "", _open: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each leaf in order, after a path such as `past.layers.0.keys`."""
    items = _items(tree)
    if items is None:
        yield path, tree
    elif id(tree) not in _open:
        for key, item in items:
            yield from leaves(item, f"{path}.{key}" if path else str(key), (*_open, id(tree)))


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]


def with_tensors(tree: Any, tensors: Iterator[Any], _open: tuple[int, ...] = ()) -> Any:
    """A copy of `tree` whose tensors are the next of `tensors`."""
    if isinstance(tree, torch.Tensor):
        return next(tensors)
    items = _items(tree)
    if items is None or id(tree) in _open:
        return tree
    new = {key: with_tensors(item, tensors, (*_open, id(tree))) for key, item in items}
    if isinstance(tree, tuple):
        return tree._make(new.values()) if hasattr(tree, "_make") else type(tree)(new.values())
    is_container = isinstance(tree, Mapping | list)
    if not is_container and all(new[key] is item for key, item in items):
        return tree
    result: Any = copy.copy(tree)
    for key, item in new.items():
        if is_container:
            result[key] = item
        else:
            object.__setattr__(result, key, item)
    return result
