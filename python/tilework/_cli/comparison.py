"""Compares a program with the PyTorch model that it stands for, by error bounds."""

from typing import Any, NamedTuple

import numpy
import torch

from tilework import _tensors
from tilework._cli import arrays
from tilework._cli.targets import Subject
from tilework._cli.targets.model import Model
from tilework._loading import LoadedProgram
from tilework._torch import trees
from tilework.precision import DEFAULT_THRESHOLD

# By the coarsest number format in use.
_TOLERANCES = {
    "float32": 1e-3,
    "float16": 1e-2,
    "bfloat16": 5e-2,
    "bfloat8_b": 1e-1,
    "bfloat4_b": 5e-1,
}
# Models mask with values like these, which would hide any error if they set the scale.
_MASK_FROM = 1e9
_FLOAT16_MASK_FROM = 6e4


class Verdict(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    error: float  # as a share of the reference's largest value
    problem: str | None


def default_tolerance(model: Model, number_format: str | None, fidelity: str | None) -> float:
    tensors = [*model.module.parameters(), *model.inputs]
    formats = {_tensors.dtype_name(tensor.dtype) for tensor in tensors} | {number_format}
    if fidelity:  # a card pools in bfloat16
        formats.add("bfloat16")
    return max(bound for name, bound in _TOLERANCES.items() if name in {"float32", *formats})


def compare(
    subject: Subject, model: Model, tolerance: float, fidelity: str | None
) -> list[Verdict]:
    expected = _reference(model)
    if fidelity:
        actual = subject.program.run_card_plan(*model.inputs, math_fidelity=fidelity)
    else:
        actual = subject.program(*(tensor.clone() for tensor in model.inputs))
    if len(expected) != len(actual):
        raise ValueError(f"the model has {len(expected)} outputs, and the program {len(actual)}")
    if not expected:
        raise ValueError("the model returns no tensor, so there is nothing to compare")
    return [
        Verdict(name, *_tensors.type_of(got), *_judge(wanted, got, tolerance))
        for name, wanted, got in zip(subject.output_names(), expected, actual, strict=True)
    ]


def locate(subject: Subject, model: Model, tolerance: float, fidelity: str | None) -> str:
    """Where the precision was lost."""
    if subject.program.is_random():
        return "The model draws random values, and Tilework draws others than PyTorch."
    if isinstance(subject.program, LoadedProgram) and not fidelity:
        return "Without --program, verify also names the layers where the error arose."
    try:
        report = subject.program.compare_precision(
            *model.inputs,
            threshold=min(tolerance, DEFAULT_THRESHOLD) or DEFAULT_THRESHOLD,
            card_plan=fidelity is not None,
            math_fidelity=fidelity,
        )
    except NotImplementedError as error:
        return f"The ops could not be compared one by one: {error}"
    return str(report)


def _reference(model: Model) -> list[torch.Tensor]:
    """Leaves the inputs and the buffers as they were, for the program to start from."""
    buffers = {name: buffer.clone() for name, buffer in model.module.named_buffers()}
    result = model.bind(tensor.clone() for tensor in model.inputs)()
    outputs = [output.clone() for output in trees.tensors_in(result)]
    with torch.no_grad():
        for name, buffer in model.module.named_buffers():
            if name in buffers and not torch.equal(buffer, buffers[name]):
                buffer.copy_(buffers[name])
    return outputs


def _judge(
    expected: torch.Tensor, actual: torch.Tensor, tolerance: float
) -> tuple[float, str | None]:
    both_floats = expected.is_floating_point() and actual.is_floating_point()
    if expected.shape != actual.shape or (expected.dtype != actual.dtype and not both_floats):
        return numpy.inf, f"PyTorch gives {_tensors.describe(_tensors.type_of(expected))}"
    want, got = arrays.of(expected).ravel(), arrays.of(actual).ravel()
    errors = _errors(want, got) if both_floats else numpy.where(want == got, 0.0, numpy.inf)
    error, wrong = float(errors.max(initial=0)), int((errors > tolerance).sum())
    if not wrong:
        return error, None
    worst = errors.argmax()
    place = [int(index) for index in numpy.unravel_index(worst, expected.shape)]
    return error, (
        f"{wrong} of {want.size} values are out of bounds; the worst, at {place}, "
        f"is {got[worst]!s} and should be {want[worst]!s}"
    )


def _errors(want: arrays.Array, got: arrays.Array) -> Any:
    mask_from = _FLOAT16_MASK_FROM if want.dtype == numpy.float16 else _MASK_FROM
    want, got = want.astype(numpy.float64), got.astype(numpy.float64)
    sizes = numpy.abs(want)
    scale = sizes.max(where=sizes < mask_from, initial=0)
    with numpy.errstate(invalid="ignore", divide="ignore"):
        errors = numpy.abs(got - want) / numpy.maximum(sizes, scale)
    errors[numpy.isnan(errors)] = numpy.inf
    errors[(want == got) | (numpy.isnan(want) & numpy.isnan(got))] = 0
    return errors
