"""Lowers reductions and scans.

A float sum adds blocks in vector lanes, and the blocks' sums with compensation, which is at least
as accurate as pairwise summation. A large reduction is cut into chunks by its shape alone, so
its result does not depend on how many threads run them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.statements import Reduction
from anfjit.ir.placement import Placement
from anfjit.ir.prim.elementwise import DType, Elementwise
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import (
    ArrayValue,
    Index,
    Kernel,
    Lazy,
    Memory,
    dense_strides,
    scattered,
)
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.elementwise import rounded
from anfjit.passes.lower.kernels.nests import UNROLL_COST, allocate, fill, nest, place

UNROLLED_TERMS = 8
VECTOR_BLOCK, SERIAL_BLOCK = 1024, 64  # terms added without compensation
CHUNK_TERMS, MAX_CHUNKS, MAX_CHUNKED_OUTPUT = 1 << 14, 64, 1 << 12


class _Accumulator:
    def __init__(self, b: Builder, initial: Number) -> None:
        self.b = b
        self.variables = [b.variable_of(part) for part in numbers.parts(initial)]

    def get(self) -> Any:
        return numbers.from_parts([self.b.get(variable) for variable in self.variables])

    def set(self, value: Number) -> None:
        for variable, part in zip(self.variables, numbers.parts(value), strict=True):
            self.b.set(variable, part)


@dataclass(frozen=True)
class _Operation:
    primitive: Elementwise
    dtype: DType

    @property
    def identity(self) -> Number:
        assert self.primitive.identity is not None
        return numbers.literal(self.primitive.identity(self.dtype), self.dtype)

    @property
    def rounds(self) -> bool:
        return self.primitive is prim.add and self.dtype.kind in "fc"

    @property
    def keeps_order(self) -> bool:
        """A regrouped product could overflow where NumPy's does not."""
        return self.primitive is prim.multiply and self.dtype.kind in "fc"


_Range = tuple[int, Expr, Expr]  # an axis, a start and a stop


def _fold(
    k: Kernel,
    op: _Operation,
    term: Callable[[dict[int, Expr]], Number],
    ranges: list[_Range],
    simd: bool,
) -> Number:
    """Combine the terms over `ranges`. With `simd`, the innermost loop may be regrouped."""
    b, combine = k.b, op.primitive.scalar
    lengths = [(stop - start).constant for _, start, stop in ranges]
    if None not in lengths and ops.product(map(ops.const, lengths)).value <= UNROLLED_TERMS:
        result = op.identity
        for point in itertools.product(*map(range, lengths)):
            at = {axis: start + i for (axis, start, _), i in zip(ranges, point, strict=True)}
            result = combine(result, term(at))
        return result

    (axis, start, stop), inner = ranges[0], ranges[1:]
    if inner and None not in lengths[1:] and ops.product(map(ops.const, lengths[1:])).value <= 4:
        simd = False  # the inner axes unroll, and leave this loop with a stride

    def step(i: Expr) -> Number:
        if not inner:
            return term({axis: i})
        return _fold(k, op, lambda at: term({**at, axis: i}), inner, simd)

    def run(first: Expr, last: Expr) -> Number:
        total = _Accumulator(b, op.identity)
        reductions: tuple[Reduction, ...] = ()
        if simd and not inner:
            pairs = zip(total.variables, numbers.parts(op.identity), strict=True)
            reductions = tuple(Reduction(variable, combine, unit) for variable, unit in pairs)
        with b.count(first, last, bool(reductions), reductions) as i:
            value = step(i)
            total.set(combine(total.get(), value))
        return total.get()

    block = VECTOR_BLOCK if simd and not inner else SERIAL_BLOCK
    if not op.rounds or ((stop - start) <= block) is ops.TRUE:
        return run(start, stop)
    total, error = _Accumulator(b, op.identity), _Accumulator(b, op.identity)
    with b.count(0, ops.ceiling_quotient(ops.maximum(stop - start, 0), block)) as number:
        first = start + number * block
        part: Any = run(first, ops.minimum(first + block, stop))
        before = total.get()
        after = before + part
        seen = after - before  # Knuth's two-sum recovers what the addition rounded away
        error.set(error.get() + ((before - (after - seen)) + (part - seen)))
        total.set(after)
    pairs = zip(numbers.parts(total.get()), numbers.parts(error.get()), strict=True)
    return numbers.from_parts([ops.select(numbers.is_finite(e), x + e, x) for x, e in pairs])


class _Plan:
    """The loops of one reduction."""

    def __init__(self, primitive: Elementwise, source: ArrayValue, axes: Sequence[int]) -> None:
        self.op, self.source = _Operation(primitive, source.type.dtype), source
        self.kept = [axis for axis in range(source.type.ndim) if axis not in axes]
        order = range(source.type.ndim) if self.op.keeps_order else source.type.order
        moving = [axis for axis in order if source.shape[axis] is not ops.ONE]
        reduced = [axis for axis in moving if axis in axes]
        self.terms = ops.product(source.shape[axis] for axis in reduced)
        self.ranges: list[_Range] = [(axis, ops.ZERO, source.shape[axis]) for axis in reduced]
        innermost = bool(reduced) and moving[-len(reduced) :] == reduced
        if innermost and source.is_flat and not self.op.keeps_order:
            self.ranges = [(reduced[-1], ops.ZERO, self.terms)]
        self.simd = bool(reduced) and moving[-1] in axes and not self.op.keeps_order
        self.is_outermost = bool(reduced) and moving[0] in axes

    def value(self, k: Kernel, index: Index, ranges: list[_Range] | None = None) -> Number:
        outer = dict(zip(self.kept, index, strict=True))

        def term(inner: dict[int, Expr]) -> Number:
            at = outer | inner
            return self.source.at(k, [at.get(a, ops.ZERO) for a in range(self.source.type.ndim)])

        return _fold(k, self.op, term, self.ranges if ranges is None else ranges, self.simd)

    def result(self, kind: Array) -> Lazy:
        terms = self.terms.constant
        weight = UNROLL_COST + 1
        if terms is not None and terms <= UNROLLED_TERMS:
            weight = 1 + terms * self.source.cost
        shape = [self.source.shape[axis] for axis in self.kept]
        return Lazy(kind, shape, self.value, scattered(self.source), weight)

    def chunks(self, outputs: Expr) -> tuple[Expr, Expr]:
        """How many chunks the outermost loop is cut into, and how long each is."""
        if not self.is_outermost or self.op.keeps_order:
            return ops.ONE, ops.ONE
        rows = self.ranges[0][2]
        wanted = ops.quotient(ops.assume(self.terms * outputs, 0, 2**62), ops.const(CHUNK_TERMS))
        wanted = ops.minimum(ops.minimum(wanted, ops.quotient(rows, ops.const(16))), MAX_CHUNKS)
        count = ops.select(outputs <= MAX_CHUNKED_OUTPUT, ops.maximum(wanted, 1), 1)
        return count, ops.ceiling_quotient(ops.assume(rows, 0, 2**62), count)

    def fill_in_chunks(self, b: Builder, partials: Memory, length: Expr) -> None:
        axis, _, rows = self.ranges[0]
        shape, kind = partials.shape[1:], partials.type
        order = tuple(own - 1 for own in kind.order[1:])
        like = Lazy(
            Array(kind.dtype, kind.shape[1:], order), shape, self.value, weight=UNROLL_COST + 1
        )
        with b.count(0, partials.shape[0], independent=True) as chunk:
            k, start = Kernel(b), chunk * length
            ranges = [(axis, start, ops.minimum(start + length, rows)), *self.ranges[1:]]
            nest(b, like, lambda i: partials.put(b, (chunk, *i), self.value(k, i, ranges)))


def _partials_type(kind: Array) -> Array:
    return Array(kind.dtype, (None, *kind.shape), (0, *(axis + 1 for axis in kind.order)))


def reduce_all(c: Lowering, primitive: Elementwise, source: ArrayValue) -> Number:
    plan = _Plan(primitive, source, range(source.type.ndim))
    count, length = plan.chunks(ops.ONE)
    if count is ops.ONE:
        return plan.value(Kernel(c.b), ())
    kind = _partials_type(Array.fresh(source.type.dtype, ()))
    data = c.b.stack(MAX_CHUNKS * kind.dtype.itemsize)
    partials = Memory(kind, [count], data, dense_strides(kind, [count]), ops.NO_REF)
    plan.fill_in_chunks(c.b, partials, length)
    final = _Plan(primitive, partials, [0])
    final.simd = False
    return final.value(Kernel(c.b), ())


@lowers(prim.reduce)
def _reduce(c: Lowering, node: CNode, _: None, source: ArrayValue, __: Any) -> Any:
    primitive, axes = known_value(node.inputs[1].type), known_value(node.inputs[3].type)
    if primitive.ufunc.identity is None:
        message = f"zero-size array to reduction operation {primitive.name} which has no identity"
        c.fail_if(ops.any_of(source.shape[axis].eq(0) for axis in axes), ValueError(message))
    if not isinstance(node.type, Array):
        return reduce_all(c, primitive, source)
    plan = _Plan(primitive, source, axes)
    result = plan.result(node.type)
    count, length = plan.chunks(result.size)
    if count is ops.ONE or node.placement not in (None, Placement.STACK):
        return place(c, node, result)

    # With one chunk, its partial results are the answer, and go straight to the target.
    b, kind, shape = c.b, _partials_type(node.type), [count, *result.shape]
    target, many = allocate(c, node.type, result.shape, node), count > 1
    spare = allocate(c, kind, [ops.select(many, count, 0), *result.shape])
    partials = replace(spare, shape=shape, data=ops.select(many, spare.data, target.data))
    plan.fill_in_chunks(b, partials, length)
    with b.when(many):
        final = _Plan(primitive, partials, [0])
        final.simd = False
        fill(Kernel(b), target, final.result(node.type))
    return target


@lowers(prim.scan)
def _scan(c: Lowering, node: CNode, _: None, source: ArrayValue, __: None) -> Memory:
    assert isinstance(node.type, Array)
    primitive, axis = known_value(node.inputs[1].type), known_value(node.inputs[3].type)
    b, dtype = c.b, node.type.dtype
    target, k = allocate(c, node.type, source.shape, node), Kernel(c.b)
    # Starting from a true identity keeps a test for the first element off the critical path.
    exact = primitive.identity is not None and not (
        primitive is prim.multiply and dtype.kind == "c"
    )
    start: Any = numbers.literal(primitive.identity(dtype) if exact else 0, dtype)
    if primitive is prim.add and dtype.kind in "fc":
        start = -start

    def line(index: Index) -> None:
        running = _Accumulator(b, start)
        with b.count(0, source.shape[axis]) as i:
            at = (*index[:axis], i, *index[axis + 1 :])
            value = source.at(k, at)
            combined = rounded(primitive.scalar(running.get(), value), dtype)
            combined = combined if exact else numbers.choose(i.eq(0), value, combined)
            running.set(combined)
            target.put(b, at, combined)

    shape = [ops.ONE if own == axis else extent for own, extent in enumerate(source.shape)]
    nest(b, Lazy(node.type, shape, source.at, weight=UNROLL_COST + 1), line)
    return target
