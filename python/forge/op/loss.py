"""Losses. Labels have the shape of the predictions, and reduced axes stay, with size 1."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F

from forge.module import ForgeModule
from forge.op._spelling import require
from forge.tensor import Tensor, to_pt_tensors

_REDUCTIONS = {"mean": torch.mean, "sum": torch.sum, "none": None}


class _Loss(ForgeModule):
    _ranks: tuple[int, ...] = (1, 2)
    _terms: Callable[..., torch.Tensor]  # before the reduction

    def __init__(self, name: str, reduction: str = "mean") -> None:
        require(reduction in _REDUCTIONS, f"reduction must be mean, sum or none, not {reduction!r}")
        super().__init__(name)
        self.reduction = reduction
        self.is_loss = True

    def forward(self, *operands: Tensor) -> Tensor:
        tensors = to_pt_tensors(operands)
        types = [f"{tensor.dtype} {list(tensor.shape)}" for tensor in tensors]
        require(
            len(set(types)) == 1 and tensors[0].dim() in self._ranks,
            f"{type(self).__name__} takes tensors of one dtype and shape, of rank "
            f"{' or '.join(map(str, self._ranks))}, with classes one-hot; got {', '.join(types)}",
        )
        terms, reduce = self._terms(*tensors), _REDUCTIONS[self.reduction]
        return Tensor(reduce(terms, list(range(terms.dim())), True) if reduce else terms)


def _surprise(log_chances: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """A class that is ruled out costs nothing, unless it is the label."""
    is_idle = (labels == 0) & log_chances.isneginf()
    return -(labels * log_chances.masked_fill(is_idle, 0)).sum(-1, keepdim=True)


class CrossEntropyLoss(_Loss):
    _ranks = (2,)

    def _terms(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return _surprise(logits.log_softmax(-1), labels)


class NLLLoss(_Loss):
    _terms = staticmethod(_surprise)


class L1Loss(_Loss):
    _terms = staticmethod(partial(F.l1_loss, reduction="none"))


class MSELoss(_Loss):
    _terms = staticmethod(partial(F.mse_loss, reduction="none"))


class KLDivLoss(_Loss):
    _terms = staticmethod(partial(F.kl_div, reduction="none"))


class BCELoss(_Loss):
    _terms = staticmethod(partial(F.binary_cross_entropy, reduction="none"))


class BCEWithLogitsLoss(_Loss):
    _terms = staticmethod(partial(F.binary_cross_entropy_with_logits, reduction="none"))


class HuberLoss(_Loss):
    def __init__(self, name: str, delta: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(name, reduction)
        self.delta = delta

    def _terms(self, predictions: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.huber_loss(predictions, labels, reduction="none", delta=self.delta)


class TripletMarginLoss(_Loss):
    """Takes anchors, positives and negatives."""

    _ranks = (2,)

    def __init__(
        self,
        name: str,
        margin: float = 1.0,
        p: float = 2.0,
        reduction: str = "mean",
        swap: bool = False,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(name, reduction)
        self.margin, self.p, self.swap, self.eps = margin, p, swap, eps

    def _terms(
        self, anchor: torch.Tensor, positive: torch.Tensor, negative: torch.Tensor
    ) -> torch.Tensor:
        options = self.margin, self.p, self.eps, self.swap
        return F.triplet_margin_loss(
            anchor, positive, negative, *options, reduction="none"
        ).unsqueeze(1)
