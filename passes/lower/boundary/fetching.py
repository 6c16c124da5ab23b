"""Makes the proxies of Python's containers, and fetches items into them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from anfjit.ir.abi import cpython, layout
from anfjit.ir.errors import LeavesNativeRange, TypeMismatch
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, PTR, REF, U8
from anfjit.ir.types.abstract import NEVER, STR, Abstract, Container, Tuple, members_of
from anfjit.ir.types.fields import ALL_FIELDS, Globals
from anfjit.ir.types.kinds import Kind
from anfjit.passes.analysis.crossing import Use
from anfjit.passes.analysis.outside import ITEMS
from anfjit.passes.lower import values
from anfjit.passes.lower.boundary import attributes, costs, gil, ledger, routines
from anfjit.passes.lower.context import (
    HEADER_SCOPE,
    ITEM_SCOPE,
    REGISTRY,
    TABLE_SCOPE,
    Lowering,
    store_value,
)
from anfjit.passes.lower.objects import containers, tables
from anfjit.passes.lower.objects.boxing import Boxer, is_ordered, object_of
from anfjit.passes.lower.objects.containers import NO_MEMORY, Items
from anfjit.passes.lower.objects.unboxing import Unboxer

_MISMATCH = TypeMismatch("an item is not of the type that the function was compiled for")
_FEW = 16  # items of an argument that are fetched at once, so that the GIL need not be taken back


def proxy_of(c: Lowering, use: Use, obj: Expr) -> Expr:
    out = c.b.stack(layout.WORD)
    routines.call(c, _open, use, obj, out)
    proxy = c.b.load(REF, out, takes=True)
    if c.is_entry and use.is_read and _waits(c, use) and not use.is_linked:
        items = Items(c.b, proxy, use.kind)
        size = items.header(layout.PROXY_UNSEEN if items.lead else layout.PROXY_KEPT)
        with c.b.when(size <= _FEW):
            fetch_all(c, use, proxy)
    return proxy


def _waits(c: Lowering, use: Use) -> bool:
    """Whether the contents are fetched when they are touched."""
    if use.kind.kind in (Kind.INSTANCE, Kind.DEQUE):
        return use.is_linked
    return c.unit.crossing.is_lazy and not use.is_whole


def _open(c: Lowering, use: Use, obj: Expr, out: Expr) -> None:
    b, what = c.b, use.kind.kind
    with b.block() as done:
        if use.is_unique:
            known = ledger.find(c, obj)
            with b.when(known.ne(ops.NO_REF)):
                error = LeavesNativeRange(f"one {what} is reached as two types")
                c.fail_if(ledger.use_number(c, known).ne(use.number), error)
                store_value(b, out, [known])
                b.exit(done)
        if what == Kind.INSTANCE and c.unit.crossing.writes_attributes:
            _claim_dict(c, use, obj)
        if what == Kind.DICT and use.is_written and _has_text_keys(use.kind):
            is_namespace = b.call(I32, "PyDict_Contains", obj, c.name("__builtins__")).ne(0)
            c.fail_if(is_namespace, LeavesNativeRange("a dict holds the globals of a module"))
        costs.charge(c, costs.INSTANCE if what == Kind.INSTANCE else costs.CONTAINER)
        items = containers.create(c, use.kind)
        b.run("Py_IncRef", obj)
        b.store(ops.offset(items.ref, layout.REF_OBJECT), obj)
        if use.is_unique:
            c.fail_if(~ledger.add(c, items.ref, use), NO_MEMORY)
        _prepare(c, use, items, obj)
        if not _waits(c, use) and (use.is_read or what == Kind.INSTANCE):
            fetch_all(c, use, items.ref)
        store_value(b, out, [items.ref])


def _has_text_keys(table: Container) -> bool:
    return isinstance(table.item, Tuple) and STR in members_of(table.item.items[0])


def _claim_dict(c: Lowering, use: Use, obj: Expr) -> None:
    """No other proxy may stand for the `__dict__` of an instance."""
    b, cls = c.b, use.kind.label.cls
    is_managed = cls.__flags__ & cpython.HAS_MANAGED_DICT
    if not is_managed and cls.__dictoffset__ <= 0:
        return
    place = ops.offset(obj, cpython.MANAGED_DICT if is_managed else cls.__dictoffset__)
    table, address = b.load(PTR, place), b.load(I64, place)
    owner = c.object(cls) if cls is Globals else obj
    exists, count = address.ne(0) & (address & 1).eq(0), ops.offset(table, cpython.OBJECT_COUNT)
    with b.when(exists), b.when(b.load(I64, count) > 1):
        ledger.claim(c, table, owner, LeavesNativeRange("an instance shares its `__dict__`"))


def _prepare(c: Lowering, use: Use, items: Items, obj: Expr) -> None:
    b, what = c.b, use.kind.kind
    if what == Kind.INSTANCE:
        items.append(c, values.blank(use.kind.item))
        items.set_header(layout.PROXY_UNSEEN, ops.ONE)
        if use.is_linked:
            enrolled = b.call(I64, "anfjit_enrol", b.load(PTR, c.field(REGISTRY)), items.ref)
            c.fail_if(enrolled.ne(layout.OK), NO_MEMORY)
        return
    size = b.call(I64, "PyObject_Size", obj)
    if use.kind.item == NEVER:
        c.fail_if(size.ne(0), _MISMATCH)
    if what in (Kind.LIST, Kind.SEQUENCE):
        costs.charge(c, ops.minimum(size >> 5, 20_000))  # a large block is cleared as it is used
        c.fail_if(b.call(I64, "anfjit_proxy_list", items.ref, size).ne(layout.OK), NO_MEMORY)
    elif items.lead and use.is_read:
        items.set_header(layout.PROXY_UNSEEN, size)
        items.set_header(layout.PROXY_LOOKUPS, size)


def fetch_all(c: Lowering, use: Use, proxy: Expr) -> None:
    if use.kind.kind in (Kind.LIST, Kind.SEQUENCE):
        routines.call(c, fetch_items, use, proxy, ops.ZERO, ops.const(I64.highest))
    else:
        routine = {Kind.INSTANCE: _fetch_fields, Kind.DEQUE: _fetch_deque}.get(
            use.kind.kind, _fetch_entries
        )
        routines.call(c, routine, use, proxy)


@contextmanager
def _checking(c: Lowering, place: Hashable = ITEMS) -> Iterator[Unboxer]:
    with c.b.block() as done:
        with c.b.block() as mismatch:
            yield Unboxer(c, mismatch, place=place)
            c.b.exit(done)
        c.fail(_MISMATCH)


def state_of(items: Items, position: Expr) -> Expr:
    """The address of the byte that says whether an item of a list is absent, fetched or stored."""
    states = items.b.load(PTR, ops.offset(items.ref, layout.PROXY_STATES), HEADER_SCOPE)
    return ops.offset(ops.anchor(states, items.ref), position)


def is_absent(items: Items, position: Expr) -> Expr:
    return items.b.load(U8, state_of(items, position), TABLE_SCOPE).eq(layout.ABSENT)


def note_touched(items: Items, first: Expr, stop: Expr) -> None:
    items.set_header(layout.PROXY_LOW, ops.minimum(items.header(layout.PROXY_LOW), first))
    items.set_header(layout.PROXY_HIGH, ops.maximum(items.header(layout.PROXY_HIGH), stop))


def fetch_items(c: Lowering, use: Use, proxy: Expr, first: Expr, stop: Expr) -> None:
    b, items, kind = c.b, Items(c.b, proxy, use.kind), use.kind.item
    origin, stop = object_of(c, proxy), ops.minimum(stop, items.header(layout.PROXY_KEPT))
    with b.when(first < stop), _checking(c) as unboxer:
        gil.acquire(c)
        costs.charge(c, (stop - first) * costs.ITEM)
        note_touched(items, first, stop)
        with b.count(first, stop) as position, b.when(is_absent(items, position)):
            # Another thread may have changed the list since it was last looked at.
            unboxer.require(position < unboxer.field(I64, origin, cpython.SEQUENCE_SIZE))
            objects = ops.offset(origin, cpython.TUPLE_ITEMS)
            if use.kind.kind == Kind.LIST:
                objects = unboxer.field(PTR, origin, cpython.LIST_ITEMS)
            item = unboxer.unbox(b.load(PTR, ops.offset(objects, position * layout.WORD)), kind)
            store_value(b, items.item(position), values.flatten(item, kind, kind), ITEM_SCOPE)
            b.store(state_of(items, position), ops.const(layout.FETCHED, U8), TABLE_SCOPE)


def _fetch_deque(c: Lowering, use: Use, proxy: Expr) -> None:
    items, kind = Items(c.b, proxy, use.kind), use.kind.item
    with _checking(c) as unboxer, _going_through(unboxer, object_of(c, proxy)) as obj:
        items.append(c, values.flatten(unboxer.unbox(obj, kind), kind, kind))
    costs.charge(c, items.length() * costs.ENTRY)


@contextmanager
def _going_through(unboxer: Unboxer, collection: Expr) -> Iterator[Expr]:
    """A loop over a list of the items as they are now."""
    b = unboxer.b
    listed = unboxer.owned(b.call(PTR, "PySequence_List", collection))
    objects = unboxer.field_object(listed, cpython.LIST_ITEMS)
    with b.count(0, unboxer.field(I64, listed, cpython.SEQUENCE_SIZE)) as position:
        yield unboxer.field_object(ops.anchor(objects, listed.args[1]), position * layout.WORD)


def _fetch_fields(c: Lowering, use: Use, proxy: Expr) -> None:
    b, items, label = c.b, Items(c.b, proxy, use.kind), use.kind.label
    assert isinstance(use.kind.item, Tuple)
    origin, offset = object_of(c, proxy), 0
    gil.acquire(c)
    costs.charge(c, costs.FIELD * len(use.fields))
    items.set_header(layout.PROXY_UNSEEN, ops.ZERO)
    for name, kind in zip(label.names, use.kind.item.items, strict=True):
        if name in use.fields:
            with _checking(c, name) as unboxer:
                value = unboxer.unbox(attributes.field(unboxer, origin, label.cls, name), kind)
                address = ops.offset(items.item(ops.ZERO), offset)
                store_value(b, address, values.flatten(value, kind, kind), ITEM_SCOPE)
        offset += layout.WORD * len(values.slots(kind))
    for name in sorted(use.fields.difference(label.names)):
        with _checking(c) as unboxer:
            attributes.require_no_own(unboxer, origin, label.cls, name)
    if ALL_FIELDS in use.fields:
        with _checking(c) as unboxer:
            attributes.require_no_others(unboxer, origin, label.names)


def _is_new(c: Lowering, items: Items, key: Any, kind: Abstract) -> Expr:
    """Whether the proxy neither has the key nor has had it."""
    is_new = c.b.variable_of(tables.find(c, items, key, kind)[0] < 0)
    removed = tables.removed_keys(items)
    with c.b.when(c.b.get(is_new) & removed.ref.ne(ops.NO_REF)):
        c.b.set(is_new, tables.find(c, removed, key, kind)[0] < 0)
    return c.b.get(is_new)


def _enter(c: Lowering, unboxer: Unboxer, items: Items, key: Any, value: Expr) -> None:
    entry = items.kind.item
    assert isinstance(entry, Tuple)
    whole = key, *(unboxer.unbox(value, kind) for kind in entry.items[1:])
    code = tables.hash_of(c, key, entry.items[0]) | (layout.IN_ORIGIN | layout.UNCHANGED)
    tables.insert(c, items, whole, entry, code)


def _fetch_entries(c: Lowering, use: Use, proxy: Expr) -> None:
    b, items, entry = c.b, Items(c.b, proxy, use.kind), use.kind.item
    if not isinstance(entry, Tuple):
        return
    origin = object_of(c, proxy)
    gil.acquire(c)
    costs.charge(c, items.header(layout.PROXY_UNSEEN) * costs.ENTRY)
    items.set_header(layout.PROXY_UNSEEN, ops.ZERO)
    has_some = items.length().ne(0) | tables.removed_keys(items).ref.ne(ops.NO_REF)

    def fetch(unboxer: Unboxer, key_object: Expr, value: Expr) -> None:
        key = unboxer.unbox(key_object, entry.items[0])
        is_new = b.variable_of(ops.TRUE)
        with b.when(has_some):
            b.set(is_new, _is_new(c, items, key, entry.items[0]))
        with b.when(b.get(is_new)):
            _enter(c, unboxer, items, key, value)

    with _checking(c) as unboxer:
        if use.kind.kind == Kind.SET:
            with _going_through(unboxer, origin) as obj:
                fetch(unboxer, obj, obj)
        elif is_ordered(use.kind):
            with _going_through(unboxer, origin) as obj:
                unboxer.require((value := b.call(PTR, "PyDict_GetItem", origin, obj)).ne(ops.NULL))
                fetch(unboxer, obj, value)
        else:
            cursor = b.words([ops.ZERO, ops.NULL, ops.NULL])
            places = [ops.offset(cursor, layout.WORD * n) for n in range(3)]
            with b.loop() as done:
                b.exit_if(b.call(I32, "PyDict_Next", origin, *places).eq(0), done)
                fetch(unboxer, b.load(PTR, places[1]), b.load(PTR, places[2]))


def fetch_key(c: Lowering, use: Use, proxy: Expr, *parts: Expr) -> None:
    """Of a table that is never gone through. Once it has had many look-ups, all is fetched."""
    b, items = c.b, Items(c.b, proxy, use.kind)
    assert isinstance(use.kind.item, Tuple)
    kind, origin = use.kind.item.items[0], object_of(c, proxy)
    key = c.rebuild(parts, kind)
    left = items.header(layout.PROXY_LOOKUPS)
    items.set_header(layout.PROXY_LOOKUPS, ops.maximum(left - 1, 0))
    with b.when(left.eq(0)):
        fetch_all(c, use, proxy)
    with b.when(left.ne(0)), b.when(_is_new(c, items, key, kind)), _checking(c) as unboxer:
        gil.acquire(c)
        costs.charge(c, 2 * costs.ENTRY)
        boxed = unboxer.owned(Boxer(c).box(key, kind))
        if use.kind.kind == Kind.SET:
            found, is_there = boxed, b.call(I32, "PySet_Contains", origin, boxed) > 0
        else:
            found = b.call(PTR, "PyDict_GetItemWithError", origin, boxed)
            is_there = found.ne(ops.NULL)
        unboxer.require_no_error()
        with b.when(is_there):
            _enter(c, unboxer, items, key, found)
            unseen = items.header(layout.PROXY_UNSEEN)
            items.set_header(layout.PROXY_UNSEEN, ops.maximum(unseen - 1, 0))
