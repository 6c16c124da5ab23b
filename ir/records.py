"""The kinds of immutable record, and the Python objects that they stand for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Record:
    """The run-time form of a record that Python has no object for."""

    kind: str
    label: Any
    items: tuple[Any, ...]


# Each takes the label, then the items.
CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "tuple": lambda _, *items: items,
    "slice": lambda _, *items: slice(*items),
    "range": lambda _, *items: range(*items),
    "partial": lambda _, *items: functools.partial(*items),
    "exception": lambda cls, *items: cls(*items),
    "text": lambda template, *items: template.format(*items),
}

# Kinds that mean the same to Python as to compiled code, so they may cross between the two.
VISIBLE = frozenset({"tuple", "slice", "range", "exception", "text"})


def construct(kind: str, label: Any, items: Sequence[Any]) -> Any:
    constructor = CONSTRUCTORS.get(kind)
    return constructor(label, *items) if constructor else Record(kind, label, tuple(items))


def fields(record: Any) -> Sequence[Any]:
    match record:
        case slice() | range():
            return record.start, record.stop, record.step
        case functools.partial():
            return record.func, *record.args
        case BaseException():
            return record.args
        case Record():
            return record.items
    return record  # type: ignore[no-any-return]
