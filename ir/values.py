"""From Python values to abstract values, and back for those that are fully known."""

from __future__ import annotations

import enum
import functools
import types
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anfjit.ir import classes, contents, records
from anfjit.ir.abstract import (
    DEAD,
    INT,
    NEVER,
    OBJECT,
    OUTSIDE,
    SCALAR_TYPES,
    STR,
    UNBOUND,
    Abstract,
    Array,
    Const,
    Container,
    Tuple,
    fits_int64,
    members_of,
    parts_of,
    plain_order,
    scalar_of,
)
from anfjit.ir.contents import Variety
from anfjit.ir.errors import CompileError
from anfjit.ir.lattice import join_all
from anfjit.ir.markers import Wrapper
from anfjit.ir.models import Model, holds_models
from anfjit.ir.primitive import Primitive

MAX_NESTING = 8
MAX_TUPLE = 256
RANDOM_GENERATOR = Tuple((Array.fresh(np.dtype(np.uint8), (1,)),), "random_generator")

CACHE_WRAPPER: Any = type(functools.cache(len))

# Values that are compiled in, since their identity says all about them.
STATIC_TYPES = (
    type(None),
    type(Ellipsis),
    type(NotImplemented),
    type,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.ModuleType,
    type(np.sum),
    type(np.random.default_rng),
    np.ufunc,
    Primitive,
    Model,
    np.vectorize,
    CACHE_WRAPPER,
    *map(type, (np.r_, np.c_, np.s_, np.mgrid, np.ogrid)),
    np.dtype,
    enum.Enum,
)


@dataclass(frozen=True, eq=False)
class External:
    """A reference to a value that lives outside the graph and is read at every call."""

    key: str
    read: Callable[[], Any]
    abstract: Abstract

    def __repr__(self) -> str:
        return f"external({self.key})"


@dataclass(frozen=True, eq=False)
class Held:
    """The `read` of an external that is always the same object."""

    value: Any

    def __call__(self) -> Any:
        return self.value


class _Recursive(Exception):
    """A value holds another of its own class, so its type would have no end."""


def abstract_of(value: Any) -> Abstract:
    """The type of a run-time value. Numbers lose their values; arrays keep their shapes."""
    kind = type(value)
    if kind is np.ndarray:
        return _array_type(value)
    try:
        return _type_of(value, (), False)
    except (_Recursive, CompileError):
        return OBJECT


def _type_of(value: Any, around: tuple[type, ...], is_item: bool) -> Abstract:
    """A string is an option, and so a constant, unless it is an item of a collection."""
    kind: Any = type(value)
    if (scalar := SCALAR_TYPES.get(kind)) is not None:
        return OBJECT if scalar is INT and not fits_int64(value) else scalar
    if kind is np.ndarray:
        return _array_type(value)
    if kind is str:
        return STR if is_item else Const(value)
    if isinstance(value, (*STATIC_TYPES, Wrapper)) or value is UNBOUND:
        return Const(value)
    if kind is types.MethodType and isinstance(value.__self__, Model):
        return Const(value)
    if (kind is list or kind is dict) and holds_models(value):
        return Const(value)
    if kind is np.random.Generator:
        return RANDOM_GENERATOR
    if kind in records.BUFFERS:
        row = _array_type(records.fields(value)[0])
        is_numeric = isinstance(row, Array)
        return Tuple((replace(row, shape=(None,)),), "buffer", kind) if is_numeric else OBJECT  # type: ignore[type-var]
    if len(around) >= MAX_NESTING:
        raise _Recursive
    inside = (*around, kind)
    if kind is tuple or (isinstance(value, tuple) and classes.is_named_tuple(kind)):
        if len(value) <= MAX_TUPLE or holds_models(value):
            items = tuple(_type_of(item, inside, is_item) for item in value)
            return Tuple(items, "tuple", None if kind is tuple else kind)
        return _collection_type("sequence", value, inside) if kind is tuple else OBJECT
    if kind is slice or kind is range:
        items = tuple(_type_of(item, inside, is_item) for item in records.fields(value))
        return OBJECT if OBJECT in items else Tuple(items, kind.__name__)
    if kind is list:
        return _collection_type("list", value, inside)
    if kind is deque:
        return Container("deque", _item_type(value, inside), _FROM_OUTSIDE, Variety.of(value))
    if kind is defaultdict or kind is Counter:
        plain, variety = _type_of(dict(value), around, is_item), Variety.of(value)
        is_fixed = isinstance(plain, Container) and isinstance(variety.option, STATIC_TYPES)
        return replace(plain, label=variety) if is_fixed else OBJECT  # type: ignore[type-var]
    if kind is dict or kind is set:
        key = _item_type(value, inside)
        if not is_hashable(key):
            return OBJECT
        entry = (key, _item_type(value.values(), inside)) if kind is dict else (key,)
        return Container(kind.__name__, Tuple(entry) if value else NEVER, _FROM_OUTSIDE)
    if (declared := classes.declared_fields(kind)) is None:
        return OBJECT
    if kind in around:
        raise _Recursive
    names = (*declared, *sorted(set(getattr(value, "__dict__", ())).difference(declared)))
    found = Container("instance", NEVER, _FROM_OUTSIDE, classes.Fields(kind, names))
    fields = contents.items_of(found, value)[0]
    return replace(found, item=Tuple(tuple(_type_of(x, inside, is_item) for x in fields)))


_FROM_OUTSIDE = frozenset({OUTSIDE})


def _collection_type(kind: str, items: Collection[Any], around: tuple[type, ...]) -> Abstract:
    return Container(kind, _item_type(items, around), _FROM_OUTSIDE)


def _item_type(items: Collection[Any], around: tuple[type, ...]) -> Abstract:
    kinds = set(map(type, items))
    if kinds == {int} and fits_int64(min(items)) and fits_int64(max(items)):
        return INT
    if kinds <= SCALAR_TYPES.keys() - {int}:
        return join_all(SCALAR_TYPES[kind] for kind in kinds)
    return join_all(dict.fromkeys(_type_of(item, around, True) for item in items))


def is_hashable(abstract: Abstract) -> bool:
    """Whether compiled code can use values of this type as keys."""
    for member in members_of(abstract):
        if isinstance(member, Tuple) and member.kind == "tuple":
            if not all(map(is_hashable, member.items)):
                return False
        elif isinstance(member, Container):
            by_value = member.kind == "instance" and classes.is_hashed_by_fields(member.label)
            # A look-up is ordered after the stores to its key, but not to what the key holds.
            is_deep = any(getattr(part, "kind", "") == "instance" for part in parts_of(member.item))
            if not (by_value or member.kind == "sequence") or is_deep or contents.link_of(member):
                return False
            if not is_hashable(member.item):
                return False
        elif (scalar := scalar_of(member)) is not None:
            if scalar.dtype.kind == "c" or scalar.dtype == np.uint64:
                return False
        elif isinstance(member, Const):
            if isinstance(member.value, float | str) or type(member.value) is int:
                return False
        elif not (isinstance(member, Tuple) and member.kind == "str"):
            return False
    return True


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


_MUTABLE = (np.ndarray, list, dict, set, deque, defaultdict, Counter, np.random.Generator)


def constant_type(value: Any) -> Abstract:
    """The type of a value that stands in a graph. Mutable values are read at run time."""
    kind = type(value)
    if kind is bool or kind is int or kind is str:
        return Const(value)
    if kind is tuple:
        return Tuple(tuple(map(constant_type, value)))
    if isinstance(value, tuple) and classes.is_named_tuple(kind):
        return Tuple(tuple(map(constant_type, value)), "tuple", kind)
    if kind is slice or kind is range:
        return Tuple(tuple(map(constant_type, records.fields(value))), kind.__name__)
    if kind is External:
        return value.abstract
    if kind in _MUTABLE:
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
