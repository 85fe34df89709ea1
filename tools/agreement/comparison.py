"""Sets the facts of both sides against each other, and prints the tables."""

from __future__ import annotations

import re
import statistics
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.agreement.sides import Case, Facts

CAUSES = ("version", "deliberate", "ours")
UNEXPLAINED = "unexplained"


@dataclass(frozen=True)
class Reason:
    """An entry of `reasons.toml`."""

    cause: str
    cases: str
    kinds: list[str]
    text: str

    def covers(self, case: Case, kind: str) -> bool:
        return kind in self.kinds and bool(re.search(self.cases, f"{case.family}: {case.code}"))


@dataclass(frozen=True)
class Difference:
    case: Case
    kind: str
    upstream: Facts
    tilework: Facts
    reason: Reason | None

    @property
    def cause(self) -> str:
        return self.reason.cause if self.reason else UNEXPLAINED

    def __str__(self) -> str:
        lines = [f"{self.kind} ({self.cause}): {self.case.code[:600]}"]
        for name, facts in (("upstream", self.upstream), ("tilework", self.tilework)):
            lines.append(f"    {name}: {str(facts.get(self.kind))[:300]} {facts.get('note', '')}")
        return "\n".join(lines)


def read_reasons() -> list[Reason]:
    entries = tomllib.loads((Path(__file__).parent / "reasons.toml").read_text())["reason"]
    return [Reason(**entry) for entry in entries]


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], f"|{'|'.join(rule)}|", *lines[1:]])


@dataclass
class Comparison:
    reasons: list[Reason]
    cases: Counter[str] = field(default_factory=Counter)  # by family
    equal_cases: Counter[str] = field(default_factory=Counter)
    compared: Counter[str] = field(default_factory=Counter)  # by kind
    differences: list[Difference] = field(default_factory=list)
    estimates: dict[str, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, case: Case, upstream: Facts, tilework: Facts) -> None:
        """Where one side refuses and the other does not, only the outcome is compared."""
        same_outcome = upstream["outcome"] == tilework["outcome"]
        known = len(self.differences)
        for kind in upstream if same_outcome else ["outcome"]:
            if kind == "note":
                continue
            if tilework.get("estimates", {}).get(kind):
                if kind == "circular buffers" and upstream[kind]:
                    self.estimates[case.family].append((tilework[kind], upstream[kind]))
                continue
            self.compared[kind] += 1
            if upstream[kind] != tilework.get(kind):
                reason = next((each for each in self.reasons if each.covers(case, kind)), None)
                self.differences.append(Difference(case, kind, upstream, tilework, reason))
        self.cases[case.family] += 1
        self.equal_cases[case.family] += len(self.differences) == known

    def tables(self) -> Iterator[str]:
        causes = (*CAUSES, UNEXPLAINED)
        counts = Counter((each.kind, each.cause) for each in self.differences)
        rows = []
        for kind, compared in self.compared.items():
            unequal = [counts[kind, cause] for cause in causes]
            rows.append([kind, compared, compared - sum(unequal), *unequal])
        yield _table(["Kind", "Compared", "Equal", *map(str.capitalize, causes)], rows)
        yield _table(
            ["Family", "Cases", "Equal in every kind"],
            [
                *([name, count, self.equal_cases[name]] for name, count in self.cases.items()),
                ["all", self.cases.total(), self.equal_cases.total()],
            ],
        )
        yield _table(
            ["Estimates", "Cases", "Median, ours / upstream's", "Most bytes short", "Most over"],
            [
                [
                    name,
                    len(pairs),
                    f"{statistics.median(ours / theirs for ours, theirs in pairs):.2f}",
                    f"{max(0, *(theirs - ours for ours, theirs in pairs)):,}",
                    f"{max(0, *(ours - theirs for ours, theirs in pairs)):,}",
                ]
                for name, pairs in self.estimates.items()
            ],
        )
        covered = [
            (reason, {each.case.code for each in self.differences if each.reason is reason})
            for reason in self.reasons
        ]
        yield _table(
            ["Cause", "Reason", "Cases"],
            [[reason.cause, reason.text, len(codes)] for reason, codes in covered if codes],
            text_columns=2,
        )
