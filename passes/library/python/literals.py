"""Long runs of constants are data: a loop takes them from arrays, so their code has one size."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import Const
from anfjit.ir.types.classes import is_named_tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.typed_dicts import MAX_PLAIN_VALUES
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import S
from anfjit.passes.library.registry import macro
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.intrinsics import Display

LONG = 64  # constants
_FEW_FORMS = 16
_INTEGERS = [np.iinfo(dtype) for dtype in (np.int8, np.int16, np.int32, np.int64)]
_CONTAINERS: dict[type, tuple[Kind, Any]] = {
    list: (Kind.LIST, list.append),
    set: (Kind.SET, set.add),
    dict: (Kind.DICT, intrinsics.store_entry),
}


class Column:
    """Constants, of which compiled code takes one by its position."""

    def __init__(self, values: Sequence[Any]) -> None:
        by_form: dict[Hashable, list[int]] = {}
        for position, value in enumerate(values):
            by_form.setdefault(_form(value), []).append(position)
        self._readers = [_reader(form, [values[i] for i in own]) for form, own in by_form.items()]
        if len(by_form) > 1:
            found = ((i, n, k) for n, own in enumerate(by_form.values()) for k, i in enumerate(own))
            _, forms, places = zip(*sorted(found))
            self._forms, self._places = _integers(forms), _integers(places)

    @staticmethod
    def of(items: Sequence[Node], least: int = LONG) -> Column | None:
        """If there are more than `least`, and all are constants, of few forms."""
        if len(items) <= least or not all(is_known(item.type) for item in items):
            return None
        values = [known_value(item.type) for item in items]
        return Column(values) if len(set(map(_whole_form, values))) <= _FEW_FORMS else None

    def at(self, s: S, position: Node) -> Node:
        if len(self._readers) == 1:
            return self._readers[0](s, position)
        form, place = (s.call(_number, x, position) for x in (self._forms, self._places))
        return pick(s, form, [functools.partial(read, s, place) for read in self._readers])


def pick(s: S, position: Node, options: Sequence[Callable[[], Node]], first: int = 0) -> Node:
    """Branches that lead to the option at a position, which is known to be in range."""
    if len(options) == 1:
        return options[0]()
    half = len(options) // 2
    return s.branch(
        s.emit(prim.less, position, first + half),
        lambda: pick(s, position, options[:half], first),
        lambda: pick(s, position, options[half:], first + half),
    )


def add_all(s: S, container: Node, add: Any, items: Sequence[Node]) -> Node:
    """`add(container, item)` for each item in turn."""
    for _, group in itertools.groupby(items, lambda item: is_known(item.type)):
        if (column := Column.of(run := list(group))) is not None:
            s.call(_add_between, container, add, column, 0, len(run))
        else:
            for item in run:
                s.call(add, container, item)
    return container


@macro(intrinsics.literal)
def _literal(s: S, display: Node) -> Node:
    """Each round of inference gets the same columns, since they name the sites of containers."""
    own = known_value(display.type)
    if own not in _columns:
        _columns[own] = Column([own])
    return _columns[own].at(s, ValueNode(0))


_columns: weakref.WeakKeyDictionary[Display, Column] = weakref.WeakKeyDictionary()


def _form(value: Any) -> Any:
    """Values of one form share their code."""
    kind = type(value)
    if kind is tuple or (isinstance(value, tuple) and is_named_tuple(kind)):
        return kind, len(value)
    if kind is Display:
        keys = [entry[0] for entry in value.items] if value.cls is dict else []
        is_record = 0 < len(keys) <= MAX_PLAIN_VALUES and all(type(key) is str for key in keys)
        return (dict, tuple(keys)) if is_record else (Display, value.cls)
    fits = kind is int and _INTEGERS[-1].min <= value <= _INTEGERS[-1].max
    return kind if fits or kind in (bool, float, complex, str) else Const(value)


def _whole_form(value: Any) -> Hashable:
    form = _form(value)
    return (form, *map(_whole_form, value)) if isinstance(form, tuple) else form


def _reader(form: Any, values: list[Any]) -> Callable[[S, Node], Node]:
    match form:
        case Const():
            return lambda s, _: ValueNode(form.value)
        case (kind, int()):
            columns, label = list(map(Column, zip(*values))), None if kind is tuple else kind
            return lambda s, at: s.record(Kind.TUPLE, label, *(own.at(s, at) for own in columns))
        case (_, tuple() as keys):
            rows = Column([tuple(item for _, item in display.items) for display in values])
            return lambda s, at: s.call(
                intrinsics.make_dict, *itertools.chain(*zip(keys, s.items(rows.at(s, at))))
            )
        case (_, cls):
            items = Column([item for display in values for item in display.items])
            ends = _ends([display.items for display in values])
            return functools.partial(_container, cls, items, ends)
    if form is str:
        codes = frozen(np.array([ord(x) for text in values for x in text], np.uint32))
        starts = _ends(values)
        return lambda s, at: s.record(Kind.STR, None, s.call(_stretch, codes, starts, at))
    numbers = _integers(values) if form is int else frozen(np.array(values))
    return lambda s, at: s.call(_number, numbers, at)


def _container(cls: type, items: Column, ends: Any, s: S, position: Node) -> Node:
    kind, add = _CONTAINERS[cls]
    container = s.new_container(kind, key=items)
    if ends[-1]:
        s.call(_add_between, container, add, items, *s.items(s.call(_bounds, ends, position)))
    return container


def _integers(values: Sequence[int]) -> Any:
    """In the narrowest dtype, which tells the compiler their bounds."""
    low, high = min(values), max(values)
    return frozen(
        np.array(values, next(x for x in _INTEGERS if x.min <= low <= high <= x.max).dtype)
    )


def _ends(pieces: Sequence[Any]) -> Any:
    return _integers([0, *itertools.accumulate(map(len, pieces))])


def frozen(array: Any) -> Any:
    array.flags.writeable = False
    return array


@macro()
def at(s: S, column: Node, position: Node) -> Node:
    return known_value(column.type).at(s, position)


def _number(numbers: Any, position: int) -> Any:
    return numbers[position].item()


def _bounds(ends: Any, position: int) -> tuple[int, int]:
    return _number(ends, position), _number(ends[1:], position)


def _stretch(codes: Any, ends: Any, position: int) -> Any:
    start, stop = _bounds(ends, position)
    return codes[start:stop]


def _add_between(container: Any, add: Any, column: Any, start: int, stop: int) -> None:
    for position in range(start, stop):
        add(container, at(column, position))
