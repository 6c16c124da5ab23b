"""NumPy's reductions and running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.arrays.creation import cast
from anfjit.passes.library.arrays.manipulation import flat
from anfjit.passes.library.arrays.ufuncs import accumulate, reduce
from anfjit.passes.library.meta import all_axes, dtype_of, one_axis, unsupported, with_new_axes
from anfjit.passes.library.registry import compile_time, implements


def _both(name: str) -> Any:
    """Implement the function and the method of one name."""
    return implements(getattr(np, name), getattr(np.ndarray, name), getattr(np.generic, name))


@_both("sum")
def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.add, a, axis, dtype, keepdims=keepdims)


@_both("prod")
def _prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.multiply, a, axis, dtype, keepdims=keepdims)


@implements(np.amax)
@_both("max")
def _max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.maximum, a, axis, keepdims=keepdims)


@implements(np.amin)
@_both("min")
def _min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.minimum, a, axis, keepdims=keepdims)


@_both("any")
def _any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.logical_or, a, axis, bool, keepdims=keepdims)


@_both("all")
def _all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.logical_and, a, axis, bool, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _max(a, axis, keepdims=keepdims) - _min(a, axis, keepdims=keepdims)


def _count(a: Any, axis: Any) -> Any:
    count = 1
    for own in all_axes(axis, a.ndim):
        count = count * a.shape[own]
    return count


@compile_time
def _mean_dtype(source: np.dtype[Any], wanted: Any) -> np.dtype[Any]:
    return np.dtype(wanted or (float if source.kind in "biu" else source))


@_both("mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    dtype = _mean_dtype(a.dtype, dtype)
    return cast(total(a, axis, dtype, keepdims=keepdims) / _count(a, axis), dtype)


@_both("var")
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    squares = squared_magnitude(a - mean(a, axis, keepdims=True))
    freedom = max(float(_count(a, axis) - ddof), 0.0)
    return total(squares, axis, keepdims=keepdims) / freedom


def squared_magnitude(x: Any) -> Any:
    if dtype_of(x).kind != "c":
        return x * x
    return prim.real(x) * prim.real(x) + prim.imag(x) * prim.imag(x)


@_both("std")
def _std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


def _first_extreme(ufunc: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """Two passes that both vectorise: find the extreme, then the first place that has it."""
    if axis is None and keepdims:
        unsupported("`keepdims` without an axis")
    a = flat(a) if axis is None else np.asarray(a)
    axis = 0 if axis is None else one_axis(axis, a.ndim)
    best = reduce(ufunc, a, axis, keepdims=True)
    places = prim.iota(a.shape[axis])[with_new_axes(_others(axis, a.ndim), a.ndim)]
    found = prim.where((a == best) | (a != a), places, a.shape[axis])
    return reduce(np.minimum, found, axis, keepdims=keepdims)


@compile_time
def _others(axis: int, ndim: int) -> tuple[int, ...]:
    return tuple(other for other in range(ndim) if other != axis)


@_both("argmax")
def _argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _first_extreme(np.maximum, a, axis, keepdims)


@_both("argmin")
def _argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _first_extreme(np.minimum, a, axis, keepdims)


def _running(ufunc: Any, a: Any, axis: Any, dtype: Any) -> Any:
    if axis is None:
        return accumulate(ufunc, flat(a), 0, dtype)
    return accumulate(ufunc, a, axis, dtype)


@_both("cumsum")
def _cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _running(np.add, a, axis, dtype)


@_both("cumprod")
def _cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _running(np.multiply, a, axis, dtype)
