"""List the cards that a model can be compiled for."""

import argparse

from tilework import _C
from tilework._cli.progress import Progress
from tilework._cli.report import Report, size_text, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def execute(options: argparse.Namespace, progress: Progress) -> Report:
    chosen = _C.ttnn_card()["name"]
    cards = [card | {"selected": card["name"] == chosen} for card in _C.cards()]
    rows: list[list[object]] = [["", "card", "architecture", "chips", "cores", "L1", "DRAM"]]
    for card in cards:
        sizes = [card["l1_bytes"], card["dram_bytes"]]
        rows.append(
            [
                "*" * card["selected"],
                card["name"],
                card["architecture"],
                card["chips"],
                "{} x {}".format(*card["grid"]),
                *("no limit" if size is None else size_text(size) for size in sizes),
            ]
        )
    legend = [
        "Cores and DRAM are those of one chip, and L1 is that of one core.",
        "* is selected; --card or TILEWORK_CARD selects another.",
    ]
    return Report({"cards": cards}, [*table(rows), "", *legend])
