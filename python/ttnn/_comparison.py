"""Compares ops with their golden functions. Only the comparison uses PyTorch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ttnn._schemas import Operation
from ttnn._settings import Config
from ttnn._tensor import Tensor, from_torch, to_torch
from ttnn.operations.comparison import pearson_correlation_coefficient

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def leaves(value: object, kind: Any) -> Iterator[Any]:
    """What is of this kind within lists, tuples and dicts."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item, kind)


def mapped(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return convert(value)
    if type(value) is dict:
        return {key: mapped(item, kind, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(item, kind, convert) for item in value)
    return value


def golden_inputs(
    operation: Operation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _Arguments:
    convert = operation.preprocess_golden_function_inputs
    found: _Arguments = (
        convert(args, kwargs) if convert else mapped((args, kwargs), Tensor, to_torch)
    )
    return found


def like_first_input(output: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    import torch

    first = next(leaves((args, kwargs), Tensor), None)
    options = {}
    if first is not None:
        options = {"dtype": first.dtype, "layout": first.layout, "device": first.device()}
    return mapped(output, torch.Tensor, lambda values: from_torch(values, **options))


def compare(
    operation: Operation, expected: object, output: object, config: Config
) -> list[tuple[Tensor, float]]:
    """The correlation of each result with its golden value. Warns or raises if one is too low."""
    import torch

    found = []
    pairs = zip(leaves(expected, torch.Tensor), leaves(output, Tensor), strict=False)
    for index, (golden, tensor) in enumerate(pairs):
        actual = to_torch(tensor)
        fits = golden.numel() == actual.numel()
        correlation = pearson_correlation_coefficient(golden, actual) if fits else 0.0
        found.append((tensor, correlation))
        if correlation < config.comparison_mode_pcc:
            message = (
                f"{operation.__name__}: Comparing output tensor {index} against CPU locally "
                f"failed: pcc is {correlation} but should be >={config.comparison_mode_pcc}"
            )
            if config.comparison_mode_should_raise_exception:
                raise RuntimeError(message)
            warnings.warn(message, stacklevel=4)
    return found
