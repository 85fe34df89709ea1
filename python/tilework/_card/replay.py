"""Makes a card plan's calls through the ordinary `ttnn` callables."""

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

import ttnn
from tilework._card.plan import CardPlan, Config, Device, Name, Slot, Step, Upload

# Gets each step with its live arguments and its result, before any of them is freed.
Observer: TypeAlias = Callable[[Step, list[Any], dict[str, Any], Any], None]


def target_of(step: Step) -> Callable[..., Any]:
    target: Callable[..., Any] = operator.attrgetter(step.op.removeprefix("ttnn."))(ttnn)
    return target


def resolve(argument: object, operand: Callable[[Slot | Upload | Device], object]) -> Any:
    """The argument as `ttnn` takes it."""
    match argument:
        case Slot() | Upload() | Device():
            return operand(argument)
        case Name(path):
            return operator.attrgetter(path)(ttnn)
        case Config(name, fields):
            return getattr(ttnn, name)(**{key: resolve(field, operand) for key, field in fields})
        case list():
            return [resolve(item, operand) for item in argument]
    return argument


def run(
    plan: CardPlan, inputs: Sequence[torch.Tensor], observe: Observer | None = None
) -> list[torch.Tensor]:
    """On a device of its own. The inputs have been checked. Updates are computed, then dropped."""
    plan.refuse_estimates("run")
    given = dict(zip(plan.inputs, inputs, strict=True))
    tensors: dict[int, ttnn.Tensor] = {}
    device = ttnn.Device(plan.l1_small_size, 0, 0, 0, 1, plan.card)

    def operand(argument: Slot | Upload | Device) -> object:
        match argument:
            case Slot(number):
                return tensors[number]
            case Upload(value, shape):
                return (given[value] if value in given else plan.read(value)).reshape(shape)
        return device

    try:
        for step in plan.steps:
            if step.clears_programs:
                device.clear_program_cache()
            args = resolve(list(step.args), operand)
            kwargs = {name: resolve(item, operand) for name, item in step.kwargs.items()}
            tensors[step.slot] = _caller_at(step.file, step.line)(target_of(step), args, kwargs)
            if step.item is not None:
                tensors[step.slot] = tensors[step.slot][step.item]
            if observe:
                observe(step, args, kwargs, tensors[step.slot])
        return [
            ttnn.to_torch(tensors[slot], getattr(torch, dtype)).reshape(shape)
            for slot, (dtype, shape) in plan.outputs
        ]
    finally:
        ttnn.close_device(device)


@functools.lru_cache(maxsize=1024)
def _caller_at(file: str, line: int) -> Callable[..., Any]:
    """An op takes its source from the calling frame, so this one claims to be the model's line."""
    code = compile("lambda op, args, kwargs: op(*args, **kwargs)", file or "<card plan>", "eval")
    (body,) = (item for item in code.co_consts if isinstance(item, types.CodeType))
    return types.FunctionType(body.replace(co_firstlineno=max(line, 1), co_name="<card plan>"), {})
