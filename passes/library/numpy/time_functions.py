"""NumPy's functions that order wrapped values or add them up.

They complete `FUNCTIONS`. Any function that is not there is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.passes.library.meta import all_axes, along, one_axis, typeof, unsupported
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import as_tuple, picked, product, unwrapped
from anfjit.passes.library.numpy.structured import sorted_order
from anfjit.passes.library.numpy.times import NAT, counts_in, is_time
from anfjit.passes.library.numpy.wrapped_functions import FUNCTIONS, common, counts_of, provides
from anfjit.passes.library.numpy.wrapping import wrap

# Their order, in which NaT comes last. Taking 1 from each count wraps it round to there.


def _ranks(a: Any) -> Any:
    return counts_of(a) - 1


def _sort(a: Any, axis: Any = -1, *, order: Any = None) -> Any:
    if is_time(a) and order is None:
        return wrap(np.sort(_ranks(a), axis) + 1, a.dtype)
    if not a.dtype.names or a.ndim != 1 or axis not in (0, -1):
        unsupported("this sort of {}", a)
    return a[sorted_order(a, order)]


def _sort_in_place(a: Any, axis: int = -1, *, order: Any = None) -> None:
    a[...] = _sort(a, one_axis(axis, a.ndim), order=order)


def _unique(ar: Any, *, return_inverse: Any = False, return_counts: Any = False) -> Any:
    found = as_tuple(np.unique(_ranks(ar), False, return_inverse, return_counts))
    values = wrap(found[0] + 1, ar.dtype)
    return (values, *found[1:]) if len(found) > 1 else values


FUNCTIONS.update({np.sort: _sort, np.ndarray.sort: _sort_in_place, np.unique: _unique})
FUNCTIONS[np.ptp] = lambda a, axis=None: np.max(a, axis) - np.min(a, axis)
provides("min", "amin")(lambda a, axis=None: wrap(np.min(counts_of(a), axis), a.dtype))
provides("max", "amax")(lambda a, axis=None: wrap(np.max(_ranks(a), axis) + 1, a.dtype))
provides("argmin")(lambda a, axis=None: np.argmin(counts_of(a), axis))
provides("argmax")(lambda a, axis=None: np.argmax(_ranks(a), axis))


def _in_one_unit(*values: Any) -> Any:
    """That unit's dtype, and their counts in it."""
    if not all(tuple(is_time(x) for x in values)):
        unsupported("this function on dates or durations together with other values")
    dtype = common(typeof(values))
    return dtype, *tuple(counts_in(x, dtype) for x in values)


@provides("clip")
def _clip(a: Any, low: Any, high: Any, /) -> Any:
    _in_one_unit(a, low, high)
    return np.minimum(np.maximum(a, low), high)


@provides("isin")
def _isin(element: Any, test_elements: Any) -> Any:
    _, counts, known = _in_one_unit(element, test_elements)
    return np.asarray(np.isin(counts, known) & (counts != NAT))


@provides("argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    if kind not in ("stable", "mergesort"):  # NumPy's other order of ties is its own for each dtype
        unsupported('`argsort` of dates, unless kind="stable"')
    return np.argsort(_ranks(a), axis, kind)


@provides("searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    _, edges, values = _in_one_unit(a, v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted needs a vector, and the side 'left' or 'right'")
    if v.ndim and 64 * v.size > a.size:
        return np.searchsorted(edges - 1, values - 1, side)
    # For a few, it would cost far more to rank all the edges than to search them.
    ranks, found = np.ravel(values - 1), np.empty(v.size, np.int64)
    for place, rank in enumerate(ranks):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) >> 1
            edge = edges[middle] - 1
            is_beyond = edge <= rank if side == "right" else edge < rank
            low, high = (middle + 1, high) if is_beyond else (low, middle)
        found[place] = low
    return unwrapped(found.reshape(v.shape))


# Their sums and differences


@provides("diff")
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    lead = along(one_axis(axis, counts_of(a).ndim))
    if n != 1:
        unsupported("a higher `diff` of {}", a)
    return a[(*lead, slice(1, None))] - a[(*lead, slice(None, -1))]


def _durations(a: Any, axis: Any) -> Any:
    if a.dtype.kind != "m":
        unsupported("a sum of {}", a)
    counts = counts_of(a)
    if not versions.times_wrap():
        if np.any(
            np.sum(np.abs(prim.where(counts == NAT, 0, counts) * 1.0), axis) > 0.99 * 2.0**63
        ):
            raise LeavesNativeRange("a sum of durations may not fit in 64 bits")
    return counts


@provides("sum")
def _sum(a: Any, axis: Any = None) -> Any:
    counts = _durations(a, axis)
    return wrap(prim.where(np.any(counts == NAT, axis), NAT, np.sum(counts, axis)), a.dtype)


@provides("cumsum")
def _cumsum(a: Any, axis: Any = None) -> Any:
    counts = _durations(a, axis)
    totals = np.cumsum(counts, axis)
    if np.any(counts == NAT):
        totals[np.cumsum(counts == NAT, axis) > 0] = NAT
    return wrap(totals, a.dtype)


@provides("mean")
def _mean(a: Any, axis: Any = None) -> Any:
    return _sum(a, axis) / product(picked(a.shape, all_axes(axis, a.ndim)))
