"""Value checkers and comparison functions, on tensors alone."""

import math

import numpy as np
import pytest
import torch

from forge.verify import (
    AllCloseValueChecker,
    AutomaticValueChecker,
    DeprecatedVerifyConfig,
    FullValueChecker,
    WeakMatchWarning,
    compare_with_golden,
)
from forge.verify.compare import calculate_atol, calculate_pcc, compare_tensor_to_golden

pytestmark = pytest.mark.filterwarnings("error")

every_checker = pytest.mark.parametrize(
    "checker", [AutomaticValueChecker(), AllCloseValueChecker(), FullValueChecker()], ids=type
)
NAN, INF = math.nan, math.inf


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@every_checker
@pytest.mark.parametrize(
    "values",
    [
        noise(4, 5),
        noise(4, 5).bfloat16(),
        noise(9).double() * 1e300,
        torch.tensor(3.5),
        torch.zeros(7),
        torch.empty(0, 3),
        torch.empty(0, dtype=torch.bool),
        torch.tensor([NAN, INF, -INF, 1.0, 2.0]),
        torch.tensor([NAN, NAN]),
        torch.tensor([True, False]),
        torch.arange(6),
    ],
)
def test_a_tensor_matches_itself(checker, values):
    checker.check(values, values.clone())
    assert calculate_pcc(values, values) == 1
    assert calculate_atol(values, values) == 0


@every_checker
@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (noise(100), noise(100, seed=1)),
        (noise(100), -noise(100)),
        (noise(100), 1.1 * noise(100)),
        (noise(100), noise(100) + 0.1),
        (noise(100), torch.zeros(100)),
        (torch.zeros(100), noise(100)),
        (torch.ones(4), torch.full((4,), 2.0)),
        (torch.tensor(1.0), torch.tensor(1.001)),
        (torch.tensor([1.0, 2.0]), torch.tensor([5.0, 9.0])),
        (torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1.0, 2.0, NAN])),
        (torch.tensor([1.0, 2.0, NAN]), torch.tensor([1.0, 2.0, 3.0])),
        (torch.tensor([1.0, 2.0, INF]), torch.tensor([1.0, 2.0, -INF])),
        (torch.tensor([1.0, 2.0, INF]), torch.tensor([1.0, 2.0, 3e38])),
        (torch.tensor([NAN, 1.0]), torch.tensor([NAN, 2.0])),
        (torch.tensor([True, False, True]), torch.tensor([True, True, True])),
        (torch.tensor(10**6), torch.tensor(10**6 + 1)),
        (torch.tensor([2**60]), torch.tensor([2**60 + 1])),
        (torch.arange(10), torch.arange(10) + 1),
    ],
)
def test_different_values_fail(checker, expected, actual):
    with pytest.raises(ValueError, match="Data mismatch"):
        checker.check(expected, actual)


def test_tiny_values_are_not_excused_by_the_absolute_tolerance():
    with pytest.raises(ValueError, match="PCC"):
        AutomaticValueChecker().check(noise(100) * 1e-12, noise(100, seed=1) * 1e-12)


def test_rounding_of_an_almost_constant_output_passes():
    sums = noise(50, 30).softmax(1).sum(1)
    assert calculate_pcc(sums, sums.flip(0)) < 0.99
    AutomaticValueChecker().check(sums, sums.flip(0))


def test_noise_is_held_to_the_threshold_given():
    expected = noise(10_000)
    actual = expected + 0.05 * noise(10_000, seed=1)
    AutomaticValueChecker(pcc=0.99).check(expected, actual)
    with pytest.raises(ValueError, match="is below 0.9999"):
        AutomaticValueChecker(pcc=0.9999).check(expected, actual)
    with pytest.raises(ValueError, match="not within rtol"):
        FullValueChecker(pcc=0.99).check(expected, actual)
    FullValueChecker(pcc=0.99, atol=0.3).check(expected, actual)


def test_a_failure_says_where_and_by_how_much():
    expected = torch.arange(24.0).reshape(2, 3, 4)
    actual = expected.clone()
    actual[1, 2, 0], actual[0, 0, 1] = 22.5, 1.25
    with pytest.raises(ValueError) as failure:
        AllCloseValueChecker().check(expected, actual)
    message = str(failure.value)
    assert "index (1, 2, 0): expected 20, got 22.5" in message
    assert "max error 2.5" in message
    assert "2 of 24 elements (8.33%)" in message
    assert f"PCC {np.corrcoef(expected.flatten(), actual.flatten())[0, 1]:.6f}" in message


def test_a_stray_nan_is_reported_before_a_larger_error():
    with pytest.raises(ValueError, match=r"index \(2,\): expected 3, got nan"):
        AutomaticValueChecker().check(torch.tensor([1.0, 2, 3]), torch.tensor([1e9, 2, NAN]))


def test_a_scale_and_shift_fail_a_checker_and_warn_in_upstreams_function():
    expected = noise(100)
    with pytest.raises(ValueError, match=r"about 2 \* expected \+3"):
        AutomaticValueChecker().check(expected, 2 * expected + 3)
    with pytest.warns(WeakMatchWarning, match="scaled or shifted"):
        assert compare_with_golden(expected, 2 * expected + 3)


@pytest.mark.parametrize("expected", [noise(10_000), torch.arange(10_000)])
def test_one_wrong_element_among_many_warns(expected):
    actual = expected.clone()
    actual[77] += 2
    with pytest.warns(WeakMatchWarning, match=r"index \(77,\)"):
        AutomaticValueChecker().check(expected, actual)


def test_booleans_are_held_to_the_dissimilarity_given():
    expected = noise(100) > 0
    actual = expected.clone()
    actual[0] = ~actual[0]
    assert compare_with_golden(expected, actual, dissimilarity_threshold=2 / 101)
    assert not compare_with_golden(expected, actual, dissimilarity_threshold=0.0195)


def test_a_false_verdict_logs_its_reason(caplog):
    assert not compare_with_golden(noise(9), noise(9, seed=1))
    assert "is below 0.99" in caplog.text


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match=r"expected \(3,\), got \(1,\)"):
        compare_with_golden(torch.ones(3), torch.ones(1))
    with pytest.raises(ValueError, match="between 0 and 1"):
        compare_with_golden(noise(3), noise(3), pcc=99)
    with pytest.raises(TypeError, match="not list"):
        compare_with_golden(noise(3), [noise(3)])


def test_the_older_comparison_takes_either_tolerance_or_correlation():
    expected = noise(50)
    assert compare_tensor_to_golden("x", expected, expected[None] + 0.01)
    assert not compare_tensor_to_golden("x", expected, expected + 0.01, atol={torch.float32: 1e-3})
    assert not compare_tensor_to_golden("x", expected, expected.reshape(5, 10))
    assert compare_tensor_to_golden("x", expected, -expected, warning_only=True)
    with pytest.warns(WeakMatchWarning):
        assert compare_tensor_to_golden("x", expected, 2 * expected, pcc=0.99)
    veto = DeprecatedVerifyConfig(golden_compare_callback=lambda *_: False)
    assert not compare_tensor_to_golden("x", expected, expected, verify_cfg=veto)
