"""Attributes and methods. `x.sum` is `type(x).sum` with `x` bound, as in Python."""

from __future__ import annotations

import inspect
import types
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import Array, Const, Tuple, has_memory, scalar_of
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.values import abstract_of, is_known, known_value
from anfjit.passes.library.meta import S, class_of, dtype_of, kind, unsupported
from anfjit.passes.library.registry import RULES, expands, macro
from anfjit.passes.symbols import MISSING, Symbol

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
        member = _NUMBER_ATTRIBUTES.get(name, member)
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


def _attribute(name: str) -> Any:
    return inspect.getattr_static(np.ndarray, name)


@macro(_attribute("shape"))
def shape_of(s: S, x: Node) -> Node:
    ndim = x.type.ndim if isinstance(x.type, Array) else 0
    return s.pack(*(s.emit(prim.extent, x, axis) for axis in range(ndim)))


@macro(_attribute("ndim"))
def ndim_of(s: S, x: Node) -> Node:
    return ValueNode(x.type.ndim if isinstance(x.type, Array) else 0)


@expands(_attribute("size"))
def size_of(x: Any) -> int:
    shape = shape_of(x)
    size = shape[0] if shape else 1
    for extent in shape[1:]:
        size = size * extent
    return size  # type: ignore[no-any-return]


@expands(_attribute("dtype"))
def _dtype(x: Any) -> Any:
    return dtype_of(x)


@expands(_attribute("itemsize"))
def _itemsize(x: Any) -> Any:
    return dtype_of(x).itemsize


@expands(_attribute("nbytes"))
def _nbytes(x: Any) -> Any:
    return size_of(x) * dtype_of(x).itemsize


@expands(_attribute("T"))
def _transposed(x: Any) -> Any:
    return x.transpose()


@expands(_attribute("real"))
def _real(x: Any) -> Any:
    if dtype_of(x).kind != "c":
        return int(x) if type(x) is bool else x
    if kind(x) == "array":
        unsupported("`.real` of a complex array, which is a view")
    return prim.real(x)


@expands(_attribute("imag"))
def _imag(x: Any) -> Any:
    if kind(x) == "array":
        unsupported("`.imag` of an array, which is a view")
    if dtype_of(x).kind != "c":
        return 0 if type(x) is bool else type(x)(0)
    return prim.imag(x)


_BOUNDS = ("start", "stop", "step")
_NUMBER_ATTRIBUTES = {
    name: _attribute(name) for name in ("shape", "ndim", "size", "dtype", "real", "imag")
}
