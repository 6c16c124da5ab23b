"""NumPy's functions that make or move dates, durations and structured arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.types.abstract import Abstract, Union, native, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.wrapped import core_dtype, needs_wrapping
from anfjit.passes.library.meta import as_dtype, kind, one_axis, typeof, unrolled, unsupported
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.numpy.creation import as_shape
from anfjit.passes.library.numpy.times import NAT, counts_in, is_time
from anfjit.passes.library.numpy.wrapping import core, label_of, wrap, wrapping
from anfjit.passes.library.registry import compile_time

FUNCTIONS: dict[Any, Any] = {}


def provides(*names: str) -> Any:
    """For the functions and the methods of these names."""

    def register(function: Any) -> Any:
        found = (getattr(owner, name, None) for name in names for owner in (np, np.ndarray))
        FUNCTIONS.update(dict.fromkeys(filter(callable, found), function))
        return function

    return register


def counts_of(x: Any) -> Any:
    if not is_time(x) or not label_of(x).dtype.isnative:
        unsupported("this function on {}", x)
    return core(x)


@compile_time
def _stored_as(dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """The dtype of the core, and the extents that it adds."""
    if not needs_wrapping(dtype) or (dtype.kind in "mM" and "[" not in dtype.str):
        raise CompileError(f"cannot compile an array of {dtype}")
    return core_dtype(dtype), (dtype.itemsize,) * (dtype.names is not None)


# Making them


def _made(make: Any, shape: Any, dtype: Any) -> Any:
    stored, more = _stored_as(dtype)
    return wrap(make(as_shape(shape) + more, stored), dtype)


def _register_makers(make: Any, name: str) -> None:
    provides(name)(lambda shape, dtype: _made(make, shape, as_dtype(dtype)))

    @provides(f"{name}_like")
    def like(a: Any, dtype: Any = None) -> Any:
        if a.ndim > 1 and not typeof(core(a) if kind(a) == Kind.WRAPPED else a).c_contiguous:
            unsupported("an array like {} that is not in C order", a)
        wanted = as_dtype(dtype, a.dtype)
        return _made(make, a.shape, wanted) if _is_wrapped(wanted) else make(a.shape, wanted)


_register_makers(np.empty, "empty")
_register_makers(np.zeros, "zeros")
FUNCTIONS[np.ndarray] = FUNCTIONS[np.empty]


@compile_time
def _is_wrapped(dtype: np.dtype[Any]) -> bool:
    return needs_wrapping(dtype)


@provides("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    result = _made(np.empty, shape, fill_value.dtype if dtype is None else as_dtype(dtype))
    if result.dtype.names and kind(fill_value) != Kind.WRAPPED:
        unsupported("structured data that is filled with {}", fill_value)
    result[...] = fill_value
    return result


@provides("full_like")
def _full_like(a: Any, fill_value: Any) -> Any:
    result = np.empty_like(counts_of(a))
    result[...] = counts_in(fill_value, a.dtype)
    return wrap(result, a.dtype)


@provides("astype")
def _astype(a: Any, dtype: Any) -> Any:
    target = as_dtype(dtype)
    if not _is_wrapped(target):
        if target.kind not in "iuf":
            unsupported("this conversion of {}", a)
        return prim.astype(counts_of(a), target)
    if kind(a) == Kind.WRAPPED and a.dtype == target and label_of(a).is_array:
        return _copy(a, "K")
    if target.kind not in "mM" or not target.isnative:
        unsupported("this conversion of {}", a)
    is_real = kind(a) in (Kind.ARRAY, Kind.NUMBER) and a.dtype.kind == "f"
    counts = _whole(a) if is_real else counts_in(a, target)
    counts = np.asarray(counts) if isinstance(a, np.ndarray) else counts
    return wrap(prim.astype(counts, _stored_as(target)[0]), target)


FUNCTIONS[np.generic.astype] = _astype


def _whole(reals: Any) -> Any:
    return prim.where(np.isnan(reals), NAT, prim.astype(reals, np.dtype(np.int64)))


def _dtypes_in(nested: Abstract) -> list[np.dtype[Any]]:
    return [label.dtype for label in map(wrapping, parts_of(nested)) if label]


@compile_time
def common(nested: Abstract) -> np.dtype[Any]:
    if not (dtypes := _dtypes_in(nested)):
        raise CompileError("cannot compile an array of dates without a unit")
    if any(isinstance(part, Union) and len(set(_dtypes_in(part))) > 1 for part in parts_of(nested)):
        raise CompileError("cannot compile an array of items whose dtypes vary at run time")
    try:
        return np.result_type(*dtypes)
    except TypeError as error:
        raise CompileError(f"cannot compile an array of these items: {error}") from None


@provides("array")
def _array(object: Any, dtype: Any = None) -> Any:
    if kind(object) in (Kind.ARRAY, Kind.WRAPPED) and isinstance(object, np.ndarray):
        return _astype(object, as_dtype(dtype, object.dtype))
    if kind(object) not in (Kind.TUPLE, Kind.LIST):
        unsupported("an array made from {}", object)
    if dtype is None and len(object) == 0:
        return np.zeros(0)
    wanted = common(typeof(object)) if dtype is None else as_dtype(dtype)
    if dtype is not None and wanted.names and kind(object) == Kind.TUPLE:
        result = _made(np.zeros, (), wanted)
        result[()] = object
        return result
    result = _made(np.zeros, len(object), wanted)
    for place, item in enumerate(object):
        if isinstance(item, (np.ndarray, list)) or (dtype is None and kind(item) != Kind.WRAPPED):
            unsupported("an array of dates or structures made from {}", item)
        result[place] = item
    return result


@provides("asarray")
def _asarray(a: Any, dtype: Any = None) -> Any:
    is_array = kind(a) == Kind.WRAPPED and label_of(a).is_array
    return a if is_array and as_dtype(dtype, a.dtype) == a.dtype else _array(a, dtype)


@provides("arange")
def _arange(start: Any, stop: Any, step: Any = 1, dtype: Any = None) -> Any:
    dtype = common(typeof((start, stop, step))) if dtype is None else as_dtype(dtype)
    if type(stop) is int or (is_time(stop) and stop.dtype.kind != dtype.kind):
        unsupported("`arange` of dates up to {}", stop)
    first, last = counts_in(start, dtype), counts_in(stop, dtype)
    stride = counts_in(step, _duration(dtype))
    if NAT in (first, last, stride) or stride == 0:
        raise ValueError("arange: the bounds and the step cannot be NaT, nor the step zero")
    return wrap(np.arange(int(first), int(last), int(stride)), dtype)


@compile_time
def _duration(dtype: np.dtype[Any]) -> np.dtype[Any]:
    _stored_as(dtype)
    return np.dtype(dtype.str.replace("M8", "m8"))


@provides("view")
def _view(a: Any, dtype: Any) -> Any:
    target, source = as_dtype(dtype), core(a) if kind(a) == Kind.WRAPPED else a
    if (
        not isinstance(a, np.ndarray)
        or a.dtype.names
        or target.names
        or target.itemsize != a.itemsize
    ):
        unsupported("this view of {}", a)
    if not (a.dtype.isnative and target.isnative):
        unsupported("a view in another byte order")
    return wrap(source.view(np.int64), target) if _is_wrapped(target) else source.view(target)


def over_bytes(data: Any, dtype: Any, count: int, may_write: bool) -> Any:
    """So many elements of any dtype, on a contiguous vector of bytes."""
    if not _is_wrapped(dtype):
        return prim.restride(data, _checked(dtype), may_write, 0, count, dtype.itemsize)
    stored, more = _stored_as(dtype)
    layout = count, *more, dtype.itemsize, *(1,) * len(more)
    return wrap(prim.restride(data, stored, may_write, 0, *layout), dtype)


@compile_time
def _checked(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if native(dtype).kind not in "iufc" or dtype.char in "gG":
        raise CompileError(f"cannot compile a view of bytes as {dtype}")
    return dtype


# Their elements, moved


def _copy(a: Any, order: str) -> Any:
    source = core(a)
    if kind(source) != Kind.ARRAY or (
        order != "C" and not typeof(source).c_contiguous and a.ndim > 1
    ):
        unsupported("a copy of {} in this order", a)
    result = prim.empty(typeof(source).dtype, tuple(range(source.ndim)), *source.shape)
    prim.assign(result, source)
    return wrap(result, a.dtype, order == "C" and type(a) is np.void)


FUNCTIONS[np.copy] = lambda a: _copy(a, "K")
FUNCTIONS[np.isscalar] = lambda element: isinstance(element, np.generic)
FUNCTIONS[np.ndarray.copy] = lambda a: _copy(a, "C")
FUNCTIONS[np.shape] = lambda a: a.shape
FUNCTIONS[np.ndim] = lambda a: a.ndim
FUNCTIONS[np.size] = lambda a: a.size


@provides("concatenate")
def _concatenate(arrays: Any, axis: Any = 0) -> Any:
    if axis is None:
        return _concatenate(each(np.ravel, arrays))
    dtype = common(typeof(arrays))
    joined = np.concatenate(each(_core_as, arrays, dtype), one_axis(axis, arrays[0].ndim))
    return wrap(joined, dtype)


@provides("append")
def _append(arr: Any, values: Any) -> Any:
    return _concatenate((arr, values), None)


def _core_as(a: Any, dtype: Any) -> Any:
    is_same = kind(a) == Kind.WRAPPED and a.dtype == dtype
    if not (is_time(a) or (is_same and typeof(core(a)).order[-1] == a.ndim)):
        unsupported("joining {} to these arrays", a)
    return core(a) if is_same else counts_in(a, dtype)


@provides("where")
def _where(condition: Any, x: Any, y: Any, /) -> Any:
    dtype = common(typeof((x, y)))
    chosen = np.asarray(condition)[..., None] if dtype.names else condition
    return wrap(np.where(chosen, _core_as(x, dtype), _core_as(y, dtype)), dtype)


def _reshaped(a: Any, *shape: Any) -> Any:
    if len(shape) > 1 and not all(tuple(kind(extent) == Kind.NUMBER for extent in shape)):
        unsupported("this `reshape` of {}", a)
    extents = as_shape(shape[0] if len(shape) == 1 else shape)
    return wrap(core(a).reshape(*extents, a.itemsize), a.dtype)


def _raveled(a: Any, *order: Any) -> Any:
    if order or not typeof(core(a)).c_contiguous:
        unsupported("this `ravel` of {}", a)
    return _reshaped(a, a.size)


def _transposed(a: Any, *axes: Any) -> Any:
    if axes:
        unsupported("`transpose` of {} with axes", a)
    return wrap(prim.transpose(core(a), (*unrolled(0, a.ndim)[::-1], a.ndim)), a.dtype)


def _not_of_records(a: Any, *rest: Any) -> Any:
    unsupported("this function on {}", a)


def _register_mover(function: Any, of_records: Any) -> None:
    def move(a: Any, *rest: Any) -> Any:
        if isinstance(a, np.ndarray) and a.dtype.names:
            return of_records(a, *rest)
        return wrap(function(counts_of(a), *rest), a.dtype)

    FUNCTIONS[function] = move


_OF_RECORDS = {"reshape": _reshaped, "ravel": _raveled, "transpose": _transposed}
for _name in (*_OF_RECORDS, "flatten", "flip", "roll", "repeat", "tile", "take", "delete"):
    for _owner in (np, np.ndarray):
        if hasattr(_owner, _name):
            _register_mover(getattr(_owner, _name), _OF_RECORDS.get(_name, _not_of_records))
