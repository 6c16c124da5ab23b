"""Lowers lists, deques, instances and cells.

Each is the runtime's vector of items, and an item is spread over 8-byte words. An instance has one
item, the tuple of its fields. A cell that only its own function touches is plain variables.
A deque's vector starts with a gap of blank items, so that both of its ends are cheap.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi import cpython, layout
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, all_nodes
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, PTR, REF
from anfjit.ir.types.abstract import OUTSIDE, UNBOUND, Abstract, Array, Const, Container, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.records import fields
from anfjit.ir.types.values import known_value
from anfjit.passes.lower import values
from anfjit.passes.lower.array_values import EXTENT_BOUNDS, WHOLE, Memory
from anfjit.passes.lower.context import (
    HEADER_SCOPE,
    ITEM_SCOPE,
    REGISTRY,
    Lowering,
    lowers,
    store_value,
)
from anfjit.passes.lower.kernels.views import checked_index

NO_MEMORY = MemoryError("cannot allocate a container")
TABLES = (Kind.DICT, Kind.SET)
_SLACK = 8  # items
_MAX_STORED_FIELDS = 62


class Items:
    """The items of one container."""

    def __init__(self, b: Builder, ref: Expr, kind: Container) -> None:
        self.b, self.ref, self.kind = b, ref, kind
        self.lead = int(kind.kind in TABLES)  # an entry starts with its hash
        self.words = self.lead + len(values.slots(kind.item))

    def header(self, offset: int) -> Expr:
        return self.b.load(I64, ops.offset(self.ref, offset), HEADER_SCOPE, EXTENT_BOUNDS)

    def set_header(self, offset: int, value: Expr) -> None:
        self.b.store(ops.offset(self.ref, offset), value, HEADER_SCOPE)

    def changes(self) -> Expr:
        return self.b.load(I64, ops.offset(self.ref, layout.PROXY_CHANGES), HEADER_SCOPE)

    def gap(self) -> Expr:
        return self.header(layout.LIST_SPARE) if self.kind.kind == Kind.DEQUE else ops.ZERO

    def length(self) -> Expr:
        used, gap = self.header(layout.LIST_LENGTH), self.gap()
        return used if gap is ops.ZERO else ops.assume(used - gap, *EXTENT_BOUNDS)

    def set_length(self, length: Expr) -> None:
        self.set_header(layout.LIST_LENGTH, length + self.gap())

    def set_spare(self, count: Expr) -> None:
        self.set_header(layout.LIST_SPARE, count)

    def entry(self, position: Expr) -> Expr:
        data = self.b.load(PTR, ops.offset(self.ref, layout.LIST_ITEMS), HEADER_SCOPE)
        return ops.offset(ops.anchor(data, self.ref), (position + self.gap()) * (8 * self.words))

    def resize_gap(self, gap: Expr) -> None:
        """Move a deque's items. The vector must have room for them."""
        length, old, size = self.length(), self.entry(ops.ZERO), 8 * self.words
        self.set_spare(gap)
        self.set_length(length)
        self.b.call(PTR, "memmove", self.entry(ops.ZERO), old, length * size)
        self.b.call(PTR, "memset", self.entry(-gap), ops.const(0, I32), gap * size)

    def reserve(self, c: Lowering, count: Expr) -> None:
        status = self.b.call(I64, "anfjit_list_reserve", self.ref, count)
        c.fail_if(status.ne(layout.OK), NO_MEMORY)

    def item(self, position: Expr) -> Expr:
        return ops.offset(self.entry(position), 8 * self.lead)

    def append(self, c: Lowering, parts: list[Expr]) -> None:
        length = self.length()
        used = length + self.gap()
        with self.b.when(used.eq(self.header(layout.LIST_CAPACITY)), rare=True):
            self.reserve(c, used + 1)
        store_value(self.b, self.entry(length), parts, ITEM_SCOPE)
        self.set_length(length + 1)

    def overwrite(self, address: Expr, parts: list[Expr], alias_scope: int = ITEM_SCOPE) -> None:
        for position, part in enumerate(parts):
            if part.type is REF:  # taking the old reference over is what releases it
                self.b.load(REF, ops.offset(address, 8 * position), alias_scope, takes=True)
        store_value(self.b, address, parts, alias_scope)


def create(c: Lowering, kind: Container) -> Items:
    lead, slots = int(kind.kind in TABLES), values.slots(kind.item)
    mask = sum(1 << lead + position for position, (slot, _) in enumerate(slots) if slot is REF)
    words, capacity = lead + len(slots), int(kind.kind in (Kind.CELL, Kind.INSTANCE))
    masks: Expr | int = mask
    if mask and words > layout.MASK_BITS:
        runs = range(0, words, layout.MASK_BITS)
        table = np.array([(mask >> first) % 2**layout.MASK_BITS for first in runs], np.int64)
        masks = c.b.load(I64, ops.offset(c.object(table), cpython.ARRAY_DATA))
    ref = c.b.call(REF, "anfjit_list", words, masks, capacity)
    c.fail_if(ref.eq(ops.NO_REF), NO_MEMORY)
    return Items(c.b, ref, kind)


def items_of(c: Lowering, node: CNode) -> Items:
    """Of the node's first operand."""
    kind = node.inputs[1].type
    assert isinstance(kind, Container)
    return Items(c.b, c.value(node.inputs[1]), kind)


def read(c: Lowering, node: CNode, address: Expr, kind: Abstract, takes: bool = False) -> Any:
    return values.convert(
        c.load_value(address, kind, ITEM_SCOPE, takes), kind, node.type, c.extents
    )


@lowers(prim.new_container)
def _new_container(c: Lowering, node: CNode, _: None) -> Any:
    kind = node.type
    assert isinstance(kind, Container)
    if node in c.unit.local_cells:
        return c.variables(kind.item)
    items = create(c, kind)
    if kind.kind == Kind.INSTANCE:
        unset = Tuple((Const(UNBOUND),) * len(kind.label.names))
        items.append(c, values.flatten(values.constant(unset), unset, kind.item))
    return items.ref


@lowers(prim.length)
def _length(c: Lowering, node: CNode, _: Expr) -> Expr:
    items = items_of(c, node)
    removed = items.header(layout.LIST_SPARE) if items.lead else ops.ZERO
    is_proxy = items.lead and OUTSIDE in items.kind.sites
    unseen = items.header(layout.PROXY_UNSEEN) if is_proxy else ops.ZERO
    return ops.assume(items.length() - removed + unseen, *EXTENT_BOUNDS)


@lowers(prim.same_object)
def _same_object(c: Lowering, node: CNode, a: Expr, b: Expr) -> Expr:
    return a.eq(b)


@lowers(prim.identities)
def _identities(c: Lowering, node: CNode, *given: Memory | Expr) -> tuple[Expr, ...]:
    def address(ref: Expr) -> Expr:
        return c.b.load(I64, c.b.words([ops.offset(ref, 0)]))

    def of_array(array: Memory) -> Expr:
        """An array from Python has an owner for each way by which it came."""
        found = c.b.variable_of(-array.identity)
        with c.b.when(array.identity.eq(WHOLE)):
            obj = c.b.load(I64, ops.offset(array.owner, layout.REF_OBJECT))
            c.b.set(found, ops.select(obj.ne(0), obj, address(array.owner)))
        return c.b.get(found)

    return tuple(of_array(x) if isinstance(x, Memory) else address(x) for x in given)


@lowers(prim.freeze, prim.freeze_set, prim.follow)
def _retype(c: Lowering, node: CNode, ref: Expr, *_: Any) -> Expr:
    return ref


def open_registry(c: Lowering, top: FuncGraph) -> None:
    """The entry keeps it to the end of the open block."""
    is_given = any(use.is_linked for use in c.unit.crossing.uses)
    if is_given or any(node.callee is prim.link for node in all_nodes(top)):
        registry = c.b.call(REF, "anfjit_registry")
        c.fail_if(registry.eq(ops.NO_REF), NO_MEMORY)
        c.b.store(c.field(REGISTRY), registry)
        c.b.variable_of(registry)


@lowers(prim.link)
def _link(c: Lowering, node: CNode, ref: Expr, _: None) -> Expr:
    status = c.b.call(I64, "anfjit_enrol", c.b.load(PTR, c.field(REGISTRY)), ref)
    c.fail_if(status.ne(layout.OK), NO_MEMORY)
    return ref


@lowers(prim.clear)
def _clear(c: Lowering, node: CNode, _: Expr) -> None:
    items = items_of(c, node)
    with c.b.count(0, items.length()) as position:
        items.overwrite(items.item(position), values.blank(items.kind.item))
    items.set_spare(ops.ZERO)
    items.set_length(ops.ZERO)
    items.overwrite(ops.offset(items.ref, layout.LIST_EXTRA), [ops.NO_REF], HEADER_SCOPE)


@lowers(prim.append)
def _append(c: Lowering, node: CNode, held: Any, _: Any) -> None:
    items = items_of(c, node)
    parts = c.flatten(node.inputs[2], items.kind.item)
    c.assign(held, parts) if isinstance(held, list) else items.append(c, parts)


@lowers(prim.prepend)
def _prepend(c: Lowering, node: CNode, *_: Any) -> None:
    items = items_of(c, node)
    with c.b.when(items.gap().eq(0), rare=True):
        gap = (items.length() >> 1) + _SLACK
        items.reserve(c, items.length() + gap)
        items.resize_gap(gap)
    items.set_spare(items.gap() - 1)
    store_value(c.b, items.entry(ops.ZERO), c.flatten(node.inputs[2], items.kind.item), ITEM_SCOPE)


def _position(c: Lowering, node: CNode, items: Items, message: str) -> Expr:
    return checked_index(c, c.integer(node.inputs[2]), items.length(), IndexError(message))


@lowers(prim.list_get)
def _list_get(c: Lowering, node: CNode, held: Any, _: Any) -> Any:
    items = items_of(c, node)
    kind = items.kind.item
    if isinstance(held, list):
        return values.convert(c.read(held, kind), kind, node.type, c.extents)
    return read(c, node, items.item(_position(c, node, items, "list index out of range")), kind)


@lowers(prim.list_set)
def _list_set(c: Lowering, node: CNode, held: Any, *_: Any) -> None:
    items = items_of(c, node)
    parts = c.flatten(node.inputs[3], items.kind.item)
    if isinstance(held, list):
        c.assign(held, parts)
    else:
        position = _position(c, node, items, "list assignment index out of range")
        items.overwrite(items.item(position), parts)


@lowers(prim.list_pop)
def _list_pop(c: Lowering, node: CNode, *_: Any) -> Any:
    items = items_of(c, node)
    position, length = _position(c, node, items, "pop index out of range"), items.length()
    address, size = items.item(position), 8 * items.words
    item = read(c, node, address, items.kind.item, takes=True)
    b, end = c.b, c.integer(node.inputs[2]).constant
    is_near_front = {0: ops.TRUE, -1: ops.FALSE}.get(end, position * 2 < length)
    with b.nested() as shift_front:
        first = items.item(ops.ZERO)
        if end != 0:
            b.call(PTR, "memmove", ops.offset(first, size), first, position * size)
        store_value(b, first, values.blank(items.kind.item), ITEM_SCOPE)
        items.set_spare(items.gap() + 1)
        with b.when(items.gap() > 2 * (length + _SLACK), rare=True):
            items.resize_gap(ops.ZERO)
    with b.nested() as shift_back:
        if end != -1:
            after = (length - position - 1) * size
            b.call(PTR, "memmove", address, ops.offset(address, size), after)
        items.set_length(length - 1)
    b.branch(is_near_front if items.kind.kind == Kind.DEQUE else ops.FALSE, shift_front, shift_back)
    return item


@lowers(prim.list_rotate)
def _list_rotate(c: Lowering, node: CNode, *_: Any) -> None:
    """The shorter of the two runs waits in the spare capacity while the longer one moves."""
    b, items = c.b, items_of(c, node)
    first, middle, end = c.integer(node.inputs[2]), c.integer(node.inputs[3]), items.length()
    is_outside = (first < 0) | (middle < first) | (end < middle)
    c.fail_if(is_outside, IndexError("list index out of range"))
    front, back = middle - first, end - middle

    def move(target: Expr, source: Expr, count: Expr) -> None:
        b.call(PTR, "memmove", items.entry(target), items.entry(source), count * (8 * items.words))

    with b.when((front > 0) & (back > 0)):
        items.reserve(c, end + ops.minimum(front, back))
        with b.when(front < back):
            move(end, first, front)
            move(first, middle, front + back)
        with b.when(front >= back):
            move(first + back, first, front + back)
            move(first, end, back)


def field_of(items: Items, name: str) -> tuple[Expr, Abstract]:
    """The address and the type of a field of an instance."""
    assert isinstance(items.kind.item, Tuple)
    kinds, position = items.kind.item.items, items.kind.label.names.index(name)
    before = len(values.slots(Tuple(kinds[:position])))
    return ops.offset(items.item(ops.ZERO), 8 * before), kinds[position]


def field_bit(stored: Collection[str], name: str) -> int:
    """That which says that a field of a proxy has changed."""
    if len(stored) > _MAX_STORED_FIELDS:
        raise CompileError(f"cannot compile stores to over {_MAX_STORED_FIELDS} fields of a class")
    return 1 << sorted(stored).index(name)


def _field(c: Lowering, node: CNode) -> tuple[Items, Expr, Abstract]:
    items = items_of(c, node)
    return items, *field_of(items, known_value(node.inputs[2].type))


@lowers(prim.field_get)
def _field_get(c: Lowering, node: CNode, *_: Any) -> Any:
    return read(c, node, *_field(c, node)[1:])


@lowers(prim.field_set)
def _field_set(c: Lowering, node: CNode, *_: Any) -> None:
    items, address, kind = _field(c, node)
    items.overwrite(address, c.flatten(node.inputs[3], kind))


@lowers(prim.characters)
def _characters(c: Lowering, node: CNode, _: None) -> Memory:
    assert isinstance(node.type, Array)
    points = fields(known_value(node.inputs[1].type))[0]
    data = c.b.load(PTR, ops.offset(c.object(points), cpython.ARRAY_DATA))
    return Memory(node.type, [ops.const(len(points))], data, [ops.const(4)], ops.NO_REF, ops.FALSE)
