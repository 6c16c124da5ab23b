"""Functions of floats, with NumPy's special values.

The engines have few of them, above all in float64, so the rest are written with those few.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.backends.onnx.ops import cast, maximum, minimum, select, where
from anfjit.backends.onnx.tensors import (
    BOOL,
    F32,
    Tensor,
    binary,
    current,
    equal,
    known,
    lift,
    refuse,
    unary,
)

INF, NAN, LN2 = math.inf, math.nan, math.log(2)


def _operator(name: str, fold: Any = None) -> Callable[[Tensor], Tensor]:
    return lambda x: unary(name, x, fold)


sqrt, log = _operator("Sqrt", np.sqrt), _operator("Log", np.log)
sin, cos = _operator("Sin", np.sin), _operator("Cos", np.cos)
floor, ceil = _operator("Floor", np.floor), _operator("Ceil", np.ceil)


def isnan(x: Tensor) -> Tensor:
    return unary("IsNaN", x, np.isnan, BOOL)


def isinf(x: Tensor) -> Tensor:
    return equal(abs(x), INF)


def isfinite(x: Tensor) -> Tensor:
    return abs(x) < INF


def signbit(x: Tensor) -> Tensor:
    """ONNX cannot see the sign of a NaN."""
    return (x < 0) | (1 / x < 0)


def copysign(a: Any, b: Tensor) -> Tensor:
    return abs(lift(a, b)) * where(signbit(b), lift(-1, b), 1)


def _keeping_nan(result: Tensor, *operands: Tensor) -> Tensor:
    for x in () if current().target.is_ieee else operands:
        result = where(isnan(x), NAN, result) if known(isnan(x)) is not False else result
    return result


def _add(a: Tensor, b: Tensor) -> Tensor:
    """Optimisers drop an addition of zero, which is there to turn -0.0 into 0.0."""
    for zero, x in (a, b), (b, a):
        if known(zero) == 0 and not np.signbit(zero.data):
            return where(equal(x, 0), 0, x)
    return a + b


def exp(x: Tensor) -> Tensor:
    return _keeping_nan(unary("Exp", x, np.exp), x)


def _power(a: Any, b: Any) -> Tensor:
    return binary("Pow", a, b, np.power)


def power(a: Tensor, b: Tensor) -> Tensor:
    return a * a if known(b) == 2 else _power(a, b)


def _fmod(a: Tensor, b: Tensor) -> Tensor:
    if not current().target.is_ieee and (a.data is None or b.data is None):
        refuse("compute the remainder of floats exactly")
    return binary("Mod", a, b, np.fmod, fmod=1)


def _divmod(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    rest = _fmod(a, b)
    is_over = ~equal(rest, 0) & ((b < 0) ^ (rest < 0))
    near = (a - rest) / b - cast(is_over, a.dtype)
    whole = floor(near) + cast(near - floor(near) > 0.5, a.dtype)
    quotient = select(equal(b, 0), a / b, select(equal(near, 0), copysign(0, a / b), whole))
    return quotient, select(equal(rest, 0), copysign(0, b), where(is_over, rest + b, rest))


def _expm1(x: Tensor) -> Tensor:
    """The errors of `u - 1` and of `log(u)` cancel."""
    u = exp(x)
    general = where(abs(x) > 0.7, u - 1, (u - 1) * (x / log(u)))
    return select(equal(u, 1), x, general)


def _log1p(x: Tensor) -> Tensor:
    u = x + 1
    return select(equal(u, 1) | equal(u, INF), x, log(u) * (x / (u - 1)))


def _logarithm(base: int) -> Callable[[Tensor], Tensor]:
    def function(x: Tensor) -> Tensor:
        near = log(x) / math.log(base)
        whole = unary("Round", near, np.rint)
        return where(equal(_power(base, whole), x) & (x > 1e-37), whole, near)

    return function


def _cbrt(x: Tensor) -> Tensor:
    near = _power(abs(x), 1 / 3)
    better = near - (near - abs(x) / (near * near)) / 3
    return copysign(where(isnan(better), near, better), x)


def _half_exp(x: Tensor) -> Tensor:
    """Of |x|, without overflowing before the result does."""
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root


def _sinh(x: Tensor) -> Tensor:
    grown = _expm1(abs(x))
    return copysign(where(abs(x) > 20, _half_exp(x), (grown + grown / (grown + 1)) * 0.5), x)


def _cosh(x: Tensor) -> Tensor:
    grown = exp(abs(x))
    return where(abs(x) > 20, _half_exp(x), (grown + 1 / grown) * 0.5)


def _arctan2(a: Tensor, b: Tensor) -> Tensor:
    is_steep = abs(a) > abs(b)
    small, large = where(is_steep, abs(b), abs(a)), where(is_steep, abs(a), abs(b))
    ratio = where(equal(small, large), cast(large > 0, a.dtype), small / large)
    angle = cast(unary("Atan", cast(ratio, F32), np.arctan), a.dtype)
    if a.dtype != F32:  # what is left of the angle is so small that it equals its tangent
        angle += (ratio * cos(angle) - sin(angle)) / (cos(angle) + ratio * sin(angle))
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return copysign(where(signbit(b), math.pi - angle, angle), a)


def _cosine_of(sine: Tensor) -> Tensor:
    return sqrt((1 - sine) * (sine + 1))


def _arcsinh(x: Tensor) -> Tensor:
    near = _log1p(abs(x) + x * x / (sqrt(x * x + 1) + 1))
    return copysign(where(abs(x) > 1e9, log(abs(x)) + LN2, near), x)


def _arccosh(x: Tensor) -> Tensor:
    near = _log1p(x - 1 + sqrt((x - 1) * (x + 1)))
    return where(x < 1, NAN, where(x > 1e9, log(x) + LN2, near))


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    small, large = minimum(abs(a), abs(b)), maximum(abs(a), abs(b))
    general = where(equal(large, 0), 0, large * sqrt((small / large) * (small / large) + 1))
    return where(isinf(a) | isinf(b), INF, where(isnan(a) | isnan(b), NAN, general))


def _direction_cosine(a: Tensor, b: Tensor) -> Tensor:
    small, large = minimum(abs(a), abs(b)), maximum(abs(a), abs(b))
    ratio = where(equal(small, large), 1, small / large)
    size = where(abs(a) < abs(b), ratio, 1) / sqrt(ratio * ratio + 1)
    return where(isnan(a) | isnan(b), NAN, where(equal(large, 0), 0, copysign(size, a)))


def _log_of_sum(factor: float) -> Callable[[Tensor, Tensor], Tensor]:
    def function(a: Tensor, b: Tensor) -> Tensor:
        gap = where(equal(a, b), 0, -abs(a - b))
        return where(a > b, a, b) + _log1p(exp(gap * factor)) / factor

    return function


def _erf(x: Tensor) -> Tensor:
    if x.dtype != F32:
        refuse("compute `erf` in float64")
    return unary("Erf", x)


# By the name of the primitive.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": _add,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "scale": lambda a, b: where(equal(a, 0) | equal(b, 0), 0, a * b),
    "divide": lambda a, b: a / b,
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "remainder": lambda a, b: _divmod(a, b)[1],
    "fmod": _fmod,
    "power": power,
    "float_power": power,
    "negative": lambda x: -x,
    "absolute": abs,
    "fabs": abs,
    "sign": lambda x: where(isnan(x), NAN, cast(x > 0, x.dtype) - cast(x < 0, x.dtype)),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sqrt": sqrt,
    "cbrt": _cbrt,
    "copysign": copysign,
    "signbit": signbit,
    "deg2rad": lambda x: x * (lift(math.pi, x) / 180),
    "rad2deg": lambda x: x * (180 / lift(math.pi, x)),
    "floor": floor,
    "ceil": ceil,
    "trunc": lambda x: copysign(floor(abs(x)), x),
    "rint": _operator("Round", np.rint),
    "maximum": lambda a, b: _keeping_nan(maximum(a, b), a, b),
    "minimum": lambda a, b: _keeping_nan(minimum(a, b), a, b),
    "fmax": lambda a, b: select((b <= a) | isnan(b), a, b),
    "fmin": lambda a, b: select((a <= b) | isnan(b), a, b),
    "exp": exp,
    "exp2": lambda x: _power(2, x),
    "expm1": _expm1,
    "log": log,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": _log1p,
    "sin": sin,
    "cos": cos,
    "tan": lambda x: sin(x) / cos(x),
    "arcsin": lambda x: _arctan2(x, _cosine_of(x)),
    "arccos": lambda x: _arctan2(_cosine_of(x), x),
    "arctan": lambda x: _arctan2(x, lift(1, x)),
    "arctan2": _arctan2,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _operator("Tanh", np.tanh),
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": lambda x: copysign(_log1p(abs(x) * 2 / (1 - abs(x))) * 0.5, x),
    "hypot": _hypot,
    "logaddexp": _log_of_sum(1.0),
    "logaddexp2": _log_of_sum(LN2),
    "heaviside": lambda x, h: where(isnan(x), NAN, select(equal(x, 0), h, cast(x > 0, x.dtype))),
    "erf": _erf,
    "sigmoid": lambda x: 1 / (exp(-x) + 1),
    "sigmoid_slope": lambda x: (decay := exp(-abs(x))) / ((decay + 1) * (decay + 1)),
    "tanh_slope": lambda x, y: exp(abs(x) * -2) * (abs(y) + 1) * (abs(y) + 1),
    "direction_cosine": _direction_cosine,
    "isnan": isnan,
    "isinf": isinf,
    "isfinite": isfinite,
}
