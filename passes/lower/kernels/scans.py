"""Lowers scans, whose terms are combined strictly in order."""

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
from anfjit.passes.lower.array_values import ArrayValue, Index, Lazy, Nest, scattered
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.elementwise import rounded
from anfjit.passes.lower.kernels.folds import Accumulator
from anfjit.passes.lower.kernels.nests import UNROLL_COST, allocate, nest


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

    def line(index: Index) -> None:
        running = Accumulator(b, start)
        with b.count(0, source.shape[axis]) as k.step:
            at = (*index[:axis], k.step, *index[axis + 1 :])
            target.put(b, at, advance(running, source.at(k, at), k.step))

    shape = [ops.ONE if own == axis else extent for own, extent in enumerate(source.shape)]
    nest(b, Lazy(node.type, shape, source.at, weight=UNROLL_COST + 1), line)
    return target
