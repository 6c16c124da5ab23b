"""NumPy functions that rearrange, join or search arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import Array
from anfjit.ir.errors import CompileError
from anfjit.passes.library.arrays.creation import as_shape, copy
from anfjit.passes.library.language.containers import as_index, positions
from anfjit.passes.library.meta import (
    all_axes,
    along,
    is_constant,
    kind,
    one_axis,
    typeof,
    unrolled,
    unsupported,
    with_new_axes,
)
from anfjit.passes.library.registry import compile_time, expands, implements


@expands(np.shape)
def _shape(a: Any) -> Any:
    return np.asarray(a).shape


@expands(np.ndim)
def _ndim(a: Any) -> Any:
    return 0 if kind(a) == "number" else np.asarray(a).ndim


@expands(np.size)
def _size(a: Any) -> Any:
    return np.asarray(a).size


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    a = np.asarray(a)
    return prim.transpose(a, unrolled(a.ndim)[::-1] if axes is None else all_axes(axes, a.ndim))


@implements(np.ndarray.transpose)
def _transpose_method(a: Any, *axes: Any) -> Any:
    return transpose(a, None if not axes else axes[0] if len(axes) == 1 else axes)


@implements(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    a = np.asarray(a)
    return prim.transpose(a, _permutation(np.swapaxes, a.ndim, axis1, axis2))


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return prim.transpose(a, _permutation(np.moveaxis, a.ndim, source, destination))


@compile_time
def _permutation(function: Any, ndim: int, *arguments: Any) -> tuple[int, ...]:
    """Extents that equal their axes show where the function puts each."""
    return function(np.empty(range(ndim)), *arguments).shape  # type: ignore[no-any-return]


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    a = np.asarray(a)
    ndim = a.ndim + (len(axis) if kind(axis) == "tuple" else 1)
    return a[with_new_axes(all_axes(axis, ndim), ndim)]


@implements(np.squeeze, np.ndarray.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    axes = _unit_axes(typeof(a)) if axis is None else all_axes(axis, a.ndim)
    key: Any = ()
    for own in unrolled(a.ndim):
        if own in axes and a.shape[own] != 1:
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
        key += (0 if own in axes else slice(None),)
    return a[key + (...,)] if axes else a


@compile_time
def _unit_axes(array: Array) -> tuple[int, ...]:
    if None in array.shape:
        raise CompileError("cannot compile `squeeze` without an axis where extents are not known")
    return tuple(axis for axis, extent in enumerate(array.shape) if extent == 1)


@implements(np.ravel, np.ndarray.ravel)
def ravel(a: Any) -> Any:
    a = np.asarray(a)
    return prim.reshape(a, a.size) if prim.is_c_contiguous(a) else flatten(a)


@implements(np.ndarray.flatten)
def flatten(a: Any) -> Any:
    return copy(a) if a.ndim == 1 else prim.reshape(copy(a, "C"), a.size)


def flat(a: Any) -> Any:
    """The elements in C order, for reading only: it may or may not be a view."""
    a = np.asarray(a)
    if a.ndim == 1:
        return a
    return prim.reshape(a, a.size) if typeof(a).c_contiguous else flatten(a)


@implements(np.reshape)
def reshape(a: Any, /, shape: Any) -> Any:
    a = np.asarray(a)
    wanted = as_shape(shape)
    known, unknown = 1, 0
    for extent in wanted:
        known, unknown = known * (1 if extent < 0 else extent), unknown + (extent < 0)
    if unknown > 1:
        raise ValueError("can only specify one unknown dimension")
    if unknown and known == 0:
        raise ValueError("cannot reshape an array with an unknown dimension beside an empty one")
    extents: Any = ()
    for extent in wanted:
        extents += (a.size // known if extent < 0 else extent,)
    if typeof(a).c_contiguous:
        return prim.reshape(a, *extents)
    if typeof(a).dense and is_constant(a.shape) and is_constant(extents):
        if _must_copy(typeof(a), extents):
            return prim.reshape(copy(a, "C"), *extents)
    return unsupported("`reshape` of an array that is not C-contiguous, where it may be a view")


@compile_time
def _must_copy(array: Array, extents: tuple[int, ...]) -> bool:
    shape: Any = array.shape
    strides = np.empty([shape[axis] for axis in array.order], bool).strides
    model = np.lib.stride_tricks.as_strided(
        np.empty(array.size or 0, bool), shape, [strides[i] for i in np.argsort(array.order)]
    )
    return not np.may_share_memory(model, model.reshape(extents))


@implements(np.ndarray.reshape)
def _reshape_method(a: Any, first: Any, /, *others: Any) -> Any:
    return reshape(a, (first,) + others if others else first)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = np.asarray(m)
    key: Any = ()
    for own in unrolled(m.ndim):
        key += (slice(None, None, -1 if own in all_axes(axis, m.ndim) else None),)
    return m[key]


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        rolled = prim.rotate(flat(a), as_index(shift), 0)
        return rolled if a.ndim == 1 else prim.reshape(rolled, *a.shape)
    axes = axis if kind(axis) == "tuple" else (axis,)
    shifts = shift if kind(shift) == "tuple" else (shift,) * len(axes)
    if len(axes) != len(shifts) or not axes:
        unsupported("`roll` with different numbers of shifts and axes")
    for position in positions(axes):
        a = prim.rotate(a, as_index(shifts[position]), one_axis(axes[position], a.ndim))
    return a


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: int = 0) -> Any:
    if kind(arrays) != "tuple" or not arrays:
        unsupported("`concatenate` of {}", arrays)
    pieces: Any = ()
    for item in arrays:
        pieces += (np.asarray(item),)
    first = pieces[0]
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis, length, dtypes = one_axis(axis, first.ndim), 0, ()
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for piece in pieces:
        if piece.ndim != first.ndim:
            raise ValueError("all the input arrays must have same number of dimensions")
        if piece.shape[:axis] != before or piece.shape[axis + 1 :] != after:
            raise ValueError("all the dimensions except for the concatenation axis must match")
        length, dtypes = length + piece.shape[axis], dtypes + (piece.dtype,)  # type: ignore[assignment]
    result, start = np.empty(before + (length,) + after, common_dtype(*dtypes)), 0
    for piece in pieces:
        result[along(axis) + (slice(start, start + piece.shape[axis]),)] = piece
        start += piece.shape[axis]
    return result


@compile_time
def common_dtype(*dtypes: Any) -> np.dtype[Any]:
    return np.result_type(*dtypes)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    if kind(arrays) != "tuple":
        unsupported("`stack` of {}", arrays)
    pieces: Any = ()
    for item in arrays:
        pieces += (expand_dims(item, axis),)
    return concatenate(pieces, axis)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.asarray(a)
    if n < 0 or a.ndim == 0:
        raise ValueError("diff needs a non-negative order, and at least one dimension")
    lead = along(one_axis(axis, a.ndim))
    for _ in unrolled(n):
        later, earlier = a[lead + (slice(1, None),)], a[lead + (slice(None, -1),)]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    present = flat(a) != 0
    count = int(present.sum())
    found, used = np.empty(count + 1, np.int64), 0
    for position in range(len(present)):  # no branch: a slot is overwritten until it is kept
        found[used] = position
        used += int(present[position])
    return found[:count]


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    rest = flatnonzero(a)
    indices: Any = ()
    for extent in a.shape[:0:-1]:
        rest, indices = rest // extent, (rest % extent,) + indices
    return (rest,) + indices


@implements(np.ndarray.fill)
def _fill(a: Any, value: Any) -> None:
    if kind(value) != "number":
        unsupported("`fill` with {}", value)
    a[...] = value
