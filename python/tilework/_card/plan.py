"""A card plan as data. The replay, the script and the fx graphs are all made from it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from tilework import _C, _tensors

if TYPE_CHECKING:
    import torch

FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")

# The C library spells members of enums as strings.
_MEMBERS = {"TILE": "TILE_LAYOUT", "ROW_MAJOR": "ROW_MAJOR_LAYOUT"} | {
    name: f"MathFidelity.{name}" for name in FIDELITIES
}


@dataclasses.dataclass(frozen=True)
class Value:
    """A tensor on the host. A folded constant has the name of its largest weight."""

    number: int
    kind: Literal["input", "constant", "state"]
    name: str
    type: _tensors.Type


@dataclasses.dataclass(frozen=True)
class Upload:
    """The argument of `ttnn.from_torch`: a value in another shape."""

    value: Value
    shape: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Slot:
    """The tensor that the step with this `slot` gave."""

    number: int


@dataclasses.dataclass(frozen=True)
class Device:
    """The device that the plan runs on."""


@dataclasses.dataclass(frozen=True)
class Name:
    """Something in `ttnn`, such as `MathFidelity.HiFi4`."""

    path: str


@dataclasses.dataclass(frozen=True)
class Config:
    """An instance of a config class of `ttnn`."""

    name: str
    fields: tuple[tuple[str, Any], ...]


@dataclasses.dataclass(frozen=True)
class Step:
    """One call. Its arguments are literals, the classes above, and lists of both."""

    slot: int
    op: str  # "ttnn.conv2d"
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    type: _tensors.Type | None  # of the result, in the card's format; None for a free
    holds: _tensors.Type | None  # the model's own dtype and shape for it, if the model has it
    item: int | None  # which result is kept, of an op that has several
    is_setup: bool  # an upload, or the preparation of a weight
    clears_programs: bool  # first, since the cache's index tables have filled L1_SMALL
    file: str  # the model's; empty if unknown
    line: int
    estimates: str | None  # the primitive whose result this step only makes room for
    reads: tuple[int, ...]  # the slots that this primitive would read
    note: str

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""

    @property
    def upload(self) -> Upload | None:
        return self.args[0] if self.args and isinstance(self.args[0], Upload) else None

    def operands(self) -> list[int]:
        """The slots that it reads."""
        return [*_slots_in([*self.args, *self.kwargs.values()]), *self.reads]


class Result(NamedTuple):
    """Where the plan leaves a result, and the dtype and shape that the host has for it."""

    slot: int
    type: _tensors.Type


@dataclasses.dataclass(frozen=True)
class CardPlan:
    """`read` gives the present values of a constant or a state, in a new tensor."""

    card: str
    l1_small_size: int
    inputs: list[Value]
    steps: list[Step]
    outputs: list[Result]
    updates: dict[Value, Result]
    read: Callable[[Value], torch.Tensor]

    def refuse_estimates(self, purpose: str) -> None:
        estimates = dict.fromkeys(
            f"\n  {step.estimates}{step.source and ' at '}{step.source}: {step.note}"
            for step in self.steps
            if step.estimates
        )
        if estimates:
            more = f"\n  and {len(estimates) - 10} more" if len(estimates) > 10 else ""
            raise NotImplementedError(
                f"the card plan cannot be {purpose}, since it only estimates these steps:"
                + "".join(list(estimates)[:10])
                + more
            )


def describe(native: _C.Program) -> tuple[Any, ...]:
    """All that `plan_of` needs. It is quick to get, and does not keep the program alive."""
    return native.memory()[0], native.output_types(), *_C.card_plan(native)


def _no_values(value: Value) -> NoReturn:
    raise RuntimeError(f"this plan has no values for {value.name}")


def plan_of(
    description: tuple[Any, ...],
    read: Callable[[Value], torch.Tensor] = _no_values,
    math_fidelity: object = None,
) -> CardPlan:
    """`math_fidelity`, a name or a member of ttnn's or forge's enum, replaces the plan's own."""
    members = _MEMBERS
    if math_fidelity is not None:
        name = getattr(math_fidelity, "name", math_fidelity)
        if name not in FIDELITIES:
            raise ValueError(
                f"math_fidelity is {math_fidelity!r}; it must be one of {', '.join(FIDELITIES)}"
            )
        members = members | dict.fromkeys(FIDELITIES, f"MathFidelity.{name}")
    card, types, calls, inputs, updated, kept, l1_small_size = description
    targets = [Value(*value) for value in updated]
    results = list(map(Result, kept, types + [target.type for target in targets]))
    return CardPlan(
        card,
        l1_small_size,
        [Value(*value) for value in inputs],
        [_step(call, members) for call in calls],
        results[: len(types)],
        dict(zip(targets, results[len(types) :], strict=True)),
        read,
    )


def _step(call: tuple[Any, ...], members: Mapping[str, str]) -> Step:
    slot, op, given, uploads, result, holds, flags, source, estimates, reads, note = call

    def argument(item: Any) -> Any:
        match item:
            case str() if item in members:
                return Name(members[item])
            case tuple(("dtype", name)):
                return Name(name)
            case tuple(("slot", number)):
                return Slot(number)
            case tuple(("device",)):
                return Device()
            case tuple(("upload",)):
                return Upload(Value(*uploads), result[1])
            case [(None, "MemoryConfig")]:
                return Name("DRAM_MEMORY_CONFIG")
            case [(None, str(name)), *fields]:
                return Config(name, tuple((key, argument(field)) for key, field in fields))
            case list():
                return [argument(each) for _, each in item]
        return item

    args = tuple(argument(item) for name, item in given if name is None)
    kwargs = {name: argument(item) for name, item in given if name is not None and item is not None}
    details: list[Any] = [*flags, *source, estimates, tuple(reads), note]
    return Step(slot, op, args, kwargs, result, holds, *details)


def _slots_in(items: list[Any]) -> Iterator[int]:
    for item in items:
        if isinstance(item, Slot):
            yield item.number
        elif isinstance(item, list):
            yield from _slots_in(item)
