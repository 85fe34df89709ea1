"""Decompositions of our own, for ops whose rows cannot know enough or that PyTorch leaves whole."""

from collections.abc import Callable
from typing import Any

import torch

# Each is traced, on tensors with PyTorch's real strides and no values, before the op's row is
# tried. It may return NotImplemented. A call of the same op inside it goes to the row.
REWRITES: dict[torch._ops.OpOverload, Callable[..., Any]] = {
    # In place and without `p`, the tensor does not hold the probabilities.
    torch.ops.aten.bernoulli_.float: lambda x, p=0.5, **rest: torch.bernoulli(x, p, **rest),
}
