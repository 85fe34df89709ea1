"""Whether a model fits. It is traced once for a batch, without weights, and planned per card."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import tilework
from tilework import _C
from tilework._cli import targets
from tilework._cli.fit.verdict import Holder, Verdict
from tilework._cli.progress import Progress
from tilework._cli.report import UsageError

if TYPE_CHECKING:
    from tilework._cli.fit.weightless import Weightless

_FORMATS = list(targets.FORMATS)  # from the widest
_LISTED_WEIGHTS = 5


class ModelTrials:
    def __init__(self, options: argparse.Namespace, cards: list[str], progress: Progress) -> None:
        self._options, self._cards, self._progress = options, cards, progress
        self._model: Weightless | None = None
        self._verdicts: dict[int, dict[str, Verdict]] = {}
        kind = targets.kind_of(options.target)
        targets.refuse_foreign_options(options, kind, beside=["--batch"])
        if options.passed or options.values:
            raise UsageError("--values and arguments after -- apply only to scripts and pytest")
        if kind == "saved" and (options.batch or options.max_batch or options.inputs):
            raise UsageError("a program file has fixed shapes, so it takes no batch and no inputs")
        with _card("none"), tilework.dry_run():
            if kind == "saved":
                self._program: tilework.Program = tilework.load(options.target)
                self.batch = 1
            else:
                from tilework._cli.fit.weightless import Weightless

                self._model = Weightless(options, kind, progress)
                self._program, self.batch = self._model.program, self._model.batch
        self._verdicts[self.batch] = self._judge(self._program, options.format)

    def facts(self) -> dict[str, object]:
        inputs = [each._asdict() for each in self._program.inputs()]
        return {"inputs": inputs, "format": self._options.format}

    def verdict(self, card: str) -> Verdict:
        return self._verdicts[self.batch][card]

    def trial(self, card: str, batch: int) -> Verdict:
        assert self._model is not None
        if batch not in self._verdicts:
            try:
                with _card("none"), tilework.dry_run():
                    program = self._model.compile(batch)
            except Exception as error:
                cause = str(error).strip().partition("\n")[0]
                return Verdict(card, "incomplete", f"{type(error).__name__}: {cause}")
            self._verdicts[batch] = self._judge(program, self._options.format)
        return self._verdicts[batch][card]

    def explain(self, verdicts: list[Verdict]) -> None:
        """Finds the widest format in which each card that is too small would do."""
        given = self._options.format
        narrower = _FORMATS[_FORMATS.index(given) + 1 if given else 1 :] if self._model else []
        hopeful = [verdict for verdict in verdicts if verdict.verdict == "does_not_fit"]
        for number_format in reversed(narrower):
            # No value takes less than half a byte, and none has more than four.
            hopeful = [each for each in hopeful if each.dram_excess <= 7 * (each.dram_size or 0)]
            again = self._judge(self._program, number_format, [each.card for each in hopeful])
            hopeful = [each for each in hopeful if again[each.card].verdict == "fits"]
            for verdict in hopeful:
                verdict.fits_as = number_format

    def record(self, verdict: Verdict) -> tilework.Run:
        """One call on the card, or on a card without limits if it does not fit."""
        with _card(verdict.card if verdict.verdict == "fits" else "none"), tilework.dry_run():
            if self._model is None:
                program: tilework.Program = tilework.load(self._options.target)
            else:
                program = self._model.compile(self.batch, self._options.format)
            with tilework.record() as run:
                program._native.record_call()
        return run

    def _judge(
        self, program: tilework.Program, number_format: str | None, cards: list[str] | None = None
    ) -> dict[str, Verdict]:
        return {
            card: _verdict(program, card, number_format)
            for card in (self._cards if cards is None else cards)
        }


@contextlib.contextmanager
def _card(name: str) -> Iterator[None]:
    former = os.environ.get("TILEWORK_CARD")
    os.environ["TILEWORK_CARD"] = name
    try:
        yield
    finally:
        del os.environ["TILEWORK_CARD"]
        if former is not None:
            os.environ["TILEWORK_CARD"] = former


def _verdict(program: tilework.Program, card: str, number_format: str | None) -> Verdict:
    refusal, fullest, sizes, items = _C.fit_program(program._native, card, number_format)
    verdict = Verdict(card, "fits", refusal, *sizes)
    if card == "none":
        verdict.dram_size = verdict.l1_size = None
    if refusal or verdict.dram_excess:
        verdict.verdict = "does_not_fit"
        verdict.reason = refusal or "By an estimate of its temporaries, DRAM overflows."

    counts: Counter[str] = Counter()
    weights: Counter[str] = Counter()
    estimates: Counter[tuple[str, str, str]] = Counter()
    for name, size, note, file, line in items:
        if size:
            # The same weight of every layer counts as one.
            kind = re.sub(r"(?<![^.])\d+(?![^.])", "*", name)
            counts[kind] += 1
            weights[kind] += size
        else:
            op = f"ttnn.{name}" if note is None else name
            estimates[op, f"{file}:{line}" if file else "", note or ""] += 1
    verdict.add_estimates(estimates)
    holders = [Holder(kind, counts[kind], size) for kind, size in weights.most_common()]
    if rest := holders[_LISTED_WEIGHTS:]:
        others = sum(each.count for each in rest), sum(each.bytes for each in rest)
        holders[_LISTED_WEIGHTS:] = [Holder("other weights", *others)]
    if (working := sizes[0] - weights.total()) > 0:
        holders.append(Holder(f"inputs and activations, at their peak with {fullest}", 1, working))
    verdict.holders = sorted(holders, key=lambda holder: -holder.bytes)
    return verdict
