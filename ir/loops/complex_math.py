"""Elementary functions of complex numbers, as loop IR expressions, with C99's special values."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Complex, absolute, choose, is_finite, is_infinite, is_nan
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.ops import const, convert, float_op, select
from anfjit.ir.loops.types import BOOL, F64, I64

_WHOLE_EXPONENTS = 100  # up to here, NumPy and CPython raise to a power by multiplying


def _pick(test: Expr, a: Complex, b: Complex) -> Complex:
    return choose(test, a, b)  # type: ignore[return-value]


def _constant(value: complex, like: Complex) -> Complex:
    return Complex(const(value.real, like.real.type), const(value.imag, like.real.type))


def _scaled(z: Complex, factor: Any) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def _signed(size: Any, sign: Expr) -> Expr:
    return float_op(Op.COPYSIGN, ops.like(size, sign), sign)


def in_double(function: Any) -> Any:
    """The functions here are written for doubles, which also serve single precision."""

    def rounded(*operands: Complex) -> Complex:
        wide = function(*(Complex(convert(z.real, F64), convert(z.imag, F64)) for z in operands))
        kind = operands[0].real.type
        return Complex(convert(wide.real, kind), convert(wide.imag, kind))

    return rounded


def _range_factor(z: Complex, large: float, small: float, otherwise: float) -> Expr:
    size = absolute(z.real) + absolute(z.imag)
    low = select(size < 2.0**-900, const(small, F64), otherwise)
    return select(size > 2.0**900, const(large, F64), low)


def sqrt(z: Complex) -> Complex:
    w = _scaled(z, _range_factor(z, 2.0**-4, 2.0**200, 1))
    root = float_op(Op.SQRT, (absolute(w.real) + absolute(w)) * 0.5)
    root = root * _range_factor(z, 4, 2.0**-100, 1)
    other = select(root.eq(0), root, absolute(z.imag) / (root * 2))
    steep = is_infinite(z.imag)
    root, other = (select(steep, const(np.inf, F64), part) for part in (root, other))
    left = z.real < 0
    return Complex(select(left, other, root), _signed(select(left, root, other), z.imag))


def log(z: Complex) -> Complex:
    x, y = absolute(z.real), absolute(z.imag)
    large, small = select(x > y, x, y), select(x > y, y, x)
    size = absolute(_scaled(z, _range_factor(z, 2.0**-4, 2.0**200, 1)))
    far = ops.math("log", size) + _range_factor(z, 4 * math.log(2), -200 * math.log(2), 0)
    near = ops.math("log1p", (large - 1) * (large + 1) + small * small) * 0.5
    angle = ops.math("arctan2", z.imag, z.real)
    return Complex(select((size > 0.7) & (size < 1.5), near, far), angle)


def log1p(z: Complex) -> Complex:
    shifted = Complex(z.real + 1, z.imag)
    return Complex(ops.math("log", absolute(shifted)), ops.math("arctan2", z.imag, shifted.real))


def _grown(x: Expr, usual: Expr, factor: Expr, share: Any) -> Expr:
    """`usual * factor`, where `usual` is `share * exp(x)` for large `x` and may overflow alone."""
    half = ops.math("exp", x * 0.5)
    return select(x > 700, half * (factor * share) * half, usual * factor)


def exp(z: Complex) -> Complex:
    x, y = z.real, z.imag
    size = ops.math("exp", x)
    real, imag = (_grown(x, size, ops.math(name, y), 1) for name in ("cos", "sin"))
    result = Complex(real, select(y.eq(0), y, imag))
    limit = Complex(size, select(x < 0, _signed(0, y), np.nan))
    return _pick(is_infinite(x) & ~is_finite(y), limit, result)


def expm1(z: Complex) -> Complex:
    half = ops.math("sin", z.imag * 0.5)
    real = ops.math("expm1", z.real) * ops.math("cos", z.imag) - half * half * 2
    return Complex(real, ops.math("exp", z.real) * ops.math("sin", z.imag))


def sinh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    real = _grown(absolute(x), ops.math("sinh", x), ops.math("cos", y), _signed(0.5, x))
    imag = _grown(absolute(x), ops.math("cosh", x), ops.math("sin", y), 0.5)
    real = select(~is_finite(y) & (x.eq(0) | is_infinite(x)), absolute(x), real)
    return Complex(real, select(y.eq(0), y, imag))


def cosh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    real = _grown(absolute(x), ops.math("cosh", x), ops.math("cos", y), 0.5)
    imag = _grown(absolute(x), ops.math("sinh", x), ops.math("sin", y), _signed(0.5, x))
    real = select(~is_finite(y) & is_infinite(x), absolute(x), real)
    return Complex(real, select(is_nan(imag) & (x.eq(0) | y.eq(0)), const(0, F64), imag))


def tanh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    s, sine, cosine = ops.math("sinh", x), ops.math("sin", y), ops.math("cos", y)
    scale = s * s + cosine * cosine
    near = Complex(s * ops.math("cosh", x) / scale, sine * cosine / scale)
    tail = sine * cosine * 4 * ops.math("exp", absolute(x) * -2)
    far = Complex(_signed(1, x), select(is_finite(y), tail, _signed(0, y)))
    result = _pick((absolute(x) > 40) & (is_finite(y) | is_infinite(x)), far, near)
    return Complex(select(x.eq(0), x, result.real), select(y.eq(0), y, result.imag))


def _turned(function: Any) -> Any:
    """The circular function of an odd hyperbolic one."""

    def circular(z: Complex) -> Complex:
        result = function(Complex(z.imag, z.real))
        return Complex(result.imag, result.real)

    return circular


def from_libm(name: str, *operands: Complex) -> Complex:
    given = [part for z in operands for part in (z.real, z.imag)]
    return Complex(ops.libm(name, *given, part=0), ops.libm(name, *given, part=1))


# A power magnifies the last bit of its base's logarithm without bound. So to agree with NumPy and
# with CPython, each must get its logarithm from the same routine as they do.
def power(base: Complex, exponent: Complex) -> Complex:
    return _power(base, exponent, from_libm("cpow", base, exponent), _WHOLE_EXPONENTS - 1)


def python_power(base: Complex, exponent: Complex) -> Complex:
    size, angle = ops.libm("hypot", base.real, base.imag), ops.libm("atan2", base.imag, base.real)
    length, phase = ops.libm("pow", size, exponent.real), angle * exponent.real
    is_real = exponent.imag.eq(0)
    length = select(is_real, length, length / ops.math("exp", angle * exponent.imag))
    phase = select(is_real, phase, phase + exponent.imag * ops.libm("log", size))
    general = Complex(length * ops.math("cos", phase), length * ops.math("sin", phase))
    return _power(base, exponent, general, _WHOLE_EXPONENTS)


def _power(base: Complex, exponent: Complex, general: Complex, most_factors: int) -> Complex:
    one, n = _constant(1, base), exponent.real
    if n.constant is None:
        count = convert(absolute(n), I64)
        whole = (absolute(n) <= most_factors) & float_op(Op.FLOOR, n).eq(n)
    else:
        is_whole = abs(n.constant) <= most_factors and n.constant.is_integer()
        count, whole = const(int(abs(n.constant)) if is_whole else 0), const(is_whole, BOOL)
    product, square, started = one, base, ops.FALSE
    for bit in range(most_factors.bit_length()):
        wanted = (count & (1 << bit)).ne(0)
        product = _pick(wanted, _pick(started, product * square, square), product)
        square, started = square * square, started | wanted
    result = _pick(whole & exponent.imag.eq(0), _pick(n < 0, one / product, product), general)
    of_zero = _pick(n > 0, _constant(0, base), _constant(complex(np.nan, np.nan), base))
    return _pick(exponent.eq(0), one, _pick(base.eq(0), of_zero, result))


def sign(z: Complex) -> Complex:
    size, zero = absolute(z), const(0, z.real.type)
    wide, tall = is_infinite(z.real), is_infinite(z.imag)
    real = select(wide, select(tall, zero + np.nan, _signed(1, z.real)), zero)
    imag = select(tall, select(wide, zero + np.nan, _signed(1, z.imag)), zero)
    unit = _pick(wide | tall, Complex(real, imag), Complex(z.real / size, z.imag / size))
    return _pick(size.eq(0), Complex(zero, zero), unit)


def reciprocal(z: Complex) -> Complex:
    return _pick(z.eq(0), _constant(complex(np.nan, np.nan), z), _constant(1, z) / z)


# By the name of the ufunc.
FUNCTIONS = {
    name: in_double(function)
    for name, function in {
        "exp": exp,
        "expm1": expm1,
        "log": log,
        "log2": lambda z: _scaled(log(z), 1 / math.log(2)),
        "log10": lambda z: _scaled(log(z), 1 / math.log(10)),
        "sinh": sinh,
        "cosh": cosh,
        "tanh": tanh,
        "sin": _turned(sinh),
        "cos": lambda z: cosh(Complex(-z.imag, z.real)),
        "tan": _turned(tanh),
    }.items()
}
# NumPy rounds the inner steps of these two in the operand's own precision.
FUNCTIONS |= {"log1p": log1p, "exp2": lambda z: FUNCTIONS["exp"](_scaled(z, math.log(2)))}
FUNCTIONS |= {
    f"arc{name}": functools.partial(from_libm, f"ca{name}")
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
