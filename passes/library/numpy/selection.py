"""Functions that pick or write elements by index or by mask."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    along,
    as_dtype,
    dtype_of,
    is_python_number,
    kind,
    one_axis,
    typeof,
    unrolled,
    unsupported,
    with_new_axes,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    check_cast,
    coordinates,
    deliver,
    dtype_from,
    each,
    function_and_method,
    operand,
    other_axes,
    product,
    unwrapped,
)
from anfjit.passes.library.numpy.creation import as_shape, cast, cast_weak, natural_dtype
from anfjit.passes.library.numpy.overlapping import overlaps, store_run_by_run
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.registry import expands, implements


def as_indices(given: Any) -> Any:
    found = np.asarray(given, natural_dtype(typeof(given), np.int64))
    if found.dtype.kind not in "biu":
        if kind(given) != Kind.ARRAY:
            unsupported("indices that are not integers")
        raise TypeError("indices must be integers")
    return cast(found, as_dtype(np.int64))


def taken(a: Any, indices: Any, axis: int) -> Any:
    """`take`, with a result in C order."""
    found = a[along(axis) + (unwrapped(indices),)]
    return np.copy(found, "C") if kind(found) == Kind.ARRAY else found


def _in_range(indices: Any, length: int, mode: str) -> Any:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("mode must be one of 'clip', 'raise' or 'wrap'")
    if mode == "raise":
        return indices
    return indices % length if mode == "wrap" else np.minimum(np.maximum(indices, 0), length - 1)


@function_and_method("take")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a = flat(a) if axis is None else np.atleast_1d(a)
    axis = 0 if axis is None else one_axis(axis, a.ndim)
    return deliver(taken(a, _in_range(as_indices(indices), a.shape[axis], mode), axis), out)


def spread_along(vector: Any, axis: int, ndim: int) -> Any:
    return vector[with_new_axes(other_axes((axis,), ndim), ndim)]


def _key_along(a: Any, indices: Any, axis: int) -> Any:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key: Any = ()
    for own in unrolled(a.ndim):
        key += (indices if own == axis else spread_along(prim.iota(a.shape[own]), own, a.ndim),)
    return key


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    a = flat(arr) if axis is None else arr
    return a[_key_along(a, indices, 0 if axis is None else one_axis(axis, a.ndim))]


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    if axis is None:
        unsupported("`put_along_axis` without an axis")
    arr[_key_along(arr, indices, one_axis(axis, arr.ndim))] = values


def put_cycling(a: Any, places: Any, values: Any) -> None:
    """Write `values`, over and over, to places that count in C order. They may overlap `a`."""
    if not prim.is_writeable(a):
        raise ValueError("the output array is read-only")
    for turn in range(len(places) if values.size else 0):
        place = int(places[turn])
        if place < -a.size or place >= a.size:
            raise IndexError(f"index {place} is out of bounds for size {a.size}")
        a[coordinates(place % a.size, a.shape)] = values[
            coordinates(turn % values.size, values.shape)
        ]


def _values_for(a: Any, values: Any, casting: str) -> Any:
    if kind(values) == Kind.ARRAY:
        check_cast(values.dtype, a.dtype, casting)
    return flat(np.array(values, a.dtype))


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    places = np.copy(_in_range(flat(as_indices(ind)), a.size, mode))
    values = _values_for(a, v, "unsafe")
    # NumPy writes to a copy of such an array, so a bad index leaves it as it was.
    if (
        len(values)
        and not prim.is_c_contiguous(a)
        and ((places < -a.size) | (places >= a.size)).any()
    ):
        raise IndexError(f"an index is out of bounds for size {a.size}")
    put_cycling(a, places, values)


@implements(np.ndarray.put)
def _put_method(a: Any, indices: Any, values: Any, mode: str = "raise") -> None:
    put(a, indices, values, mode)


def _masked_places(a: Any, mask: Any) -> Any:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.flatnonzero(mask)


@implements(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    places, values = _masked_places(arr, mask), _values_for(arr, vals, "safe")
    if len(places) and not len(values):
        raise ValueError("Cannot insert from an empty array!")
    if not ((overlaps(arr, mask) or overlaps(arr, vals)) and prim.is_c_contiguous(arr)):
        return put_cycling(arr, places, values)
    # NumPy reads them as it goes, if they are contiguous.
    chosen, values, turn = _uncopied(mask), _uncopied(np.asarray(vals, arr.dtype)), 0
    for place in range(arr.size if len(values) else 0):
        if chosen[place]:
            arr[coordinates(place, arr.shape)] = values[turn % len(values)]
            turn += 1
    return None


def _uncopied(a: Any) -> Any:
    return np.ascontiguousarray(a).reshape(-1)


def live_values(a: Any, values: Any) -> Any:
    """For `.flat`, which reads an array of its own dtype as it goes."""
    is_own = kind(values) == Kind.ARRAY and values.ndim > 0 and values.dtype == a.dtype
    return values if is_own else _values_for(a, values, "unsafe")


@implements(np.putmask)
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    places, values = _masked_places(a, mask), _values_for(a, values, "safe")
    if len(values):
        put_cycling(a, places, values[places % len(values)])


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    source = operand(src)
    if is_python_number(source):
        dtype = dtype_from(np.result_type, typeof(dst), typeof(source))
        wraps = dtype.kind in "iu" and versions.fills_wrap()
        source = cast(source, dtype) if wraps else dtype.type(source)
    check_cast(dtype_of(source), dst.dtype, casting)
    if kind(source) == Kind.NUMBER and dst.ndim > 0 and overlaps(dst, where):
        if where.shape == dst.shape:
            return store_run_by_run(dst, where, np.full(1, source, dst.dtype))
    return assign_where(dst, source, where)


def assign_where(target: Any, source: Any, where: Any) -> None:
    if where is True:
        prim.assign(target, source)
    else:
        mask = operand(where)
        check_cast(dtype_of(mask), as_dtype(bool), "safe")
        prim.assign(target, prim.where(mask, cast(source, target.dtype), target))


@function_and_method("choose")
def _choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    options = each(operand, choices) if kind(choices) == Kind.TUPLE else np.asarray(choices)
    index = _in_range(as_indices(a), len(options), mode)
    if np.any((index < 0) | (index >= len(options))):
        raise ValueError("invalid entry in choice array")
    if kind(options) == Kind.TUPLE:
        dtype = dtype_from(np.result_type, *each(typeof, options))
        options = each(cast_weak, options, dtype, versions.choose_wraps())
    else:
        dtype = options.dtype
    result = np.asarray(prim.where(index == 0, cast(options[0], dtype), dtype.type(0)))
    for place in (
        unrolled(1, len(options)) if kind(options) == Kind.TUPLE else range(1, len(options))
    ):
        result = np.where(index == place, cast(options[place], dtype), result)
    return deliver(unwrapped(np.copy(result, "C")), out)


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if kind(condlist) != Kind.TUPLE or kind(choicelist) != Kind.TUPLE:
        unsupported("`select` with lists that are not written out in the call")
    if len(condlist) != len(choicelist) or not condlist:
        raise ValueError("select needs conditions, and as many choices")
    choices = each(operand, choicelist + (default,))
    dtype = dtype_from(np.result_type, *each(typeof, choices))
    result = cast(choices[-1], dtype)
    for place in unrolled(len(condlist) - 1, -1, -1):
        condition = np.asarray(condlist[place])
        if condition.dtype.kind != "b":
            raise TypeError(f"invalid entry {place} in condlist: should be boolean ndarray")
        result = np.where(condition, cast(choices[place], dtype), result)
    return np.copy(result, "C")


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return _take(a, np.flatnonzero(condition), axis)


@implements(np.ndarray.compress)
def _compress_method(a: Any, condition: Any, axis: Any = None) -> Any:
    return compress(condition, a, axis)


@implements(np.extract)
def _extract(condition: Any, arr: Any) -> Any:
    if np.size(condition) == np.size(arr):
        return flat(arr)[flat(condition) != 0]
    return flat(arr)[np.flatnonzero(condition)]


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    places, extents = unwrapped(as_indices(indices)), as_shape(shape)
    if order not in ("C", "F") or np.any((places < 0) | (places >= product(extents))):
        raise ValueError("an index is out of bounds, or the order is neither 'C' nor 'F'")
    if order == "F":
        return coordinates(places + 0, extents[::-1])[::-1]
    return coordinates(places + 0, extents)


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Any:
    extents = as_shape(dims)
    if order not in ("C", "F") or len(multi_index) != len(extents):
        raise ValueError("ravel_multi_index needs an index for each axis, and order 'C' or 'F'")
    position = np.int64(0)
    for axis in unrolled(len(extents))[:: 1 if order == "C" else -1]:
        index = _in_range(as_indices(multi_index[axis]), extents[axis], mode)
        if np.any((index < 0) | (index >= extents[axis])):
            raise ValueError("invalid entry in coordinates array")
        position = position * extents[axis] + index
    return position


def _flat_places(a: Any, key: Any) -> Any:
    if kind(key) == Kind.TUPLE:
        unsupported("a tuple as an index of `.flat`")
    return prim.iota(a.size)[key]


@expands(inspect.getattr_static(np.flatiter, "__getitem__"))
def _get_flat(iterator: Any, key: Any) -> Any:
    a = prim.tuple_get(iterator, 0)
    if a.ndim == 0:
        unsupported("`.flat` of an array without dimensions")
    return a[coordinates(_flat_places(a, key), a.shape)]


@expands(inspect.getattr_static(np.flatiter, "__setitem__"))
def _set_flat(iterator: Any, key: Any, value: Any) -> None:
    a = prim.tuple_get(iterator, 0)
    if kind(key) == Kind.NUMBER:
        a[coordinates(_flat_places(a, key), a.shape)] = value
    else:
        put_cycling(a, flat(_flat_places(a, key)), live_values(a, value))


@implements(np.ndarray.item, np.generic.item)
def _item(a: Any, *args: Any) -> Any:
    a, key = np.asarray(a), args[0] if len(args) == 1 and kind(args[0]) == Kind.TUPLE else args
    if len(key) not in (0, 1, a.ndim) or (not key and a.size != 1):
        raise ValueError("item needs an array of size 1, one index, or an index for each axis")
    return _as_python(
        a[key] if len(key) > 1 else a[coordinates(_flat_places(a, key[0] if key else 0), a.shape)]
    )


def _as_python(x: Any) -> Any:
    family = dtype_of(x).kind
    return (
        bool if family == "b" else int if family in "iu" else float if family == "f" else complex
    )(x)


@implements(np.ndarray.tolist, np.generic.tolist)
def _tolist(a: Any) -> Any:
    return _as_python(unwrapped(a)) if a.ndim == 0 else [_tolist(item) for item in a]
