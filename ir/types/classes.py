"""The user's classes whose instances compiled code can hold."""

from __future__ import annotations

import abc
import dataclasses
import dis
import functools
import types
from collections.abc import Iterator
from typing import Any

from anfjit.ir.types.models import Model
from anfjit.ir.types.origins import is_foreign

_HOOKS = ("__new__", "__del__", "__getattribute__", "__setattr__", "__delattr__")
_HEAP_TYPE = 1 << 9
_SPARSE = ("csr_array", "csc_array", "csr_matrix", "csc_matrix")
SPARSE_FIELDS = ("_shape", "maxprint", "indptr", "indices", "data")


@dataclasses.dataclass(frozen=True)
class Fields:
    """The label of an instance's type: its class, and every attribute that it may have."""

    cls: type
    names: tuple[str, ...]

    def __repr__(self) -> str:
        return self.cls.__name__


class NeedsField(Exception):
    """The program gives instances an attribute that their class does not, so inference restarts."""

    def __init__(self, cls: type, name: str) -> None:
        self.cls, self.name = cls, name


def is_named_tuple(cls: type) -> bool:
    """One that `NamedTuple` or `namedtuple` made, with a tuple's own operators."""
    extras = {name for name in vars(cls) if name in vars(tuple) and name.startswith("__")}
    usual = {"__new__", "__repr__", "__doc__", "__getnewargs__"}
    return cls.__bases__ == (tuple,) and hasattr(cls, "_fields") and extras <= usual


def is_sparse(cls: type) -> bool:
    """Whether it is one of SciPy's CSR and CSC classes, whose methods the library has rules for."""
    return cls.__name__ in _SPARSE and cls.__module__.startswith("scipy.sparse.")


def is_frozen(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[attr-defined]


def is_generated(function: Any) -> bool:
    """By `dataclass` or `namedtuple`, which leave no source."""
    if not isinstance(function, types.FunctionType) or function.__code__.co_filename != "<string>":
        return False
    return "__create_fn__" in function.__code__.co_qualname or "_tuple_new" in function.__globals__


def is_hashed_by_fields(label: Fields) -> bool:
    """Whether instances are frozen, and equal just if all that they hold is."""
    cls = label.cls
    own = (vars(cls).get(name) for name in ("__eq__", "__hash__"))
    if not (is_frozen(cls) and all(map(is_generated, own))):
        return False
    return {field.name for field in dataclasses.fields(cls) if field.compare} == set(label.names)


@functools.lru_cache(maxsize=1024)
def declared_fields(cls: type) -> tuple[str, ...] | None:
    """The attributes that a plain class's methods assign, in the order in which a new instance is
    likely to get them; None if the class is not plain.

    The class may change after this is remembered. So compiled code checks, under guards, each hook
    and descriptor that it would meet.
    """
    if is_sparse(cls):
        return SPARSE_FIELDS
    if cls is types.SimpleNamespace:
        return ()
    if type(cls) not in (type, abc.ABCMeta) or is_foreign(cls):
        return None
    bases, hooks = cls.__mro__[:-1], _HOOKS[:3] if is_frozen(cls) else _HOOKS
    for base in bases:
        if base is Model or not base.__flags__ & _HEAP_TYPE or vars(base).keys() & hooks:
            return None
    members = [pair for base in bases for pair in vars(base).items()]
    has_slots = not cls.__dictoffset__ or any(
        type(x) is types.MemberDescriptorType for _, x in members
    )
    if has_slots and class_member(cls, "__getattr__") is not None:
        return None
    seen: set[int] = set()
    names = list(_assigned_by(cls, "__init__", class_member(cls, "__init__"), seen))
    if dataclasses.is_dataclass(cls):
        names += [field.name for field in dataclasses.fields(cls)]
    for name, member in members:
        names += _assigned_by(cls, name, member, seen)
    return tuple(dict.fromkeys(names))


def _assigned_by(cls: type, name: str, member: Any, seen: set[int]) -> Iterator[str]:
    """The fields that using a member may assign, with those of the members that it uses."""
    if id(member) in seen:
        return
    seen.add(id(member))
    if isinstance(member, types.MemberDescriptorType | functools.cached_property):
        yield name
    elif isinstance(member, property):
        yield from _assigned_by(cls, name, member.fset, seen)
    elif isinstance(member, types.FunctionType):
        yield from _assigned_in(cls, member, seen)
    elif class_member(type(member), "__set__") and not is_foreign(type(member)):
        # A descriptor keeps its value under its own name, or under one that it has been told.
        yield from (x for x in getattr(member, "__dict__", {}).values() if _is_name(x))
        yield name


def _assigned_in(cls: type, function: types.FunctionType, seen: set[int]) -> Iterator[str]:
    code = function.__code__
    names_by_text = "__dict__" in code.co_names or is_generated(function)
    for instruction in dis.get_instructions(code):
        name, action = instruction.argval, instruction.opname
        if action == "STORE_ATTR":
            member = class_member(cls, name)
            if not isinstance(member, types.FunctionType):
                yield from _assigned_by(cls, name, member, seen)
            if not isinstance(member, property):
                yield name
        elif action in ("LOAD_METHOD", "LOAD_ATTR", "LOAD_SUPER_ATTR"):
            found = (vars(base).get(name) for base in cls.__mro__)
            methods = (x for x in found if isinstance(x, types.FunctionType) and id(x) not in seen)
            yield from _assigned_by(cls, name, next(methods, None), seen)
        elif action == "LOAD_CONST" and names_by_text and _is_name(name):
            if not is_generated(function) or name in getattr(cls, "__dataclass_fields__", ()):
                yield name


def _is_name(value: Any) -> bool:
    return type(value) is str and value.isidentifier()


def class_member(cls: type, name: str, default: Any = None) -> Any:
    """An attribute of a class, before any descriptor has bound it."""
    for base in cls.__mro__:
        if name in (members := base.__dict__):
            return members[name]
    return default
