"""Index-set splitting: the part of a loop's range in which its tests of the index all go one way.

Under `if j > 0` or `if w <= room`, indices can be checked ahead of that part, and it needs no mask.
"""

from __future__ import annotations

from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder, loop_index
from anfjit.ir.loops.node import Expr, leaves, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64
from anfjit.passes.schedule.copying import Copier, is_check, walk_usual
from anfjit.passes.schedule.dependence import Access, Pairs
from anfjit.passes.schedule.ranges import Ranges

EDGE = 4  # iterations
_FAR, _LARGEST_FACTOR = 2**40, 2**8  # within which no comparison wraps


def take_invariant_start(loop: st.For, disjoint: Pairs) -> st.Body:
    """Removes the loads of integers, with their checks, that each iteration starts by repeating."""
    inside = list(walk_usual(loop.body))
    stores = [Access.of(s) for s in inside if isinstance(s, st.Store)]
    moving, taken = st.defined_in([loop]), 0
    for position, first in enumerate(
        () if any(isinstance(s, st.Call) for s in inside) else loop.body
    ):
        parts = list(st.walk([first]))
        if not moving.isdisjoint(leaves(x for s in parts for x in s.operands)):
            break
        if isinstance(first, st.Load) and first.result.type.is_integer:
            if any(Access.of(first).may_meet(store, disjoint) for store in stores):
                break
            moving, taken = moving - {first.result}, position + 1
        elif not (is_check(first) and _only_raises(parts, inside)):
            break
    found, loop.body[:taken] = loop.body[:taken], []
    return found


def _only_raises(check: list[st.Statement], loop: list[st.Statement]) -> bool:
    labels = {s.label for s in loop if isinstance(s, st.Block)}
    is_plain = all(isinstance(s, st.If | st.Store | st.Exit) for s in check)
    return is_plain and not any(s.label in labels for s in check if isinstance(s, st.Exit))


def steady_state(loop: st.For) -> tuple[st.For, Expr] | None:
    """That part, as a loop without those tests, and what must hold for it to be right."""
    inside, ranges = list(walk_usual(loop.body)), Ranges(loop)
    branches = [s for s in inside if isinstance(s, st.If) and not is_check(s)]
    flags = [s.value for s in inside if isinstance(s, st.Set) and s.variable.type.kind == "b"]
    start, stop, outcomes = loop.start, loop.stop, {}
    limited = [loop.start, loop.stop]
    for test in postorder([*(branch.test for branch in branches), *flags]):
        if test.op not in (Op.LT, Op.LE, Op.EQ) or test.args[0].type is not I64:
            continue
        left, right = map(ops.affine, test.args)
        slope = linear.form_of(left - right)[0].get(loop.index)
        terms = [*linear.form_of(left)[0].items(), *linear.form_of(right)[0].items()]
        others = [term for term, _ in terms if term is not loop.index]
        sizes = [abs(k) * _FAR // _LARGEST_FACTOR for _, k in terms]
        sizes += [abs(linear.form_of(side)[1]) for side in (left, right)]
        if slope not in (1, -1) or any(map(ranges.varies, others)) or max(sizes) > _FAR:
            continue
        tie = loop.index - (left - right) * slope  # where the two sides are equal
        at_tie = test.op is not Op.LT
        below, above = (False, False) if test.op is Op.EQ else (slope > 0, slope < 0)
        if (is_above := _side(loop, tie, test, above, branches)) is None:
            continue
        if is_above:
            start = ops.maximum(start, tie + int(at_tie != above))
        else:
            stop = ops.minimum(stop, tie + int(at_tie == below))
        outcomes[test] = ops.TRUE if (above if is_above else below) else ops.FALSE
        limited += others
    if not outcomes:
        return None
    copier = Copier()
    copier.expr.done |= outcomes | {
        loop.index: (index := loop_index(start, stop, loop.index.depth))
    }
    body = copier.copy(loop.body)
    for _ in outcomes:  # `a and b` is a variable, which a copy can only forward once `a` is settled
        body = Copier().copy(body)
    steady = st.For(index, start, stop, body, span=loop.span, is_user_loop=True)
    return steady, ops.all_of((x >= -_FAR) & (x <= _FAR) for x in dict.fromkeys(limited))


def _side(loop: st.For, tie: Expr, test: Expr, above: bool, branches: list[st.If]) -> bool | None:
    """Whether to take the indices above the tie. It is the long side, or that with the checks."""
    for edge, is_above in (tie - loop.start, True), (loop.stop - tie, False):
        if edge.lo >= -EDGE and edge.hi <= EDGE:
            return is_above
    for branch in () if test.op is Op.EQ else branches:
        if test in (branch.test, ~branch.test):
            checks = [any(map(is_check, walk_usual(arm))) for arm in branch.bodies]
            if checks[0] != checks[1]:
                return above == (checks[0] == (test is branch.test))
    return None


def around(loop: st.For, steady: st.For, test: Expr, quick: st.Body) -> st.Body:
    """`quick` runs the steady state if the test holds, and the loop itself runs all the rest."""
    b, test = Builder.scratch(), test & (steady.start < steady.stop)
    first, last = loop.start, loop.stop
    with b.count(0, 2) as phase:
        is_first = phase.eq(0)
        loop.start = ops.select(is_first, first, ops.select(test, steady.stop, last))
        loop.stop = ops.select(is_first & test, steady.start, last)
        b.emit(loop)
        b.branch(is_first & test, quick, [])
    return b.function.body
