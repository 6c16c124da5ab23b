"""Primitives on lists, dicts, sets, instances and variable cells. A set is a dict of no values."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types import contents, fields, records
from anfjit.ir.types.abstract import (
    BOOL,
    DTYPES,
    INT,
    NEVER,
    NONE,
    Abstract,
    Array,
    Container,
    Tuple,
    members_of,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value

__all__ = [
    "append",
    "characters",
    "clear",
    "dict_compact",
    "dict_entry",
    "dict_get",
    "dict_has",
    "dict_remove",
    "dict_set",
    "field_get",
    "field_set",
    "follow",
    "freeze",
    "freeze_set",
    "identities",
    "is_in_added_order",
    "length",
    "link",
    "list_get",
    "list_pop",
    "list_rotate",
    "list_set",
    "make_room",
    "new_container",
    "prepend",
    "same_object",
    "set_pop",
]


def _container(container: Abstract) -> Container:
    if not isinstance(container, Container):
        raise CompileError(f"a container is needed, not {container}")
    return container


def _item(container: Abstract, *_: Abstract) -> Abstract:
    return _container(container).item


def _value(container: Abstract, _key: Abstract) -> Abstract:
    entry = _item(container)
    return entry.items[1] if isinstance(entry, Tuple) else NEVER


def _field(instance: Abstract, name: Abstract) -> Abstract:
    held = _item(instance)
    position = _container(instance).label.names.index(known_value(name))
    return held.items[position] if isinstance(held, Tuple) else NEVER


_reader = functools.partial(Primitive, reads=True, result=Result.CONTENTS)
_getter = functools.partial(_reader, gives_item=True, raises=True)


def _writer(name: str, evaluate: Callable[..., Any], **traits: Any) -> Primitive:
    return Primitive(name, lambda *_: NONE, evaluate, writes=True, keeps=True, **traits)


def _set(table: Any, key: Any, *value: Any) -> None:
    table.__setitem__(key, *value) if value else table.add(key)


def _remove(table: Any, key: Any) -> None:
    table.remove(key) if isinstance(table, set) else table.__delitem__(key)


def _pop(items: Any, position: int) -> Any:
    item = items[position]
    del items[position]
    return item


def _rotate(items: list[Any], first: int, middle: int) -> None:
    if not 0 <= first <= middle <= len(items):
        raise IndexError("list index out of range")
    items[first:] = items[middle:] + items[first:middle]


def is_in_hash_order(table: Container) -> bool:
    """Whether it is a set whose order is the same in every run of CPython, and so is kept."""

    def is_integral(abstract: Abstract) -> bool:
        return all(
            member.kind in (Kind.TUPLE, Kind.UNSIGNED) and all(map(is_integral, member.items))
            if isinstance(member, Tuple)
            else (scalar := scalar_of(member)) is not None and scalar.dtype.kind in "biu"
            for member in members_of(abstract)
        )

    return table.kind == Kind.SET and isinstance(table.item, Tuple) and is_integral(table.item)


def _wanted(_: Abstract, wanted: Abstract) -> Abstract:
    return known_value(wanted)


def _itself(container: Any, _: Abstract) -> Any:
    return container


def _entry(table: Any, position: int) -> Any:
    entries = table.items() if isinstance(table, dict) else zip(table)
    return next(itertools.islice(entries, position, None))


# new_container(type): an empty one.
new_container = Primitive("new_container", known_value, contents.create)
length = _reader("length", lambda _: INT, len)
clear = _writer("clear", lambda container: container.clear())
# make_room(list, dict or set, count): for so many more items, which are about to come.
make_room = _writer("make_room", lambda *_: None)
# same_object(a, b): of two containers.
same_object = Primitive("same_object", lambda *_: BOOL, operator.is_)
# identities(*arrays or containers): integers that tell them from all others that are alive.
identities = Primitive(
    "identities", lambda *xs: Tuple((INT,) * len(xs)), lambda *xs: tuple(map(id, xs)), keeps=True
)

append = _writer("append", lambda items, item: items.append(item), stores_item=True)
# prepend(deque, item)
prepend = _writer("prepend", lambda items, item: items.appendleft(item), stores_item=True)
list_get = _getter("list_get", _item, operator.getitem)
list_set = _writer("list_set", operator.setitem, raises=True, stores_item=True)
list_pop = _getter("list_pop", _item, _pop, writes=True)
# list_rotate(list, first, middle): moves the items from `first` up to `middle` to the end.
list_rotate = _writer("list_rotate", _rotate, raises=True, reads=True)
# freeze(list): the tuple of a list that nothing else refers to.
freeze = Primitive(
    "freeze",
    lambda items: replace(_container(items), kind=Kind.SEQUENCE),
    tuple,
    reads=True,
    result=Result.OPERANDS,
)
# freeze_set(set, list): the frozenset of a set that nothing else refers to, made of the list.
freeze_set = Primitive(
    "freeze_set",
    lambda keys, _: replace(_container(keys), label=contents.FROZEN),
    lambda _, items: frozenset(items),
    reads=True,
    result=Result.OPERANDS,
)

dict_get = _getter("dict_get", _value, dict.__getitem__)
dict_has = _reader("dict_has", lambda *_: BOOL, operator.contains)
# These read their keys, which may be instances.
dict_set = _writer("dict_set", _set, reads=True, stores_item=True)
dict_remove = _writer("dict_remove", _remove, raises=True, reads=True)
# dict_compact(dict): comes between a removal and `dict_entry`, which may else take the removal for
# a change during iteration.
dict_compact = Primitive("dict_compact", lambda _: NONE, lambda _: None, raises=True, reads=True)
# dict_entry(dict or set, position): a key and its value, in the order of iteration.
dict_entry = _getter("dict_entry", _item, _entry)
# is_in_added_order(set): false. Saved graphs ask it before they work out a set's order themselves.
is_in_added_order = Primitive("is_in_added_order", lambda _: BOOL, lambda _: False)
# set_pop(set): the entry of the key that it removes.
set_pop = _reader("set_pop", _item, lambda keys: (keys.pop(),), raises=True, writes=True)

# field_get(instance, name): UNBOUND if the attribute has not been set.
field_get = _getter("field_get", _field, fields.read_field, raises=False)
field_set = _writer("field_set", fields.write_field, stores_item=True)

# link(container, type): a new instance or cell, under a type that hides its contents.
link = Primitive("link", _wanted, _itself, raises=True, keeps=True, result=Result.OPERANDS)
# follow(link, type): the same, under the type that shows them. As it counts as raising, it stays
# behind the test that says that there is a link.
follow = Primitive("follow", _wanted, _itself, raises=True, result=Result.OPERANDS)

# characters(constant string): its code points.
characters = Primitive(
    "characters",
    lambda text: Array(DTYPES["u32"], (len(known_value(text)),), (0,), writeable=False),
    lambda text: records.fields(text)[0],
)
