"""First derivatives whose own derivatives would cancel or underflow if taken part by part."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.prim.elementwise import Elementwise

__all__ = ["direction_cosine", "sigmoid_slope", "tanh_slope"]


def _sigmoid_slope(decay: Any) -> Any:
    return decay / ((1 + decay) * (1 + decay))


def _cosine(a: Any, b: Any) -> Any:
    largest = np.maximum(np.abs(a), np.abs(b))
    x, y = (np.where(np.abs(v) == largest, np.sign(v), v / largest) for v in (a, b))
    return np.where(largest == 0, 0, x / np.sqrt(x * x + y * y))[()]


def _scalar_cosine(a: Expr, b: Expr) -> Expr:
    """The smaller operand is divided by the larger, so that no square overflows."""
    is_first = numbers.absolute(a) >= numbers.absolute(b)
    small, large = (numbers.absolute(ops.select(is_first, *pair)) for pair in ((b, a), (a, b)))
    ratio = ops.select(small.eq(large), ops.const(1, a.type), small / large)
    size = ops.select(is_first, ops.const(1, a.type), ratio)
    size /= ops.float_op(Op.SQRT, ratio * ratio + 1)
    return ops.select(large.eq(0) & small.eq(0), large, ops.float_op(Op.COPYSIGN, size, a))


def over_length(x: Any, a: Any, b: Any) -> Any:
    """x / hypot(a, b), and 0 where that would be 0 / 0."""
    length = np.hypot(a, b)
    return x / np.where(length == 0, 1, length)


# sigmoid_slope(x): sigmoid(x) * sigmoid(-x)
sigmoid_slope = Elementwise(
    "sigmoid_slope",
    ufunc=np.exp,
    evaluate=lambda x: _sigmoid_slope(np.exp(-np.abs(x))),
    scalar=lambda x: _sigmoid_slope(ops.math("exp", -numbers.absolute(x))),
    cost=28,
    derivative=(lambda x, y: -y * np.tanh(0.5 * x),),
)
# tanh_slope(x, tanh(x)): 1 - tanh(x) ** 2. Its second operand only saves work.
tanh_slope = Elementwise(
    "tanh_slope",
    ufunc=np.hypot,
    evaluate=lambda x, tanh: np.exp(-2 * np.abs(x)) * np.square(1 + np.abs(tanh)),
    scalar=lambda x, tanh: ops.math("tanh_slope", x, tanh),
    cost=20,
    derivative=(lambda x, tanh, y: -2 * tanh * y, None),
)
# direction_cosine(a, b): a / hypot(a, b), and 0 at the origin
direction_cosine: Elementwise = Elementwise(
    "direction_cosine",
    ufunc=np.hypot,
    evaluate=_cosine,
    scalar=_scalar_cosine,
    cost=25,
    derivative=(
        lambda a, b, y: (sine := b.apply(direction_cosine, b, a)) * over_length(sine, a, b),
        lambda a, b, y: -y * over_length(b.apply(direction_cosine, b, a), a, b),
    ),
)
