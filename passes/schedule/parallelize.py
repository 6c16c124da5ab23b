"""Gives the outermost independent loops to the thread pool, in chunks worth a thread's while."""

from __future__ import annotations

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, cost_of, leaves, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import F64, I64

CHUNK_WORK = 60_000  # scalar operations: some microseconds in vector code, well above a hand-over
MIN_CHUNKS = 4  # in less work, moving the data between the caches costs more than threads gain
SPREAD_WORK = 1 << 19  # multiply-adds in a product that surely runs on the pool
LANE_MULTIPLE = 64  # chunks of an innermost loop hold whole vectors and whole cache lines
LIGHT = 30  # operations in an iteration
UNKNOWN_TRIPS, WHILE_TRIPS = 128, 16


def parallelize(module: st.Module) -> None:
    # Products leave their results in the caches of all the cores, so then one thread moves more.
    calls = (s for f in module.functions for s in st.walk(f.body) if isinstance(s, st.Call))
    is_spread = any(call.work is not None and call.work.hi >= SPREAD_WORK for call in calls)
    for function in module.functions:
        pending = list(function.body)
        for statement in pending:
            if not (isinstance(statement, st.For) and _try_threads(module, statement, is_spread)):
                pending += [inner for body in statement.bodies for inner in body]


def _try_threads(module: st.Module, loop: st.For, is_spread: bool) -> bool:
    if not loop.independent or loop.reductions:
        return False
    if loop.grain is not None:
        return True
    grain = grain_of(loop, is_spread)
    if not any(
        isinstance(inner, st.Call) or (isinstance(inner, st.For) and inner.independent)
        for inner in st.walk(loop.body)
    ):
        grain = (grain + (LANE_MULTIPLE - 1)) & -LANE_MULTIPLE
    if (loop.stop - loop.start <= grain) is ops.TRUE:
        module.remark(loop.span, "one thread", "it has too little work")
        return False
    loop.grain = grain
    return True


def work_of(loop: st.For) -> Expr:
    """The operations in one iteration."""
    work = _work(loop.body, st.defined_in(loop.body) | {loop.index})
    return ops.select(work > 1, work, 1)


def grain_of(loop: st.For, is_spread: bool = False) -> Expr:
    """How many iterations are worth handing to a thread."""
    work, chunk = work_of(loop), CHUNK_WORK // 4 if is_spread else CHUNK_WORK
    iterations = chunk / work + 1
    grain = ops.const(iterations.value) if iterations.is_const else ops.convert(iterations, I64)
    trips = ops.maximum(loop.stop - loop.start, 1)
    is_small = ops.convert(trips, F64) * work < MIN_CHUNKS * chunk
    return ops.assume(ops.select(is_small, trips, grain), 1, MIN_CHUNKS * CHUNK_WORK + 1)


def _work(body: st.Body, inner: set[Expr]) -> Expr:
    """The operations in one run of `body`, in terms of values from outside the loop."""

    def known(expr: Expr) -> Expr:
        if inner.isdisjoint(leaves([expr])):
            return ops.convert(expr, F64)
        if expr.op is Op.MIN and inner.isdisjoint(leaves(expr.args[1:])):  # a block of a range
            return ops.convert(expr.args[1], F64)
        return ops.const(min(max(expr.hi, 1), UNKNOWN_TRIPS), F64)

    body = [statement for statement in body if not isinstance(statement, st.ColdBlock)]
    own = cost_of(postorder(expr for statement in body for expr in statement.operands))
    total = ops.const(own + sum(isinstance(s, st.Load | st.Store) for s in body), F64)
    for statement in body:
        if isinstance(statement, st.Call) and statement.work is not None:
            total += known(statement.work)
        for nested in statement.bodies[getattr(statement, "rare", False) :]:
            trips = ops.const(WHILE_TRIPS if isinstance(statement, st.Loop) else 1)
            trips = statement.stop - statement.start if isinstance(statement, st.For) else trips
            total += known(trips) * _work(nested, inner)
    return total
