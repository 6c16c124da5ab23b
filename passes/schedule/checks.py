"""Finds the checks that a loop can do without: by one test ahead of it, or as they never fail."""

from __future__ import annotations

from collections import defaultdict

from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, Substitution, leaves, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64
from anfjit.passes.schedule.copying import is_check
from anfjit.passes.schedule.ranges import Ranges, Unbounded

_STEP, _START = 16, 2**60  # from within the second, 2**58 steps of the first do not overflow


def hoist_checks(loop: st.For) -> tuple[set[st.Statement], Expr]:
    """The checks that cannot fail if a test ahead of the loop holds, and that test."""
    ranges, hoisted = Ranges(loop), {}
    indices = {s.index for s in st.walk([loop]) if isinstance(s, st.For)}

    def visit(body: st.Body, guarded: frozenset[Expr]) -> None:
        for statement in body:
            if isinstance(statement, st.If) and is_check(statement):
                if not _is_guarded(statement.test, guarded):
                    try:
                        if (test := ranges.never(statement.test)) is not ops.FALSE:
                            hoisted[statement] = test
                    except Unbounded:
                        continue
            elif isinstance(statement, st.If):
                for inner in statement.bodies:
                    visit(inner, guarded | _compared(statement.test, indices, body))
            elif not isinstance(statement, st.ColdBlock):
                for inner in statement.bodies:
                    visit(inner, guarded)

    visit(loop.body, frozenset())
    tests = dict.fromkeys(part for test in hoisted.values() for part in conjuncts(test))
    return set(hoisted), ops.all_of(tests)


def simplify_remainders(loop: st.For) -> Expr:
    """`(i + 1) % n` wraps at most once, so a comparison does for the division. Returns the test."""
    ranges, statements = Ranges(loop), list(st.walk(loop.body))
    tests, change = [], Substitution({})
    for expr in postorder(x for statement in statements for x in statement.operands):
        if expr.op is Op.REM and expr.type is I64 and not ranges.varies(size := expr.args[1]):
            try:
                low, high, holds = ranges.span([(expr.args[0], 0)])
            except Unbounded:
                continue
            below, beyond = low.constant, (high - size).constant
            if below is not None and beyond is not None and max(-below, beyond) < _STEP:
                if (test := holds & (size > max(-below, beyond, 0))) is not ops.FALSE:
                    tests.append(test)
                    value = change(expr.args[0])
                    change.done[expr] = ops.select(value < size, value, value - size)
    for statement in statements if tests else ():
        statement.rewrite(change)
    return ops.all_of(tests)


def conjuncts(test: Expr) -> list[Expr]:
    found = [test]
    for part in found:
        found += part.args if part.op is Op.AND else ()
    return [part for part in found if part.op is not Op.AND]


def _compared(test: Expr, indices: set[Expr], body: st.Body) -> frozenset[Expr]:
    """The indices that a branch may be testing. `a and b` reaches it through a variable."""
    used = leaves([test])
    if any(isinstance(s, st.Get) and s.result in used and s.result.type.kind == "b" for s in body):
        return frozenset(indices)
    return frozenset(indices.intersection(used))


def _is_guarded(test: Expr, guarded: frozenset[Expr]) -> bool:
    """As `a[i - 1]` under `if i > 0`, where a test of the whole range would fail every time."""
    shifted = (expr for expr in postorder([test]) if expr.op is Op.SUM)
    return any(not guarded.isdisjoint(expr.args) for expr in shifted)


def drop_counter_checks(function: st.Function) -> None:
    """A count that starts small and moves in small steps would take centuries to overflow."""
    statements = list(st.walk(function.body))
    if not any(isinstance(s, st.If) and s.test.op is Op.OVERFLOWS for s in statements):
        return
    sources = {s.result: s.variable for s in statements if isinstance(s, st.Get)}
    values: defaultdict[st.Variable, list[Expr]] = defaultdict(list)
    for statement in statements:
        if isinstance(statement, st.Set) and statement.variable.type is I64:
            values[statement.variable].append(statement.value)
    counters = set(values)

    def is_count(value: Expr) -> bool:
        if _is_within(value.lo, value.hi, _START):
            return True
        if value.op is Op.SELECT:
            return all(map(is_count, value.args[1:]))
        if value.op is not Op.SUM:
            return sources.get(value) in counters
        form = linear.form_of(value)
        term = max(form[0], key=lambda term: term.hi - term.lo)
        rest = linear.combine(form, ({term: 1}, 0), -1)
        return _is_within(*linear.interval(rest), _STEP) and is_count(term)

    while wrong := {v for v in counters if not all(map(is_count, values[v]))}:
        counters -= wrong
    for body in st.all_bodies(function.body):
        body[:] = [
            s
            for s in body
            if not (isinstance(s, st.If) and is_check(s) and s.test.op is Op.OVERFLOWS)
            or s.test.value is Op.MUL
            or not (
                _is_within(s.test.args[1].lo, s.test.args[1].hi, _STEP) and is_count(s.test.args[0])
            )
        ]


def _is_within(low: int, high: int, limit: int) -> bool:
    return -limit <= low and high <= limit
