"""Random ops in compiled models: their distributions, and what their values depend on."""

import math

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply

import forge

aten = torch.ops.aten
COUNT = 40_000


def compiled(function, *inputs):
    return forge.compile(Apply(function).eval(), list(inputs))


def largest_gap(first, second):
    """Between the two samples' cumulative distributions."""
    first, second = (sample.flatten().double().sort().values for sample in (first, second))
    points = torch.cat([first, second]) + 1e-5  # past what rounding changes
    shares = [torch.searchsorted(sample, points) / len(sample) for sample in (first, second)]
    return (shares[0] - shares[1]).abs().max().item()


def draws(x):
    weights = torch.arange(5.0).roll(2)
    return {
        "rand": torch.rand(COUNT),
        "uniform": torch.empty(COUNT).uniform_(-3, 5),
        "randn": torch.randn_like(x),
        "normal": torch.normal(x * 3, 2.0),
        "normal in place": torch.empty(COUNT).normal_(1, 0.1),
        "exponential": torch.empty(COUNT).exponential_(3),
        "bernoulli": torch.bernoulli(x * 0.2),
        "bernoulli in place": x.clone().bernoulli_(),
        "randint": torch.randint(-3, 4, (COUNT,)),
        "low bits": torch.randint(2**50, (COUNT,)) % 8,
        "with replacement": weights.multinomial(COUNT, replacement=True),
        "second without": weights.expand(COUNT, 5).multinomial(2)[:, 1],
        "dropout": F.dropout(x, 0.3),
        "alpha dropout": F.alpha_dropout(x, 0.3, True),
        "feature alpha dropout": F.feature_alpha_dropout(x.view(-1, 2, 1), 0.3, True),
    }


def test_distributions_are_those_of_pytorch():
    torch.manual_seed(0)
    x = torch.ones(COUNT)
    for (name, expected), actual in zip(draws(x).items(), compiled(draws, x)(x), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        assert largest_gap(expected, actual) < 3 / math.sqrt(COUNT), name


def test_values_follow_the_seed_and_differ_between_runs_and_nodes():
    x = torch.ones(COUNT)
    model = compiled(lambda x: (torch.rand(COUNT), torch.rand(COUNT), torch.randperm(99)), x)
    torch.manual_seed(5)
    first, second = model(x), model(x)
    torch.manual_seed(5)
    assert all(map(torch.equal, first, model(x)))
    assert not torch.equal(first[2], second[2])
    correlations = torch.stack([*first[:2], *second[:2], first[0].roll(1)]).corrcoef()
    assert (correlations - torch.eye(5)).abs().max() < 4 / math.sqrt(COUNT)


def test_a_model_that_draws_nothing_leaves_the_generator_alone():
    x = torch.ones(3)
    model = compiled(lambda x: F.dropout(x, 0.5, training=False) + 1, x)
    before = torch.get_rng_state()
    model(x)
    assert torch.equal(torch.get_rng_state(), before)


def test_dropout_agrees_with_its_mask_and_drops_whole_channels():
    x = torch.rand(8, 32, 3, 3) + 1
    model = compiled(lambda x: (*aten.native_dropout(x, 0.25, True), F.dropout2d(x, 0.5)), x)
    dropped, mask, by_channel = model(x)
    torch.testing.assert_close(dropped, x * mask / 0.75)
    kept = by_channel[:, :, :1, :1] != 0
    torch.testing.assert_close(by_channel, x * kept * 2)
    assert 0.3 < kept.float().mean() < 0.7


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_rounding_never_reaches_the_upper_bound(dtype):
    x = torch.ones(COUNT, dtype=dtype)
    unit, negative = compiled(lambda x: (torch.rand_like(x), aten.uniform(x, -3, -2)), x)(x)
    step = torch.finfo(dtype).eps
    assert (unit.max().item(), negative.max().item()) == (1 - step / 2, -2 - 2 * step)


@pytest.mark.parametrize(
    ("draw", "wrong"),
    [
        (torch.bernoulli, [0.5, 1.5]),
        (lambda x: x.multinomial(1), [0.0, 0.0]),
        (lambda x: x.multinomial(3, replacement=True), [math.nan, 1.0]),
    ],
)
def test_what_is_no_probability_fails_the_run(draw, wrong):
    model = compiled(draw, torch.ones(2))
    with pytest.raises(ValueError, match=r"probability|weights must"):
        model(torch.tensor(wrong))
