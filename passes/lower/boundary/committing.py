"""Writes to Python's objects what a call has stored in their proxies, and nothing else.

Like boxing, it runs under the GIL, and leaves Python's error set if a step fails.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from anfjit.ir.abi import layout
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, U8
from anfjit.ir.types.abstract import Abstract, Scalar, Tuple, parts_of, scalar_of
from anfjit.ir.types.contents import class_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.analysis.crossing import Use
from anfjit.passes.lower.boundary import fetching, ledger, routines
from anfjit.passes.lower.context import ITEM_SCOPE, TABLE_SCOPE, Lowering
from anfjit.passes.lower.objects import tables
from anfjit.passes.lower.objects.boxing import Boxer, is_ordered, object_of
from anfjit.passes.lower.objects.containers import Items, field_bit


def commit(c: Lowering) -> None:
    def visit(use: Use, proxy: Expr) -> None:
        routines.call(c, _ROUTINES[use.kind.kind], use, proxy)

    # Boxing leaves the fields of a new linked instance to be filled in here.
    uses = (use for use in c.unit.crossing.uses if use.is_written or use.is_linked)
    with c.catching():
        ledger.for_each(c, uses, visit)


def _commit_list(c: Lowering, use: Use, proxy: Expr) -> None:
    b, items, origin, kind = c.b, Items(c.b, proxy, use.kind), object_of(c, proxy), use.kind.item
    kept, taken = items.header(layout.PROXY_KEPT), items.header(layout.PROXY_TAKEN)

    def boxed(position: Expr) -> AbstractContextManager[list[Expr]]:
        return Boxer(c).temporaries([c.load_value(items.item(position), kind, ITEM_SCOPE)], [kind])

    start = b.variable_of(items.header(layout.PROXY_LOW))
    stop = ops.minimum(items.header(layout.PROXY_HIGH), kept)
    with b.loop() as done:
        b.exit_if((position := b.get(start)) >= stop, done)
        state = fetching.state_of(items, position)
        is_stored = b.load(U8, state, TABLE_SCOPE).eq(layout.STORED)
        b.set(start, position + 1)
        with b.when(is_stored), boxed(position) as (item,):
            b.run("Py_IncRef", item)
            b.call(I32, "PyList_SetItem", origin, position, item)
        with b.when(~is_stored):
            onward = b.call(I64, "anfjit_next_stored", proxy, position, stop)
            b.set(start, onward)
    with b.when(kept < taken):
        b.call(I32, "PyList_SetSlice", origin, kept, taken, ops.NULL)
    with b.count(kept, items.length()) as position, boxed(position) as (item,):
        b.call(I32, "PyList_Append", origin, item)


def _commit_table(c: Lowering, use: Use, proxy: Expr) -> None:
    b, items, origin = c.b, Items(c.b, proxy, use.kind), object_of(c, proxy)
    if not isinstance(use.kind.item, Tuple):
        return
    is_set, removed = use.kind.kind == Kind.SET, tables.removed_keys(items)
    is_rewritten = b.variable_of(items.changes().ne(0))
    if is_set and use.is_walked and any(map(_may_be_nan, parts_of(use.kind.item.items[0]))):
        # Python finds a NaN by identity alone, so one that was popped cannot be removed by key.
        with b.when(removed.ref.ne(ops.NO_REF)), _each_key(c, removed) as key:
            is_lost = b.call(I32, "PySet_Contains", origin, key).eq(0)
            b.set(is_rewritten, b.get(is_rewritten) | is_lost)
    with b.nested() as clear:
        boxer = Boxer(c)
        b.run("Py_DecRef", boxer.apply(class_of(use.kind).clear, boxer.shared(origin)))  # type: ignore[attr-defined]
    with b.nested() as remove, b.when(removed.ref.ne(ops.NO_REF)):
        delete = "PyObject_DelItem" if is_ordered(use.kind) else "PyDict_DelItem"
        _remove_keys(c, origin, removed, "PySet_Discard" if is_set else delete)
    b.branch(b.get(is_rewritten), clear, remove)
    with b.count(0, items.length()) as position:
        first_word = b.load(I64, items.entry(position), ITEM_SCOPE)  # a gap's is negative
        is_stored = (first_word & layout.UNCHANGED).eq(0) | b.get(is_rewritten)
        with b.when((first_word >= 0) & is_stored):
            Boxer(c).add_entry(origin, items, position)


def _may_be_nan(kind: Abstract) -> bool:
    return isinstance(scalar := scalar_of(kind), Scalar) and scalar.dtype.kind in "fc"


def _remove_keys(c: Lowering, origin: Expr, keys: Items, remove: str) -> None:
    with _each_key(c, keys) as key:
        c.b.call(I32, remove, origin, key)


@contextmanager
def _each_key(c: Lowering, keys: Items) -> Iterator[Expr]:
    assert isinstance(keys.kind.item, Tuple)
    with c.b.count(0, keys.length()) as position:
        key = c.load_value(keys.item(position), keys.kind.item, ITEM_SCOPE)
        with Boxer(c).temporaries(key, keys.kind.item.items) as (boxed,):
            yield boxed


def _commit_deque(c: Lowering, use: Use, proxy: Expr) -> None:
    """With no Python code, in which threads could switch."""
    b, items, boxer, origin = c.b, Items(c.b, proxy, use.kind), Boxer(c), object_of(c, proxy)
    is_reshaped = (items.changes() & layout.RESHAPED).ne(0)
    with b.when(is_reshaped):
        listed = boxer.listed(items)
        b.run("Py_DecRef", boxer.apply(deque.clear, boxer.shared(origin)))
        b.run("Py_DecRef", boxer.apply(deque.extend, boxer.shared(origin), listed))
    # If only items were assigned, a loop over the deque can go on.
    with b.when(~is_reshaped & items.changes().ne(0)), b.count(0, items.length()) as position:
        value = c.load_value(items.item(position), use.kind.item, ITEM_SCOPE)
        with boxer.temporaries([value], [use.kind.item]) as (item,):
            b.call(I32, "PySequence_SetItem", origin, position, item)


def _commit_instance(c: Lowering, use: Use, proxy: Expr) -> None:
    items = Items(c.b, proxy, use.kind)
    changes = items.changes()
    for name in use.kind.label.names:
        if use.is_linked or name in use.stored:
            is_new = changes.eq(layout.ALL_FIELDS)
            is_stored = (
                (changes & field_bit(use.stored, name)).ne(0) if name in use.stored else is_new
            )
            with c.b.when(is_stored):
                Boxer(c).set_field(object_of(c, proxy), items, name)


_ROUTINES = {
    Kind.LIST: _commit_list,
    Kind.DICT: _commit_table,
    Kind.SET: _commit_table,
    Kind.DEQUE: _commit_deque,
    Kind.INSTANCE: _commit_instance,
}
