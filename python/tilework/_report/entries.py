"""What a recording holds. All sizes are bytes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

CoreRanges = tuple[tuple[int, int, int, int], ...]  # first x, first y, last x, last y

FIDELITIES = ("", "LoFi", "HiFi2", "HiFi3", "HiFi4")  # by the number of phases

# One phase multiplies two 32x32 tiles in 16 cycles.
_FLOPS_PER_CYCLE = 2 * 32**3 / 16


class Card(NamedTuple):
    """One chip, as it was opened."""

    name: str
    arch: str
    grid: tuple[int, int]
    dram_banks: int
    l1_base: int
    l1_end: int
    alignment: int
    has_limits: bool
    clock_ghz: float
    dram_gb_per_second: float
    ranges: dict[str, tuple[int, int]]  # the first address and the size of a bank of each memory

    @property
    def cores(self) -> int:
        return self.grid[0] * self.grid[1]

    @property
    def dram_size(self) -> int:
        return self.ranges["DRAM"][1] * self.dram_banks

    @property
    def l1_size(self) -> int:
        return self.l1_end - self.l1_base

    def banks(self, memory: str) -> int:
        return self.cores if memory.startswith("L1") else self.dram_banks


class Spec(NamedTuple):
    """What a card sees of a tensor. The last five fields are set if a buffer has this spec."""

    dtype: str
    shape: tuple[int, ...]
    padded_shape: tuple[int, ...]
    layout: str
    memory: str
    memory_layout: str
    cores: CoreRanges
    shard_shape: tuple[int, int]
    column_major: bool
    value_bytes: int
    stored_bytes: int  # with the padding of tiles
    bank_bytes: int
    page_size: int
    page_count: int
    shard_count: int  # the cores of its shard grid; 0 if it is interleaved
    core_pages: tuple[int, ...]  # in L1: what each core holds, row by row

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)} {self.layout}"


class Site(NamedTuple):
    """An op at a line. Among its arguments, a tensor reads like `inputs[0]`."""

    name: str
    file: str
    line: int
    arguments: tuple[tuple[str, str], ...]

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""


@dataclass(slots=True, eq=False)
class Buffer:
    """Room in a memory. Its life is told in the `index` of its chip's ops."""

    spec: Spec
    address: int
    site: Site
    first: int  # the op that made it; -1 if it is older than the recording
    last: int | None = None  # the last op that began while it lived; None if it was never freed
    last_use: int | None = None  # the last op that read or wrote it


class Tensor(NamedTuple):
    """An operand or a result. Host tensors, and those that are empty or freed, have no buffer."""

    spec: Spec
    buffer: Buffer | None
    is_on_host: bool

    @property
    def dtype(self) -> str:
        return self.spec.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def layout(self) -> str:
        return self.spec.layout

    @property
    def memory(self) -> str:
        return "host" if self.is_on_host else self.spec.memory

    def __repr__(self) -> str:
        return f"<{self.spec} in {self.memory}>"


class CircularBuffers(NamedTuple):
    """Those of one program, on each of its cores. An estimate has only a size."""

    size: int
    is_estimate: bool
    cores: CoreRanges = ()
    parts: tuple[tuple[str, int], ...] = ()


class Temporary(NamedTuple):
    """An estimate of what an op holds in each bank of a memory while it runs."""

    memory: str
    size: int


class Allocated(NamedTuple):
    buffer: Buffer


class Freed(NamedTuple):
    buffer: Buffer


Event = Allocated | Freed | CircularBuffers | Temporary


@dataclass(slots=True, eq=False, repr=False)
class Op:
    """One call that reached a device."""

    chip: Chip
    index: int  # among the ops of its chip
    site: Site
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    events: tuple[Event, ...]  # in their order
    stands_for: str  # the primitive for whose result a card plan only makes room
    failure: str
    warning: str
    started: float  # on the host's monotonic clock
    host_seconds: float
    dram_peak: int  # over all banks, while it ran
    l1_peak: int  # on one core, with circular buffers
    dram_traffic: int
    uploaded: int
    downloaded: int
    flops: float
    phases: int
    received: int  # from the other chips of its mesh

    @property
    def name(self) -> str:
        return self.stands_for or self.site.name

    @property
    def source(self) -> str:
        return self.site.source

    @property
    def arguments(self) -> dict[str, str]:
        return dict(self.site.arguments)

    @property
    def circular_buffers(self) -> list[CircularBuffers]:
        return [event for event in self.events if isinstance(event, CircularBuffers)]

    @property
    def temporaries(self) -> list[Temporary]:
        return [event for event in self.events if isinstance(event, Temporary)]

    @property
    def is_estimate(self) -> bool:
        """Whether any of its memory figures is an estimate."""
        estimated = (program.is_estimate for program in self.circular_buffers)
        return bool(self.stands_for or self.temporaries) or any(estimated)

    @property
    def fidelity(self) -> str:
        return FIDELITIES[self.phases]

    @property
    def compute_seconds(self) -> float:
        """Its products on every core of the card at full rate."""
        card = self.chip.card
        cycles = self.flops * max(self.phases, 1) / (_FLOPS_PER_CYCLE * card.cores)
        return cycles / (card.clock_ghz * 1e9)

    @property
    def dram_seconds(self) -> float:
        """Its traffic at the full rate of the card's DRAM."""
        return self.dram_traffic / (self.chip.card.dram_gb_per_second * 1e9)

    @property
    def roofline_seconds(self) -> float:
        """A lower bound of its time on the card."""
        return max(self.compute_seconds, self.dram_seconds)

    def __repr__(self) -> str:
        place = f" at {self.source}" if self.source else ""
        result = "failed" if self.failure else f"-> {list(self.outputs)}"
        return f"{self.name}({', '.join(map(repr, self.inputs))}) {result}{place}"


@dataclass(slots=True, eq=False)
class Chip:
    """A device that was open, or the card plan of a compiled model, which all its calls share."""

    name: str
    card: Card
    is_plan: bool
    dram_peak: int
    l1_peak: int
    ops: list[Op] = field(default_factory=list, repr=False)
    buffers: list[Buffer] = field(default_factory=list, repr=False)
    freed_after: dict[int, list[Buffer]] = field(default_factory=dict, repr=False)  # outside ops

    @property
    def received(self) -> int:
        """What collectives brought from the other chips of its mesh."""
        return sum(op.received for op in self.ops)
