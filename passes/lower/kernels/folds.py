"""The loops that combine the terms of several reductions side by side, in registers.

A float sum adds blocks in vector lanes, and the blocks' sums with compensation, which is at least
as accurate as pairwise summation.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from anfjit.ir import prim
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.statements import Reduction
from anfjit.ir.prim.elementwise import DType, Elementwise
from anfjit.passes.fusion.axes import UNROLLED_TERMS

VECTOR_BLOCK, SERIAL_BLOCK = 1024, 64  # terms added without compensation

Range: TypeAlias = tuple[int, Expr, Expr]  # an axis, a start and a stop


class Accumulator:
    def __init__(self, b: Builder, initial: Number) -> None:
        self.b = b
        self.variables = [b.variable_of(part) for part in numbers.parts(initial)]

    def get(self) -> Any:
        return numbers.from_parts([self.b.get(variable) for variable in self.variables])

    def set(self, value: Number) -> None:
        for variable, part in zip(self.variables, numbers.parts(value), strict=True):
            self.b.set(variable, part)


@dataclass(frozen=True)
class Operation:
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


def fold(
    b: Builder,
    operations: Sequence[Operation],
    terms: Callable[[dict[int, Expr]], list[Number]],
    ranges: list[Range],
    simd: bool,
) -> list[Number]:
    """Combine each operation's terms over `ranges`. With `simd`, the innermost may be regrouped."""
    lengths = [(stop - start).constant for _, start, stop in ranges]
    if None not in lengths and ops.product(map(ops.const, lengths)).value <= UNROLLED_TERMS:
        results = [op.identity for op in operations]
        for point in itertools.product(*map(range, lengths)):
            at = {axis: start + i for (axis, start, _), i in zip(ranges, point, strict=True)}
            results = [op.primitive.scalar(*x) for op, *x in zip(operations, results, terms(at))]
        return results

    (axis, start, stop), inner = ranges[0], ranges[1:]
    if inner and None not in lengths[1:] and ops.product(map(ops.const, lengths[1:])).value <= 4:
        simd = False  # the inner axes unroll, and leave this loop with a stride

    def step(i: Expr) -> list[Number]:
        if not inner:
            return terms({axis: i})
        return fold(b, operations, lambda at: terms({**at, axis: i}), inner, simd)

    def run(first: Expr, last: Expr) -> list[Number]:
        totals = [Accumulator(b, op.identity) for op in operations]
        reductions = tuple(
            Reduction(variable, op.primitive.scalar, unit)
            for op, total in zip(operations, totals, strict=True)
            for variable, unit in zip(total.variables, numbers.parts(op.identity), strict=True)
            if simd and not inner
        )
        with b.count(first, last, bool(reductions), reductions) as i:
            for op, total, term in zip(operations, totals, step(i), strict=True):
                total.set(op.primitive.scalar(total.get(), term))
        return [total.get() for total in totals]

    block = VECTOR_BLOCK if simd and not inner else SERIAL_BLOCK
    if not any(op.rounds for op in operations) or ((stop - start) <= block) is ops.TRUE:
        return run(start, stop)
    sums = [_Compensated(b, op) for op in operations]
    with b.count(0, ops.ceiling_quotient(ops.maximum(stop - start, 0), block)) as number:
        first = start + number * block
        for total, part in zip(sums, run(first, ops.minimum(first + block, stop)), strict=True):
            total.include(part)
    return [total.result() for total in sums]


class _Compensated:
    """A running result that also keeps what a float sum has rounded away."""

    def __init__(self, b: Builder, op: Operation) -> None:
        self.op, self.total = op, Accumulator(b, op.identity)
        self.error = Accumulator(b, op.identity) if op.rounds else None

    def include(self, part: Any) -> None:
        before = self.total.get()
        after = self.op.primitive.scalar(before, part)
        if self.error is not None:
            seen = after - before  # Knuth's two-sum
            self.error.set(self.error.get() + ((before - (after - seen)) + (part - seen)))
        self.total.set(after)

    def result(self) -> Number:
        if self.error is None:
            return self.total.get()
        pairs = zip(numbers.parts(self.total.get()), numbers.parts(self.error.get()), strict=True)
        return numbers.from_parts([ops.select(numbers.is_finite(e), x + e, x) for x, e in pairs])
