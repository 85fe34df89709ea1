"""Tells `tilework fit` that a script has left work to another process, where it is not seen."""

import contextlib
import os

# The id of the trial's process, a colon, and the file that any other process creates.
VARIABLE = "_TILEWORK_TRIAL"


def note_work() -> None:
    process, _, path = os.environ.get(VARIABLE, "").partition(":")
    if path and process != str(os.getpid()):
        with contextlib.suppress(OSError):  # the trial is over
            open(path, "a").close()
