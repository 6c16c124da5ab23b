"""Dicts, the keys that they share with sets, and the fixed options of `**`."""

from __future__ import annotations

from collections import Counter, OrderedDict
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import Container, Tuple, members_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.ir.types.values import is_hashable, is_known, known_value
from anfjit.passes.library.meta import S, class_of, kind, kind_of, name_of
from anfjit.passes.library.python import buffers, literals, typed_dicts
from anfjit.passes.library.python.matching import matches
from anfjit.passes.library.python.strings import stored
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse import intrinsics


@macro(keeps_unions=True)
def as_key(s: S, given: Node) -> Node:
    key = s.call(stored, given)
    if any(map(buffers.is_bytes, members_of(key.type))):
        key = s.split([key], lambda one: buffers.of(s, one))
    if kind_of(key.type) in (Kind.LIST, Kind.DICT, Kind.SET, Kind.ARRAY):
        if class_of(key.type) is set:  # a set, though not a dict, looks for its frozen twin
            raise CompileError("cannot compile a `set` as a key")
        if class_of(key.type) is not frozenset:
            s.fail(TypeError("unhashable type"))
    if not is_hashable(key.type):
        raise CompileError(f"cannot compile {name_of(given.type)} as a key")
    return key


@macro(keeps_unions=True)
def get_item(s: S, table: Node, key: Node) -> Node:
    if is_typed_dict(table.type):
        return typed_dicts.get_item(s, table, key)
    assert isinstance(table.type, Container)
    key, subclass = s.call(as_key, key), table.type.label
    if subclass is None or (subclass.cls is not Counter and subclass.option is None):
        return s.emit(prim.dict_get, table, key)

    def missing() -> Node:
        if subclass.cls is Counter:
            return ValueNode(0)
        s.call(set_item, table, key, value := s.call(subclass.option))
        return value

    return s.branch(
        s.emit(prim.dict_has, table, key), lambda: s.emit(prim.dict_get, table, key), missing
    )


@macro(keeps_unions=True)
def set_item(s: S, table: Node, key: Node, value: Node) -> Node:
    if typed_dicts.add_key(s, table, key, value) or is_typed_dict(table.type):
        return typed_dicts.set_item(s, table, key, value)
    return s.call(prim.dict_set, table, s.call(as_key, key), s.call(stored, value))


@macro(set.remove, keeps_unions=True)
def delete_item(s: S, table: Node, key: Node) -> Node:
    return s.emit(prim.dict_remove, table, s.call(as_key, key))


@macro(keeps_unions=True)
def has_key(s: S, table: Node, key: Node) -> Node:
    if is_typed_dict(table.type):
        return typed_dicts.has_key(s, table, key)
    return s.emit(prim.dict_has, table, s.call(as_key, key))


# Dicts


@macro(intrinsics.make_dict, keeps_unions=True)
def _make_dict(s: S, *entries: Node) -> Node:
    pairs = list(zip(entries[::2], entries[1::2], strict=True))
    if all(typed_dicts.is_name(key.type) for key, _ in pairs):
        if typed := typed_dicts.make(s, {known_value(key.type): value for key, value in pairs}):
            return typed
    table = s.new_container(Kind.DICT)
    return literals.add_all(s, table, _store_entry, [s.pack(*pair) for pair in pairs])


@macro(intrinsics.store_entry, keeps_unions=True)
def _store_entry(s: S, table: Node, entry: Node) -> Node:
    key, value = s.items(entry)
    return s.call(prim.dict_set, table, s.call(as_key, key), s.call(stored, value))


@expands(dict)
def _dict(entries: Any = (), /, **named: Any) -> Any:
    table = intrinsics.make_dict()
    table.update(entries, **named)
    return table


@expands(dict.update, OrderedDict.update)
def _update(table: Any, entries: Any = (), /, **named: Any) -> None:
    if kind(entries) == Kind.DICT and not typed_dicts.is_typed(entries) and len(table) == 0:
        prim.make_room(table, len(entries))
    for key, value in entries.items() if kind(entries) in (Kind.DICT, Kind.OPTIONS) else entries:
        table[key] = value
    for name, item in named.items():
        table[name] = item


@expands(dict.copy)
def _copy(table: Any) -> Any:
    return dict(table)


@expands(dict.get)
def get(table: Any, key: Any, default: Any = None) -> Any:
    return table[key] if key in table else default  # noqa: SIM401


@expands(dict.setdefault, OrderedDict.setdefault)
def _setdefault(table: Any, key: Any, default: Any = None) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


@expands(dict.pop, OrderedDict.pop)
def _pop(table: Any, key: Any, *default: Any) -> Any:
    if (default or type(table) is not dict) and key not in table:
        if default:
            return default[0]
        raise KeyError(key)
    value = table[key]
    delete_item(table, key)
    return value


@expands(dict.popitem)
def _popitem(table: Any) -> Any:
    return _pop_at_an_end(table)


@expands(OrderedDict.popitem)
def _pop_at_an_end(table: Any, last: Any = True) -> Any:
    if len(table) == 0:
        raise KeyError("popitem(): dictionary is empty")
    prim.dict_compact(table)
    key, value = prim.dict_entry(table, len(table) - 1 if last else 0)
    delete_item(table, key)
    return key, value


@expands(intrinsics.without_keys)
def _without_keys(table: Any, *keys: Any) -> Any:
    return {key: value for key, value in table.items() if key not in keys}


def fromkeys(keys: Any, value: Any = None) -> Any:
    return {key: value for key in keys}  # noqa: C420


def _register_view(name: str) -> None:
    methods = getattr(dict, name), getattr(OrderedDict, name)

    @macro(*methods)
    def view(s: S, table: Node) -> Node:
        if not isinstance(table.type, Tuple):
            return s.record(Kind(f"dict_{name}"), None, table)
        keys, values = list(map(ValueNode, table.type.label)), s.items(table)
        if name == "items":
            return s.pack(*map(s.pack, keys, values))
        return s.pack(*(keys if name == "keys" else values))


for _name in ("keys", "values", "items"):
    _register_view(_name)


def _has_same_counts(a: Any, b: Any) -> bool:
    same = True
    for key, count in a.items():
        same = same and bool(b[key] == count)
    return same


def equal_dicts(a: Any, b: Any) -> bool:
    if type(a) is Counter and type(b) is Counter:  # a count of 0 is as good as none
        return _has_same_counts(a, b) and _has_same_counts(b, a)
    if len(a) != len(b) or (type(a) is OrderedDict is type(b) and list(a) != list(b)):
        return False
    for key, value in a.items():  # noqa: SIM110
        if key not in b or not matches(value, b[key]):
            return False
    return True


# Options: `**kwargs`, whose names are known while compiling. They are read-only.


@macro(intrinsics.options, keeps_unions=True)
def _options(s: S, *entries: Node) -> Node:
    if not all(is_known(key.type) for key in entries[::2]):
        raise CompileError("cannot compile `**` on a dict whose keys are not constants")
    named = dict(zip((known_value(key.type) for key in entries[::2]), entries[1::2], strict=True))
    return s.record(Kind.OPTIONS, tuple(named), *named.values())


def check_empty(table: Any) -> None:
    """For a dict whose type has no items. Fetching one from Python gives the call up."""
    for name in table:
        raise TypeError(f"got an unexpected keyword argument '{name}'")


def check_keywords(table: Any, allowed: Any, required: Any) -> None:
    found = 0
    for name in allowed:
        found += name in table
    for name in required:
        if name not in table:
            raise TypeError(f"missing a required argument: '{name}'")
    if found != len(table):
        raise TypeError("`**` gives an argument that is not expected, or is given twice")


def option(s: S, options: Node, key: Node) -> Node | None:
    assert isinstance(options.type, Tuple)
    if not is_known(key.type):
        raise CompileError("cannot compile a look-up in `**` options by a key that is not constant")
    names, name = options.type.label, known_value(key.type)
    return s.item(options, names.index(name)) if name in names else None
