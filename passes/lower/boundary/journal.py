"""Saves the caller's arrays ahead of a call that may have to be undone, and restores them."""

from __future__ import annotations

from collections.abc import Hashable

from anfjit.ir.abi import cpython, undo
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, PTR, REF
from anfjit.passes.analysis.ranges import LARGE_INPUT, Risk
from anfjit.passes.lower.boundary import costs
from anfjit.passes.lower.context import (
    HAS_CALLED_PYTHON,
    HAS_HAD_EFFECT,
    HAS_LARGE_INPUT,
    JOURNAL,
    SAVED,
    STACK_LIMIT,
    UNDOABLE,
    Lowering,
)

_FRAME_BYTES = 4096  # more than most functions take


def _held(c: Lowering, obj: Expr) -> Expr:
    with c.b.when(obj.eq(ops.NULL), rare=True):
        c.b.run("PyErr_Clear")
        c.fail(MemoryError("cannot copy the arrays that the call may have to restore"))
    held = c.b.call(REF, "anfjit_hold", obj)
    c.fail_if(held.eq(ops.NO_REF), MemoryError())
    return held


def begin(c: Lowering) -> None:
    if c.unit.effects.after_stores:
        c.b.variable_of(_held(c, inputs := c.b.call(PTR, "PyList_New", 0)))
        c.b.store(c.field(JOURNAL), inputs)


def note_input(c: Lowering, obj: Expr, place: Hashable) -> None:
    """An array or a random generator."""
    if use := c.unit.effects.to_save(place):
        inputs = c.b.load(PTR, c.field(JOURNAL))
        failures = [c.b.call(I32, "PyList_Append", inputs, x).ne(0) for x in (obj, c.object(use))]
        with c.b.when(ops.any_of(failures), rare=True):
            c.b.run("PyErr_Clear")
            c.fail(MemoryError())


def note_integer(c: Lowering, value: Expr) -> None:
    if Risk.IF_LARGE_INPUT in (c.unit.effects.after_stores, c.unit.effects.after_calls):
        with c.b.when((value >= LARGE_INPUT) | (value <= -LARGE_INPUT)):
            c.b.store(c.field(HAS_LARGE_INPUT), ops.ONE)


def save(c: Lowering, is_recursive: bool) -> None:
    """Once all the inputs are noted."""
    b, effects = c.b, c.unit.effects
    if not (effects.after_stores or effects.after_calls):
        return
    has_large_input = b.load(I64, c.field(HAS_LARGE_INPUT)).ne(0)
    if is_recursive:
        deepest = ops.offset(c.record, c.budget * -_FRAME_BYTES)
        has_large_input |= deepest < b.load(PTR, c.field(STACK_LIMIT))
    if effects.after_calls:
        c.fail_if(has_large_input, LeavesNativeRange("a call that prints could not be undone"))
    if effects.after_stores:
        keeper = b.variable(REF)
        with b.when(ops.TRUE if effects.after_stores is Risk.ALWAYS else has_large_input):
            inputs = b.load(PTR, c.field(JOURNAL))
            pair = b.call(PTR, "PyObject_CallOneArg", c.object(undo.save), inputs)
            b.set(keeper, _held(c, pair))
            saved, cost = (
                b.load(PTR, ops.offset(pair, cpython.TUPLE_ITEMS + 8 * n)) for n in (0, 1)
            )
            b.store(c.field(SAVED), saved)
            costs.charge(c, b.call(I64, "PyLong_AsLongLong", cost))


def has_copies(c: Lowering) -> Expr:
    """Then the call keeps the GIL, or restoring them could wipe out what another thread stored."""
    if not c.unit.effects.after_stores:
        return ops.FALSE
    b, saved = c.b, c.b.load(PTR, c.field(SAVED))
    found = b.variable_of(ops.FALSE)
    with b.when(saved.ne(ops.NULL)):
        b.set(found, b.load(I64, ops.offset(saved, cpython.SEQUENCE_SIZE)).ne(0))
    return b.get(found)


def can_undo(c: Lowering) -> Expr:
    b = c.b
    assert c.has_had_effect is not None
    effects = b.get(c.has_had_effect) | b.load(I64, c.field(HAS_HAD_EFFECT))
    is_saved = effects.eq(UNDOABLE) & b.load(PTR, c.field(SAVED)).ne(ops.NULL)
    return b.load(I64, c.field(HAS_CALLED_PYTHON)).eq(0) & (is_saved | effects.eq(0))


def restore(c: Lowering) -> None:
    if c.unit.effects.after_stores:
        with c.b.when((saved := c.b.load(PTR, c.field(SAVED))).ne(ops.NULL)):
            c.b.run(
                "Py_DecRef", c.b.call(PTR, "PyObject_CallOneArg", c.object(undo.restore), saved)
            )
