"""Says on standard error what is being done."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from tilework._cli.report import printable

_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """A terminal gets one line with a running clock. A log gets a plain line for each step."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self.is_live = not quiet and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"

    @contextlib.contextmanager
    def step(self, title: str, with_clock: bool = True) -> Iterator[None]:
        """Leave the clock out if the step draws bars of its own."""
        title = printable(title)
        if not (self.is_live and with_clock):
            if not self._quiet:
                _write(f"{title}...\n")
            yield
            return
        done = threading.Event()
        clock = threading.Thread(target=_tick, args=(title, done), daemon=True)
        clock.start()
        try:
            yield
        finally:
            done.set()
            clock.join()
            _write(_CLEAR_LINE)

    def note(self, text: str) -> None:
        _write(f"{_CLEAR_LINE * self.is_live}tilework: {printable(text)}\n")


def _tick(title: str, done: threading.Event) -> None:
    start = time.monotonic()
    room = max((os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 12, 8)
    while True:
        _write(f"{_CLEAR_LINE}{title[:room]}... {time.monotonic() - start:.0f} s")
        if done.wait(1):
            return


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
