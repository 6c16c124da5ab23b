"""What goes ahead of a primitive that touches a proxy: a fetch, or a note of a store.

A container that compiled code made may have the same type. Its header says that nothing is absent.
"""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.abi import layout
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import REF, U8
from anfjit.ir.types.abstract import Container, Tuple, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import is_subtype
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.crossing import KEYED, Use, touched
from anfjit.passes.lower import values
from anfjit.passes.lower.boundary import fetching, routines
from anfjit.passes.lower.context import ITEM_SCOPE, TABLE_SCOPE, Lowering, store_value
from anfjit.passes.lower.objects.containers import Items, field_bit

_READ_AHEAD = 64  # numbers that are fetched together


def before(c: Lowering, node: CNode) -> None:
    for position in touched(node):
        operand = node.operands[position]
        if (
            use := c.unit.crossing.use_of(node.type if node.callee is prim.follow else operand.type)
        ) is not None:
            items = Items(c.b, c.value(operand), use.kind)
            _RULES[use.kind.kind](c, node, use, items, node.callee.writes and position == 0)


def _is_lazy(c: Lowering, use: Use) -> bool:
    return c.unit.crossing.is_lazy and use.is_read and not use.is_whole


def _position(c: Lowering, node: CNode, items: Items) -> Expr:
    index = c.integer(node.inputs[2])
    return ops.select(index < 0, index + items.length(), index)


def _list(c: Lowering, node: CNode, use: Use, items: Items, writes: bool) -> None:
    b, callee = c.b, node.callee
    if callee is prim.append or callee is prim.length:
        return
    if callee is prim.list_get and not _is_lazy(c, use):
        return
    is_indexed = callee in (prim.list_get, prim.list_set, prim.list_pop, prim.list_rotate)
    first = _position(c, node, items) if is_indexed else ops.ZERO
    kept, slots = items.header(layout.PROXY_KEPT), values.slots(use.kind.item)
    has_references = any(kind is REF for kind, _ in slots)
    with b.when((first >= 0) & (first < kept)):
        if callee is prim.list_get:
            with b.when(fetching.is_absent(items, first)):
                stop = first + (1 if has_references else _READ_AHEAD)
                routines.call(c, fetching.fetch_items, use, items.ref, first, stop)
        elif callee is prim.list_set:
            with b.when(fetching.is_absent(items, first)):
                store_value(b, items.item(first), values.blank(use.kind.item), ITEM_SCOPE)
                fetching.note_touched(items, first, first + 1)
            b.store(fetching.state_of(items, first), ops.const(layout.STORED, U8), TABLE_SCOPE)
        else:
            routines.call(c, fetching.fetch_items, use, items.ref, first, kept)
            if writes:  # the items from there on are about to move
                items.set_header(layout.PROXY_KEPT, first)


def _table(c: Lowering, node: CNode, use: Use, items: Items, writes: bool) -> None:
    entry = use.kind.item
    if node.callee is prim.clear:
        items.set_header(layout.PROXY_UNSEEN, ops.ZERO)
        items.set_header(layout.PROXY_CHANGES, ops.const(layout.RESHAPED))
    elif _is_lazy(c, use) and node.callee is not prim.length and isinstance(entry, Tuple):
        key = node.inputs[2] if node.callee in KEYED and not use.is_walked else None
        is_plain = not any(isinstance(part, Container) for part in parts_of(entry.items[0]))
        with c.b.when(items.header(layout.PROXY_UNSEEN).ne(0)):
            if key is not None and is_plain and is_subtype(key.type, entry.items[0]):
                parts = c.flatten(key, entry.items[0])
                routines.call(c, fetching.fetch_key, use, items.ref, *parts)
            else:
                fetching.fetch_all(c, use, items.ref)


def _note_change(items: Items, change: int) -> None:
    items.set_header(layout.PROXY_CHANGES, items.changes() | change)


def _deque(c: Lowering, node: CNode, use: Use, items: Items, writes: bool) -> None:
    if writes:
        _note_change(
            items, layout.ITEM_CHANGED if node.callee is prim.list_set else layout.RESHAPED
        )


def _instance(c: Lowering, node: CNode, use: Use, items: Items, writes: bool) -> None:
    if node.callee is prim.field_set:
        _note_change(items, field_bit(use.stored, known_value(node.inputs[2].type)))
    elif node.callee is prim.follow and c.unit.crossing.is_lazy:
        with c.b.when(items.header(layout.PROXY_UNSEEN).ne(0)):
            fetching.fetch_all(c, use, items.ref)


_RULES = {
    **dict.fromkeys((Kind.LIST, Kind.SEQUENCE), _list),
    **dict.fromkeys((Kind.DICT, Kind.SET), _table),
    Kind.DEQUE: _deque,
    Kind.INSTANCE: _instance,
}
