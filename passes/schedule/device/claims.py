"""Lets a loop that scatters run side by side, on the chance that no two iterations meet.

An iteration *claims* each element of an array that the loop writes, before it touches that. If
another has claimed it, the launch fails, and the host runs the iterations in order.
"""

from __future__ import annotations

from anfjit.ir.kernels.device import CLAIM
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.lanes import access
from anfjit.ir.loops.node import leaves, temporary
from anfjit.ir.loops.types import BOOL, I32
from anfjit.passes.schedule.copying import walk_usual
from anfjit.passes.schedule.dependence import Access, MissedOptimization
from anfjit.passes.schedule.versions import check_shape

MAX_ITERATIONS = 2**31 - 2


def scatters(loop: st.For) -> bool:
    """Whether it stores at places that it has loaded itself, and has no `while` inside."""
    inside = list(walk_usual(loop.body))
    deeper = st.defined_in([s for s in inside if isinstance(s, st.For)])
    loaded: set[object] = {s.result for s in inside if isinstance(s, st.Load)}
    loaded -= deeper
    for statement in inside:
        if isinstance(statement, st.Set) and not loaded.isdisjoint(leaves([statement.value])):
            loaded.add(statement.variable)
        elif isinstance(statement, st.Get) and statement.variable in loaded:
            loaded.add(statement.result)
    places = leaves(s.address for s in inside if isinstance(s, st.Store))
    is_bounded = not any(isinstance(s, st.Loop) for s in inside)
    return loop.is_user_loop and is_bounded and not loaded.isdisjoint(places)


def add_claims(loop: st.For) -> None:
    check_shape(loop)
    inside = list(walk_usual(loop.body))
    own = {s.result for s in inside if isinstance(s, st.Stack)}
    found = {s: Access.of(s) for s in inside if isinstance(s, st.Load | st.Store)}
    sizes = {x.base: x.size for x in found.values() if x.writes and x.base not in own}
    claimed = {s for s, x in found.items() if x.base in sizes}
    is_varying = not st.defined_in([loop]).isdisjoint(leaves(sizes))
    if is_varying or any(found[s].size != sizes[found[s].base] for s in claimed):
        raise MissedOptimization("it scatters into arrays that it picks as it goes")
    claimant = ops.convert(loop.index - loop.start + 1, I32)
    for body in st.all_bodies(loop.body):
        written: st.Body = []
        for statement in body:
            if statement in claimed and (element := access(statement)):
                is_ours = temporary(BOOL, 0)
                written.append(st.Call(is_ours, CLAIM, [element[0], claimant]))
                written.append(st.If(~is_ours, [], rare=True))
            written.append(statement)
        body[:] = written
