"""Attributes and methods. `x.sum` is `type(x).sum` with `x` bound, as in Python."""

from __future__ import annotations

import itertools
import sys
import types
from collections import Counter, defaultdict, deque

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import Const, Tuple, has_memory, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.models import Model
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.values import GENERATOR_TYPES, abstract_of, is_known, known_value
from anfjit.passes.library.meta import S, class_of, kind_of, name_of
from anfjit.passes.library.numpy import wrapped_access
from anfjit.passes.library.numpy.attributes import NUMBER_ATTRIBUTES
from anfjit.passes.library.numpy.wrapping import is_memmap
from anfjit.passes.library.python import collection_types, functional, instances, models, tables
from anfjit.passes.library.registry import RULES, macro
from anfjit.passes.parse import intrinsics
from anfjit.passes.resolve.symbols import MISSING, Symbol

_BOUNDS = ("start", "stop", "step")
_IMMUTABLE = (np.dtype, np.finfo, np.iinfo, np.ufunc, str, int, float, complex, np.generic)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, type(np.sum), Wrapper)
_TITLES = ("__name__", "__qualname__", "__module__", "__doc__")
_CLASS_METHODS = {
    (dict, "fromkeys"): tables.fromkeys,
    (itertools.chain, "from_iterable"): functional.flatten,
}


def _name(attribute: Node) -> str:
    if not isinstance(attribute.type, Const) or type(attribute.type.value) is not str:
        raise CompileError("cannot compile an attribute whose name is not a constant string")
    return attribute.type.value


@macro(getattr)
def get_attribute(s: S, owner: Node, attribute: Node, default: Node | None = None) -> Node:
    if default is not None:
        if instances.is_computed(s, owner, _name(attribute)):
            return s.call(instances.attribute_or, owner, attribute, default)
        test = s.call(hasattr, owner, attribute)
        return s.branch(test, lambda: s.call(getattr, owner, attribute), lambda: default)
    name, kind = _name(attribute), kind_of(owner.type)
    value = owner.type.value if isinstance(owner.type, Const) else MISSING
    if isinstance(value, types.ModuleType):
        return _of_module(s, value, name)
    if isinstance(value, type):
        return _of_class(s, value, name)
    if models.is_model(owner.type):
        return models.attribute(s, owner, name)
    if (own := instances.users_class(owner.type)) is not None:
        return instances.attribute(s, owner, own, name)
    if kind == Kind.WRAPPED:
        return wrapped_access.attribute(s, owner, name)
    if kind == Kind.EXPORTER:
        raise CompileError(f"cannot compile the attribute `{name}` of {name_of(owner.type)}")
    if kind == Kind.SUPER:
        return instances.inherited(s, owner, name)
    if kind in (Kind.SLICE, Kind.RANGE) and name in _BOUNDS:
        return s.item(owner, _BOUNDS.index(name))
    if kind == Kind.OPTIONS and name not in ("get", "keys", "values", "items"):
        raise CompileError(f"cannot compile `{name}` on the `**` options of a function")
    cls = class_of(owner.type)
    member = s.bindings.builtin_member(cls, name)
    if scalar_of(owner.type) is not None and member is not MISSING:
        member = NUMBER_ATTRIBUTES.get(name, member)
    is_draw = cls in GENERATOR_TYPES and callable(member)  # written in Cython or Python
    is_counting = cls is Counter and isinstance(member, types.FunctionType)
    if (cls, name) in ((deque, "maxlen"), (defaultdict, "default_factory")):
        return s.call(collection_types.option_of, owner)
    if isinstance(member, types.MethodDescriptorType) or is_draw or is_counting:
        return s.record(Kind.PARTIAL, None, member, owner)
    is_title = name in _TITLES and isinstance(value, _FUNCTIONS)
    if is_known(owner.type) and (s.in_library or is_title or isinstance(value, _IMMUTABLE)):
        found = s.bindings.attribute(known_value(owner.type), name)
        if found is not MISSING and (s.in_library or not has_memory(abstract_of(found))):
            return ValueNode(found)
    if isinstance(member, types.FunctionType | types.GetSetDescriptorType) and member in RULES:
        return s.call(member, owner)
    if (
        member is MISSING
        and (value is MISSING or value is None or cls is str)
        and kind != Kind.EXCEPTION
    ):
        raise AlwaysRaises(AttributeError(f"'{cls.__name__}' object has no attribute '{name}'"))
    raise CompileError(f"cannot compile the attribute `{cls.__name__}.{name}`")


def _undefined(owner: types.ModuleType | type, name: str) -> CompileError:
    return CompileError(f"`{owner.__name__}` has no attribute `{name}`")


@macro(intrinsics.module)
def _imported(s: S, name: Node) -> Node:
    module = s.bindings.constant(Symbol(_name(name), sys.modules))
    if not isinstance(module, types.ModuleType):
        raise CompileError(f"cannot compile an import of `{_name(name)}`, which is not loaded")
    return ValueNode(module)


def _of_module(s: S, module: types.ModuleType, name: str) -> Node:
    symbol = Symbol(name, module)
    if s.in_library and is_foreign(module):
        value = symbol.read()
    elif s.bindings.is_rebindable(symbol) and s.bindings.has_attribute(module, name):
        return s.call(prim.list_get, symbol, 0)
    else:
        value = s.bindings.value(symbol)
    if value is MISSING:
        raise _undefined(module, name)
    return s.outside(ValueNode(value))


def _of_class(s: S, cls: type, name: str) -> Node:
    if (cls, name) in _CLASS_METHODS:
        return ValueNode(_CLASS_METHODS[cls, name])  # type: ignore[index]
    if not is_foreign(cls):
        member = s.bindings.class_attribute(cls, name)
        if member is not MISSING:
            return instances.bound(s, cls, name, member, None)
    if (value := s.bindings.attribute(cls, name)) is MISSING:
        raise _undefined(cls, name)
    return s.outside(ValueNode(value))


@macro(hasattr)
def _has_attribute(s: S, owner: Node, attribute: Node) -> Node:
    name = _name(attribute)
    if instances.is_computed(s, owner, name):
        return s.call(instances.finds_attribute, owner, attribute)
    if models.is_model(owner.type):
        return models.has_attribute(s, owner, name)
    if (own := instances.users_class(owner.type)) is not None:
        return instances.has_attribute(s, owner, own, name)
    if not isinstance(owner.type, Const):
        if kind_of(owner.type) in (Kind.EXCEPTION, Kind.EXPORTER) or is_memmap(owner.type):
            raise CompileError(f"cannot compile `hasattr` of {name_of(owner.type)}")
        return ValueNode(s.bindings.builtin_member(class_of(owner.type), name) is not MISSING)
    value = owner.type.value
    if isinstance(value, types.ModuleType) and not is_foreign(value):
        return ValueNode(s.bindings.value(Symbol(name, value)) is not MISSING)
    if isinstance(value, type) and not is_foreign(value):
        if (member := s.bindings.class_attribute(value, name)) is not MISSING:
            if instances.is_users_descriptor(s, member):
                return s.call(instances.finds_attribute, owner, attribute)
    return ValueNode(s.bindings.has_attribute(value, name))


@macro(setattr, keeps_unions=True)
def _set_attribute(s: S, target: Node, attribute: Node, value: Node) -> Node:
    def store(owner: Node) -> Node:
        if isinstance(getattr(owner.type, "value", None), Model):
            return models.set_attribute(s, owner, _name(attribute), value)
        return instances.set_attribute(s, owner, attribute, value)

    return s.split([target], store)


@macro(callable)
def _callable(s: S, x: Node) -> Node:
    if isinstance(x.type, Tuple) and x.type.kind in (Kind.CLOSURE, Kind.PARTIAL):
        return ValueNode(True)
    return ValueNode(s.bindings.builtin_member(class_of(x.type), "__call__") is not MISSING)
