"""New arrays with elements repeated, left out or put in."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    along,
    dtype_of,
    is_constant,
    kind,
    one_axis,
    typeof,
    unrolled,
    unsupported,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import function_and_method, in_threads, replaced
from anfjit.passes.library.numpy.creation import as_shape, fortran_or_c, natural_dtype
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.selection import as_indices, taken
from anfjit.passes.library.registry import implements

_BLOCK = 256
_RUN = 8  # copies of an element, below which a loop over them costs more than they do


def _with_axis(a: Any, axis: Any) -> Any:
    return (flat(a), 0) if axis is None else (np.asarray(a), one_axis(axis, np.ndim(a)))


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    counts = as_shape(reps)
    a = np.asarray(A)[(None,) * max(len(counts) - np.ndim(A), 0) + (...,)]
    counts = (1,) * (a.ndim - len(counts)) + counts
    pairs: Any = ()
    shape: Any = ()
    for axis in unrolled(a.ndim):
        pairs += (counts[axis], a.shape[axis])
        shape += (counts[axis] * a.shape[axis],)
    result = np.empty(pairs, a.dtype)
    result[...] = a[(None, slice(None)) * a.ndim + (...,)]
    return prim.reshape(result, *shape)


@function_and_method("repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, axis = _with_axis(np.atleast_1d(a), axis)
    length = a.shape[axis]
    if kind(repeats) == Kind.NUMBER:
        count = int(repeats)
        result = np.empty(a.shape[: axis + 1] + (count,) + a.shape[axis + 1 :], a.dtype)
        if axis == a.ndim - 1 and not is_constant(count) and count < _RUN:
            _repeat_briefly(prim.reshape(result, a.size, count), flat(a))
        else:
            result[...] = np.expand_dims(a, axis + 1)
        return prim.reshape(result, *replaced(a.shape, axis, length * count))
    counts = np.broadcast_to(as_indices(repeats), length)
    if (counts < 0).any():
        raise ValueError("repeats may not contain negative values.")
    if a.ndim == 1:
        return _in_runs(a, counts)
    return taken(a, _in_runs(prim.iota(length), counts), axis)


def _in_runs(values: Any, counts: Any) -> Any:
    result, used = np.empty(counts.sum(), values.dtype), np.int64(0)
    for place in range(len(values)):
        value, written = values[place], 0
        if used + _RUN <= len(result):  # what goes beyond a short run is overwritten by the next
            for step in unrolled(_RUN):
                result[used + step] = value
            written = _RUN
        for step in range(written, counts[place]):
            result[used + step] = value
        used += counts[place]
    return result


def _repeat_briefly(rows: Any, values: Any) -> None:
    """Down the columns of a block that stays in the cache, since a row is too short for a loop."""
    for block in in_threads((len(values) + _BLOCK - 1) // _BLOCK):
        part = slice(block * _BLOCK, block * _BLOCK + _BLOCK)
        for column in range(rows.shape[1]):
            rows[part, column] = values[part]


@implements(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis = _with_axis(arr, axis)
    kept = np.ones(a.shape[axis], bool)
    key = (
        obj
        if kind(obj) in (Kind.SLICE, Kind.NUMBER)
        else np.asarray(obj, natural_dtype(typeof(obj), int))
    )
    if kind(key) == Kind.ARRAY and key.dtype.kind == "b" and key.shape != kept.shape:
        raise ValueError("a boolean obj must be one-dimensional and as long as the axis")
    kept[key] = False
    if kind(key) == Kind.ARRAY and key.size != 1:
        return a[along(axis) + (kept,)]
    return np.asarray(taken(a, np.flatnonzero(kept), axis), order=fortran_or_c(typeof(a)))


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a, axis = _with_axis(arr, axis)
    length = a.shape[axis]
    if kind(obj) == Kind.SLICE or np.ndim(obj) > 1 or dtype_of(np.asarray(obj)).kind not in "iu":
        unsupported("`insert` at {}", obj)
    places = flat(as_indices(obj))
    is_checked = len(places) == 1 or not versions.insert_wraps_twice()
    if is_checked and ((places < -length) | (places > length)).any():
        raise IndexError(f"an index is out of bounds for axis {axis} with size {length}")
    places = prim.where(places < 0, places + length, places)
    new = np.array(values, a.dtype, ndmin=a.ndim)
    if np.ndim(obj) == 0:
        new = np.moveaxis(new, 0, axis)
    count = new.shape[axis] if len(places) == 1 else len(places)
    result = np.empty(replaced(a.shape, axis, length + count), a.dtype, fortran_or_c(typeof(a)))
    if len(places) == 1:
        lead, place = along(axis), int(places[0])
        result[lead + (slice(place, place + count),)] = new
        result[lead + (slice(place),)] = a[lead + (slice(place),)]
        result[lead + (slice(place + count, None),)] = a[lead + (slice(place, None),)]
        return result
    places[np.argsort(places, stable=True)] += prim.iota(count)
    old = np.ones(length + len(places), bool)
    old[places] = False
    result[along(axis) + (places,)] = new
    result[along(axis) + (old,)] = a
    return result


@implements(np.trim_zeros)
def _trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if kind(filt) != Kind.ARRAY or filt.ndim != 1 or trim not in ("f", "b", "fb", "bf"):
        unsupported("`trim_zeros` other than at the ends of a vector")
    found = np.flatnonzero(filt)
    if len(found) == 0:
        return filt[:0]
    return filt[None if trim == "b" else found[0] : None if trim == "f" else found[-1] + 1]
