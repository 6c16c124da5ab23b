"""Attributes and methods. `x.sum` is `type(x).sum` with `x` bound, as in Python."""

from __future__ import annotations

import enum
import inspect
import itertools
import types
from collections import Counter, defaultdict, deque

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import Const, Tuple, has_memory, scalar_of
from anfjit.ir.classes import FOREIGN_PACKAGES, is_foreign
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.models import Model
from anfjit.ir.values import abstract_of, is_known, known_value
from anfjit.passes.library.arrays.attributes import NUMBER_ATTRIBUTES
from anfjit.passes.library.language import collection_types, functional, instances, models, tables
from anfjit.passes.library.meta import S, class_of, kind_of
from anfjit.passes.library.registry import RULES, macro
from anfjit.passes.resolve.symbols import MISSING, Symbol

_BOUNDS = ("start", "stop", "step")
_IMMUTABLE = (np.dtype, np.finfo, np.iinfo, np.ufunc, str, int, float, complex, np.generic)
_CLASS_METHODS = {
    (dict, "fromkeys"): tables.fromkeys,
    (itertools.chain, "from_iterable"): functional.flatten,
}


def _name(attribute: Node) -> str:
    if not isinstance(attribute.type, Const):
        raise CompileError("cannot compile an attribute whose name is not a constant")
    return attribute.type.value


@macro(getattr)
def get_attribute(s: S, owner: Node, attribute: Node, default: Node | None = None) -> Node:
    if default is not None:
        test = s.call(hasattr, owner, attribute)
        return s.branch(test, lambda: s.call(getattr, owner, attribute), lambda: default)
    name, kind = _name(attribute), kind_of(owner.type)
    value = owner.type.value if isinstance(owner.type, Const) else MISSING
    if isinstance(value, types.ModuleType | type) and hasattr(value, name):
        return _of_namespace(s, value, name)
    if models.is_model(owner.type):
        return models.attribute(s, owner, name)
    if (own := instances.users_class(owner.type)) is not None:
        return instances.attribute(s, owner, own, name)
    if kind == "super":
        return instances.inherited(s, owner, name)
    if kind in ("slice", "range") and name in _BOUNDS:
        return s.item(owner, _BOUNDS.index(name))
    if kind == "options" and name not in ("get", "keys", "values", "items"):
        raise CompileError(f"cannot compile `{name}` on the `**` options of a function")
    cls = class_of(owner.type)
    member = inspect.getattr_static(cls, name, MISSING)
    if scalar_of(owner.type) is not None and member is not MISSING:
        member = NUMBER_ATTRIBUTES.get(name, member)
    is_draw = cls is np.random.Generator and callable(member)  # a Cython method
    is_counting = cls is Counter and isinstance(member, types.FunctionType)
    if (cls, name) in ((deque, "maxlen"), (defaultdict, "default_factory")):
        return s.call(collection_types.option_of, owner)
    if isinstance(member, types.MethodDescriptorType) or is_draw or is_counting:
        return s.record("partial", None, member, owner)
    if is_known(owner.type) and (s.in_library or isinstance(value, _IMMUTABLE)):
        found = getattr(known_value(owner.type), name, MISSING)
        if found is not MISSING and (s.in_library or not has_memory(abstract_of(found))):
            return ValueNode(found)
    if isinstance(member, types.FunctionType | types.GetSetDescriptorType) and member in RULES:
        return s.call(member, owner)
    if member is MISSING and (value is MISSING or value is None):
        raise AlwaysRaises(AttributeError(f"'{cls.__name__}' object has no attribute '{name}'"))
    raise CompileError(f"cannot compile the attribute `{cls.__name__}.{name}`")


def _is_users_module(value: object) -> bool:
    is_module = isinstance(value, types.ModuleType)
    return is_module and value.__name__.partition(".")[0] not in FOREIGN_PACKAGES  # type: ignore[attr-defined]


def _of_namespace(s: S, owner: types.ModuleType | type, name: str) -> Node:
    if (owner, name) in _CLASS_METHODS:
        return ValueNode(_CLASS_METHODS[owner, name])  # type: ignore[index]
    if isinstance(owner, types.ModuleType):
        if not s.in_library or _is_users_module(owner):
            if s.bindings.is_rebindable(symbol := Symbol(name, owner)):
                return s.call(prim.list_get, symbol, 0)
            return s.outside(ValueNode(s.bindings.value(symbol)))
    elif not (s.in_library and is_foreign(owner)):
        member = s.bindings.member(owner, name)
        is_own = not is_foreign(owner) and not isinstance(getattr(owner, name), enum.Enum)
        if is_own and member is not MISSING:
            return instances.bound(s, owner, name, member, None)
    return s.outside(ValueNode(getattr(owner, name)))


@macro(hasattr)
def _has_attribute(s: S, owner: Node, attribute: Node) -> Node:
    if models.is_model(owner.type):
        return models.has_attribute(s, owner, _name(attribute))
    if (own := instances.users_class(owner.type)) is not None:
        return instances.has_attribute(s, owner, own, _name(attribute))
    if isinstance(owner.type, Const):
        if _is_users_module(owner.type.value):
            s.bindings.value(Symbol(_name(attribute), owner.type.value))  # for its guard
        return ValueNode(hasattr(owner.type.value, _name(attribute)))
    return ValueNode(hasattr(class_of(owner.type), _name(attribute)))


@macro(setattr, keeps_unions=True)
def _set_attribute(s: S, target: Node, attribute: Node, value: Node) -> Node:
    def store(owner: Node) -> Node:
        if isinstance(getattr(owner.type, "value", None), Model):
            return models.set_attribute(s, owner, _name(attribute), value)
        return instances.set_attribute(s, owner, attribute, value)

    return s.split([target], store)


@macro(callable)
def _callable(s: S, x: Node) -> Node:
    if isinstance(x.type, Tuple) and x.type.kind in ("closure", "partial"):
        return ValueNode(True)
    if isinstance(x.type, Const):
        return ValueNode(callable(x.type.value))
    return ValueNode(any("__call__" in vars(base) for base in class_of(x.type).__mro__))
