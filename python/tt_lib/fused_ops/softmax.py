"""The softmax of older models."""

import ttnn


def softmax(x: ttnn.Tensor, stable: bool = False) -> ttnn.Tensor:
    """Along the last of four dimensions, in separate ops. `stable` first takes off the maximum."""
    powers = ttnn.exp(x - ttnn.max(x, 3, keepdim=True) if stable else x)
    shares: ttnn.Tensor = powers * ttnn.reciprocal(ttnn.sum(powers, 3, keepdim=True))
    return shares
