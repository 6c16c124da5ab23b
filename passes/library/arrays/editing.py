"""New arrays with elements repeated, left out, put in, or added around the edges."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.arrays.common import function_and_method, replaced
from anfjit.passes.library.arrays.creation import as_shape, natural_dtype
from anfjit.passes.library.arrays.reshaping import flat
from anfjit.passes.library.arrays.selection import as_indices, taken
from anfjit.passes.library.language.containers import as_index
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
from anfjit.passes.library.registry import compile_time, implements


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
    if kind(repeats) == "number":
        count = int(repeats)
        result = np.empty(a.shape[: axis + 1] + (count,) + a.shape[axis + 1 :], a.dtype)
        result[...] = np.expand_dims(a, axis + 1)
        return prim.reshape(result, *replaced(a.shape, axis, length * count))
    counts = np.broadcast_to(as_indices(repeats), length)
    if (counts < 0).any():
        raise ValueError("repeats may not contain negative values.")
    sources, used = np.empty(counts.sum(), np.int64), 0
    for place in range(length):
        for _ in range(counts[place]):
            sources[used] = place
            used += 1
    return taken(a, sources, axis)


@implements(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis = _with_axis(arr, axis)
    kept = np.ones(a.shape[axis], bool)
    key = (
        obj
        if kind(obj) in ("slice", "number")
        else np.asarray(obj, natural_dtype(typeof(obj), int))
    )
    if kind(key) == "array" and key.dtype.kind == "b" and key.shape != kept.shape:
        raise ValueError("a boolean obj must be one-dimensional and as long as the axis")
    kept[key] = False
    return taken(a, np.flatnonzero(kept), axis)


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a, axis = _with_axis(arr, axis)
    length = a.shape[axis]
    if kind(obj) == "slice" or np.ndim(obj) > 1 or dtype_of(np.asarray(obj)).kind not in "iu":
        unsupported("`insert` at {}", obj)
    places = flat(as_indices(obj))
    if ((places < -length) | (places > length)).any():
        raise IndexError(f"an index is out of bounds for axis {axis} with size {length}")
    places = prim.where(places < 0, places + length, places)
    new = np.array(values, a.dtype, ndmin=a.ndim)
    if np.ndim(obj) == 0:
        new = np.moveaxis(new, 0, axis)
    if len(places) == 1:
        places = places[0] + prim.iota(new.shape[axis])
    else:
        places[np.argsort(places)] += prim.iota(len(places))
    result = np.empty(replaced(a.shape, axis, length + len(places)), a.dtype)
    old = np.ones(length + len(places), bool)
    old[places] = False
    result[along(axis) + (places,)] = new
    result[along(axis) + (old,)] = a
    return result


@implements(np.trim_zeros)
def _trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if kind(filt) != "array" or filt.ndim != 1 or trim not in ("f", "b", "fb", "bf"):
        unsupported("`trim_zeros` other than at the ends of a vector")
    found = np.flatnonzero(filt)
    if len(found) == 0:
        return filt[:0]
    return filt[None if trim == "b" else found[0] : None if trim == "f" else found[-1] + 1]


@compile_time
def _constant_pairs(given: Any, ndim: int) -> Any:
    return tuple(map(tuple, np.broadcast_to(given, (ndim, 2)).tolist()))


def _pairs(given: Any, ndim: int) -> Any:
    """A value for before and one for after, on each axis."""
    return _constant_pairs(given, ndim) if is_constant(given) else np.broadcast_to(given, (ndim, 2))


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Any:
    a = np.asarray(array)
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    if constant_values is not None and mode != "constant":
        raise ValueError("constant_values needs the mode 'constant'")
    widths, shape = _pairs(pad_width, a.ndim), a.shape
    inside: Any = ()
    for axis in unrolled(a.ndim):
        before, after = as_index(widths[axis][0]), as_index(widths[axis][1])
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
        if mode != "constant" and a.shape[axis] == 0 and before + after:
            raise ValueError(f"can't extend empty axis {axis} in a mode other than 'constant'")
        inside += (slice(before, before + a.shape[axis]),)
        shape = replaced(shape, axis, before + a.shape[axis] + after)
    result = np.empty_like(a, order="A" if typeof(a).dense else "C", shape=shape)
    result[inside] = a
    values = _pairs(0 if constant_values is None else constant_values, a.ndim)
    for axis in unrolled(a.ndim):
        # Earlier axes are complete by now, and later ones will copy what is written here.
        band = result[along(axis + 1) + inside[axis + 1 :]]
        _fill_margins(np.moveaxis(band, axis, 0), inside[axis], mode, values[axis])
    return result


def _fill_margins(band: Any, inside: Any, mode: str, values: Any) -> None:
    start, stop = inside.start, inside.stop
    if mode == "constant":
        band[:start], band[stop:] = values[0], values[1]
    elif mode in ("maximum", "minimum", "mean"):
        if stop - start < len(band):
            band[:start] = band[stop:] = _statistic(band[inside], mode)
    else:
        for margin in range(len(band) - (stop - start)):
            place = margin if margin < start else margin + stop - start
            band[place] = band[start + _source(place - start, stop - start, mode)]


def _statistic(part: Any, mode: str) -> Any:
    if mode != "mean":
        return part.max(0) if mode == "maximum" else part.min(0)
    return np.rint(part.mean(0)) if part.dtype.kind in "iu" else part.mean(0)


def _source(place: int, length: int, mode: str) -> int:
    if mode == "edge":
        return 0 if place < 0 else length - 1
    if mode == "wrap":
        return place % length
    if mode not in ("reflect", "symmetric"):
        unsupported("`pad` in this mode")
    turn = 2 * length - 2 if mode == "reflect" else 2 * length - 1
    place %= max(turn, 1) if mode == "reflect" else turn + 1
    return place if place < length else turn - place
