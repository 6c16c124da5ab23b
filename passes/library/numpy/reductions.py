"""NumPy's reductions and running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.abstract import Array
from anfjit.passes.library.meta import (
    all_axes,
    dtype_of,
    one_axis,
    typeof,
    unsupported,
    with_new_axes,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    accumulator,
    deliver,
    function_and_method,
    picked,
    product,
    replaced,
)
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.selection import spread_along
from anfjit.passes.library.numpy.ufunc_methods import accumulate, reduce
from anfjit.passes.library.registry import compile_time, implements


@function_and_method("sum")
def total(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.add, a, axis, dtype, out, keepdims, initial, where)


@function_and_method("prod")
def _prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.multiply, a, axis, dtype, out, keepdims, initial, where)


@implements(np.amax)
@function_and_method("max")
def _max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.maximum, a, axis, None, out, keepdims, initial, where)


@implements(np.amin)
@function_and_method("min")
def _min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.minimum, a, axis, None, out, keepdims, initial, where)


@function_and_method("any")
def _any(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    return reduce(np.logical_or, a, axis, bool, out, keepdims, None, where)


@function_and_method("all")
def _all(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    return reduce(np.logical_and, a, axis, bool, out, keepdims, None, where)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return deliver(_max(a, axis, out, keepdims) - _min(a, axis, None, keepdims), out)


def _count(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        count = product(picked(a.shape, all_axes(axis, a.ndim)))
        return np.int64(count) if a.dtype == np.float16 else count  # which could not hold it
    return total(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)


@compile_time
def _mean_dtype(source: np.dtype[Any], wanted: Any) -> np.dtype[Any]:
    return np.dtype(wanted or (float if source.kind in "biu" else source))


@function_and_method("mean")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a = np.asarray(a)
    working = accumulator(_mean_dtype(a.dtype, None)) if dtype is None else dtype
    dtype = _mean_dtype(a.dtype, dtype)
    sums = total(a, axis, working, None, keepdims, None, where)
    return deliver(cast(sums / _count(a, axis, keepdims, where), dtype), out)


@function_and_method("var")
def _var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a = np.asarray(a)
    if _mean_dtype(a.dtype, dtype).kind not in "fc":
        unsupported("a variance in an integer dtype")
    squares = squared_magnitude(a - mean(a, axis, dtype, None, True, where=where))
    freedom = _count(a, axis, keepdims, where) - ddof
    freedom = max(float(freedom), 0.0) if where is True else np.maximum(freedom, 0)
    sums = total(squares, axis, dtype, None, keepdims, None, where)
    return deliver(cast(sums / freedom, dtype_of(sums)), out)


def squared_magnitude(x: Any) -> Any:
    if dtype_of(x).kind != "c":
        return x * x
    return prim.real(x) * prim.real(x) + prim.imag(x) * prim.imag(x)


@function_and_method("std")
def _std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return deliver(np.sqrt(_var(a, axis, dtype, None, ddof, keepdims, where=where)), out)


@compile_time
def _is_long_line(array: Array, axis: int) -> bool:
    """Whether a search along the axis reads memory in order, and may gain by stopping early."""
    length, least = array.shape[axis], 64 if array.dtype.kind == "b" else 2048
    if not isinstance(length, int):
        return array.ndim == 1 or (array.dtype.kind == "b" and array.order[-1] == axis)
    return array.order[-1] == axis and length >= least


def _first_extreme(ufunc: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """Two passes that both vectorise: find the extreme, then the first place that has it."""
    if axis is None and keepdims and np.ndim(a):
        return np.full((1,) * np.ndim(a), _first_extreme(ufunc, a, None, False))
    a = flat(a) if axis is None else np.asarray(a)
    keepdims, axis = keepdims and axis is not None, 0 if axis is None else one_axis(axis, a.ndim)
    length, is_long = a.shape[axis], _is_long_line(typeof(a), axis)
    if is_long and a.dtype.kind == "b":
        if length == 0:
            raise ValueError("attempt to get the place of an extreme of an empty sequence")
        first = prim.first_true(a if ufunc is np.maximum else ~a, axis)
        first = prim.where(first == length, 0, first)
    else:
        found = (a == reduce(ufunc, a, axis, keepdims=True)) | (a != a)
        if is_long:
            first = prim.first_true(found, axis)
        else:
            places = spread_along(prim.iota(length), axis, a.ndim)
            first = reduce(np.minimum, prim.where(found, places, length), axis)
    if keepdims:
        first = np.asarray(first)[with_new_axes((axis,), a.ndim)]
    return np.copy(first, "C") if first.ndim > 1 and not typeof(first).c_contiguous else first


@function_and_method("argmax")
def _argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return deliver(_first_extreme(np.maximum, a, axis, keepdims), out)


@function_and_method("argmin")
def _argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return deliver(_first_extreme(np.minimum, a, axis, keepdims), out)


def _running(ufunc: Any, a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    if axis is None:
        return accumulate(ufunc, flat(a), 0, dtype, out)
    return accumulate(ufunc, np.atleast_1d(a), axis, dtype, out)


@function_and_method("cumsum")
def _cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(np.add, a, axis, dtype, out)


@function_and_method("cumprod")
def _cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(np.multiply, a, axis, dtype, out)


def _cumulative(ufunc: Any, x: Any, axis: Any, dtype: Any, include_initial: bool) -> Any:
    if axis is None and np.ndim(x) > 1:
        raise ValueError("an array of more than one dimension needs an axis")
    result = _running(ufunc, x, axis, dtype, None)
    if not include_initial:
        return result
    own = 0 if axis is None else one_axis(axis, result.ndim)
    first = np.full_like(result, ufunc.identity, shape=replaced(result.shape, own, 1))
    return np.concatenate((first, result), own)


@implements(*versions.if_present("cumulative_sum"))
def _cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _cumulative(np.add, x, axis, dtype, include_initial)


@implements(*versions.if_present("cumulative_prod"))
def _cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _cumulative(np.multiply, x, axis, dtype, include_initial)
