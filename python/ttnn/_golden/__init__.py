"""Golden functions: each op in plain PyTorch, for tests to compare with.

Every public module here has a dict `GOLDEN` from an op's name to its function. They share no code
with the ops, and no op calls them.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

Golden = Callable[..., Any]


@functools.cache
def _all() -> dict[str, Golden]:
    found: dict[str, Golden] = {}
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            found |= importlib.import_module(f"{__name__}.{module.name}").GOLDEN
    return found


def find(name: str) -> Golden | None:
    return _all().get(name)
