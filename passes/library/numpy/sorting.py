"""Sorting and partitioning. NaNs go last, and equal keys keep their order in every `argsort`."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import dtype_of, one_axis, unsupported
from anfjit.passes.library.numpy.common import from_lanes, function_and_method, lanes
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.selection import as_indices
from anfjit.passes.library.registry import compile_time, implements

SHORT_RUN = 16  # up to this length, insertion is the fastest


def precedes(a: Any, b: Any) -> Any:
    """NumPy's order for sorting, in which a NaN is the largest."""
    if dtype_of(a).kind == "c":
        a_rank = 2 * np.isnan(a.real) + np.isnan(a.imag)
        b_rank = 2 * np.isnan(b.real) + np.isnan(b.imag)
        within = (a.real < b.real) | (~(a.real > b.real) & (a.imag < b.imag))
        return (a_rank < b_rank) | ((a_rank == b_rank) & within)
    return (a < b) | ((b != b) & (a == a)) if dtype_of(a).kind == "f" else a < b


def move_nans_last(x: Any) -> int:
    """Returns how many numbers come before them."""
    if x.dtype.kind != "f":
        return len(x)
    count = 0
    for place in range(len(x)):
        value = x[place]
        x[place] = x[count]
        x[count] = value
        count += int(value == value)
    return count


def quicksort(x: Any, length: int, first: int, last: int) -> None:
    """Give the places from `first` to `last` their sorted values. `x[:length]` has no NaN."""
    pending = np.empty((64, 3), np.int64)
    low, high, budget, waiting = 0, length, 4, 0
    while length >> (budget // 2 - 2):
        budget += 2
    while True:
        wanted = low <= last and high > first
        if wanted and high - low > SHORT_RUN and budget:
            left, right = _partition(x, low, high)
            budget -= 1
            # The longer side waits, so that no more than a logarithm of them do.
            if left - low < high - right:
                pending[waiting, 0], pending[waiting, 1], high = right, high, left
            else:
                pending[waiting, 0], pending[waiting, 1], low = low, left, right
            pending[waiting, 2] = budget
            waiting += 1
            continue
        if wanted and high - low > SHORT_RUN:
            _heapsort(x[low:high])
        elif wanted:
            for place in range(low + 1, high):
                value, hole = x[place], place
                while hole > low and value < x[hole - 1]:
                    x[hole] = x[hole - 1]
                    hole -= 1
                x[hole] = value
        if waiting == 0:
            return
        waiting -= 1
        low, high = int(pending[waiting, 0]), int(pending[waiting, 1])
        budget = int(pending[waiting, 2])


def _partition(x: Any, low: int, high: int) -> Any:
    """Returns the end of the smaller elements and the start of the rest. The loop has no branch."""
    quarter = (high - low) >> 2
    i, j, k = low + quarter, low + 2 * quarter, low + 3 * quarter
    chosen = i if (x[i] < x[j]) != (x[i] < x[k]) else k if (x[i] < x[j]) != (x[j] < x[k]) else j
    pivot = x[chosen]
    x[chosen] = x[low]
    # Nothing here is below the element before it. If the pivot equals that, its copies are done.
    repeated = low > 0 and bool(x[low - 1] == pivot)
    split = low + 1
    for place in range(low + 1, high):
        value = x[place]
        x[place] = x[split]
        x[split] = value
        split += int((value < pivot) | (repeated & (value == pivot)))
    x[low] = x[split - 1]
    x[split - 1] = pivot
    return low if repeated else split - 1, split


def _heapsort(x: Any) -> None:
    """Bounds the time on input that defeats the choice of pivots."""
    start, end = len(x) // 2, len(x)
    while end > 1:
        if start > 0:
            start -= 1
        else:
            end -= 1
            x[0], x[end] = x[end], x[0]
        parent = start
        while 2 * parent + 1 < end:
            child = 2 * parent + 1
            if child + 1 < end and x[child] < x[child + 1]:
                child += 1
            if x[parent] >= x[child]:
                break
            x[parent], x[child] = x[child], x[parent]
            parent = child


def stable_order(x: Any) -> Any:
    """A merge sort that moves the keys along with their places, to read memory in order."""
    length = len(x)
    keys, places = np.empty(2 * length, x.dtype), np.empty(2 * length, np.int64)
    for place in range(length):
        key, hole = x[place], place
        while hole % SHORT_RUN and precedes(key, keys[hole - 1]):
            keys[hole], places[hole] = keys[hole - 1], places[hole - 1]
            hole -= 1
        keys[hole], places[hole] = key, place
    width, source = SHORT_RUN, 0
    while width < length:
        target, end = length - source, source + length
        for start in range(source, end, 2 * width):
            middle, stop = min(start + width, end), min(start + 2 * width, end)
            left, right = start, middle
            for slot in range(start - source + target, stop - source + target):
                later = precedes(keys[min(right, stop - 1)], keys[left]) & (right < stop)
                step = int(later | (left >= middle))
                origin = left + step * (right - left)
                keys[slot], places[slot] = keys[origin], places[origin]
                left, right = left + 1 - step, right + step
        width, source = 2 * width, target
    return places[source : source + length]


@compile_time
def _is_stable(kind: Any, stable: Any) -> bool:
    np.sort(np.zeros(0), kind=kind, stable=stable)
    return bool(stable) or str(kind)[0] in "smSM"


def _sort_rows(rows: Any, stable: bool, first: int, last: int) -> None:
    for row in rows:
        # Among real numbers, only the signs of zeros show whether a sort was stable.
        if rows.dtype.kind == "c" or (stable and rows.dtype.kind == "f"):
            row[:] = row[stable_order(row)]
        else:
            quicksort(row, move_nans_last(row), first, last)


def _sorted(a: Any, axis: Any, stable: bool, kth: Any) -> Any:
    a = flat(a) if axis is None else np.asarray(a)
    axis = 0 if axis is None else one_axis(axis, a.ndim)
    if a.dtype == np.float16:  # which would be converted at each move
        return _sorted(a.astype(np.float32), axis, stable, kth).astype(np.float16)
    rows, outer = lanes(a, axis)
    first, last = (0, a.shape[axis]) if kth is None else _span(kth, a.shape[axis], a.size)
    _sort_rows(rows, stable, first, last)
    if a.ndim == 1:
        return rows[0]
    result = np.empty_like(a)
    result[...] = from_lanes(rows, outer, axis)
    return result


def _span(kth: Any, length: int, size: int) -> Any:
    places = flat(as_indices(kth))
    if size and ((places < -length) | (places >= length)).any():
        raise ValueError(f"kth is out of bounds ({length})")
    places = prim.where(places < 0, places + length, places)
    return int(places.min(initial=length)), int(places.max(initial=-1))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _sorted(a, axis, _is_stable(kind, stable), None)


@implements(np.ndarray.sort)
def _sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = sort(a, one_axis(axis, a.ndim), kind, stable=stable)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    return _sorted(a, axis, False, kth)


@implements(np.ndarray.partition)
def _partition_in_place(a: Any, kth: Any, axis: int = -1) -> None:
    a[...] = partition(a, kth, one_axis(axis, a.ndim))


@function_and_method("argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _is_stable(kind, stable)
    a = flat(a) if axis is None else np.atleast_1d(a)
    axis = 0 if axis is None else one_axis(axis, a.ndim)
    if a.ndim == 1:
        return np.copy(stable_order(a))
    rows, outer = lanes(a, axis)
    order = np.empty(rows.shape, np.int64)
    for row in range(len(rows)):
        order[row] = stable_order(rows[row])
    return np.ascontiguousarray(from_lanes(order, outer, axis))


@function_and_method("argpartition")
def _argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    order = argsort(a, axis)
    _span(kth, order.shape[0 if axis is None else axis], order.size)
    return order


@implements(np.lexsort)
def _lexsort(keys: Any, axis: int = -1) -> Any:
    if len(keys) == 0:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if np.ndim(keys[0]) == 0:
        unsupported("`lexsort` of numbers")
    order = argsort(keys[0], axis)
    for key in keys[1:]:
        if np.shape(key) != order.shape:
            raise ValueError("all keys need to be the same shape")
        arranged = np.take_along_axis(np.asarray(key), order, axis)
        order = np.take_along_axis(order, argsort(arranged, axis), axis)
    return order


@implements(np.sort_complex)
def _sort_complex(a: Any) -> Any:
    found = sort(a)
    small = found.dtype == np.complex64 or (found.dtype.kind in "iu" and found.itemsize <= 2)
    return found.astype(np.complex64 if small else np.complex128)
