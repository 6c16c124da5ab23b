"""The attributes and special methods of the user's classes: plain ones, records and enums."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import operator
import types
from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types import classes
from anfjit.ir.types.abstract import (
    NONE,
    UNBOUND,
    Abstract,
    Array,
    Const,
    Container,
    Tuple,
    members_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import join_all
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.models import Model
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.ir.types.values import CACHE_WRAPPER, is_known, known_value
from anfjit.passes.library.meta import S, class_of, name_of
from anfjit.passes.library.numpy.attributes import set_part
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.source import is_library
from anfjit.passes.resolve.symbols import MISSING, Symbol

_BUILT_IN_ATTRIBUTES = (types.GetSetDescriptorType, types.MemberDescriptorType)
_TUPLE_FIELD = type(vars(collections.namedtuple("Sample", "field"))["field"])
_ENUM_PROPERTIES = {name: vars(enum.Enum)[name] for name in ("name", "value")}
# `total_ordering` and `collections.abc` derive these from the user's methods, as we do.
_DERIVED = ("__lt__", "__le__", "__gt__", "__ge__", "__contains__", "__iter__", "__reversed__")


def users_class(abstract: Abstract) -> type | None:
    match abstract:
        case (
            Container(kind=Kind.INSTANCE)
            | Tuple(kind=Kind.TUPLE, label=type())
            | Const(value=enum.Enum() | Model())
        ) if not is_typed_dict(abstract):
            return class_of(abstract)
    return None


def class_now(s: S, value: Node) -> type:
    kind = value.type
    is_cell = isinstance(kind, Const) and isinstance(kind.value, Model)
    return s.bindings.class_of(known_value(kind)) if is_cell else class_of(kind)


def check_hook(s: S, cls: type, name: str) -> Any:
    """The class had none of the user's when it was found plain, but may have been given one."""
    hook = s.bindings.member(cls, name)
    is_usual = isinstance(hook, types.WrapperDescriptorType) or classes.is_generated(hook)
    if not is_usual:
        raise CompileError(f"cannot compile `{cls.__name__}`, which has a `{name}`")
    return hook


def is_users_descriptor(s: S, member: Any) -> bool:
    get = s.bindings.descriptor_methods(member)[0]
    return isinstance(get, types.FunctionType) and not is_foreign(get)


def is_data_descriptor(s: S, member: Any) -> bool:
    """Such a one comes before the instance's own attribute. A slot is itself the attribute."""
    get, *writers = s.bindings.descriptor_methods(member)
    is_slot = isinstance(member, types.MemberDescriptorType)
    return get is not MISSING and writers != [MISSING, MISSING] and not is_slot


def bound(s: S, cls: type, name: str, member: Any, receiver: Node | None) -> Node:
    """A member of a class, as seen through an instance or through the class itself."""
    get = s.bindings.descriptor_methods(member)[0]
    if get is MISSING or is_users_descriptor(s, member):
        if s.bindings.member(cls, name) is not member:
            raise CompileError(f"cannot compile `super().{name}`, which is not a method")
        own = s.outside(ValueNode(s.bindings.value(Symbol(name, cls))))
        return own if get is MISSING else s.call(get, own, receiver, cls)
    if isinstance(member, staticmethod):
        return ValueNode(member.__func__)
    if isinstance(member, classmethod) and callable(member.__func__):
        return s.record(Kind.PARTIAL, None, member.__func__, cls)
    if isinstance(member, types.FunctionType | Wrapper | CACHE_WRAPPER):
        return s.record(Kind.PARTIAL, None, member, receiver) if receiver else ValueNode(member)
    if isinstance(member, property) and receiver is not None and member.fget is not None:
        return s.call(member.fget, receiver)
    if type(member) is functools.cached_property and receiver is not None:
        function, key = (s.bindings.attribute(member, part) for part in ("func", "attrname"))
        if key == name and s.bindings.member(cls, name) is member:
            return s.call(_compute_once, receiver, name, function)
    raise CompileError(f"cannot compile the attribute `{cls.__name__}.{name}`")


def _compute_once(instance: Any, name: str, function: Any) -> Any:
    attributes = instance.__dict__
    value = attributes[name] = function(instance)
    return value


def is_computed(s: S, owner: Node, name: str) -> bool:
    """Whether reading an attribute may run the user's code, which then decides if it exists."""
    if (cls := users_class(owner.type)) is None:
        return False
    member = s.bindings.member(cls, name)
    if isinstance(member, property) and (member.fget is None or not is_foreign(member.fget)):
        return True
    is_lazy = isinstance(member, functools.cached_property) or is_users_descriptor(s, member)
    return is_lazy or (member is MISSING and _fallback_hook(s, cls) is not None)


def attribute_or(owner: Any, name: str, default: Any) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        return default


def finds_attribute(owner: Any, name: str) -> bool:
    try:
        getattr(owner, name)
    except AttributeError:
        return False
    return True


def _fallback_hook(s: S, cls: type) -> Any:
    hook = s.bindings.member(cls, "__getattr__")
    return None if hook is MISSING or is_foreign(hook) else hook


def _get_or_hook(owner: Any, name: str, hook: Any) -> Any:
    try:
        return _from_class(owner, name)
    except AttributeError:
        return hook(owner, name)


@macro()
def _from_class(s: S, owner: Node, attribute: Node) -> Node:
    cls, name = class_of(owner.type), known_value(attribute.type)
    return bound(s, cls, name, s.bindings.member(cls, name), owner)


def attribute(s: S, owner: Node, cls: type, name: str) -> Node:
    kind, member = owner.type, s.bindings.member(cls, name)
    check_hook(s, cls, "__getattribute__")

    def from_class() -> Node:
        is_absent = member is MISSING or isinstance(member, types.MemberDescriptorType)
        hook = _fallback_hook(s, cls) if is_absent or is_computed(s, owner, name) else None
        if hook is not None:
            return (
                s.call(hook, owner, name) if is_absent else s.call(_get_or_hook, owner, name, hook)
            )
        if is_absent:
            s.fail(AttributeError(f"'{cls.__name__}' object has no attribute '{name}'"))
        return bound(s, cls, name, member, owner)

    if isinstance(member, types.GetSetDescriptorType) and name == "__class__":
        return ValueNode(cls)
    if isinstance(kind, Tuple):
        if type(member) is _TUPLE_FIELD:
            return s.item(owner, member.__reduce__()[1][0])
        if name in _NAMED_TUPLE_METHODS or isinstance(member, types.MethodDescriptorType):
            return s.record(Kind.PARTIAL, None, _NAMED_TUPLE_METHODS.get(name, member), owner)
    if isinstance(kind, Const) and isinstance(kind.value, enum.Enum):
        if (own := _of_enum_member(s, kind.value, name, member)) is not None:
            return own
    if not isinstance(kind, Container):
        return from_class()
    if name == "__dict__" and isinstance(member, _BUILT_IN_ATTRIBUTES):
        return s.record(Kind.ATTRIBUTES, None, owner)
    return from_class() if is_data_descriptor(s, member) else own_field(s, owner, name, from_class)


def _of_enum_member(s: S, value: enum.Enum, name: str, member: Any) -> Node | None:
    if member is _ENUM_PROPERTIES.get(name):
        name = f"_{name}_"
    elif is_data_descriptor(s, member):
        return None
    symbol = Symbol(name, value)
    is_fixed = type(symbol.read()) in (bytes, frozenset)
    own = s.bindings.constant(symbol) if is_fixed else s.bindings.value(symbol)
    return None if own is MISSING else s.outside(ValueNode(own))


def own_field(s: S, owner: Node, name: str, otherwise: Callable[[], Node]) -> Node:
    """The instance's raw attribute or slot, if it is set."""
    assert isinstance(owner.type, Container)
    if name not in owner.type.label.names:
        s.follow(owner)  # a linked instance is checked there, also for what it lacks
        return otherwise()
    value, unset = s.emit(prim.field_get, owner, name), Const(UNBOUND)
    others = [member for member in members_of(value.type) if member != unset]
    if len(others) == len(members_of(value.type)):
        return value
    if not others:
        return otherwise()
    test = s.emit(prim.is_member, value, unset)
    return s.branch(test, otherwise, lambda: s.emit(prim.narrow, value, join_all(others)))


def has_attribute(s: S, owner: Node, cls: type, name: str) -> Node:
    member = s.bindings.member(cls, name)
    check_hook(s, cls, "__getattribute__")
    if isinstance(owner.type, Const):
        return ValueNode(s.bindings.has_attribute(owner.type.value, name))
    in_class = member is not MISSING and not isinstance(member, types.MemberDescriptorType)
    is_table = name == "__dict__" and member is not MISSING
    return ValueNode(True) if in_class or is_table else _has_field(s, owner, name)


def _has_field(s: S, owner: Node, name: str) -> Node:
    if not isinstance(owner.type, Container) or name not in owner.type.label.names:
        s.follow(owner)
        return ValueNode(False)
    unset = s.emit(prim.is_member, s.emit(prim.field_get, owner, name), Const(UNBOUND))
    return s.emit(prim.not_, unset)


def set_attribute(s: S, owner: Node, attribute: Node, value: Node) -> Node:
    kind, cls = owner.type, users_class(owner.type)
    if isinstance(kind, Array) and attribute.type in (Const("real"), Const("imag")):
        return s.call(set_part, owner, attribute, value)
    if isinstance(kind, Array) and attribute.type == Const("shape"):
        raise CompileError(
            "cannot compile an assignment to the shape of an array that may be known elsewhere",
            hint="write `a = a.reshape(...)`",
        )
    if kind == NONE and is_known(attribute.type):
        name = known_value(attribute.type)
        s.fail(AttributeError(f"'NoneType' object has no attribute '{name}'"))
    if cls is None or isinstance(kind, Const) or not is_known(attribute.type):
        raise CompileError(f"cannot compile an assignment to an attribute of {name_of(kind)}")
    name = known_value(attribute.type)
    if classes.is_generated(check_hook(s, cls, "__setattr__")):
        # A frozen dataclass lets a subclass add attributes.
        fields = s.bindings.dataclass_fields(cls, "__setattr__") or ()
        if s.bindings.definer(cls, "__setattr__") is cls or name in [f.name for f in fields]:
            s.fail(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
    return store(s, owner, cls, name, value)


def store(s: S, owner: Node, cls: type, name: str, value: Node) -> Node:
    """What `object.__setattr__` does."""
    member = s.bindings.member(cls, name)
    _, put, delete = s.bindings.descriptor_methods(member)
    if isinstance(put, types.FunctionType) and not is_foreign(put):
        s.call(put, s.outside(ValueNode(s.bindings.value(Symbol(name, cls)))), owner, value)
        return ValueNode(None)
    if isinstance(member, property) and member.fset is not None:
        return s.call(member.fset, owner, value)
    if isinstance(member, property) or not isinstance(owner.type, Container):
        s.fail(AttributeError(f"can't set attribute '{name}'"))
    if (put, delete) != (MISSING, MISSING) and not isinstance(member, types.MemberDescriptorType):
        raise CompileError(f"cannot compile an assignment to `{cls.__name__}.{name}`")
    if member is MISSING and s.bindings.member(cls, "__dict__") is MISSING:
        s.fail(AttributeError(f"'{cls.__name__}' object has no attribute '{name}'"))
    return _set_field(s, owner, name, value)


def _set_field(s: S, owner: Node, name: str, value: Node) -> Node:
    assert isinstance(owner.type, Container)
    if name not in owner.type.label.names:
        raise classes.NeedsField(owner.type.label.cls, name)
    return s.call(prim.field_set, owner, name, value)


def use_attributes(s: S, function: Any, table: Node, key: Node, *rest: Node) -> Node:
    """An operation on `instance.__dict__`, whose key must be a constant."""
    if function is getattr and key.type == Const("get"):
        return s.record(Kind.PARTIAL, None, _get_own, table)
    name, owner = known_value(key.type) if is_known(key.type) else None, s.item(table, 0)
    if type(name) is str:
        member = s.bindings.member(class_of(owner.type), name)
        if not isinstance(member, types.MemberDescriptorType):
            if function is operator.getitem:
                return own_field(s, owner, name, lambda: s.fail(KeyError(name)))
            if function is operator.setitem:
                return _set_field(s, owner, name, *rest)
            if function is operator.contains:
                return _has_field(s, owner, name)
    raise CompileError("cannot compile this use of `__dict__`; only a constant key compiles")


def _get_own(attributes: Any, name: str, default: Any = None, /) -> Any:
    return attributes[name] if name in attributes else default  # noqa: SIM401


def special(s: S, owner: Node, name: str) -> Any:
    """The user's own special method, such as `__add__`, if the class has one."""
    cls = users_class(owner.type)
    member = MISSING if cls is None else s.bindings.member(cls, name)
    if classes.is_generated(member) or getattr(member, "__module__", None) == "dataclasses":
        return _GENERATED.get(name)
    if isinstance(member, types.FunctionType) and (is_library(member) or not is_foreign(member)):
        return member
    if cls is not None and classes.is_sparse(cls) and isinstance(member, types.FunctionType):
        return member
    is_default = member is MISSING or member is s.bindings.builtin_member(object, name)
    if isinstance(owner.type, Container) and not is_default and name not in _DERIVED:
        raise CompileError(
            f"cannot compile `{owner.type.label}.{name}`, which is not a function of yours"
        )
    return None


@macro()
def _compared_fields(s: S, instance: Node, method: Node) -> Node:
    fields = s.bindings.dataclass_fields(class_of(instance.type), known_value(method.type)) or ()
    return s.pack(*(s.call(getattr, instance, field.name) for field in fields if field.compare))


def _by_fields(name: str, compare: Any) -> Any:
    def method(a: Any, b: Any) -> Any:
        if type(a) is not type(b):
            return NotImplemented
        return compare(_compared_fields(a, name), _compared_fields(b, name))

    return method


_GENERATED = {
    name: _by_fields(name, compare)
    for name, compare in {
        "__eq__": prim.equal,
        "__lt__": prim.less,
        "__le__": prim.less_equal,
        "__gt__": prim.greater,
        "__ge__": prim.greater_equal,
    }.items()
}


@macro(dataclasses.replace, keeps_unions=True)
def _replace(s: S, original: Node, /, **changes: Node) -> Node:
    cls = users_class(original.type)
    fields = None if cls is None else s.bindings.dataclass_fields(cls)
    if cls is None or (fields is None and not classes.is_named_tuple(cls)):
        raise CompileError(f"cannot compile `replace` on {name_of(original.type)}")
    names = (
        s.bindings.member(cls, "_fields") if fields is None else [f.name for f in fields if f.init]
    )
    if changes.keys() - set(names):
        raise CompileError("cannot compile `replace` with a name that is not a field")
    kept = {name: s.call(getattr, original, name) for name in names if name not in changes}
    return s.call(cls, **kept, **changes)


def _as_dict(record: Any) -> Any:
    return dict(zip(record._fields, record, strict=False))


_NAMED_TUPLE_METHODS = {"_replace": _replace, "_asdict": _as_dict}


@macro(intrinsics.parent)
def _super(s: S, cls: Node, instance: Node) -> Node:
    start = known_value(cls.type) if is_known(cls.type) else None
    if not isinstance(start, type) or users_class(instance.type) is None:
        raise CompileError(f"cannot compile `super` on {name_of(instance.type)}")
    if start not in s.bindings.attribute(class_now(s, instance), "__mro__"):
        s.fail(TypeError("super(type, obj): obj must be an instance or subtype of type"))
    return s.record(Kind.SUPER, start, instance)


def inherited(s: S, proxy: Node, name: str) -> Node:
    assert isinstance(proxy.type, Tuple)
    instance = s.item(proxy, 0)
    cls = class_now(s, instance)
    if (base := s.bindings.definer(cls, name, after=proxy.type.label)) is None:
        raise AlwaysRaises(AttributeError(f"'super' object has no attribute '{name}'"))
    member = s.bindings.member(base, name)
    if member is object.__init__:
        return ValueNode(_nothing)
    is_data = s.bindings.descriptor_methods(member)[0] is MISSING
    return bound(s, base if is_data else cls, name, member, instance)


def _nothing() -> None:
    return None


@expands(intrinsics.match_argument)
def _match_argument(subject: Any, cls: Any, position: int) -> Any:
    return (
        getattr(subject, cls.__match_args__[position])
        if hasattr(cls, "__match_args__")
        else subject
    )
