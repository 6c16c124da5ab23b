"""Lowers dicts and sets.

The entries stand in a list, in the order of insertion, each behind its hash. A removed one stays
as a gap until the next compaction. An open-addressed table holds each entry's position plus 1.
"""

from __future__ import annotations

import enum
import zlib
from typing import Any

from anfjit.ir import prim
from anfjit.ir.abstract import NEVER, Abstract, Const, Container, Tuple, scalar_of
from anfjit.ir.graph import CNode
from anfjit.ir.lattice import family
from anfjit.ir.loops import layout, numbers, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import F64, I32, I64, PTR, REF, U64
from anfjit.passes.lower import values
from anfjit.passes.lower.context import HEADER_ZONE, ITEM_ZONE, TABLE_ZONE, Lowering, lowers
from anfjit.passes.lower.kernels.views import checked_index
from anfjit.passes.lower.objects.containers import NO_MEMORY, Items, items_of, read

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # times 2**64; multiplying by it spreads keys evenly
_GAP = -1  # in place of a hash, which is never negative
_FIRST_TABLE, _MAX_ENTRIES = 16, 2**30
_SIZE, _CELLS = layout.BUFFER_DATA, layout.BUFFER_DATA + 8  # in the table


def _mix(state: Expr, word: Expr) -> Expr:
    return ((state >> 29) ^ state ^ ops.convert(word, U64)) * _GOLDEN_RATIO


def _number(value: Any, kind: Abstract) -> Expr | None:
    """A key that is a number, as an i64 or an f64."""
    if isinstance(kind, Const) and isinstance(kind.value, enum.IntEnum | enum.IntFlag):
        return ops.const(kind.value)
    if (scalar := scalar_of(kind)) is None:
        return None
    number = values.number(value, kind, scalar)
    assert isinstance(number, Expr)
    return ops.convert(number, F64 if number.type.kind == "f" else I64)


def hash_of(c: Lowering, key: Any, kind: Abstract) -> Expr:
    return ops.convert(_mix(ops.const(0, U64), _digest(c, key, kind)) >> 32, I64)


def _digest(c: Lowering, key: Any, kind: Abstract) -> Expr:
    """64 bits that are the same for equal keys, such as 1, 1.0 and True."""
    b = c.b
    result = b.variable_of(ops.const(0, U64))
    for test, value, member in values.cases(key, kind):
        with b.when(test):
            if (number := _number(value, member)) is not None:
                if number.type is F64:
                    whole = ops.convert(number, I64)
                    is_whole = (numbers.absolute(number) <= 2.0**63) & ops.convert(whole, F64).eq(
                        number
                    )
                    number = ops.select(is_whole, whole, b.load(I64, b.words([number])))
                b.set(result, ops.convert(number, U64))
            elif isinstance(member, Tuple) and member.kind == "str":
                with b.count(0, value[0].shape[0]) as position:
                    b.set(result, _mix(b.get(result), value[0].get(b, [position])))
            elif isinstance(member, Tuple):
                for item in zip(value, member.items, strict=True):
                    b.set(result, _mix(b.get(result), _digest(c, *item)))
            elif isinstance(member, Container):
                items = Items(b, value, member)
                with b.count(0, items.length()) as position:
                    held = _digest(c, _held(c, items, position), member.item)
                    b.set(result, _mix(b.get(result), held))
            else:
                b.set(result, zlib.crc32(str(member).encode()))
    return b.get(result)


def _held(c: Lowering, items: Items, position: Expr) -> Any:
    return c.load_value(items.item(position), items.kind.item, ITEM_ZONE)


def _equal_contents(c: Lowering, items: Items, y: Any, y_kind: Abstract) -> Expr:
    """Of a tuple of run-time length or a frozen instance, and any other key."""
    b, kind = c.b, items.kind
    if isinstance(y_kind, Container) and family(kind) == family(y_kind):
        others = Items(b, y, y_kind)
        same = b.variable_of(items.length().eq(others.length()))
        with b.when(b.get(same)), b.count(0, items.length()) as position:
            pair = _held(c, items, position), kind.item, _held(c, others, position), y_kind.item
            b.set(same, _equal(c, *pair) & b.get(same))
        return b.get(same)
    if not (kind.kind == "sequence" and isinstance(y_kind, Tuple) and y_kind.kind == "tuple"):
        return ops.FALSE
    same = b.variable_of(items.length().eq(len(y)))
    with b.when(b.get(same)):
        for index, other in enumerate(zip(y, y_kind.items, strict=True)):
            held = _held(c, items, ops.const(index))
            b.set(same, _equal(c, held, kind.item, *other) & b.get(same))
    return b.get(same)


def _equal(c: Lowering, left: Any, left_kind: Abstract, right: Any, right_kind: Abstract) -> Expr:
    b = c.b
    result = b.variable_of(ops.FALSE)
    for test, x, x_kind in values.cases(left, left_kind):
        for other_test, y, y_kind in values.cases(right, right_kind):
            with b.when(test & other_test):
                b.set(result, _equal_members(c, x, x_kind, y, y_kind))
    return b.get(result)


def _equal_members(c: Lowering, x: Any, x_kind: Abstract, y: Any, y_kind: Abstract) -> Expr:
    b = c.b
    if isinstance(x_kind, Container):
        return _equal_contents(c, Items(b, x, x_kind), y, y_kind)
    if isinstance(y_kind, Container):
        return _equal_contents(c, Items(b, y, y_kind), x, x_kind)
    first, second = _number(x, x_kind), _number(y, y_kind)
    if first is not None and second is not None:
        return numbers.compare("eq", first, second)
    if not (isinstance(x_kind, Tuple) and isinstance(y_kind, Tuple)):
        return ops.TRUE if isinstance(x_kind, Const) and x_kind == y_kind else ops.FALSE
    if x_kind.kind != y_kind.kind or len(x) != len(y):
        return ops.FALSE
    if x_kind.kind == "tuple":
        return ops.all_of([_equal(c, *pair) for pair in zip(x, x_kind.items, y, y_kind.items)])
    same = b.variable_of(x[0].shape[0].eq(y[0].shape[0]))
    with b.when(b.get(same)):
        b.set(same, b.call(I32, "memcmp", x[0].data, y[0].data, x[0].shape[0] * 4).eq(0))
    return b.get(same)


def _table(items: Items) -> Expr:
    table = items.b.load(PTR, ops.offset(items.ref, layout.LIST_EXTRA), HEADER_ZONE)
    return ops.anchor(table, items.ref)


def _mask(b: Builder, table: Expr) -> Expr:
    return b.load(I64, ops.offset(table, _SIZE), TABLE_ZONE, (1, 2**32)) - 1


def _find(c: Lowering, items: Items, key: Any, kind: Abstract) -> tuple[Expr, Expr]:
    """The position of the key's entry, or -1; and the key's hash."""
    b, entry_type, code = c.b, items.kind.item, hash_of(c, key, kind)
    if not isinstance(entry_type, Tuple):
        return ops.const(-1), code
    found, table = b.variable_of(ops.const(-1), (-1, _MAX_ENTRIES)), _table(items)
    with b.when(table.ne(ops.NULL)):
        probe, mask = b.variable_of(code), _mask(b, table)
        with b.loop() as done:
            slot = b.get(probe) & mask
            cell = b.load(I32, ops.offset(table, slot * 4 + _CELLS), TABLE_ZONE)
            position = ops.convert(cell, I64) - 1
            b.exit_if(position < 0, done)
            with b.when(b.load(I64, items.entry(position), ITEM_ZONE).eq(code)):
                stored = c.load_value(items.item(position), entry_type.items[0], ITEM_ZONE)
                with b.when(_equal(c, stored, entry_type.items[0], key, kind)):
                    b.set(found, position)
                    b.exit(done)
            b.set(probe, slot + 1)
    return b.get(found), code


def _bare(b: Builder, words: int) -> Items:
    """The entries of the table that is a helper function's parameter, as mere words."""
    items = Items(b, b.function.parameters[0], Container("dict", NEVER))
    items.words = words
    return items


def _enter_from(items: Items, first: Expr) -> None:
    b, table = items.b, _table(items)
    mask = _mask(b, table)
    with b.count(first, items.length()) as position:
        probe = b.variable_of(b.load(I64, items.entry(position), ITEM_ZONE))
        with b.loop() as done:
            cell = ops.offset(table, (b.get(probe) & mask) * 4 + _CELLS)
            with b.when(b.load(I32, cell, TABLE_ZONE).eq(0)):
                b.store(cell, ops.convert(position + 1, I32), TABLE_ZONE)
                b.exit(done)
            b.set(probe, b.get(probe) + 1)


def _compactor(c: Lowering, words: int) -> st.Function:
    """Closes the gaps, and fills the table anew."""
    if ("compact", words) in c.unit.functions:
        return c.unit.functions["compact", words]
    b = Builder("compact_table", [REF], I64)
    c.unit.functions["compact", words] = b.function
    items, kept = _bare(b, words), b.variable_of(ops.ZERO)
    with b.count(0, items.length()) as position:
        entry = items.entry(position)
        with b.when(b.load(I64, entry, ITEM_ZONE).ne(_GAP)):
            b.call(PTR, "memmove", items.entry(b.get(kept)), entry, 8 * words)
            b.set(kept, b.get(kept) + 1)
    items.set_length(b.get(kept))
    b.store(ops.offset(items.ref, layout.LIST_SPARE), ops.ZERO, HEADER_ZONE)
    table = _table(items)
    b.call(PTR, "memset", ops.offset(table, _CELLS), ops.const(0, I32), (_mask(b, table) + 1) * 4)
    _enter_from(items, ops.ZERO)
    b.set(b.function.output, 0)
    return b.function


def compact(c: Lowering, items: Items) -> None:
    with items.b.when(items.header(layout.LIST_SPARE).ne(0), rare=True):
        items.b.call(I64, _compactor(c, items.words), items.ref)


def _indexer(c: Lowering, words: int) -> st.Function:
    """Enters the last entry in the table, keeping that at most half full. Gives 1 on failure."""
    if ("index", words) in c.unit.functions:
        return c.unit.functions["index", words]
    b = Builder("index_entry", [REF], I64)
    c.unit.functions["index", words] = b.function
    items = _bare(b, words)
    b.set(b.function.output, 0)
    with b.block() as done:
        length, table = items.length(), _table(items)
        with b.when(table.ne(ops.NULL)), b.when(length * 2 <= _mask(b, table)):
            _enter_from(items, length - 1)
            b.exit(done)
        live, size = (
            length - items.header(layout.LIST_SPARE),
            b.variable_of(ops.const(_FIRST_TABLE)),
        )
        with b.loop() as enough:
            b.exit_if(b.get(size) >= 4 * live, enough)
            b.set(size, b.get(size) * 2)
        larger = b.call(
            REF,
            "anfjit_buffer",
            ops.select(length > _MAX_ENTRIES, ops.const(-1), b.get(size) * 4 + 8),
            0,
        )
        with b.when(larger.eq(ops.NO_REF), rare=True):
            b.set(b.function.output, 1)
            b.exit(done)
        b.store(ops.offset(larger, _SIZE), b.get(size), TABLE_ZONE)
        items.overwrite(ops.offset(items.ref, layout.LIST_EXTRA), [larger], HEADER_ZONE)
        b.call(I64, _compactor(c, words), items.ref)
    return b.function


def insert(c: Lowering, items: Items, entry: Any, kind: Abstract, code: Expr) -> None:
    """Add an entry whose key is not there yet."""
    items.append(c, [code, *values.flatten(entry, kind, items.kind.item)])
    c.fail_if(c.b.call(I64, _indexer(c, items.words), items.ref).ne(0), NO_MEMORY)


def _value_of(items: Items, position: Expr) -> tuple[Expr, Abstract]:
    assert isinstance(items.kind.item, Tuple)
    key, value = items.kind.item.items
    return ops.offset(items.item(position), 8 * len(values.slots(key))), value


def _find_or_raise(c: Lowering, node: CNode, items: Items, key: Any) -> Expr:
    from anfjit.passes.lower.objects.python import throw

    position, _ = _find(c, items, key, node.inputs[2].type)
    with c.b.when(position < 0, rare=True):
        throw(c, (key,), Tuple((node.inputs[2].type,), "exception", KeyError))
    return position


@lowers(prim.dict_has)
def _dict_has(c: Lowering, node: CNode, _: Expr, key: Any) -> Expr:
    return _find(c, items_of(c, node), key, node.inputs[2].type)[0] >= 0


@lowers(prim.dict_get)
def _dict_get(c: Lowering, node: CNode, _: Expr, key: Any) -> Any:
    items = items_of(c, node)
    position = _find_or_raise(c, node, items, key)
    return None if items.kind.item == NEVER else read(c, node, *_value_of(items, position))


@lowers(prim.dict_set)
def _dict_set(c: Lowering, node: CNode, _: Expr, *entry: Any) -> None:
    b, items = c.b, items_of(c, node)
    position, code = _find(c, items, entry[0], node.inputs[2].type)
    with b.nested() as present:
        if len(entry) == 2:
            address, kind = _value_of(items, position)
            items.overwrite(address, c.flatten(node.inputs[3], kind))
    with b.nested() as absent:
        insert(c, items, entry, Tuple(tuple(x.type for x in node.inputs[2:])), code)
    b.branch(position >= 0, present, absent)


@lowers(prim.dict_remove)
def _dict_remove(c: Lowering, node: CNode, _: Expr, key: Any) -> None:
    items = items_of(c, node)
    position = _find_or_raise(c, node, items, key)
    items.overwrite(items.entry(position), [ops.const(_GAP), *values.blank(items.kind.item)])
    gaps = items.header(layout.LIST_SPARE) + 1
    c.b.store(ops.offset(items.ref, layout.LIST_SPARE), gaps, HEADER_ZONE)


@lowers(prim.dict_compact)
def _dict_compact(c: Lowering, node: CNode, _: Expr) -> None:
    compact(c, items_of(c, node))


@lowers(prim.dict_entry)
def _dict_entry(c: Lowering, node: CNode, *_: Any) -> Any:
    items = items_of(c, node)
    c.fail_if(
        items.header(layout.LIST_SPARE).ne(0), RuntimeError("the keys changed during iteration")
    )
    position = checked_index(
        c, c.integer(node.inputs[2]), items.length(), IndexError("no such entry")
    )
    return read(c, node, items.item(position), items.kind.item)


@lowers(prim.is_in_added_order)
def _is_in_added_order(c: Lowering, node: CNode, _: Expr) -> Expr:
    return ops.TRUE
