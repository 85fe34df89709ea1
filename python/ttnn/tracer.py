"""Upstream's drawing of graphs, which Tilework does not have. Test suites switch it off."""

from typing import NoReturn


def is_tracing_enabled() -> bool:
    """It cannot be switched on."""
    return False


def disable_tracing() -> None:
    """It is off already."""


def trace(*args: object, **kwargs: object) -> NoReturn:
    """Can be imported, as modules that never call it do, but not called."""
    raise NotImplementedError("tracing and drawing graphs is not implemented in Tilework")


visualize = trace
