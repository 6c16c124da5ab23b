"""The elements of given ranks, which medians and quantiles are made from."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import all_axes, dtype_of, unsupported
from anfjit.passes.library.numpy.common import other_axes, picked, product
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.registry import compile_time

LONG = 1 << 14  # a row of up to this length is sorted whole


def real_lanes(a: Any, axis: Any) -> Any:
    """A matrix with a row for each line along `axis`, for reading only."""
    if a.dtype.kind == "c":
        unsupported("an order statistic of complex numbers")
    axes = all_axes(axis, a.ndim)
    kept = other_axes(axes, a.ndim)
    block = np.ascontiguousarray(prim.transpose(a, kept + axes), dtype_of(a))
    return prim.reshape(block, product(picked(a.shape, kept)), product(picked(a.shape, axes)))


@compile_time
def _quick_to_sort(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy has vector sorts for four bytes and more."""
    return dtype if dtype.itemsize >= 4 else np.dtype("f4" if dtype.kind == "f" else "i4")


def sorted_rows(rows: Any) -> Any:
    return cast(prim.sort(cast(rows, _quick_to_sort(rows.dtype)), False), rows.dtype)


def count_numbers(row: Any) -> int:
    return int((row == row).sum()) if row.dtype.kind == "f" else len(row)


def ranked(row: Any, low: int, high: int, is_sorted: bool) -> Any:
    """The elements of two ranks that are close together, and that no NaN has."""
    if is_sorted:
        return row[low], row[high]
    ordered, skipped = _around(row, low, high)
    if low < skipped or high >= skipped + len(ordered):
        ordered, skipped = prim.sort(row, False), 0
    return ordered[low - skipped], ordered[high - skipped]


def _around(row: Any, low: int, high: int) -> Any:
    """A stretch of the sorted row, and its first rank. It nearly always holds the two ranks.

    As in Floyd and Rivest's selection, its bounds come from a sample, so the time is linear.
    """
    step = 1
    while step * step * step < len(row):
        step += 2
    sample = prim.sort(row[::step], False)
    margin = 2 * step  # four standard deviations of a rank in the sample
    first, last = low // step - margin, high // step + margin
    least, most = sample[max(first, 0)], sample[min(last, len(sample) - 1)]
    from_start, to_end = first < 0, last >= len(sample) or bool(most != most)
    inside = ((row >= least) | from_start) & ((row <= most) | to_end)
    return prim.sort(row[inside], False), 0 if from_start else int((row < least).sum())
