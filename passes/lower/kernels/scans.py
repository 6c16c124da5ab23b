"""Lowers scans, which combine their terms in order. A device cuts a long vector into chunks."""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.placement import Placement
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import ArrayValue, Index, Lazy, Memory, Nest, scattered
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.elementwise import rounded
from anfjit.passes.lower.kernels.folds import Accumulator, Operation, fold
from anfjit.passes.lower.kernels.nests import UNROLL_COST, allocate, nest
from anfjit.passes.lower.kernels.sweeps import part_of, pieces

MIN_CHUNKED, CHUNK = 1 << 14, 512  # elements


@lowers(prim.scan)
def _scan(c: Lowering, node: CNode, _: None, source: ArrayValue, __: None) -> ArrayValue:
    assert isinstance(node.type, Array)
    primitive, axis = known_value(node.inputs[1].type), known_value(node.inputs[3].type)
    b, dtype = c.b, node.type.dtype
    # Starting from a true identity keeps a test for the first element off the critical path.
    exact = primitive.identity is not None and not (
        primitive is prim.multiply and dtype.kind == "c"
    )
    start: Any = numbers.literal(primitive.identity(dtype) if exact else 0, dtype)
    if primitive is prim.add and dtype.kind in "fc":
        start = -start

    def advance(running: Accumulator, value: Number, step: Expr) -> Number:
        combined = rounded(primitive.scalar(running.get(), value), dtype)
        combined = combined if exact else numbers.choose(step.eq(0), value, combined)
        running.set(combined)
        return combined

    def element(k: Nest, _: Index) -> Number:
        step, running = k.step, k.once((node, "total"), (), lambda: Accumulator(b, start))
        assert step is not None, "`fuse` lets a scan run along only in a serial loop"
        return k.once(node, [step], lambda: advance(running, source.at(k, [step]), step))

    if node.placement is Placement.RUNNING:
        c.has_running_scans = True
        return Lazy(node.type, source.shape, element, scattered(source), source.cost + 1)
    target, k = allocate(c, node.type, source.shape, node), Nest(b)
    is_long_vector = node.type.ndim == 1 and source.size.hi >= MIN_CHUNKED
    operation = Operation(primitive, dtype)
    if c.unit.device is not None and is_long_vector and exact and _may_regroup(operation):
        length = ops.select(source.size < MIN_CHUNKED, ops.const(MIN_CHUNKED), CHUNK)
        starts = _chunk_starts(c, operation, source, length, start)
        with b.count(0, starts.size, independent=True) as chunk:
            own, (first, count) = Nest(b), part_of(source.size, length, chunk)
            running = Accumulator(b, starts.get(b, [chunk]))
            with b.count(first, first + count) as i:
                target.put(b, [i], advance(running, source.at(own, [i]), i))
        return target

    def line(index: Index) -> None:
        running = Accumulator(b, start)
        with b.count(0, source.shape[axis]) as k.step:
            at = (*index[:axis], k.step, *index[axis + 1 :])
            target.put(b, at, advance(running, source.at(k, at), k.step))

    shape = [ops.ONE if own == axis else extent for own, extent in enumerate(source.shape)]
    nest(b, Lazy(node.type, shape, source.at, weight=UNROLL_COST + 1), line)
    return target


def _may_regroup(operation: Operation) -> bool:
    return not operation.keeps_order and operation.dtype.char != "e"


def _chunk_starts(
    c: Lowering, operation: Operation, source: ArrayValue, length: Expr, start: Number
) -> Memory:
    """For each chunk of a vector, what the scan has come to ahead of it."""
    b, chunks = c.b, pieces(source.size, length)
    starts = allocate(c, Array.fresh(operation.dtype, (None,)), [chunks])
    with b.count(0, chunks, independent=True) as chunk:
        k, (first, count) = Nest(b), part_of(source.size, length, chunk)
        span = 0, first, first + ops.assume(ops.select(chunks > 1, count, 0), 0, CHUNK)
        [total] = fold(b, [operation], lambda at: [source.at(k, [at[0]])], [span], simd=True)
        starts.put(b, [chunk], total)
    running = Accumulator(b, start)
    with b.count(0, chunks) as chunk:
        before, own = running.get(), starts.get(b, [chunk])
        starts.put(b, [chunk], before)
        running.set(operation.primitive.scalar(before, own))
    return starts
