"""NumPy functions that rearrange axes and elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    all_axes,
    dtype_of,
    kind,
    one_axis,
    typeof,
    unrolled,
    unsupported,
    with_new_axes,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    as_tuple,
    common_dtype,
    each,
    one_or_several,
    picked,
    product,
)
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.python.containers import as_index, positions
from anfjit.passes.library.registry import compile_time, expands, implements

__all__ = ["common_dtype", "flat"]


@expands(np.shape)
def _shape(a: Any) -> Any:
    return np.asarray(a).shape


@expands(np.ndim)
def _ndim(a: Any) -> Any:
    return 0 if kind(a) == Kind.NUMBER else np.asarray(a).ndim


@expands(np.size)
def _size(a: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if isinstance(axis, tuple) and not versions.size_takes_axes():
        raise TypeError("the axis must be an integer")
    return a.size if axis is None else product(picked(a.shape, all_axes(axis, a.ndim)))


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
    return function(np.empty(range(ndim)), *arguments).shape


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    a = np.asarray(a)
    ndim = a.ndim + (len(axis) if kind(axis) == Kind.TUPLE else 1)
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


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def _matrix_transpose(x: Any, /) -> Any:
    if np.ndim(x) < 2:
        raise ValueError("the array must have at least two dimensions")
    return swapaxes(x, -1, -2)


@implements(np.rollaxis)
def _rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return prim.transpose(a, _permutation(np.rollaxis, a.ndim, axis, start))


def _at_least(ary: Any, ndim: int) -> Any:
    a = np.asarray(ary)
    if a.ndim >= ndim:
        return a
    return a[(None,) * (min(ndim, 2) - a.ndim) + (...,) + (None,) * (ndim // 3)]


def _register_at_least(function: Any, ndim: int) -> None:
    @implements(function)
    def at_least(*arys: Any) -> Any:
        return _at_least(arys[0], ndim) if len(arys) == 1 else each(_at_least, arys, ndim)


_register_at_least(np.atleast_1d, 1)
_register_at_least(np.atleast_2d, 2)
_register_at_least(np.atleast_3d, 3)


@implements(np.fliplr)
def _fliplr(m: Any) -> Any:
    if np.ndim(m) < 2:
        raise ValueError("Input must be >= 2-d.")
    return flip(m, 1)


@implements(np.flipud)
def _flipud(m: Any) -> Any:
    if np.ndim(m) < 1:
        raise ValueError("Input must be >= 1-d.")
    return flip(m, 0)


@implements(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    m = np.asarray(m)
    if (
        len(axes) != 2
        or min(axes) < -m.ndim
        or max(axes) >= m.ndim
        or (axes[0] - axes[1]) % m.ndim == 0
    ):
        raise ValueError("rot90 needs two different axes of the array")
    if k % 2 == 0:
        return flip(m, axes) if k % 4 else m[:]
    return swapaxes(flip(m, axes[1]) if k % 4 == 1 else flip(m, axes[0]), axes[0], axes[1])


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = np.asarray(m)
    key: Any = ()
    for own in unrolled(m.ndim):
        key += (slice(None, None, -1 if own in all_axes(axis, m.ndim) else None),)
    return m[key]


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a, shift, axis = np.asarray(a), one_or_several(shift), one_or_several(axis)
    if axis is None:
        total = sum(shift) if kind(shift) == Kind.TUPLE else shift
        rolled = prim.rotate(flat(a), _as_shift(total), 0)
        return rolled if a.ndim == 1 else prim.reshape(rolled, *a.shape)
    axes, shifts = as_tuple(axis), as_tuple(shift)
    axes = axes * len(shifts) if len(axes) == 1 else axes
    shifts = shifts * len(axes) if len(shifts) == 1 else shifts
    if len(axes) != len(shifts) or not axes:
        unsupported("`roll` with different numbers of shifts and axes")
    for position in positions(axes):
        a = prim.rotate(a, _as_shift(shifts[position]), one_axis(axes[position], a.ndim))
    return a


def _as_shift(shift: Any) -> int:
    """NumPy's versions differ on a float."""
    if kind(shift) in (Kind.NUMBER, Kind.ARRAY) and dtype_of(shift).kind == "f":
        unsupported("`roll` by {}", shift)
    return as_index(shift)


@implements(np.ndarray.fill)
def _fill(a: Any, value: Any) -> None:
    if kind(value) != Kind.NUMBER:
        unsupported("`fill` with {}", value)
    a[...] = value
