"""Lists, and tuples whose length is known only at run time."""

from __future__ import annotations

from collections import OrderedDict, deque
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import Node
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, kind, kind_of
from anfjit.passes.library.python import literals
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.matching import matches
from anfjit.passes.library.python.strings import stored
from anfjit.passes.library.registry import expands, macro

_MAX_ITEMS = 2**40


@macro(list, keeps_unions=True)
def _list(s: S, items: Node | None = None) -> Node:
    result = s.new_container(Kind.LIST)
    if items is not None and kind_of(items.type) == Kind.TUPLE:
        literals.add_all(s, result, list.append, s.items(items))
    elif items is not None:
        s.call(list.extend, result, items)
    return result


@macro(list.append, keeps_unions=True)
def _append(s: S, items: Node, item: Node) -> Node:
    return s.split([items], lambda one: s.call(prim.append, one, s.call(stored, item)))


@expands(list.extend)
def _extend(items: Any, more: Any) -> None:
    if kind(more) in (Kind.LIST, Kind.SEQUENCE):
        prim.make_room(items, len(more))
        for position in range(len(more)):  # the length is fixed first: `more` may be `items`
            prim.append(items, more[position])
    else:
        for item in more:
            items.append(item)


@expands(list.pop)
def _pop(items: Any, index: Any = -1) -> Any:
    return prim.list_pop(items, as_index(index))


@expands(list.copy)
def _copy(items: Any) -> Any:
    return list(items)


@expands(list.clear, dict.clear, OrderedDict.clear, set.clear, deque.clear)
def _clear(items: Any) -> None:
    prim.clear(items)


@expands(list.insert)
def _insert(items: Any, index: Any, item: Any) -> None:
    place = _clip(as_index(index), len(items), 0, len(items))
    items.append(item)
    prim.list_rotate(items, place, len(items) - 1)


@expands(list.reverse, deque.reverse)
def _reverse(items: Any) -> None:
    for low in range(len(items) // 2):
        items[low], items[-1 - low] = items[-1 - low], items[low]


@expands(list.index, tuple.index, deque.index)
def _index(items: Any, wanted: Any) -> int:
    for position in range(len(items)):
        if matches(items[position], wanted):
            return position
    raise ValueError("the value is not in the sequence")


@expands(list.count, tuple.count, deque.count)
def _count(items: Any, wanted: Any) -> int:
    found = 0
    for item in items:
        found += 1 if matches(item, wanted) else 0
    return found


@expands(list.remove)
def _remove(items: Any, wanted: Any) -> None:
    items.pop(items.index(wanted))


def _clip(index: int, length: int, low: int, high: int) -> int:
    return max(low, min(high, index + length if index < 0 else index))


def _selected(key: Any, length: int) -> range:
    step = 1 if key.step is None else as_index(key.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, length) if step > 0 else (-1, length - 1)
    first, stop = (low, high) if step > 0 else (high, low)
    if key.start is not None:
        first = _clip(as_index(key.start), length, low, high)
    if key.stop is not None:
        stop = _clip(as_index(key.stop), length, low, high)
    return range(first, stop, step)


def get_item(items: Any, key: Any) -> Any:
    if kind(key) != Kind.SLICE or kind(items) == Kind.DEQUE:
        return prim.list_get(items, as_index(key))
    chosen: Any = []
    places = _selected(key, len(items))
    prim.make_room(chosen, len(places))
    for position in places:
        chosen.append(items[position])
    return chosen if kind(items) == Kind.LIST else prim.freeze(chosen)


def set_item(items: Any, key: Any, value: Any) -> None:
    if kind(key) != Kind.SLICE or kind(items) == Kind.DEQUE:
        return prim.list_set(items, as_index(key), stored(value))
    new, places = list(value), _selected(key, len(items))
    if len(new) == len(places):
        for position in range(len(new)):
            items[places[position]] = new[position]
    elif places.step != 1:
        raise ValueError("attempt to assign a sequence to an extended slice of another size")
    else:
        shared = min(len(new), len(places))
        for position in range(shared):
            items[places.start + position] = new[position]
        for position in range(shared, len(new)):
            items.append(new[position])
        if shared < len(new):
            prim.list_rotate(items, places.start + shared, len(items) - len(new) + shared)
        else:
            _erase(items, places.start + shared, places.stop)
    return None


def _erase(items: Any, first: int, stop: int) -> None:
    prim.list_rotate(items, first, stop)
    for _ in range(first, stop):
        items.pop()


def delete_item(items: Any, key: Any) -> None:
    if kind(key) != Kind.SLICE:
        items.pop(key)
        return
    doomed = _selected(key, len(items))
    if len(doomed) == 0:
        return
    kept, step = min(doomed[0], doomed[-1]), abs(doomed.step)
    last = kept + step * (len(doomed) - 1)
    if step > 1:
        for gone in range(kept, last, step):
            for position in range(gone + 1, gone + step):
                items[kept] = items[position]
                kept += 1
    _erase(items, kept, last + 1)


def concatenate(a: Any, b: Any) -> Any:
    if (kind(a) == Kind.LIST) != (kind(b) == Kind.LIST):
        raise TypeError("can only concatenate a list to a list, and a tuple to a tuple")
    joined = list(a)
    joined.extend(b)
    return joined if kind(a) == Kind.LIST else prim.freeze(joined)


def repeat(items: Any, count: Any) -> Any:
    result = list(items)
    repeat_in_place(result, count)
    return result if kind(items) == Kind.LIST else prim.freeze(result)


def repeat_in_place(items: Any, count: Any) -> None:
    times, length = as_index(count), len(items)
    if times <= 0 or length == 0:
        items.clear()
        return
    if times > _MAX_ITEMS // length:
        raise MemoryError
    prim.make_room(items, length * (times - 1))
    if length == 1:
        only = items[0]
        for _ in range(times - 1):
            prim.append(items, only)
        return
    for _ in range(times - 1):
        for position in range(length):
            prim.append(items, items[position])
