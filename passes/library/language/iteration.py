"""Iteration by position.

`start` makes a cursor. A loop then counts up to `limit`, stops early where `has_item` fails,
and reads `item_at` each position. So a loop over an array is a counted loop, with no iterator.
"""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, Node
from anfjit.passes.library.meta import S, kind, kind_of, unrolled, unsupported
from anfjit.passes.library.registry import expands, macro

ENDLESS = 2**62
_ITERATORS = ("enumerate", "zip", "reversed")


@macro()
def _consume(s: S, iterable: Node) -> Node:
    """An iterator has state that a cursor lacks, so it must be used once, where it is made."""
    if kind_of(iterable.type) in _ITERATORS:
        here = isinstance(iterable, CNode) and iterable.graph is s.graph
        if iterable in s.consumed or not here or iterable.callee is not prim.make_record:  # type: ignore[attr-defined]
            raise CompileError("cannot compile an iterator that is kept for later use")
        s.consumed.add(iterable)
    return iterable


def start(x: Any) -> Any:
    what = kind(_consume(x))
    if what == "dict":
        return prim.make_record("dict_cursor", None, x, len(x), 0)
    if what in ("dict_keys", "dict_values", "dict_items"):
        table = prim.tuple_get(x, 0)
        part = 0 if what == "dict_keys" else 1 if what == "dict_values" else None
        return prim.make_record("dict_cursor", None, table, len(table), part)
    if what in ("number", "none") or (what == "array" and x.ndim == 0):
        raise TypeError("the object is not iterable")
    if what not in ("array", "list", "tuple", "range", "enumerate", "zip", "reversed"):
        unsupported("a loop over {}", x)
    return x


def limit(cursor: Any) -> Any:
    what = kind(cursor)
    if what in ("list", "dict_cursor"):
        return ENDLESS
    if what == "enumerate":
        return limit(prim.tuple_get(cursor, 0))
    if what == "reversed":
        return prim.tuple_get(cursor, 1)
    if what == "zip":
        least = ENDLESS
        for inner in prim.tuple_get(cursor, 0):
            least = min(least, limit(inner))
        return least
    return len(cursor)


def has_item(cursor: Any, position: int) -> bool:
    what = kind(cursor)
    if what == "list":
        return position < len(cursor)
    if what == "dict_cursor":
        if len(prim.tuple_get(cursor, 0)) != prim.tuple_get(cursor, 1):
            raise RuntimeError("dictionary changed size during iteration")
        return position < len(prim.tuple_get(cursor, 0))
    if what == "enumerate":
        return has_item(prim.tuple_get(cursor, 0), position)
    if what == "reversed":
        return has_item(prim.tuple_get(cursor, 0), prim.tuple_get(cursor, 1) - 1 - position)
    found = True
    if what == "zip":
        for inner in prim.tuple_get(cursor, 0):
            found = found and has_item(inner, position)
    return found


def item_at(cursor: Any, position: int) -> Any:
    what = kind(cursor)
    if what == "dict_cursor":
        entry = prim.dict_entry(prim.tuple_get(cursor, 0), position)
        part = prim.tuple_get(cursor, 2)
        return entry if part is None else entry[part]
    if what == "enumerate":
        return prim.tuple_get(cursor, 1) + position, item_at(prim.tuple_get(cursor, 0), position)
    if what == "reversed":
        return prim.tuple_get(cursor, 0)[prim.tuple_get(cursor, 1) - 1 - position]
    if what == "zip":
        items: Any = ()
        for inner in prim.tuple_get(cursor, 0):
            items += (item_at(inner, position),)
        return items
    return cursor[position]


@expands(enumerate)
def _enumerate(iterable: Any, start: int = 0) -> Any:
    return prim.make_record("enumerate", None, _start(iterable), range(start).stop)


@expands(zip)
def _zip(first: Any, *others: Any) -> Any:
    cursors = (_start(first),)
    for position in unrolled(len(others)):
        cursors += (_start(others[position]),)  # type: ignore[assignment]
    return prim.make_record("zip", None, cursors)


@expands(reversed)
def _reversed(sequence: Any) -> Any:
    if kind(sequence) not in ("array", "list", "tuple", "range"):
        unsupported("`reversed` on {}", sequence)
    return prim.make_record("reversed", None, sequence, len(sequence))


_start = start  # `enumerate` has a parameter of that name
