"""The ops that only complex tensors have."""

import torch

from ttnn._golden import Golden

GOLDEN: dict[str, Golden] = {
    "angle": lambda z, **_: z.angle(),
    "conj": lambda z, **_: z.conj().resolve_conj(),
    "imag": lambda z, **_: z.imag,
    "is_imag": lambda z, **_: z.real == 0,
    "is_real": lambda z, **_: z.imag == 0,
    "polar": lambda z, **_: torch.polar(z.real, z.imag),
    "real": lambda z, **_: z.real,
}
