"""`map`, `filter`, and the common parts of `itertools`, `functools` and `operator`."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known
from anfjit.passes.library.meta import S, is_constant, kind, unrolled, unsupported
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.generators import ADAPTER
from anfjit.passes.library.python.iteration import ENDLESS, has_more, item_at, start
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse import intrinsics

Items = Iterator[Any]


@macro(functools.partial, keeps_unions=True)
def _partial(s: S, function: Node, /, *positional: Node, **keywords: Node) -> Node:
    s.refuse_if_shared(functools.partial)
    return s.record(
        Kind.PARTIAL, tuple(keywords) or None, function, *positional, *keywords.values()
    )


@expands(functools.cache)
def _cache(function: Any, /) -> Any:
    return _cached(function, None, False)


@expands(functools.lru_cache)
def _lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    if callable(maxsize):
        return _cached(maxsize, 128, typed)
    return lambda function: _cached(function, maxsize, typed)


def _cached(function: Any, maxsize: Any, typed: bool) -> Any:
    table: Any = {}
    return lambda *given, **named: call_cached(table, function, maxsize, typed, given, named)


def call_cached(
    table: Any, function: Any, maxsize: Any, typed: bool, given: Any, named: Any
) -> Any:
    """The table's order is that of last use. As in CPython, a lone `int` has a key of its own."""
    key: Any = (*given, *named.items(), len(given) == 1 and not named and type(given[0]) is int)
    if typed:
        key += tuple(type(value) for value in (*given, *named.values()))
    if key in table:
        if maxsize is not None:
            table[key] = table.pop(key)
        return table[key]
    table[key] = result = function(*given, **named)
    if maxsize is not None and len(table) > maxsize:
        for oldest in table:
            del table[oldest]
            break
    return result


@expands(functools.reduce)
def _reduce(function: Any, items: Any, *initial: Any) -> Any:
    if not initial:
        items = iter(items)
        for first in items:
            return _reduce(function, items, first)
        raise TypeError("reduce() of empty iterable with no initial value")
    total = initial[0]
    for item in items:
        total = function(total, item)
    return total


@expands(operator.itemgetter)
def _itemgetter(first: Any, *others: Any) -> Any:
    return lambda x: tuple(x[key] for key in (first, *others)) if others else x[first]


@expands(operator.attrgetter)
def _attrgetter(first: Any, *others: Any) -> Any:
    return lambda x: tuple(getattr(x, n) for n in (first, *others)) if others else getattr(x, first)


@expands(operator.index)
def _index(x: Any) -> Any:
    return as_index(x)


@expands(operator.abs)
def _abs(x: Any) -> Any:
    return abs(x)


@expands(operator.is_not)
def _is_not(a: Any, b: Any) -> bool:
    return a is not b


_successor: Any = intrinsics.successor


@expands(map)
def _map(function: Any, *iterables: Any) -> Items:
    """Unlike a generator, it goes on after an exception."""
    cursor, position = start(zip(*iterables)), 0
    item: Any

    def advance() -> bool:
        nonlocal item, position
        if not has_more(cursor, position):
            position = ENDLESS
            return False
        items = item_at(cursor, position)
        position = _successor(position)
        item = function(*items)
        return True

    return prim.make_record(Kind.GENERATOR, ADAPTER, advance, lambda: item)


@expands(filter)
def _filter(test: Any, items: Any) -> Items:
    return (item for item in items if (item if test is None else test(item)))


@expands(itertools.filterfalse)
def _filterfalse(test: Any, items: Any) -> Items:
    return (item for item in items if not (item if test is None else test(item)))


@expands(itertools.starmap)
def _starmap(function: Any, rows: Any) -> Items:
    return (function(*row) for row in rows)


@expands(itertools.compress)
def _compress(data: Any, selectors: Any) -> Items:
    return (item for item, keep in zip(data, selectors) if keep)


@expands(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Items:
    while True:
        yield start
        start = start + step


@expands(itertools.repeat)
def _repeat(object: Any, times: Any = None) -> Items:
    return (object for _ in (_count() if times is None else range(times)))


@expands(itertools.cycle)
def _cycle(items: Any) -> Items:
    seen = []
    for item in items:
        yield item
        seen.append(item)
    while seen:
        yield from seen


@expands(itertools.chain)
def _chain(*iterables: Any) -> Items:
    return flatten(iterables)


def flatten(iterables: Any) -> Items:
    return (item for items in iterables for item in items)


@expands(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Items:
    started = initial is not None
    if initial is not None:
        total = initial
        yield total
    for item in iterable:
        total = item if not started else total + item if func is None else func(total, item)
        started = True
        yield total


@expands(itertools.islice)
def _islice(items: Any, *bounds: Any) -> Items:
    part = slice(*bounds)
    start, step = part.start or 0, 1 if part.step is None else part.step
    if start < 0 or step < 1 or (part.stop is not None and part.stop < 0):
        raise ValueError("islice() needs bounds that are not negative, and a positive step")
    positions = _count() if part.stop is None else range(max(part.stop, start))
    return (x for i, x in zip(positions, items) if i >= start and (i - start) % step == 0)


@expands(itertools.takewhile)
def _takewhile(test: Any, items: Any) -> Items:
    for item in items:
        if not test(item):
            return
        yield item


@expands(itertools.dropwhile)
def _dropwhile(test: Any, items: Any) -> Items:
    dropping = True
    for item in items:
        dropping = dropping and bool(test(item))
        if not dropping:
            yield item


@expands(itertools.pairwise)
def _pairwise(items: Any) -> Items:
    started = False
    for item in items:
        if started:
            yield previous, item  # type: ignore[has-type]  # noqa: F821
        previous, started = item, True  # noqa: F841


@expands(itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Items:
    if any(tuple(kind(items) == Kind.GENERATOR for items in iterables)):
        return _longest_in_turn(tuple(iter(items) for items in iterables), fillvalue)
    pools = tuple(list(items) for items in iterables)
    longest = max(tuple(len(pool) for pool in pools))
    return (tuple(p[i] if i < len(p) else fillvalue for p in pools) for i in range(longest))


def _longest_in_turn(generators: Any, fill: Any) -> Items:
    """They may be endless, or one and the same."""
    live = [True] * len(generators)
    while True:
        row = _next_row(generators, live, fill)
        if not any(live):
            return
        yield row


def _next_row(generators: Any, live: Any, fill: Any) -> Any:
    row: Any = ()
    for place in unrolled(len(generators)):
        live[place] = live[place] and has_more(generators[place], 0)
        row += (item_at(generators[place], 0) if live[place] else fill,)
    return row


@macro()
def _is_data(s: S, count: Node) -> Node:
    return ValueNode(not is_known(count.type) and not s.blame.can_be_constant(count))


def _places(count: Any) -> Any:
    """Those in a tuple of that length. They are constants if they can be, and so is its length."""
    if count < 0:
        raise ValueError("the length of the tuples cannot be negative")
    return range(count) if _is_data(count) else unrolled(count)


@expands(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Items:
    if _is_data(repeat):
        return _product_of([list(items) for items in iterables] * len(_places(repeat)))
    pools = tuple(list(items) for items in iterables) * len(_places(repeat))
    return _odometer(pools, [0] * len(pools))


def _odometer(pools: Any, digits: Any) -> Items:
    more = all(tuple(len(pool) > 0 for pool in pools))
    while more:
        yield tuple(pools[i][digits[i]] for i in unrolled(len(pools)))
        more = _advance(pools, digits)


def _advance(pools: Any, digits: Any) -> bool:
    moved = len(pools) - 1
    while moved >= 0 and digits[moved] + 1 == len(pools[moved]):
        digits[moved] = 0
        moved -= 1
    if moved >= 0:
        digits[moved] += 1
    return moved >= 0


@expands(itertools.combinations)
def _combinations(iterable: Any, r: int) -> Items:
    return _choices(list(iterable), _places(r), 1)


@expands(itertools.combinations_with_replacement)
def _combinations_with_replacement(iterable: Any, r: int) -> Items:
    return _choices(list(iterable), _places(r), 0)


def _choices(pool: Any, places: Any, gap: int) -> Items:
    """Positions in rising order, each at least `gap` beyond the one before."""
    chosen = [place * gap for place in places]
    moved = 0 if not places or chosen[-1] < len(pool) else -1
    while moved >= 0:
        yield tuple(pool[chosen[place]] for place in places)
        moved = len(places) - 1
        while moved >= 0 and chosen[moved] == len(pool) - 1 - gap * (len(places) - 1 - moved):
            moved -= 1
        for place in range(len(places) - 1, moved - 1, -1) if moved >= 0 else range(0, 0, -1):
            chosen[place] = chosen[moved] + 1 + gap * (place - moved)


@expands(itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> Items:
    pool = list(iterable)
    if r is None and not is_constant(len(iterable)):
        return (prim.freeze([pool[i] for i in order]) for order in _orders(len(pool), len(pool)))
    places = _places(len(iterable) if r is None else r)
    return (tuple(pool[order[i]] for i in places) for order in _orders(len(pool), len(places)))


def _orders(count: int, length: int) -> Items:
    """One list, rearranged so that its first `length` items run through every choice in order."""
    order, pivot = list(range(count)), 0 if length <= count else -1
    while pivot >= 0:
        yield order
        order[length:] = order[length:][::-1]
        pivot = count - 2
        while pivot >= 0 and order[pivot] > order[pivot + 1]:
            pivot -= 1
        if pivot >= 0:
            larger = count - 1
            while order[larger] < order[pivot]:
                larger -= 1
            order[pivot], order[larger] = order[larger], order[pivot]
            order[pivot + 1 :] = order[:pivot:-1]


def _extreme_of(extreme: Any) -> Any:
    def apply(items: Any, **options: Any) -> Any:
        if len(items) == 0 or (len(items) > 1 and "default" in options):
            raise TypeError("expected one iterable, or several arguments and no default")
        return extreme(items[0], **options) if len(items) == 1 else extreme(items, **options)

    return apply


def _columns(rows: Any) -> Items:
    for row in rows:
        if kind(row) not in (
            Kind.LIST,
            Kind.TUPLE,
            Kind.SEQUENCE,
            Kind.ARRAY,
            Kind.RANGE,
            Kind.STR,
        ):
            unsupported("`zip(*rows)` where a row is {}", row)
    position = 0
    while rows and all(position < len(row) for row in rows):
        yield prim.freeze([row[position] for row in rows])
        position += 1


def _product_of(iterables: Any) -> Items:
    return _long_odometer([list(items) for items in iterables], [0] * len(iterables))


def _long_odometer(pools: Any, digits: Any) -> Items:
    more = all(len(pool) > 0 for pool in pools)
    while more:
        yield prim.freeze([pool[digit] for pool, digit in zip(pools, digits)])
        more = _advance(pools, digits)


# What `f(*items)` is for the functions that take any number of arguments.
OVER_A_SEQUENCE = {
    max: _extreme_of(max),
    min: _extreme_of(min),
    zip: _columns,
    itertools.chain: flatten,
    itertools.product: _product_of,
}
