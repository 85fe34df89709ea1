"""Matrix products."""

from typing import Any

import torch

from ttnn._golden import Golden, find


def _activated(values: torch.Tensor, activation: Any) -> torch.Tensor:
    if activation is None:
        return values
    kind = getattr(activation, "op_type", activation)
    name = getattr(kind, "name", kind).lower().removesuffix("_approx")
    function = find({"recip": "reciprocal"}.get(name, name))
    if function is None:
        raise RuntimeError(f"the activation {name} has no golden function")
    activated: torch.Tensor = function(values)
    return activated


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
    result = _activated(result, getattr(program_config, "fused_activation", None))
    return _activated(result, activation)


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
