"""Primitives on lists, dicts and variable cells."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from anfjit.ir.abstract import BOOL, INT, NEVER, NONE, Abstract, Container, Tuple
from anfjit.ir.errors import CompileError
from anfjit.ir.primitive import Primitive
from anfjit.ir.values import known_value

__all__ = [
    "append",
    "dict_entry",
    "dict_get",
    "dict_has",
    "dict_set",
    "length",
    "list_get",
    "list_pop",
    "list_set",
    "new_container",
]


def _item(container: Abstract, *_: Abstract) -> Abstract:
    if not isinstance(container, Container):
        raise CompileError(f"a list or dict is needed, not {container}")
    return container.item


def _value(container: Abstract, _key: Abstract) -> Abstract:
    entry = _item(container)
    return entry.items[1] if isinstance(entry, Tuple) else NEVER


def _reader(name: str, infer: Any, evaluate: Callable[..., Any], raises: bool) -> Primitive:
    return Primitive(name, infer, evaluate, raises=raises, reads=True, result="contents")


def _writer(name: str, evaluate: Callable[..., Any], raises: bool) -> Primitive:
    return Primitive(name, lambda *_: NONE, evaluate, raises=raises, writes=True, keeps=True)


# new_container(type): an empty one. A cell is a list of one item.
new_container = Primitive(
    "new_container", known_value, lambda kind: {} if kind.kind == "dict" else []
)
length = _reader("length", lambda _: INT, len, raises=False)

append = _writer("append", list.append, raises=False)
list_get = _reader("list_get", _item, list.__getitem__, raises=True)
list_set = _writer("list_set", list.__setitem__, raises=True)
list_pop = Primitive(
    "list_pop", _item, list.pop, raises=True, reads=True, writes=True, result="contents"
)

dict_get = _reader("dict_get", _value, dict.__getitem__, raises=True)
dict_has = _reader("dict_has", lambda *_: BOOL, dict.__contains__, raises=False)
dict_set = _writer("dict_set", dict.__setitem__, raises=False)
# dict_entry(dict, position): a key and its value, in the order of insertion.
dict_entry = _reader(
    "dict_entry", _item, lambda d, i: list(itertools.islice(d.items(), i, i + 1))[0], raises=True
)
