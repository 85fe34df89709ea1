"""Measures how a tensor differs from its reference, and puts that into words."""

import math
from functools import cached_property

import torch

# A correlation cannot see a scale or a shift. Past this share of the reference's standard
# deviation, one is no longer taken for noise.
_DRIFT_LIMIT = 0.05
# Nor does it see a few wrong elements among many. This is a share of the largest value.
_OUTLIER_LIMIT = 0.1


class WeakMatchWarning(UserWarning):
    """The correlation passed, although some values are plainly different."""


class Difference:
    """Two tensors with the same number of elements, compared in row-major order."""

    def __init__(self, expected: torch.Tensor, actual: torch.Tensor) -> None:
        for tensor in (expected, actual):
            if not isinstance(tensor, torch.Tensor) or tensor.is_complex():
                kind = getattr(tensor, "dtype", type(tensor).__name__)
                raise TypeError(f"only real torch tensors can be compared, not {kind}")
        if expected.numel() != actual.numel():
            raise ValueError(
                f"Shape mismatch: expected {tuple(expected.shape)}, got {tuple(actual.shape)}"
            )
        self.shape, self.dtype, self.count = expected.shape, expected.dtype, expected.numel()
        self._expected, self._actual = expected.detach().flatten(), actual.detach().flatten()

        want, got = self._expected.double(), self._actual.double()
        if expected.is_floating_point() or actual.is_floating_point():
            self._unequal = (want != got) & ~(want.isnan() & got.isnan())
        else:  # float64 cannot tell large integers apart
            self._unequal = self._expected.long() != self._actual.long()
        finite = want.isfinite() & got.isfinite()
        self._wrong_non_finite = self._unequal & ~finite
        self._errors = (got - want).abs().where(self._unequal, 0).nan_to_num(math.inf, math.inf)
        self._want, self._got = (want, got) if finite.all() else (want[finite], got[finite])

    @cached_property
    def largest(self) -> float:
        """The largest finite magnitude in the reference."""
        return float(self._want.abs().max()) if self._want.numel() else 0.0

    @cached_property
    def max_error(self) -> float:
        return float(self._errors.max()) if self.count else 0.0

    @cached_property
    def pcc(self) -> float | None:
        """Pearson's correlation, or None if either side is constant. A stray NaN gives 0."""
        if self._wrong_non_finite.any():
            return 0.0
        if _is_constant(self._want) or _is_constant(self._got):
            return None
        if not self._unequal.any():
            return 1.0
        return float(_unit_deviations(self._want).dot(_unit_deviations(self._got)).clamp(-1, 1))

    @property
    def dissimilarity(self) -> float:
        """Rogers and Tanimoto's, of the elements as booleans."""
        unequal = int((self._expected.bool() != self._actual.bool()).sum())
        return 2 * unequal / (self.count + unequal) if unequal else 0.0

    def count_outside(self, rtol: float, atol: float) -> int:
        """Elements whose error passes `atol + rtol * |expected|`; integers must be equal."""
        if not self.dtype.is_floating_point:
            return int(self._unequal.sum())
        within = self._errors <= atol + rtol * self._expected.double().abs()
        return int((self._wrong_non_finite | (self._unequal & ~within)).sum())

    def drift(self, pcc: float) -> str | None:
        """Describes a scale or shift that a correlation of `pcc` should not excuse."""
        if self.dtype == torch.bool or not self.pcc or self.max_error <= self._rounding:
            return None
        limit = max(_DRIFT_LIMIT, 2 * (1 - pcc))
        want, got = self._want / self.largest, self._got / self.largest
        spread = float(want.std(correction=0))
        # The least-squares line: noise that is independent of the values does not tilt it.
        scale = self.pcc * float(got.std(correction=0)) / spread
        if abs(scale - 1) <= limit and abs(float((got - want).mean())) <= limit * spread:
            return None
        shift = round(float(got.mean() - scale * want.mean()), 6) * self.largest
        return f"the values are scaled or shifted: about {scale:.3g} * expected {shift:+z.3g}"

    def outliers(self) -> str | None:
        """Describes errors that are too few for a correlation to notice."""
        if self.dtype == torch.bool:
            return None
        if not self.dtype.is_floating_point:
            return "some integers differ" if self._unequal.any() else None
        if self.pcc and self.max_error > _OUTLIER_LIMIT * self.largest:
            return f"an error is {self.max_error / self.largest:.0%} of the largest value"
        return None

    def report(self, rtol: float, atol: float) -> str:
        """Indented lines that say where the tensors differ, and by how much."""
        if not self._unequal.any():
            return "  all elements are equal"
        worst = int(self._errors.where(self._unequal, -1).argmax())
        index = tuple(int(i) for i in torch.unravel_index(torch.tensor(worst), self.shape))
        outside = self.count_outside(rtol, atol)
        bound = (
            f" by more than rtol={rtol:g}, atol={atol:g}" if self.dtype.is_floating_point else ""
        )
        lines = [
            f"worst at index {index}: expected {_show(self._expected[worst])}, "
            f"got {_show(self._actual[worst])}",
            f"max error {self.max_error:.3g}, where the largest expected value is "
            f"{self.largest:.3g}",
            f"{outside} of {self.count} elements ({100 * outside / self.count:.3g}%) differ{bound}",
            "PCC undefined: one side is constant" if self.pcc is None else f"PCC {self.pcc:.6f}",
        ]
        if strays := int(self._wrong_non_finite.sum()):
            lines.append(f"NaN or infinity is unmatched in {strays} of them")
        return "\n".join(f"  {line}" for line in lines)

    @property
    def _rounding(self) -> float:
        if not self.dtype.is_floating_point:
            return 0.0
        return max(1e-4, 4 * torch.finfo(self.dtype).eps) * self.largest


def _is_constant(values: torch.Tensor) -> bool:
    return values.numel() == 0 or bool(values.min() == values.max())


def _unit_deviations(values: torch.Tensor) -> torch.Tensor:
    values = values / values.abs().max()  # so that squares neither overflow nor vanish
    values = values - values.mean()
    return values / values.dot(values).sqrt()


def _show(element: torch.Tensor) -> str:
    return f"{element.item():.8g}" if element.is_floating_point() else str(element.item())
