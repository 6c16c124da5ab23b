"""Takes a random generator's lock at the first draw, and keeps it for the draws that follow.

A call gives up all its locks when it ends, before it runs any Python code, and before it waits
for another lock. So it cannot take part in a deadlock. No bytecode runs in between, where Ctrl-C
could strike and leave a lock held.
"""

from __future__ import annotations

from collections.abc import Callable

from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Function
from anfjit.ir.loops.types import I64, PTR, Type
from anfjit.ir.types.bit_sources import ACQUIRE, IS_HELD, NEXT_HELD, OWNER, RELEASE
from anfjit.passes.lower.context import Lowering
from anfjit.passes.lower.exceptions import holding_the_gil, record_python_error


def prepare(c: Lowering) -> None:
    if c.unit.held_sources is not None:
        c.b.store(c.field(c.unit.held_sources), ops.NULL)


def hold(c: Lowering, source: Expr) -> None:
    """Before a draw. Waiting for the lock can be interrupted."""
    b = c.b
    with b.when(b.load(I64, ops.offset(source, IS_HELD)).eq(0), rare=True):
        is_held = b.call(I64, _function(c, _acquire, [PTR, PTR]), c.record, source)
        b.exit_if(is_held.eq(0), c.handler, rare=True)


def release_all(c: Lowering) -> None:
    """It needs the GIL."""
    if c.unit.held_sources is not None:
        c.b.call(I64, _function(c, _release_all, [PTR]), c.record)


def _function(caller: Lowering, write: Callable[..., None], parameters: list[Type]) -> Function:
    if write not in caller.unit.functions:
        b = Builder(write.__name__, parameters, I64)
        caller.unit.functions[write] = b.function
        b.function.is_cold = True
        record, *others = b.function.parameters
        c = Lowering(caller.unit, b, record, ops.ZERO)
        b.set(b.function.output, 0)
        assert c.unit.held_sources is not None
        write(c, c.field(c.unit.held_sources), *others)
    return caller.unit.functions[write]


def _acquire(c: Lowering, first: Expr, source: Expr) -> None:
    b = c.b
    with holding_the_gil(b):
        acquire = b.load(PTR, ops.offset(source, ACQUIRE))
        answer = b.variable_of(b.call(PTR, "PyObject_CallOneArg", acquire, c.object(False)))
        with b.when(b.get(answer).eq(c.object(False))):
            b.run("Py_DecRef", b.get(answer))
            release_all(c)
            b.set(answer, b.call(PTR, "PyObject_CallNoArgs", acquire))
        with b.nested() as failed:
            record_python_error(c)
        with b.nested() as succeeded:
            b.run("Py_DecRef", b.get(answer))
            b.run("Py_IncRef", b.load(PTR, ops.offset(source, OWNER)))
            b.store(ops.offset(source, IS_HELD), ops.ONE)
            b.store(ops.offset(source, NEXT_HELD), b.load(PTR, first))
            b.store(first, source)
            b.set(b.function.output, 1)
        b.branch(b.get(answer).eq(ops.NULL), failed, succeeded, rare=True)


def _release_all(c: Lowering, first: Expr) -> None:
    b = c.b
    with b.loop() as done:
        source = b.load(PTR, first)
        b.exit_if(source.eq(ops.NULL), done)
        b.store(first, b.load(PTR, ops.offset(source, NEXT_HELD)))
        b.store(ops.offset(source, IS_HELD), ops.ZERO)
        release = b.load(PTR, ops.offset(source, RELEASE))
        b.run("Py_DecRef", b.call(PTR, "PyObject_CallNoArgs", release))
        b.run("Py_DecRef", b.load(PTR, ops.offset(source, OWNER)))
