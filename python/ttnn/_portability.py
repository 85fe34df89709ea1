"""The warning for what works here but not on a card, for the parts that are written in Python."""

import os
import warnings

from tilework import PortabilityWarning


def warn(message: str, stacklevel: int) -> None:
    """Raises under TILEWORK_STRICT=1. `stacklevel` counts from the caller."""
    if os.environ.get("TILEWORK_STRICT") == "1":
        raise RuntimeError(f"{message} (an error under TILEWORK_STRICT=1)")
    warnings.warn(message, PortabilityWarning, stacklevel=stacklevel + 1)
