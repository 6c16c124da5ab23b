"""NumPy's and Python's arithmetic on single numbers, as loop IR expressions."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from anfjit.ir.loops import ops, storage
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.ops import const, convert, float_op, select
from anfjit.ir.loops.statements import Function
from anfjit.ir.loops.types import BOOL, F64, I32, I64, U8, U64, Type, machine_type, number_type

EXACT_IN_FLOAT = 2**53


@dataclass(frozen=True, eq=False)
class Complex:
    real: Expr
    imag: Expr

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __mul__(self, other: Complex) -> Complex:
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Complex) -> Complex:
        """Smith's method, which scales by the larger part so that no square overflows."""
        a, b, c, d = self.real, self.imag, other.real, other.imag
        wide = absolute(c) >= absolute(d)
        ratio = select(wide, d, c) / select(wide, c, d)
        scale = select(wide, c + d * ratio, d + c * ratio)
        real = select(wide, a + b * ratio, a * ratio + b) / scale
        imag = select(wide, b - a * ratio, b * ratio - a) / scale
        by_zero = Complex(a / absolute(c), b / absolute(c))
        return choose(other.eq(0), by_zero, Complex(real, imag))  # type: ignore[return-value]

    def eq(self, other: Complex | int) -> Expr:
        if isinstance(other, int):
            return self.real.eq(other) & self.imag.eq(0)
        return self.real.eq(other.real) & self.imag.eq(other.imag)


Number: TypeAlias = Expr | Complex


def parts(number: Number) -> list[Expr]:
    return [number.real, number.imag] if isinstance(number, Complex) else [number]


def from_parts(values: list[Expr]) -> Number:
    return Complex(*values) if len(values) == 2 else values[0]


def literal(value: Any, dtype: np.dtype[Any]) -> Number:
    kind = machine_type(dtype)
    if dtype.kind == "c":
        return Complex(const(complex(value).real, kind), const(complex(value).imag, kind))
    with np.errstate(over="ignore"):
        return const(np.float16(value) if dtype.char == "e" else value, kind)


def choose(test: Expr, a: Number, b: Number) -> Number:
    return from_parts([select(test, x, y) for x, y in zip(parts(a), parts(b), strict=True)])


def cast(number: Number, dtype: np.dtype[Any]) -> Number:
    """`astype`."""
    target = machine_type(dtype)
    if dtype.kind == "c":
        real, imag = (*parts(number), const(0, target))[:2]
        return Complex(convert(real, target), convert(imag, target))
    if target is BOOL:
        return ops.any_of(convert(part, BOOL) for part in parts(number))
    real = parts(number)[0]
    if real.type.kind == "f" and target.is_integer:
        return _float_to_integer(real, target)
    if dtype.char == "e":
        return storage.rounded_to_half(real if real.type.kind == "f" else convert(real, target))
    return convert(real, target)


def _float_to_integer(x: Expr, target: Type) -> Expr:
    """C leaves values out of range open. These are x86's, on every processor."""
    if target is U64:
        high = convert(_float_to_integer(x - 2.0**63, I64), U64) ^ 2**63
        return select(x >= 2.0**63, high, convert(_float_to_integer(x, I64), U64))
    wide = I32 if target.highest <= I32.highest else I64
    fits = absolute(x) < -float(wide.lowest)
    return convert(select(fits, convert(x, wide), wide.lowest), target)


def absolute(x: Number) -> Expr:
    if isinstance(x, Complex):
        return ops.math("hypot", x.real, x.imag)
    return float_op(Op.ABS, x) if x.type.kind == "f" else select(x < 0, -x, x)


def is_nan(x: Number) -> Expr:
    return ops.any_of(part.ne(part) for part in parts(x))


def is_infinite(x: Number) -> Expr:
    return ops.any_of(absolute(p).eq(np.inf) for p in parts(x) if p.type.kind == "f")


def is_finite(x: Number) -> Expr:
    return ops.all_of(absolute(p) < np.inf for p in parts(x) if p.type.kind == "f")


def compare(op: Op, a: Expr, b: Expr) -> Expr:
    """Exact LT, LE or EQ, also between i64 and u64, or i64 and f64."""
    if a.type is b.type:
        return ops.compare(op, a, b)
    signed = a if a.type is I64 else b
    if U64 in (a.type, b.type):
        if_negative = const(op is not Op.EQ and signed is a, BOOL)
        return select(signed < 0, if_negative, ops.compare(op, convert(a, U64), convert(b, U64)))
    x, y = convert(a, F64), convert(b, F64)
    rounded = ops.compare(op, x, y)
    other = (y if signed is a else x).constant
    if max(-signed.lo, signed.hi) <= EXACT_IN_FLOAT or (other is not None and abs(other) < 2**53):
        return rounded
    # Where rounding makes them equal, the float is whole, and integers settle it.
    if_huge = const(op is not Op.EQ and signed is a, BOOL)
    settled = select(x >= 2.0**63, if_huge, ops.compare(op, convert(a, I64), convert(b, I64)))
    return select(x.eq(y), settled, rounded)


def ordered(op: Op, a: Any, b: Any) -> Expr:
    """As `compare`. NumPy orders complex numbers by their real parts first."""
    if not isinstance(a, Complex):
        return compare(op, a, b)
    first = (a.real < b.real) & ~is_nan(a.imag) & ~is_nan(b.imag)
    return first | (a.real.eq(b.real) & compare(op, a.imag, b.imag))


def maximum(a: Any, b: Any) -> Any:
    """A NaN wins."""
    if isinstance(a, Complex):
        return choose(is_nan(a) | ordered(Op.LE, b, a), a, b)
    if a.type.kind == "f":
        return select(is_nan(a), a, select(a > b, a, b))
    return a | b if a.type is BOOL else ops.maximum(a, b)


def minimum(a: Any, b: Any) -> Any:
    if isinstance(a, Complex):
        return choose(is_nan(a) | ordered(Op.LE, a, b), a, b)
    if a.type.kind == "f":
        return select(is_nan(a), a, select(a < b, a, b))
    return a & b if a.type is BOOL else ops.minimum(a, b)


def floor_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The quotient rounded down, and a remainder with the sign of `b`."""
    if a.type.kind == "f":
        return _float_divmod(a, b)
    if b.is_const and b.value > 0 and b.value.bit_count() == 1:
        return a >> (b.value.bit_length() - 1), a & (b.value - 1)
    rest = ops.remainder(a, b)
    adjust = rest.ne(0) & ((rest < 0) ^ (b < 0))
    quotient = select(b.eq(0), const(0, a.type), ops.quotient(a, b) - convert(adjust, a.type))
    rest = select(adjust, rest + b, rest)
    return quotient, ops.assume(rest, 0, b.hi - 1) if b.lo > 0 else rest


def _float_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    zero = const(0, a.type)
    rest = ops.math("fmod", a, b)
    adjust = rest.ne(0) & ((rest < 0) ^ (b < 0))
    near = (a - rest) / b
    near = select(adjust, near - 1, near)
    whole = float_op(Op.FLOOR, near)
    whole = select(near - whole > 0.5, whole + 1, whole)
    whole = select(near.eq(0), float_op(Op.COPYSIGN, zero, a / b), whole)
    rest = select(rest.eq(0), float_op(Op.COPYSIGN, zero, b), select(adjust, rest + b, rest))
    return select(b.eq(0), a / b, whole), rest


def shift_left(a: Expr, count: Expr) -> Expr:
    return select((count >= 0) & (count < a.type.bits), a << count, 0)


def shift_right(a: Expr, count: Expr) -> Expr:
    sign = a >> (a.type.bits - 1) if a.type.kind == "i" else const(0, a.type)
    return select((count >= 0) & (count < a.type.bits), a >> count, sign)


def power(base: Expr, exponent: Expr) -> Expr:
    count = exponent.constant
    if base.type.kind != "f":
        if count is not None and 0 <= count <= 8:
            return repeated_product(base, count)  # type: ignore[return-value]
        wide = ops.apply(_integer_power(False), convert(base, I64), convert(exponent, I64))
        return convert(wide, base.type)
    # Up to three roundings stay well within the tolerance of `**`.
    if count in (0, 1, 2, 3, 4):
        return repeated_product(base, int(count))  # type: ignore[return-value]
    if count in (-1, -2):
        return repeated_product(1 / base, -int(count))  # type: ignore[return-value]
    if count in (0.5, -0.5, 1.5, -1.5):
        root = select(base.eq(-np.inf), -base, absolute(float_op(Op.SQRT, base)))
        size = absolute(base)
        return {0.5: root, -0.5: 1 / root, 1.5: size * root, -1.5: 1 / size / root}[count]
    return ops.math("power", base, exponent)


def power_or_root(base: Expr, exponent: Expr) -> Expr:
    """Where all of an array has the exponent 0.5, NumPy takes the root. That differs at -0.0 and
    at minus infinity."""
    is_root = exponent.eq(0.5)
    found = select(is_root & base.eq(0), base, power(base, exponent))
    return select(is_root & base.eq(-np.inf), const(np.nan, base.type), found)


def repeated_product(base: Number, count: int) -> Number:
    if count == 0:
        one, *rest = parts(base)
        return from_parts([const(1, one.type), *(const(0, part.type) for part in rest)])
    if count == 1:
        return base
    half: Any = repeated_product(base, count // 2)
    return half * half * base if count % 2 else half * half


def power_overflows(base: Expr, exponent: Expr) -> Expr:
    if exponent.constant == 2:
        return ops.overflows(Op.MUL, base, base)
    return ops.apply(_integer_power(True), base, exponent).ne(0)


@functools.cache
def _integer_power(report_overflow: bool) -> Function:
    """Square and multiply. It returns the wrapped power, or else whether that wrapped."""
    b = Builder("power_overflows" if report_overflow else "integer_power", [I64, I64], I64)
    base, exponent = b.function.parameters
    square, left = b.variable_of(base), b.variable_of(convert(exponent, U64))
    total, wrapped = b.variable_of(ops.ONE), b.variable_of(ops.FALSE)
    with b.loop() as done:
        factor, bits, so_far = b.get(square), b.get(left), b.get(total)
        with b.when((bits & 1).ne(0)):
            b.set(wrapped, b.get(wrapped) | ops.overflows(Op.MUL, so_far, factor))
            b.set(total, so_far * factor)
        b.exit_if(bits <= 1, done)
        b.set(wrapped, b.get(wrapped) | ops.overflows(Op.MUL, factor, factor))
        b.set(square, factor * factor)
        b.set(left, bits >> 1)
    b.set(b.function.output, convert(b.get(wrapped), I64) if report_overflow else b.get(total))
    return b.function


def integer_ratio(a: Expr, b: Expr) -> Expr:
    """Python's `int / int`, which rounds once, however large the operands."""
    if max(-a.lo, a.hi, -b.lo, b.hi) <= EXACT_IN_FLOAT:
        return convert(a, F64) / convert(b, F64)
    return ops.apply(_long_division(), a, b)


@functools.cache
def _long_division() -> Function:
    b = Builder("integer_ratio", [I64, I64], F64)
    top, bottom = b.function.parameters
    b.set(b.function.output, convert(top, F64) / convert(bottom, F64))
    x, y = convert(absolute(top), U64), convert(absolute(bottom), U64)
    with b.when(((x | y) > EXACT_IN_FLOAT) & x.ne(0) & y.ne(0), rare=True):
        digits, rest = b.variable_of(ops.quotient(x, y)), b.variable_of(ops.remainder(x, y))
        scale = b.variable_of(select((top < 0) ^ (bottom < 0), const(-1, F64), 1))
        with b.loop() as done:
            b.exit_if(b.get(digits) >= 2**56, done)
            doubled = b.get(rest) << 1
            b.set(digits, b.get(digits) << 1 | convert(doubled >= y, U64))
            b.set(rest, select(doubled >= y, doubled - y, doubled))
            b.set(scale, b.get(scale) * 0.5)
        sticky = b.get(digits) | convert(b.get(rest).ne(0), U64)
        b.set(b.function.output, convert(sticky, F64) * b.get(scale))
    return b.function


def gcd(a: Expr, b: Expr) -> Expr:
    x, y = (convert(absolute(convert(n, I64)) if n.type.kind == "i" else n, U64) for n in (a, b))
    return convert(ops.apply(_euclid(), x, y), a.type)


def lcm(a: Expr, b: Expr) -> Expr:
    unsigned = number_type("u", a.type.size)
    x, y, divisor = (convert(n, unsigned) for n in (absolute(a), absolute(b), gcd(a, b)))
    return convert(ops.quotient(x, divisor) * y, a.type)


@functools.cache
def _euclid() -> Function:
    b = Builder("gcd", [U64, U64], U64)
    larger, smaller = map(b.variable_of, b.function.parameters)
    with b.loop() as done:
        x, y = b.get(larger), b.get(smaller)
        b.exit_if(y.eq(0), done)
        b.set(smaller, ops.remainder(x, y))
        b.set(larger, y)
    b.set(b.function.output, b.get(larger))
    return b.function


def bit_count(x: Expr) -> Expr:
    """Of the magnitude. Neighbouring fields are added up, each time twice as wide."""
    bits = convert(convert(absolute(x), number_type("u", x.type.size)), U64)
    for width in (1, 2, 4, 8, 16, 32):
        mask = (2**64 - 1) // (2**width + 1)
        bits = (bits & mask) + ((bits >> width) & mask)
    return convert(bits, U8)
