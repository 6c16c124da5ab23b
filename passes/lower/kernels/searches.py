"""Lowers long reductions of booleans. A search stops at the first block that decides it, and a
count adds in narrow lanes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Reduction
from anfjit.ir.loops.types import I64, number_type
from anfjit.ir.placement import Placement
from anfjit.ir.types.abstract import Array, Scalar
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import ArrayValue, Index, Lazy, Nest, scattered
from anfjit.passes.lower.context import Lowering
from anfjit.passes.lower.kernels.folds import Operation, fold
from anfjit.passes.lower.kernels.nests import UNROLL_COST, place

SHORT = 64  # terms, below which a plain reduction is better
BLOCK_BYTES = 2048  # of the widest operand, between two tests
CHUNK_BYTES, MAX_CHUNKS = 1 << 18, 64
GROWTH = 16
COUNTED = 1 << 14  # booleans at a time, whose count fits 16 bits

# The value that decides a reduction of booleans.
_DECIDERS = dict.fromkeys((prim.logical_or, prim.bitwise_or, prim.maximum, prim.add), True)
_DECIDERS |= dict.fromkeys((prim.logical_and, prim.bitwise_and, prim.minimum, prim.multiply), False)

_Loop: TypeAlias = tuple[int, Expr]  # an axis, and how far its index runs


def _lane_size(source: ArrayValue) -> int:
    """Lanes as wide as the operands need no packing."""
    return min(max((x.type.dtype.itemsize for x, _ in source.reads), default=8), 8)


class _Search:
    """For an element of `source` that equals `wanted`, along the first of `loops`."""

    def __init__(self, source: ArrayValue, wanted: bool, loops: Sequence[_Loop]) -> None:
        self.source, self.wanted, self.loops, self.length = source, wanted, loops, loops[0][1]
        size = _lane_size(source)
        self.lane = number_type("u", size)
        self._row_bytes = ops.maximum(ops.product(extent for _, extent in loops[1:]) * size, 1)
        self.block = self._rows(BLOCK_BYTES)

    def _rows(self, size: int) -> Expr:
        return ops.maximum(ops.quotient(ops.const(size), self._row_bytes), 1)

    def test(self, k: Nest, at: dict[int, Expr]) -> Any:
        value: Any = self.source.at(k, [at.get(a, ops.ZERO) for a in range(self.source.type.ndim)])
        return value if self.wanted else ~value

    def _any(self, k: Nest, at: dict[int, Expr], depth: int, start: Expr, stop: Expr) -> Expr:
        b, zero, is_last = k.b, ops.const(0, self.lane), depth + 1 == len(self.loops)
        found = b.variable_of(zero)
        reductions = (Reduction(found, operator.or_, zero),) if is_last else ()
        with b.count(start, stop, is_last, reductions) as i:
            own = at | {self.loops[depth][0]: i}
            if is_last:
                term = ops.convert(self.test(k, own), self.lane)
            else:
                term = self._any(k, own, depth + 1, ops.ZERO, self.loops[depth + 1][1])
            b.set(found, b.get(found) | term)
        return b.get(found)

    def between(self, k: Nest, at: dict[int, Expr], start: Expr, stop: Expr) -> Expr:
        """Where the first block that has the element starts, or the length if none does."""
        b = k.b
        found = b.variable_of(self.length)
        blocks = ops.ceiling_quotient(ops.maximum(stop - start, 0), self.block)
        with b.block() as done, b.count(0, blocks) as number:
            first = start + number * self.block
            with b.when(self._any(k, at, 0, first, ops.minimum(first + self.block, stop)).ne(0)):
                b.set(found, first)
                b.exit(done)
        return b.get(found)

    def in_threads(self, k: Nest) -> Expr:
        """As `between`, for all of the source. It goes through ever longer stretches, so that
        no thread starts on a chunk far beyond the element."""
        b, chunk_rows = k.b, self._rows(CHUNK_BYTES // max(self.source.cost // 8, 1))
        if (self.length <= chunk_rows * 2) is ops.TRUE:
            return self.between(k, {}, ops.ZERO, self.length)
        found, reached = b.variable_of(self.length), b.variable_of(ops.ZERO)
        results, hint = b.stack(8 * MAX_CHUNKS), b.words([self.length])
        with b.loop() as done:
            start = b.get(reached)
            stop = ops.minimum(ops.maximum(start * GROWTH, chunk_rows), self.length)
            span = ops.maximum(stop - start, 0)
            count = ops.minimum(ops.maximum(ops.quotient(span, chunk_rows), 1), MAX_CHUNKS)
            each = ops.ceiling_quotient(span, count)
            with b.count(0, count, independent=True, grain=ops.ONE) as chunk:
                first = start + chunk * each
                # A chunk is skipped only once an earlier one has found the element.
                last = ops.select(b.load(I64, hint) < first, first, ops.minimum(first + each, stop))
                own = self.between(Nest(b), {}, first, last)
                b.store(ops.offset(results, chunk * 8), own)
                with b.when(own < self.length):
                    b.store(hint, own)
            with b.count(0, count) as chunk:
                b.set(found, ops.minimum(b.get(found), b.load(I64, ops.offset(results, chunk * 8))))
            b.set(reached, stop)
            b.exit_if((b.get(found) < self.length) | stop.eq(self.length), done)
        return b.get(found)


def _each_line(
    c: Lowering,
    node: CNode,
    search: _Search,
    finish: Callable[[Nest, dict[int, Expr], Expr], Expr],
) -> Any:
    """`finish` makes the result from where the search has stopped."""
    if not isinstance(node.type, Array):
        k = Nest(c.b)
        return finish(k, {}, search.in_threads(k))
    source = search.source
    kept = [axis for axis in range(source.type.ndim) if axis != search.loops[0][0]]

    def element(k: Nest, index: Index) -> Expr:
        at = dict(zip(kept, index, strict=True))
        return finish(k, at, search.between(k, at, ops.ZERO, search.length))

    shape = [source.shape[axis] for axis in kept]
    return place(c, node, Lazy(node.type, shape, element, scattered(source), UNROLL_COST + 1))


def _count(b: Builder, flags: ArrayValue) -> Expr:
    size, index = _lane_size(flags), [ops.ZERO] * flags.type.ndim
    lane = Operation(prim.add, np.dtype(f"u{max(size, 2)}"))
    axis = next(a for a in flags.type.order[::-1] if flags.shape[a] is not ops.ONE)
    blocks = ops.ceiling_quotient(flags.size, COUNTED)
    chunks = ops.minimum(ops.maximum(ops.quotient(blocks * size, ops.const(16)), 1), MAX_CHUNKS)
    results, each = b.stack(8 * MAX_CHUNKS), ops.ceiling_quotient(blocks, chunks)
    with b.count(
        0, chunks, independent=True, grain=None if chunks is ops.ONE else ops.ONE
    ) as chunk:
        k, own = Nest(b), b.variable_of(ops.ZERO)

        def term(at: dict[int, Expr]) -> list[Any]:
            return [
                numbers.cast(flags.at(k, [at.get(a, i) for a, i in enumerate(index)]), lane.dtype)
            ]

        with b.count(chunk * each, ops.minimum(chunk * each + each, blocks)) as block:
            span = axis, block * COUNTED, ops.minimum(block * COUNTED + COUNTED, flags.size)
            [found] = numbers.parts(fold(b, [lane], term, [span], True)[0])
            b.set(own, b.get(own) + ops.convert(found, I64))
        b.store(ops.offset(results, chunk * 8), b.get(own))
    total = b.variable_of(ops.ZERO)
    with b.count(0, chunks) as chunk:
        b.set(total, b.get(total) + b.load(I64, ops.offset(results, chunk * 8)))
    return b.get(total)


def _counted(c: Lowering, node: CNode) -> ArrayValue | None:
    """The booleans, if the node adds up all of a long, flat array of them."""
    operation, terms = node.operands[:2]
    if known_value(operation.type) is not prim.add or not isinstance(node.type, Scalar):
        return None
    if not (isinstance(terms, CNode) and terms.placement is Placement.INLINE):
        return None
    if terms.callee is not prim.astype:
        return None
    flags, is_exact = c.value(terms.inputs[1]), node.type.dtype.char in "ilqILQd"
    is_long = flags.type.dtype.kind == "b" and flags.is_flat and flags.size.hi > COUNTED
    return flags if is_exact and is_long else None


def reduce_booleans(c: Lowering, node: CNode, source: ArrayValue) -> Any:
    """The value of a reduction, or None unless it is a long search or count."""
    if (flags := _counted(c, node)) is not None:
        return numbers.cast(_count(c.b, flags), source.type.dtype)
    primitive, axes = known_value(node.inputs[1].type), known_value(node.inputs[3].type)
    if source.type.dtype.kind != "b" or primitive not in _DECIDERS:
        return None
    loops = [(a, source.shape[a]) for a in source.type.order if source.shape[a] is not ops.ONE]
    if isinstance(node.type, Array):
        loops = [loop for loop in loops[-1:] if (loop[0],) == axes]
    elif source.is_flat:
        loops = [(axis, source.size) for axis, _ in loops[-1:]]
    if not loops or loops[-1][1].hi < SHORT:
        return None
    search = _Search(source, _DECIDERS[primitive], loops)

    def finish(_k: Nest, _at: dict[int, Expr], block: Expr) -> Expr:
        return block < search.length if search.wanted else block >= search.length

    return _each_line(c, node, search, finish)


def first_true(c: Lowering, node: CNode, source: ArrayValue, axis: int) -> Any:
    search = _Search(source, True, [(axis, source.shape[axis])])

    def finish(k: Nest, at: dict[int, Expr], block: Expr) -> Expr:
        found = k.b.variable_of(search.length)
        with k.b.block() as done, k.b.count(block, search.length) as i:
            is_found = search.test(k, at | {axis: i})
            with k.b.when(is_found):
                k.b.set(found, i)
                k.b.exit(done)
        return k.b.get(found)

    return _each_line(c, node, search, finish)
