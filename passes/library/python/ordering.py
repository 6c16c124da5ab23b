"""Sorting, extremes, heaps and bisection. They compare only with `<`, as Python's do."""

from __future__ import annotations

import bisect
import heapq
import sys
from typing import Any

import numpy as np

from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import Container, Scalar, Tuple, members_of, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, kind, kind_of, typeof, unrolled
from anfjit.passes.library.numpy.wrapping import wrapping
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import compile_time, expands, macro, outlined

_RUN = 8  # stretches this short are sorted by insertion
_REVERSE_IS_AN_INT = sys.version_info < (3, 12)


def _keyed(key: Any, item: Any) -> Any:
    return item if key is None else key(item)


def _is_reversed(reverse: Any) -> bool:
    if _REVERSE_IS_AN_INT and type(reverse) is not bool:
        if not -(2**31) <= as_index(reverse) < 2**31:
            raise OverflowError("`reverse` does not fit in a C int")
        return as_index(reverse) != 0
    return bool(reverse)


@expands(sorted)
def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    result = list(items)
    _rearrange(result, key, _is_reversed(reverse))
    return result


@expands(list.sort)
def _sort(items: Any, *, key: Any = None, reverse: bool = False) -> None:
    """As in CPython, a key function or a comparison finds the list empty."""
    reverse = _is_reversed(reverse)
    if key is None and not _holds_instances(typeof(items)):
        return _rearrange(items, key, reverse)
    held = list(items)
    items.clear()
    try:
        _rearrange(held, key, reverse)
    finally:
        is_modified = len(items) > 0
        items[:] = held
    if is_modified:
        raise ValueError("list modified during sort")
    return None


def _rearrange(items: Any, key: Any, reverse: bool) -> None:
    """Stable in both directions: equal items keep their order under `reverse` too."""
    is_direct = key is None and _holds_numbers(typeof(items))
    keys = None if is_direct else items if key is None else [key(item) for item in items]
    if not is_direct and _holds_times(typeof(keys)):
        for own in keys:  # type: ignore[union-attr]
            if own != own:
                raise LeavesNativeRange("a list with NaT has no order of its own")
    order = list(items if is_direct else range(len(items)))
    if reverse:
        order.reverse()
    _merge_sort(order, keys)
    if reverse:
        order.reverse()
    items[:] = order if is_direct else [items[position] for position in order]


@compile_time
def _holds_numbers(items: Container) -> bool:
    return isinstance(items.item, Scalar)


@compile_time
def _holds_times(items: Container) -> bool:
    classes = {getattr(wrapping(member), "cls", None) for member in members_of(items.item)}
    return classes in ({np.datetime64}, {np.timedelta64})


@compile_time
def _holds_instances(items: Container) -> bool:
    return any(getattr(part, "kind", None) == Kind.INSTANCE for part in parts_of(items.item))


def _precedes(a: Any, b: Any, keys: Any) -> bool:
    return bool(a < b if keys is None else keys[a] < keys[b])


@outlined
def _merge_sort(order: Any, keys: Any) -> None:
    """Sorts numbers, or positions in `keys`. It takes linear time if few are out of place."""
    count, falling = len(order), 1
    while falling < count and _precedes(order[falling], order[falling - 1], keys):
        falling += 1
    if falling >= count:
        order.reverse()
        return
    for position in range(count):
        moving, hole = order[position], position
        while hole % _RUN and _precedes(moving, order[hole - 1], keys):
            order[hole] = order[hole - 1]
            hole -= 1
        order[hole] = moving
    spare, width = list(order), _RUN
    while width < count:
        for middle in range(width, count, 2 * width):
            if _precedes(order[middle], order[middle - 1], keys):
                _merge(order, spare, keys, middle - width, middle, min(middle + width, count))
        width *= 2


def _merge(order: Any, spare: Any, keys: Any, left: int, middle: int, stop: int) -> None:
    for position in range(left, middle):
        spare[position] = order[position]
    right = middle
    while left < middle and right < stop:
        first, second = spare[left], order[right]
        overtakes = _precedes(second, first, keys)
        order[left + right - middle] = second if overtakes else first
        left, right = left + 1 - overtakes, right + overtakes
    for position in range(left, middle):
        order[position + right - middle] = spare[position]


@macro()
def _are_two_numbers(s: S, first: Node, others: Node) -> Node:
    """As in most calls, which then take a short cut."""
    rest = others.type.items if isinstance(others.type, Tuple) else ()
    kinds = list(map(kind_of, (first.type, *rest)))
    return ValueNode(kinds == [Kind.NUMBER] * 2)


def _check_options(others: Any, options: Any) -> None:
    if len(options) > ("default" in options and not others):
        raise TypeError("the keywords are `key` and, for one iterable, `default`")


@expands(min)
def _min(first: Any, *others: Any, key: Any = None, **default: Any) -> Any:
    _check_options(others, default)
    if key is None and _are_two_numbers(first, others):
        return others[0] if others[0] < first else first
    return _extreme((first, *others) if others else first, key, False, default)


@expands(max)
def _max(first: Any, *others: Any, key: Any = None, **default: Any) -> Any:
    _check_options(others, default)
    if key is None and _are_two_numbers(first, others):
        return others[0] if others[0] > first else first
    return _extreme((first, *others) if others else first, key, True, default)


def _extreme(items: Any, key: Any, highest: bool, options: Any) -> Any:
    if kind(items) not in (Kind.ARRAY, Kind.LIST, Kind.TUPLE, Kind.RANGE, Kind.SEQUENCE):
        return _extreme(list(items), key, highest, options)
    if len(items) == 0:
        if "default" in options:
            return options["default"]
        raise ValueError("the iterable argument is empty")
    best = items[0]
    record = _keyed(key, best)
    for position in (unrolled if kind(items) == Kind.TUPLE else range)(1, len(items)):
        item = items[position]
        score = _keyed(key, item)
        if key is None:
            best = item if (item > best if highest else item < best) else best
        elif score > record if highest else score < record:
            best, record = item, score
    return best


def _rise(heap: Any, top: int, position: int, item: Any) -> None:
    while position > top and item < heap[(position - 1) >> 1]:
        heap[position] = heap[(position - 1) >> 1]
        position = (position - 1) >> 1
    heap[position] = item


def _sink(heap: Any, top: int, item: Any) -> None:
    """Down to a leaf and back up, which leaves the list just as `heapq` does."""
    position = top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    _rise(heap, top, position, item)


def _check_heap(heap: Any) -> None:
    if kind(heap) != Kind.LIST:
        raise TypeError("a heap must be a list")


@expands(heapq.heappush)
def _heappush(heap: Any, item: Any) -> None:
    _check_heap(heap)
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, heap[-1])


@expands(heapq.heappop)
def _heappop(heap: Any) -> Any:
    _check_heap(heap)
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


@expands(heapq.heapreplace)
def _heapreplace(heap: Any, item: Any) -> Any:
    _check_heap(heap)
    least = heap[0]
    _sink(heap, 0, item)
    return least


@expands(heapq.heappushpop)
def _heappushpop(heap: Any, item: Any) -> Any:
    _check_heap(heap)
    return _heapreplace(heap, item) if heap and heap[0] < item else item


@expands(heapq.heapify)
def _heapify(heap: Any) -> None:
    _check_heap(heap)
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


@expands(heapq.nsmallest)
def _nsmallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


@expands(heapq.nlargest)
def _nlargest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _bisect(a: Any, x: Any, lo: int, hi: Any, key: Any, after_equals: bool) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    low, high = int(lo), len(a) if hi is None else int(hi)
    while low < high:
        middle = (low + high) // 2
        seen = _keyed(key, a[middle])
        if not x < seen if after_equals else seen < x:
            low = middle + 1
        else:
            high = middle
    return low


@expands(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _bisect(a, x, lo, hi, key, False)


@expands(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _bisect(a, x, lo, hi, key, True)


@expands(bisect.insort_left)
def _insort_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, _keyed(key, x), lo, hi, key, False), x)


@expands(bisect.insort_right)
def _insort_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, _keyed(key, x), lo, hi, key, True), x)
