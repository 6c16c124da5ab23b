"""Attributes and methods. `x.sum` is `type(x).sum` with `x` bound, as in Python."""

from __future__ import annotations

import inspect
import types

import numpy as np

from anfjit.ir.abstract import Const, Tuple, has_memory, scalar_of
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.values import abstract_of, is_known, known_value
from anfjit.passes.library.arrays.attributes import NUMBER_ATTRIBUTES
from anfjit.passes.library.meta import S, class_of
from anfjit.passes.library.registry import RULES, macro
from anfjit.passes.symbols import MISSING, Symbol

_BOUNDS = ("start", "stop", "step")
_IMMUTABLE = (np.dtype, np.finfo, np.iinfo, np.ufunc, str, int, float, complex, np.generic)


@macro(getattr)
def get_attribute(s: S, owner: Node, attribute: Node) -> Node:
    if not isinstance(attribute.type, Const):
        raise CompileError("cannot compile `getattr` with a name that is not a constant")
    name = attribute.type.value
    value = owner.type.value if isinstance(owner.type, Const) else MISSING
    if isinstance(value, types.ModuleType | type) and hasattr(value, name):
        if s.in_library:
            return ValueNode(getattr(value, name))
        return ValueNode(s.bindings.value(Symbol(name, value)))
    if isinstance(owner.type, Tuple) and owner.type.kind in ("slice", "range") and name in _BOUNDS:
        return s.item(owner, _BOUNDS.index(name))
    cls = class_of(owner.type)
    member = inspect.getattr_static(cls, name, MISSING)
    if scalar_of(owner.type) is not None and member is not MISSING:
        member = NUMBER_ATTRIBUTES.get(name, member)
    if isinstance(member, types.MethodDescriptorType):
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
