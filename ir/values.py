"""From Python values to abstract values, and back for those that are fully known."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.ir import records
from anfjit.ir.abstract import (
    DEAD,
    INT,
    NEVER,
    OBJECT,
    OUTSIDE,
    SCALAR_TYPES,
    Abstract,
    Array,
    Const,
    Container,
    Tuple,
    fits_int64,
    plain_order,
)
from anfjit.ir.errors import CompileError
from anfjit.ir.lattice import join_all

MAX_NESTING = 8
MAX_TUPLE = 256

# Values that are compiled in, since their identity says all about them.
STATIC_TYPES = (
    type(None),
    type(Ellipsis),
    type,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.ModuleType,
    type(np.sum),
    np.ufunc,
    np.dtype,
)


@dataclass(frozen=True, eq=False)
class External:
    """A reference to a value that lives outside the graph and is read at every call."""

    key: str
    read: Callable[[], Any]
    abstract: Abstract

    def __repr__(self) -> str:
        return f"external({self.key})"


def abstract_of(value: Any, depth: int = 0) -> Abstract:
    """The type of a run-time value. Numbers lose their values; arrays keep their shapes."""
    kind = type(value)
    if kind is np.ndarray:
        return _array_type(value)
    if (scalar := SCALAR_TYPES.get(kind)) is not None:
        return OBJECT if scalar is INT and not fits_int64(value) else scalar
    if kind is str or isinstance(value, STATIC_TYPES):
        return Const(value)
    if depth < MAX_NESTING:
        if kind is tuple and len(value) <= MAX_TUPLE:
            return Tuple(tuple(abstract_of(item, depth + 1) for item in value))
        if kind is slice or kind is range:
            items = tuple(abstract_of(item, depth + 1) for item in records.fields(value))
            return OBJECT if OBJECT in items else Tuple(items, kind.__name__)
        if kind is list:
            return _list_type(value, depth)
    return OBJECT


def _list_type(items: list[Any], depth: int) -> Abstract:
    kinds = set(map(type, items))
    if kinds <= SCALAR_TYPES.keys() - {int}:
        found: set[Abstract] = {SCALAR_TYPES[kind] for kind in kinds}
    else:
        found = {abstract_of(item, depth + 1) for item in items}
    try:
        item = OBJECT if OBJECT in found else join_all(found)
    except CompileError:
        return OBJECT
    return Container("list", item, frozenset({OUTSIDE}))


def _array_type(array: np.ndarray[Any, Any]) -> Abstract:
    dtype, flags, shape = array.dtype, array.flags, array.shape
    if dtype.type not in SCALAR_TYPES or not dtype.isnative or not flags.aligned:
        return OBJECT
    if flags.c_contiguous:
        return Array(dtype, shape, tuple(range(array.ndim)), True, flags.writeable)
    order = tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))
    if flags.writeable and _may_overlap_itself(array, order):
        return OBJECT
    dense = array.transpose(order).flags.c_contiguous
    if any(stride == 0 and n > 1 for stride, n in zip(array.strides, shape, strict=True)):
        order = tuple(range(array.ndim))
    return Array(dtype, shape, plain_order(shape, order), dense, flags.writeable)


def _may_overlap_itself(array: np.ndarray[Any, Any], order: tuple[int, ...]) -> bool:
    """Kernels assume that two indices of a writeable array are two elements."""
    reach = array.itemsize
    for axis in reversed(order):
        stride, extent = abs(array.strides[axis]), array.shape[axis]
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def constant_type(value: Any) -> Abstract:
    """The type of a value that stands in a graph. Mutable values are read at run time."""
    kind = type(value)
    if kind is tuple:
        return Tuple(tuple(map(constant_type, value)))
    if kind is slice or kind is range:
        return Tuple(tuple(map(constant_type, records.fields(value))), kind.__name__)
    if kind is External:
        return value.abstract  # type: ignore[no-any-return]
    if kind is np.ndarray or kind is list:
        return abstract_of(value)
    return NEVER if value is DEAD else Const(value)


def is_known(abstract: Abstract) -> bool:
    """Whether the type has one value only, which `known_value` gives."""
    if isinstance(abstract, Tuple):
        return abstract.kind in ("tuple", "slice", "range") and all(map(is_known, abstract.items))
    return isinstance(abstract, Const)


def known_value(abstract: Abstract) -> Any:
    if isinstance(abstract, Tuple):
        items = [known_value(item) for item in abstract.items]
        return records.construct(abstract.kind, abstract.label, items)
    assert isinstance(abstract, Const), abstract
    return abstract.value
