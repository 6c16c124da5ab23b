"""Arcsine, arccosine and arctangents."""

import math

from anfjit.backends.native.mathlib.coefficients import PI
from anfjit.backends.native.mathlib.exact import split
from anfjit.backends.native.mathlib.vectors import Float, Mask


def _arcsine_parts(x: Float) -> tuple[Mask, Float, Float]:
    """Return where |x| > 1/2, and two terms of acos(|x|) there, or of asin(|x|) elsewhere."""
    a = abs(x)
    is_outer = a > 0.5
    # acos(a) = 2 asin(sqrt(z)), where z = (1 - a) / 2.
    z = (a * a).unless(is_outer, a.mul_add(-0.5, 0.5))
    head = a.unless(is_outer, z.sqrt() * 2.0)
    return is_outer, head, head * z * z.polynomial("arcsin")


def arcsin(x: Float) -> Float:
    high, low = split(PI / 2, x.format, 0)
    is_outer, head, tail = _arcsine_parts(x)
    return (head + tail).unless(is_outer, (high - head) - (tail - low)).with_sign_of(x)


def arccos(x: Float) -> Float:
    high, low = split(PI / 2, x.format, 0)
    is_outer, head, tail = _arcsine_parts(x)
    # The result is pi/2 - asin(x) within, and acos(|x|) or pi - acos(|x|) without.
    right_angles = x.like(1.0).unless(is_outer, 1.0 - x.like(1.0).with_sign_of(x))
    sign = x.like(1.0).with_sign_of((-x).unless(is_outer, x))
    return right_angles.mul_add(high, sign * head) + right_angles.mul_add(low, sign * tail)


def _angle(eighths: Float, t: Float) -> Float:
    """Return `eighths * pi/4 + atan(t)`, for |t| up to 1/2."""
    high, low = split(PI / 4, t.format, 2)
    z = t * t
    return eighths.mul_add(high, t + (t * z).mul_add(z.polynomial("arctan"), eighths * low))


def arctan(x: Float) -> Float:
    a = abs(x)
    past_half, past_two = a > 0.5, a > 2.0
    numerator = a.unless(past_half, a - 1.0).unless(past_two, -1.0)
    denominator = a.like(1.0).unless(past_half, a + 1.0).unless(past_two, a)
    eighths = a.like(0.0).unless(past_half, 1.0).unless(past_two, 2.0)
    return _angle(eighths, numerator / denominator).with_sign_of(x)


def arctan2(y: Float, x: Float) -> Float:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    small, large = rise.unless(is_steep, run), run.unless(is_steep, rise)
    # Near the diagonal the angle is measured from it, and the difference of the sides is exact.
    is_diagonal = (small + small > large) | small.equals(math.inf)
    shrink = x.like(1.0).unless(large > 1.0, 0.5)
    numerator = small.unless(is_diagonal, (small - large) * shrink)
    denominator = large.unless(is_diagonal, small.mul_add(shrink, large * shrink))
    t = (numerator / denominator).unless(small.equals(large), 0.0)
    eighths = x.like(0.0).unless(is_diagonal, 1.0)
    eighths = eighths.unless(is_steep, 2.0 - eighths)
    is_left = x.bits().has_sign()
    eighths = eighths.unless(is_left, 4.0 - eighths)
    return _angle(eighths, t.unless(is_steep ^ is_left, -t)).with_sign_of(y)
