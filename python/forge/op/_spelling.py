"""Makes a forge op of a function on torch tensors."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from forge.tensor import Tensor, unwrapped_arguments

Op: TypeAlias = Callable[..., Tensor]


def op(function: Callable[..., torch.Tensor]) -> Op:
    """The op takes a name first, which labels its errors, and takes and gives forge's tensors."""

    @functools.wraps(function)
    def call(name: str, *args: Any, **kwargs: Any) -> Tensor:
        if not isinstance(name, str):
            raise TypeError('a forge op takes a name first, as in forge.op.Add("sum", a, b)')
        try:
            operands, named = unwrapped_arguments(args, kwargs)
            return Tensor(function(*operands, **named))
        except Exception as error:
            error.add_note(f"Raised by the forge op named {name!r}.")
            raise

    signature = inspect.signature(function)
    name = inspect.Parameter("name", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(call)["__signature__"] = signature.replace(
        parameters=[name, *signature.parameters.values()]
    )
    return call


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
