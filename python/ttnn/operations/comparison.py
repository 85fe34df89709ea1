"""Comparing a result with its reference."""

from typing import Any

import ttnn


def pearson_correlation_coefficient(expected: Any, actual: Any) -> float:
    """The correlation of a torch tensor with a torch or ttnn tensor of as many elements.

    As upstream, it counts NaNs and infinities as zeros. A constant tensor has no correlation, so
    that gives 1 if the two agree within 1 % and 0 otherwise.
    """
    import torch

    if not isinstance(expected, torch.Tensor):
        raise ValueError(f"Expected tensor is not a torch.Tensor but a {type(expected).__name__}")
    if isinstance(actual, ttnn.Tensor):
        actual = ttnn.to_torch(actual)
    pair = torch.stack([expected.flatten(), actual.to(expected.dtype).flatten()]).double()
    is_nan = pair.isnan().all(1)
    if is_nan.any():
        return float(is_nan.all())
    pair = pair.nan_to_num(0, 0, 0)
    if torch.equal(pair[0], pair[1]):
        return 1.0
    if (pair == pair[:, :1]).all(1).any():
        return float(torch.allclose(pair[1], pair[0], rtol=0.01, atol=0))
    return float(torch.corrcoef(pair)[0, 1])
