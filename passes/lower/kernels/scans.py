"""Lowers scans, whose terms are combined strictly in order."""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import ArrayValue, Index, Kernel, Lazy, Memory
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.elementwise import rounded
from anfjit.passes.lower.kernels.folds import Accumulator
from anfjit.passes.lower.kernels.nests import UNROLL_COST, allocate, nest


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
        running = Accumulator(b, start)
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
