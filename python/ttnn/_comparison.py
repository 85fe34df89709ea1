"""Compares ops with their golden functions. Only the comparison uses PyTorch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ttnn._schemas import Operation
from ttnn._settings import Config
from ttnn._tensor import Tensor, from_torch, to_torch

if TYPE_CHECKING:
    import torch

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def leaves(value: object, kind: Any) -> Iterator[Any]:
    """What is of this kind within lists, tuples and dicts."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item, kind)


def _mapped(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return convert(value)
    if type(value) is dict:
        return {key: _mapped(item, kind, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, kind, convert) for item in value)
    return value


def golden_inputs(
    operation: Operation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _Arguments:
    convert = operation.preprocess_golden_function_inputs
    found: _Arguments = (
        convert(args, kwargs) if convert else _mapped((args, kwargs), Tensor, to_torch)
    )
    return found


def like_first_input(output: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    import torch

    first = next(leaves((args, kwargs), Tensor), None)
    options = {}
    if first is not None:
        options = {"dtype": first.dtype, "layout": first.layout, "device": first.device()}
    return _mapped(output, torch.Tensor, lambda values: from_torch(values, **options))


def pearson_correlation_coefficient(expected: torch.Tensor, actual: torch.Tensor | Tensor) -> float:
    """The correlation of two tensors' values, with NaN and infinities taken as 0.

    It is 0 if only one is all NaN or all zero. If either is constant, it is 1 when they are close
    and 0 otherwise.
    """
    import torch

    actual = to_torch(actual) if isinstance(actual, Tensor) else actual
    if not isinstance(expected, torch.Tensor):
        raise ValueError("Expected tensor is not a torch.Tensor")
    if expected.numel() != actual.numel():
        raise ValueError(f"cannot correlate {list(expected.shape)} with {list(actual.shape)}")
    pair = torch.stack([side.detach().flatten().double() for side in (expected, actual)])
    for marks in pair.isnan().all(1), pair.bool().any(1):
        if marks[0] != marks[1]:
            return 0.0
    pair = pair.nan_to_num(0, 0, 0)
    if torch.equal(pair[0], pair[1]):
        return 1.0
    if (pair == pair[:, :1]).all(1).any():
        return float(torch.allclose(pair[0], pair[1], rtol=2**-7))
    return float(torch.corrcoef(pair)[0, 1])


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
