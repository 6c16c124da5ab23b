"""The `math` module: the primitives on Python floats, with Python's exceptions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import kind, unsupported
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.python.containers import is_plain
from anfjit.passes.library.registry import expands


def real(x: Any) -> float:
    if kind(x) != Kind.NUMBER and is_plain(x):
        raise TypeError("must be a real number")
    if kind(x) not in (Kind.NUMBER, Kind.ARRAY):
        unsupported("a `math` function of {}", x)
    return float(x)


def _total(function: Any, primitive: Elementwise) -> None:
    @expands(function)
    def apply(x: Any, /) -> float:
        return float(primitive(real(x)))


def _partial(function: Any, primitive: Elementwise, low: float, high: float) -> None:
    """Defined on the closed interval from `low` to `high`."""

    @expands(function)
    def apply(x: Any, /) -> float:
        x = real(x)
        if (x < low) | (x > high):
            raise ValueError("math domain error")
        return float(primitive(x))


def _growing(function: Any, primitive: Elementwise) -> None:
    @expands(function)
    def apply(x: Any, /) -> float:
        x = real(x)
        result = primitive(x)
        if prim.isinf(result) & prim.isfinite(x):
            raise OverflowError("math range error")
        return float(result)


def _test(function: Any, primitive: Elementwise) -> None:
    @expands(function)
    def apply(x: Any, /) -> bool:
        return bool(primitive(real(x)))


def _rounding(function: Any, primitive: Elementwise) -> None:
    @expands(function)
    def apply(x: Any, /) -> int:
        if function is math.trunc and not isinstance(x, (int, float)):
            unsupported("`math.trunc` of {}", x)
        return int(x) if isinstance(x, int) else int(primitive(real(x)))


def _natural_log(x: Any) -> float:
    x = real(x)
    if x <= 0:
        raise ValueError("math domain error")
    return float(prim.log(x))


_LARGEST, _SMALLEST, _BELOW_ONE = math.nextafter(math.inf, 0), math.ulp(0), math.nextafter(1, 0)

_total(math.atan, prim.arctan)
_total(math.tanh, prim.tanh)
_total(math.asinh, prim.arcsinh)
_total(math.cbrt, prim.cbrt)
_total(math.fabs, prim.fabs)
_total(math.degrees, prim.rad2deg)
_total(math.radians, prim.deg2rad)
_partial(math.sqrt, prim.sqrt, 0.0, math.inf)
_partial(math.sin, prim.sin, -_LARGEST, _LARGEST)
_partial(math.cos, prim.cos, -_LARGEST, _LARGEST)
_partial(math.tan, prim.tan, -_LARGEST, _LARGEST)
_partial(math.asin, prim.arcsin, -1.0, 1.0)
_partial(math.acos, prim.arccos, -1.0, 1.0)
_partial(math.acosh, prim.arccosh, 1.0, math.inf)
_partial(math.atanh, prim.arctanh, -_BELOW_ONE, _BELOW_ONE)
_partial(math.log2, prim.log2, _SMALLEST, math.inf)
_partial(math.log10, prim.log10, _SMALLEST, math.inf)
_partial(math.log1p, prim.log1p, -_BELOW_ONE, math.inf)
_growing(math.exp, prim.exp)
_growing(math.exp2, prim.exp2)
_growing(math.expm1, prim.expm1)
_growing(math.sinh, prim.sinh)
_growing(math.cosh, prim.cosh)
_test(math.isnan, prim.isnan)
_test(math.isinf, prim.isinf)
_test(math.isfinite, prim.isfinite)
_rounding(math.floor, prim.floor)
_rounding(math.ceil, prim.ceil)
_rounding(math.trunc, prim.trunc)


@expands(math.log)
def _log(x: Any, base: Any = None, /) -> float:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


@expands(math.atan2)
def _atan2(y: Any, x: Any, /) -> float:
    return float(prim.arctan2(real(y), real(x)))


@expands(math.hypot)
def _hypot(*coordinates: Any) -> float:
    return length_of(each(real, coordinates))


def length_of(parts: Any) -> float:
    """Correctly rounded in all but the rarest cases, as CPython's is: by one step of Newton's."""
    if len(parts) < 2:
        return abs(parts[0]) if len(parts) else 0.0
    length = np.float64(parts[0])
    for x in parts[1:]:
        length = prim.hypot(length, x)
    rough = prim.stop_gradient(length)
    scale = prim.where(rough > 1e100, 2.0**-600, prim.where(rough < 1e-100, 2.0**600, 1.0))
    high, low = _exact_square(rough * scale)
    for x in parts:
        square, error = _exact_square(prim.stop_gradient(x) * scale)
        rest = high - square
        taken = high - rest
        high, low = rest, low - error + ((high - (rest + taken)) + (taken - square))
    step = (high + low) / (2 * (rough * scale))
    better = (rough * scale - step) / scale
    return float(length + prim.where(prim.isfinite(step), better - rough, 0.0))


def _exact_square(x: Any) -> Any:
    """The rounded square, and what that is short by."""
    spread = x * (2.0**27 + 1)
    head = spread - (spread - x)
    tail = x - head
    return x * x, ((head * head - x * x) + 2 * head * tail) + tail * tail


@expands(math.copysign)
def _copysign(x: Any, y: Any, /) -> float:
    return float(prim.copysign(real(x), real(y)))


@expands(math.pow)
def _pow(x: Any, y: Any, /) -> float:
    x, y = real(x), real(y)
    result = prim.float_power(x, y)
    if prim.isfinite(x) & prim.isfinite(y) & ~prim.isfinite(result):
        if x == 0 or prim.isnan(result):
            raise ValueError("math domain error")
        raise OverflowError("math range error")
    return float(result)
