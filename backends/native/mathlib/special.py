"""SciPy's `erfc`, `ndtr` and `gammaln`, in double precision.

SciPy's own results are up to thousands of ULP from the true ones, in the tails and near the zeros
of `gammaln`. To stay within 4 ULP of them, these use the approximations that SciPy does, which are
those of Moshier's Cephes library, and round each step where it does.
"""

import math
from collections.abc import Sequence

from anfjit.backends.native.mathlib import libm
from anfjit.backends.native.mathlib.exponential import exp
from anfjit.backends.native.mathlib.logarithm import log
from anfjit.backends.native.mathlib.trigonometric import sin
from anfjit.backends.native.mathlib.vectors import Float

# Numerators and denominators, with the highest power first.
# fmt: off
_ERF = (  # erf(x) / x, in x**2, up to 1
    (9.60497373987051638749, 90.0260197203842689217, 2232.00534594684319226,
     7003.32514112805075473, 55592.3013010394962768),
    (1.0, 33.5617141647503099647, 521.357949780152682795, 4594.32382970980127987,
     22629.000061389095, 49267.3942608635921086),
)
_TAIL = (  # erfc(x) exp(x**2), from 1 to 8
    (2.46196981473530512524e-10, 0.564189564831068821977, 7.46321056442269912687,
     48.6371970985681366614, 196.520832956077098242, 526.445194995477358631,
     934.528527171957607540, 1027.55188689515710272, 557.535335369399327526),
    (1.0, 13.2281951154744992508, 86.7072140885989742329, 354.937778887819891062,
     975.708501743205489753, 1823.90916687909736289, 2246.33760818710981792,
     1656.66309194161350182, 557.535340817727675546),
)
_FAR_TAIL = (  # the same, from 8 on
    (0.564189583547755073984, 1.27536670759978104416, 5.01905042251180477414,
     6.16021097993053585195, 7.40974269950448939160, 2.97886665372100240670),
    (1.0, 2.26052863220117276590, 9.39603524938001434673, 12.0489539808096656605,
     17.0814450747565897222, 9.60896809063285878198, 3.36907645100081516050),
)
_GAMMALN = (  # gammaln(2 + t) / t, up to 1
    (-1378.25152569120859100, -38801.6315134637840924, -331612.992738871184744,
     -1162370.97492762307383, -1721737.00820839662146, -853555.664245765465627),
    (1.0, -351.815701436523470549, -17064.2106651881159223, -220528.590553854454839,
     -1139334.44367982507207, -2532523.07177582951285, -2018891.41433532773231),
)
_STIRLING = (  # x times what Stirling's formula leaves, in 1 / x**2
    8.11614167470508450300e-4, -5.95061904284301438324e-4, 7.93650340457716943945e-4,
    -2.77777777730099687205e-3, 8.33333333333331927722e-2,
)
# fmt: on
_LARGEST_EXPONENT = 709.782712893383996732
_STIRLING_FROM, _REFLECTED_BELOW, _OVERFLOWS_ABOVE = 13, -34, 2.556348e305


def _horner(x: Float, coefficients: Sequence[float]) -> Float:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def _erfc_of_magnitude(size: Float) -> Float:
    square, is_near = size * size, size < 1.0
    decay = exp(-square)

    def tail(fit: Sequence[Sequence[float]]) -> tuple[Float, Float]:
        return decay * _horner(size, fit[0]), _horner(size, fit[1])

    def far_tail() -> Float:
        above, below = tail(_FAR_TAIL)
        return (above / below).unless(square > _LARGEST_EXPONENT, 0.0)

    above, below = tail(_TAIL)
    above = above.unless(is_near, size * _horner(square, _ERF[0]))
    ratio = above / below.unless(is_near, _horner(square, _ERF[1]))
    return ratio.unless(is_near, 1.0 - ratio).unless_lazily(~(size < 8.0), far_tail)


def erfc(x: Float) -> Float:
    right = _erfc_of_magnitude(abs(x))
    return right.unless(x < 0.0, 2.0 - right)


def ndtr(x: Float) -> Float:
    left = _erfc_of_magnitude(abs(x * math.sqrt(0.5))) * 0.5
    return left.unless(x > 0.0, 1.0 - left)


def _stirling(x: Float, logarithm: Float) -> Float:
    leading = (x - 0.5) * logarithm - x + 0.91893853320467274178  # log(2 pi) / 2
    total = leading + _horner(1.0 / (x * x), _STIRLING) / x
    return total.unless(x > _OVERFLOWS_ABOVE, math.inf)


def _stepped_up(x: Float, steps: int) -> tuple[Float, Float]:
    """Return gamma(x) / gamma(x + n), and n, which is the least that takes x to 2."""
    factor, shift = x.like(1.0), x.like(0.0)
    for step in range(steps):
        is_low = x + step < 2.0
        factor, shift = factor.unless(is_low, factor / (x + step)), shift.unless(is_low, step + 1)
    return factor, shift


def _near_two(x: Float, shift: Float) -> Float:
    """Return gammaln(x + shift), for a sum from 2 to 3."""
    t = x + (shift - 2.0)
    return (t * _horner(t, _GAMMALN[0]) / _horner(t, _GAMMALN[1])).unless((x + shift).equals(2), 0)


def _by_steps(x: Float, steps: int) -> Float:
    factor, shift = _stepped_up(x, steps)
    return libm.patch(x, x < 0.0, "log", abs(factor)) + _near_two(x, shift)


def _by_reflection(x: Float) -> Float:
    size, offset = -x, abs(x - x.rint())
    total = math.log(math.pi) - log(size * sin(offset * math.pi)) - _stirling(size, log(size))
    return total.unless(offset.equals(0.0), math.inf).unless(size.equals(math.inf), x)


def _of_negative(x: Float) -> Float:
    is_far = x < _REFLECTED_BELOW
    result = x.unless_lazily(is_far, lambda: _by_reflection(x))
    needs_many = (x < -8.0) & ~is_far
    result = result.unless_lazily(needs_many, lambda: _by_steps(x, 2 - _REFLECTED_BELOW))
    return result.unless_lazily(~(x < -8.0), lambda: _by_steps(x, 10))


def gammaln(x: Float) -> Float:
    factor, shift = _stepped_up(x, 2)
    for step in range(1, _STIRLING_FROM - 2):
        is_high = ~(x < step + 2.0)
        factor, shift = factor.unless(is_high, factor * (x - step)), shift.unless(is_high, -step)
    is_large = ~(x < _STIRLING_FROM)
    operand = abs(factor).unless(is_large, x)
    # A negative logarithm cancels against the rest, so only the very bits of SciPy's will do.
    logarithm = libm.patch(log(operand), operand < 1.0, "log", operand)
    result = (logarithm + _near_two(x, shift)).unless(is_large, _stirling(x, logarithm))
    return result.unless_lazily(x < 0.0, lambda: _of_negative(x))
