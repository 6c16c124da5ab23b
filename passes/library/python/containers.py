"""Tuples and ranges, whose structure is known while compiling."""

from __future__ import annotations

import enum
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import INT, Abstract, Const, Marker, Tuple, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import (
    S,
    class_of,
    dtype_of,
    is_constant,
    is_string,
    kind,
    kind_of,
    typeof,
    unrolled,
    unsupported,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.python import literals
from anfjit.passes.library.python.wide_integers import as_signed, is_wide
from anfjit.passes.library.registry import compile_time, expands, macro
from anfjit.passes.parse import intrinsics

_MOST_CASES = 256  # up to which the strings of a tuple stay constants, to name attributes, say
_BUILT_IN = (
    Kind.NUMBER,
    Kind.NONE,
    Kind.LIST,
    Kind.TUPLE,
    Kind.SEQUENCE,
    Kind.DICT,
    Kind.SET,
    Kind.DEQUE,
    Kind.RANGE,
)


def is_built_in(abstract: Abstract) -> bool:
    """Whether all its conversions and operators are known. A named tuple may have its own."""
    is_named = kind_of(abstract) == Kind.TUPLE and class_of(abstract) is not tuple
    return is_string(abstract) or (kind_of(abstract) in _BUILT_IN and not is_named)


@macro()
def is_plain(s: S, value: Node) -> Node:
    return ValueNode(is_built_in(value.type))


@macro()
def as_index(s: S, value: Node) -> Node:
    """`operator.index`. Nearly every loop and subscript asks, so an `int` takes a short cut."""
    if scalar_of(value.type) == INT:
        return value
    if isinstance(value.type, Const) and isinstance(value.type.value, enum.IntEnum | enum.IntFlag):
        return ValueNode(int.__index__(value.type.value))
    return s.call(as_signed if is_wide(value.type) else _as_index, value)


def _as_index(value: Any) -> Any:
    if kind(value) == Kind.ARRAY and value.ndim == 0:
        return as_index(value[()])
    # Where NumPy takes an integer or several, the library tells them apart by `Kind.TUPLE`.
    if kind(value) == Kind.SEQUENCE or (kind(value) != Kind.ARRAY and not is_plain(value)):
        unsupported("{} as an integer", value)
    if kind(value) == Kind.NUMBER and dtype_of(value).kind == "b" and type(value) is not bool:
        if versions.bool_is_an_index():
            unsupported("{} as an integer", value)  # Python takes it, but little of NumPy does
    if kind(value) != Kind.NUMBER or (dtype_of(value).kind not in "iu" and type(value) is not bool):
        raise TypeError("the object cannot be interpreted as an integer")
    return int(value)


def positions(items: Any) -> Any:
    return unrolled(len(items))


@macro()
def tuple_item(s: S, items: Node, key: Node) -> Node:
    nodes = s.items(items)
    if is_known(key.type):
        try:
            found = tuple(nodes)[known_value(key.type)]
        except (IndexError, TypeError) as error:
            raise AlwaysRaises(error.with_traceback(None)) from None
        return s.pack(*found) if isinstance(found, tuple) else found
    position = s.call(_position_in, s.call(as_index, key), len(nodes), "tuple")
    if not nodes:
        s.fail(IndexError("tuple index out of range"))
    if (column := literals.Column.of(nodes, _MOST_CASES)) is not None:
        return column.at(s, position)
    return literals.pick(s, position, [lambda node=node: node for node in nodes])  # type: ignore[misc]


def _position_in(index: int, length: int, name: str) -> int:
    if index < -length or index >= length:
        raise IndexError(name + " index out of range")
    return index + length if index < 0 else index


@expands(range)
def _range(first: Any, stop: Any = (), step: Any = 1) -> Any:
    if kind(stop) == Kind.TUPLE:
        return prim.make_record(Kind.RANGE, None, 0, as_index(first), 1)
    bounds = as_index(first), as_index(stop), as_index(step)
    if bounds[2] == 0:
        raise ValueError("range() arg 3 must not be zero")
    return prim.make_record(Kind.RANGE, None, bounds[0], bounds[1], bounds[2])


@expands(Marker("prange"))
def _prange(*bounds: Any) -> Any:
    numbers = range(*bounds)
    return prim.make_record(
        Kind.RANGE, None, numbers.start, prim.parallel(numbers.stop), numbers.step
    )


def range_length(start: int, stop: int, step: int) -> int:
    if step > 0:
        return (stop - start - 1) // step + 1 if stop > start else 0
    return (start - stop - 1) // -step + 1 if start > stop else 0


def range_item(numbers: Any, key: Any) -> Any:
    if kind(key) == Kind.SLICE:
        unsupported("a slice of a range that is not constant")
    return numbers.start + numbers.step * _position_in(as_index(key), len(numbers), "range object")


@macro(tuple)
def _tuple(s: S, items: Node | None = None) -> Node:
    """Every `*` asks, so a tuple takes a short cut."""
    if items is None or kind_of(items.type) == Kind.TUPLE:
        return s.pack(*(s.items(items) if items else ()))
    return s.call(_gather, items)


def _gather(items: Any) -> Any:
    if kind(items) == Kind.RANGE and is_short(typeof(items)):
        return unrolled(items.start, items.stop, items.step)
    if (
        kind(items) == Kind.ARRAY
        and items.ndim
        and is_constant(len(items))
        and len(items) <= _SHORT
    ):
        return tuple(items[position] for position in positions(items))
    return items if kind(items) == Kind.SEQUENCE else prim.freeze(list(items))


_SHORT = 16


@compile_time
def is_short(numbers: Abstract) -> bool:
    return is_known(numbers) and len(known_value(numbers)) <= 4 * _SHORT


@macro(intrinsics.join_tuples)
def join_tuples(s: S, *tuples: Node) -> Node:
    if all(isinstance(items.type, Tuple) for items in tuples):
        return s.pack(*(item for items in tuples for item in s.items(items)))
    joined = s.new_container(Kind.LIST)
    for items in tuples:
        s.call(list.extend, joined, items)
    return s.emit(prim.freeze, joined)
