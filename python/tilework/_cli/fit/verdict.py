"""The answer for one card."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Answer: TypeAlias = Literal["fits", "does_not_fit", "incomplete"]

_REFUSALS = ("Out of Memory", "circular buffers", "by an estimate")


@dataclass
class Holder:
    what: str
    count: int
    bytes: int  # of DRAM, over all banks


@dataclass
class Estimate:
    """Calls of one op whose memory is not exact. With a note, no TT-NN op does them at all."""

    op: str
    count: int
    source: str = ""
    note: str = ""


@dataclass
class Verdict:
    """Sizes are bytes of one chip: of all its DRAM, and of the L1 of one core."""

    card: str
    verdict: Answer
    reason: str = ""  # the card's error, or what cut the run short
    dram_peak: int | None = None  # of the whole work, even if it does not fit; None if unknown
    dram_size: int | None = None
    l1_peak: int | None = None
    l1_size: int | None = None
    holders: list[Holder] = field(default_factory=list)
    estimates: list[Estimate] = field(default_factory=list)
    fits_as: str | None = None  # the widest format in which a model that does not fit would
    largest_batch: int | None = None
    batch_search: str = ""  # why a larger batch may fit too

    def add_estimates(self, counts: Counter[tuple[str, str, str]]) -> None:
        """By op, source and note. A step that was refused for memory leaves the answer open."""
        self.estimates = [Estimate(op, n, *rest) for (op, *rest), n in counts.most_common()]
        for each in self.estimates:
            if self.verdict == "fits" and any(phrase in each.note for phrase in _REFUSALS):
                self.verdict = "incomplete"
                self.reason = f"The card plan found no way to fit {each.op} at {each.source}."

    @property
    def dram_excess(self) -> int:
        return max((self.dram_peak or 0) - self.dram_size, 0) if self.dram_size else 0
