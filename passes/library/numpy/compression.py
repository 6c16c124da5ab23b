"""Picks out the elements that a mask selects."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import typeof

BLOCK = 1 << 14  # elements that one thread works through


def compressed(wanted: Any, dtype: Any, item: Any) -> Any:
    """The array of `item(position)` for each position at which the vector `wanted` is true."""
    if typeof(wanted).size is not None and len(wanted) <= 4 * BLOCK:
        found = np.empty(int(wanted.sum()), dtype)
        _fill(found, 0, len(found), wanted, 0, item)
        return found
    blocks = (len(wanted) + BLOCK - 1) // BLOCK
    ends = np.zeros(blocks + 1, np.int64)
    for block in range(blocks):
        ends[block + 1] = ends[block] + wanted[block * BLOCK : (block + 1) * BLOCK].sum()
    found = np.empty(ends[blocks], dtype)
    for block in prim.make_record(Kind.RANGE, None, 0, prim.parallel(blocks), 1):
        _fill(found, ends[block], ends[block + 1], wanted, block * BLOCK, item)
    return found


def _fill(found: Any, start: Any, stop: Any, wanted: Any, first: Any, item: Any) -> None:
    """Without a branch on the mask: a slot is overwritten until it is kept."""
    used = np.int64(start)
    for position in range(first, len(wanted)):
        if used == stop:
            break
        found[used] = item(position)
        used += wanted[position]
