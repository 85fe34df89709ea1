"""Upstream's drawing of graphs, which Tilework does not have. Test suites switch it off."""


def is_tracing_enabled() -> bool:
    """It cannot be switched on."""
    return False


def disable_tracing() -> None:
    """It is off already."""
