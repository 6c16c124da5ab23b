"""Picks out the elements that a mask selects."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import typeof

BLOCK = 1 << 14  # elements that one thread works through
_RUN = 32  # elements that are counted together, and copied together if all are wanted


def compressed(wanted: Any, dtype: Any, item: Any) -> Any:
    """The array of `item(position)` for each position at which the vector `wanted` is true."""
    if typeof(wanted).size is not None and len(wanted) <= 32 * _RUN:
        found = np.empty(int(wanted.sum()), dtype)
        _fill(found, 0, wanted, 0, item)
        return found
    runs = wanted[: len(wanted) // _RUN * _RUN].reshape(len(wanted) // _RUN, _RUN)
    blocks, per_block = (runs.size + BLOCK - 1) // BLOCK, BLOCK // _RUN
    ends = np.zeros(blocks + 1, np.int64)
    for block in range(blocks):
        total = ends[block]
        for run in range(block * per_block, min((block + 1) * per_block, len(runs))):
            total += runs[run].sum(dtype=np.uint8)
        ends[block + 1] = total
    found = np.empty(ends[blocks] + wanted[runs.size :].sum(), dtype)
    for block in prim.make_record(Kind.RANGE, None, 0, prim.parallel(blocks), 1):
        _fill_by_runs(found, ends[block], ends[block + 1], runs, block * per_block, item)
    _fill(found, ends[blocks], wanted, runs.size, item)
    return found


def _fill(found: Any, start: Any, wanted: Any, first: Any, item: Any) -> None:
    """Without a branch on the mask: a slot is overwritten until it is kept."""
    used = np.int64(start)
    for position in range(first, len(wanted)):
        if used == len(found):
            break
        found[used] = item(position)
        used += wanted[position]


def _fill_by_runs(found: Any, used: Any, stop: Any, runs: Any, first: Any, item: Any) -> None:
    for run in range(first, len(runs)):
        if used == stop:
            break
        count = runs[run].sum(dtype=np.uint8)
        if count == _RUN:
            for step in range(_RUN):
                found[used + step] = item(run * _RUN + step)
            used += _RUN
        elif count:
            for step in range(_RUN):
                if used == stop:
                    break
                found[used] = item(run * _RUN + step)
                used += runs[run, step]
