"""Functions of single elements that are not ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    dtype_of,
    is_constant,
    is_python_number,
    kind,
    unrolled,
    unsupported,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    deliver,
    function_and_method,
    inexact,
    operand,
    unwrapped,
)
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import expands, implements, linearizes


@expands(np.real)
def _real(val: Any) -> Any:
    return operand(val).real


@expands(np.imag)
def _imag(val: Any) -> Any:
    return operand(val).imag


@implements(np.ndarray.conj, np.ndarray.conjugate, np.generic.conj, np.generic.conjugate)
def conjugated(a: Any) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a


@implements(np.real_if_close)
def _real_if_close(a: Any, tol: Any = 100) -> Any:
    a = np.asarray(a)
    if a.dtype.kind != "c":
        return a
    limit = np.finfo(a.dtype).eps * tol if tol > 1 else tol
    return a.real if np.all(np.abs(a.imag) < limit) else a


@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    z = np.asarray(z)
    radians = np.arctan2(prim.imag(z), prim.real(z)) if z.dtype.kind == "c" else np.arctan2(0, z)
    return radians * (180 / np.pi) if deg else radians


def _rounded(x: Any, decimals: int) -> Any:
    if is_constant(decimals) and decimals == 0:
        return np.rint(x)
    factor = 1.0
    for _ in range(min(abs(decimals), 309)):
        factor *= 10.0
    return np.rint(x * factor) / factor if decimals >= 0 else np.rint(x / factor) * factor


@implements(np.around)
@function_and_method("round")
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = np.asarray(a), as_index(decimals)
    if a.dtype.kind == "b":
        unsupported("`round` of booleans")
    if a.dtype.kind == "c":
        parts = _rounded(prim.real(a), decimals), _rounded(prim.imag(a), decimals)
        return deliver(prim.from_parts(*parts), out)
    if a.dtype.kind == "f":
        return deliver(_rounded(a, decimals), out)
    if out is None and a.ndim > 0 and not versions.round_copies() and decimals >= 0:
        return a
    return deliver(+a if decimals >= 0 else cast(_rounded(a, decimals), a.dtype), out)


@implements(np.fix)
def _fix(x: Any) -> Any:
    return np.trunc(x)


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    angle = np.pi * np.asarray(x)
    if angle.dtype == np.float16 and not versions.sinc_of_halves_is_whole():
        return np.sin(angle) / angle
    return prim.where(angle == 0, 1, np.sin(angle) / angle)


@linearizes(_sinc)
def _sinc_rule(result: Any, operands: Any, changes: Any) -> Any:
    """Near zero the derivatives of the quotient cancel, and those of its series do not."""
    angle = np.pi * np.asarray(changes[0])
    square, series = angle * angle, 1.0
    for k in unrolled(10, 0, -1):
        series = 1 - square * series * (1 / (2 * k * (2 * k + 1)))
    return prim.where(np.abs(angle) < 1, series, np.sin(angle) / angle)


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    most = np.finfo(x.dtype).max
    above = most if posinf is None else cast(operand(posinf), x.dtype)
    below = -most if neginf is None else cast(operand(neginf), x.dtype)
    bounded = prim.where(x == np.inf, above, prim.where(x == -np.inf, below, x))
    return prim.where(np.isnan(x), cast(operand(nan), x.dtype), bounded)


@implements(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = np.asarray(x)
    if x.dtype.kind not in "fc":
        return unwrapped(np.copy(x) if copy else x)
    if x.dtype.kind == "f":
        result = _finite(x, nan, posinf, neginf)
    else:
        real, imag = prim.real(x), prim.imag(x)
        result = prim.from_parts(
            _finite(real, nan, posinf, neginf), _finite(imag, nan, posinf, neginf)
        )
    return result if copy else unwrapped(deliver(result, x))


def _is_signed_infinity(x: Any, infinity: float) -> Any:
    if _iscomplexobj(x):
        raise TypeError("the sign of a complex infinity is ambiguous")
    return np.equal(x, infinity)


@implements(np.isposinf)
def _isposinf(x: Any) -> Any:
    return _is_signed_infinity(x, np.inf)


@implements(np.isneginf)
def _isneginf(x: Any) -> Any:
    return _is_signed_infinity(x, -np.inf)


@expands(np.iscomplexobj)
def _iscomplexobj(x: Any) -> Any:
    return dtype_of(operand(x)).kind == "c"


@expands(np.isrealobj)
def _isrealobj(x: Any) -> Any:
    return not _iscomplexobj(x)


@implements(np.iscomplex)
def _iscomplex(x: Any) -> Any:
    a = np.asarray(x)
    return a.imag != 0 if a.dtype.kind == "c" else np.zeros(a.shape, bool)[()]


@implements(np.isreal)
def _isreal(x: Any) -> Any:
    return operand(x).imag == 0


@expands(np.isscalar)
def _isscalar(element: Any) -> Any:
    if kind(element) in (Kind.NUMBER, Kind.ARRAY):
        return kind(element) == Kind.NUMBER
    return type(element) in (str, bytes) or isinstance(element, (np.generic, numbers.Number))


@expands(np.isfortran)
def _isfortran(a: Any) -> Any:
    return prim.is_c_contiguous(a.T) and not prim.is_c_contiguous(a)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    x, y = operand(a), b * 1.0 if is_python_number(b) else inexact(b)
    close = np.less_equal(abs(x - y), operand(atol) + operand(rtol) * abs(y)) & np.isfinite(y)
    return close | np.equal(x, y) | (np.isnan(x) & np.isnan(y) & bool(equal_nan))


@implements(np.allclose)
def _allclose(
    a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> bool:
    return bool(_isclose(a, b, rtol, atol, equal_nan).all())


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = np.asarray(a1), np.asarray(a2)
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))).all())


@implements(np.array_equiv)
def _array_equiv(a1: Any, a2: Any) -> bool:
    a, b = np.asarray(a1), np.asarray(a2)
    for axis in unrolled(-min(a.ndim, b.ndim), 0):
        if a.shape[axis] != b.shape[axis] and a.shape[axis] != 1 and b.shape[axis] != 1:
            return False
    return bool((a == b).all())
