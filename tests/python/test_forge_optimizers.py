"""forge.optimizers against torch.optim, or against their definitions where it has none."""

import copy
from functools import partial

import pytest
import torch
from compiling import assert_follows, assert_near
from torch import nn, optim

import forge


def by_definition(rule):
    """An optimizer whose `rule` gives the change of a weight."""

    class Reference(optim.Optimizer):
        @torch.no_grad()
        def step(self):
            (group,) = self.param_groups
            for weight in filter(lambda w: w.grad is not None, group["params"]):
                weight -= rule(weight, weight.grad, self.state[weight], group["lr"])

    return lambda weights, lr: Reference(weights, {"lr": lr})


def uncorrected(gradient, state):
    state["mean"] = 0.9 * state.get("mean", 0) + 0.1 * gradient
    state["square"] = 0.999 * state.get("square", 0) + 0.001 * gradient**2
    return state["mean"] / (state["square"].sqrt() + 1e-8)


def lamb(weight, gradient, state, rate):
    step = uncorrected(gradient, state) + 0.01 * weight
    return rate * step * ((weight.norm() / step.norm()).clamp(0, 10) if weight.any() else 1)


def lars(weight, gradient, state, rate):
    trust = 0.5 * weight.norm() / (gradient.norm() + 0.01 * weight.norm()) if weight.any() else 1
    state["v"] = 0.9 * state.get("v", 0) + rate * trust * (gradient + 0.01 * weight)
    return state["v"]


OPTIMIZERS = {
    "sgd": (forge.SGD, optim.SGD),
    "adam": (
        partial(forge.Adam, beta1=0.8, beta2=0.9, epsilon=0.1, weight_decay=0.3),
        partial(optim.Adam, betas=(0.8, 0.9), eps=0.1, weight_decay=0.3),
    ),
    "adamw": (partial(forge.AdamW, weight_decay=0.3), partial(optim.AdamW, weight_decay=0.3)),
    "uncorrected": (
        partial(forge.Adam, bias_correction=False),
        by_definition(lambda weight, gradient, state, rate: rate * uncorrected(gradient, state)),
    ),
    "lamb": (forge.LAMB, by_definition(lamb)),
    "lars": (partial(forge.LARS, lars_coeff=0.5), by_definition(lars)),
}


def train(compiled, x):
    compiled(x)[0].float().sin().sum().backward()
    compiled.backward()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_steps_follow_pytorch(name):
    model, x = nn.Linear(37, 3), torch.randn(4, 37)
    nn.init.zeros_(model.bias)
    reference = copy.deepcopy(model)
    ours, theirs = OPTIMIZERS[name][0](0.1), OPTIMIZERS[name][1](reference.parameters(), lr=0.1)
    compiled = forge.compile(model, [x], optimizer=ours)
    assert compiled.training() and compiled.optimizer_on_device()
    for step, rate in enumerate([0.1, 0.02, 0.05]):
        ours.set_optimizer_parameters(learning_rate=rate)
        theirs.param_groups[0]["lr"] = rate
        train(compiled, x)
        reference(x).sin().sum().backward()
        if step == 1:  # it falls one step behind
            model.bias.grad = reference.bias.grad = None
        ours.step(), theirs.step(), theirs.zero_grad()
        for expected, actual in zip(reference.parameters(), model.parameters(), strict=True):
            assert_near(expected, actual.detach(), 1e-4)


def test_a_step_reaches_chosen_weights_and_inference_programs():
    model, x = nn.Linear(200, 100).bfloat16(), torch.randn(2, 200).bfloat16()
    inference, start = forge.compile(model, [x]), copy.deepcopy(model)
    optimizer = forge.SGD(0.5, parameters=[model.weight])
    compiled = forge.compile(model, [x], optimizer=optimizer)
    train(compiled, x)
    expected = start.weight.float() - 0.5 * model.weight.grad.float()
    compiled.step()
    assert torch.equal(model.weight, expected.bfloat16()) and torch.equal(model.bias, start.bias)
    assert_follows(model, inference, x, tolerance=0.01)
    with pytest.raises(RuntimeError, match="no weight has a gradient"):
        optimizer.step()


def test_misuse_is_named():
    with pytest.raises(TypeError, match="learning_rate must be a number.*parameters="):
        forge.optimizers.Adam(torch.nn.Linear(1, 1).parameters())
    with pytest.raises(RuntimeError, match="pass it to forge.compile"):
        forge.SGD(0.1).step()
    with pytest.raises(ValueError, match="learning_rate must be finite"):
        forge.SGD(float("nan"))
    with pytest.raises(ValueError, match="below 1"):
        forge.Adam(0.1, beta2=1)
    with pytest.raises(TypeError, match="optimizer must be"):
        forge.compile(nn.ReLU(), [torch.ones(1)], optimizer=forge.SGD)
    with pytest.raises(TypeError, match="not one tensor"):
        forge.SGD(0.1, parameters=torch.ones(2, 2))


@pytest.mark.parametrize("name", ["learning_rate", "beta1", "epsilon", "weight_decay"])
def test_a_bad_number_is_refused_when_it_is_assigned(name):
    optimizer = forge.Adam(0.1)
    before = getattr(optimizer, name)
    with pytest.raises(ValueError, match=f"{name} must be"):
        setattr(optimizer, name, float("nan"))
    assert getattr(optimizer, name) == before
