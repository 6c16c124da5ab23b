"""The kinds of immutable record, and the Python objects that they stand for."""

from __future__ import annotations

import array
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.ir.types import buffers, wrapped
from anfjit.ir.types.bit_sources import CLASSES, BitSource, generator_of
from anfjit.ir.types.kinds import Kind


@dataclass(frozen=True, slots=True)
class Record:
    """The run-time form of a record that Python has no object for."""

    kind: Kind
    label: Any
    items: tuple[Any, ...]


_UTF32 = f"utf-32-{sys.byteorder[0]}e", "surrogatepass"


# Each takes the label, then the items.
CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    Kind.TUPLE: lambda cls, *items: items if cls is None else cls._make(items),
    Kind.STR: lambda _, codes: codes.tobytes().decode(*_UTF32),
    Kind.RANDOM_GENERATOR: lambda _, source: generator_of(source),
    Kind.BUFFER: buffers.buffer_of,
    Kind.EXPORTER: lambda _, value, *arrays: value,
    Kind.WRAPPED: wrapped.wrap,
    Kind.UNSIGNED: lambda _, bits: int(bits),
    Kind.SLICE: lambda _, *items: slice(*items),
    Kind.RANGE: lambda _, *items: range(*items),
    Kind.EXCEPTION: lambda cls, *items: cls(*items),
    Kind.TEXT: lambda template, *items: template.format(*items),
}

# Kinds that mean the same to Python as to compiled code, so they may cross between the two.
VISIBLE = frozenset(
    {
        Kind.TUPLE,
        Kind.SLICE,
        Kind.RANGE,
        Kind.EXCEPTION,
        Kind.TEXT,
        Kind.UNSIGNED,
        Kind.STR,
        Kind.RANDOM_GENERATOR,
        Kind.BUFFER,
        Kind.EXPORTER,
        Kind.WRAPPED,
    }
)


def construct(kind: Kind, label: Any, items: Sequence[Any]) -> Any:
    constructor = CONSTRUCTORS.get(kind)
    return constructor(label, *items) if constructor else Record(kind, label, tuple(items))


def fields(record: Any) -> Sequence[Any]:
    match record:
        case slice() | range():
            return record.start, record.stop, record.step
        case int():
            return (np.uint64(record),)
        case str():
            return (np.frombuffer(record.encode(*_UTF32), np.uint32),)
        case bytes() | bytearray() | array.array() | memoryview():
            return (buffers.elements_of(record),)
        case BaseException():
            return record.args
        case Record():
            return record.items
        case tuple():
            return record
        case np.ndarray() | np.generic():
            return (wrapped.core_of(record),)
        case _ if buffers.is_exporter(type(record)):
            return buffers.exported(record)
        case _ if type(record) in CLASSES:
            return (np.asarray(BitSource(record)),)
    return record
