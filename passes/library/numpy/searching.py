"""Finding elements: those that are not zero, those in a sorted array, and those in a set."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib._arraysetops_impl import UniqueAllResult, UniqueCountsResult, UniqueInverseResult

from anfjit.ir import prim
from anfjit.passes.library.meta import as_dtype, is_constant, one_axis, unsupported
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    common_dtype,
    flag,
    function_and_method,
    in_threads,
    unwrapped,
)
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.sorting import precedes
from anfjit.passes.library.registry import compile_time, implements

_BLOCK = 256  # values that are searched for together
_FEW_KNOWN = 8  # up to so many, a pass of comparisons for each is quicker than a search


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return prim.select_masked(prim.iota(np.size(a)), flat(a) != 0)


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    rest = flatnonzero(a)
    indices: Any = ()
    for extent in a.shape[:0:-1]:
        rest, indices = rest // extent, (rest % extent,) + indices
    return (rest,) + indices


@implements(np.argwhere)
def _argwhere(a: Any) -> Any:
    if np.ndim(a) == 0:
        return np.empty((int(bool(a)), 0), np.int64)
    return np.stack(nonzero(a)).T


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    # Narrow counts fit more lanes into a vector.
    is_narrow = a.itemsize < 8 and is_constant(a.size) and a.size < 2**31
    counts = np.sum(a != 0, axis, np.int32 if is_narrow else np.int64, keepdims=keepdims)
    if axis is None and not keepdims and versions.count_is_an_int():
        return int(counts)
    return cast(counts, as_dtype(np.int64))


def _is_beyond(value: Any, edge: Any, right: bool) -> Any:
    return ~precedes(value, edge) if right else precedes(edge, value)


def bisect(edges: Any, value: Any, right: bool) -> int:
    """The loop halves a length whatever it finds, which leaves no branch to mispredict."""
    low, length = 0, len(edges)
    while length > 0:
        half = length >> 1
        beyond = _is_beyond(value, edges[low + half], right)
        low, length = low + int(beyond) * (length - half), half
    return low


def bisect_each(edges: Any, values: Any, right: bool) -> Any:
    """`bisect` for a block of values at a time, whose loads can then overlap."""
    found = np.zeros(len(values), np.int64)
    for block in in_threads((len(values) + _BLOCK - 1) // _BLOCK):
        length = len(edges)
        while length > 0:
            half = length >> 1
            for place in range(block * _BLOCK, min(block * _BLOCK + _BLOCK, len(values))):
                beyond = _is_beyond(values[place], edges[found[place] + half], right)
                found[place] += int(beyond) * (length - half)
            length = half
    return found


@function_and_method("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted needs a vector, and the side 'left' or 'right'")
    if sorter is not None:
        order = np.asarray(sorter)
        if order.shape != a.shape or ((order < 0) | (order >= len(a))).any():
            raise ValueError("the sorter must hold one index for each element")
        a = a[order]
    dtype = common_dtype(a.dtype, v.dtype)
    edges, values = cast(a, dtype), cast(flat(v), dtype)
    is_worth_a_check = v.ndim > 0 and 8 * len(values) >= len(edges)
    if is_worth_a_check and _is_sorted(edges):
        found = bisect_each(edges, values, side == "right")
    else:
        found = np.empty(len(values), np.int64)
        _search_as_numpy(found, edges, values, side == "right")
    return unwrapped(prim.reshape(found, *v.shape))


def _is_sorted(edges: Any) -> bool:
    descents = 0
    for place in range(1, len(edges)):
        descents += int(precedes(edges[place], edges[place - 1]))
    return descents == 0


def _search_as_numpy(found: Any, edges: Any, values: Any, right: bool) -> None:
    """Among edges that are out of order, the result depends on which are probed."""
    low, high = 0, len(edges)
    for place in range(len(values)):
        value = values[place]
        if place > 0 and _is_beyond(value, values[place - 1], right):
            high = len(edges)
        else:
            low, high = 0, min(high + 1, len(edges))
        while low < high:
            middle = (low + high) >> 1
            beyond = int(_is_beyond(value, edges[middle], right))
            low, high = low + beyond * (middle + 1 - low), middle + beyond * (high - middle)
        found[place] = low


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins = np.asarray(bins)
    if np.iscomplexobj(x) or np.iscomplexobj(bins):
        raise TypeError("x and bins may not be complex")
    side = "left" if right else "right"
    if bins.ndim != 1:
        raise ValueError("bins must be a vector")
    if not versions.digitize_takes_nan() and len(bins) > 1 and (bins != bins).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    # The first step decides the direction, and one to or from a NaN counts as down.
    steps = np.flatnonzero(bins[1:] != bins[:1])
    rising = len(steps) == 0 or bool(bins[0] < bins[steps[0] + 1])
    if ((bins[1:] < bins[:-1]) if rising else (bins[1:] > bins[:-1])).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    if rising:
        return searchsorted(bins, x, side)
    return len(bins) - searchsorted(bins[::-1], x, side)


def _starts_of_runs(ordered: Any, equal_nan: bool) -> Any:
    later, earlier = ordered[1:], ordered[:-1]
    differs = later != earlier
    if differs.ndim > 1:
        differs = differs.any(1)
    elif equal_nan:
        differs &= ~np.isnan(earlier)
    starts = np.ones(len(ordered), bool)
    starts[1:] = differs
    return starts


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
) -> Any:
    a = np.asarray(ar)
    by_rows = axis is not None and one_axis(axis, a.ndim) >= 0 and a.ndim > 1
    if by_rows:
        items = np.ascontiguousarray(np.moveaxis(a, axis, 0))
        rows = items.reshape(len(items), items[:1].size)
        order = np.lexsort(rows.T[::-1]) if rows.size else prim.iota(len(rows))
        ordered, starts = items[order], _starts_of_runs(rows[order], False)
    else:
        if return_index or return_inverse:
            order = prim.argsort(flat(a), flag(return_index))
        ordered = flat(a)[order] if return_index or return_inverse else np.sort(a, None)
        starts = _starts_of_runs(
            ordered, equal_nan and (axis is None or versions.unique_joins_nan())
        )
    firsts = flatnonzero(starts)
    results: Any = (np.moveaxis(ordered[firsts], 0, axis) if by_rows else ordered[firsts],)
    if return_index:
        results += (order[firsts],)
    if return_inverse:
        inverse = np.empty(len(order), np.int64)
        inverse[order] = np.cumsum(starts) - 1
        if by_rows and not versions.inverse_is_flat():
            inverse = np.moveaxis(inverse[(slice(None),) + (None,) * (a.ndim - 1)], 0, axis)
        results += (inverse if by_rows else prim.reshape(inverse, *a.shape),)
    if return_counts:
        results += (np.diff(firsts, append=len(starts)),)
    return results if len(results) > 1 else results[0]


@implements(np.unique_counts)
def _unique_counts(x: Any, /) -> Any:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def _unique_inverse(x: Any, /) -> Any:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_all)
def _unique_all(x: Any, /) -> Any:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    a, known = np.asarray(element), flat(test_elements)
    dtype = common_dtype(a.dtype, known.dtype)
    if dtype.kind == "f" and a.dtype.kind != "f" and known.dtype.kind != "f":
        unsupported("`isin` between uint64 and signed integers")
    dtype = as_dtype(np.uint8) if dtype.kind == "b" else dtype
    values, known = cast(flat(a), dtype), cast(known, dtype)
    found = np.zeros(len(values), bool)
    if len(known) <= _FEW_KNOWN:
        for item in known:
            found |= values == item
    elif dtype.kind not in "iu" or not _look_up(found, values, known):
        known = np.sort(known)
        found[:] = known[np.minimum(bisect_each(known, values, False), len(known) - 1)] == values
    if invert:
        found ^= True
    return prim.reshape(found, *a.shape)


def _look_up(found: Any, values: Any, known: Any) -> bool:
    """In a table with a place for each integer, unless that would be much larger than the data."""
    least, most = known.min(), known.max()
    if (most >> 1) - (least >> 1) > 3 * (len(values) + len(known)):  # halves do not overflow
        return False
    start = np.int64(least)
    outside = np.int64(most) - start + 1
    table = np.zeros(outside + 1, bool)
    for item in known:
        table[np.int64(item) - start] = True
    for place in range(len(values)):
        offset = np.int64(values[place]) - start  # which wraps
        found[place] = table[prim.where((offset >= 0) & (offset < outside), offset, outside)]
    return True


def _as_set(a: Any, assume_unique: bool) -> Any:
    return flat(a) if assume_unique else unique(a)


@implements(np.union1d)
def _union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.append(ar1, ar2))


@compile_time
def _is_signed_and_wide(*dtypes: np.dtype[Any]) -> bool:
    return {own.kind for own in dtypes} == {"i", "u"} and np.uint64 in dtypes


@implements(np.intersect1d)
def _intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    if _is_signed_and_wide(np.asarray(ar1).dtype, np.asarray(ar2).dtype):
        if versions.intersects_as_integers():
            unsupported("`intersect1d` of signed integers with `uint64`")
    if not flag(return_indices):
        both = np.sort(np.append(_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)))
        return both[:-1][both[1:] == both[:-1]]
    (a, in_a), (b, in_b) = _with_places(ar1, assume_unique), _with_places(ar2, assume_unique)
    both = np.append(a, b)
    order = prim.argsort(both, True)
    twice = flatnonzero(both[order[1:]] == both[order[:-1]])
    return both[order[twice]], in_a[order[twice]], in_b[order[twice + 1] - len(a)]


def _with_places(a: Any, assume_unique: bool) -> Any:
    return (flat(a), prim.iota(np.size(a))) if assume_unique else unique(a, True)


@implements(np.setxor1d)
def _setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both = np.sort(np.append(_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)))
    alone = _starts_of_runs(both, False)
    alone[:-1] &= alone[1:]
    return both[alone]


@implements(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    a = _as_set(ar1, assume_unique)
    return a[isin(a, ar2, invert=True)]
