"""The user's classes: plain ones, dataclasses, named tuples and enums."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import types
from typing import Any

from anfjit.ir import classes, prim
from anfjit.ir.abstract import UNBOUND, Abstract, Array, Const, Container, Tuple, members_of
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.lattice import join_all
from anfjit.ir.models import Model
from anfjit.ir.values import is_known, known_value
from anfjit.passes import intrinsics
from anfjit.passes.library.arrays.attributes import set_part
from anfjit.passes.library.meta import S, class_of, name_of
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse.source import is_library
from anfjit.passes.resolve.symbols import MISSING, Symbol

Keywords = dict[str, Node]


def users_class(abstract: Abstract) -> type | None:
    match abstract:
        case (
            Container(kind="instance")
            | Tuple(kind="tuple", label=type())
            | Const(value=enum.Enum() | Model())
        ):
            return class_of(abstract)
    return None


def construct(s: S, cls: type, positional: list[Node], keywords: Keywords) -> Node | None:
    if issubclass(cls, enum.Enum) and len(positional) == 1 and not keywords:
        return s.call(_member_with_value, cls, positional[0])
    if classes.is_named_tuple(cls):
        return s.record("tuple", cls, *s.bind(cls, positional, keywords).values())
    names = classes.declared_fields(cls)
    if names is None or inspect.isabstract(cls):
        return None
    instance = s.new_container("instance", classes.Fields(cls, names))
    initialize = s.bindings.member(cls, "__init__")
    if classes.is_generated(initialize):
        _initialize_dataclass(s, cls, instance, s.bind(cls, positional, keywords))
    elif initialize is not object.__init__:
        s.call(initialize, instance, *positional, **keywords)
    elif positional or keywords:
        raise AlwaysRaises(TypeError(f"{cls.__name__}() takes no arguments"))
    return instance


def _member_with_value(cls: Any, value: Any) -> Any:
    for member in cls:
        if member.value == value:
            return member
    raise ValueError("the value is not that of a member of the enum")


def _initialize_dataclass(s: S, cls: type, instance: Node, given: Keywords) -> None:
    factory = getattr(dataclasses, "_HAS_DEFAULT_FACTORY", None)
    for field in dataclasses.fields(cls):
        value = given.pop(field.name, None)
        source = getattr(getattr(value, "value", None), "read", None)
        if field.default_factory is not dataclasses.MISSING and (
            value is None or (source is not None and source() is factory)
        ):
            value = s.call(field.default_factory)
        if value is not None:
            s.call(prim.field_set, instance, field.name, value)
    if hasattr(cls, "__post_init__"):
        s.call(s.call(getattr, instance, "__post_init__"), *given.values())


def bound(s: S, cls: type, name: str, member: Any, receiver: Node | None) -> Node:
    """A member of a class, as seen through an instance or through the class itself."""
    if isinstance(member, staticmethod):
        return ValueNode(member.__func__)
    if isinstance(member, classmethod):
        return s.record("partial", None, member.__func__, cls)
    if isinstance(member, types.FunctionType) and receiver is not None:
        return s.record("partial", None, member, receiver)
    if isinstance(member, property) and receiver is not None:
        return s.call(member.fget, receiver)
    if hasattr(type(member), "__get__") and not isinstance(member, types.FunctionType):
        if getattr(member, "__wrapped__", None) is None or not callable(member):
            raise CompileError(f"cannot compile the attribute `{cls.__name__}.{name}`")
        return s.record("partial", None, member, receiver) if receiver else ValueNode(member)
    return s.outside(ValueNode(s.bindings.value(Symbol(name, cls))))


def attribute(s: S, owner: Node, cls: type, name: str) -> Node:
    kind, member = owner.type, s.bindings.member(cls, name)

    def from_class() -> Node:
        if name == "__class__":
            return ValueNode(cls)
        if member is MISSING or isinstance(member, types.MemberDescriptorType):
            s.fail(AttributeError(f"'{cls.__name__}' object has no attribute '{name}'"))
        return bound(s, cls, name, member, owner)

    if isinstance(kind, Tuple):
        if name in cls._fields:  # type: ignore[attr-defined]
            return s.item(owner, cls._fields.index(name))  # type: ignore[attr-defined]
        if name in _NAMED_TUPLE_METHODS or isinstance(member, types.MethodDescriptorType):
            return s.record("partial", None, _NAMED_TUPLE_METHODS.get(name, member), owner)
    if issubclass(cls, enum.Enum) and (
        name in ("name", "value") or name in vars(known_value(kind))
    ):
        return s.fold(getattr, owner, ValueNode(name))
    if not isinstance(kind, Container) or name not in kind.label.names:
        return from_class()
    value, unset = s.emit(prim.field_get, owner, name), Const(UNBOUND)
    others = [member for member in members_of(value.type) if member != unset]
    if len(others) == len(members_of(value.type)):
        return value
    if not others:
        return from_class()
    test = s.emit(prim.is_member, value, unset)
    return s.branch(test, from_class, lambda: s.emit(prim.narrow, value, join_all(others)))


def has_attribute(s: S, owner: Node, cls: type, name: str) -> Node:
    member = s.bindings.member(cls, name)
    in_class = member is not MISSING and not isinstance(member, types.MemberDescriptorType)
    if in_class or not isinstance(owner.type, Container) or name not in owner.type.label.names:
        return ValueNode(
            in_class or (isinstance(owner.type, Const) and hasattr(owner.type.value, name))
        )
    unset = s.emit(prim.is_member, s.emit(prim.field_get, owner, name), Const(UNBOUND))
    return s.emit(prim.not_, unset)


def set_attribute(s: S, owner: Node, attribute: Node, value: Node) -> Node:
    kind, cls = owner.type, users_class(owner.type)
    if isinstance(kind, Array) and attribute.type in (Const("real"), Const("imag")):
        return s.call(set_part, owner, attribute, value)
    if cls is None or isinstance(kind, Const) or not is_known(attribute.type):
        raise CompileError(f"cannot compile an assignment to an attribute of {name_of(kind)}")
    name = known_value(attribute.type)
    member = s.bindings.member(cls, name)
    if classes.is_frozen(cls):
        s.fail(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
    if isinstance(member, property) and member.fset is not None:
        return s.call(member.fset, owner, value)
    if isinstance(member, property) or not isinstance(kind, Container):
        s.fail(AttributeError(f"can't set attribute '{name}'"))
    if name not in kind.label.names or hasattr(type(member), "__set__") != isinstance(
        member, types.MemberDescriptorType
    ):
        raise CompileError(f"cannot compile a new attribute `{name}` of `{cls.__name__}`")
    return s.call(prim.field_set, owner, name, value)


def special(s: S, owner: Node, name: str) -> Any:
    """The user's own special method, such as `__add__`, if the class has one."""
    cls = users_class(owner.type)
    member = MISSING if cls is None else s.bindings.member(cls, name)
    if classes.is_generated(member) or getattr(member, "__module__", None) == "dataclasses":
        return _GENERATED.get(name)
    is_own = isinstance(member, types.FunctionType) and (
        is_library(member) or not classes.is_foreign(member)
    )
    return member if is_own else None


@macro()
def _compared_fields(s: S, instance: Node) -> Node:
    names = [f.name for f in dataclasses.fields(class_of(instance.type)) if f.compare]
    return s.pack(*(s.call(getattr, instance, name) for name in names))


def _by_fields(compare: Any) -> Any:
    def method(a: Any, b: Any) -> Any:
        if type(a) is not type(b):
            return NotImplemented
        return compare(_compared_fields(a), _compared_fields(b))

    return method


_GENERATED = {
    "__eq__": _by_fields(prim.equal),
    "__lt__": _by_fields(prim.less),
    "__le__": _by_fields(prim.less_equal),
    "__gt__": _by_fields(prim.greater),
    "__ge__": _by_fields(prim.greater_equal),
}


@macro(dataclasses.replace, keeps_unions=True)
def _replace(s: S, original: Node, /, **changes: Node) -> Node:
    cls = users_class(original.type)
    if cls is None or not (dataclasses.is_dataclass(cls) or classes.is_named_tuple(cls)):
        raise CompileError(f"cannot compile `replace` on {name_of(original.type)}")
    names = getattr(cls, "_fields", None) or [f.name for f in dataclasses.fields(cls) if f.init]
    if changes.keys() - set(names):
        raise CompileError("cannot compile `replace` with a name that is not a field")
    kept = {name: s.call(getattr, original, name) for name in names if name not in changes}
    return s.call(cls, **kept, **changes)


def _as_dict(record: Any) -> Any:
    return dict(zip(record._fields, record, strict=False))


_NAMED_TUPLE_METHODS = {"_replace": _replace, "_asdict": _as_dict}


@macro(intrinsics.parent)
def _super(s: S, cls: Node, instance: Node) -> Node:
    return s.record("super", known_value(cls.type), instance)


def inherited(s: S, proxy: Node, name: str) -> Node:
    assert isinstance(proxy.type, Tuple)
    instance = s.item(proxy, 0)
    cls = class_of(instance.type)
    for base in cls.__mro__[cls.__mro__.index(proxy.type.label) + 1 :]:
        if name in vars(base):
            member = s.bindings.member(base, name)
            return (
                ValueNode(_nothing)
                if member is object.__init__
                else bound(s, cls, name, member, instance)
            )
    raise AlwaysRaises(AttributeError(f"'super' object has no attribute '{name}'"))


def _nothing() -> None:
    return None


@expands(intrinsics.match_argument)
def _match_argument(subject: Any, cls: Any, position: int) -> Any:
    return (
        getattr(subject, cls.__match_args__[position])
        if hasattr(cls, "__match_args__")
        else subject
    )
