"""The part of upstream's profiler package that models import. Tilework has no device profiler."""

import logging


def signpost(header: str, message: str | None = None) -> None:
    """Marks a place in a run, as an INFO record of the logger `tracy`."""
    logging.getLogger(__name__).info("%s", f"{header}: {message}" if message else header)
