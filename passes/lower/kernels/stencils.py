"""Assigns to an array what is computed from its own neighbouring rows, with no full temporary.

A new row waits in a small ring until no row that is still to be computed reads the old one. The
rows are cut into bands for the threads, and those at a band's edges wait until all are done.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.types.abstract import Array
from anfjit.passes.lower.array_values import ArrayValue, Kernel, Lazy, Memory, dense_strides
from anfjit.passes.lower.context import Lowering
from anfjit.passes.lower.kernels.nests import allocate, fill

T = TypeVar("T")
MIN_ROW, MIN_SIZE = 16, 4096  # elements
BAND_SIZE, MAX_BANDS, ROWS_PER_EDGE = 1 << 15, 64, 16


def distance(target: Memory, read: Memory, aligned: bool) -> Expr | None:
    """In bytes, if `read` is the target, shifted. Its shape may still turn out to differ."""
    (base, offset), (other_base, other_offset) = (
        ops.base_and_offset(target.data),
        ops.base_and_offset(read.data),
    )
    is_alike = list(target.strides) == list(read.strides) and read.type.dtype == target.type.dtype
    return other_offset - offset if aligned and is_alike and base is other_base else None


def is_worthwhile(target: Memory) -> bool:
    axis = target.type.order[0] if target.type.ndim > 1 else None
    row = ops.product(n for own, n in enumerate(target.shape) if own != axis)
    return (
        axis is not None
        and row.hi >= MIN_ROW
        and target.size.hi >= MIN_SIZE
        and target.shape[axis].hi > 2
    )


def assign_by_rows(
    c: Lowering, target: Memory, source: ArrayValue, shifts: list[Expr], is_tangled: Expr
) -> None:
    """If the source `is_tangled` with the target in another way too, every row waits to the end."""
    b, axis = c.b, target.type.order[0]
    rows, stride = target.shape[axis], target.strides[axis]
    kind = Array.fresh(target.type.dtype, _one(target.type.shape, axis, 1), target.type.order)
    shape = _one(target.shape, axis, ops.ONE)
    size = ops.product(shape)

    def row_of_target(row: Expr) -> Memory:
        view = Array(kind.dtype, kind.shape, kind.order, dense=False)
        data = ops.offset(target.data, row * stride)
        return Memory(
            view, shape, data, target.strides, target.owner, alias_scope=target.alias_scope
        )

    low, high = (ops.base_and_offset(end)[1] for end in row_of_target(ops.ZERO).byte_range())
    farthest = ops.ZERO
    for shift in shifts:
        farthest = ops.maximum(farthest, ops.maximum(shift, -shift))
    step = ops.maximum(ops.maximum(stride, -stride), 1)
    reach = ops.quotient(ops.assume(farthest + high - low, 1, 2**62) - 1, step)
    reach = ops.select(is_tangled, rows, ops.minimum(reach, rows))
    wanted = ops.quotient(ops.assume(target.size, 0, 2**62), ops.const(BAND_SIZE))
    wanted = ops.minimum(wanted, ops.quotient(rows, ops.maximum(reach, 1) * ROWS_PER_EDGE))
    bands = ops.maximum(ops.minimum(wanted, MAX_BANDS), 1)
    height = ops.ceiling_quotient(rows, bands)
    kept = ops.minimum(2 * reach + 1, height)
    store = allocate(c, Array.fresh(kind.dtype, (None, None, None)), [bands, kept, size])

    def waiting(band: Expr, position: Expr) -> Memory:
        """The place of the row at a position in its band."""
        turn = ops.remainder(ops.maximum(position - reach, 0), reach + 1)
        slot = ops.select(position < reach, position, reach + turn)
        data = store.address([band, slot, ops.ZERO])
        return Memory(kind, shape, data, dense_strides(kind, shape), store.owner)

    with b.count(0, bands, independent=True) as band:
        first = band * height
        with b.count(0, ops.minimum(height, rows - first)) as position:

            def element(k: Kernel, index: Sequence[Expr]) -> Number:
                return source.at(k, _one(index, axis, first + position))

            fill(Kernel(b), waiting(band, position), Lazy(kind, shape, element, weight=source.cost))
            with b.when(position >= 2 * reach):
                fill(
                    Kernel(b),
                    row_of_target(first + position - reach),
                    waiting(band, position - reach),
                )
    with b.count(0, bands, independent=True) as band:
        count = ops.minimum(height, rows - band * height)
        with b.count(0, ops.minimum(2 * reach, count)) as edge:
            position = ops.select(edge < reach, edge, edge + ops.maximum(count - 2 * reach, 0))
            fill(Kernel(b), row_of_target(band * height + position), waiting(band, position))


def _one(items: Sequence[T], axis: int, item: T) -> tuple[T, ...]:
    return (*items[:axis], item, *items[axis + 1 :])
