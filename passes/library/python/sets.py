"""`set` and `frozenset`. One is held as a dict whose entries have no values."""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import Node, is_call
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, kind, kind_of
from anfjit.passes.library.python import literals
from anfjit.passes.library.python.tables import as_key
from anfjit.passes.library.registry import expands, macro

_FAR_LARGER = 8
_RECENT = 32  # nodes


@macro(set, keeps_unions=True)
def _set(s: S, items: Node | None = None) -> Node:
    result = s.new_container(Kind.SET)
    if items is not None and kind_of(items.type) == Kind.TUPLE:
        literals.add_all(s, result, _add, s.items(items))
    elif items is not None:
        s.call(set.update, result, items)
    return result


@macro(set.add, keeps_unions=True)
def _add(s: S, keys: Node, key: Node) -> Node:
    return s.call(prim.dict_set, keys, s.call(as_key, key))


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
