"""The warning for what works here but not on a card, for the parts that are written in Python."""

import os
import sys
import warnings
from types import FrameType

from tilework import PortabilityWarning


def warn(message: str, stacklevel: int) -> None:
    """Raises under TILEWORK_STRICT=1. `stacklevel` counts from the caller, then leaves `ttnn`."""
    if os.environ.get("TILEWORK_STRICT") == "1":
        raise RuntimeError(f"{message} (an error under TILEWORK_STRICT=1)")
    frame: FrameType | None = sys._getframe(stacklevel)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "ttnn":
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, PortabilityWarning, stacklevel=stacklevel + 1)
