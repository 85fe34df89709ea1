"""Comparing a result with its reference."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ttnn._tensor import Tensor, to_torch

if TYPE_CHECKING:
    import torch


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
