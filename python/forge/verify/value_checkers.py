"""The rules by which `verify` compares one output with its reference."""

from abc import ABC, abstractmethod

import torch

from forge.verify.compare import find_excess, find_mismatch, warn_of_weak_match
from forge.verify.difference import Difference


class ValueChecker(ABC):
    def __init__(self, rtol: float = 1e-5, atol: float = 1e-8) -> None:
        self.rtol, self.atol = rtol, atol

    @abstractmethod
    def check(self, fw_out: torch.Tensor, co_out: torch.Tensor) -> None:
        """Raise ValueError unless the compiled output matches the framework's."""

    def _raise_if(self, reason: str | None, difference: Difference) -> None:
        if reason:
            report = difference.report(self.rtol, self.atol)
            raise ValueError(f"Data mismatch -> {type(self).__name__}: {reason}\n{report}")


class AllCloseValueChecker(ValueChecker):
    """Every float within `atol + rtol * |expected|`; integers and booleans equal."""

    def check(self, fw_out: torch.Tensor, co_out: torch.Tensor) -> None:
        difference = Difference(fw_out, co_out)
        self._raise_if(find_excess(difference, self.rtol, self.atol), difference)


class AutomaticValueChecker(ValueChecker):
    """Dissimilarity for booleans, tolerances for constants and scalars, PCC for the rest.

    Unlike upstream's, it fails values that correlate but are plainly scaled or shifted.
    """

    def __init__(
        self,
        pcc: float = 0.99,
        rtol: float = 1e-5,
        atol: float = 1e-8,
        dissimilarity_threshold: float = 1e-3,
    ) -> None:
        super().__init__(rtol, atol)
        self.pcc, self.dissimilarity_threshold = pcc, dissimilarity_threshold

    def check(self, fw_out: torch.Tensor, co_out: torch.Tensor) -> None:
        difference = Difference(fw_out, co_out)
        self._raise_if(self._find_fault(difference), difference)
        warn_of_weak_match(difference.outliers(), difference, self.rtol, self.atol)

    def _find_fault(self, difference: Difference) -> str | None:
        threshold = self.dissimilarity_threshold
        mismatch = find_mismatch(difference, self.pcc, self.rtol, self.atol, threshold)
        return mismatch or difference.drift(self.pcc)


class FullValueChecker(AutomaticValueChecker):
    """The automatic rule, and for floats the tolerances too."""

    def _find_fault(self, difference: Difference) -> str | None:
        fault = super()._find_fault(difference)
        if fault or not difference.dtype.is_floating_point:
            return fault
        return find_excess(difference, self.rtol, self.atol)
