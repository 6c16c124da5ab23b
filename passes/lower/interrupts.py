"""Lets Ctrl-C stop a loop or a recursion.

A loop counts iterations down from a budget. When that runs out it looks at the clock, and adjusts
the budget so that this happens every few milliseconds. Only now and then does it take the GIL and
let Python run its signal handlers.
"""

from __future__ import annotations

from anfjit.ir.abi.system import clocks
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, PTR
from anfjit.passes.lower import locks
from anfjit.passes.lower.array_values import EXTENT_BOUNDS
from anfjit.passes.lower.boundary import gil, journal
from anfjit.passes.lower.context import COUNTDOWN, LAST_SIGNAL_CHECK, POLL_SCOPE, Lowering
from anfjit.passes.lower.exceptions import holding_the_gil, record_python_error

_LOOK_EVERY, _CHECK_EVERY = 2_000_000, 50_000_000  # nanoseconds
_FIRST_BUDGET, _MAX_BUDGET = 4, 1 << 22
PACER = "pace loop"  # no function of the user's has such a name
_SHORT = 64  # iterations, which an enclosing loop can wait for


def prepare(c: Lowering) -> None:
    for offset in (LAST_SIGNAL_CHECK, COUNTDOWN, COUNTDOWN + 8, COUNTDOWN + 16):
        c.b.store(c.field(offset), ops.ZERO)


def poll_in_loop(c: Lowering, iterations: Expr | None) -> None:
    """At the end of a loop's body. One plain pass over an array ends soon enough by itself."""
    if iterations is not None and iterations.hi <= EXTENT_BOUNDS[1]:
        if iterations.hi <= _SHORT or not any(map(_is_heavy, st.walk(c.b.bodies[-1]))):
            return
    b = c.b
    if not c.is_entry:
        if not _always_calls(b.bodies[-1]):
            poll(c)
        return
    with b.at_depth(0):
        left, pace = b.variable_of(ops.const(_FIRST_BUDGET)), b.words([ops.ZERO, ops.ZERO])
    with b.cold_block(is_poll=True):
        b.set(left, remaining := b.get(left) - 1)
        with b.when(remaining < 0, rare=True):
            b.set(left, _renew(c, pace))


def poll(c: Lowering) -> None:
    """Functions below the entry share one count, since each call of theirs may be brief."""
    b, place = c.b, c.field(COUNTDOWN)
    with b.cold_block(is_poll=True):
        b.store(place, remaining := b.load(I64, place, POLL_SCOPE) - 1, POLL_SCOPE)
        with b.when(remaining < 0, rare=True):
            b.store(place, _renew(c, c.field(COUNTDOWN + 8)), POLL_SCOPE)


def _always_calls(body: st.Body) -> bool:
    """Whether every iteration that reaches the end of `body` has called a function, which polls."""
    leaving = {
        s.test for s in body if isinstance(s, st.If) and s.then[:1] and type(s.then[0]) is st.Exit
    }
    taken = (s.then for s in body if isinstance(s, st.If) and ~s.test in leaving)
    calls = (s for arm in (body, *taken) for s in arm if isinstance(s, st.Call))
    return any(isinstance(call.callee, st.Function) and call.callee.polls for call in calls)


def _is_heavy(statement: st.Statement) -> bool:
    return isinstance(statement, st.For | st.Loop) or getattr(statement, "work", None) is not None


def _renew(c: Lowering, pace: Expr) -> Expr:
    budget = c.b.call(I64, _pacer(c), c.record, pace)
    c.b.exit_if(budget < 0, c.handler, rare=True)
    return budget


def _pacer(caller: Lowering) -> st.Function:
    """Takes a loop's last budget and time. Returns its next budget, or -1 if a handler raised."""
    if "pacer" in caller.unit.functions:
        return caller.unit.functions["pacer"]
    b = Builder(PACER, [PTR, PTR], I64)
    caller.unit.functions["pacer"] = b.function
    b.function.is_cold = True
    record, pace = b.function.parameters
    c = Lowering(caller.unit, b, record, ops.ZERO)
    clock = b.stack(16)
    b.call(I32, "clock_gettime", ops.const(clocks.MONOTONIC, I32), clock)
    now = b.load(I64, clock) * 1_000_000_000 + b.load(I64, ops.offset(clock, 8))
    last, is_quick = b.load(I64, pace), now - b.load(I64, ops.offset(pace, 8)) < _LOOK_EVERY
    budget = ops.select(is_quick, ops.minimum(last * 4 + _FIRST_BUDGET, _MAX_BUDGET), last >> 1)
    b.store(pace, budget)
    b.store(ops.offset(pace, 8), now)
    b.set(b.function.output, budget)
    checked = b.load(I64, c.field(LAST_SIGNAL_CHECK))
    with b.when(now - checked > _CHECK_EVERY):
        b.store(c.field(LAST_SIGNAL_CHECK), now)
        with b.when(checked.ne(0)), holding_the_gil(b):
            locks.release_all(c)
            with b.when(b.call(I32, "PyErr_CheckSignals") < 0):
                record_python_error(c)
                b.set(b.function.output, -1)
        takes_it_back = c.unit.crossing.is_lazy or c.unit.draws_under_the_gil
        if takes_it_back and not c.unit.crossing.keeps_the_gil:
            with b.when(checked.ne(0) & ~journal.has_copies(c)):
                gil.release(c)
    return b.function
