"""Calls of the user's classes: plain ones, dataclasses, named tuples and enums."""

from __future__ import annotations

import dataclasses
import enum
import types
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, LeavesNativeRange
from anfjit.ir.graph import Node
from anfjit.ir.types import classes
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S
from anfjit.passes.library.python.instances import check_hook, store
from anfjit.passes.resolve.arguments import default_node

Keywords = dict[str, Node]

_NO_OTHER_VALUES = vars(enum.Enum)["_missing_"]
_FROM_FACTORY = vars(dataclasses)["_HAS_DEFAULT_FACTORY"]


def construct(s: S, cls: type, positional: list[Node], keywords: Keywords) -> Node | None:
    if s.bindings.runs_users_code(cls, ("__call__",)):
        return None
    if isinstance(cls, enum.EnumType) and len(positional) == 1 and not keywords:
        is_closed = s.bindings.member(cls, "_missing_") is _NO_OTHER_VALUES
        return s.call(_member_with_value, cls, positional[0], is_closed)
    if classes.is_named_tuple(cls):
        return _construct_named_tuple(s, cls, positional, keywords)
    if not s.bindings.is_plain(cls) or (cls is types.SimpleNamespace and positional):
        return None
    is_namespace = cls is types.SimpleNamespace
    names = tuple(keywords) if is_namespace else classes.declared_fields(cls) or ()
    instance = s.new_container(Kind.INSTANCE, classes.Fields(cls, s.field_names(cls, names)))
    initialize = s.bindings.member(cls, "__init__")
    if is_namespace:
        for name, value in keywords.items():
            s.call(prim.field_set, instance, name, value)
    elif classes.is_generated(initialize):
        _initialize_dataclass(s, cls, instance, s.bind(cls, positional, keywords))
    elif initialize is not object.__init__:
        s.call(_check_none, s.call(initialize, instance, *positional, **keywords))
    elif positional or keywords:
        raise AlwaysRaises(TypeError(f"{cls.__name__}() takes no arguments"))
    return instance


def _check_none(result: Any) -> None:
    if result is not None:
        raise TypeError("__init__() should return None")


def _construct_named_tuple(
    s: S, cls: type, positional: list[Node], keywords: Keywords
) -> Node | None:
    new, initialize = (s.bindings.member(cls, name) for name in ("__new__", "__init__"))
    if initialize is not object.__init__ or not classes.is_generated(new.__func__):
        return None
    return s.record(Kind.TUPLE, cls, *s.bind(cls, positional, keywords).values())


def _member_with_value(cls: Any, value: Any, is_closed: bool) -> Any:
    for member in cls:
        if member is value or member.value == value:
            return member
    if not is_closed:
        raise LeavesNativeRange("the value is no member's, so the enum's `_missing_` must run")
    raise ValueError("the value is not that of a member of the enum")


def _initialize_dataclass(s: S, cls: type, instance: Node, given: Keywords) -> None:
    code = s.bindings.member(cls, "__init__").__code__
    check_hook(s, cls, "__setattr__")
    for field in s.bindings.dataclass_fields(cls, "__init__") or ():
        value = given.pop(field.name, None)
        source = getattr(getattr(value, "value", None), "read", None)
        if field.default_factory is not dataclasses.MISSING and (
            value is None or (source is not None and source() is _FROM_FACTORY)
        ):
            value = s.call(field.default_factory)
        elif value is None and field.name in (*code.co_names, *code.co_consts):
            value = s.outside(default_node(field.default))
        if value is not None:
            store(s, instance, cls, field.name, value)
    if "__post_init__" in code.co_names:
        s.call(s.call(getattr, instance, "__post_init__"), *given.values())
