"""Loop nests over arrays, and the memory that they fill."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from anfjit.ir.abi import layout
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, Substitution
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import REF
from anfjit.ir.placement import Placement, Row, Sweep, Window
from anfjit.ir.types.abstract import Array, native
from anfjit.passes.fusion.axes import moving_axes
from anfjit.passes.fusion.demands import runs_a_scan
from anfjit.passes.fusion.fuse import MAX_ROW_BYTES
from anfjit.passes.lower.array_values import (
    EXTENT_BOUNDS,
    WHOLE,
    ArrayValue,
    Band,
    Index,
    Lazy,
    Memory,
    Nest,
    Registers,
    dense_strides,
    scattered,
)
from anfjit.passes.lower.context import Lowering
from anfjit.passes.lower.kernels.bands import count_rows
from anfjit.passes.lower.kernels.sweeps import Part, RowBlock, Stage, join_sweep

UNROLL_ELEMENTS, UNROLL_COST, UNROLL_AXIS = 16, 400, 4
MAX_STACK_ROW = 1 << 14
# Zeros of this size are written by the threads that will use them, and not by the allocator.
FILLED_BYTES = range(128 << 10, 4 << 20)


def nest(
    b: Builder,
    like: ArrayValue,
    body: Callable[[Index], None],
    flat: bool = False,
    k: Nest | None = None,
) -> None:
    """Run `body` on every index of `like`, in its memory order and in independent loops.

    The windows that the kernel `k` reads slide with the outer loop.
    """
    shape = list(like.shape)
    axes = [axis for axis in like.type.order if shape[axis] is not ops.ONE]
    size = like.size.constant
    unrolled: list[int] = []
    if size == 0:
        return
    if size is not None and size <= UNROLL_ELEMENTS and size * like.cost <= UNROLL_COST:
        axes, unrolled = [], axes
    elif flat and axes:
        axes, shape[axes[-1]] = axes[-1:], like.size
    elif len(axes) > 1 and (shape[axes[-1]].constant or math.inf) <= UNROLL_AXIS:
        unrolled = [axes.pop()] if like.cost < UNROLL_COST else []
    index = [ops.ZERO] * len(shape)
    with ExitStack() as loops:
        for axis in axes:
            if k is not None and axis == axes[0] and len(axes) > 1:
                index[axis] = loops.enter_context(count_rows(k, shape[axis]))
            else:
                index[axis] = loops.enter_context(b.count(0, shape[axis], independent=True))
        for point in itertools.product(*(range(shape[axis].value) for axis in unrolled)):
            for axis, position in zip(unrolled, point, strict=True):
                index[axis] = ops.const(position)
            body(tuple(index))


def nest_within(
    b: Builder, like: ArrayValue, parts: Mapping[int, Part], body: Callable[[Index], None]
) -> None:
    """As `nest`, but over only a part of some axes."""
    shape = [parts[axis].count if axis in parts else n for axis, n in enumerate(like.shape)]

    def shifted(index: Index) -> None:
        body([parts[axis].first + i if axis in parts else i for axis, i in enumerate(index)])

    nest(b, Lazy(like.type, shape, like.at, weight=like.cost), shifted)


def fill(k: Nest, target: Memory, source: ArrayValue) -> None:
    """Store each element of `source`, which has the shape and dtype of `target`."""
    flat = source.is_flat and target.is_flat and source.type.order == target.type.order
    like = Lazy(target.type, target.shape, source.at, weight=source.cost)
    nest(k.b, like, lambda index: target.put(k.b, index, source.at(k, index)), flat, k)


def byte_size(c: Lowering, kind: Array, shape: Sequence[Expr]) -> Expr:
    total, wrapped = ops.const(kind.dtype.itemsize), ops.FALSE
    for extent in shape:
        wrapped |= ops.overflows(Op.MUL, total, extent)
        total *= extent
    c.fail_if(wrapped, ValueError("array is too big"))
    return total


def allocate(
    c: Lowering, kind: Array, shape: Sequence[Expr], node: CNode | None = None, zeroed: bool = False
) -> Memory:
    """A new dense array: the value of `node`, or a temporary."""
    size, strides = byte_size(c, kind, shape), dense_strides(kind, shape)
    alias_scope = c.unit.alias_scopes.get(node, 0) if node else 0
    if zeroed and size.lo in FILLED_BYTES and size.hi in FILLED_BYTES:
        zero, array = numbers.literal(0, kind.dtype), allocate(c, kind, shape, node)
        fill(Nest(c.b), array, Lazy(kind, shape, lambda *_: zero, flat=True))
        return array
    if node is not None and node.placement is Placement.STACK and not zeroed:
        return Memory(
            kind, shape, c.b.stack(size.value), strides, ops.NO_REF, alias_scope=alias_scope
        )
    owner = c.b.call(REF, "anfjit_buffer", size, int(zeroed))
    c.fail_if(owner.eq(ops.NO_REF), MemoryError("cannot allocate {} bytes for an array"), size)
    data = ops.offset(owner, layout.BUFFER_DATA)
    return Memory(kind, shape, data, strides, owner, identity=WHOLE, alias_scope=alias_scope)


def in_c_order(c: Lowering, x: Memory, always_copies: bool = False) -> Memory:
    """`x` as C code can read it."""
    if x.type.c_contiguous and x.type.is_plain and not always_copies:
        return x
    copy = allocate(c, Array.fresh(native(x.type.dtype), x.type.shape), x.shape)
    fill(Nest(c.b), copy, x)
    return copy


def checked_extents(c: Lowering, extents: Sequence[Expr], kind: Array | None = None) -> list[Expr]:
    c.fail_if(ops.any_of(n < 0 for n in extents), ValueError("negative dimensions are not allowed"))
    if (is_huge := ops.any_of(n > EXTENT_BOUNDS[1] for n in extents)) is not ops.FALSE:
        with c.b.when(is_huge, rare=True):
            if kind is not None:  # NumPy raises ValueError if the size in bytes overflows
                byte_size(c, kind, extents)
            c.fail(MemoryError("array is too big"))
    return [ops.assume(extent, *EXTENT_BOUNDS) for extent in extents]


def place(c: Lowering, node: CNode, array: ArrayValue) -> ArrayValue:
    """Put a node's elements where the `fuse` pass wants them."""
    match node.placement:
        case Placement.INLINE:
            return array
        case Placement.REGISTERS:
            k = Nest(c.b)
            points = itertools.product(*(range(extent.value) for extent in array.shape))
            elements = {point: array.at(k, [ops.const(i) for i in point]) for point in points}
            return Registers(array.type, array.shape, elements)
        case Row(axes=rows):
            return _by_rows(c, array, rows)
        case Window(rows=rows):
            return _in_window(c, array, rows)
    target = allocate(c, array.type, array.shape, node)
    if isinstance(node.placement, Sweep):
        return join_sweep(c, node, _Filling(node, target, array), target)
    k = Nest(c.b)
    if c.has_running_scans and runs_a_scan(node):
        with c.b.count(0, array.size) as k.step:
            target.put(c.b, [k.step], array.at(k, [k.step]))
    else:
        fill(k, target, array)
    return target


class _Filling(Stage):
    def __init__(self, node: CNode, target: Memory, source: ArrayValue) -> None:
        super().__init__(node, source)
        self.target = target

    def run_alone(self, c: Lowering) -> None:
        fill(Nest(c.b), self.target, self.space)

    def run(self, b: Builder, tile: RowBlock) -> None:
        k, source = Nest(b), self.space
        nest_within(
            b, source, {self.axis: tile.rows}, lambda i: self.target.put(b, i, source.at(k, i))
        )


def _by_rows(c: Lowering, array: ArrayValue, rows: int) -> Lazy:
    kind = Array.fresh(array.type.dtype, array.type.shape[rows:])
    shape = array.shape[rows:]
    scratch = _scratch(c, byte_size(c, kind, shape))

    def compute(k: Nest, lead: Index) -> Memory:
        row = Memory(kind, shape, scratch(), dense_strides(kind, shape), ops.NO_REF)
        like = Lazy(kind, shape, row.at, weight=array.cost)
        nest(k.b, like, lambda rest: row.put(k.b, rest, array.at(k, (*lead, *rest))))
        return row

    def element(k: Nest, index: Index) -> Number:
        lead = index[:rows]
        # Not `at`, which could hoist the load above the loop that fills the row.
        return k.once((array, "row"), lead, lambda: compute(k, lead)).get(k.b, index[rows:])

    return Lazy(array.type, array.shape, element, scattered(array), weight=UNROLL_COST)


def _in_window(c: Lowering, array: ArrayValue, size: int) -> Lazy:
    """While the user is at a row, a ring holds that row of the array and the `size - 1` after it.

    If a slice turns out to have one row, and is broadcast, the ring holds the whole array.
    """
    axis, kind = moving_axes(array.type)[0], array.type
    rows, shape = array.shape[axis], _with(array.shape, axis, ops.const(size))
    scratch = _scratch(c, byte_size(c, kind, shape))

    def in_ring(index: Index) -> Index:
        return _with(index, axis, ops.remainder(index[axis], ops.const(size)))

    def slide(k: Nest, band: Band) -> Memory:
        b, band.shared_rows = k.b, max(band.shared_rows, size - 1)
        with b.at_depth(b.depth - 1):
            ring = Memory(kind, shape, scratch(), dense_strides(kind, shape), ops.NO_REF)
            done = b.variable_of(ops.ZERO, EXTENT_BOUNDS)
        stop = ops.minimum(band.row + size, rows)
        first = ops.maximum(b.get(done), stop - size)
        b.set(done, stop)
        like = Lazy(kind, _with(shape, axis, ops.ONE), ring.at, weight=array.cost)
        with b.count(first, first + ops.minimum(stop - first, size)) as row:

            def put(index: Index) -> None:
                index = _with(index, axis, row)
                ring.put(b, in_ring(index), array.at(k, index))

            band.counters.append(row)
            nest(b, like, put)
        return ring

    def element(k: Nest, index: Index) -> Number:
        if (band := k.band) is not None:
            ahead = Substitution(dict.fromkeys(band.counters, ops.ZERO))(index[axis])
            if ahead is not index[axis] and ahead.lo >= 0 and ahead.hi < size:
                ring = k.once((array, "window"), [band.row], lambda: slide(k, band))
                return ring.get(k.b, in_ring(index))
        return array.at(k, index)

    return Lazy(kind, array.shape, element, scattered(array), weight=2)


def _with(items: Sequence[Expr], axis: int, item: Expr) -> list[Expr]:
    return [*items[:axis], item, *items[axis + 1 :]]


def _scratch(c: Lowering, size: Expr) -> Callable[[], Expr]:
    """A way to get `size` bytes inside an independent loop, which no exception may leave.

    An iteration that finds no memory works in a spare row, and flags the failure for later.
    """
    b, large = c.b, size > MAX_STACK_ROW
    if size.hi <= MAX_ROW_BYTES:  # the back end finds room for what is too large for the stack
        return lambda: b.stack(size.hi)

    def heap_row() -> Expr:
        owner = b.variable(REF)
        with b.when(large):
            b.set(owner, b.call(REF, "anfjit_buffer", size, 0))
        return b.get(owner)

    spare = heap_row()
    c.fail_if(large & spare.eq(ops.NO_REF), MemoryError("cannot allocate a scratch row"))

    def take() -> Expr:
        own = heap_row()
        with b.when(large & own.eq(ops.NO_REF), rare=True):
            c.flag_no_memory()
        on_heap = ops.offset(ops.select(own.eq(ops.NO_REF), spare, own), layout.BUFFER_DATA)
        return ops.select(large, on_heap, b.stack(MAX_STACK_ROW))

    return take
