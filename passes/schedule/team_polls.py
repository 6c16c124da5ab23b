"""Lets Ctrl-C, or the failure of an earlier piece, stop the pieces of a threaded loop.

Only the calling thread can run Python's signal handlers. It does so as it works, and as it waits.
"""

from __future__ import annotations

from collections.abc import Callable

from anfjit.ir.abi import layout
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I64, PTR, Type
from anfjit.passes.lower.context import CAPTURES, LAST_SIGNAL_CHECK
from anfjit.passes.lower.interrupts import PACER

_FIRST_BUDGET = 4


def start_team(b: Builder, record: Expr) -> Expr:
    team = b.stack(layout.TEAM_SIZE)
    for field in (layout.TEAM_LOCK, layout.TEAM_STOPPED, layout.TEAM_PACE, layout.TEAM_PACE + 8):
        b.store(ops.offset(team, field), ops.ZERO)
    b.store(ops.offset(team, layout.TEAM_FAILED), ops.const(I64.highest))
    b.store(ops.offset(team, layout.TEAM_OWNER), b.call(I64, "pthread_self"))
    b.store(ops.offset(team, layout.TEAM_RECORD), record)
    return team


def is_overtaken(b: Builder, team: Expr, piece: Expr) -> Expr:
    is_stopped = b.load(I64, ops.offset(team, layout.TEAM_STOPPED)).ne(0)
    return is_stopped | (b.load(I64, ops.offset(team, layout.TEAM_FAILED)) < piece)


def poll(
    b: Builder, module: st.Module, team: Expr, piece: Expr, at_once: Expr, done: st.Label
) -> st.Body:
    """Declares a counter where `b` stands, and returns the code that polls with it."""
    left = b.variable_of(ops.select(at_once, ops.ZERO, _FIRST_BUDGET))
    pace, record = b.words([ops.ZERO, ops.ZERO]), b.load(PTR, ops.offset(team, layout.TEAM_RECORD))
    with b.nested() as body:
        b.set(left, remaining := b.get(left) - 1)
        with b.when(remaining < 0, rare=True):
            b.set(left, budget := b.call(I64, _pacer(module), team, record, piece, pace))
            b.exit_if(budget < 0, done, rare=True)
    return body


def _function(
    module: st.Module, name: str, parameters: list[Type], write: Callable[..., None]
) -> st.Function:
    if (found := next((f for f in module.functions if f.name == name), None)) is None:
        b = Builder(name, parameters, I64)
        write(b, *b.function.parameters)
        module.functions.append(found := b.function)
    return found


def _pacer(module: st.Module) -> st.Function:
    """As that of a serial loop. The other threads give it a record that never asks for a check."""

    def write(b: Builder, team: Expr, record: Expr, piece: Expr, pace: Expr) -> None:
        b.function.is_aside = True
        idle = b.stack(CAPTURES)
        b.store(ops.offset(idle, LAST_SIGNAL_CHECK), ops.const(I64.highest))
        b.set(b.function.output, -1)
        with b.when(~is_overtaken(b, team, piece)):
            is_owner = b.call(I64, "pthread_self").eq(
                b.load(I64, ops.offset(team, layout.TEAM_OWNER))
            )
            serial = next(function for function in module.functions if function.name == PACER)
            b.set(
                b.function.output,
                budget := b.call(I64, serial, ops.select(is_owner, record, idle), pace),
            )
            with b.when(budget < 0):
                b.store(ops.offset(team, layout.TEAM_STOPPED), ops.ONE)

    return _function(module, "pace team", [PTR, PTR, I64, PTR], write)


def watcher(module: st.Module) -> st.Function:
    def write(b: Builder, team: Expr) -> None:
        record = b.load(PTR, ops.offset(team, layout.TEAM_RECORD))
        pace = ops.offset(team, layout.TEAM_PACE)
        b.set(b.function.output, b.call(I64, _pacer(module), team, record, -1, pace))

    return _function(module, "watch team", [PTR], write)
