"""The user's classes whose instances compiled code can hold."""

from __future__ import annotations

import abc
import dataclasses
import dis
import functools
import sys
import types
from typing import Any

from anfjit.ir.abstract import UNBOUND
from anfjit.ir.models import Model

# Their objects are built on machinery that only Python can run, so they stay Python's.
FOREIGN_PACKAGES = sys.stdlib_module_names | {
    *("anfjit", "numpy", "scipy", "pandas", "matplotlib", "sklearn", "torch", "jax", "numba"),
    *("_pytest", "tqdm", "rich"),
}
_HOOKS = ("__new__", "__del__", "__getattr__", "__getattribute__", "__setattr__", "__delattr__")
_SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_HEAP_TYPE = 1 << 9


@dataclasses.dataclass(frozen=True)
class Fields:
    """The label of an instance's type: its class, and every attribute that it may have."""

    cls: type
    names: tuple[str, ...]

    def __repr__(self) -> str:
        return self.cls.__name__


def is_foreign(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in FOREIGN_PACKAGES


def is_named_tuple(cls: type) -> bool:
    """One that `NamedTuple` or `namedtuple` made, with a tuple's own operators."""
    extras = {name for name in vars(cls) if name in vars(tuple) and name.startswith("__")}
    usual = {"__new__", "__repr__", "__doc__", "__getnewargs__"}
    return cls.__bases__ == (tuple,) and hasattr(cls, "_fields") and extras <= usual


def is_frozen(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[attr-defined]


def is_generated(function: Any) -> bool:
    """By `dataclass`, which leaves no source."""
    return (
        isinstance(function, types.FunctionType)
        and function.__code__.co_filename == "<string>"
        and "__create_fn__" in function.__code__.co_qualname
    )


def is_hashed_by_fields(label: Fields) -> bool:
    """Whether instances are frozen, and equal just if all that they hold is."""
    cls = label.cls
    own = (vars(cls).get(name) for name in ("__eq__", "__hash__"))
    if not (is_frozen(cls) and all(map(is_generated, own))):
        return False
    return {field.name for field in dataclasses.fields(cls) if field.compare} == set(label.names)


@functools.lru_cache(maxsize=1024)
def declared_fields(cls: type) -> tuple[str, ...] | None:
    """The attributes that a plain class's methods assign; None if the class is not plain."""
    if type(cls) not in (type, abc.ABCMeta) or is_foreign(cls):
        return None
    hooks = _HOOKS[:4] if is_frozen(cls) else _HOOKS
    names = (
        {field.name for field in dataclasses.fields(cls)}
        if dataclasses.is_dataclass(cls)
        else set()
    )
    for base in cls.__mro__[:-1]:
        if base is Model:
            return None
        if not base.__flags__ & _HEAP_TYPE or any(hook in vars(base) for hook in hooks):
            return None
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType):
                names.add(name)
            function = member.fset if isinstance(member, property) else member
            if isinstance(function, types.FunctionType):
                stores = (i for i in dis.get_instructions(function) if i.opname == "STORE_ATTR")
                names.update(instruction.argval for instruction in stores)
    return tuple(sorted(n for n in names if not isinstance(class_member(cls, n), property)))


def class_member(cls: type, name: str, default: Any = None) -> Any:
    """An attribute of a class, before any descriptor has bound it."""
    for base in cls.__mro__:
        if name in (members := base.__dict__):
            return members[name]
    return default


def read_field(instance: Any, name: str) -> Any:
    """The instance's own value, or UNBOUND."""
    if name in (own := getattr(instance, "__dict__", ())):
        return own[name]  # type: ignore[call-overload]
    is_slot = isinstance(class_member(type(instance), name), _SLOTS)
    return getattr(instance, name, UNBOUND) if is_slot else UNBOUND


def write_field(instance: Any, name: str, value: Any) -> None:
    if value is not UNBOUND:
        object.__setattr__(instance, name, value)
