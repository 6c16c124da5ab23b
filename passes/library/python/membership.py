"""`in` as a search. Among constants it makes no set, and its code does not grow with them."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.graph import Node
from anfjit.ir.types.abstract import Const, members_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, class_of, kind_of
from anfjit.passes.library.python import literals
from anfjit.passes.library.python.matching import matches
from anfjit.passes.library.registry import macro
from anfjit.passes.parse import intrinsics

_INT64 = np.iinfo(np.int64)


@macro(intrinsics.in_set_display)
def _in_set_display(s: S, keys: Node, item: Node) -> Node:
    """An item that may have no hash, or be equal under another hash, needs the set."""
    if _ordered(s, keys, item) is None:
        return s.call(_is_in, s.call(set, keys), item)
    return s.call(_is_in, keys, item)


@macro(keeps_unions=True)
def has_item(s: S, items: Node, item: Node) -> Node:
    nodes = s.items(items) if kind_of(items.type) == Kind.TUPLE else []
    if (column := literals.Column.of(nodes)) is None:
        return s.call(_iterate, items, item)
    if (ordered := _ordered(s, items, item)) is not None:
        return s.call(_bisect, literals.Column(ordered), len(ordered), item)
    return s.call(_scan, column, len(nodes), item)


def _ordered(s: S, items: Node, item: Node) -> list[Any] | None:
    """The constants in order, if they and the item are all integers or all strings."""
    values = [own.type.value if type(own.type) is Const else None for own in s.items(items)]
    if (scalar := scalar_of(item.type)) is not None:
        is_alike = scalar.dtype.kind in "iu" and all(
            type(value) is int and _INT64.min <= value <= _INT64.max for value in values
        )
    else:
        kinds = members_of(item.type)
        is_text = all(kind_of(x) in (Kind.CONSTANT, Kind.STR) and class_of(x) is str for x in kinds)
        is_alike = is_text and all(type(value) is str for value in values)
    return sorted(values) if is_alike else None  # type: ignore[type-var]


def _is_in(collection: Any, item: Any) -> bool:
    return item in collection


def _iterate(items: Any, item: Any) -> bool:
    for candidate in items:  # noqa: SIM110
        if matches(candidate, item):
            return True
    return False


def _bisect(column: Any, count: int, item: Any) -> bool:
    low = 0
    while count > 1:
        half = count >> 1
        if literals.at(column, low + half) <= item:
            low += half
        count -= half
    return bool(literals.at(column, low) == item)


def _scan(column: Any, count: int, item: Any) -> bool:
    for position in range(count):  # noqa: SIM110
        if matches(literals.at(column, position), item):
            return True
    return False
