"""NumPy's ways to make an array."""

from __future__ import annotations

import warnings
from typing import Any, Literal

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node
from anfjit.ir.types.abstract import (
    Abstract,
    Array,
    Container,
    Tuple,
    members_of,
    native,
    plain_order,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import (
    S,
    as_dtype,
    dtype_of,
    is_constant,
    is_python_number,
    kind,
    name_of,
    typeof,
    unsupported,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import check_cast, common_dtype, replaced
from anfjit.passes.library.python import literals
from anfjit.passes.library.python.containers import as_index, positions, range_length
from anfjit.passes.library.registry import compile_time, expands, implements, macro
from anfjit.passes.parse import intrinsics


def cast(x: Any, dtype: Any) -> Any:
    """`x` in `dtype`, with no copy if it is there already."""
    return x if dtype_of(x) == dtype and not is_python_number(x) else prim.astype(x, dtype)


def cast_weak(x: Any, dtype: Any, wraps: bool) -> Any:
    """As `cast`. Unless it `wraps`, a Python int that the dtype cannot hold is an error."""
    if type(x) is int and dtype.kind in "iu" and not wraps:
        return prim.as_element(x, dtype)
    return cast(x, dtype)


def as_shape(shape: Any) -> Any:
    if kind(shape) in (Kind.LIST, Kind.RANGE) or (kind(shape) == Kind.ARRAY and shape.ndim):
        unsupported("a shape that is {}, and not a tuple", shape)
    if kind(shape) != Kind.TUPLE:
        return (as_index(shape),)
    extents: Any = ()
    for extent in shape:
        extents += (as_index(extent),)
    return extents


@compile_time
def _place(key: int, length: int) -> int:
    return range(length)[key]


@macro(intrinsics.frozen_list, keeps_unions=True)
def _frozen_list(s: S, items: Node) -> Node:
    return s.call(tuple, items)


@expands(intrinsics.with_item)
def _with_item(items: Any, key: Any, value: Any) -> Any:
    if kind(items) == Kind.SEQUENCE:
        listed = list(items)
        listed[key] = value
        return tuple(listed)
    if kind(items) != Kind.TUPLE or kind(key) != Kind.NUMBER:
        unsupported("a store at {} to a list that NumPy takes as a shape or a key", key)
    if is_constant(key) or kind(value) != Kind.NUMBER:
        return replaced(items, _place(key, len(items)), value)
    place, changed = range(len(items))[key], items
    for own in positions(items):
        changed = replaced(changed, own, value if own == place else items[own])
    return changed


@compile_time
def fortran_or_c(like: Array) -> Literal["C", "F"]:
    backward = plain_order(like.shape, tuple(range(like.ndim))[::-1])
    return "F" if like.dense and like.order == backward and not like.c_contiguous else "C"


@compile_time
def _order(order: str, ndim: int, like: Array | None = None) -> tuple[int, ...]:
    if order == "K" and like is not None:
        return like.order if like.ndim == ndim else tuple(range(ndim))
    if order == "A" and like is not None and (like.dense or ndim < 2):
        order = fortran_or_c(like)
    if order not in ("C", "F"):
        raise CompileError(f"cannot compile order={order!r}")
    return tuple(range(ndim))[:: 1 if order == "C" else -1]


@implements(np.empty)
def empty(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    extents = as_shape(shape)
    return prim.empty(as_dtype(dtype, float), _order(order, len(extents)), *extents)


@expands(np.ndarray)
def _ndarray(shape: Any, dtype: Any = None, *, order: Any = None) -> Any:
    return np.empty(shape, dtype, "C" if order is None else order)


def _filled(extents: Any, value: Any, dtype: Any, order: Any) -> Any:
    if kind(value) == Kind.NUMBER:
        is_checked = type(value) is int and not versions.fills_wrap()
        element = prim.as_element(value, dtype) if is_checked else prim.astype(value, dtype)
        return prim.full(element, order, *extents)
    result = prim.empty(dtype, order, *extents)
    prim.assign(result, np.asarray(value))
    return result


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    extents = as_shape(shape)
    value = fill_value if kind(fill_value) == Kind.NUMBER else np.asarray(fill_value)
    return _filled(extents, value, as_dtype(dtype, dtype_of(value)), _order(order, len(extents)))


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    return full(shape, 0, as_dtype(dtype, float), order)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    return full(shape, 1, as_dtype(dtype, float), order)


@implements(np.empty_like)
def empty_like(prototype: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    a = asarray(prototype)
    extents = a.shape if shape is None else as_shape(shape)
    return prim.empty(as_dtype(dtype, a.dtype), _order(order, len(extents), typeof(a)), *extents)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Any:
    a = asarray(a)
    extents = a.shape if shape is None else as_shape(shape)
    axes = _order(order, len(extents), typeof(a))
    return _filled(extents, fill_value, as_dtype(dtype, a.dtype), axes)


@implements(np.zeros_like)
def zeros_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, order, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, shape=shape)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: str = "C") -> Any:
    rows, columns = prim.iota(as_index(N)), prim.iota(as_index(N if M is None else M))
    return astype(rows[:, None] + as_index(k) == columns, as_dtype(dtype, float), order)


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(np.arange)
def arange(
    first: Any = None, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, start: Any = None
) -> Any:
    if (first is None and stop is None) or (first is not None and start is not None):
        raise TypeError("arange() needs a stop, and at most one start")
    start = first if start is None else start
    start, end = (0, start) if stop is None else (0 if start is None else start, stop)
    dtype = _range_dtype(dtype_of(start), dtype_of(end), dtype_of(step), dtype)
    if dtype.kind == "f":
        if step == 0:
            raise ZeroDivisionError("division by zero")
        length = np.ceil((end - start) / step)
        if not np.isfinite(length):
            raise ValueError("arange: cannot compute length")
        origin, second = dtype.type(start), dtype.type(start + step)
        spacing = second - origin
        steps = prim.iota(max(int(length), 0))
        later = origin + prim.astype(steps, dtype) * spacing
        return prim.where(steps == 0, origin, prim.where(steps == 1, second, later))
    if stop is None and type(step) is int and step == 1:
        return cast(prim.iota(max(int(end), 0)), dtype)
    if step == 0:
        raise ZeroDivisionError("division by zero")
    count = range_length(int(start), int(end), int(step))
    return cast(prim.iota(count) * int(step) + int(start), dtype)


@compile_time
def _range_dtype(start: Any, stop: Any, step: Any, wanted: Any) -> np.dtype[Any]:
    natural = np.result_type(np.int64, start, stop, step)
    dtype = natural if wanted is None else np.dtype(wanted)
    if {natural.kind, dtype.kind} - set("iuf") or (natural.kind == "f" and dtype.kind != "f"):
        raise CompileError(f"cannot compile `arange` from {natural} to {dtype}")
    return dtype


@implements(np.copy)
def copy(a: Any, order: str = "K") -> Any:
    a = asarray(a)
    return astype(a, a.dtype, order)


@implements(np.generic.copy)
def _copy_of_a_number(x: Any) -> Any:
    return x


@implements(np.ndarray.copy)
def _copy_method(a: Any, order: str = "C") -> Any:
    return copy(a, order)


@implements(np.ndarray.astype)
def astype(
    a: Any, dtype: Any, order: str = "K", casting: str = "unsafe", *, copy: bool = True
) -> Any:
    dtype = as_dtype(dtype)
    check_cast(a.dtype, dtype, casting)
    if not copy and dtype == a.dtype and _has_order(a, order):
        return a
    axes = _order(order, a.ndim, typeof(a))
    if axes == typeof(a).order:
        return prim.astype(a, dtype)
    result = prim.empty(dtype, axes, *a.shape)
    prim.assign(result, a)
    return result


def _has_order(a: Any, order: Any) -> Any:
    if order == "K":
        return True
    if order not in ("C", "F", "A"):
        unsupported("this `order`")
    return (order != "F" and prim.is_c_contiguous(a)) or (
        order != "C" and prim.is_c_contiguous(a.T)
    )


@implements(np.astype)
def _astype_function(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    if kind(x) == Kind.NUMBER and not versions.astype_takes_scalars():
        raise TypeError("Input should be a NumPy array.")
    return astype(x, dtype, copy=copy) if kind(x) == Kind.ARRAY else x.astype(dtype)


@expands(np.generic.astype)
def _scalar_astype(x: Any, dtype: Any) -> Any:
    return prim.astype(x, as_dtype(dtype))


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    if kind(a) != Kind.ARRAY:
        a = _from_items(a, dtype)
    if order is None:
        return cast(a, as_dtype(dtype, a.dtype))
    return astype(a, as_dtype(dtype, a.dtype), order, copy=False)


@implements(np.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return asarray(np.atleast_1d(asarray(a, dtype)), None, "C")


@implements(np.asfortranarray)
def _asfortranarray(a: Any, dtype: Any = None) -> Any:
    return asarray(np.atleast_1d(asarray(a, dtype)), None, "F")


@implements(np.asarray_chkfinite)
def _asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    a = asarray(a, dtype, order)
    if not np.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: str = "K", ndmin: int = 0
) -> Any:
    if copy is not None and not copy:
        unsupported("`array` with copy=False")
    if kind(object) == Kind.ARRAY:
        a = astype(object, as_dtype(dtype, object.dtype), order, copy=copy is not None)
    else:
        a = asarray(object, dtype, order)
    return _with_at_least(a, ndmin)


def _with_at_least(a: Any, ndmin: int) -> Any:
    return a[(None,) * (ndmin - a.ndim) + (...,)] if ndmin > a.ndim else a


def _from_items(object: Any, dtype: Any) -> Any:
    _leaf_dtypes(typeof(object))  # refuses what is not made of numbers
    return _converted(object, dtype, found_dtype(object) if dtype is None else as_dtype(dtype))


def _converted(object: Any, dtype: Any, target: Any) -> Any:
    if kind(object) == Kind.NUMBER:
        element = target.type(object)
        return prim.full(element, ())
    if kind(object) == Kind.RANGE:
        return cast(arange(object.start, object.stop, object.step), target)
    if _is_grid(typeof(object)):
        return _pack(object, target)
    if len(object) == 0:
        return empty(0, dtype)
    return _assemble(object, (len(object),) + _nested_shape(object[0]), target)


def _assemble(items: Any, shape: Any, dtype: Any) -> Any:
    result = empty(shape, dtype)
    _copy_into(result, items)
    return result


def _nested_shape(items: Any) -> Any:
    if kind(items) == Kind.NUMBER:
        return ()
    if kind(items) == Kind.ARRAY:
        return items.shape
    if len(items) == 0:
        return (0,)
    return (len(items),) + _nested_shape(items[0])


def _copy_into(target: Any, items: Any) -> None:
    if kind(items) == Kind.NUMBER or target.ndim == 0 or len(items) != len(target):
        raise ValueError("setting an array element with a sequence of an inhomogeneous shape")
    if kind(items) == Kind.ARRAY:
        if items.shape != target.shape:
            raise ValueError("setting an array element with a sequence of an inhomogeneous shape")
        target[...] = items
    else:
        for position in positions(items) if kind(items) == Kind.TUPLE else range(len(items)):
            item = items[position]
            if target.ndim == 1 and np.ndim(item) == 0:
                target[position] = item
            else:
                _copy_into(target[position, ...], item)


@compile_time
def _leaf_dtypes(nested: Abstract, if_empty: Any = float) -> tuple[np.dtype[Any], ...]:
    """Each dtype that NumPy may find, depending on which members the unions hold."""
    if isinstance(nested, Array):
        return (native(nested.dtype),)
    if (scalar := scalar_of(nested)) is not None:
        return (scalar.dtype,)
    if isinstance(nested, Tuple) and nested.kind in (Kind.TUPLE, Kind.RANGE):
        found = {np.dtype(bool if nested.items else if_empty)}
        for item in nested.items:
            found = {np.result_type(a, b) for a in found for b in _leaf_dtypes(item)}
        return tuple(found)
    if isinstance(nested, Container) and nested.kind in (Kind.LIST, Kind.SEQUENCE):
        nested = nested.item
    elif len(members_of(nested)) == 1:
        raise CompileError(f"cannot compile an array made from {name_of(nested)}")
    found = {dtype for member in members_of(nested) for dtype in _leaf_dtypes(member)}
    return tuple(found) or (np.dtype(if_empty),)


@compile_time
def natural_dtype(nested: Abstract, if_empty: Any = float) -> np.dtype[Any]:
    """The dtype that NumPy finds, where that must be known while compiling."""
    first, *others = _leaf_dtypes(nested, if_empty)
    if others:
        raise CompileError("cannot compile an array made from a list whose items differ in dtype")
    return first


def found_dtype(nested: Any) -> Any:
    """The dtype that NumPy finds. If the items decide it, the code that follows branches on it."""
    if len(_leaf_dtypes(typeof(nested))) == 1:
        return natural_dtype(typeof(nested))
    found = as_dtype(bool if len(nested) else float)
    for item in nested:
        found = common_dtype(found, found_dtype(item))
    return found


def _grid_shape(nested: Abstract) -> tuple[int, ...] | None:
    if scalar_of(nested) is not None:
        return ()
    if not isinstance(nested, Tuple) or nested.kind != Kind.TUPLE or not nested.items:
        return None
    first, *others = map(_grid_shape, nested.items)
    regular = first is not None and all(other == first for other in others)
    return (len(nested.items), *(first or ())) if regular else None


@compile_time
def _is_grid(nested: Abstract) -> bool:
    """Whether these are nested tuples of numbers, of one length at each depth."""
    return _grid_shape(nested) is not None


def _as_data(numbers: tuple[Any, ...], dtype: np.dtype[Any]) -> Any:
    """None if NumPy refuses one of them, which must then fail in its turn."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return literals.frozen(np.array(numbers, dtype))
    except (ArithmeticError, TypeError, ValueError):
        return None


@macro()
def _pack(s: S, nested: Node, dtype: Node) -> Node:
    elements = [nested]
    shape = _grid_shape(nested.type) or ()
    for _ in shape:
        elements = [item for row in elements for item in s.items(row)]
    target = known_value(dtype.type)
    if len(elements) > literals.LONG and is_known(nested.type):
        if (data := _as_data(known_value(nested.type), target)) is not None:
            return s.call(copy, data)
    return s.emit(prim.pack, shape, *(s.emit(prim.as_element, x, target) for x in elements))
