"""Divides many integers by one, with a multiplication and shifts, which have vector forms.

The method is Granlund and Montgomery's, "Division by invariant integers using multiplication".
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from anfjit.ir import prim
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import number_type
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.passes.lower.array_values import ArrayValue

FEW = 128  # elements, which do not repay working out the multiplier
_LOW_HALF = (1 << 32) - 1


def by_one_number(
    b: Builder, primitive: Elementwise, operands: Sequence[Any]
) -> Callable[[Any, Any], Expr] | None:
    """A faster scalar form of `//` or `%` for these operands, if there is one."""
    if primitive is not prim.floor_divide and primitive is not prim.remainder:
        return None
    array, divisor = operands
    if not (isinstance(array, ArrayValue) and isinstance(divisor, Expr)) or array.size.hi <= FEW:
        return None
    if divisor.type.kind not in "iu" or divisor.is_const:  # LLVM does this for a constant
        return None
    kind, unsigned = divisor.type, number_type("u", divisor.type.size)
    is_negative = divisor < 0
    divide = _unsigned(b, ops.convert(ops.select(is_negative, -divisor, divisor), unsigned))
    flip, keep = -ops.convert(is_negative, kind), -ops.convert(divisor.ne(0), kind)

    def compute(x: Expr, _: Expr) -> Expr:
        # For d > 0, x // d is ~(~x // d), and x // -d is ~((x - 1) // d).
        sign = ops.select(x < -flip, ops.const(-1, kind), 0)
        positive = ops.convert((x + flip) ^ sign, unsigned)
        quotient = ops.convert(divide(positive), kind) ^ sign ^ flip
        if primitive is prim.floor_divide:
            return quotient & keep
        rest = (x - quotient * divisor) & keep
        return ops.assume(rest, 0, divisor.hi - 1) if divisor.lo > 0 else rest

    return compute


def _unsigned(b: Builder, divisor: Expr) -> Callable[[Expr], Expr]:
    kind = divisor.type
    zero, one = ops.const(0, kind), ops.const(1, kind)
    # The least power of two that is not below the divisor, which may wrap to 0, and its logarithm.
    power, bits = b.variable_of(one), b.variable_of(zero)
    with b.block() as done, b.count(0, kind.bits):
        b.exit_if(b.get(power) >= divisor, done)
        b.set(power, b.get(power) << 1)
        b.set(bits, b.get(bits) + 1)
    # Long division of (power - divisor) << width.
    rest, digits = b.variable_of(b.get(power) - divisor), b.variable_of(zero)
    with b.count(0, kind.bits):
        before = b.get(rest)
        fits = before >= divisor - before
        b.set(rest, before + before - ops.select(fits, divisor, 0))
        b.set(digits, (b.get(digits) << 1) | ops.convert(fits, kind))
    multiplier, logarithm = b.get(digits) + 1, b.get(bits)
    first = ops.minimum(logarithm, 1)

    def divide(x: Expr) -> Expr:
        high = _high_product(x, multiplier)
        return (((x - high) >> first) + high) >> (logarithm - first)

    return divide


def _high_product(a: Expr, b: Expr) -> Expr:
    if a.type.size < 8:
        wide = number_type("u", 2 * a.type.size)
        return ops.convert(ops.convert(a, wide) * ops.convert(b, wide) >> a.type.bits, a.type)
    (a_low, a_high), (b_low, b_high) = ((x & _LOW_HALF, x >> 32) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & _LOW_HALF) >> 32)
