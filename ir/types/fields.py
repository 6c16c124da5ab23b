"""Reads and writes an instance's own attributes, past any descriptor of its class.

Those of a typed dict are its items.

Asking for `__dict__` makes CPython build one, which slows the instance for good. So that is done
only where a descriptor is in the way.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import types
from collections.abc import Sequence
from typing import Any

from anfjit.ir.types.abstract import UNBOUND
from anfjit.ir.types.classes import class_member

_SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)

# To ask a class for this stands for reading all the attributes of its instances, as a copy does.
ALL_FIELDS = "__reduce_ex__"


class Globals:
    """One of its attributes is a module's variable. Each variable has an instance of its own."""

    def __init__(self, variables: Any) -> None:
        self.__dict__ = variables


def is_behind_descriptor(cls: type, name: str) -> bool:
    member = class_member(cls, name)
    hooks = (class_member(type(member), hook) for hook in ("__get__", "__set__"))
    return not isinstance(member, _SLOTS) and any(hook is not None for hook in hooks)


def read_field(instance: Any, name: str) -> Any:
    """The instance's own value, or else a plain attribute of its class, or else UNBOUND."""
    if type(instance) is dict:
        return instance.get(name, UNBOUND)
    if is_behind_descriptor(type(instance), name):
        return getattr(instance, "__dict__", {}).get(name, UNBOUND)
    try:
        return object.__getattribute__(instance, name)
    except AttributeError:
        return UNBOUND


def write_field(instance: Any, name: str, value: Any) -> None:
    is_hidden = is_behind_descriptor(type(instance), name)
    if type(instance) is dict:
        instance[name] = value
    elif value is UNBOUND:
        with contextlib.suppress(AttributeError, KeyError):
            instance.__dict__.pop(name) if is_hidden else object.__delattr__(instance, name)
    elif is_hidden:
        instance.__dict__[name] = value
    else:
        object.__setattr__(instance, name, value)


def columns(instances: Sequence[Any], declared: Sequence[str]) -> dict[str, list[Any]]:
    """Each field's values in instances of one class: those declared, and any that one has more."""
    found = {name: _column(instances, name) for name in declared}
    known = [value for column in found.values() for value in column if value is not UNBOUND]
    held = gc.get_referents(*instances)  # each instance's values, and its class
    is_all = len(held) == len(known) + len(instances)
    if not is_all or sum(map(id, held)) != sum(map(id, (*known, *map(type, instances)))):
        names = set().union(*map(_own_names, instances))
        extra = sorted(name for name in names.difference(declared) if type(name) is str)
        found |= {name: _column(instances, name) for name in extra}
    return found


def has_only(instance: Any, names: tuple[str, ...]) -> bool:
    return frozenset(names).issuperset(_own_names(instance))


def _own_names(instance: Any) -> Any:
    return object.__getattribute__(instance, "__dict__") if type(instance).__dictoffset__ else ()


def _column(instances: Sequence[Any], name: str) -> list[Any]:
    if not is_behind_descriptor(type(instances[0]), name):
        try:
            return list(map(object.__getattribute__, instances, itertools.repeat(name)))
        except AttributeError:
            pass
    return [read_field(instance, name) for instance in instances]
