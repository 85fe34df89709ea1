"""Explains a name that a module lacks: upstream has it and we do not yet, or it is mistyped."""

import functools
import sys
from pathlib import Path
from typing import NoReturn


@functools.cache
def upstream_only() -> frozenset[str]:
    """Dotted names. Each line of the file is a module and then its names."""
    lines = Path(__file__).with_name("_missing.txt").read_text().splitlines()
    rows = (line.split() for line in lines if line and not line.startswith("#"))
    return frozenset(f"{module}.{name}" for module, *names in rows for name in names)


def explain(module: str, name: str) -> NoReturn:
    """The `__getattr__` of a module."""
    message = f"module {module!r} has no attribute {name!r}"
    if name.startswith("_"):
        raise AttributeError(message)
    if f"{module}.{name}" in upstream_only():
        raise AttributeError(
            f"{module}.{name} is not implemented in Tilework yet, though upstream has it"
        )
    import difflib

    public = [known for known in vars(sys.modules[module]) if not known.startswith("_")]
    near = " or ".join(f"{module}.{known}" for known in difflib.get_close_matches(name, public))
    raise AttributeError(f"{message}; did you mean {near}?" if near else message)


def explain_in_submodules() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("ttnn.") and "._" not in name:
            vars(module).setdefault("__getattr__", functools.partial(explain, name))
