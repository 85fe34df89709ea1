"""Optimizers that update all weights in place, in one program. Their state is float32."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np
import torch

from forge.tensor import SomeTensor, to_pt_tensor
from tilework import _dry_run, _tensors
from tilework._torch import in_place
from tilework._torch.in_place import Rule, Value
from tilework._torch.training import OptimizerRoom

if TYPE_CHECKING:
    from forge.training import TrainableModel

__all__ = ["LAMB", "LARS", "SGD", "Adam", "AdamW", "Optimizer"]

# The attributes that are numbers from 0 to below a limit.
_LIMITS = {"beta1": 1, "beta2": 1} | dict.fromkeys(
    ("learning_rate", "epsilon", "weight_decay", "momentum", "lars_coeff"), math.inf
)


@dataclass
class _State:
    moments: list[torch.Tensor]
    steps: int = 0


class Optimizer(ABC):
    """Give it to forge.compile. Its attributes, such as `learning_rate`, may change at any time."""

    _moment_count = 0

    def __init__(self, learning_rate: float, parameters: Iterable[SomeTensor] | None) -> None:
        self.learning_rate = learning_rate
        self.linked_modules: list[TrainableModel] = []
        self._chosen = None if parameters is None else _listed(parameters)
        self._states: dict[torch.Tensor, _State] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        """A NaN from a schedule would ruin every weight in one step."""
        if name in _LIMITS:
            _check_number(name, value)
        super().__setattr__(name, value)

    def set_parameters_to_optimize(self, parameters: Iterable[SomeTensor]) -> None:
        self._chosen = [*(self._chosen or ()), *_listed(parameters)]

    def set_optimizer_parameters(self, learning_rate: float | None = None) -> None:
        if learning_rate is not None:
            self.learning_rate = learning_rate

    def get_type(self) -> str:
        return type(self).__name__.lower()

    def step(self) -> None:
        """Update each weight of the linked models that has a gradient, and clear that."""
        if not self.linked_modules:
            raise RuntimeError("the optimizer has no model; pass it to forge.compile first")
        for model in self.linked_modules:
            model.check_ready_for_step()
        self.update([weight for model in self.linked_modules for weight in model.weights()])

    def update(self, weights: Sequence[torch.Tensor]) -> None:
        if _dry_run.is_on():
            return
        gradients = {w: w.grad for w in self._among(weights) if w.grad is not None}
        if not gradients:
            raise RuntimeError(
                "no weight has a gradient; call the model's backward() before step()"
            )
        by_steps = defaultdict(list)
        for weight, gradient in gradients.items():
            state = self._state_of(weight)
            by_steps[state.steps].append([weight, *state.moments, gradient])
        for steps, groups in by_steps.items():
            rule, numbers = self._step(steps + 1)
            in_place.update(rule, groups, numbers)
            for weight, *_ in groups:
                self._states[weight].steps += 1
                weight.grad = None

    def room_for(self, weights: Sequence[torch.Tensor]) -> OptimizerRoom:
        """Plans the update. Raises tilework.OutOfMemory if that does not fit the card."""
        types = [_tensors.type_of(weight) for weight in self._among(weights)]
        if not types:
            raise ValueError("the optimizer has no weight of this model that requires a gradient")
        groups = tuple((t, *[("float32", t[1])] * self._moment_count, t) for t in types)
        rule, numbers = self._step(1)
        moments = [moment for group in groups for moment in group[1:-1]]
        program = in_place.plan(rule, groups, len(numbers)).program
        return OptimizerRoom(in_place.bytes_on_card(moments), program.memory()[1])

    @abstractmethod
    def _step(self, count: int) -> tuple[Rule, list[float]]:
        """The rule for a weight's step number `count`, and the numbers that it takes."""

    def _among(self, weights: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        if self._chosen is None:
            return weights
        chosen = set(map(to_pt_tensor, self._chosen))
        return [weight for weight in weights if weight in chosen]

    def _state_of(self, weight: torch.Tensor) -> _State:
        if weight not in self._states:
            zeros = (np.zeros(weight.shape, np.float32) for _ in range(self._moment_count))
            self._states[weight] = _State(list(map(torch.from_numpy, zeros)))
        return self._states[weight]


class SGD(Optimizer):
    def __init__(self, learning_rate: float, parameters: Iterable[SomeTensor] | None = None):
        super().__init__(learning_rate, parameters)

    def _step(self, count: int) -> tuple[Rule, list[float]]:
        return _sgd, [self.learning_rate]


class Adam(Optimizer):
    _moment_count = 2

    def __init__(
        self,
        learning_rate: float,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        bias_correction: bool = True,
        parameters: Iterable[SomeTensor] | None = None,
        enable_adam_w: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameters)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.weight_decay, self.enable_adam_w = weight_decay, enable_adam_w
        self.bias_correction = bias_correction

    def _step(self, count: int) -> tuple[Rule, list[float]]:
        rate, (correction, numbers) = self.learning_rate, self._moment_numbers(count)
        if self.weight_decay and not self.enable_adam_w:
            return _adam_with_penalty, [self.weight_decay, 1, rate / correction, *numbers]
        return _adam, [1 - rate * self.weight_decay, rate / correction, *numbers]

    def _moment_numbers(self, count: int) -> tuple[float, list[float]]:
        """The mean's bias correction, and what _moments takes."""
        first, second = (1 - b**count * self.bias_correction for b in (self.beta1, self.beta2))
        return first, [1 - self.beta1, 1 - self.beta2, 1 / math.sqrt(second), self.epsilon]


class AdamW(Adam):
    def __init__(
        self,
        learning_rate: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        bias_correction: bool = True,
        parameters: Iterable[SomeTensor] | None = None,
    ) -> None:
        super().__init__(
            learning_rate, beta1, beta2, eps, weight_decay, bias_correction, parameters, True
        )


class LAMB(Adam):
    """AdamW's step, scaled for each tensor by the weight's norm over the step's."""

    def __init__(
        self,
        learning_rate: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        correction: bool = False,
        clip_value: tuple[float, float] = (0.0, 10.0),
        parameters: Iterable[SomeTensor] | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, eps, weight_decay, correction, parameters)
        self.clip_value = clip_value

    def _step(self, count: int) -> tuple[Rule, list[float]]:
        correction, numbers = self._moment_numbers(count)
        return _lamb, [
            self.learning_rate,
            self.weight_decay,
            correction,
            *self.clip_value,
            *numbers,
        ]


class LARS(Optimizer):
    """SGD with momentum, scaled for each tensor by the weight's norm over the gradient's."""

    _moment_count = 1

    def __init__(
        self,
        learning_rate: float = 1e-3,
        momentum: float = 0.9,
        nesterov: bool = False,
        dampening: float = 0.0,
        weight_decay: float = 0.01,
        lars_coeff: float = 1e-3,
        parameters: Iterable[SomeTensor] | None = None,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(learning_rate, parameters)
        if nesterov or dampening:
            raise NotImplementedError("LARS does not support nesterov or dampening")
        self.momentum, self.weight_decay = momentum, weight_decay
        self.lars_coeff, self.epsilon = lars_coeff, epsilon

    def _step(self, count: int) -> tuple[Rule, list[float]]:
        numbers = [self.momentum, self.weight_decay, self.lars_coeff, self.epsilon]
        return _lars, [self.learning_rate, *numbers]


def _check_number(name: str, number: Any) -> None:
    if not isinstance(number, SupportsFloat):
        raise TypeError(
            f"{name} must be a number, not a {type(number).__name__}; "
            "to choose weights, pass parameters="
        )
    if not 0 <= float(number) < _LIMITS[name]:
        bound = "finite" if _LIMITS[name] == math.inf else f"below {_LIMITS[name]}"
        raise ValueError(f"{name} must be {bound} and not negative, but is {number}")


def _listed(parameters: Iterable[SomeTensor]) -> list[SomeTensor]:
    if isinstance(parameters, torch.Tensor):  # it would give its rows
        raise TypeError("parameters must be a list of tensors, not one tensor")
    return list(parameters)


def _sgd(numbers: list[Value], weight: Value, gradient: Value) -> list[Value]:
    return [weight - gradient * numbers[0]]


def _moments(numbers: list[Value], mean: Value, square: Value, gradient: Value) -> list[Value]:
    """Adam's direction, and the new moments."""
    mean_rate, square_rate, root_correction, epsilon = numbers
    mean += (gradient - mean) * mean_rate
    square += (gradient * gradient - square) * square_rate
    return [mean / (square.apply("sqrt") * root_correction + epsilon), mean, square]


def _adam(numbers: list[Value], weight: Value, *others: Value) -> list[Value]:
    kept, rate, *rest = numbers
    direction, *moments = _moments(rest, *others)
    return [weight * kept - direction * rate, *moments]


def _adam_with_penalty(
    numbers: list[Value], weight: Value, mean: Value, square: Value, gradient: Value
) -> list[Value]:
    return _adam(numbers[1:], weight, mean, square, gradient + weight * numbers[0])


def _lamb(numbers: list[Value], weight: Value, *others: Value) -> list[Value]:
    rate, decay, correction, least, most, *rest = numbers
    direction, *moments = _moments(rest, *others)
    step = direction / correction + weight * decay
    size, step_size = _norm(weight), _norm(step)
    trust = (size / step_size).apply("maximum", other=least).apply("minimum", other=most)
    return [weight - step * (_or_one(trust, size, step_size) * rate), *moments]


def _lars(numbers: list[Value], weight: Value, velocity: Value, gradient: Value) -> list[Value]:
    rate, momentum, decay, coefficient, epsilon = numbers
    size, slope = _norm(weight), _norm(gradient)
    trust = _or_one(coefficient * size / (slope + decay * size + epsilon), size, slope)
    velocity = velocity * momentum + (gradient + weight * decay) * (trust * rate)
    return [weight - velocity, velocity]


def _norm(tensor: Value) -> Value:
    return (tensor * tensor).apply("sum").apply("sqrt")


def _or_one(ratio: Value, above: Value, below: Value) -> Value:
    """1 where either norm of a ratio is zero."""
    both = above.apply("minimum", other=below).apply("gt", other=0)
    return both.apply("where", first="condition", self=ratio, other=1.0)
