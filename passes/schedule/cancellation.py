"""Lets Ctrl-C, or the failure of an earlier chunk, stop the chunks of a threaded loop.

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


def start_region(b: Builder, record: Expr) -> Expr:
    region = b.stack(layout.REGION_SIZE)
    for field in (
        layout.REGION_LOCK,
        layout.REGION_STOPPED,
        layout.REGION_PACE,
        layout.REGION_PACE + 8,
    ):
        b.store(ops.offset(region, field), ops.ZERO)
    b.store(ops.offset(region, layout.REGION_FAILED), ops.const(I64.highest))
    b.store(ops.offset(region, layout.REGION_OWNER), b.call(I64, "pthread_self"))
    b.store(ops.offset(region, layout.REGION_RECORD), record)
    return region


def is_overtaken(b: Builder, region: Expr, chunk: Expr) -> Expr:
    is_stopped = b.load(I64, ops.offset(region, layout.REGION_STOPPED)).ne(0)
    return is_stopped | (b.load(I64, ops.offset(region, layout.REGION_FAILED)) < chunk)


def poll(
    b: Builder, module: st.Module, region: Expr, chunk: Expr, at_once: Expr, done: st.Label
) -> st.Body:
    """Declares a counter where `b` stands, and returns the code that polls with it."""
    left = b.variable_of(ops.select(at_once, ops.ZERO, _FIRST_BUDGET))
    pace, record = (
        b.words([ops.ZERO, ops.ZERO]),
        b.load(PTR, ops.offset(region, layout.REGION_RECORD)),
    )
    with b.nested() as body:
        b.set(left, remaining := b.get(left) - 1)
        with b.when(remaining < 0, rare=True):
            b.set(left, budget := b.call(I64, _pacer(module), region, record, chunk, pace))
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

    def write(b: Builder, region: Expr, record: Expr, chunk: Expr, pace: Expr) -> None:
        b.function.is_cold = True
        idle = b.stack(CAPTURES)
        b.store(ops.offset(idle, LAST_SIGNAL_CHECK), ops.const(I64.highest))
        b.set(b.function.output, -1)
        with b.when(~is_overtaken(b, region, chunk)):
            is_owner = b.call(I64, "pthread_self").eq(
                b.load(I64, ops.offset(region, layout.REGION_OWNER))
            )
            serial = next(function for function in module.functions if function.name == PACER)
            b.set(
                b.function.output,
                budget := b.call(I64, serial, ops.select(is_owner, record, idle), pace),
            )
            with b.when(budget < 0):
                b.store(ops.offset(region, layout.REGION_STOPPED), ops.ONE)

    return _function(module, "pace region", [PTR, PTR, I64, PTR], write)


def watcher(module: st.Module) -> st.Function:
    def write(b: Builder, region: Expr) -> None:
        record = b.load(PTR, ops.offset(region, layout.REGION_RECORD))
        pace = ops.offset(region, layout.REGION_PACE)
        b.set(b.function.output, b.call(I64, _pacer(module), region, record, -1, pace))

    return _function(module, "watch region", [PTR], write)
