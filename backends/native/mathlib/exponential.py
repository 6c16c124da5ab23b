"""Exponentials, the hyperbolic functions that are built on them, and the error function."""

import math

from anfjit.backends.native.mathlib.coefficients import LN2
from anfjit.backends.native.mathlib.exact import nearest_integer, split
from anfjit.backends.native.mathlib.vectors import Bits, Float, Format

_LN2 = math.log(2)


def ln2_terms(format: Format) -> list[float]:
    """Return log(2) as two floats, of which the first times any exponent is exact."""
    return split(LN2, format, format.bias.bit_length() + 1)


def saturation(format: Format) -> int:
    """Return an n for which 2**n overflows and 2**-n rounds to zero."""
    return format.bias + format.mantissa + 2


def clamp(x: Float, limit: float) -> Float:
    return x.at_most(limit).at_least(-limit)


def scale(x: Float, exponent: Bits) -> Float:
    """Multiply by a power of two whose exponent has twice the usual bias.

    Two steps reach the subnormals and infinity with a single rounding.
    """
    half = exponent >> 1
    return x * half.as_exponent() * (exponent - half).as_exponent()


def _reduce(x: Float, offset: int) -> tuple[Float, Float, Bits]:
    """Write exp(x) as `(1 + head + tail) * 2**k`, and return the exact head, tail, `k + offset`."""
    high, low = ln2_terms(x.format)
    k, exponent = nearest_integer(x, 1 / LN2, offset)
    head, tail = k.mul_add(-high, x), k * -low
    r = head + tail
    return head, (r * r).mul_add(r.polynomial("exp"), tail), exponent


def _scaled_expm1(x: Float, power: int) -> Float:
    """Return `expm1(x) * 2**power`, for an x that needs no care over the exponent's range."""
    head, tail, exponent = _reduce(x, x.format.bias + power)
    unit = exponent.as_exponent()
    # The terms that may cancel are exact, and go first.
    return unit.mul_add(tail, unit.mul_add(head, unit - 2.0**power))


def _identity_near_zero(x: Float, result: Float) -> Float:
    return result.unless(abs(x) < 2.0 ** -(x.format.mantissa + 2), x)


def _hyperbolic_magnitude(x: Float) -> Float:
    """Clamp |x| to where exp(x) / 2 overflows and exp(x) / 4 does not."""
    return abs(x).at_most((x.format.bias + 2.25) * _LN2)


def exp(x: Float) -> Float:
    """Zero is chosen and not computed, since a product that underflows is slow. Masks make many."""
    limit = saturation(x.format) * _LN2
    head, tail, exponent = _reduce(x.at_most(limit), 2 * x.format.bias)
    return scale(head + tail + 1.0, exponent).unless(x < -limit, 0.0)


def exp2(x: Float) -> Float:
    x = clamp(x, saturation(x.format))
    k, exponent = nearest_integer(x, offset=2 * x.format.bias)
    r = x - k
    return scale(r.mul_add(r.polynomial("exp2"), 1.0), exponent)


def expm1(x: Float) -> Float:
    bounded = x.at_most((x.format.bias + 1.25) * _LN2).at_least(-(x.format.mantissa + 4) * _LN2)
    half = _scaled_expm1(bounded, -1)
    return _identity_near_zero(x, half + half)


def sinh(x: Float) -> Float:
    # With t = expm1(x), sinh(x) = (t + t / (t + 1)) / 2.
    quarter = _scaled_expm1(_hyperbolic_magnitude(x), -2)
    result = (quarter / (quarter + 0.25)).mul_add(0.5, quarter + quarter)
    return _identity_near_zero(x, result.with_sign_of(x))


def cosh(x: Float) -> Float:
    head, tail, exponent = _reduce(_hyperbolic_magnitude(x), x.format.bias - 2)
    quarter = (head + tail + 1.0) * exponent.as_exponent()
    return quarter.mul_add(2.0, 0.125 / quarter)


def tanh(x: Float) -> Float:
    t = _scaled_expm1((abs(x) * 2.0).at_most((x.format.mantissa + 5) * _LN2), 0)
    return (t / (t + 2.0)).with_sign_of(x)


def tanh_slope(x: Float, y: Float) -> Float:
    """Of x and its tanh. Towards 1 the tanh has lost the digits, and an exponential gives them."""
    above = abs(y) + 1.0
    return ((1.0 - abs(y)) * above).unless_lazily(
        abs(y) > 0.875, lambda: exp(abs(x) * -2.0) * (above * above)
    )


def erf(x: Float) -> Float:
    size = abs(x)
    near = size.mul_add((size * size).polynomial("erf"), size)
    # A fourth root of the tail is smooth enough for one polynomial, up to where the result is 1.
    root = (size - 1.0).polynomial("erf_tail").unless(size > (4 if x.format.width == 32 else 6), 0)
    square = root * root
    return (-square).mul_add(square, 1.0).unless(size < 1.0, near).with_sign_of(x)
