"""Takes a bit generator's lock at the first draw, and keeps it for the draws that follow.

A call gives up all its locks when it ends, before it runs any Python code, and before it waits
for another lock. So it cannot take part in a deadlock. No bytecode runs in between, where Ctrl-C
could strike and leave a lock held.
"""

from __future__ import annotations

from collections.abc import Callable

from numpy.random import MT19937

from anfjit.ir.abi import cpython, layout
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Function
from anfjit.ir.loops.types import I64, PTR, REF, Type
from anfjit.ir.types.bit_sources import BIT_GENERATOR, STATE
from anfjit.passes.lower.context import RANDOM_SCOPE, Lowering, store_value
from anfjit.passes.lower.exceptions import holding_the_gil, record_python_error

# The fields of `Unit.locks`: a ledger of the bit generators that are held, or null; the one that
# was drawn from last; and that one's words if it is a Mersenne twister, or else null.
_HELD, _LATEST, _TWISTER = 0, 8, 16


def _field(c: Lowering, offset: int) -> Expr:
    assert c.unit.locks is not None
    return c.field(c.unit.locks + offset)


def prepare(c: Lowering) -> None:
    if c.unit.locks is not None:
        c.b.store(_field(c, _HELD), ops.NULL)
        c.b.store(_field(c, _LATEST), ops.NULL)


def hold(c: Lowering, source: Expr) -> None:
    """Before a draw from one of NumPy's generators. Waiting for the lock can be interrupted."""
    b = c.b
    latest = b.load(PTR, _field(c, _LATEST), RANDOM_SCOPE)
    with b.when(_bit_generator(b, source).ne(latest), rare=True):
        is_held = b.call(I64, _function(c, _switch, [PTR, PTR]), c.record, source)
        b.exit_if(is_held.eq(0), c.handler, rare=True)


def twister(c: Lowering) -> Expr:
    """After `hold`: the words of that source, or null if it is of another kind."""
    return c.b.load(PTR, _field(c, _TWISTER), RANDOM_SCOPE)


def release_all(c: Lowering) -> None:
    """It needs the GIL."""
    if c.unit.locks is not None:
        c.b.call(I64, _function(c, _release_all, [PTR]), c.record)


def _bit_generator(b: Builder, source: Expr) -> Expr:
    return b.load(PTR, ops.offset(source, BIT_GENERATOR), RANDOM_SCOPE)


def _function(caller: Lowering, write: Callable[..., None], parameters: list[Type]) -> Function:
    if write not in caller.unit.functions:
        b = Builder(write.__name__, parameters, I64)
        caller.unit.functions[write] = b.function
        b.function.is_cold = True
        record, *others = b.function.parameters
        b.set(b.function.output, 0)
        write(Lowering(caller.unit, b, record, ops.ZERO), *others)
    return caller.unit.functions[write]


def _switch(c: Lowering, source: Expr) -> None:
    b = c.b
    with b.when((held := b.load(PTR, _field(c, _HELD))).ne(ops.NULL)):
        bits = _bit_generator(b, source)
        with b.when(b.call(REF, "anfjit_find_proxy", held, bits).ne(ops.NO_REF)):
            _make_latest(c, bits, b.load(PTR, ops.offset(source, STATE)))
    with b.when(b.get(b.function.output).eq(0)), holding_the_gil(b):
        # Another thread may replace the bit generator while this one waits for its lock.
        bits, state = _bit_generator(b, source), b.load(PTR, ops.offset(source, STATE))
        b.run("Py_IncRef", bits)
        with b.when(_acquire(c, bits)):
            with b.when(_enter(c, bits)):
                _make_latest(c, bits, state)
            with b.when(b.get(b.function.output).eq(0), rare=True):
                b.run("Py_DecRef", _call_lock(c, bits, "release"))
                b.call(PTR, "PyErr_NoMemory")
        with b.when(b.get(b.function.output).eq(0), rare=True):
            record_python_error(c)
        b.run("Py_DecRef", bits)


def _make_latest(c: Lowering, bits: Expr, state: Expr) -> None:
    is_twister = c.b.load(PTR, ops.offset(bits, cpython.OBJECT_TYPE)).eq(c.object(MT19937))
    c.b.store(_field(c, _LATEST), bits)
    c.b.store(_field(c, _TWISTER), ops.select(is_twister, state, ops.NULL))
    c.b.set(c.b.function.output, 1)


def _call_lock(c: Lowering, bits: Expr, method: str, *arguments: Expr) -> Expr:
    b, answer = c.b, c.b.variable_of(ops.NULL)
    with b.when((lock := b.call(PTR, "PyObject_GetAttr", bits, c.name("lock"))).ne(ops.NULL)):
        given = b.words([lock, *arguments]), 1 + len(arguments), ops.NULL
        b.set(answer, b.call(PTR, "PyObject_VectorcallMethod", c.name(method), *given))
        b.run("Py_DecRef", lock)
    return b.get(answer)


def _acquire(c: Lowering, bits: Expr) -> Expr:
    """Gives whether it has the lock. If not, Python's error is set."""
    b = c.b
    answer = b.variable_of(_call_lock(c, bits, "acquire", c.object(False)))
    with b.when(b.get(answer).eq(c.object(False))):
        b.run("Py_DecRef", b.get(answer))
        release_all(c)
        b.set(answer, _call_lock(c, bits, "acquire"))
    b.run("Py_DecRef", b.get(answer))
    return b.get(answer).ne(ops.NULL)


def _enter(c: Lowering, bits: Expr) -> Expr:
    """Gives whether there was memory for it."""
    b, place, is_entered = c.b, _field(c, _HELD), c.b.variable_of(ops.FALSE)
    with b.when(b.load(PTR, place).eq(ops.NULL)):
        store_value(b, place, [b.call(REF, "anfjit_list", 1, 1, 0)])
    held, entry = b.load(PTR, place), b.call(REF, "anfjit_list", 1, 0, 0)
    with b.when(held.ne(ops.NULL) & entry.ne(ops.NO_REF)):
        b.run("Py_IncRef", bits)
        b.store(ops.offset(entry, layout.REF_OBJECT), bits)
        b.set(is_entered, b.call(I64, "anfjit_add_proxy", held, entry).eq(layout.OK))
    return b.get(is_entered)


def _release_all(c: Lowering) -> None:
    b, place = c.b, _field(c, _HELD)
    with b.when(b.load(PTR, place).ne(ops.NULL)):
        b.variable_of(held := b.load(REF, place, takes=True))
        prepare(c)
        entries = b.load(PTR, ops.offset(held, layout.LIST_ITEMS))
        with b.count(0, b.load(I64, ops.offset(held, layout.LIST_LENGTH))) as index:
            entry = b.load(PTR, ops.offset(entries, index * layout.WORD))
            bits = b.load(PTR, ops.offset(entry, layout.REF_OBJECT))
            b.run("Py_DecRef", _call_lock(c, bits, "release"))
