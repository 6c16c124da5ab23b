"""Subscripts: `x[key]`, `x[key] = value` and `del x[key]`."""

from __future__ import annotations

import operator
from typing import Any

from anfjit.ir.abstract import NONE, Array, Const, Container, Tuple, scalar_of
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.views import is_slice
from anfjit.ir.values import is_known, known_value
from anfjit.passes.library.arrays import indexing
from anfjit.passes.library.language import containers
from anfjit.passes.library.meta import (
    S,
    class_of,
    kind,
    kind_of,
    name_of,
    unsupported,
)
from anfjit.passes.library.registry import macro


@macro(operator.getitem, keeps_unions=True)
def _getitem(s: S, owner: Node, key: Node) -> Node:
    from anfjit.passes.specialize.unions import split, split_all

    # The items of a tuple stay as they are; only the key's types decide what happens.
    return split(s, owner, lambda x: split_all(s, [key], lambda k: _get(s, x, k[0]), deep=True))


def _get(s: S, owner: Node, key: Node) -> Node:
    match owner.type:
        case Array():
            return indexing.get_item(s, owner, owner.type, key)
        case Container(kind=name):
            return s.call(
                containers.dict_item if name == "dict" else containers.list_item, owner, key
            )
        case Tuple(kind="tuple"):
            if is_slice(key.type) and not is_known(key.type):
                raise CompileError("cannot compile a slice of a tuple with unknown bounds")
            return containers.tuple_item(s, owner, key)  # type: ignore[no-any-return]
        case Tuple(kind="range"):
            return s.call(containers.range_item, owner, key)
        case Const(value=str() as text) if is_known(key.type):
            try:
                return ValueNode(text[known_value(key.type)])
            except (IndexError, TypeError) as error:
                raise AlwaysRaises(error.with_traceback(None)) from None
    scalar = scalar_of(owner.type)
    if owner.type == NONE or (scalar is not None and scalar.python):
        name = class_of(owner.type).__name__
        raise AlwaysRaises(TypeError(f"'{name}' object is not subscriptable"))
    raise CompileError(f"cannot compile a subscript of {name_of(owner.type)}")


@macro(operator.setitem, keeps_unions=True)
def _setitem(s: S, owner: Node, key: Node, value: Node) -> Node:
    from anfjit.passes.specialize.unions import split, split_all

    def assign(target: Node, place: Node) -> Node:
        if isinstance(target.type, Container):
            is_dict = target.type.kind == "dict"
            setter = containers.set_dict_item if is_dict else containers.set_list_item
            return s.call(setter, target, place, value)
        return split_all(s, [value], lambda v: _set(s, target, place, v[0]), deep=True)

    return split(s, owner, lambda x: split_all(s, [key], lambda k: assign(x, k[0]), deep=True))


def _set(s: S, owner: Node, key: Node, value: Node) -> Node:
    array = owner.type
    if not isinstance(array, Array):
        if kind_of(array) in ("tuple", "none", "number", "range"):
            name = class_of(array).__name__
            raise AlwaysRaises(TypeError(f"'{name}' object does not support item assignment"))
        raise CompileError(f"cannot compile an assignment to an item of {name_of(array)}")
    return indexing.set_item(s, owner, array, key, value)


@macro(operator.delitem)
def _delitem(s: S, owner: Node, key: Node) -> Node:
    return s.call(_delete, owner, key)


def _delete(owner: Any, key: Any) -> None:
    if kind(owner) != "list" or kind(key) != "number":
        unsupported("`del` on {}", owner)
    owner.pop(key)
