"""The rules by which gradients change weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from anfjit._cell import Cell
from anfjit._parameter import Parameter

_Rate = float | Callable[[int], float]


def _within(name: str, value: float, below: float = math.inf) -> float:
    if not 0 <= value < below:
        bound = "" if below == math.inf else f" and below {below}"
        raise ValueError(f"`{name}` must be at least 0{bound}, not {value}")
    return float(value)


class Optimizer(Cell):
    """`lr` is a number, or a function of `steps`, which counts the steps so far."""

    slots: tuple[str, ...] = ()  # the attributes that hold an array of state for each weight
    _never_compiled_in = "lr", "momentum", "betas"  # which schedules change

    def __init__(self, weights: Iterable[Parameter], lr: _Rate, weight_decay: float) -> None:
        self.weights = tuple(weights) if isinstance(weights, Iterable) else ()
        if not self.weights or not all(isinstance(own, Parameter) for own in self.weights):
            raise TypeError("an optimiser needs Parameters, such as `cell.parameters()`")
        if len(set(map(id, self.weights))) < len(self.weights):
            raise ValueError("an optimiser must be given each weight once")
        self.lr = lr if callable(lr) else _within("lr", lr)
        self.weight_decay = _within("weight_decay", weight_decay)
        self.steps = Parameter(np.zeros((), np.int64))
        for slot in self.slots:
            zeros = (Parameter(np.zeros_like(own.value), trainable=False) for own in self.weights)
            setattr(self, slot, tuple(zeros))

    def step(self, gradients: Sequence[Any]) -> None:
        """Change the weights, given a gradient for each, in order."""
        self(gradients)

    def construct(self, gradients: Sequence[Any]) -> None:
        if len(gradients) != len(self.weights):
            raise ValueError(f"{len(self.weights)} weights got {len(gradients)} gradients")
        for weight, gradient in zip(self.weights, gradients):
            if np.shape(gradient) != weight.shape:
                raise ValueError(
                    f"a weight of shape {weight.shape} got a gradient of shape {np.shape(gradient)}"
                )
        # NumPy's sum cannot outgrow 64 bits, so a step needs no copy of the weights to undo it.
        steps, step = int(self.steps.value), int(self.steps.value + 1)
        self._update(gradients, float(self.lr(steps) if callable(self.lr) else self.lr), step)
        self.steps.value[...] = step

    def _update(self, gradients: Sequence[Any], lr: float, step: int) -> None:
        raise NotImplementedError

    def _decayed(self, gradient: Any, weight: Any) -> Any:
        return gradient + self.weight_decay * weight if self.weight_decay else gradient


class SGD(Optimizer):
    """Gradient descent, with momentum if it is given."""

    velocities: tuple[Parameter, ...]

    def __init__(
        self,
        weights: Iterable[Parameter],
        lr: _Rate = 0.01,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.momentum, self.nesterov = _within("momentum", momentum), bool(nesterov)
        self.slots = ("velocities",) if momentum else ()
        super().__init__(weights, lr, weight_decay)

    def _update(self, gradients: Sequence[Any], lr: float, step: int) -> None:
        if not self.slots:
            if self.momentum:
                raise ValueError("this optimiser was made without momentum, so it has no state")
            for weight, gradient in zip(self.weights, gradients):
                weight -= lr * self._decayed(gradient, weight)
            return
        for weight, velocity, gradient in zip(self.weights, self.velocities, gradients):
            pull = self._decayed(gradient, weight)
            velocity[...] = self.momentum * velocity + pull
            weight -= lr * (pull + self.momentum * velocity if self.nesterov else velocity.value)


class Adam(Optimizer):
    """`weight_decay` is added to the gradient."""

    slots = "means", "squares"
    means: tuple[Parameter, ...]
    squares: tuple[Parameter, ...]
    _is_decoupled = False

    def __init__(
        self,
        weights: Iterable[Parameter],
        lr: _Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        first, second = betas
        self.betas = _within("betas", first, 1), _within("betas", second, 1)
        self.eps = _within("eps", eps)
        super().__init__(weights, lr, weight_decay)

    def _update(self, gradients: Sequence[Any], lr: float, step: int) -> None:
        first, second = self.betas
        rate, unbiased = lr / (1 - math.pow(first, step)), 1 / math.sqrt(1 - math.pow(second, step))
        kept = 1 - lr * self.weight_decay if self._is_decoupled else 1
        for weight, mean, square, given in zip(self.weights, self.means, self.squares, gradients):
            gradient = given if self._is_decoupled else self._decayed(given, weight)
            mean[...] = first * mean + (1 - first) * gradient
            square[...] = second * square + (1 - second) * (gradient * gradient)
            weight[...] = kept * weight - rate * mean / (np.sqrt(square) * unbiased + self.eps)


class AdamW(Adam):
    """`weight_decay` shrinks the weights directly."""

    _is_decoupled = True

    def __init__(
        self,
        weights: Iterable[Parameter],
        lr: _Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(weights, lr, betas, eps, weight_decay)
