"""Upstream's comparisons of two tensors, as functions that return a verdict."""

import logging
import warnings
from typing import TYPE_CHECKING

import torch

from forge.verify.difference import Difference, WeakMatchWarning

if TYPE_CHECKING:
    from forge.verify.config import DeprecatedVerifyConfig

_log = logging.getLogger("forge.verify")

_Tolerance = float | dict[torch.dtype, float | None] | None

# Values that agree this closely pass even if they vary so little that the PCC measures rounding.
_ROUNDING_RTOL = 1e-6


def find_mismatch(
    difference: Difference, pcc: float, rtol: float, atol: float, dissimilarity_threshold: float
) -> str | None:
    """Why upstream's rule fails, if it does: dissimilarity for bool, else PCC, else tolerances."""
    _check_threshold(pcc)
    if difference.dtype == torch.bool:
        if difference.dissimilarity <= dissimilarity_threshold:
            return None
        return f"dissimilarity {difference.dissimilarity:.3g} is above {dissimilarity_threshold:g}"
    if difference.pcc is None:
        return find_excess(difference, rtol, atol)
    if difference.pcc >= pcc or not difference.count_outside(_ROUNDING_RTOL, 0):
        return None
    return f"PCC {difference.pcc:.6f} is below {pcc:g}"


def find_excess(difference: Difference, rtol: float, atol: float) -> str | None:
    """Why the tensors are not close element by element, if they are not."""
    if not difference.count_outside(rtol, atol):
        return None
    if not difference.dtype.is_floating_point:
        return "the values are not equal"
    return f"the values are not within rtol={rtol:g}, atol={atol:g}"


def warn_of_weak_match(doubt: str | None, difference: Difference, rtol: float, atol: float) -> None:
    if doubt:
        message = f"The correlation passes, but {doubt}\n{difference.report(rtol, atol)}"
        warnings.warn(message, WeakMatchWarning, stacklevel=3)


def compare_with_golden(
    golden: torch.Tensor,
    calculated: torch.Tensor,
    pcc: float = 0.99,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    dissimilarity_threshold: float = 1e-3,
) -> bool:
    """Upstream's verdict. Logs the reason for False, and warns of a True that deserves doubt."""
    difference = Difference(golden, calculated)
    if reason := find_mismatch(difference, pcc, rtol, atol, dissimilarity_threshold):
        _log.error("Tensor mismatch: %s\n%s", reason, difference.report(rtol, atol))
        return False
    warn_of_weak_match(difference.drift(pcc) or difference.outliers(), difference, rtol, atol)
    return True


def compare_with_golden_pcc(
    golden: torch.Tensor,
    calculated: torch.Tensor,
    pcc: float = 0.99,
    rtol: float = 1e-5,
    atol: float = 1e-8,
) -> bool:
    return compare_with_golden(golden, calculated, pcc, rtol, atol)


def compare_with_golden_bool(
    golden: torch.Tensor, calculated: torch.Tensor, dissimilarity_threshold: float = 1e-3
) -> bool:
    return compare_with_golden(
        golden.bool(), calculated.bool(), dissimilarity_threshold=dissimilarity_threshold
    )


def calculate_pcc(a: torch.Tensor, b: torch.Tensor) -> float:
    """Pearson's correlation. Where a constant leaves it undefined: 1 if close, else 0."""
    difference = Difference(a, b)
    if difference.pcc is None:
        return 0.0 if difference.count_outside(1e-5, 1e-8) else 1.0
    return difference.pcc


def compare_pcc(calculated_pcc: float, pcc: float = 0.99) -> bool:
    _check_threshold(pcc)
    return calculated_pcc >= pcc


def calculate_atol(golden: torch.Tensor, calculated: torch.Tensor) -> float:
    """The largest error; infinite if a NaN or an infinity is unmatched."""
    return Difference(golden, calculated).max_error


def compare_tensor_to_golden(
    name: str,
    golden: torch.Tensor,
    calculated: torch.Tensor,
    rtol: _Tolerance = None,
    atol: _Tolerance = None,
    pcc: float | None = None,
    warning_only: bool = False,
    relative_atol: float | None = None,
    verify_cfg: "DeprecatedVerifyConfig | None" = None,
) -> bool:
    """The older comparison: either the tolerances or the PCC must hold.

    `atol` defaults to `relative_atol` (0.1) of the largest value, and `rtol` to 0. Arguments left
    out are taken from `verify_cfg`.
    """
    if _without_leading_ones(golden.shape) != _without_leading_ones(calculated.shape):
        _log.error("Shape mismatch on %s: %s and %s", name, golden.shape, calculated.shape)
        return False
    rtol, atol = _for_dtype(rtol, golden.dtype), _for_dtype(atol, golden.dtype)
    callback = None
    if verify_cfg is not None:
        rtol = _for_dtype(verify_cfg.rtol, golden.dtype) if rtol is None else rtol
        atol = _for_dtype(verify_cfg.atol, golden.dtype) if atol is None else atol
        pcc = verify_cfg.pcc if pcc is None else pcc
        relative_atol = verify_cfg.relative_atol if relative_atol is None else relative_atol
        callback = verify_cfg.golden_compare_callback

    difference = Difference(golden, calculated)
    rtol = rtol or 0.0
    if atol is None:
        atol = difference.largest * (0.1 if relative_atol is None else relative_atol)
    reason = find_excess(difference, rtol, atol)
    if reason and pcc is not None and not find_mismatch(difference, pcc, rtol, atol, 0):
        warn_of_weak_match(reason, difference, rtol, atol)
        reason = None
    if callback is not None and not callback(golden, calculated):
        reason = "golden_compare_callback returned False"
    if reason:
        level = logging.WARNING if warning_only else logging.ERROR
        _log.log(
            level, "Tensor mismatch on %s: %s\n%s", name, reason, difference.report(rtol, atol)
        )
    return warning_only or not reason


def _check_threshold(pcc: float) -> None:
    if not 0 <= pcc <= 1:
        raise ValueError(f"a PCC threshold must be between 0 and 1, not {pcc}")


def _for_dtype(tolerance: _Tolerance, dtype: torch.dtype) -> float | None:
    return tolerance.get(dtype) if isinstance(tolerance, dict) else tolerance


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    while shape and shape[0] == 1:
        shape = shape[1:]
    return shape
