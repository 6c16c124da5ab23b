"""`deque`, and the dicts of `collections`, whose label says what a missing key gives."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import OBJECT, Const, Container, Tuple, Union, parts_of, scalar_of
from anfjit.ir.types.contents import ContainerSubclass
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
from anfjit.passes.library.meta import S, kind, name_of, typeof, unsupported
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.strings import stored
from anfjit.passes.library.registry import compile_time, expands, macro


@macro()
def _create(s: S, what: Node, cls: Node, option: Node) -> Node:
    subclass = ContainerSubclass(known_value(cls.type), known_value(option.type))
    return s.new_container(Kind(known_value(what.type)), subclass)


@macro()
def option_of(s: S, container: Node) -> Node:
    """A deque's `maxlen`, or a defaultdict's `default_factory`."""
    assert isinstance(container.type, Container)
    return ValueNode(container.type.label.option)


# Deques


@compile_time
def _limit(maxlen: Any) -> int | None:
    return deque(maxlen=maxlen).maxlen


@expands(deque)
def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    queue = _create(Kind.DEQUE, deque, _limit(maxlen))
    queue.extend(iterable)
    return queue


def _make_room(queue: Any, end: int) -> bool:
    """A full deque drops an item at the other end. One of no capacity drops the new item."""
    if option_of(queue) is None:
        return True
    if len(queue) == option_of(queue) > 0:
        prim.list_pop(queue, end)
    return option_of(queue) > 0


@macro(deque.append, keeps_unions=True)
def _append(s: S, queue: Node, item: Node) -> Node:
    return _add(s, prim.append, queue, item, 0)


@macro(deque.appendleft, keeps_unions=True)
def _appendleft(s: S, queue: Node, item: Node) -> Node:
    return _add(s, prim.prepend, queue, item, -1)


def _add(s: S, primitive: Any, queue: Node, item: Node, other_end: int) -> Node:
    return s.branch(
        s.call(_make_room, queue, other_end),
        lambda: s.call(primitive, queue, s.call(stored, item)),
        lambda: ValueNode(None),
    )


@expands(deque.extend)
def _extend(queue: Any, items: Any) -> None:
    for item in list(items) if kind(items) == Kind.DEQUE else items:
        queue.append(item)


@expands(deque.extendleft)
def _extendleft(queue: Any, items: Any) -> None:
    for item in list(items) if kind(items) == Kind.DEQUE else items:
        queue.appendleft(item)


@expands(deque.pop)
def _pop(queue: Any) -> Any:
    return prim.list_pop(queue, -1)


@expands(deque.popleft)
def _popleft(queue: Any) -> Any:
    return prim.list_pop(queue, 0)


@expands(deque.rotate)
def _rotate(queue: Any, n: Any = 1) -> None:
    steps = as_index(n) % max(len(queue), 1)
    if 2 * steps <= len(queue):
        for _ in range(steps):
            queue.appendleft(queue.pop())
    else:
        for _ in range(len(queue) - steps):
            queue.append(queue.popleft())


@expands(deque.remove)
def _remove(queue: Any, wanted: Any) -> None:
    prim.list_pop(queue, queue.index(wanted))


@expands(deque.copy)
def _copy_deque(queue: Any) -> Any:
    return deque(queue, option_of(queue))


# Defaultdicts


@macro()
def _factory(s: S, given: Node) -> Node:
    """It is part of the dict's type, so a nested function must capture nothing."""
    if isinstance(given.type, Const) and (given.type.value is None or callable(given.type.value)):
        return given
    if isinstance(given.type, Tuple) and given.type.kind == Kind.CLOSURE and not given.type.items:
        if (origin := given.type.label.graph.origin).codes is not None:
            return ValueNode(origin.without_captures)
    raise CompileError(f"cannot compile {name_of(given.type)} as the factory of a defaultdict")


@expands(defaultdict)
def _defaultdict(factory: Any = None, /, *entries: Any, **named: Any) -> Any:
    table = _create(Kind.DICT, defaultdict, _factory(factory))
    table.update(*entries, **named)
    return table


@expands(defaultdict.copy)
def _copy_defaultdict(table: Any) -> Any:
    return defaultdict(option_of(table), table)


# Ordered dicts


@expands(OrderedDict)
def _ordered_dict(entries: Any = (), /, **named: Any) -> Any:
    table = _create(Kind.DICT, OrderedDict, None)
    table.update(entries, **named)
    return table


@expands(OrderedDict.copy)
def _copy_ordered_dict(table: Any) -> Any:
    return OrderedDict(table)


@expands(OrderedDict.move_to_end)
def _move_to_end(table: Any, key: Any, last: Any = True) -> None:
    if not last:
        unsupported("`move_to_end` with last=False")
    if _has_equal_keys_that_differ(typeof(table)):  # the table's own key has to stay
        unsupported("`move_to_end` on keys that are floats, or of several types")
    table[key] = table.pop(key)


@compile_time
def _has_equal_keys_that_differ(table: Container) -> bool:
    """It may, as 1 and True do, or 0.0 and -0.0."""
    parts = parts_of(table.item.items[0]) if isinstance(table.item, Tuple) else []
    kinds = {scalar.dtype.kind for scalar in map(scalar_of, parts) if scalar is not None}
    return "f" in kinds or any(isinstance(x, Union) or x == OBJECT for x in parts)


# Counters


@expands(Counter)
def _counter(iterable: Any = None, /, **named: Any) -> Any:
    counts = _create(Kind.DICT, Counter, None)
    counts.update(iterable, **named)
    return counts


@expands(Counter.update)
def _update(counts: Any, iterable: Any = None, /, **named: Any) -> None:
    if kind(iterable) == Kind.DICT:
        was_empty = len(counts) == 0
        for key, count in iterable.items():
            counts[key] = count if was_empty else count + counts[key]
    elif iterable is not None:
        for key in iterable:
            counts[key] += 1
    if named:
        counts.update(dict(named))


@expands(Counter.subtract)
def _subtract(counts: Any, iterable: Any, /) -> None:
    for key in iterable:
        counts[key] -= iterable[key] if kind(iterable) == Kind.DICT else 1


@expands(Counter.copy)
def _copy_counter(counts: Any) -> Any:
    return Counter(counts)


@expands(Counter.most_common)
def _most_common(counts: Any, n: Any = None) -> Any:
    ranked = sorted(counts.items(), key=lambda entry: entry[1], reverse=True)
    return ranked if n is None else ranked[: max(n, 0)]


@expands(Counter.total)
def _total(counts: Any) -> Any:
    return sum(counts.values())


@expands(Counter.elements)
def _elements(counts: Any) -> Iterator[Any]:
    return (key for key, count in counts.items() for _ in range(count))


def combine_counters(a: Any, b: Any, operation: Any) -> Any:
    """An operator between dicts of which one, at least, is not plain."""
    if type(a) is not Counter or type(b) is not Counter:
        unsupported("this operator on dicts of these classes")
    result: Any = Counter()
    for key in {**a, **b}:
        if (count := operation(a[key], b[key])) > 0:
            result[key] = count
    return result


COUNTER_OPERATIONS = {
    prim.add: prim.add,
    prim.subtract: prim.subtract,
    prim.bitwise_or: max,
    prim.bitwise_and: lambda x, y: x if x < y else y,
}
