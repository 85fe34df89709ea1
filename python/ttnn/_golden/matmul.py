"""Matrix products."""

from typing import Any

import torch

from ttnn._golden import Golden
from ttnn._golden.eltwise import activate


def _linear(
    input_tensor_a: torch.Tensor,
    input_tensor_b: torch.Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    *,
    bias: torch.Tensor | None = None,
    activation: Any = None,
    program_config: Any = None,
    **_: Any,
) -> torch.Tensor:
    left = input_tensor_a.mT if transpose_a else input_tensor_a
    right = input_tensor_b.mT if transpose_b else input_tensor_b
    result = left @ right.to(left.dtype)
    if bias is not None:
        result = result + bias.to(result.dtype)
    activations = getattr(program_config, "fused_activation", None), activation
    activated: torch.Tensor = activate(result, activations)
    return activated


def _addmm(
    input_tensor: torch.Tensor,
    mat1_tensor: torch.Tensor,
    mat2_tensor: torch.Tensor,
    alpha: float = 1.0,
    beta: float = 1.0,
    **_: Any,
) -> torch.Tensor:
    return torch.addmm(input_tensor, mat1_tensor, mat2_tensor, alpha=alpha, beta=beta)


GOLDEN: dict[str, Golden] = {"matmul": _linear, "linear": _linear, "addmm": _addmm}
