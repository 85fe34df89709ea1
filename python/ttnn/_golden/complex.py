"""The ops that only complex tensors have."""

from typing import Any

import torch
from torch import Tensor

from ttnn._golden import Golden


def _rotate90(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)


GOLDEN: dict[str, Golden] = {
    "alt_complex_rotate90": _rotate90,
    "angle": lambda z, **_: z.angle(),
    "conj": lambda z, **_: z.conj().resolve_conj(),
    "imag": lambda z, **_: z.imag,
    "is_imag": lambda z, **_: z.real == 0,
    "is_real": lambda z, **_: z.imag == 0,
    "polar": lambda z, **_: torch.polar(z.real, z.imag),
    "real": lambda z, **_: z.real,
}
