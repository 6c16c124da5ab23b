"""Iteration by position.

`start` makes a cursor, which has no state. A loop counts up to `limit`, stops early where
`has_item` fails, and reads `item_at` each position. So a loop over an array is a counted loop.
Only a generator has state: asking whether it has an item is what advances it.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, Node, ValueNode
from anfjit.ir.types.abstract import NEVER, NONE, Abstract, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.models import Model
from anfjit.ir.types.opaque import UNNAMED
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.passes.library.meta import S, kind, kind_of, typeof, unsupported
from anfjit.passes.library.numpy.callbacks import flat_items
from anfjit.passes.library.numpy.structured import fields_of
from anfjit.passes.library.python import buffers, containers, generators, typed_dicts
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.models import has_models, opened
from anfjit.passes.library.python.strings import as_text
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse import intrinsics

ENDLESS = 2**62
MAX_UNROLLED = 64
_SIZED = (Kind.ARRAY, Kind.TUPLE, Kind.SEQUENCE, Kind.RANGE, Kind.STR, Kind.BUFFER, Kind.WRAPPED)
_CURSORS = (*_SIZED, Kind.LIST, Kind.GENERATOR, Kind.TABLE, Kind.ENUMERATE, Kind.ZIP, Kind.REVERSED)
_DICT_VIEWS = (Kind.DICT, Kind.DICT_KEYS, Kind.DICT_VALUES, Kind.DICT_ITEMS)
_REVERSIBLE = (*_SIZED, *_DICT_VIEWS, Kind.LIST, Kind.DEQUE)
_ADAPTERS = (Kind.ITERATOR, Kind.ENUMERATE, Kind.REVERSED, Kind.ZIP)
_part: Any = prim.tuple_get


@macro()
def _iterator(s: S, cursor: Node) -> Node:
    """The value of `zip(...)` and the like: a bare cursor, unless it turns out to need state."""
    site = s.site("iterator", *s.path)
    return s.record(Kind.ITERATOR, site, cursor) if site.item == NEVER else s.call(_drain, cursor)


class _Consumed(set[Node]):
    """The iterators that a loop has gone through."""


@macro()
def _take_cursor(s: S, iterator: Node, stateless: Node) -> Node:
    """A cursor will do for one loop, in the place where the iterator is made."""
    assert isinstance(iterator.type, Tuple)
    is_here = isinstance(iterator, CNode) and iterator.graph is s.graph
    is_new = is_here and iterator.callee is prim.make_record and iterator not in s.state(_Consumed)  # type: ignore[attr-defined]
    if not is_new or stateless.type == NONE:
        iterator.type.label.item = NONE
        s.unreachable()  # the next round makes a generator instead
    s.state(_Consumed).add(iterator)
    return s.item(iterator, 0)


def _drain(cursor: Any) -> Iterator[Any]:
    yield from cursor


class _Exhausted:
    """What `next` gives in place of an item."""


def python_items(iterable: Any) -> Iterator[Any]:
    """Python finds each item, and the loop's body stays compiled."""
    iterator, end = _in_python(iter, iterable), _in_python(_Exhausted)
    while not isinstance(item := _in_python(next, iterator, end), _Exhausted):
        yield item


@macro(keeps_unions=True)
def _in_python(s: S, function: Node, *arguments: Node) -> Node:
    reason = f"cannot compile a loop over {UNNAMED}"
    return s.hand_over(function, *arguments, reason=CompileError(reason, s.span))


_opened = macro()(lambda s, x: buffers.of(s, opened(s, x)))


@expands(intrinsics.cursor)
def start(x: Any) -> Any:
    x = _opened(x)
    what = kind(x)
    if what in (Kind.TUPLE, Kind.RANGE, Kind.LIST):  # as most are
        return x
    if what == Kind.ITERATOR:
        return _take_cursor(x, True)
    if what == Kind.SET:
        return prim.make_record(Kind.TABLE, None, x, len(x), what)
    if what == Kind.DEQUE:
        return prim.make_record(Kind.TABLE, None, x, len(x), x)
    if what in _DICT_VIEWS:
        table = x if what == Kind.DICT else _part(x, 0)
        if not typed_dicts.is_typed(table):
            prim.dict_compact(table)
        return prim.make_record(Kind.TABLE, None, table, len(table), what)
    if what == Kind.WRAPPED and x.ndim == 0:
        return fields_of(x) if type(x) is np.void else unsupported("a loop over {}", x)
    if what == Kind.FLAT:
        return flat_items(_part(x, 0))
    if what == Kind.INSTANCE or (what == Kind.CONSTANT and isinstance(x, Model)):
        return start(x.__iter__() if hasattr(x, "__iter__") else unsupported("a loop over {}", x))
    if what in (Kind.NUMBER, Kind.NONE) or (what == Kind.ARRAY and x.ndim == 0):
        raise TypeError("the object is not iterable")
    if what in _CURSORS:
        return x
    if what == Kind.OBJECT or type(x) is not str:
        unsupported("a loop over {}", x)
    return as_text(x)


def limit(cursor: Any) -> Any:
    what = kind(cursor)
    if what == Kind.ENUMERATE:
        return limit(_part(cursor, 0))
    if what == Kind.REVERSED:
        return _part(cursor, 1)
    if what == Kind.ZIP and not _has_state(cursor):
        least = ENDLESS
        for inner in _part(cursor, 0):
            least = min(least, limit(inner))
        return least
    return len(cursor) if what in _SIZED else ENDLESS


def _has_state(cursor: Any) -> bool:
    if kind(cursor) == Kind.ENUMERATE:
        return _has_state(_part(cursor, 0))
    found = kind(cursor) == Kind.GENERATOR
    if kind(cursor) == Kind.ZIP:
        for inner in _part(cursor, 0):
            found = found or _has_state(inner)
    return found


def has_item(cursor: Any, position: int) -> bool:
    """For a position below the limit. It is asked once for each."""
    what = kind(cursor)
    if what == Kind.LIST:
        return position < len(cursor)
    if what == Kind.GENERATOR:
        return generators.advance(cursor)
    if what == Kind.TABLE:
        if len(_part(cursor, 0)) != _part(cursor, 1):
            raise RuntimeError("the collection changed size during iteration")
        return position < len(_part(cursor, 0))
    if what == Kind.ENUMERATE:
        return has_item(_part(cursor, 0), position)
    if what == Kind.REVERSED:
        return has_item(_part(cursor, 0), _part(cursor, 1) - 1 - position)
    found = True
    if what == Kind.ZIP:
        for inner in _part(cursor, 0):
            found = found and (has_more if _has_state(cursor) else has_item)(inner, position)
    return found


@expands(intrinsics.has_more)
def has_more(cursor: Any, position: int) -> bool:
    return position < limit(cursor) and has_item(cursor, position)


@expands(intrinsics.successor)
def _successor(position: int) -> int:
    return int(np.int64(position) + 1)  # it is below a limit, so it needs no overflow check


@expands(intrinsics.item_at)
def item_at(cursor: Any, position: int) -> Any:
    what = kind(cursor)
    if what == Kind.GENERATOR:
        return _part(cursor, 1)()
    if what == Kind.TABLE:
        view = _part(cursor, 2)
        if kind(view) == Kind.DEQUE:
            return view[position]
        entry = typed_dicts.entry_at(_part(cursor, 0), position)
        return entry if view == Kind.DICT_ITEMS else entry[1 if view == Kind.DICT_VALUES else 0]
    if what == Kind.ENUMERATE:
        return _part(cursor, 1) + position, item_at(_part(cursor, 0), position)
    if what == Kind.REVERSED:
        inner, place = _part(cursor, 0), _part(cursor, 1) - 1 - position
        return item_at(inner, place)
    if what == Kind.ZIP:
        items: Any = ()
        for inner in _part(cursor, 0):
            items += (item_at(inner, position),)
        return items
    return cursor[position]


@expands(iter)
def _iter(items: Any) -> Any:
    cursor = start(items)
    return cursor if kind(cursor) == Kind.GENERATOR else _drain(cursor)


@expands(next)
def _next(iterator: Any, *default: Any) -> Any:
    if kind(iterator) == Kind.ITERATOR:
        _take_cursor(iterator, None)
    if kind(iterator) != Kind.GENERATOR:
        unsupported("`next` on {}", iterator)
    if has_item(iterator, 0):
        return item_at(iterator, 0)
    if default:
        return default[0]
    raise StopIteration


@expands(enumerate)
def _enumerate(iterable: Any, start: int = 0) -> Any:
    return _iterator(prim.make_record(Kind.ENUMERATE, None, _start(iterable), as_index(start)))


@expands(zip)
def _zip(first: Any, *others: Any, strict: bool = False) -> Any:
    cursors: Any = (start(first),)
    with_state = int(_has_state(cursors[0]))
    for other in others:
        cursors += (start(other),)
        with_state += _has_state(cursors[-1])
    if with_state > 1:
        return _zip_in_turn(cursors, strict)
    if strict:
        return _zip_strictly(cursors)
    return _iterator(prim.make_record(Kind.ZIP, None, cursors))


def _zip_in_turn(cursors: Any, strict: bool) -> Iterator[Any]:
    """The generators may be one and the same, so each item is taken before the next is made."""
    position = 0
    while has_more(cursors[0], position):
        items = _take_in_turn(cursors, position)
        if items is None:
            if strict:
                raise ValueError("zip() arguments differ in length")
            return
        yield items
        position += 1
    if strict:
        for cursor in cursors[1:]:
            if has_more(cursor, position):
                raise ValueError("zip() arguments differ in length")


def _take_in_turn(cursors: Any, position: int) -> Any:
    """The first is known to have an item. None if another has not."""
    item = item_at(cursors[0], position)
    if len(cursors) == 1:
        return (item,)
    rest = _take_in_turn(cursors[1:], position) if has_more(cursors[1], position) else None
    return None if rest is None else (item, *rest)


def _zip_strictly(cursors: Any) -> Iterator[Any]:
    position = 0
    while _all_have_more(cursors, position):
        yield item_at(prim.make_record(Kind.ZIP, None, cursors), position)
        position += 1


def _all_have_more(cursors: Any, position: int) -> bool:
    more = has_more(cursors[0], position)
    for cursor in cursors[1:]:
        if has_more(cursor, position) != more:
            raise ValueError("zip() arguments differ in length")
    return more


@expands(reversed)
def _reversed(sequence: Any) -> Any:
    if kind(sequence) not in _REVERSIBLE and type(sequence) is not str:
        unsupported("`reversed` on {}", sequence)
    return _iterator(prim.make_record(Kind.REVERSED, None, start(sequence), len(sequence)))


@expands(intrinsics.unrollable)
def _unrollable(items: Any) -> Any:
    from_range = kind(items) == Kind.RANGE and containers.is_short(typeof(items))
    return tuple(items) if from_range else items


def unrolled_iterations(s: S, items: Abstract) -> int | None:
    """The most iterations of a loop that goes through a tuple, if each is to get its own code."""
    if is_typed_dict(items):
        return typed_dicts.unrolled_iterations(s, items)
    if not isinstance(items, Tuple):
        return None
    if items.kind in (*_DICT_VIEWS, Kind.TABLE):
        return unrolled_iterations(s, items.items[0])
    if items.kind == Kind.TUPLE:
        fits = len(items.items) <= MAX_UNROLLED or s.in_library or has_models(items)
        return len(items.items) if fits else None
    if items.kind not in _ADAPTERS:
        return None
    counts = [unrolled_iterations(s, source) for source in _sources(items)]
    return min((count for count in counts if count is not None), default=None)


def _sources(cursor: Any) -> list[Any]:
    """The collections that an iterator goes through."""
    if getattr(cursor, "kind", None) not in _ADAPTERS:
        return [cursor]
    inner = cursor.items[0].items if cursor.kind == Kind.ZIP else cursor.items[:1]
    return [source for own in inner for source in _sources(own)]


def goes_through_tuples(s: S, items: Abstract) -> bool:
    """Through nothing else, so that its items can be listed."""
    return all(
        kind_of(own) == Kind.TUPLE and unrolled_iterations(s, own) is not None
        for own in _sources(items)
    )


def items_of(s: S, cursor: Node) -> list[Node]:
    what, parts = cursor.type.kind, s.items(cursor)  # type: ignore[attr-defined]
    if what == Kind.ZIP:
        return [s.pack(*row) for row in zip(*(items_of(s, own) for own in s.items(parts[0])))]
    if what == Kind.ENUMERATE:
        pairs = enumerate(items_of(s, parts[0]))
        return [s.pack(s.call(operator.add, parts[1], place), item) for place, item in pairs]
    return items_of(s, parts[0])[::-1] if what == Kind.REVERSED else parts


@macro()
def _is_unrolled(s: S, items: Node) -> Node:
    return ValueNode(all(unrolled_iterations(s, own) is not None for own in _sources(items.type)))


@expands(intrinsics.growable)
def _growable(so_far: Any, items: Any) -> Any:
    stays = kind(items) == Kind.TUPLE or _is_unrolled(items) or kind(so_far) == Kind.LIST
    return so_far if stays else list(so_far)


@macro(intrinsics.extended, keeps_unions=True)
def _extended(s: S, so_far: Node, item: Node) -> Node:
    return s.call(operator.iadd, so_far, s.pack(item))


_start = start  # `enumerate` has a parameter of that name
