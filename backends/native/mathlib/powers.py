"""Powers and roots."""

import math
from fractions import Fraction

from anfjit.backends.native.mathlib.coefficients import LN2
from anfjit.backends.native.mathlib.exact import (
    decompose,
    nearest_integer,
    ordered_sum,
    product,
    remainder,
    split,
)
from anfjit.backends.native.mathlib.exponential import clamp, ln2_terms, saturation, scale
from anfjit.backends.native.mathlib.vectors import F32, F64, Float, Mask


def _long_log(x: Float) -> tuple[Float, Float]:
    """Return log(x) as two doubles, since `power` magnifies its error up to 745 times."""
    m, e = decompose(x)
    # log(m) = 2 atanh(s) = 2 s + s**3 w, where s = (m - 1) / (m + 1).
    f = m - 1.0
    divisor, divisor_low = ordered_sum(m.like(2.0), f)
    reciprocal = 1.0 / divisor
    s = f * reciprocal
    s_low = (-s).mul_add(divisor_low, remainder(f, s, divisor)) * reciprocal
    z, z_low = product(s, s)
    cube, cube_low = product(z, s)
    two_thirds, two_thirds_low = split(Fraction(2, 3), F64, 0)
    w, w_low = ordered_sum(m.like(two_thirds), z.mul_add(z.polynomial("log_long"), two_thirds_low))
    term, low = product(cube, w)
    low = cube.mul_add(w_low, z_low.mul_add(s, cube_low).mul_add(w, low))
    # The derivative of 2 atanh(s) is 2 (1 + z + z**2 + ...).
    low = s_low.mul_add(z.mul_add(z.mul_add(2.0, 2.0), 2.0), low)
    ln2_high, ln2_low = ln2_terms(F64)
    high, first_error = ordered_sum(s + s, term)
    high, second_error = ordered_sum(e * ln2_high, high)
    return high, e.mul_add(ln2_low, low + first_error + second_error)


def _power_f64(x: Float, y: Float) -> Float:
    log_high, log_low = _long_log(x)
    t, t_low = product(y, log_high)
    limit = saturation(F64) * math.log(2)
    t_low = y.mul_add(log_low, t_low).unless(abs(t) > limit, 0.0)
    t = clamp(t, limit)
    k, exponent = nearest_integer(t, 1 / LN2, 2 * F64.bias)
    ln2_high, ln2_low = ln2_terms(F64)
    r, r_low = ordered_sum(k.mul_add(-ln2_high, t), k.mul_add(-ln2_low, t_low))
    # Only the last sum rounds by much, so a power that is representable comes out exact.
    head, head_low = ordered_sum(r.like(1.0), r)
    tail = (r * r).mul_add(r.polynomial("exp"), r_low.mul_add(head, head_low))
    return scale(head + tail, exponent)


def _power_f32(x: Float, y: Float) -> Float:
    # Short polynomials in doubles cost less than pairs of floats would.
    m, e = (part.to(F64) for part in decompose(x))
    s = (m - 1.0) / (m + 1.0)
    t = clamp(y.to(F64) * s.mul_add((s * s).polynomial("log2_short"), e), saturation(F32))
    k, exponent = nearest_integer(t, offset=F64.bias)
    r = t - k
    return (r.mul_add(r.polynomial("exp2_short"), 1.0) * exponent.as_exponent()).to(F32)


def _is_integer(a: Float) -> Mask:
    shifter = 2.0**a.format.mantissa
    return (a + shifter - shifter).equals(a) | (a > shifter)


def power(x: Float, y: Float) -> Float:
    """NumPy has short ways for a few exponents, so a vector that has only those takes them too."""
    is_short = y.equals(2.0) | y.equals(0.5) | y.equals(0.0) | abs(y).equals(1.0)
    result = x.unless_lazily(~is_short, lambda: _any_power(x, y), is_likely=True)
    return result.unless_lazily(is_short, lambda: _short_power(x, y))


def _short_power(x: Float, y: Float) -> Float:
    result = (x * x).unless(y.equals(1.0), x).unless(y.equals(0.0), 1.0)
    result = result.unless_lazily(y.equals(-1.0), lambda: 1.0 / x)
    return result.unless_lazily(
        y.equals(0.5), lambda: abs(x.sqrt()).unless(x.equals(-math.inf), -x)
    )


def _any_power(x: Float, y: Float) -> Float:
    # Any exponent from this size up, infinity included, is even and saturates unless |x| is 1.
    y = clamp(y, 2.0**64)
    a = abs(x)
    result = (_power_f32 if x.format is F32 else _power_f64)(a, y)
    is_zero, is_infinite = a.equals(0.0), a.equals(math.inf)
    result = result.unless(is_zero | is_infinite, x.like(0.0).unless(is_zero ^ (y > 0.0), math.inf))
    is_integer = _is_integer(abs(y))
    result = result.unless(is_integer & ~_is_integer(abs(y) * 0.5), result.with_sign_of(x))
    is_invalid = ((x < 0.0) & ~(is_integer | is_infinite)) | x.is_nan_or(y)
    return result.unless(is_invalid, math.nan).unless(x.equals(1.0), 1.0)


def hypot(x: Float, y: Float) -> Float:
    a, b = abs(x), abs(y)
    swapped = b > a
    large, small = a.unless(swapped, b), b.unless(swapped, a)
    # Sides whose squares would leave the normal range are scaled well into it.
    edge, factor = 2.0 ** int(0.4 * x.format.bias), 2.0 ** int(0.72 * x.format.bias)
    is_big, is_tiny = large > edge, large < 1 / edge
    inward = x.like(1.0).unless(is_big, 1 / factor).unless(is_tiny, factor)
    outward = x.like(1.0).unless(is_big, factor).unless(is_tiny, 1 / factor)
    large, small = large * inward, small * inward
    result = large.mul_add(large, small * small).sqrt() * outward
    return result.unless(a.equals(math.inf) | b.equals(math.inf), math.inf)


def cbrt(x: Float) -> Float:
    a = abs(x)
    m, e = decompose(a)
    third, exponent = nearest_integer(e, Fraction(1, 3), x.format.bias)
    rest = third.mul_add(-3.0, e)
    above, below = rest > 0.0, rest < 0.0
    w = m * x.like(1.0).unless(above, 2.0).unless(below, 0.5)
    # Newton's method for the reciprocal root needs no division.
    r = m.polynomial("inverse_cbrt")
    r *= x.like(1.0).unless(above, 2 ** (-1 / 3)).unless(below, 2 ** (1 / 3))
    if x.format is F64:
        error = (w * r).mul_add(-(r * r), 1.0)
        r = (r * error).mul_add(error.mul_add(2 / 9, 1 / 3), r)
    root = w * (r * r)
    root = remainder(w, root * root, root).mul_add(r * r * (1 / 3), root)
    result = (root * exponent.as_exponent()).with_sign_of(x)
    return x.unless((a > 0.0) & (a < math.inf), result)
