"""Tuples, ranges, lists and dicts."""

from __future__ import annotations

import operator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.abstract import (
    NEVER,
    OUTSIDE,
    Abstract,
    Container,
    Tuple,
    members_of,
    parts_of,
    scalar_of,
)
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.values import is_known, known_value
from anfjit.passes import intrinsics
from anfjit.passes.library.meta import S, dtype_of, kind, name_of, typeof, unrolled, unsupported
from anfjit.passes.library.registry import compile_time, expands, macro


def check_mutable(container: Container) -> None:
    if OUTSIDE in container.sites:
        raise CompileError(f"cannot compile a change to a {container.kind} that comes from Python")


def check_storable(item: Abstract) -> None:
    """A container holds a copy of a record, so an iterator would lose its state there."""
    for part in parts_of(item):
        if isinstance(part, Tuple) and part.kind in ("enumerate", "zip", "reversed"):
            raise CompileError("cannot compile an iterator that is kept for later use")


@compile_time
def _check_key(table: Container, key: Abstract) -> None:
    """Keys are compared by their bits, which is Python's equality for integers only."""
    stored = table.item.items[0] if isinstance(table.item, Tuple) else NEVER
    if len({_key_pattern(member) for member in (*members_of(key), *members_of(stored))}) > 1:
        raise CompileError("cannot compile a dict whose keys are of different kinds")


def _key_pattern(key: Abstract) -> Any:
    if isinstance(key, Tuple) and key.kind == "tuple":
        patterns = [{_key_pattern(member) for member in members_of(item)} for item in key.items]
        if all(len(pattern) == 1 for pattern in patterns):
            return tuple(pattern.pop() for pattern in patterns)
    scalar = scalar_of(key)
    if scalar is None or scalar.dtype.kind not in "biu" or scalar.dtype == "uint64":
        raise CompileError(f"cannot compile a dict whose key is {name_of(key)}")
    return "integer"


def as_index(value: Any) -> Any:
    """`operator.index`."""
    if kind(value) == "array" and value.ndim == 0:
        return as_index(value[()])
    if kind(value) not in ("number", "none", "array"):
        unsupported("{} as an integer", value)
    if kind(value) != "number" or (dtype_of(value).kind not in "iu" and type(value) is not bool):
        raise TypeError("the object cannot be interpreted as an integer")
    return int(value)


def positions(items: Any) -> Any:
    return unrolled(len(items))


# Tuples and ranges


@macro()
def tuple_item(s: S, items: Node, key: Node) -> Node:
    nodes = s.items(items)
    if is_known(key.type):
        try:
            found = tuple(nodes)[known_value(key.type)]
        except (IndexError, TypeError) as error:
            raise AlwaysRaises(error.with_traceback(None)) from None
        return s.pack(*found) if isinstance(found, tuple) else found  # type: ignore[no-any-return]
    position = s.call(_position_in, s.call(as_index, key), len(nodes), "tuple")

    def pick(first: int, stop: int) -> Node:
        if stop - first == 1:
            return nodes[first]
        middle = (first + stop) // 2
        test = s.emit(prim.less, position, middle)
        return s.branch(test, lambda: pick(first, middle), lambda: pick(middle, stop))

    return pick(0, len(nodes)) if nodes else s.fail(IndexError("tuple index out of range"))


def _position_in(index: int, length: int, name: str) -> int:
    if index < -length or index >= length:
        raise IndexError(name + " index out of range")
    return index + length if index < 0 else index


@expands(range)
def _range(first: Any, stop: Any = (), step: Any = 1) -> Any:
    if kind(stop) == "tuple":
        return prim.make_record("range", None, 0, as_index(first), 1)
    bounds = as_index(first), as_index(stop), as_index(step)
    if bounds[2] == 0:
        raise ValueError("range() arg 3 must not be zero")
    return prim.make_record("range", None, bounds[0], bounds[1], bounds[2])


def range_length(start: int, stop: int, step: int) -> int:
    if step > 0:
        return (stop - start - 1) // step + 1 if stop > start else 0
    return (start - stop - 1) // -step + 1 if start > stop else 0


def range_item(numbers: Any, key: Any) -> Any:
    return numbers.start + numbers.step * _position_in(as_index(key), len(numbers), "range object")


@expands(tuple)
def _tuple(items: Any = ()) -> Any:
    if kind(items) == "range" and _is_short(typeof(items)):
        return unrolled(items.start, items.stop, items.step)
    if kind(items) != "tuple":
        unsupported("a tuple made from {}, whose length is not known", items)
    return items


@compile_time
def _is_short(numbers: Abstract) -> bool:
    return is_known(numbers) and len(known_value(numbers)) <= 64


@expands(intrinsics.unpack)
def _unpack(values: Any, count: int) -> Any:
    if kind(values) in ("number", "none"):
        raise TypeError("cannot unpack a non-iterable object")
    if kind(values) not in ("tuple", "array", "list", "range"):
        unsupported("the unpacking of {}", values)
    if len(values) != count:
        raise ValueError(f"expected {count} values to unpack, got {len(values)}")
    items: Any = ()
    for position in unrolled(count):
        items += (values[position],)
    return items


@macro()
def _join_tuples(s: S, *tuples: Node) -> Node:
    return s.pack(*(item for items in tuples for item in s.items(items)))


def concatenate(a: Any, b: Any) -> Any:
    if kind(a) == "tuple":
        return _join_tuples(a, b)
    joined = list(a)
    joined.extend(b)
    return joined


def repeat(items: Any, count: Any) -> Any:
    if kind(items) == "tuple":
        repeated: Any = ()
        for _ in unrolled(count):
            repeated += items
        return repeated
    if type(count) is not int and type(count) is not bool and dtype_of(count).kind not in "iu":
        raise TypeError("can't multiply sequence by non-int")
    result: Any = []
    for _ in range(count):
        result.extend(items)
    return result


# Lists


@macro(list, keeps_unions=True)
def _list(s: S, items: Node | None = None) -> Node:
    result = s.new_container("list")
    if items is not None:
        s.call(list.extend, result, items)
    return result


@macro(list.append, keeps_unions=True)
def _append(s: S, items: Node, item: Node) -> Node:
    if not isinstance(items.type, Container):
        raise CompileError(f"cannot compile `append` on {name_of(items.type)}")
    return s.call(prim.append, items, item)


@expands(list.extend)
def _extend(items: Any, more: Any) -> None:
    if kind(more) == "list":
        for position in range(len(more)):  # the length is fixed first: `more` may be `items`
            prim.append(items, more[position])
    else:
        for item in more:
            prim.append(items, item)


@expands(list.pop)
def _pop(items: Any, index: Any = -1) -> Any:
    return prim.list_pop(items, as_index(index))


@expands(list.copy)
def _copy(items: Any) -> Any:
    return list(items)


@expands(list.insert)
def _insert(items: Any, index: Any, item: Any) -> None:
    place = _clip(as_index(index), len(items), 0, len(items))
    prim.append(items, item)
    for position in range(len(items) - 1, place, -1):
        items[position] = items[position - 1]
    items[place] = item


@expands(list.reverse)
def _reverse(items: Any) -> None:
    for low in range(len(items) // 2):
        items[low], items[-1 - low] = items[-1 - low], items[low]


def list_item(items: Any, key: Any) -> Any:
    if kind(key) != "slice":
        return prim.list_get(items, as_index(key))
    step = 1 if key.step is None else as_index(key.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    length = len(items)
    low, high = (0, length) if step > 0 else (-1, length - 1)
    first, stop = (low, high) if step > 0 else (high, low)
    if key.start is not None:
        first = _clip(as_index(key.start), length, low, high)
    if key.stop is not None:
        stop = _clip(as_index(key.stop), length, low, high)
    return [prim.list_get(items, position) for position in range(first, stop, step)]


def _clip(index: int, length: int, low: int, high: int) -> int:
    return max(low, min(high, index + length if index < 0 else index))


def set_list_item(items: Any, key: Any, value: Any) -> None:
    if kind(key) == "slice":
        unsupported("an assignment to a slice of a list")
    prim.list_set(items, as_index(key), value)


# Dicts


@macro(dict)
def _dict(s: S) -> Node:
    return s.new_container("dict")


def dict_item(table: Any, key: Any) -> Any:
    _check_key(typeof(table), typeof(key))
    return prim.dict_get(table, key)


def set_dict_item(table: Any, key: Any, value: Any) -> None:
    _check_key(typeof(table), typeof(key))
    prim.dict_set(table, key, value)


@expands(dict.get)
def _get(table: Any, key: Any, default: Any = None) -> Any:
    return table[key] if key in table else default  # noqa: SIM401


@expands(dict.setdefault)
def _setdefault(table: Any, key: Any, default: Any = None) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


def _register_view(name: str) -> None:
    macro(getattr(dict, name))(lambda s, table: s.record(f"dict_{name}", None, table))


for _name in ("keys", "values", "items"):
    _register_view(_name)


@macro(operator.contains)
def _contains(s: S, collection: Node, item: Node) -> Node:
    if is_known(collection.type) and is_known(item.type):
        try:
            return ValueNode(known_value(item.type) in known_value(collection.type))
        except TypeError as error:
            raise AlwaysRaises(error.with_traceback(None)) from None
    return s.call(_search, collection, item)


def _search(collection: Any, item: Any) -> bool:
    if kind(collection) == "dict":
        _check_key(typeof(collection), typeof(item))
        return prim.dict_has(collection, item)  # type: ignore[no-any-return]
    if kind(collection) == "array" and kind(item) == "number":
        return bool((collection == item).any())
    if kind(collection) == "array" or kind(item) == "array":
        unsupported("`in` with {} and {}", item, collection)
    for candidate in collection:  # noqa: SIM110
        if candidate == item:
            return True
    return False
