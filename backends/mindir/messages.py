"""The messages of a MindIR file, as dicts of the fields in `passes/importers/mindir/schema.py`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Message = dict[str, Any]

# The numbers of a dtype in the file, and as an operand.
DTYPES = {
    np.dtype(name): numbers
    for name, numbers in {
        "?": (9, 30),
        "i1": (3, 32),
        "i2": (5, 33),
        "i4": (6, 34),
        "i8": (7, 35),
        "u1": (2, 37),
        "u2": (4, 38),
        "u4": (12, 39),
        "u8": (13, 40),
        "f4": (1, 43),
        "f8": (11, 44),
    }.items()
}
_FLOAT, _INTEGER, _TEXT, _BOOLEAN, _TENSORS, _TUPLE = 1, 7, 8, 9, 19, 20
# These keep their options in attributes. Newer operators take them as operands.
_OLDER = {"MakeTuple", "TupleGetItem", "Partial", "Switch"}
_OLDER |= {"Conv2D", "Conv2DTranspose", "MaxPool", "PadV3", "Mod"}


@dataclass(frozen=True)
class Name:
    """Of a value or a graph in the file. Any other operand is a constant."""

    text: str


def tensor(dtype: np.dtype[Any], shape: Sequence[Any]) -> Message:
    return {"element": DTYPES[dtype][0], "shape": [n if type(n) is int else -1 for n in shape]}


def array(data: Any) -> Message:
    little = np.asarray(data, data.dtype.newbyteorder("<"))
    return tensor(data.dtype, data.shape) | {"raw": little.tobytes()}


def attribute(value: Any, is_item: bool = False) -> Message:
    """Inside a tuple, a number stands in a repeated field."""
    if isinstance(value, np.ndarray):
        return {"kind": _TENSORS, "tensors": [array(value) | {"name": "value0"}]}
    if isinstance(value, tuple):
        return {"kind": _TUPLE, "items": [attribute(item, True) for item in value]}
    if isinstance(value, str):
        return {"kind": _TEXT, "text": value.encode()}
    if isinstance(value, float):
        return {"kind": _FLOAT, "single": value}
    kind = _BOOLEAN if isinstance(value, bool) else _INTEGER
    return {"kind": kind} | ({"integers": [int(value)]} if is_item else {"integer": int(value)})


@dataclass
class File:
    primitives: dict[str, Message] = field(default_factory=dict)  # by their text
    functions: list[Message] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def primitive(self, operator: str, options: dict[str, Any]) -> str:
        attributes = [attribute(value) | {"name": name} for name, value in options.items()]
        own = {
            "operator": operator,
            "attributes": attributes,
            "style": 1 if operator in _OLDER else 2,
        }
        name = f"{operator}:{len(self.primitives)}"
        return str(self.primitives.setdefault(repr(own), own | {"name": name})["name"])


class Graph:
    def __init__(self, file: File, name: str) -> None:
        self.file, self.name = file, Name(f"{name}_{next(file.numbers)}")
        self.message: Message = {"name": self.name.text, "nodes": [], "inputs": [], "weights": []}
        self.scope = "Default"  # what the next nodes are called
        self._taken: set[str] = set()

    def _fresh(self, wish: str) -> Name:
        while wish in self._taken:
            wish += "_"
        self._taken.add(wish)
        return Name(f"{self.name.text}:{wish}")

    def parameter(self, wish: str, kind: Message) -> Name:
        name = self._fresh(wish)
        self.message["inputs"].append({"name": name.text, "tensors": [kind]})
        return name

    def weight(self, wish: str, data: Any) -> Name:
        name = self._fresh(wish)
        key = name.text.partition(":")[2]
        self.message["weights"].append(array(data) | {"name": name.text, "key": key})
        return name

    def _add(self, operator: str, **parts: Any) -> Name:
        name = self._fresh(f"node_{next(self.file.numbers)}")
        own = {"operator": operator, "outputs": [name.text], "name": name.text}
        self.message["nodes"].append(own | parts)
        return name

    def operand(self, value: Any) -> Name:
        if isinstance(value, Name):
            return value
        return self._add("Constant", attributes=[attribute(value) | {"name": "value"}])

    def call(self, callee: Name, *operands: Any) -> Name:
        inputs = [self.operand(value).text for value in operands]
        return self._add(f"REF::{callee.text}", inputs=inputs, scope=self.scope)

    def apply(self, operator: str, /, *operands: Any, **options: Any) -> Name:
        return self.call(Name(self.file.primitive(operator, options)), *operands)

    def finish(self, result: Name) -> Message:
        return self.message | {"outputs": [{"name": result.text}]}
