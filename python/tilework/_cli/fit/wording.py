"""Verdicts as text."""

import textwrap

from tilework import _C
from tilework._cli.fit.verdict import Verdict
from tilework._cli.report import size_text, table

_LISTED_STEPS = 10


def lines_of(verdicts: list[Verdict]) -> list[str]:
    columns = {
        "card": [each.card for each in verdicts],
        "verdict": [each.verdict.replace("_", " ") for each in verdicts],
        "DRAM": [_use(each.dram_peak, each.dram_size) for each in verdicts],
        "too much by": [size_text(each.dram_excess) * bool(each.dram_excess) for each in verdicts],
        "L1": [_use(each.l1_peak, each.l1_size) for each in verdicts],
        "largest batch": [_batch(each) for each in verdicts],
    }
    lines = table(
        zip(*([title, *cells] for title, cells in columns.items() if any(cells)), strict=True)
    )

    # Cards that are alike get one paragraph.
    paragraphs: dict[str, list[str]] = {}
    for each in verdicts:
        if text := "\n".join(_details(each)):
            paragraphs.setdefault(text.replace(f"the {each.card}", "the card"), []).append(
                each.card
            )
    for text, cards in paragraphs.items():
        lines += ["", f"{', '.join(cards)}:", *textwrap.indent(text, "  ").splitlines()]
    lines += _estimates(verdicts)
    chosen = {each.card for each in verdicts}
    if several := [c["name"] for c in _C.cards() if c["name"] in chosen and c["chips"] > 1]:
        lines += ["", f"The figures are for one chip of the {' and the '.join(several)}."]
    return lines


def _use(peak: int | None, size: int | None) -> str:
    if peak is None:
        return ""
    return size_text(peak) + (f" of {size_text(size)}" if size else "")


def _batch(verdict: Verdict) -> str:
    if verdict.largest_batch is None:
        return ""
    return f"{verdict.largest_batch}" + " or more" * bool(verdict.batch_search)


def _details(verdict: Verdict) -> list[str]:
    lines = []
    # A model's holders say more than the first call that its plan has no room for.
    if verdict.reason and not (verdict.dram_excess and verdict.holders):
        lines.append(verdict.reason)
    if verdict.verdict == "does_not_fit" and verdict.holders:
        lines.append("Held in DRAM at the peak:")
        lines += table(
            ["", size_text(each.bytes), f"{each.count} x " * (each.count > 1) + each.what]
            for each in verdict.holders
        )
    if verdict.fits_as:
        lines.append(f"It fits with --format {verdict.fits_as}.")
    if verdict.batch_search and verdict.verdict != "incomplete":
        lines.append(f"The search for a batch stopped: {verdict.batch_search}")
    return lines


def _estimates(verdicts: list[Verdict]) -> list[str]:
    estimates = [each for verdict in verdicts for each in verdict.estimates]
    lines = []
    if ops := sorted({each.op.removeprefix("ttnn.") for each in estimates if not each.note}):
        text = f"Circular buffers or temporaries were only estimated for: {', '.join(ops)}."
        lines += ["", *textwrap.wrap(text, 100)]
    steps = dict.fromkeys(
        f"  {each.op}{each.source and ' at '}{each.source}: {each.note}"
        for each in estimates
        if each.note
    )
    if steps:
        lines += ["", "Only the operands and results of these steps were counted:"]
        lines += list(steps)[:_LISTED_STEPS]
        lines += [f"  and {len(steps) - _LISTED_STEPS} more"] * (len(steps) > _LISTED_STEPS)
    return lines
