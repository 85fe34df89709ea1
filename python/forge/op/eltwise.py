"""Element-wise ops and reductions."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from forge._C import DataFormat
from forge.op._spelling import Op, op
from forge.tensor import dtype_to_convert_to


def _unary(function: Callable[[torch.Tensor], torch.Tensor]) -> Op:
    return op(lambda operandA: function(operandA))


def _binary(function: Callable[..., torch.Tensor], keeps_dtype: bool = False) -> Op:
    """Either operand may be a number. A card has no booleans, so some ops keep the dtype."""

    def apply(operandA: Any, operandB: Any) -> torch.Tensor:
        dtype = torch.result_type(operandA, operandB)
        a, b = (
            x if isinstance(x, torch.Tensor) else torch.full((), x, dtype=dtype)
            for x in (operandA, operandB)
        )
        return function(a, b).to(a.dtype) if keeps_dtype else function(a, b)

    return op(apply)


def _reduction(function: Callable[..., torch.Tensor]) -> Op:
    return op(lambda operandA, dim, keep_dim=True: function(operandA, dim, keep_dim))


Abs = _unary(torch.abs)
Atan = _unary(torch.atan)
Cosine = _unary(torch.cos)
Erf = _unary(torch.erf)
Exp = _unary(torch.exp)
Identity = _unary(torch.clone)
Log = _unary(torch.log)
LogicalNot = _unary(torch.logical_not)
Reciprocal = _unary(torch.reciprocal)
Relu = _unary(torch.relu)
Sigmoid = _unary(torch.sigmoid)
Sine = _unary(torch.sin)
Sqrt = _unary(torch.sqrt)
Tanh = _unary(torch.tanh)

Cast = op(lambda operandA, dtype: operandA.to(dtype_to_convert_to(dtype)))
Clip = op(lambda operandA, min, max: operandA.clamp(min, max))
Gelu = op(lambda operandA, approximate="none": F.gelu(operandA, approximate=approximate))
LeakyRelu = op(lambda operandA, alpha: F.leaky_relu(operandA, alpha))
Pow = op(lambda operandA, exponent: operandA.pow(exponent))

Add = _binary(torch.add)
Divide = _binary(torch.div)
Heaviside = _binary(lambda a, b: torch.heaviside(a, b.to(a.dtype)))
Max = _binary(torch.maximum)
Min = _binary(torch.minimum)
Multiply = _binary(torch.mul)
Power = _binary(torch.pow)
Remainder = _binary(torch.remainder)
Subtract = _binary(torch.sub)

BitwiseAnd = _binary(lambda a, b: a.long() & b.long(), keeps_dtype=True)
Equal = _binary(torch.eq, keeps_dtype=True)
Greater = _binary(torch.gt, keeps_dtype=True)
GreaterEqual = _binary(torch.ge, keeps_dtype=True)
Less = _binary(torch.lt, keeps_dtype=True)
LessEqual = _binary(torch.le, keeps_dtype=True)
LogicalAnd = _binary(torch.logical_and, keeps_dtype=True)
NotEqual = _binary(torch.ne, keeps_dtype=True)

Where = op(lambda condition, x, y: torch.where(condition.bool(), x, y))

Argmax = op(lambda operandA, dim=None, keep_dim=False: operandA.argmax(dim, keep_dim))
CumSum = op(lambda operandA, dim: operandA.cumsum(dim))
ReduceAvg = _reduction(torch.mean)
ReduceMax = _reduction(torch.amax)
ReduceSum = _reduction(torch.sum)


@op
def Constant(*, constant: float, dtype: DataFormat = DataFormat.Float32) -> torch.Tensor:
    return torch.full((1,), constant, dtype=dtype_to_convert_to(dtype))
