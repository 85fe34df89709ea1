"""`tilework.record()`: what a program did to the card, op by op."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tilework import _C

if TYPE_CHECKING:
    from tilework._report.avoidable import Finding
    from tilework._report.entries import Chip, Op


class Run:
    """A recording. Its peaks can be read at any time, and the rest once it has ended."""

    def __init__(self) -> None:
        self._recorder = _C.Recorder()
        self._has_ended = False

    @property
    def dram_peak(self) -> int:
        """Bytes over all banks of the fullest device, tensors that were there before included."""
        return self._recorder.peaks()[0]

    @property
    def l1_peak(self) -> int:
        """Bytes on one core of the fullest device, circular buffers included."""
        return self._recorder.peaks()[1]

    @property
    def ops(self) -> list[Op]:
        """Each call that reached a device, and the card plan of each call of a compiled model."""
        return self._contents[1]

    @property
    def chips(self) -> list[Chip]:
        """The devices and the compiled models, each with its own ops, buffers and peaks."""
        return self._contents[0]

    @functools.cached_property
    def avoidable(self) -> list[Finding]:
        """Host round trips, layout changes that cancel, and tensors held past their last use."""
        from tilework._report import avoidable

        return avoidable.find(self.chips)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write a page that opens offline. It quotes the source lines around each op."""
        from tilework._report import html

        html.save(path, self.chips, self.ops, self.avoidable)

    def save_visualizer(self, folder: str | os.PathLike[str]) -> None:
        """Write a memory report for ttnn-visualizer, with copies of the ops' source files.

        It replaces only the files of an earlier call.
        """
        from tilework._report import visualizer

        visualizer.save(folder, self.ops)

    def _end(self) -> None:
        self._recorder.stop()
        self._has_ended = True

    @functools.cached_property
    def _contents(self) -> tuple[list[Chip], list[Op]]:
        if not self._has_ended:
            raise RuntimeError("the recording is still running; read it after the `with` block")
        from tilework._report import tapes

        return tapes.read(self._recorder)

    def __repr__(self) -> str:
        return f"Run(dram_peak={self.dram_peak}, l1_peak={self.l1_peak})"


@contextlib.contextmanager
def record() -> Iterator[Run]:
    """Record every device and every call of a compiled model, in all threads."""
    run = Run()
    try:
        yield run
    finally:
        run._end()
