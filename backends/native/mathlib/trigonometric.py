"""Sine, cosine and tangent."""

import math

from anfjit.backends.native.mathlib import libm
from anfjit.backends.native.mathlib.coefficients import PI
from anfjit.backends.native.mathlib.exact import nearest_integer, ordered_sum, product, split
from anfjit.backends.native.mathlib.vectors import F32, F64, Bits, Float, Mask

_UNFUSED_QUADRANT_BITS = 20


def _is_huge(a: Float) -> Mask:
    """Return where `_reduce` has too few digits of pi, or rounds to too wrong a quadrant."""
    # Past 2**26 libm itself strays near the zeros, and NumPy's answers are libm's.
    bits = 17 if a.format is F32 else 26 if a.body.has_fma else _UNFUSED_QUADRANT_BITS
    return (a > 2.0**bits) & (a < math.inf)  # an infinity gives a NaN by itself


def _reduce(a: Float, compensated: bool) -> tuple[Bits, Float, Float | None]:
    """Write `a` as `k pi/2 + r`, and return k, r and, if `compensated`, what r is short by."""
    k, quadrant = nearest_integer(a, 2 / PI)
    if a.body.has_fma:
        first, second, third = split(PI / 2, a.format, 0, 0)
        head = k.mul_add(-first, a)
        if not compensated:
            return quadrant, k.mul_add(-third, k.mul_add(-second, head)), None
        step, step_error = product(k, k.like(-second))
        r, error = ordered_sum(head, step)
        return quadrant, r, k.mul_add(-third, error + step_error)
    first, second, third, fourth = split(PI / 2, F64, *[_UNFUSED_QUADRANT_BITS] * 3)
    if a.format is F32:
        k = k.to(F64)
        wide = a.to(F64) - k * first - k * second - k * third
        r = wide.to(F32)
        return quadrant, r, (wide - r.to(F64)).to(F32)
    r, error = ordered_sum(a - k * first, k * -second)
    r, error = ordered_sum(r, error - k * third)
    return quadrant, r, error - k * fourth


def _sine_and_cosine(a: Float, compensated: bool = False) -> tuple[Bits, Float, Float]:
    """Return the quadrant, and both functions of the rest. sin(x) and cos(x) can share all this."""
    quadrant, r, error = _reduce(a, compensated)
    z = r * r
    sine, cosine = z.polynomial("sin"), z.polynomial("cos")
    if error is None:
        return quadrant, (r * z).mul_add(sine, r), z.mul_add(cosine, 1.0)
    return quadrant, r + (r * z).mul_add(sine, error), z.mul_add(cosine, -r * error) + 1.0


def sin(x: Float) -> Float:
    a = abs(x)
    quadrant, sine, cosine = _sine_and_cosine(a)
    result = sine.unless(quadrant.bit_as_sign(0).has_sign(), cosine)
    return libm.patch(result.negated_by(quadrant.bit_as_sign(1) ^ x.bits()), _is_huge(a), "sin", x)


def cos(x: Float) -> Float:
    a = abs(x)
    quadrant, sine, cosine = _sine_and_cosine(a)
    result = cosine.unless(quadrant.bit_as_sign(0).has_sign(), sine)
    return libm.patch(result.negated_by((quadrant + 1).bit_as_sign(1)), _is_huge(a), "cos", x)


def tan(x: Float) -> Float:
    a = abs(x)
    quadrant, sine, cosine = _sine_and_cosine(a, compensated=True)
    odd = quadrant.bit_as_sign(0)
    result = sine.unless(odd.has_sign(), cosine) / cosine.unless(odd.has_sign(), sine)
    return libm.patch(result.negated_by(odd ^ x.bits()), _is_huge(a), "tan", x)
