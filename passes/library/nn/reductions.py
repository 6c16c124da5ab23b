"""Reductions, running totals, and the search for the largest."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import along, is_constant, one_axis, unrolled
from anfjit.passes.library.nn.arithmetic import cast
from anfjit.passes.library.nn.operands import extreme, for_axes, like, number, numbers
from anfjit.passes.library.numpy.common import picked, product


def _reduce(function: Any, x: Any, axes: Any, keepdims: int, noop_with_empty_axes: int) -> Any:
    x, axes = np.asarray(x), numbers(() if axes is None else axes)
    if not axes and not noop_with_empty_axes:
        axes = unrolled(x.ndim)
    return cast(for_axes(axes, x.ndim, function, x, bool(keepdims)), x.dtype)


def _sum(axes: Any, x: Any, keepdims: bool) -> Any:
    return np.sum(x, axes, x.dtype, keepdims=keepdims)


def _product(axes: Any, x: Any, keepdims: bool) -> Any:
    return np.prod(x, axes, x.dtype, keepdims=keepdims)


def _mean(axes: Any, x: Any, keepdims: bool) -> Any:
    count = product(picked(x.shape, axes))
    return _sum(axes, x, keepdims) / (like(count, x) if x.dtype.kind == "f" else np.int64(count))


def _is_never_empty(axes: Any, x: Any) -> bool:
    extents = picked(x.shape, axes)
    return is_constant(extents) and product(extents) > 0


def _max(axes: Any, x: Any, keepdims: bool) -> Any:
    if _is_never_empty(axes, x):
        return np.max(x, axes, keepdims=keepdims)
    return np.max(x, axes, keepdims=keepdims, initial=extreme(x.dtype, False))


def _min(axes: Any, x: Any, keepdims: bool) -> Any:
    if _is_never_empty(axes, x):
        return np.min(x, axes, keepdims=keepdims)
    return np.min(x, axes, keepdims=keepdims, initial=extreme(x.dtype, True))


def _log_sum_exp(axes: Any, x: Any, keepdims: bool) -> Any:
    x = x if x.dtype.kind == "f" else x.astype(np.float64)
    peak = _max(axes, x, True)
    peak = prim.where(np.isfinite(peak), peak, like(0, x))
    found = np.log(_sum(axes, np.asarray(np.exp(x - peak)), True)) + peak
    return found if keepdims else np.squeeze(found, axes)


def _root_of_sum(axes: Any, x: Any, keepdims: bool) -> Any:
    return np.sqrt(_sum(axes, x, keepdims))


def _log_of_sum(axes: Any, x: Any, keepdims: bool) -> Any:
    return np.log(_sum(axes, x, keepdims))


def reduce_sum(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return _reduce(_sum, x, axes, keepdims, noop_with_empty_axes)


def reduce_prod(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return _reduce(_product, x, axes, keepdims, noop_with_empty_axes)


def reduce_mean(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return _reduce(_mean, x, axes, keepdims, noop_with_empty_axes)


def reduce_max(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return _reduce(_max, x, axes, keepdims, noop_with_empty_axes)


def reduce_min(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return _reduce(_min, x, axes, keepdims, noop_with_empty_axes)


def reduce_l1(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return _reduce(_sum, np.absolute(x), axes, keepdims, noop_with_empty_axes)


def reduce_l2(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return _reduce(_root_of_sum, x * x, axes, keepdims, noop_with_empty_axes)


def reduce_sum_square(
    x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    return _reduce(_sum, x * x, axes, keepdims, noop_with_empty_axes)


def reduce_log_sum(
    x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    return _reduce(_log_of_sum, x, axes, keepdims, noop_with_empty_axes)


def reduce_log_sum_exp(
    x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    return _reduce(_log_sum_exp, x, axes, keepdims, noop_with_empty_axes)


def _search(function: Any, x: Any, axis: int, keepdims: int, from_end: int) -> Any:
    if from_end:
        return x.shape[axis] - 1 - function(np.flip(x, axis), axis, keepdims=bool(keepdims))
    return function(x, axis, keepdims=bool(keepdims))


def arg_max(x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    return _search(np.argmax, x, axis, keepdims, select_last_index)


def arg_min(x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    return _search(np.argmin, x, axis, keepdims, select_last_index)


def _running(axes: Any, ufunc: Any, start: int, x: Any, exclusive: int, reverse: int) -> Any:
    axis = axes[0]
    found = ufunc.accumulate(np.flip(x, axis) if reverse else x, axis, x.dtype)
    if exclusive:
        shifted = np.full(x.shape, start, x.dtype)
        shifted[along(axis) + (slice(1, None),)] = found[along(axis) + (slice(None, -1),)]
        found = shifted
    return np.flip(found, axis) if reverse else found


def cumulative_sum(x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    return for_axes((number(axis),), x.ndim, _running, np.add, 0, x, exclusive, reverse)


def cumulative_product(x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    return for_axes((number(axis),), x.ndim, _running, np.multiply, 1, x, exclusive, reverse)


def cumulative_log_sum_exp(x: Any, axis: int = 0) -> Any:
    found = np.copy(x)
    rows = np.moveaxis(found, axis, 0)
    for row in range(1, len(rows)):
        rows[row] = np.logaddexp(rows[row - 1], rows[row])
    return found


def top_k(x: Any, k: Any, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    """The values and their places. Of equal values the earlier comes first."""
    axis, k = one_axis(axis, x.ndim), number(k)
    if k < 0 or k > x.shape[axis]:
        raise ValueError("k must lie between 0 and the length of the axis")
    if largest:
        places = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, "stable"), axis)
    else:
        places = np.argsort(x, axis, "stable")
    places = np.copy(places[along(axis) + (slice(None, k),)], "C")
    return np.take_along_axis(x, places, axis), places


def unique(x: Any, axis: Any = None, sorted: int = 1) -> Any:
    """The values, where each first occurs, which of them each element is, and their counts."""
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    inverse = np.ravel(inverse)
    if sorted:
        return values, first, inverse, counts
    order = np.argsort(first)
    values = np.take(values, order, 0 if axis is None else axis)
    return values, first[order], np.argsort(order)[inverse], counts[order]
