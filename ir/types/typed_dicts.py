"""Typed dicts: those with constant string keys, and a type for each key.

One is held as an instance is, with its keys for fields. All of them are always there, and in order.
A program that needs more of a dict gets a *plain* one, whose values share a type.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TypeGuard

from anfjit.ir.errors import CompileError
from anfjit.ir.types.abstract import OBJECT, STR, Abstract, Const, Container, Tuple, Union
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family, join_all

Keys = tuple[str, ...]

MAX_KEYS = 256
MAX_KEY_SETS = 4  # among the typed dicts of one list or dict
MAX_PLAIN_VALUES = 32  # with more numbers or strings than this, a dict is taken for data


class NeedsPlainDicts(Exception):
    """The typed dicts with these keys will not do, so inference starts over."""

    def __init__(self, *keys: Keys) -> None:
        self.keys = keys


def is_typed_dict(abstract: Abstract) -> TypeGuard[Container]:
    return (
        isinstance(abstract, Container)
        and abstract.kind == Kind.INSTANCE
        and abstract.label.cls is dict
    )


def is_mixed(typed: Container) -> bool:
    """Whether a plain dict would have to hold a union."""
    items = typed.item.items if isinstance(typed.item, Tuple) else ()
    return len(set(map(family, items))) > 1 and not _is_table_of_tables(typed)


def _is_table_of_tables(typed: Container) -> bool:
    """Whether its values are dicts that differ in little but their keys, as in a graph."""
    assert isinstance(typed.item, Tuple)
    items = typed.item.items
    if len(set(map(family, filter(is_typed_dict, items)))) <= MAX_KEY_SETS:
        return False
    values = (own.item for own in items if is_typed_dict(own) and isinstance(own.item, Tuple))
    return len({family(value) for row in values for value in row.items}) == 1


def as_plain(typed: Container, deep: bool = False) -> Abstract:
    """The type of a dict from Python if its keys are data; if `deep`, those of its values too."""
    assert isinstance(typed.item, Tuple)
    deep = deep or _is_table_of_tables(typed)
    try:
        held = join_all(_as_data(item, deep, is_item=True) for item in typed.item.items)
    except CompileError:
        return OBJECT
    return Container(Kind.DICT, Tuple((STR, held)), typed.sites)


def without_typed_dicts(abstract: Abstract) -> Abstract:
    return _as_data(abstract, deep=True, is_item=False)


def _as_data(abstract: Abstract, deep: bool, is_item: bool) -> Abstract:
    match abstract:
        case Const(value=value) if is_item and type(value) is str:
            return STR
        case Tuple(items=items):
            return replace(abstract, items=tuple(_as_data(x, deep, is_item) for x in items))
        case Union(members=members):
            return join_all(_as_data(member, deep, is_item) for member in members)
        case Container() if deep and is_typed_dict(abstract):
            return as_plain(abstract, deep)
        case Container(item=item):
            return replace(abstract, item=_as_data(item, deep, is_item))
    return abstract
