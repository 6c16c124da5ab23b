"""Lowers reductions: the loops around their folds, and the partial results of their chunks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.placement import Placement, Sweep
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.abstract import INT, Array
from anfjit.ir.types.values import known_value
from anfjit.passes.fusion.axes import FEW_TERMS, UNROLLED_TERMS, is_at_most, short_axis
from anfjit.passes.fusion.demands import runs_a_scan
from anfjit.passes.lower.array_values import (
    EXTENT_BOUNDS,
    ArrayValue,
    Index,
    Lazy,
    Memory,
    Nest,
    dense_strides,
    scattered,
)
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels import sweeps
from anfjit.passes.lower.kernels.folds import SERIAL_BLOCK, Operation, Range, fold
from anfjit.passes.lower.kernels.nests import UNROLL_COST, allocate, fill, nest_within, place
from anfjit.passes.lower.kernels.searches import first_true, reduce_booleans
from anfjit.passes.lower.kernels.sweeps import ROW_GROUP, Part, RowBlock, Stage, pieces, quotient

MAX_CHUNKS, MAX_CHUNKED_OUTPUT = 64, 1 << 12
STRIP_BYTES = 16 << 10  # of partial sums, which stay in the first cache
# On a device: the work-items that fill it, those of a group, the most chunks, and an item's terms.
DEVICE_ITEMS, DEVICE_GROUP, DEVICE_CHUNKS, DEVICE_TERMS = 1 << 18, 128, 2048, 32
LIGHT = 8  # the cost of a term, up to which its loads set the pace


@dataclass
class _Total:
    """One reduction. Without a `target` it gives a number."""

    op: Operation
    source: ArrayValue
    node: CNode | None = None
    target: Memory | None = None
    partials: Memory | None = None  # a result for each chunk
    number: Number | None = None


class _Plan:
    """The loops of reductions whose sources have one shape."""

    def __init__(self, totals: list[_Total], axes: Sequence[int], merges: bool = True) -> None:
        """With `merges`, neighbouring axes of a dense source may share a loop."""
        self.totals, source = totals, totals[0].source
        in_order = totals[0].op.keeps_order
        self.kept = [axis for axis in range(source.type.ndim) if axis not in axes]
        order = range(source.type.ndim) if in_order else source.type.order
        moving = [axis for axis in order if source.shape[axis] is not ops.ONE]
        reduced = [axis for axis in moving if axis in axes]
        self.columns = [axis for axis in moving if axis not in axes]
        self.shape = list(source.shape)
        self.terms = ops.product(source.shape[axis] for axis in reduced)
        self.short = None if in_order else short_axis(source.type, axes)
        self.simd = bool(reduced) and moving[-1] in axes and not in_order
        self.is_outermost = bool(reduced) and moving[0] in axes and not in_order
        self.is_across_rows = bool(reduced) and moving[-1] not in axes and not in_order
        if merges and not in_order and all(total.source.is_flat for total in totals):
            reduced = self._merged(reduced, moving)
        self.ranges: list[Range] = [(axis, ops.ZERO, self.shape[axis]) for axis in reduced]

    def _merged(self, axes: list[int], moving: list[int]) -> list[int]:
        """If the axes are neighbours, the last runs on past its extent in place of the others."""
        if len(axes) < 2 or moving.index(axes[-1]) - moving.index(axes[0]) >= len(axes):
            return axes
        self.shape[axes[-1]] = ops.product(self.shape[axis] for axis in axes)
        for axis in axes[:-1]:
            self.shape[axis] = ops.ONE
        return axes[-1:]

    def merge_columns(self) -> None:
        """For results that are dense too."""
        kind = self.totals[0].source.type
        if all(total.source.is_flat for total in self.totals):
            moving = [
                axis for axis in kind.order if self.totals[0].source.shape[axis] is not ops.ONE
            ]
            self.columns = self._merged(self.columns, moving)

    def values(
        self, k: Nest, indices: Sequence[Index], ranges: list[Range], simd: bool
    ) -> list[Number]:
        """For each index of the results in turn, the element of each."""

        def terms(inner: dict[int, Expr]) -> list[Number]:
            points = [dict(zip(self.kept, index, strict=True)) | inner for index in indices]
            return [
                total.source.at(k, [at.get(axis, ops.ZERO) for axis in range(len(self.shape))])
                for at in points
                for total in self.totals
            ]

        return fold(k.b, [total.op for total in self.totals] * len(indices), terms, ranges, simd)

    def result(self) -> Lazy:
        """Of the first reduction, with each element computed alone."""
        source, terms = self.totals[0].source, self.terms.constant
        weight = UNROLL_COST + 1
        if terms is not None and terms <= UNROLLED_TERMS:
            weight = 1 + terms * sum(total.source.cost for total in self.totals)
        order = tuple(self.kept.index(axis) for axis in source.type.order if axis in self.kept)
        kind = Array.fresh(source.type.dtype, tuple(source.type.shape[a] for a in self.kept), order)

        def element(k: Nest, index: Index) -> Number:
            return self.values(k, [index], self.ranges, self.simd)[0]

        shape = [self.shape[axis] for axis in self.kept]
        return Lazy(kind, shape, element, scattered(source), weight)

    def _group(self) -> tuple[int, int] | None:
        """A kept axis along which several results are computed at once, and how many."""
        if self.short is not None:
            return self.short, self.shape[self.short].value
        source, count = self.totals[0].source, ROW_GROUP // len(self.totals)
        is_light = all(total.source.cost <= LIGHT for total in self.totals)
        shares = any(memory.size is not source.size for memory, _ in source.reads)
        if self.simd and self.columns and is_light and shares and self.terms.hi > UNROLLED_TERMS:
            return (self.columns[-1], count) if count > 1 else None
        return None

    def run(
        self, b: Builder, parts: Mapping[int, Part], put: Callable[[_Total, Index, Number], None]
    ) -> None:
        """Compute the results, of only the given parts of the source's axes."""
        k, like, group = Nest(b), self.result(), self._group()
        spans = {axis: (part.first, part.first + part.count) for axis, part in parts.items()}
        ranges = [(axis, *spans.get(axis, (start, stop))) for axis, start, stop in self.ranges]
        within = {self.kept.index(axis): part for axis, part in parts.items() if axis in self.kept}
        if group is not None:
            position, size = self.kept.index(group[0]), group[1]
            whole = within.get(position, Part(ops.ZERO, like.shape[position]))
            within[position] = Part(ops.ZERO, quotient(whole.count + (size - 1), size))

        def compute(index: Index) -> None:
            indices = [index]
            if group is not None:  # a last group that is not full repeats its last member
                steps = (
                    ops.minimum(index[position] * size + i, whole.count - 1) for i in range(size)
                )
                indices = [
                    [*index[:position], whole.first + i, *index[position + 1 :]] for i in steps
                ]
            found = iter(self.values(k, indices, ranges, self.simd or self.short is not None))
            for own in indices:
                for total in self.totals:
                    put(total, own, next(found))

        nest_within(b, like, within, compute)


class _Reducing(Stage):
    def __init__(self, total: _Total, axes: Sequence[int]) -> None:
        super().__init__(total.node, total.source)
        self.totals, self.axes = [total], axes
        self.plan = _Plan(self.totals, axes, merges=False)
        self.chunks = ops.ONE

    def absorb(self, later: Stage) -> bool:
        if not isinstance(later, _Reducing) or len(self.totals) >= ROW_GROUP:
            return False
        loops = [(list(x.space.shape), x.space.type.order, x.axes) for x in (self, later)]
        results = {total.target.owner for total in self.totals if total.target}
        if loops[0] != loops[1] or any(memory.owner in results for memory, _ in later.space.reads):
            return False
        self.totals += later.totals
        return True

    def run_alone(self, c: Lowering) -> None:
        plan = self.plan = _Plan(self.totals, self.axes)
        if c.unit.device is not None:
            return self._run_in_chunks(c, _chunks_on_a_device(plan))
        is_long = plan.terms.hi > 2 * sweeps.MIN_HEIGHT and len(plan.ranges) == 1
        is_small = is_at_most(self.space.type, sweeps.BLOCK_BYTES)
        if plan.is_across_rows and plan.short is None and is_long and not is_small:
            return self._run_down_the_rows(c)
        outputs, chunks = plan.result().size, ops.ONE
        if plan.is_outermost:
            most = quotient(plan.ranges[0][2], 16)
            chunks = sweeps.wanted_chunks(plan.terms * outputs, most, MAX_CHUNKS)
            chunks = ops.select(outputs <= MAX_CHUNKED_OUTPUT, chunks, 1)
        self._run_in_chunks(c, None if chunks is ops.ONE else chunks)

    def _run_in_chunks(self, c: Lowering, chunks: Expr | None) -> None:
        if chunks is None:
            return self.plan.run(c.b, {}, lambda *found: _deliver(c, *found))
        self.axis, _, rows = self.plan.ranges[0]
        self.prepare(c, chunks)
        with c.b.count(0, chunks, independent=True) as chunk:
            first = chunk * (length := pieces(rows, chunks))
            self.run(c.b, RowBlock(chunk, Part(first, ops.minimum(first + length, rows) - first)))
        self.finish(c)

    def _run_down_the_rows(self, c: Lowering) -> None:
        """A few rows at a time are added to a strip of partial sums, so memory is read in order."""
        plan, size = self.plan, self.space.type.dtype.itemsize
        plan.merge_columns()
        (self.axis, _, rows), columns = plan.ranges[0], plan.shape[plan.columns[0]]
        order = self.space.type.order.index
        inner = [axis for axis in plan.columns if order(axis) > order(self.axis)]
        width = ops.ONE
        if plan.columns[0] in inner:
            column = ops.product(plan.shape[axis] for axis in inner[1:]) * size
            strips = pieces(columns, ops.maximum(quotient(ops.const(STRIP_BYTES), column), 1))
            width = pieces(columns, strips) if inner[1:] else pieces(columns, strips * 16) * 16
        height = sweeps.block_height(ops.product(plan.shape[axis] for axis in inner) * size)
        if not any(_is_as_large(memory, self.space) for memory, _ in self.space.reads):
            height = ops.const(SERIAL_BLOCK)
        strips = pieces(columns, width)
        most = ops.minimum(
            quotient(rows, SERIAL_BLOCK), pieces(ops.const(sweeps.WANTED_CHUNKS), strips)
        )
        wanted = sweeps.wanted_chunks(self.space.size, most)
        sweeps.sweep(
            c, [self], rows, wanted, height, None if strips is ops.ONE else (columns, width)
        )

    def prepare(self, c: Lowering, chunks: Expr) -> None:
        self.chunks = chunks
        for total in self.totals if self.axis in self.axes else ():
            total.partials = _partials(c, total, chunks)

    def run(self, b: Builder, tile: RowBlock) -> None:
        def put(total: _Total, index: Index, value: Number) -> None:
            if total.partials is None:
                assert total.target is not None
                return total.target.put(b, index, value)
            if tile.resumes is not ops.FALSE:
                so_far = total.partials.get(b, (tile.chunk, *index))
                value = numbers.choose(
                    tile.resumes, total.op.primitive.scalar(so_far, value), value
                )
            total.partials.put(b, (tile.chunk, *index), value)

        strip = {} if tile.strip is None else {self.plan.columns[0]: tile.strip}
        self.plan.run(b, {self.axis: tile.rows, **strip}, put)

    def finish(self, c: Lowering) -> None:
        for total in self.totals:
            if total.partials is not None:
                final = _Plan([_Total(total.op, total.partials)], [0])
                final.simd = False
                if total.target is None:
                    _deliver(c, total, (), final.result().at(Nest(c.b), ()))
                elif (many := self.chunks > 1) is not ops.FALSE:
                    with c.b.when(ops.TRUE if _is_always_copied(total.target) else many):
                        fill(Nest(c.b), total.target, final.result())


def _chunks_on_a_device(plan: _Plan) -> Expr | None:
    """Enough to fill it. Even one chunk of a number makes a loop, which can then be offloaded."""
    if plan.terms.hi <= FEW_TERMS or plan.totals[0].op.keeps_order:
        return None
    items = plan.result().size * (DEVICE_GROUP if plan.simd else 1)
    most = quotient(plan.terms, DEVICE_TERMS * (DEVICE_GROUP if plan.simd else 2))
    most = ops.minimum(ops.minimum(most, plan.ranges[0][2]), DEVICE_CHUNKS)
    chunks = ops.maximum(ops.minimum(quotient(ops.const(DEVICE_ITEMS), items), most), 1)
    return None if chunks is ops.ONE and plan.columns else chunks


def _is_as_large(memory: Memory, space: ArrayValue) -> bool:
    return sum(n is not ops.ONE for n in memory.shape) >= sum(n is not ops.ONE for n in space.shape)


def _deliver(c: Lowering, total: _Total, index: Index, value: Number) -> None:
    if total.target is not None:
        total.target.put(c.b, index, value)
    elif total.node is not None:
        c.values[total.node] = value
    total.number = value


def _is_always_copied(target: Memory) -> bool:
    """A choice between two arrays at run time would keep threads from a loop around it."""
    return target.size.hi <= MAX_CHUNKED_OUTPUT


def _partials(c: Lowering, total: _Total, chunks: Expr) -> Memory:
    """With one chunk, its partial results are the answer, and go straight to the target."""
    target = total.target
    own = Array.fresh(total.op.dtype, ()) if target is None else target.type
    kind = Array(own.dtype, (None, *own.shape), (0, *(axis + 1 for axis in own.order)))
    if target is None:
        if chunks.hi > MAX_CHUNKS:
            return allocate(c, kind, [chunks])
        data = c.b.stack(MAX_CHUNKS * kind.dtype.itemsize)
        return Memory(kind, [chunks], data, dense_strides(kind, [chunks]), ops.NO_REF)
    shape, many = [chunks, *target.shape], chunks > 1
    if many is ops.FALSE:
        return replace(target, type=kind, shape=shape, strides=dense_strides(kind, shape))
    if _is_always_copied(target):
        return allocate(c, kind, shape)
    spare = allocate(c, kind, [ops.select(many, chunks, 0), *target.shape])
    return replace(spare, shape=shape, data=ops.select(many, spare.data, target.data))


def reduce_all(c: Lowering, primitive: Elementwise, source: ArrayValue) -> Number:
    total = _Total(Operation(primitive, source.type.dtype), source)
    _Reducing(total, range(source.type.ndim)).run_alone(c)
    assert total.number is not None
    return total.number


def _in_order(k: Nest, total: _Total) -> Number:
    def terms(at: dict[int, Expr]) -> list[Number]:
        k.step = at[0]
        return [total.source.at(k, [k.step])]

    return fold(k.b, [total.op], terms, [(0, ops.ZERO, total.source.size)], simd=False)[0]


@lowers(prim.reduce)
def _reduce(c: Lowering, node: CNode, _: None, source: ArrayValue, __: Any) -> Any:
    primitive, axes = known_value(node.inputs[1].type), known_value(node.inputs[3].type)
    if primitive.ufunc.identity is None:
        message = f"zero-size array to reduction operation {primitive.name} which has no identity"
        c.fail_if(ops.any_of(source.shape[axis].eq(0) for axis in axes), ValueError(message))
    total = _Total(Operation(primitive, source.type.dtype), source, node)
    if c.has_running_scans and not isinstance(node.type, Array) and runs_a_scan(node):
        return _in_order(Nest(c.b), total)
    is_shared = isinstance(node.placement, Sweep)
    stops_early = not is_shared and c.unit.device is None
    if stops_early and (decided := reduce_booleans(c, node, source)) is not None:
        return decided
    if isinstance(node.type, Array):
        result = replace(_Plan([total], axes).result(), type=node.type)
        if node.placement not in (None, Placement.STACK) and not is_shared:
            return place(c, node, result)
        total.target = allocate(c, node.type, result.shape, node)
    stage = _Reducing(total, sorted(axes))
    if is_shared:
        return sweeps.join_sweep(c, node, stage, total.target)
    stage.run_alone(c)
    return total.number if total.target is None else total.target


@lowers(prim.first_true)
def _first_true(c: Lowering, node: CNode, source: ArrayValue, _: Any) -> Any:
    axis = known_value(node.inputs[2].type)
    if c.unit.device is None or isinstance(node.type, Array):
        return first_true(c, node, source, axis)

    def position(k: Nest, index: Index) -> Expr:
        return ops.select(numbers.parts(source.at(k, index))[0], index[axis], source.shape[axis])

    kind = replace(source.type, dtype=INT.dtype)  # a device looks at all the elements at once
    least = reduce_all(c, prim.minimum, Lazy(kind, source.shape, position, scattered(source)))
    return ops.assume(ops.minimum(source.shape[axis], *numbers.parts(least)), *EXTENT_BOUNDS)
