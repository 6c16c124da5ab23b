"""Views that need strides of their own: broadcasts, windows, diagonals and other dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.prim.elementwise import supported
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import kind, one_axis, typeof, unrolled, unsupported
from anfjit.passes.library.numpy.common import (
    as_tuple,
    each,
    flag,
    function_and_method,
    other_axes,
    picked,
    replaced,
)
from anfjit.passes.library.numpy.creation import as_shape
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import compile_time, implements

MAX_ELEMENTS = 2**48  # kernels assume this of every array, even of one that takes no memory


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> Any:
    result: Any = ()
    for given in args:
        shape = as_shape(given)
        result = (1,) * max(len(shape) - len(result), 0) + result
        for axis in unrolled(len(shape)):
            place = axis + len(result) - len(shape)
            old, new = result[place], shape[axis]
            if new < 0 or (old != 1 and new != 1 and old != new):
                raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
            result = replaced(result, place, new if old == 1 else old)
    return result


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    array, shape = np.asarray(array), as_shape(shape)
    if array.ndim > len(shape) or broadcast_shapes(array.shape, shape) != shape:
        raise ValueError("the array cannot be broadcast to the requested shape")
    return _stretched(array, shape, False)


def _check_size(shape: Any) -> None:
    size = 1.0
    for extent in shape:
        size *= max(extent, 1)
    if size > MAX_ELEMENTS:
        raise ValueError("the requested shape is too large")


def _stretched(array: Any, shape: Any, may_write: bool) -> Any:
    _check_size(shape)
    strides: Any = (0,) * (len(shape) - array.ndim)
    for axis in unrolled(array.ndim):
        strides += (0 if array.shape[axis] == 1 else prim.stride(array, axis),)
    return prim.restride(array, array.dtype, may_write, 0, *shape, *strides)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> Any:
    arrays = each(np.asarray, args)
    return each(_with_shape, arrays, broadcast_shapes(*each(np.shape, arrays)))


def _with_shape(array: Any, shape: Any) -> Any:
    return array if array.shape == shape else _stretched(array, shape, True)


def _reach(shape: Any, strides: Any) -> Any:
    """The least and the greatest offset of an element."""
    low, high = 0, 0
    for axis in unrolled(len(shape)):
        span = (shape[axis] - 1) * strides[axis]
        low, high = low + min(span, 0), high + max(span, 0)
    return low, high


@implements(as_strided)
def _as_strided(x: Any, shape: Any = None, strides: Any = None, *, writeable: bool = True) -> Any:
    x = np.asarray(x)
    if strides is None:
        unsupported("`as_strided` without strides")
    shape, strides = x.shape if shape is None else as_shape(shape), as_shape(strides)
    if len(shape) != len(strides) or min(shape + (0,)) < 0:
        raise ValueError("each axis needs a stride, and an extent that is not negative")
    _check_size(shape)
    (low, high), (least, most) = _reach(shape, strides), _reach(x.shape, x.strides)
    is_stray = x.size == 0 or low < least or high > most
    for stride in strides:
        is_stray = is_stray or stride % x.dtype.alignment != 0
    if is_stray and 0 not in shape:
        raise LeavesNativeRange("the view of `as_strided` is unaligned, or reaches outside `x`")
    return prim.restride(x, x.dtype, flag(writeable), 0, *shape, *strides)


@implements(sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, window = np.asarray(x), as_shape(window_shape)
    axes = unrolled(x.ndim) if axis is None else each(one_axis, as_tuple(axis), x.ndim)
    if len(axes) != len(window):
        raise ValueError("window_shape must have one extent for each axis")
    shape = x.shape
    for place in unrolled(len(axes)):
        own = axes[place]
        if window[place] < 0 or window[place] > shape[own]:
            raise ValueError("a window cannot be negative, or larger than the array")
        shape = replaced(shape, own, shape[own] - window[place] + 1)
    return prim.restride(
        x, x.dtype, False, 0, *shape, *window, *x.strides, *picked(x.strides, axes)
    )


@function_and_method("diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return diagonal_view(np.asarray(a), as_index(offset), axis1, axis2, False)


def diagonal_view(a: Any, offset: int, axis1: int, axis2: int, may_write: bool) -> Any:
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    down, across = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    if down == across:
        raise ValueError("axis1 and axis2 cannot be the same")
    row, column, kept = max(-offset, 0), max(offset, 0), other_axes((down, across), a.ndim)
    length = max(min(a.shape[down] - row, a.shape[across] - column), 0)
    steps = a.strides
    start = row * steps[down] + column * steps[across] if length else 0
    strides = picked(steps, kept) + (steps[down] + steps[across],)
    return prim.restride(a, a.dtype, may_write, start, *picked(a.shape, kept), length, *strides)


@compile_time
def _view_dtype(given: Any) -> np.dtype[Any]:
    return supported(np.dtype(given))


@implements(np.ndarray.view)
def _view(a: Any, dtype: Any = None) -> Any:
    if not typeof(a).dtype.isnative:
        unsupported("`view` of an array whose bytes are swapped")
    if kind(dtype) == Kind.NONE or _view_dtype(dtype) == a.dtype:
        return a[...]
    target = _view_dtype(dtype)
    if target.kind == "b":
        unsupported("a view as booleans")
    if target.itemsize == a.itemsize:
        return prim.restride(a, target, True, 0, *a.shape, *a.strides)
    if a.ndim == 0 or (a.shape[-1] != 1 and a.size != 0 and a.strides[-1] != a.itemsize):
        raise ValueError("to change to a dtype of another size, the last axis must be contiguous")
    length = a.shape[-1] * a.itemsize
    if length % target.itemsize:
        raise ValueError("the size of the new dtype must divide that of the last axis")
    shape = a.shape[:-1] + (length // target.itemsize,)
    return prim.restride(a, target, True, 0, *shape, *a.strides[:-1], target.itemsize)
