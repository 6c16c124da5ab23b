"""Moves exceptions between Python's error state and the call record."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anfjit.ir.abi import failures
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Function
from anfjit.ir.loops.types import I32, I64, PTR
from anfjit.passes.lower.context import (
    EXCEPTION,
    FAILED_CALL,
    PAYLOAD,
    RAISED_IN_PYTHON,
    SITE,
    Lowering,
)


@contextmanager
def holding_the_gil(b: Builder) -> Iterator[None]:
    """Nothing may leave the block early."""
    state = b.call(I32, "PyGILState_Ensure")
    yield
    b.run("PyGILState_Release", state)


def _fetch_error(b: Builder) -> Expr:
    """Take Python's current error, as one exception object."""
    cells = b.words([ops.NULL] * 3)
    places = [ops.offset(cells, 8 * position) for position in range(3)]
    b.run("PyErr_Fetch", *places)
    b.run("PyErr_NormalizeException", *places)
    cls, error, traceback = (b.load(PTR, place) for place in places)
    with b.when(traceback.ne(ops.NULL)):
        b.call(I32, "PyException_SetTraceback", error, traceback)
    b.run("Py_DecRef", cls)
    b.run("Py_DecRef", traceback)
    return error


def _helper(c: Lowering, name: str) -> Function:
    """Functions of the call record that many places need."""
    if name not in c.unit.functions:
        b = Builder(name, [PTR], PTR)
        c.unit.functions[name] = b.function
        own = Lowering(c.unit, b, b.function.parameters[0], ops.ZERO)
        b.set(b.function.output, _HELPERS[name](own))
    return c.unit.functions[name]


def _record_python_error(c: Lowering) -> Expr:
    c.b.store(c.field(SITE), ops.const(RAISED_IN_PYTHON))
    c.b.store(c.field(EXCEPTION), _fetch_error(c.b))
    return ops.NULL


def _build_exception(c: Lowering) -> Expr:
    b = c.b
    site, error = b.load(I64, c.field(SITE)), b.variable_of(b.load(PTR, c.field(EXCEPTION)))
    with b.when(site.ne(RAISED_IN_PYTHON)):
        b.set(error, ops.NULL)
        payload = b.call(
            PTR, "PyBytes_FromStringAndSize", c.field(PAYLOAD), 8 * failures.MAX_PAYLOAD
        )
        with b.when(payload.ne(ops.NULL)):
            failure = c.object_at(site >> 1)
            given = b.words([payload, c.object_at(b.load(I64, c.field(FAILED_CALL)))])
            b.set(error, b.call(PTR, "PyObject_Vectorcall", failure, given, 2, ops.NULL))
            b.run("Py_DecRef", payload)
        with b.when(b.get(error).eq(ops.NULL)):
            b.set(error, _fetch_error(b))
    return b.get(error)


_HELPERS = {"record_python_error": _record_python_error, "build_exception": _build_exception}


def record_python_error(c: Lowering) -> None:
    """Move Python's current error into the call record. It needs the GIL."""
    c.b.call(PTR, _helper(c, "record_python_error"), c.record)


def take_exception(c: Lowering) -> Expr:
    """A new reference to the exception in the call record. It needs the GIL."""
    return c.b.call(PTR, _helper(c, "build_exception"), c.record)
