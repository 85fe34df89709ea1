"""Losses. `reduction` is PyTorch's word or a ttnn.LossReductionMode."""

from typing import Any

from torch import Tensor
from torch.nn import functional

from ttnn._golden import Golden


def _loss(function: Golden) -> Golden:
    def golden(reference: Tensor, prediction: Tensor, reduction: Any = "none", **_: Any) -> Any:
        word = getattr(reduction, "name", reduction).lower()
        return function(reference, prediction, reduction=word)

    return golden


GOLDEN = {"l1_loss": _loss(functional.l1_loss), "mse_loss": _loss(functional.mse_loss)}
