"""NumPy's functions on dates, durations and structured arrays. Any other is refused."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.types.abstract import Abstract, native, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.wrapped import core_dtype, needs_wrapping
from anfjit.passes.library.meta import along, as_dtype, kind, one_axis, typeof, unsupported
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.numpy.creation import as_shape
from anfjit.passes.library.numpy.times import NAT, counts_in, is_time
from anfjit.passes.library.numpy.wrapping import core, label_of, wrap, wrapping
from anfjit.passes.library.registry import compile_time

FUNCTIONS: dict[Any, Any] = {}


def _implements(*names: str) -> Any:
    """For the functions and the methods of these names."""

    def register(function: Any) -> Any:
        found = (getattr(owner, name, None) for name in names for owner in (np, np.ndarray))
        FUNCTIONS.update(dict.fromkeys(filter(callable, found), function))
        return function

    return register


def _counts(x: Any) -> Any:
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
    _implements(name)(lambda shape, dtype: _made(make, shape, as_dtype(dtype)))

    @_implements(f"{name}_like")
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


@_implements("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    result = _made(np.empty, shape, fill_value.dtype if dtype is None else as_dtype(dtype))
    result[...] = _counts(fill_value) if dtype is None else fill_value
    return result


@_implements("astype")
def _astype(a: Any, dtype: Any) -> Any:
    target = as_dtype(dtype)
    if not _is_wrapped(target):
        if target.kind not in "iuf":
            unsupported("this conversion of {}", a)
        return prim.astype(_counts(a), target)
    if kind(a) == Kind.WRAPPED and a.dtype == target and label_of(a).is_array:
        return _copy(a, "K")
    if target.kind not in "mM" or not target.isnative:
        unsupported("this conversion of {}", a)
    counts = counts_in(a, target)
    counts = np.asarray(counts) if isinstance(a, np.ndarray) else counts
    return wrap(prim.astype(counts, _stored_as(target)[0]), target)


@compile_time
def _common(nested: Abstract) -> np.dtype[Any]:
    dtypes = [label.dtype for label in map(wrapping, parts_of(nested)) if label]
    if not dtypes:
        raise CompileError("cannot compile an array of dates without a unit")
    return np.result_type(*dtypes)


@_implements("array")
def _array(object: Any, dtype: Any = None) -> Any:
    if kind(object) in (Kind.ARRAY, Kind.WRAPPED) and isinstance(object, np.ndarray):
        return _astype(object, as_dtype(dtype, object.dtype))
    if kind(object) not in (Kind.TUPLE, Kind.LIST) or (dtype is None and len(object) == 0):
        unsupported("an array made from {}", object)
    result = _made(
        np.zeros, len(object), _common(typeof(object)) if dtype is None else as_dtype(dtype)
    )
    for place, item in enumerate(object):
        if isinstance(item, (np.ndarray, list)) or (dtype is None and kind(item) != Kind.WRAPPED):
            unsupported("an array of dates or structures made from {}", item)
        result[place] = item
    return result


@_implements("asarray")
def _asarray(a: Any, dtype: Any = None) -> Any:
    is_array = kind(a) == Kind.WRAPPED and label_of(a).is_array
    return a if is_array and as_dtype(dtype, a.dtype) == a.dtype else _array(a, dtype)


@_implements("arange")
def _arange(start: Any, stop: Any, step: Any = 1, dtype: Any = None) -> Any:
    dtype = _common(typeof((start, stop, step))) if dtype is None else as_dtype(dtype)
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


@_implements("view")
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
    if not label_of(a).is_array or (
        order != "C" and not typeof(source).c_contiguous and a.ndim > 1
    ):
        unsupported("a copy of {} in this order", a)
    result = prim.empty(typeof(source).dtype, tuple(range(source.ndim)), *source.shape)
    prim.assign(result, source)
    return wrap(result, a.dtype)


FUNCTIONS[np.copy] = lambda a: _copy(a, "K")
FUNCTIONS[np.ndarray.copy] = lambda a: _copy(a, "C")
FUNCTIONS[np.shape] = lambda a: a.shape
FUNCTIONS[np.ndim] = lambda a: a.ndim
FUNCTIONS[np.size] = lambda a: a.size


@_implements("concatenate")
def _concatenate(arrays: Any, axis: int = 0) -> Any:
    dtype = _common(typeof(arrays))
    joined = np.concatenate(each(_core_as, arrays, dtype), one_axis(axis, arrays[0].ndim))
    return wrap(joined, dtype)


def _core_as(a: Any, dtype: Any) -> Any:
    is_same = kind(a) == Kind.WRAPPED and a.dtype == dtype
    if not (is_time(a) or (is_same and typeof(core(a)).order[-1] == a.ndim)):
        unsupported("joining {} to these arrays", a)
    return core(a) if is_same else counts_in(a, dtype)


@_implements("where")
def _where(condition: Any, x: Any, y: Any, /) -> Any:
    dtype = _common(typeof((x, y)))
    return wrap(np.where(condition, _core_as(x, dtype), _core_as(y, dtype)), dtype)


def _register_mover(function: Any) -> None:
    FUNCTIONS[function] = lambda a, *rest: wrap(function(_counts(a), *rest), a.dtype)


for _name in ("reshape", "ravel", "flatten", "transpose", "flip", "roll", "repeat", "tile", "take"):
    for _owner in (np, np.ndarray):
        if hasattr(_owner, _name):
            _register_mover(getattr(_owner, _name))


# Their order, in which NaT comes last. Taking 1 from each count wraps it round to there.


def _ranks(a: Any) -> Any:
    return _counts(a) - 1


FUNCTIONS[np.sort] = lambda a, axis=-1: wrap(np.sort(_ranks(a), axis) + 1, a.dtype)
FUNCTIONS[np.unique] = lambda ar: wrap(np.unique(_ranks(ar)) + 1, ar.dtype)
_implements("min", "amin")(lambda a, axis=None: wrap(np.min(_counts(a), axis), a.dtype))
_implements("max", "amax")(lambda a, axis=None: wrap(np.max(_ranks(a), axis) + 1, a.dtype))
_implements("argmin")(lambda a, axis=None: np.argmin(_counts(a), axis))
_implements("argmax")(lambda a, axis=None: np.argmax(_ranks(a), axis))


@_implements("argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    if kind not in ("stable", "mergesort"):  # NumPy's other order of ties is its own for each dtype
        unsupported('`argsort` of dates, unless kind="stable"')
    return np.argsort(_ranks(a), axis, kind)


@_implements("searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    if not (is_time(a) and is_time(v)):
        unsupported("`searchsorted` of {} in {}", v, a)
    dtype = _common(typeof((a, v)))
    return np.searchsorted(counts_in(a, dtype) - 1, counts_in(v, dtype) - 1, side)


# Their sums and differences


@_implements("diff")
def _diff(a: Any, *, axis: int = -1) -> Any:
    lead = along(one_axis(axis, _counts(a).ndim))
    return a[(*lead, slice(1, None))] - a[(*lead, slice(None, -1))]


def _durations(a: Any) -> Any:
    if a.dtype.kind != "m":
        unsupported("a sum of {}", a)
    return _counts(a)


@_implements("sum")
def _sum(a: Any, axis: Any = None) -> Any:
    counts = _durations(a)
    return wrap(prim.where(np.any(counts == NAT, axis), NAT, np.sum(counts, axis)), a.dtype)


@_implements("cumsum")
def _cumsum(a: Any, axis: Any = None) -> Any:
    counts = _durations(a)
    return wrap(
        prim.where(np.cumsum(counts == NAT, axis) > 0, NAT, np.cumsum(counts, axis)), a.dtype
    )


@_implements("mean")
def _mean(a: Any, axis: Any = None) -> Any:
    return _sum(a, axis) / (a.size if axis is None else a.shape[axis])
