"""Dicts whose keys read as attributes."""

from collections.abc import Mapping
from typing import Any


class _NoSuchKey(KeyError, AttributeError):
    """Upstream raises the first, and `hasattr` and `copy` need the second."""


class DotAccessDict(dict[Any, Any]):
    """`d.key` reads `d["key"]`. As upstream, assigning to `d.key` makes no item."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise _NoSuchKey(name)
        return self[name]

    def __delattr__(self, name: str) -> None:
        del self[name]


def make_dot_access_dict(dictionary: Mapping[Any, Any], *, ignore_types: Any = None) -> Any:
    """Converts the dicts within it too, but for those of `ignore_types`."""
    if isinstance(dictionary, (DotAccessDict, ignore_types or ())):
        return dictionary
    return DotAccessDict(
        (
            key,
            make_dot_access_dict(item, ignore_types=ignore_types)
            if isinstance(item, dict)
            else item,
        )
        for key, item in dictionary.items()
    )
