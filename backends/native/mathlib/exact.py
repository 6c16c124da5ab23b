"""Arithmetic that loses nothing: split constants, rounding errors, and a float's exponent."""

import math
from fractions import Fraction

from anfjit.backends.native.mathlib.vectors import Bits, Float, Format


def split(constant: Fraction, format: Format, *spare_bits: int) -> list[float]:
    """Write a constant as a sum of floats, with one more term than there are `spare_bits`.

    A term with n spare bits can be multiplied exactly by an integer of n bits.
    """
    terms = []
    for spare in (*spare_bits, 0):
        unit = Fraction(2) ** (math.frexp(constant)[1] - (format.mantissa + 1 - spare))
        term = round(constant / unit) * unit
        terms.append(float(term))
        constant -= term
    return terms


def nearest_integer(x: Float, scale: Fraction | int = 1, offset: int = 0) -> tuple[Float, Bits]:
    """Round a small `x * scale`. Return it, and a word whose low bits hold it plus `offset`."""
    # Floats of this size are spaced one apart.
    shifter = 1.5 * 2.0**x.format.mantissa + offset
    shifted = x + shifter if scale == 1 else x.mul_add(scale, shifter)
    return shifted - shifter, shifted.bits()


def ordered_sum(large: Float, small: Float) -> tuple[Float, Float]:
    """Return a sum and its rounding error. `large` must be a multiple of `small`'s last place."""
    total = large + small
    return total, (large - total) + small


def product(a: Float, b: Float) -> tuple[Float, Float]:
    """Return a product and its rounding error. Neither factor may be near overflow."""
    rounded = a * b
    if a.body.has_fma:
        return rounded, a.mul_add(b, -rounded)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return rounded, (a_high * b_high - rounded) + a_high * b_low + a_low * b_high + a_low * b_low


def remainder(total: Float, a: Float, b: Float) -> Float:
    """Return `total - a * b` where the two nearly cancel, without rounding the product."""
    if a.body.has_fma:
        return (-a).mul_add(b, total)
    rounded, error = product(a, b)
    return (total - rounded) - error


def _halves(x: Float) -> tuple[Float, Float]:
    scaled = x * (2.0 ** (x.format.mantissa // 2 + 1) + 1)
    high = scaled - (scaled - x)
    return high, x - high


def decompose(x: Float, subnormals: bool = True) -> tuple[Float, Float]:
    """Write a positive, finite `x` as `m * 2**e`, with m from 1/sqrt(2) to sqrt(2)."""
    format = x.format
    # Integers are converted by way of the mantissa, since AVX2 cannot convert 64-bit ones.
    shifter = 2.0**format.mantissa
    offset = x.like(shifter + format.bias)
    if subnormals:
        is_subnormal = x < 2.0 ** (1 - format.bias)
        x = x.unless(is_subnormal, x * shifter)
        offset = offset.unless(is_subnormal, shifter + format.bias + format.mantissa)
    lowest = format.bits_of(math.sqrt(0.5))
    shifted = x.bits() + (format.bits_of(1.0) - lowest)
    m = ((shifted & (1 << format.mantissa) - 1) + lowest).as_float()
    e = (shifted >> format.mantissa | format.bits_of(shifter)).as_float() - offset
    return m, e
