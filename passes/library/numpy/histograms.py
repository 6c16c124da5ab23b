"""Counting values into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import is_constant, kind, typeof, unrolled, unsupported
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import common_dtype, dtype_from, each, product
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.searching import bisect, bisect_each
from anfjit.passes.library.numpy.selection import as_indices, spread_along
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import implements


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x = as_indices(x)
    if x.ndim != 1 or as_index(minlength) < 0 or (x < 0).any():
        raise ValueError("bincount needs a vector, and nothing negative")
    if weights is not None and np.shape(weights) != x.shape:
        raise ValueError("The weights and list don't have the same length.")
    length = max(int(x.max(initial=-1)) + 1, as_index(minlength))
    if weights is None or len(x) == 0:  # with nothing to count, NumPy ignores the weights' dtype
        return _tally(x, np.broadcast_to(1, len(x)), length)
    return _tally(x, np.asarray(weights).astype(float, casting="safe", copy=False), length)


def _tally(places: Any, amounts: Any, length: int) -> Any:
    totals = np.zeros(length, amounts.dtype)
    for turn in range(len(places)):
        totals[places[turn]] += amounts[turn]
    return totals


def _samples(a: Any) -> Any:
    a = flat(a)
    if a.dtype.kind == "c":
        unsupported("a histogram of complex numbers")
    return a.astype(np.uint8) if a.dtype.kind == "b" else a


def _edges(a: Any, bins: Any, limits: Any, wide: bool) -> Any:
    if kind(bins) == Kind.CONSTANT:
        unsupported("a rule that estimates the number of bins")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim != 1 or (edges[:-1] > edges[1:]).any():
            raise ValueError("`bins` must be a vector that increases monotonically")
        return edges
    if as_index(bins) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is not None:
        return _even_edges(a, limits[0], limits[1], bins, wide)
    if len(a) == 0:
        return _even_edges(a, 0, 1, bins, wide)
    return _even_edges(a, a.min(), a.max(), bins, wide)


def _even_edges(a: Any, first: Any, last: Any, bins: Any, wide: bool) -> Any:
    if not (first <= last and np.isfinite(first) and np.isfinite(last)):
        raise ValueError("the range of a histogram must be finite and in order")
    dtype = dtype_from(np.result_type, typeof(first), typeof(last), typeof(a))
    margin = 0.5 if first == last else 0.0
    wanted = None if wide or dtype.kind != "f" else dtype
    edges = np.linspace(first - margin, last + margin, as_index(bins) + 1, dtype=wanted)
    if not wide and (edges[:-1] >= edges[1:]).any():
        if versions.bins_may_be_empty():
            raise LeavesNativeRange("bins without width are filled by NumPy's rounding errors")
        raise ValueError("Too many bins for data range.")
    return edges


def _bins_of(a: Any, edges: Any, even: bool) -> Any:
    """The bin of each value. Those outside get the one after the last."""
    dtype, count = common_dtype(a.dtype, edges.dtype), len(edges) - 1
    values, edges = cast(a, dtype), cast(edges, dtype)
    if not even:
        if count < 1:
            return np.zeros(len(values), np.int64)
        bins = np.minimum(bisect_each(edges, values, True), count) - 1
        return np.where((values >= edges[0]) & (values <= edges[count]), bins, count)
    found = np.full(len(values), count)
    for place in range(len(values)):
        value = values[place]
        if value >= edges[0] and value <= edges[count]:
            guess = _guess(value, edges, count)
            if not edges[guess] <= value < edges[guess + 1]:
                guess = min(bisect(edges, value, True) - 1, count - 1)
            found[place] = guess
    return found


def _guess(value: Any, edges: Any, count: int) -> int:
    share = (value - edges[0]) / (edges[count] - edges[0])
    return min(int(share * count), count - 1) if share >= 0 else 0


def _totals(places: Any, weights: Any, count: int) -> Any:
    if weights is None:
        return _tally(places, np.broadcast_to(1, len(places)), count + 1)[:count]
    w = flat(weights)
    wide = w if w.dtype.kind in "iu" else cast(w, common_dtype(w.dtype, float))
    return _tally(places, wide, count + 1)[:count]


@implements(np.histogram_bin_edges)
def _histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    return _edges(_samples(a), bins, range, False)


@implements(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    values = _samples(a)
    edges = _edges(values, bins, range, False)
    counts = _totals(_bins_of(values, edges, np.ndim(bins) == 0), weights, max(len(edges) - 1, 0))
    if weights is not None:
        counts = cast(counts, np.asarray(weights).dtype)
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges


@implements(np.histogram2d)
def _histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if np.ndim(x) != 1 or np.ndim(y) != 1 or kind(bins) not in (Kind.NUMBER, Kind.TUPLE):
        unsupported("`histogram2d` of other than vectors, or with bins given as {}", bins)
    if len(x) != len(y) or (weights is not None and np.shape(weights) != (len(x),)):
        raise ValueError("x, y and the weights must have the same length")
    both = np.stack((x, y))
    pair = bins if kind(bins) == Kind.TUPLE and len(bins) == 2 else (bins, bins)
    counts, edges = _grid_histogram((both[0], both[1]), pair, range, density, weights)
    return counts, edges[0], edges[1]


@implements(np.histogramdd)
def _histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    given = np.asarray(sample)
    rows = given.T if kind(sample) == Kind.ARRAY and given.ndim == 2 else np.atleast_2d(given)
    if rows.ndim != 2 or not is_constant(len(rows)) or kind(bins) not in (Kind.NUMBER, Kind.TUPLE):
        unsupported("`histogramdd` in an unknown number of dimensions, or with bins as {}", bins)
    bins = bins if kind(bins) == Kind.TUPLE else (bins,) * len(rows)
    if len(bins) != len(rows) or (range is not None and len(range) != len(rows)):
        raise ValueError("bins and range must have one entry for each dimension")
    if weights is not None and np.shape(weights) != rows.shape[1:]:
        raise ValueError("the sample and the weights must have the same length")
    counts, edges = _grid_histogram(tuple(rows), bins, range, density, weights)
    return counts, list(edges)


def _grid_histogram(coordinates: Any, bins: Any, limits: Any, density: Any, weights: Any) -> Any:
    edges: Any = ()
    cells: Any = 0
    for axis in unrolled(len(coordinates)):
        values = _samples(coordinates[axis])
        edges += (_edges(values, bins[axis], None if limits is None else limits[axis], True),)
        cells = cells * len(edges[axis]) + _bins_of(values, edges[axis], False)
    shape = each(len, edges)
    totals = _totals(cells, weights, product(shape)).reshape(shape)
    counts = totals.astype(float, casting="safe")[(slice(-1),) * len(shape)]
    if density:
        total = counts.sum()
        for axis in unrolled(len(shape)):
            counts = counts / spread_along(np.diff(edges[axis]), axis, len(shape))
        counts = counts / total
    return counts, edges
