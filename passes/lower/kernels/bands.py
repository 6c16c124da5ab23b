"""The outer loop of a nest, cut into bands if arrays are computed in windows that slide with it.

The rows of a band run in order on one thread. Each band has scratch rows of its own, and computes
again the few that it shares with the band before.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import For
from anfjit.passes.lower.array_values import Band, Nest
from anfjit.passes.lower.kernels.sweeps import WANTED_CHUNKS, part_of, pieces

ROWS_PER_SHARED_ROW = 8


@contextmanager
def count_rows(k: Nest, rows: Expr) -> Iterator[Expr]:
    """Only once the body is written does it show whether that has any window."""
    b = k.b
    with b.nested() as body, b.count(0, rows, independent=True) as row:
        k.band = band = Band(row, [row])
        yield row
    k.band, loop = None, body[-1]
    if not band.shared_rows:
        b.bodies[-1].extend(body)
        return
    assert isinstance(loop, For)
    height = ops.maximum(pieces(rows, WANTED_CHUNKS), ROWS_PER_SHARED_ROW * band.shared_rows)
    with b.count(0, pieces(rows, height), independent=True) as number:
        first, count = part_of(rows, height, number)
        loop.start, loop.stop, loop.independent = first, first + count, False
        b.bodies[-1].extend(body)
