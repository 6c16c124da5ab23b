"""The subscripts, attributes and operators of wrapped values."""

from __future__ import annotations

import operator
import types
from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.abstract import Abstract, Array, Container, parts_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, is_string, kind_of, name_of, unsupported
from anfjit.passes.library.numpy import structured, times
from anfjit.passes.library.numpy.common import product
from anfjit.passes.library.numpy.wrapping import (
    as_memmap,
    as_ndarray,
    core,
    is_memmap,
    label_of,
    wrap,
    wrapping,
)


def get_item(s: S, owner: Node, key: Node) -> Node:
    if not is_memmap(owner.type):
        return s.call(_get_item, owner, key)
    found = s.call(operator.getitem, as_ndarray(s, owner), key)
    parts = s.items(key) if kind_of(key.type) == Kind.TUPLE else [key]
    copies = any(isinstance(x, Array | Container) for x in parts_of(key.type)) or any(
        kind_of(part.type) in (Kind.TUPLE, Kind.RANGE) or _is_boolean(part.type) for part in parts
    )
    is_view = (is_string(key.type) or not copies) and owner.type.label.is_mapped  # type: ignore[attr-defined]
    return as_memmap(s, found, is_mapped=True) if is_view else found


def _is_boolean(abstract: Abstract) -> bool:
    return (scalar := scalar_of(abstract)) is not None and scalar.dtype.kind == "b"


def _get_item(x: Any, key: Any) -> Any:
    if label_of(x).is_structured:
        return structured.get_item(x, key)
    return wrap(_of_array(x)[key], x.dtype)


def _of_array(x: Any) -> Any:
    if not label_of(x).is_array:
        unsupported("a subscript of {}", x)
    return core(x)


def set_item(s: S, owner: Node, key: Node, value: Node) -> Node:
    if is_memmap(owner.type) or is_memmap(value.type):
        return s.call(operator.setitem, as_ndarray(s, owner), key, as_ndarray(s, value))
    return s.call(_set_item, owner, key, value)


def _set_item(x: Any, key: Any, value: Any) -> None:
    if label_of(x).is_structured:
        structured.set_item(x, key, value)
    else:
        _of_array(x)[key] = times.counts_in(value, x.dtype)


def _shape(x: Any) -> Any:
    return core(x).shape[: label_of(x).ndim]


def length(x: Any) -> Any:
    if label_of(x).is_structured and not label_of(x).is_array:
        return len(x.dtype.names)
    if x.ndim == 0:
        raise TypeError("len() of unsized object")
    return x.shape[0]


def truth(x: Any) -> bool:
    if type(x) is not np.timedelta64:
        unsupported("the truth of {}", x)
    return bool(core(x))


_OF_ELEMENTS = ("astype", "copy")
_ATTRIBUTES = {
    "shape": _shape,
    "size": lambda x: product(x.shape),
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.size * x.dtype.itemsize,
    "T": lambda x: x.transpose(),
}
_METHODS = {
    name: member
    for name, member in vars(np.ndarray).items()
    if isinstance(member, types.MethodDescriptorType)
}


def attribute(s: S, owner: Node, name: str) -> Node:
    label = wrapping(owner.type)
    assert label is not None
    if name in ("dtype", "ndim"):
        return ValueNode(label.dtype if name == "dtype" else label.ndim)
    if name in _ATTRIBUTES:
        return s.call(_ATTRIBUTES[name], owner)
    if is_memmap(owner.type) and name in ("strides", "flags"):
        return s.call(getattr, as_ndarray(s, owner), name)
    if name in _METHODS and (label.is_array or name in _OF_ELEMENTS):
        return s.record(Kind.PARTIAL, None, _METHODS[name], owner)
    raise CompileError(f"cannot compile the attribute `{name}` of {name_of(owner.type)}")


def operate(s: S, primitive: Elementwise, operands: list[Node]) -> Node:
    if any(is_memmap(operand.type) for operand in operands):
        return s.call(primitive, *(as_ndarray(s, operand) for operand in operands))
    return s.call(times.apply, primitive.ufunc, *operands)


def update(s: S, in_place: Any, plain: Any, target: Node, operand: Node) -> Node:
    """An in-place operator on a wrapped array."""
    if is_memmap(target.type):
        s.call(in_place, as_ndarray(s, target), operand)
    else:
        s.call(_overwrite, target, s.call(plain, target, operand))
    return target


def _overwrite(target: Any, result: Any) -> None:
    if not times.is_time(result) or result.ndim > target.ndim:
        unsupported("an in-place operator that gives {}", result)
    target[...] = result
