"""The call's list of shadows. It gives an object one shadow, and is gone through to commit them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from anfjit.ir.abi import layout
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I64, PTR, REF
from anfjit.passes.analysis.crossing import Use
from anfjit.passes.lower.context import HEADER_ZONE, ITEM_ZONE, LEDGER, Lowering
from anfjit.passes.lower.objects.containers import NO_MEMORY


def begin(c: Lowering) -> None:
    """The entry keeps it to the end of the open block."""
    if any(use.is_unique for use in c.unit.crossing.uses):
        ledger = c.b.call(REF, "anfjit_list", 1, 1, 0)
        c.fail_if(ledger.eq(ops.NO_REF), NO_MEMORY)
        c.b.store(c.field(LEDGER), ledger)
        c.b.variable_of(ledger)


def find(c: Lowering, obj: Expr) -> Expr:
    return c.b.call(REF, "anfjit_find_shadow", c.b.load(PTR, c.field(LEDGER)), obj)


def add(c: Lowering, shadow: Expr, use: Use) -> Expr:
    """Gives whether there was memory for it."""
    return _enter(c, shadow, ops.const(use.number))


def claim(c: Lowering, obj: Expr, owner: Expr, error: BaseException) -> None:
    """Enter an object as a part of another: its shadow is empty, and has the owner for a use."""
    b, known = c.b, find(c, obj)
    with b.when(known.ne(ops.NO_REF)):
        c.fail_if(b.load(PTR, ops.offset(known, layout.SHADOW_USE), HEADER_ZONE).ne(owner), error)
    with b.when(known.eq(ops.NO_REF)):
        shadow = b.call(REF, "anfjit_list", 1, 0, 0)
        c.fail_if(shadow.eq(ops.NO_REF), NO_MEMORY)
        b.run("Py_IncRef", obj)
        b.store(ops.offset(shadow, layout.REF_OBJECT), obj)
        c.fail_if(~_enter(c, shadow, owner), NO_MEMORY)


def _enter(c: Lowering, shadow: Expr, use: Expr) -> Expr:
    c.b.store(ops.offset(shadow, layout.SHADOW_USE), use, HEADER_ZONE)
    return c.b.call(I64, "anfjit_add_shadow", c.b.load(PTR, c.field(LEDGER)), shadow).eq(layout.OK)


def use_number(c: Lowering, shadow: Expr) -> Expr:
    return c.b.load(I64, ops.offset(shadow, layout.SHADOW_USE), HEADER_ZONE)


def for_each(c: Lowering, uses: Iterable[Use], visit: Callable[[Use, Expr], None]) -> None:
    """Those that the visits add come too, so a long chain needs no recursion."""
    if not (uses := list(uses)):
        return
    b, ledger = c.b, c.b.load(PTR, c.field(LEDGER))
    position = b.variable_of(ops.ZERO)
    with b.loop() as done:
        index = b.get(position)
        b.exit_if(index >= b.load(I64, ops.offset(ledger, layout.LIST_LENGTH), HEADER_ZONE), done)
        items = b.load(PTR, ops.offset(ledger, layout.LIST_ITEMS), HEADER_ZONE)
        shadow = b.load(REF, ops.offset(items, index * layout.WORD), ITEM_ZONE)
        number = use_number(c, shadow)
        for use in uses:
            with b.when(number.eq(use.number)):
                visit(use, shadow)
        b.set(position, index + 1)
