"""Logarithms, and the inverse hyperbolic functions that are built on them."""

import math
from fractions import Fraction

from anfjit.backends.native.mathlib.coefficients import LN2, LN10
from anfjit.backends.native.mathlib.exact import decompose, split
from anfjit.backends.native.mathlib.exponential import ln2_terms
from anfjit.backends.native.mathlib.vectors import F32, Float, Mask


def _log1p_tail(f: Float, addend: Float) -> Float:
    """Return `log1p(f) - f + addend`, for 1 + f from 1/sqrt(2) to sqrt(2)."""
    if f.format is F32:
        return (f * f).mul_add(f.polynomial("log"), addend)
    # log1p(f) = 2 atanh(s), and 2 s = f - h + s h. Only the small terms see the rounding of s.
    s = f / (f + 2.0)
    z, h = s * s, f * f * 0.5
    return s.mul_add(z.mul_add(z.polynomial("log"), h), addend) - h


def _natural(m: Float, e: Float, correction: Float | None = None) -> Float:
    high, low = ln2_terms(m.format)
    f = m - 1.0
    small = e * low if correction is None else e.mul_add(low, correction)
    return e.mul_add(high, f + _log1p_tail(f, small))


def _times_log(factor: Fraction, m: Float) -> Float:
    high, low = split(factor, m.format, 0)
    f = m - 1.0
    return f.mul_add(high, _log1p_tail(f, f * (low / high)) * high)


def _with_limits(x: Float, result: Float) -> Float:
    """Correct a logarithm of `x` where that is not positive and finite."""
    result = x.unless(x < math.inf, result)
    return result.unless(x < 0.0, math.nan).unless(x.equals(0.0), -math.inf)


def _log1p(x: Float, doubled: Mask | None = None) -> Float:
    """Return log(1 + x), or log(2 (1 + x)) where `doubled`."""
    u = x + 1.0
    m, e = decompose(u, subnormals=False)
    if doubled is not None:
        e = e.unless(doubled, e + 1.0)
    return _with_limits(u, _natural(m, e, (x - (u - 1.0)) / u))


def _dwarfs_one(x: Float) -> Mask:
    """Return where x**2 + 1 and x**2 - 1 are as good as x**2, which may overflow."""
    return x > 2.0 ** (x.format.mantissa // 2 + 2)


def log(x: Float) -> Float:
    return _with_limits(x, _natural(*decompose(x)))


def log2(x: Float) -> Float:
    m, e = decompose(x)
    return _with_limits(x, e + _times_log(1 / LN2, m))


def log10(x: Float) -> Float:
    m, e = decompose(x)
    high, low = split(LN2 / LN10, x.format, x.format.bias.bit_length() + 1)
    return _with_limits(x, e.mul_add(high, e.mul_add(low, _times_log(1 / LN10, m))))


def log1p(x: Float) -> Float:
    return _log1p(x).with_sign_of(x)


def arcsinh(x: Float) -> Float:
    a = abs(x)
    is_large = _dwarfs_one(a)
    excess = a.mul_add(a / (a.mul_add(a, 1.0).sqrt() + 1.0), a)
    return _log1p(excess.unless(is_large, a - 1.0), is_large).with_sign_of(x)


def arccosh(x: Float) -> Float:
    t = x - 1.0
    is_large = _dwarfs_one(x)
    excess = t + t.mul_add(t, t + t).sqrt()
    return _log1p(excess.unless(is_large, t), is_large).unless(x < 1.0, math.nan)


def arctanh(x: Float) -> Float:
    a = abs(x)
    # This is 2 a / (1 - a), arranged so that its leading term is exact.
    excess = (a + a).mul_add(a / (1.0 - a), a + a)
    return (_log1p(excess) * 0.5).with_sign_of(x).unless(a > 1.0, math.nan)
