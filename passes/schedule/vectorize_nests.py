"""Runs the iterations of a loop that the user wrote side by side in vector lanes.

Of the independent loops in a nest, the one that promises most is taken. It need not be innermost:
a serial loop inside it runs in all the lanes at once, which keeps every bit of each lane's result.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.lanes import Lanes, access
from anfjit.ir.loops.node import Expr, Substitution, cost_of, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64
from anfjit.passes.schedule.copying import is_check, walk_usual
from anfjit.passes.schedule.dependence import MissedOptimization
from anfjit.passes.schedule.predication import Predication

LANES = 4  # that the estimates assume
GATHER, MASKED_STORE, ADD_LATENCY, BRANCH = 3, 3, 10, 3  # in scalar operations, per element
PASSES = 32  # of an inner loop of unknown length
WORTHWHILE = 1.3
SCALAR_STRETCH = 16  # scalar iterations after a vector iteration has been abandoned
_ONE_LANE_AT_A_TIME = (Op.QUOT, Op.REM, Op.WIDE_REM)


@dataclass
class Plan:
    loop: st.For
    vector: st.For
    cursor: st.Variable
    abandoned: st.Label | None
    gain: float


def widen_loops(module: st.Module) -> None:
    for function in module.functions:
        plans = {
            plan.loop: _plan(plan.loop) if use_vector_forms(plan.loop) else plan
            for plan in choose(function.body, module)
        }
        for body in st.all_bodies(function.body) if plans else ():
            body[:] = [
                _vectorized(plans[s]) if isinstance(s, st.For) and s in plans else s for s in body
            ]


def use_vector_forms(loop: st.For) -> bool:
    """Replace the C library's functions in a loop. Returns whether it has any.

    Its scalar iterations get the vector forms too, since which those are depends on the threads.
    """
    statements = list(st.walk(loop.body))
    varying, change = st.defined_in(loop.body) | {loop.index}, Substitution({})
    exprs = list(postorder(x for statement in statements for x in statement.operands))
    if not any(expr.op is Op.PYTHON_MATH for expr in exprs):
        return False
    for expr in exprs:
        if not varying.isdisjoint(expr.args):
            varying.add(expr)
            if expr.op is Op.PYTHON_MATH:
                form = (
                    numbers.power if expr.value == "float_power" else partial(ops.math, expr.value)
                )
                change.done[expr] = form(*map(change, expr.args))
    for statement in statements:
        statement.rewrite(change)
    return True


def choose(body: st.Body, module: st.Module | None = None) -> list[Plan]:
    """A module gets the reasons why loops were passed over."""
    plans = []
    for statement in body:
        if is_check(statement) or getattr(statement, "is_fallback", False):
            continue
        inner = [plan for nested in statement.bodies for plan in choose(nested, module)]
        if isinstance(statement, st.For) and (
            statement.is_dependence_free or statement.lockstep is not None
        ):
            try:
                own = _plan(statement)
                if all(own.gain > WORTHWHILE * plan.gain for plan in inner):
                    inner = [own]
            except MissedOptimization as obstacle:
                if module is not None and not inner:
                    module.remark(statement.span, "scalar", str(obstacle))
        plans += inner
    return plans


def _plan(loop: st.For) -> Plan:
    if (loop.stop - loop.start).hi < LANES:
        raise MissedOptimization("it is too short")
    cursor, abandoned = st.Variable(I64), st.Label()

    def abandon(b: Builder, index: Expr) -> None:
        b.set(cursor, ops.across_lanes(Op.FIRST, index))
        b.exit(abandoned)

    found = Predication(loop, abandon, may_reduce=loop.lockstep is None)
    vector = st.For(found.index, loop.start, loop.stop, found.body, span=loop.span)
    vector.reductions = tuple(found.reductions)
    lanes, tests = Lanes(vector), [ops.TRUE if loop.lockstep is None else loop.lockstep]
    for statement in walk_usual(vector.body):
        if isinstance(statement, st.For) and (
            lanes.varies(statement.start) or lanes.varies(statement.stop)
        ):
            raise MissedOptimization(
                "the length of a loop inside it differs from iteration to iteration"
            )
        if (place := access(statement)) is not None and lanes.varies(place[0]):
            tests.append(lanes.adjacent(*place))
        elif isinstance(statement, st.Store):
            raise MissedOptimization("its iterations store to one place")
    vector.simd = ops.all_of(test for test in dict.fromkeys(tests) if test is not ops.FALSE)
    gain = _scalar_cost(loop.body) / _vector_cost(vector.body, lanes, set())
    if gain < WORTHWHILE:
        raise MissedOptimization(
            "scattered elements, or a sum whose order must stay, would eat the gain"
        )
    return Plan(loop, vector, cursor, abandoned if found.checks else None, gain)


def _iterations(statement: st.Statement) -> int:
    if isinstance(statement, st.For):
        return min(max((statement.stop - statement.start).hi, 1), PASSES)
    return PASSES if isinstance(statement, st.Loop) else 1


def _scalar_cost(body: st.Body, seen: set[Expr] | None = None, repeats: bool = True) -> float:
    """An iteration that hands on a float takes at least the latency of an addition."""
    seen, total = set() if seen is None else seen, 0.0
    for statement in body:
        if not isinstance(statement, st.ColdBlock):
            exprs = list(postorder(statement.operands, seen))
            seen.update(exprs)
            total += cost_of(exprs) + isinstance(statement, st.Load | st.Store | st.If)
        if not is_check(statement) and not isinstance(statement, st.ColdBlock):
            is_loop = isinstance(statement, st.For | st.Loop)
            arms = [_scalar_cost(inner, seen, is_loop) for inner in statement.bodies]
            is_branch = isinstance(statement, st.If)
            total += BRANCH + max(arms) if is_branch else _iterations(statement) * sum(arms)
    own = {s.variable for s in walk_usual(body) if isinstance(s, st.Declare)}
    sets = (s.variable for s in walk_usual(body) if isinstance(s, st.Set))
    is_chained = repeats and any(v.type.kind == "f" and v not in own for v in sets)
    return max(total + repeats, ADD_LATENCY * is_chained)


def _vector_cost(body: st.Body, lanes: Lanes, seen: set[Expr]) -> float:
    total = 1 / LANES
    for statement in body:
        if isinstance(statement, st.ColdBlock):
            continue
        for expr in list(postorder(statement.operands, seen)):
            seen.add(expr)
            total += _operation_cost(expr, lanes)
        if (place := access(statement)) is not None:
            is_scattered = lanes.varies(place[0]) and lanes.adjacent(*place) is ops.FALSE
            is_masked = statement.mask is not None  # type: ignore[attr-defined]
            total += GATHER * (1 + 2 * is_masked) if is_scattered else 1 / LANES
            total += MASKED_STORE * (is_masked and isinstance(statement, st.Store))
        if not is_check(statement):
            total += _iterations(statement) * sum(
                _vector_cost(inner, lanes, seen) for inner in statement.bodies
            )
    return total


def _operation_cost(expr: Expr, lanes: Lanes) -> float:
    if expr.op is Op.FOLD and expr.type.kind == "f":
        return ADD_LATENCY - 2 if expr.value is None else 1
    if not lanes.varies(expr):
        return cost_of([expr]) / LANES
    if expr.op in (Op.APPLY, Op.LIBM):
        raise MissedOptimization("an operation in it has no vector form")
    is_wide_product = expr.op is Op.OVERFLOWS and expr.value is Op.MUL
    changes_kind = expr.op is Op.CONVERT and expr.type is I64 and expr.args[0].type.kind == "f"
    if expr.op in _ONE_LANE_AT_A_TIME or is_wide_product or changes_kind:
        return cost_of([expr]) + 2
    return cost_of([expr]) / LANES


def _vectorized(plan: Plan) -> st.Statement:
    loop, vector = plan.loop, plan.vector
    if plan.abandoned is None:
        return vector
    b, stop = Builder.scratch(), loop.stop
    with b.block() as done:
        b.emit(st.Declare(plan.cursor))
        b.set(plan.cursor, loop.start)
        with b.nested() as again:
            vector.start = b.get(plan.cursor)
            b.emit(st.Block(plan.abandoned, [vector, st.Exit(done)]))
            loop.start = b.get(plan.cursor)
            loop.stop = loop.start + ops.minimum(stop - loop.start, SCALAR_STRETCH)
            loop.is_fallback = True
            b.emit(loop)
            b.set(plan.cursor, loop.stop)
        b.emit(st.Loop(again))
    return b.function.body[0]
