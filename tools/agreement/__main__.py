"""Runs the same cases on Tilework and on upstream's mock device, and prints how well they agree.

Exits with 1 if a difference has no entry in reasons.toml, and with 2 if a side cannot run.
"""

from __future__ import annotations

import argparse
import dataclasses
import random
import re
import sys
import tempfile
from pathlib import Path

from tools.agreement import memory_cases, op_cases
from tools.agreement.comparison import Comparison, read_reasons
from tools.agreement.sides import Case, ProbeError, Side, tilework_side, upstream_side

L1_SMALL_SIZE = 32768


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools.agreement", description=__doc__)
    parser.add_argument("python", type=Path, help="an interpreter with the official ttnn and torch")
    parser.add_argument("descriptor", type=Path, help="a cluster descriptor from tt-umd")
    parser.add_argument("--card", default="n150", help="Tilework's name for that card")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=re.compile, help="a pattern for 'family: code'")
    parser.add_argument("--verbose", action="store_true", help="list explained differences too")
    arguments = parser.parse_args()
    for path in (arguments.python, arguments.descriptor):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    return arguments


def match_cards(sides: list[Side], folder: Path) -> dict[str, int]:
    """Options that give both sides the same L1, whose base moves from release to release."""
    found = [side.run([Case("card", "card()")], folder)[0] for side in sides]
    for side, facts in zip(sides, found, strict=True):
        if facts["outcome"] != "ok":
            raise ProbeError(f"{side.name} opens no device: {facts['note']}")
        print(f"{side.name}: {facts['card']}")
    theirs, ours = (facts["card"] for facts in found)
    if any(theirs[name] != ours[name] for name in ("grid", "dram_banks")):
        raise ProbeError("the descriptor and --card are different cards")
    return {"l1_small_size": L1_SMALL_SIZE, "worker_l1_size": ours["l1_bytes"]}


def compare(arguments: argparse.Namespace, folder: Path) -> Comparison:
    sides = [
        upstream_side(arguments.python, arguments.descriptor, folder),
        tilework_side(arguments.card),
    ]
    options = match_cards(sides, folder)
    calls = [
        *memory_cases.allocations(random.Random(arguments.seed)),
        *op_cases.listed(),
        *op_cases.seeded(arguments.seed),
    ]
    writes, reads = list(memory_cases.writes()), list(memory_cases.reads())
    if arguments.only:
        calls, reads, chosen_writes = (
            [case for case in cases if arguments.only.search(f"{case.family}: {case.code}")]
            for cases in (calls, reads, writes)
        )
        writes = writes if reads else chosen_writes

    comparison = Comparison(read_reasons())
    for group in (calls + writes, reads):
        cases = [dataclasses.replace(case, options=options | case.options) for case in group]
        for case, *facts in zip(cases, *(side.run(cases, folder) for side in sides), strict=True):
            comparison.add(case, *facts)
    if not comparison.cases:
        raise ProbeError("--only matches no case")
    return comparison


def main() -> int:
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as folder:
            comparison = compare(arguments, Path(folder))
    except ProbeError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for table in comparison.tables():
        print(f"\n{table}")
    for difference in comparison.differences:
        if arguments.verbose or not difference.reason:
            print(f"\n{difference}")
    return int(any(not difference.reason for difference in comparison.differences))


if __name__ == "__main__":
    sys.exit(main())
