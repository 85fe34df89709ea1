"""Products, norms and dropout."""

import torch
import torch.nn.functional as F

from forge.op._spelling import op, require

# The stable form is the only one, and has the same value wherever the other has one.
Softmax = op(lambda operandA, *, dim, stable=True: operandA.softmax(dim))
LogSoftmax = op(lambda operandA, *, dim, stable=True: operandA.log_softmax(dim))


@op
def Matmul(
    operandA: torch.Tensor, operandB: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    dtype = torch.promote_types(operandA.dtype, operandB.dtype)
    dtype = torch.int32 if dtype is torch.int8 else dtype
    product = operandA.to(dtype) @ operandB.to(dtype)
    return product if bias is None else product + bias


@op
def Layernorm(
    operandA: torch.Tensor,
    weights: torch.Tensor,
    bias: torch.Tensor,
    dim: int = -1,
    epsilon: float = 1e-5,
) -> torch.Tensor:
    require(dim in (-1, operandA.dim() - 1), f"only the last axis can be normalized, not {dim}")
    scale, shift = (tensor.reshape(-1).to(operandA.dtype) for tensor in (weights, bias))
    return F.layer_norm(operandA, operandA.shape[-1:], scale, shift, epsilon)


@op
def Batchnorm(
    operandA: torch.Tensor,
    weights: torch.Tensor,
    bias: torch.Tensor,
    running_mean: torch.Tensor,
    running_var: torch.Tensor,
    epsilon: float = 1e-5,
) -> torch.Tensor:
    """By the running statistics, in training too."""
    mean, variance = running_mean.detach(), running_var.detach()
    return F.batch_norm(operandA, mean, variance, weights, bias, eps=epsilon)


@op
def Dropout(
    operandA: torch.Tensor, p: float = 0.5, training: bool = True, seed: int = 0
) -> torch.Tensor:
    if seed and training:
        raise NotImplementedError("a seed for one op is not supported; call torch.manual_seed")
    return F.dropout(operandA, p, training)
