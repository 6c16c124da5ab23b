"""Lowers dicts and sets.

The entries stand in a list, each behind a word with its hash, and an index finds them. A removed
entry leaves a gap, whose first word is negative. A dict keeps the order of insertion, and closes
its gaps when its index is full. A set fills its latest gap first, so a key that is removed and
added again inside a loop over the set stays where it was.
"""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.abi import layout
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Variable
from anfjit.ir.loops.types import I64, REF
from anfjit.ir.types.abstract import NEVER, OUTSIDE, Abstract, Container, Tuple, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.lower import values
from anfjit.passes.lower.array_values import EXTENT_BOUNDS
from anfjit.passes.lower.context import HEADER_SCOPE, ITEM_SCOPE, Lowering, lowers, store_value
from anfjit.passes.lower.kernels.views import checked_index
from anfjit.passes.lower.objects import index, keys
from anfjit.passes.lower.objects.containers import NO_MEMORY, Items, create, items_of, read
from anfjit.passes.lower.objects.index import Index
from anfjit.passes.lower.objects.python import throw


def hash_of(c: Lowering, key: Any, kind: Abstract) -> Expr:
    return keys.shortened(keys.digest(c, key, kind))


def find(c: Lowering, items: Items, key: Any, kind: Abstract) -> tuple[Expr, Expr]:
    """The position of the key's entry, or -1; and the key's hash."""
    b, entry_type, digest = c.b, items.kind.item, keys.digest(c, key, kind)
    code = keys.shortened(digest)
    if not isinstance(entry_type, Tuple):
        return ops.const(-1), code
    found, cells = b.variable_of(ops.const(-1), (-1, index.MAX_ENTRIES)), Index(items)
    start = digest if cells.in_hash_order else code
    with b.when(cells.exists()), cells.probing(start) as (slot, done):
        cell = cells.cell(slot)
        b.exit_if(cell.eq(index.EMPTY), done)
        with b.when(cell > 0):
            first_word = b.load(I64, items.entry(cell - 1), ITEM_SCOPE)
            is_cheap = scalar_of(kind) is not None and scalar_of(entry_type.items[0]) is not None
            with b.when(ops.TRUE if is_cheap else (first_word & index.LOW_HALF).eq(code)):
                stored = c.load_value(items.item(cell - 1), entry_type.items[0], ITEM_SCOPE)
                with b.when(keys.equal(c, stored, entry_type.items[0], key, kind)):
                    b.set(found, cell - 1)
                    b.exit(done)
    return b.get(found), code


def insert(c: Lowering, items: Items, entry: Any, kind: Abstract, code: Expr) -> Expr:
    """Add an entry whose key is not there yet. Returns its position."""
    b, parts = c.b, [code, *values.flatten(entry, kind, items.kind.item)]
    position, gaps = b.variable_of(items.length()), items.header(layout.LIST_SPARE)
    with b.nested() as fill:
        cells = Index(items)
        b.set(position, cells[index.FREE] - 1)
        cells[index.FREE] = -1 - b.load(I64, items.entry(b.get(position)), ITEM_SCOPE)
        store_value(b, items.entry(b.get(position)), parts, ITEM_SCOPE)
        items.set_spare(gaps - 1)
    with b.nested() as append:
        items.append(c, parts)
    b.branch(gaps.ne(0) if items.kind.kind == Kind.SET else ops.FALSE, fill, append)
    c.fail_if(index.call(c, index.enter, items, b.get(position)).ne(0), NO_MEMORY)
    return b.get(position) if items.kind.kind == Kind.SET else items.length() - 1


def removed_keys(items: Items) -> Items:
    """Those that a proxy's object still has. The reference is null until there is one."""
    assert isinstance(items.kind.item, Tuple)
    ref = items.b.load(REF, ops.offset(items.ref, layout.PROXY_REMOVED), HEADER_SCOPE)
    return Items(items.b, ref, Container(Kind.SET, Tuple(items.kind.item.items[:1])))


def _note_removal(c: Lowering, items: Items, position: Expr) -> None:
    b = c.b
    first_word = b.load(I64, items.entry(position), ITEM_SCOPE)
    with b.when((first_word & layout.IN_ORIGIN).ne(0)):
        with b.when((removed := removed_keys(items)).ref.eq(ops.NO_REF)):
            place = ops.offset(items.ref, layout.PROXY_REMOVED)
            store_value(b, place, [create(c, removed.kind).ref], HEADER_SCOPE)
        key = c.load_value(items.item(position), removed.kind.item, ITEM_SCOPE)
        insert(c, removed_keys(items), key, removed.kind.item, first_word & index.LOW_HALF)


def remove(c: Lowering, items: Items, position: Expr) -> None:
    if OUTSIDE in items.kind.sites:
        _note_removal(c, items, position)
    index.call(c, _vacate, items, position)
    items.overwrite(items.item(position), values.blank(items.kind.item))


def _vacate(c: Lowering, items: Items, position: Expr) -> Expr:
    b, cells = c.b, Index(items)
    start = cells.start_of(c, position)
    with cells.probing(start) as (slot, done), b.when(cells.cell(slot).eq(position + 1)):
        cells.set_cell(slot, ops.const(index.VACATED))
        cells.count_at(slot if cells.in_hash_order else position, -1)
        b.exit(done)
    b.store(items.entry(position), -1 - cells[index.FREE], ITEM_SCOPE)
    items.set_spare(items.header(layout.LIST_SPARE) + 1)
    if items.kind.kind == Kind.SET:
        cells[index.FREE] = position + 1
        return ops.ZERO
    cells[index.LOST] = ops.ONE
    with b.loop() as trimmed:  # so that `popitem` finds the last key at once
        b.exit_if(items.length().eq(0), trimmed)
        b.exit_if(~index.is_gap(items, items.length() - 1), trimmed)
        items.set_length(items.length() - 1)
        items.set_spare(items.header(layout.LIST_SPARE) - 1)
    mark = cells[index.BOOKMARK]
    cells[index.BOOKMARK] = mark - ops.maximum((mark & index.LOW_HALF) - items.length(), 0)
    return ops.ZERO


def _value_of(items: Items, position: Expr) -> tuple[Expr, Abstract]:
    assert isinstance(items.kind.item, Tuple)
    key, value = items.kind.item.items
    return ops.offset(items.item(position), 8 * len(values.slots(key))), value


def _look_up(c: Lowering, node: CNode, items: Items, key: Any) -> tuple[Variable, Expr]:
    """As `find`, but a node that repeats an earlier one shares its variable for the position."""
    if (known := c.lookups.get(c.unit.repeated_lookups.get(node))) is None:  # type: ignore[arg-type]
        position, code = find(c, items, key, node.inputs[2].type)
        known = c.lookups[node] = c.b.variable_of(position, (-1, index.MAX_ENTRIES)), code
    return known


def _find_or_raise(c: Lowering, node: CNode, items: Items, key: Any) -> Expr:
    position = c.b.get(_look_up(c, node, items, key)[0])
    with c.b.when(position < 0, rare=True):
        throw(c, (key,), Tuple((node.inputs[2].type,), Kind.EXCEPTION, KeyError))
    return position


@lowers(prim.dict_has)
def _dict_has(c: Lowering, node: CNode, _: Expr, key: Any) -> Expr:
    return c.b.get(_look_up(c, node, items_of(c, node), key)[0]) >= 0


@lowers(prim.dict_get)
def _dict_get(c: Lowering, node: CNode, _: Expr, key: Any) -> Any:
    items = items_of(c, node)
    position = _find_or_raise(c, node, items, key)
    return None if items.kind.item == NEVER else read(c, node, *_value_of(items, position))


@lowers(prim.dict_set)
def _dict_set(c: Lowering, node: CNode, _: Expr, *entry: Any) -> None:
    b, items = c.b, items_of(c, node)
    found, code = _look_up(c, node, items, entry[0])
    position = b.get(found)
    with b.nested() as present:
        if len(entry) == 2:
            address, kind = _value_of(items, position)
            items.overwrite(address, c.flatten(node.inputs[3], kind))
            if OUTSIDE in items.kind.sites:
                first_word = b.load(I64, items.entry(position), ITEM_SCOPE)
                b.store(items.entry(position), first_word & ~layout.UNCHANGED, ITEM_SCOPE)
    with b.nested() as absent:
        b.set(found, insert(c, items, entry, Tuple(tuple(x.type for x in node.inputs[2:])), code))
    b.branch(position >= 0, present, absent)


@lowers(prim.dict_remove)
def _dict_remove(c: Lowering, node: CNode, _: Expr, key: Any) -> None:
    items = items_of(c, node)
    position = _find_or_raise(c, node, items, key)
    if items.kind.item != NEVER:
        remove(c, items, position)


@lowers(prim.set_pop)
def _set_pop(c: Lowering, node: CNode, _: Expr) -> Any:
    items = items_of(c, node)
    c.fail_if(index.live(items).eq(0), KeyError("pop from an empty set"))
    if items.kind.item == NEVER:
        return None
    position = index.call(c, index.next_to_pop, items)
    entry = read(c, node, items.item(position), items.kind.item)
    remove(c, items, position)
    return entry


@lowers(prim.make_room)
def _make_room(c: Lowering, node: CNode, *_: Any) -> None:
    """It is only a hint, so running out of memory is left for the stores to report."""
    items, more = items_of(c, node), ops.minimum(c.integer(node.inputs[2]), EXTENT_BOUNDS[1])
    with c.b.when(items.length() + more > items.header(layout.LIST_CAPACITY)):
        c.b.call(I64, "anfjit_list_reserve", items.ref, items.length() + more)
    if items.lead and items.kind.item != NEVER:
        with c.b.when(more > 0):
            index.call(c, index.make_room, items, more)


@lowers(prim.dict_compact)
def _dict_compact(c: Lowering, node: CNode, _: Expr) -> None:
    items = items_of(c, node)
    if items.kind.kind == Kind.DICT:
        cells = Index(items)
        with c.b.when(cells.exists()), c.b.when(cells[index.LOST].ne(0)):
            cells[index.LOST] = ops.ZERO


@lowers(prim.dict_entry)
def _dict_entry(c: Lowering, node: CNode, *_: Any) -> Any:
    b, items = c.b, items_of(c, node)
    count = ops.assume(index.live(items), 0, index.MAX_ENTRIES)
    rank = checked_index(c, c.integer(node.inputs[2]), count, IndexError("no such entry"))
    position, cells = b.variable_of(rank), Index(items)
    with b.when(ops.TRUE if cells.in_hash_order else items.header(layout.LIST_SPARE).ne(0)):
        if items.kind.kind == Kind.DICT:
            error = LeavesNativeRange if c.unit.effects.undoes else RuntimeError
            c.fail_if(cells[index.LOST].ne(0), error("the keys changed during iteration"))
        b.set(position, index.call(c, index.seek, items, rank))
    return read(c, node, items.item(b.get(position)), items.kind.item)


@lowers(prim.is_in_added_order)
def _is_in_added_order(c: Lowering, node: CNode, _: Expr) -> Expr:
    return ops.FALSE
