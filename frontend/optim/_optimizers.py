"""The rules by which gradients change weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from anfjit._cell import Cell
from anfjit._parameter import Parameter

_Rate = float | Callable[[int], float]
_Weights = Iterable[Parameter] | Iterable[Mapping[str, Any]]


def _within(name: str, value: float, below: float = math.inf) -> float:
    if not 0 <= value < below:
        bound = "" if below == math.inf else f" and below {below}"
        raise ValueError(f"`{name}` must be at least 0{bound}, not {value}")
    return float(value)


def _checked(name: str, value: Any) -> Any:
    if name == "betas":
        first, second = value
        return _within(name, first, 1), _within(name, second, 1)
    if name == "nesterov":
        return bool(value)
    return value if name == "lr" and callable(value) else _within(name, value)


def _zeros_like(array: Any) -> Any:
    """`np.zeros` takes no memory until it is written, which under `sharded` most of it never is."""
    return np.zeros(array.shape, array.dtype) if array.flags.c_contiguous else np.zeros_like(array)


def _either(own: Any, usual: Any) -> Any:
    return usual if own is None else own


class Group(Cell):
    """Some of an optimiser's weights. A setting that is None is the optimiser's."""

    _never_compiled_in = "lr", "momentum", "betas"

    def __init__(self, given: Mapping[str, Any], settings: Sequence[str], start: int) -> None:
        if unknown := [key for key in given if key not in ("params", *settings)]:
            raise TypeError(f"a group takes `params` and {', '.join(settings)}, not {unknown[0]!r}")
        weights = given.get("params", ())
        self.weights = (weights,) if isinstance(weights, Parameter) else tuple(weights)
        if not self.weights:
            raise ValueError("a group needs some weights as its `params`")
        self.start, self.stop = start, start + len(self.weights)
        for name in settings:
            setattr(self, name, _checked(name, given[name]) if name in given else None)


class Optimizer(Cell):
    """`lr` is a number, or a function of `steps`, which counts the steps so far."""

    slots: tuple[str, ...] = ()  # the attributes that hold an array of state for each weight
    groups: tuple[Group, ...] = ()
    _settings: tuple[str, ...] = "lr", "weight_decay"  # that a group may have of its own
    _never_compiled_in = "lr", "momentum", "betas"  # which schedules change

    def __init__(self, weights: _Weights, lr: _Rate, weight_decay: float) -> None:
        self.weights: tuple[Any, ...] = tuple(weights) if isinstance(weights, Iterable) else ()
        groups: list[Group] = []
        if self.weights and all(isinstance(own, Mapping) for own in self.weights):
            given, self.weights = self.weights, ()
            for own in given:
                groups.append(Group(own, self._settings, len(self.weights)))
                self.weights += groups[-1].weights
        if not self.weights or not all(isinstance(own, Parameter) for own in self.weights):
            raise TypeError("an optimiser needs Parameters, such as `cell.parameters()`")
        if len(set(map(id, self.weights))) < len(self.weights):
            raise ValueError("an optimiser must be given each weight once")
        self.lr = _checked("lr", lr)
        self.weight_decay = _within("weight_decay", weight_decay)
        self.steps = Parameter(np.zeros((), np.int64))
        self.slots = self._slots(groups)
        for slot in self.slots:
            zeros = (
                Parameter(_zeros_like(own.for_type()), trainable=False) for own in self.weights
            )
            setattr(self, slot, state := tuple(zeros))
            for group in groups:
                setattr(group, slot, state[group.start : group.stop])
        if groups:  # last, so that the state has the same names with them as without
            self.groups = tuple(groups)

    def _slots(self, groups: Sequence[Group]) -> tuple[str, ...]:
        return self.slots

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
        for group in self.groups:
            self._update(group, gradients[group.start : group.stop], self._rate(group, steps), step)
        if not self.groups:
            self._update(self, gradients, self._rate(self, steps), step)
        self.steps.value[...] = step

    def _rate(self, group: Any, steps: int) -> float:
        lr = _either(group.lr, self.lr)
        return float(lr(steps) if callable(lr) else lr)

    def _update(self, group: Any, gradients: Sequence[Any], lr: float, step: int) -> None:
        """`group` is one of the groups, or the optimiser if it has none."""
        raise NotImplementedError

    def _decayed(self, group: Any, gradient: Any, weight: Any) -> Any:
        decay = _either(group.weight_decay, self.weight_decay)
        return gradient + decay * weight if decay else gradient


class SGD(Optimizer):
    """Gradient descent, with momentum if it is given."""

    velocities: tuple[Parameter, ...]
    _settings = "lr", "weight_decay", "momentum", "nesterov"

    def __init__(
        self,
        weights: _Weights,
        lr: _Rate = 0.01,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.momentum, self.nesterov = _within("momentum", momentum), bool(nesterov)
        super().__init__(weights, lr, weight_decay)

    def _slots(self, groups: Sequence[Group]) -> tuple[str, ...]:
        return ("velocities",) if any(vars(x)["momentum"] for x in (self, *groups)) else ()

    def _update(self, group: Any, gradients: Sequence[Any], lr: float, step: int) -> None:
        momentum = _either(group.momentum, self.momentum)
        if not self.slots:
            if momentum:
                raise ValueError("this optimiser was made without momentum, so it has no state")
            for weight, gradient in zip(group.weights, gradients):
                weight -= lr * self._decayed(group, gradient, weight)
            return
        looks_ahead = _either(group.nesterov, self.nesterov)
        for weight, velocity, gradient in zip(group.weights, group.velocities, gradients):
            pull = self._decayed(group, gradient, weight)
            velocity[...] = momentum * velocity + pull
            weight -= lr * (pull + momentum * velocity if looks_ahead else velocity.value)


class Adam(Optimizer):
    """`weight_decay` is added to the gradient."""

    slots = "means", "squares"
    means: tuple[Parameter, ...]
    squares: tuple[Parameter, ...]
    _settings = "lr", "weight_decay", "betas", "eps"
    _is_decoupled = False

    def __init__(
        self,
        weights: _Weights,
        lr: _Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        self.betas = _checked("betas", betas)
        self.eps = _within("eps", eps)
        super().__init__(weights, lr, weight_decay)

    def _update(self, group: Any, gradients: Sequence[Any], lr: float, step: int) -> None:
        (first, second), eps = _either(group.betas, self.betas), _either(group.eps, self.eps)
        rate, unbiased = lr / (1 - math.pow(first, step)), 1 / math.sqrt(1 - math.pow(second, step))
        kept = 1 - lr * _either(group.weight_decay, self.weight_decay) if self._is_decoupled else 1
        for weight, mean, square, given in zip(
            group.weights, group.means, group.squares, gradients
        ):
            gradient = given if self._is_decoupled else self._decayed(group, given, weight)
            mean[...] = first * mean + (1 - first) * gradient
            square[...] = second * square + (1 - second) * (gradient * gradient)
            weight[...] = kept * weight - rate * mean / (np.sqrt(square) * unbiased + eps)


class AdamW(Adam):
    """`weight_decay` shrinks the weights directly."""

    _is_decoupled = True

    def __init__(
        self,
        weights: _Weights,
        lr: _Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(weights, lr, betas, eps, weight_decay)
