"""Cuts a loop's range where a comparison of its index, on which an address depends, flips.

The body stands once, inside a loop over the pieces. Within a piece each such comparison is
invariant, so a wrapped index such as that of `np.roll` has a plain stride and can be vectorised.
"""

from __future__ import annotations

from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.lanes import access
from anfjit.ir.loops.node import Expr, Substitution, leaves, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64


def split_ranges(module: st.Module) -> None:
    for function in module.functions:
        for body in st.all_bodies(function.body):
            for position, loop in enumerate(body):
                if isinstance(loop, st.For) and loop.independent and (cuts := _cuts(loop)):
                    body[position] = _in_pieces(loop, cuts)


def _cuts(loop: st.For) -> dict[Expr, Expr]:
    """Each comparison `index + a < b` in an address of an innermost loop, and where it flips."""
    statements = list(st.walk(loop.body))
    if any(isinstance(s, st.For) and s.independent for s in statements):
        return {}
    inner = st.defined_in(loop.body) | {loop.index}
    found = {}
    for test in postorder(place[0] for s in statements if (place := access(s))):
        if test.op is Op.LT and test.args[0].type is I64:
            left, right = test.args
            cut = right - left + loop.index
            never_wraps = linear.exact_form(left)[0].get(loop.index) == 1 and cut.lo > I64.lowest
            if never_wraps and inner.isdisjoint(leaves([cut])):
                found[test] = cut
    return found


def _in_pieces(loop: st.For, cuts: dict[Expr, Expr]) -> st.Statement:
    b = Builder.scratch()
    with b.block():
        cursor = b.variable_of(loop.start, (loop.start.lo, max(loop.start.hi, loop.stop.hi)))
        with b.loop() as done:
            start, stop = b.get(cursor), loop.stop
            b.exit_if(start >= stop, done)
            for cut in dict.fromkeys(cuts.values()):
                stop = ops.select(start < cut, ops.minimum(stop, cut), stop)
            change = Substitution({test: start < cut for test, cut in cuts.items()})
            for statement in st.walk(loop.body):
                statement.rewrite(change)
            loop.start, loop.stop = start, stop
            b.emit(loop)
            b.set(cursor, stop)
    return b.function.body[0]
