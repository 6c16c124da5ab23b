"""The operations that take a float apart, or step through the floats, as loop IR expressions."""

from __future__ import annotations

import numpy as np

from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.ops import const, convert, reinterpret, select
from anfjit.ir.loops.types import F64, I32, I64, number_type

_BIAS, _FRACTION_BITS = 1023, 52


def _power_of_two(exponent: Expr) -> Expr:
    return reinterpret((exponent + _BIAS) << _FRACTION_BITS, F64)


def _scale(x: Expr, exponent: Expr) -> Expr:
    """In two steps, since the whole factor may be out of range."""
    half = exponent >> 1
    return x * _power_of_two(half) * _power_of_two(exponent - half)


def exponent_of(x: Expr) -> Expr:
    """The second result of `frexp`."""
    wide = convert(x, F64)
    tiny = numbers.absolute(wide) < 2.0**-1000
    field = (reinterpret(select(tiny, wide * 2.0**100, wide), I64) >> _FRACTION_BITS) & 0x7FF
    exponent = field - select(tiny, const(_BIAS + 99), _BIAS - 1)
    return convert(select(numbers.is_finite(x) & x.ne(0), exponent, 0), I32)


def ldexp(x: Expr, count: Expr) -> Expr:
    own = convert(exponent_of(x), I64)
    total = own + ops.minimum(ops.maximum(convert(count, I64), -4000), 4000)
    fraction = _scale(convert(x, F64), -own)
    return convert(_scale(fraction, ops.minimum(ops.maximum(total, -1100), 1100)), x.type)


def next_after(x: Expr, toward: Expr) -> Expr:
    integer = number_type("i", x.type.size)
    step = select((x < toward) ^ (x < 0), const(1, integer), -1)
    moved = reinterpret(reinterpret(x, integer) + step, x.type)
    least = const(float(np.finfo(f"f{x.type.size}").smallest_subnormal), x.type)
    moved = select(x.eq(0), ops.float_op(Op.COPYSIGN, least, toward), moved)
    unordered = numbers.is_nan(x) | numbers.is_nan(toward)
    return select(unordered, x + toward, select(x.eq(toward), toward, moved))


def spacing(x: Expr) -> Expr:
    return next_after(x, select(x < 0, const(-np.inf, x.type), np.inf)) - x
