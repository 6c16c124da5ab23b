"""Makes and uses typed dicts. What they cannot do raises `NeedsPlainDicts`.

A dict is *under construction* until something other than a store by a constant key uses it. Up to
then, and in the region that made it, a new key changes its type.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from anfjit.ir import prim
from anfjit.ir.graph import CNode, Node, ValueNode, dependencies, is_call
from anfjit.ir.types.abstract import Abstract, Const, Container, Tuple, members_of
from anfjit.ir.types.classes import Fields
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family, hold
from anfjit.ir.types.typed_dicts import (
    MAX_KEYS,
    MAX_PLAIN_VALUES,
    Keys,
    NeedsPlainDicts,
    is_mixed,
    is_typed_dict,
)
from anfjit.ir.types.values import known_value
from anfjit.passes.library.meta import S, is_string, kind_of
from anfjit.passes.library.registry import macro

Entries = dict[str, Node]
_ALWAYS_UNROLLED = 4  # keys


class _Finished(set[Node]):
    """The dicts that are no longer under construction."""


def is_name(key: Abstract) -> bool:
    return isinstance(key, Const) and type(key.value) is str


def keys_of(table: Node) -> Keys:
    assert is_typed_dict(table.type)
    return table.type.label.names


def unrolled_iterations(s: S, table: Container) -> int | None:
    """How many a loop over it has, if each is to get its own code."""
    count = len(table.label.names)
    gains = count <= _ALWAYS_UNROLLED or is_mixed(table)
    return count if gains and s.allows_unrolling(count) else None


def _can_hold(s: S, entries: Entries) -> bool:
    kinds = (node.type for node in entries.values())
    is_data = all(kind_of(kind) == Kind.NUMBER or is_string(kind) for kind in kinds)
    most = MAX_PLAIN_VALUES if is_data else MAX_KEYS
    return 0 < len(entries) <= most and s.allows_typed_dict(tuple(entries))


def _create(s: S, entries: Entries) -> Node:
    """Dicts whose values differ in kind get a site each, as the levels of a recursion may."""
    kinds = tuple(frozenset(map(family, members_of(x.type))) for x in entries.values())
    return s.new_container(Kind.INSTANCE, Fields(dict, tuple(entries)), key=kinds)


def make(s: S, entries: Entries) -> Node | None:
    """None if it has to be plain."""
    if not _can_hold(s, entries):
        return None
    table = _create(s, entries)
    for name, value in entries.items():
        s.call(prim.field_set, table, name, value)
    return table


def _under_construction(s: S, table: Node) -> Entries | None:
    """What has been stored in it so far."""
    if not is_call(table, prim.new_container) or table.graph is not s.graph:  # type: ignore[attr-defined]
        return None
    if table in s.state(_Finished) or not (is_typed_dict(table.type) or _is_plain(table.type)):
        return None
    entries: Entries = {}
    holders = {table, *_records_of(s, table)}
    for node in _since(s, table):
        is_store = node.callee is prim.field_set and node.operands[0] is table
        if is_store and node.operands[2] not in holders:
            entries[known_value(node.operands[1].type)] = node.operands[2]
        elif node not in holders and not holders.isdisjoint(dependencies(node)):
            s.state(_Finished).add(table)
            return None
    return entries


def _since(s: S, table: Node) -> list[CNode]:
    return s.graph.order[s.graph.order.index(table) + 1 :]  # type: ignore[arg-type]


def _records_of(s: S, table: Node) -> list[CNode]:
    """The tuples and bound methods that hold it. Their types change with its own."""
    found: list[CNode] = []
    for node in _since(s, table):
        if node.traits.first_item is not None and kind_of(node.type) in (Kind.TUPLE, Kind.PARTIAL):
            if any(operand is table or operand in found for operand in node.operands):
                found.append(node)
    return found


def _is_plain(table: Abstract) -> bool:
    return isinstance(table, Container) and table.kind == Kind.DICT and table.label is None


def add_key(s: S, table: Node, key: Node, value: Node) -> bool:
    """Give a dict that is under construction the type that has one more key, if that can be."""
    if not is_name(key.type) or (known := _under_construction(s, table)) is None:
        return False
    records = _records_of(s, table)
    if known_value(key.type) in known or value in (table, *records):
        return False
    if not _can_hold(s, entries := known | {known_value(key.type): value}):
        return False
    wider = _create(s, entries)
    if not is_call(wider, prim.new_container):  # it is linked
        return False
    assert (
        isinstance(table, CNode) and isinstance(wider, CNode) and isinstance(wider.type, Container)
    )
    s.graph.order.pop()
    table.inputs, table.abstract = wider.inputs, wider.type
    for record in records:
        record.abstract = record.callee.infer(*record.operand_types)
    hold(wider.type, Tuple(tuple(node.type for node in entries.values())))
    return True


def _give_up(table: Node) -> NoReturn:
    raise NeedsPlainDicts(keys_of(table))


def _by_key(s: S, table: Node, key: Node, then: Callable[[str], Node]) -> Node:
    if all(map(is_name, members_of(key.type))):
        return s.split([key], lambda one: then(known_value(one.type)))
    if is_typed_dict(table.type) and is_mixed(table.type) and s.blame.unroll_loops_behind(key):
        s.unreachable()  # in the next round the key is a constant
    _give_up(table)


def value_at(s: S, table: Node, name: str) -> Node:
    if name not in keys_of(table):
        s.fail(KeyError(name))
    entries = _under_construction(s, table)
    return s.emit(prim.field_get, table, name) if entries is None else entries[name]


def get_item(s: S, table: Node, key: Node) -> Node:
    return _by_key(s, table, key, lambda name: value_at(s, table, name))


def set_item(s: S, table: Node, key: Node, value: Node) -> Node:
    def store(name: str) -> Node:
        if name not in keys_of(table):
            _give_up(table)
        return s.call(prim.field_set, table, name, value)

    return _by_key(s, table, key, store)


def has_key(s: S, table: Node, key: Node) -> Node:
    return _by_key(s, table, key, lambda name: ValueNode(name in keys_of(table)))


@macro()
def entry_at(s: S, table: Node, position: Node) -> Node:
    """`dict_entry`, of any dict or set."""
    if not (is_typed_dict(table.type) and isinstance(position.type, Const)):
        return s.emit(prim.dict_entry, table, position)
    name = keys_of(table)[position.type.value]
    return s.pack(name, value_at(s, table, name))


@macro()
def is_typed(s: S, value: Node) -> Node:
    return ValueNode(is_typed_dict(value.type))
