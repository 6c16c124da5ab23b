"""Dicts and sets, and the fixed options of `**`."""

from __future__ import annotations

from collections import Counter, OrderedDict
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode, is_call
from anfjit.ir.types.abstract import Container, Tuple, members_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.ir.types.values import is_hashable, is_known, known_value
from anfjit.passes.library.meta import S, class_of, kind, kind_of, name_of
from anfjit.passes.library.python import buffers, typed_dicts
from anfjit.passes.library.python.matching import matches
from anfjit.passes.library.python.strings import stored
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse import intrinsics


@macro(keeps_unions=True)
def _key(s: S, given: Node) -> Node:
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
    key, subclass = s.call(_key, key), table.type.label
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
    return s.call(prim.dict_set, table, s.call(_key, key), s.call(stored, value))


@macro(set.remove, keeps_unions=True)
def delete_item(s: S, table: Node, key: Node) -> Node:
    return s.emit(prim.dict_remove, table, s.call(_key, key))


@macro(keeps_unions=True)
def has_key(s: S, table: Node, key: Node) -> Node:
    if is_typed_dict(table.type):
        return typed_dicts.has_key(s, table, key)
    return s.emit(prim.dict_has, table, s.call(_key, key))


# Dicts


@macro(intrinsics.make_dict, keeps_unions=True)
def _make_dict(s: S, *entries: Node) -> Node:
    pairs = list(zip(entries[::2], entries[1::2], strict=True))
    if all(typed_dicts.is_name(key.type) for key, _ in pairs):
        if typed := typed_dicts.make(s, {known_value(key.type): value for key, value in pairs}):
            return typed
    table = s.new_container(Kind.DICT)
    for key, value in pairs:
        s.call(prim.dict_set, table, s.call(_key, key), s.call(stored, value))
    return table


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
    @macro(getattr(dict, name), getattr(OrderedDict, name))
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


# Sets

_FAR_LARGER = 8
_RECENT = 32  # nodes


@macro(set, keeps_unions=True)
def _set(s: S, items: Node | None = None) -> Node:
    result = s.new_container(Kind.SET)
    if items is not None and kind_of(items.type) == Kind.TUPLE:
        for key in s.items(items):
            s.call(_add, result, key)
    elif items is not None:
        s.call(set.update, result, items)
    return result


@macro(set.add, keeps_unions=True)
def _add(s: S, keys: Node, key: Node) -> Node:
    return s.call(prim.dict_set, keys, s.call(_key, key))


def keys_if_listed(s: S, keys: Node) -> Node:
    """The tuple of a display's keys, so that `seen |= {a, b}` makes no set; else the set itself."""
    if not (is_call(keys, prim.new_container) and keys in s.graph.order[-_RECENT:]):
        return keys
    since = s.graph.order[s.graph.order.index(keys) + 1 :]
    uses = [node for node in since if node.regions or keys in node.inputs]
    is_listed = all(node.callee is prim.dict_set and node.inputs[1] is keys for node in uses)
    return s.pack(*(node.inputs[2] for node in uses)) if is_listed else keys


@expands(frozenset)
def _frozenset(items: Any = ()) -> Any:
    if kind(items) == Kind.SET and type(items) is frozenset:
        return items
    listed = list(items)
    return prim.freeze_set(set(listed), listed)


def _like(keys: Any, result: Any) -> Any:
    return frozenset(result) if type(keys) is frozenset else result


@expands(set.update)
def _add_all(keys: Any, *others: Any) -> None:
    for items in others:
        if kind(items) in (Kind.SET, Kind.DICT):
            prim.make_room(keys, len(items))
        for item in items:
            keys.add(item)


@expands(set.discard)
def _discard(keys: Any, key: Any) -> None:
    if key in keys:
        keys.remove(key)


@expands(set.pop)
def _pop_any(keys: Any) -> Any:
    return prim.set_pop(keys)[0]


@expands(set.copy, frozenset.copy)
def _copy_set(keys: Any) -> Any:
    return type(keys)(keys)


@expands(set.union, frozenset.union)
def union(keys: Any, *others: Any) -> Any:
    result = set(keys)
    result.update(*others)
    return _like(keys, result)


def _as_set(items: Any) -> Any:
    return items if kind(items) in (Kind.SET, Kind.DICT) else set(items)


@expands(set.intersection, frozenset.intersection)
def _intersection_of(keys: Any, *others: Any) -> Any:
    result = keys if others else keys.copy()
    for other in others:
        result = intersection(result, other)
    return result


def intersection(keys: Any, other: Any) -> Any:
    """As in CPython, the keys come from the operand that is gone through: the smaller set."""
    result = set()
    if kind(other) == Kind.SET and len(other) > len(keys):
        for key in keys:
            if key in other:
                result.add(key)
    else:
        for key in other:
            if key in keys:
                result.add(key)
    return _like(keys, result)


@expands(set.difference, frozenset.difference)
def _difference_of(keys: Any, *others: Any) -> Any:
    result = keys if others else keys.copy()
    for other in others:
        result = difference(result, other)
    return result


def difference(keys: Any, other: Any) -> Any:
    other = _as_set(other)
    return _like(keys, {key for key in keys if key not in other})


@expands(set.symmetric_difference, frozenset.symmetric_difference)
def symmetric_difference(keys: Any, other: Any) -> Any:
    result = set(other)
    result.symmetric_difference_update(keys)
    return _like(keys, result)


@expands(set.symmetric_difference_update)
def _toggle_all(keys: Any, other: Any) -> None:
    if kind(other) == Kind.SET and other is keys:
        keys.clear()
        return
    for key in _as_set(other):
        if key in keys:
            keys.remove(key)
        else:
            keys.add(key)


@expands(set.difference_update)
def _remove_all(keys: Any, *others: Any) -> None:
    for items in others:
        if kind(items) == Kind.SET and (items is keys or len(items) > _FAR_LARGER * len(keys)):
            _discard_all(keys, [key for key in keys if key in items])
        else:
            _discard_all(keys, items)


def _discard_all(keys: Any, items: Any) -> None:
    for item in items:
        keys.discard(item)


@expands(set.intersection_update)
def _keep_only(keys: Any, other: Any) -> None:
    common = intersection(keys, other)
    keys.clear()
    keys.update(common)


@expands(set.issubset, frozenset.issubset)
def is_subset(keys: Any, other: Any) -> bool:
    other = _as_set(other)
    return len(keys) <= len(other) and _is_superset(other, keys)


@expands(set.issuperset, frozenset.issuperset)
def _is_superset(keys: Any, other: Any) -> bool:
    for key in other:  # noqa: SIM110
        if key not in keys:
            return False
    return True


@expands(set.isdisjoint, frozenset.isdisjoint)
def _is_disjoint(keys: Any, other: Any) -> bool:
    if kind(other) == Kind.SET and len(other) > len(keys):
        return _has_none_of(other, keys)
    return _has_none_of(keys, other)


def _has_none_of(keys: Any, candidates: Any) -> bool:
    for key in candidates:  # noqa: SIM110
        if key in keys:
            return False
    return True


def compare_sets(a: Any, b: Any, compare: Any) -> bool:
    return compare(len(a), len(b)) and (is_subset(a, b) if len(a) <= len(b) else is_subset(b, a))
