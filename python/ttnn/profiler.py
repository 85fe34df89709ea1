"""Marks for the Tracy profiler. As in upstream's builds without it, they record nothing."""

__all__ = ["start_tracy_zone", "stop_tracy_zone", "tracy_frame", "tracy_message"]


def start_tracy_zone(source: str, functName: str, lineNum: int, color: int = 0) -> None:
    """Opens a zone."""


def stop_tracy_zone(name: str = "", color: int = 0) -> bool:
    """Closes a zone. Tells that none was out of order."""
    return True


def tracy_message(source: str, color: int = 0xF0F8FF) -> None:
    """Marks a point in time."""


def tracy_frame() -> None:
    """Marks the end of a frame."""
