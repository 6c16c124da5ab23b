"""Subscripts: `x[key]`, `x[key] = value`, `del x[key]` and `key in x`."""

from __future__ import annotations

import operator
from collections import Counter
from typing import Any

from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.views import is_index, is_slice
from anfjit.ir.types.abstract import NONE, Array, Const, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import S, class_of, kind, kind_of, name_of, unsupported
from anfjit.passes.library.numpy import indexing, wrapped_access
from anfjit.passes.library.python import buffers, containers, instances, lists, strings, tables
from anfjit.passes.library.python.membership import has_item
from anfjit.passes.library.registry import RULES, macro

_NOT_SEARCHED = (Kind.ARRAY, Kind.OBJECT, Kind.EXPORTER)
_GETTERS = {
    Kind.LIST: lists.get_item,
    Kind.DEQUE: lists.get_item,
    Kind.SEQUENCE: lists.get_item,
    Kind.RANGE: containers.range_item,
    Kind.STR: strings.item,
    Kind.TEXT: strings.item,
    Kind.BUFFER: buffers.get_item,
}


@macro(operator.getitem, keeps_unions=True)
def _getitem(s: S, owner: Node, key: Node) -> Node:
    def get(x: Node) -> Node:
        if kind_of(x.type) == Kind.DICT:
            return s.call(tables.get_item, x, key)
        if method := instances.special(s, x, "__getitem__"):
            return s.call(method, x, key)
        # The items of a tuple stay as they are; only the key's types decide what happens.
        return s.split([key], lambda plain: _get(s, x, plain), deep=True)

    return s.split([owner], get)


def _get(s: S, owner: Node, key: Node) -> Node:
    what = kind_of(owner.type)
    if isinstance(owner.type, Array):
        return indexing.get_item(s, owner, owner.type, key)
    if what == Kind.WRAPPED:
        return wrapped_access.get_item(s, owner, key)
    if buffers.is_bytes(owner.type):
        return s.call(buffers.get_item, buffers.of(s, owner), key)
    if is_known(owner.type) and is_known(key.type) and what == Kind.RANGE:
        return s.fold(operator.getitem, owner, key)
    if what == Kind.TUPLE:
        if is_slice(key.type) and not is_known(key.type):
            return s.call(lists.get_item, owner, key)
        return containers.tuple_item(s, owner, key)
    if what in _GETTERS:
        return s.call(_GETTERS[what], owner, key)
    if what == Kind.OPTIONS:
        return tables.option(s, owner, key) or s.fail(KeyError(known_value(key.type)))
    if isinstance(owner.type, Const) and type(owner.type.value) is str:
        if is_known(key.type):
            return s.fold(operator.getitem, owner, key)
        return s.call(strings.item, owner, key)
    if (member := _library_method(s, owner, "__getitem__")) is not None:
        return s.call(member, owner, key)
    scalar = scalar_of(owner.type)
    if owner.type == NONE or what == Kind.SET or (scalar is not None and scalar.python):
        name = class_of(owner.type).__name__
        raise AlwaysRaises(TypeError(f"'{name}' object is not subscriptable"))
    if scalar is not None and (is_index(key.type) or is_slice(key.type)):
        raise AlwaysRaises(IndexError("invalid index to scalar variable"))
    raise CompileError(f"cannot compile a subscript of {name_of(owner.type)}")


def _library_method(s: S, owner: Node, name: str) -> Any:
    member = s.bindings.builtin_member(class_of(owner.type), name)
    return member if member in RULES else None


@macro(operator.setitem, keeps_unions=True)
def _setitem(s: S, owner: Node, key: Node, value: Node) -> Node:
    def assign(target: Node) -> Node:
        array, what = target.type, kind_of(target.type)
        if isinstance(array, Array):
            return s.split([key, value], lambda *x: indexing.set_item(s, target, array, *x), True)
        if what in (Kind.LIST, Kind.DEQUE, Kind.DICT):
            return s.call((tables if what == Kind.DICT else lists).set_item, target, key, value)
        if what == Kind.WRAPPED:
            return s.split([key, value], lambda *x: wrapped_access.set_item(s, target, *x), True)
        if what == Kind.BUFFER:
            return s.call(buffers.set_item, target, key, value)
        if method := instances.special(s, target, "__setitem__"):
            return s.call(method, target, key, value)
        if (member := _library_method(s, target, "__setitem__")) is not None:
            return s.call(member, target, key, value)
        if what in (
            Kind.TUPLE,
            Kind.SEQUENCE,
            Kind.NONE,
            Kind.NUMBER,
            Kind.RANGE,
            Kind.STR,
            Kind.SET,
        ):
            s.fail(
                TypeError(f"'{class_of(array).__name__}' object does not support item assignment")
            )
        raise CompileError(f"cannot compile an assignment to an item of {name_of(array)}")

    return s.split([owner], assign)


@macro(operator.delitem)
def _delitem(s: S, owner: Node, key: Node) -> Node:
    what = kind_of(owner.type)
    if what not in (Kind.LIST, Kind.DICT):
        raise CompileError(f"cannot compile `del` on {name_of(owner.type)}")
    if class_of(owner.type) is Counter:  # which ignores a missing key
        s.call(dict.pop, owner, key, None)
        return ValueNode(None)
    return s.call((lists if what == Kind.LIST else tables).delete_item, owner, key)


@macro(operator.contains, keeps_unions=True)
def _contains(s: S, collection: Node, item: Node) -> Node:
    def search(items: Node) -> Node:
        what = kind_of(items.type)
        if s.can_fold(operator.contains, items, item):
            return s.fold(operator.contains, items, item)
        if what in (Kind.DICT, Kind.SET, Kind.DICT_KEYS):
            return s.call(
                tables.has_key, s.item(items, 0) if what == Kind.DICT_KEYS else items, item
            )
        if what == Kind.OPTIONS:
            return ValueNode(tables.option(s, items, item) is not None)
        if method := instances.special(s, items, "__contains__"):
            return s.call(operator.truth, s.call(method, items, item))
        return s.call(_search, buffers.of(s, items), buffers.of(s, item))

    return s.split([collection], search)


def _search(collection: Any, item: Any) -> bool:
    if kind(collection) == Kind.ARRAY and kind(item) in (Kind.NUMBER, Kind.ARRAY):
        return bool((collection == item).any())
    if kind(collection) in (*_NOT_SEARCHED, Kind.WRAPPED) or kind(item) in _NOT_SEARCHED:
        unsupported("`in` with {} and {}", item, collection)
    if kind(collection) in (Kind.CONSTANT, Kind.STR, Kind.TEXT) and type(collection) is str:
        return strings.contains(collection, item)
    if kind(collection) == Kind.BUFFER and isinstance(collection, (bytes, bytearray)):
        return buffers.has_byte(collection, item)
    if kind(collection) == Kind.RANGE and type(item) is int:
        steps, rest = divmod(item - collection.start, collection.step)
        return rest == 0 and 0 <= steps < len(collection)
    return has_item(collection, item)
