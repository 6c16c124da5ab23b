"""Sorting, extremes, heaps and bisection. They compare only with `<`, as Python's do."""

from __future__ import annotations

import bisect
import heapq
from typing import Any

from anfjit.passes.library.meta import kind, unrolled
from anfjit.passes.library.registry import expands, outlined

_RUN = 8  # stretches this short are sorted by insertion


def _keyed(key: Any, item: Any) -> Any:
    return item if key is None else key(item)


@expands(sorted)
def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    result = list(items)
    result.sort(key=key, reverse=reverse)
    return result


@expands(list.sort)
def _sort(items: Any, *, key: Any = None, reverse: bool = False) -> None:
    """Stable in both directions: equal items keep their order under `reverse` too."""
    keys = items if key is None else [key(item) for item in items]
    order = list(range(len(items)))
    if reverse:
        order.reverse()
    order = _merge_sort(order, keys)
    if reverse:
        order.reverse()
    items[:] = [items[position] for position in order]


@outlined
def _merge_sort(order: Any, keys: Any) -> Any:
    count = len(order)
    for position in range(count):
        moving, hole = order[position], position
        while hole % _RUN and keys[moving] < keys[order[hole - 1]]:
            order[hole] = order[hole - 1]
            hole -= 1
        order[hole] = moving
    spare, width = list(order), _RUN
    while width < count:
        for low in range(0, count, 2 * width):
            middle, high = min(low + width, count), min(low + 2 * width, count)
            left, right = low, middle
            for place in range(low, high):
                if left == middle or (right < high and keys[order[right]] < keys[order[left]]):
                    spare[place], right = order[right], right + 1
                else:
                    spare[place], left = order[left], left + 1
        order, spare, width = spare, order, 2 * width
    return order


@expands(min)
def _min(first: Any, *others: Any, key: Any = None, **default: Any) -> Any:
    return _extreme((first, *others) if others else first, key, False, default)


@expands(max)
def _max(first: Any, *others: Any, key: Any = None, **default: Any) -> Any:
    return _extreme((first, *others) if others else first, key, True, default)


def _extreme(items: Any, key: Any, highest: bool, options: Any) -> Any:
    if kind(items) not in ("array", "list", "tuple", "range", "sequence"):
        return _extreme(list(items), key, highest, options)
    if len(items) == 0:
        if "default" in options:
            return options["default"]
        raise ValueError("the iterable argument is empty")
    best = items[0]
    record = _keyed(key, best)
    for position in (unrolled if kind(items) == "tuple" else range)(1, len(items)):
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


@expands(heapq.heappush)
def _heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, heap[-1])


@expands(heapq.heappop)
def _heappop(heap: Any) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


@expands(heapq.heapreplace)
def _heapreplace(heap: Any, item: Any) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


@expands(heapq.heappushpop)
def _heappushpop(heap: Any, item: Any) -> Any:
    return _heapreplace(heap, item) if heap and heap[0] < item else item


@expands(heapq.heapify)
def _heapify(heap: Any) -> None:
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
