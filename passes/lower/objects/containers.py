"""Lowers lists and dicts.

A list is the runtime's vector of items, each spread over 8-byte words. A dict is such a list of
entries in the order of insertion, with an open-addressed table of their positions. An entry
starts with its key's integers, which are all that a lookup compares.
"""

from __future__ import annotations

import functools
from typing import Any

from anfjit.ir import prim
from anfjit.ir.abstract import NEVER, Abstract, Container, Tuple, members_of, scalar_of
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, Node
from anfjit.ir.loops import layout, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, PTR, REF, U64
from anfjit.passes.lower import values
from anfjit.passes.lower.array_values import EXTENT_BOUNDS
from anfjit.passes.lower.context import HEADER_ZONE, ITEM_ZONE, TABLE_ZONE, Lowering, lowers
from anfjit.passes.lower.control import store_value
from anfjit.passes.lower.kernels.views import checked_index

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # times 2**64; multiplying by it spreads keys evenly
_FIRST_TABLE, _MAX_ENTRIES = 16, 2**30
_NO_MEMORY = MemoryError("cannot allocate a container")


class Items:
    """The items of one container."""

    def __init__(self, b: Builder, ref: Expr, kind: Container) -> None:
        self.b, self.ref, self.kind = b, ref, kind
        self.lead = _key_words(kind)
        self.words = self.lead + len(values.slots(kind.item))

    def header(self, offset: int) -> Expr:
        return self.b.load(I64, ops.offset(self.ref, offset), HEADER_ZONE, EXTENT_BOUNDS)

    def length(self) -> Expr:
        return self.header(layout.LIST_LENGTH)

    def set_length(self, length: Expr) -> None:
        self.b.store(ops.offset(self.ref, layout.LIST_LENGTH), length, HEADER_ZONE)

    def entry(self, position: Expr) -> Expr:
        data = self.b.load(PTR, ops.offset(self.ref, layout.LIST_ITEMS), HEADER_ZONE)
        return ops.offset(ops.anchor(data, self.ref), position * (8 * self.words))

    def item(self, position: Expr) -> Expr:
        return ops.offset(self.entry(position), 8 * self.lead)

    def append(self, c: Lowering, parts: list[Expr]) -> None:
        length = self.length()
        with self.b.when(length.eq(self.header(layout.LIST_CAPACITY)), rare=True):
            status = self.b.call(I64, "anfjit_list_reserve", self.ref, length + 1)
            c.fail_if(status.ne(layout.OK), _NO_MEMORY)
        store_value(self.b, self.entry(length), parts, ITEM_ZONE)
        self.set_length(length + 1)

    def overwrite(self, address: Expr, parts: list[Expr]) -> None:
        for position, part in enumerate(parts):
            if part.type is REF:  # taking the old reference over is what releases it
                self.b.load(REF, ops.offset(address, 8 * position), ITEM_ZONE, takes=True)
        store_value(self.b, address, parts, ITEM_ZONE)


def _key_words(kind: Container) -> int:
    def count(key: Abstract) -> int:
        member = members_of(key)[0]
        return sum(map(count, member.items)) if isinstance(member, Tuple) else 1

    is_filled_dict = kind.kind == "dict" and isinstance(kind.item, Tuple)
    return count(kind.item.items[0]) if is_filled_dict else 0  # type: ignore[attr-defined]


def create(c: Lowering, kind: Container) -> Items:
    lead, slots = _key_words(kind), values.slots(kind.item)
    mask = sum(1 << lead + position for position, (slot, _) in enumerate(slots) if slot is REF)
    if mask >> 63:
        raise CompileError(f"cannot compile a {kind.kind} of items this large", c.b.span)
    ref = c.b.call(REF, "anfjit_list", lead + len(slots), mask, int(kind.kind == "cell"))
    c.fail_if(ref.eq(ops.NO_REF), _NO_MEMORY)
    return Items(c.b, ref, kind)


def _items(c: Lowering, node: CNode) -> Items:
    kind = node.inputs[1].type
    assert isinstance(kind, Container)
    return Items(c.b, c.value(node.inputs[1]), kind)


def _read(c: Lowering, node: CNode, address: Expr, kind: Abstract, takes: bool = False) -> Any:
    return values.convert(c.load_value(address, kind, ITEM_ZONE, takes), kind, node.type, c.extents)


@lowers(prim.new_container)
def _new_container(c: Lowering, node: CNode, _: None) -> Expr:
    assert isinstance(node.type, Container)
    return create(c, node.type).ref


@lowers(prim.length)
def _length(c: Lowering, node: CNode, _: Expr) -> Expr:
    return _items(c, node).length()


@lowers(prim.append)
def _append(c: Lowering, node: CNode, *_: Any) -> None:
    items = _items(c, node)
    items.append(c, c.flatten(node.inputs[2], items.kind.item))


def _position(c: Lowering, node: CNode, items: Items, message: str) -> Expr:
    return checked_index(c, c.integer(node.inputs[2]), items.length(), IndexError(message))


@lowers(prim.list_get, prim.dict_entry)
def _list_get(c: Lowering, node: CNode, *_: Any) -> Any:
    items = _items(c, node)
    position = _position(c, node, items, "list index out of range")
    return _read(c, node, items.item(position), items.kind.item)


@lowers(prim.list_set)
def _list_set(c: Lowering, node: CNode, *_: Any) -> None:
    items = _items(c, node)
    position = _position(c, node, items, "list assignment index out of range")
    items.overwrite(items.item(position), c.flatten(node.inputs[3], items.kind.item))


@lowers(prim.list_pop)
def _list_pop(c: Lowering, node: CNode, *_: Any) -> Any:
    items = _items(c, node)
    position, length = _position(c, node, items, "pop index out of range"), items.length()
    address, size = items.item(position), 8 * items.words
    item = _read(c, node, address, items.kind.item, takes=True)
    if c.integer(node.inputs[2]).constant != -1:
        c.b.call(PTR, "memmove", address, ops.offset(address, size), (length - position - 1) * size)
    items.set_length(length - 1)
    return item


def _key_integers(value: Any, kind: Abstract) -> list[Expr]:
    found: list[Expr] = []
    for test, member_value, member in values.cases(value, kind):
        if isinstance(member, Tuple):
            words = [w for pair in zip(member_value, member.items) for w in _key_integers(*pair)]
        else:
            scalar = scalar_of(member)
            assert scalar is not None
            words = [ops.convert(values.number(member_value, member, scalar), I64)]  # type: ignore[arg-type]
        found = [ops.select(test, new, old) for new, old in zip(words, found)] if found else words
    return found


def _hash(key: list[Expr]) -> Expr:
    mixed = ops.const(0, U64)
    for word in key:
        mixed = ((mixed >> 29) ^ mixed ^ ops.convert(word, U64)) * _GOLDEN_RATIO
    return ops.convert(mixed >> 32, I64)


def _table_cell(items: Items, slot: Expr) -> Expr:
    table = items.b.load(PTR, ops.offset(items.ref, layout.LIST_EXTRA), HEADER_ZONE)
    return ops.offset(ops.anchor(table, items.ref), slot * 4 + layout.BUFFER_DATA)


def _find(items: Items, key: list[Expr]) -> Expr:
    """The position of the key's entry, or -1. A table's cell holds a position plus 1."""
    b = items.b
    found, size = b.variable_of(ops.const(-1), (-1, _MAX_ENTRIES)), items.header(layout.LIST_SPARE)
    with b.when(size.ne(0)):
        probe = b.variable_of(_hash(key))
        with b.loop() as done:
            slot = b.get(probe) & (size - 1)
            position = ops.convert(b.load(I32, _table_cell(items, slot), TABLE_ZONE), I64) - 1
            b.exit_if(position < 0, done)
            entry = items.entry(position)
            stored = [b.load(I64, ops.offset(entry, 8 * i), ITEM_ZONE) for i in range(len(key))]
            with b.when(ops.all_of(x.eq(y) for x, y in zip(stored, key, strict=True))):
                b.set(found, position)
                b.exit(done)
            b.set(probe, slot + 1)
    return b.get(found)


@functools.cache
def _indexer(key_words: int, entry_words: int) -> st.Function:
    """Enters the last entry in the table, which it keeps at most half full. Returns 1 on failure."""
    b = Builder("index_entry", [REF], I64)
    items = Items(b, b.function.parameters[0], Container("list", NEVER))
    items.words = entry_words
    b.set(b.function.output, 1)
    with b.block() as failed:
        length, size = items.length(), items.header(layout.LIST_SPARE)
        first = b.variable_of(length - 1)
        with b.when(length * 2 > size, rare=True):
            b.exit_if(length > _MAX_ENTRIES, failed)
            larger = ops.maximum(size * 4, _FIRST_TABLE)
            table = b.call(REF, "anfjit_buffer", larger * 4, 1)
            b.exit_if(table.eq(ops.NO_REF), failed)
            b.load(REF, ops.offset(items.ref, layout.LIST_EXTRA), HEADER_ZONE, takes=True)
            store_value(b, ops.offset(items.ref, layout.LIST_EXTRA), [table], HEADER_ZONE)
            b.store(ops.offset(items.ref, layout.LIST_SPARE), larger, HEADER_ZONE)
            b.set(first, 0)
        mask = items.header(layout.LIST_SPARE) - 1
        with b.count(b.get(first), length) as position:
            entry = items.entry(position)
            key = [b.load(I64, ops.offset(entry, 8 * i), ITEM_ZONE) for i in range(key_words)]
            probe = b.variable_of(_hash(key))
            with b.loop() as done:
                cell = _table_cell(items, b.get(probe) & mask)
                with b.when(b.load(I32, cell, TABLE_ZONE).eq(0)):
                    b.store(cell, ops.convert(position + 1, I32), TABLE_ZONE)
                    b.exit(done)
                b.set(probe, b.get(probe) + 1)
        b.set(b.function.output, 0)
    return b.function


def _lookup(c: Lowering, items: Items, key: Node) -> Expr:
    if items.kind.item == NEVER:
        return ops.const(-1)
    return _find(items, _key_integers(c.value(key), key.type))


def _value_of(items: Items, position: Expr) -> tuple[Expr, Abstract]:
    assert isinstance(items.kind.item, Tuple)
    key, value = items.kind.item.items
    return ops.offset(items.item(position), 8 * len(values.slots(key))), value


@lowers(prim.dict_has)
def _dict_has(c: Lowering, node: CNode, *_: Any) -> Expr:
    return _lookup(c, _items(c, node), node.inputs[2]) >= 0


@lowers(prim.dict_get)
def _dict_get(c: Lowering, node: CNode, _: Expr, key: Any) -> Any:
    from anfjit.passes.lower.objects.python import throw

    items = _items(c, node)
    position = _lookup(c, items, node.inputs[2])
    with c.b.when(position < 0, rare=True):
        throw(c, (key,), Tuple((node.inputs[2].type,), "exception", KeyError))
    return None if items.kind.item == NEVER else _read(c, node, *_value_of(items, position))


@lowers(prim.dict_set)
def _dict_set(c: Lowering, node: CNode, _: Expr, key: Any, value: Any) -> None:
    b, items = c.b, _items(c, node)
    given = Tuple((node.inputs[2].type, node.inputs[3].type))
    integers = _key_integers(key, given.items[0])
    position = _find(items, integers)
    with b.nested() as present:
        address, kind = _value_of(items, position)
        items.overwrite(address, c.flatten(node.inputs[3], kind))
    with b.nested() as absent:
        items.append(c, integers + values.flatten((key, value), given, items.kind.item))
        status = b.call(I64, _indexer(items.lead, items.words), items.ref)
        c.fail_if(status.ne(0), _NO_MEMORY)
    b.branch(position >= 0, present, absent)
