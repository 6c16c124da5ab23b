"""Chooses the independent loops whose iterations run side by side in vector lanes.

The loop need not be innermost: a serial loop inside it runs in all the lanes at once, which keeps
every bit of each lane's result. The back end picks the number of lanes.
"""

from __future__ import annotations

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.lanes import Lanes, access
from anfjit.ir.loops.node import Expr, cost_of, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.passes.schedule.dependence import MissedOptimization

GATHER_COST = 3  # per element, in operations that vectors would have to save
CHAIN_COST = 6
_VECTORIZABLE = (st.Load, st.Store, st.Get, st.Set, st.Declare, st.For)


def vectorize(module: st.Module) -> None:
    for function in module.functions:
        for loop in reversed(list(st.walk(function.body))):  # inner loops first
            if isinstance(loop, st.For) and loop.independent:
                try:
                    loop.simd = _condition(loop)
                except MissedOptimization as obstacle:
                    module.remark(loop.span, "scalar", str(obstacle))


def _condition(loop: st.For) -> Expr:
    """The test that strides which are not known yet are those of adjacent elements."""
    statements = list(st.walk(loop.body))
    if not all(isinstance(s, _VECTORIZABLE) for s in statements):
        raise MissedOptimization("it branches or calls a routine")
    if (loop.stop - loop.start).hi < 2:
        raise MissedOptimization("it is too short")
    lanes = Lanes(loop)
    for inner in statements:
        if isinstance(inner, st.For) and (
            inner.simd is not None or lanes.varies(inner.start) or lanes.varies(inner.stop)
        ):
            raise MissedOptimization(
                "a loop inside it has the lanes, or differs from iteration to iteration"
            )
    varying = [e for e in postorder(x for s in statements for x in s.operands) if lanes.varies(e)]
    if any(expr.op in (Op.APPLY, Op.LIBM, Op.PYTHON_MATH) for expr in varying):
        raise MissedOptimization("an operation in it has no vector form")
    tests = [
        lanes.adjacent(*place)
        for s in statements
        if (place := access(s)) and lanes.varies(place[0])
    ]
    loads = (access(s) for s in statements if isinstance(s, st.Load))
    gathers = tests.count(ops.FALSE) - sum(bool(own and lanes.interleaving(*own)) for own in loads)
    # Lanes also cut the one chain of a float reduction, whose steps wait for each other.
    chain = CHAIN_COST * sum(own.identity.type.kind == "f" for own in loop.reductions)
    if gathers * GATHER_COST > cost_of(varying) + len(tests) - gathers + chain:
        raise MissedOptimization("its elements are not next to each other")
    return ops.all_of(test for test in dict.fromkeys(tests) if test is not ops.FALSE)
