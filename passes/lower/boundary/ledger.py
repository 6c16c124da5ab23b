"""The call's list of proxies. It gives an object one proxy, and is gone through to commit them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from anfjit.ir.abi import layout
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I64, PTR, REF
from anfjit.passes.analysis.crossing import Use
from anfjit.passes.lower.context import HEADER_SCOPE, ITEM_SCOPE, LEDGER, Lowering
from anfjit.passes.lower.objects.containers import NO_MEMORY


def begin(c: Lowering) -> None:
    """The entry keeps it to the end of the open block."""
    if any(use.is_unique for use in c.unit.crossing.uses):
        ledger = c.b.call(REF, "anfjit_list", 1, 1, 0)
        c.fail_if(ledger.eq(ops.NO_REF), NO_MEMORY)
        c.b.store(c.field(LEDGER), ledger)
        c.b.variable_of(ledger)


def find(c: Lowering, obj: Expr) -> Expr:
    return c.b.call(REF, "anfjit_find_proxy", c.b.load(PTR, c.field(LEDGER)), obj)


def add(c: Lowering, proxy: Expr, use: Use) -> Expr:
    """Gives whether there was memory for it."""
    return _enter(c, proxy, ops.const(use.number))


def claim(c: Lowering, obj: Expr, owner: Expr, error: BaseException) -> None:
    """Enter an object as a part of another: its proxy is empty, and has the owner for a use."""
    b, known = c.b, find(c, obj)
    with b.when(known.ne(ops.NO_REF)):
        c.fail_if(b.load(PTR, ops.offset(known, layout.PROXY_USE), HEADER_SCOPE).ne(owner), error)
    with b.when(known.eq(ops.NO_REF)):
        proxy = b.call(REF, "anfjit_list", 1, 0, 0)
        c.fail_if(proxy.eq(ops.NO_REF), NO_MEMORY)
        b.run("Py_IncRef", obj)
        b.store(ops.offset(proxy, layout.REF_OBJECT), obj)
        c.fail_if(~_enter(c, proxy, owner), NO_MEMORY)


def _enter(c: Lowering, proxy: Expr, use: Expr) -> Expr:
    c.b.store(ops.offset(proxy, layout.PROXY_USE), use, HEADER_SCOPE)
    return c.b.call(I64, "anfjit_add_proxy", c.b.load(PTR, c.field(LEDGER)), proxy).eq(layout.OK)


def use_number(c: Lowering, proxy: Expr) -> Expr:
    return c.b.load(I64, ops.offset(proxy, layout.PROXY_USE), HEADER_SCOPE)


def for_each(c: Lowering, uses: Iterable[Use], visit: Callable[[Use, Expr], None]) -> None:
    """Those that the visits add come too, so a long chain needs no recursion."""
    if not (uses := list(uses)):
        return
    b, ledger = c.b, c.b.load(PTR, c.field(LEDGER))
    position = b.variable_of(ops.ZERO)
    with b.loop() as done:
        index = b.get(position)
        b.exit_if(index >= b.load(I64, ops.offset(ledger, layout.LIST_LENGTH), HEADER_SCOPE), done)
        items = b.load(PTR, ops.offset(ledger, layout.LIST_ITEMS), HEADER_SCOPE)
        proxy = b.load(REF, ops.offset(items, index * layout.WORD), ITEM_SCOPE)
        number = use_number(c, proxy)
        for use in uses:
            with b.when(number.eq(use.number)):
                visit(use, proxy)
        b.set(position, index + 1)
