"""Primitives that look at an array's memory without copying it."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.primitive import IndexMap, Primitive, Result
from anfjit.ir.types.abstract import (
    BOOL,
    DEAD,
    INT,
    NONE,
    Abstract,
    Array,
    Const,
    Extent,
    Scalar,
    Tuple,
    extent_of,
    extent_type,
    native,
    plain_order,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value

__all__ = [
    "extent",
    "is_c_contiguous",
    "is_writeable",
    "load",
    "may_overlap",
    "reshape",
    "restride",
    "stride",
    "transpose",
    "view",
]


def array_operand(x: Abstract) -> Array:
    if not isinstance(x, Array):
        raise CompileError(f"an array is needed, not {x}")
    return x


def is_index(x: Abstract) -> bool:
    scalar = scalar_of(x)
    return scalar is not None and scalar.dtype.kind in "iu"


def is_slice(x: Abstract) -> bool:
    return isinstance(x, Tuple) and x.kind == Kind.SLICE


def is_whole_slice(x: Abstract) -> bool:
    return x == Tuple((NONE, NONE, NONE), Kind.SLICE)


def may_be_outside(index: Abstract, size: Extent) -> bool:
    return not (isinstance(index, Const) and isinstance(size, int) and -size <= index.value < size)


def check_indices(array: Array, indices: tuple[Abstract, ...]) -> None:
    if len(indices) != array.ndim or not all(map(is_index, indices)):
        raise CompileError(f"{array} needs {array.ndim} integer indices")


def _slice_extent(part: Tuple, size: Extent) -> Extent:
    if not all(item == NONE or is_index(item) for item in part.items):
        raise CompileError(f"cannot compile the slice {part}")
    if part.items[2] == Const(0):
        raise AlwaysRaises(ValueError("slice step cannot be zero"))
    if is_known(part) and isinstance(size, int):
        return len(range(size)[known_value(part)])
    return size if is_whole_slice(part) or part.items == (NONE, NONE, Const(-1)) else None


def _infer_view(x: Abstract, *key: Abstract) -> Abstract:
    array = array_operand(x)
    parts = [part for part in key if part != NONE]
    if len(parts) != array.ndim or not all(is_index(p) or is_slice(p) for p in parts):
        raise CompileError(f"cannot index {array} with {Tuple(key)}")
    shape: list[Extent] = []
    moved: dict[int, int] = {}
    axes = iter(range(array.ndim))
    for part in key:
        if part == NONE:
            shape.append(1)
        elif isinstance(part, Tuple):
            axis = next(axes)
            moved[axis] = len(shape)
            shape.append(_slice_extent(part, array.shape[axis]))
        else:
            next(axes)
    order = [moved[axis] for axis in array.order if axis in moved]
    order += [axis for axis in range(len(shape)) if axis not in order]

    # It stays dense if, from the slowest axis on, single indices lead to one run, then whole axes.
    dense, started = array.dense, False
    for axis in array.order:
        part, size = parts[axis], array.shape[axis]
        kept = shape[moved[axis]] if axis in moved else 1
        forward = isinstance(part, Tuple) and part.items[2] in (NONE, Const(1))
        if started:
            whole = is_whole_slice(part) or (forward and kept == size is not None)
            dense &= whole or size == kept == 1
        elif kept != 1:
            started, dense = True, dense and forward
    result = tuple(shape)
    return replace(array, shape=result, order=plain_order(result, tuple(order)), dense=dense)


def _view_map(_: Array, *key: Abstract) -> IndexMap:
    own, parts = itertools.count(), [part for part in key if part != NONE]
    follows = [(part, None if is_index(part) else next(own)) for part in key]
    shifted = [axis for axis, part in enumerate(parts) if not is_whole_slice(part)]
    return IndexMap(tuple(axis for part, axis in follows if part != NONE), shifted)


def _inverse(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(axes.index, range(len(axes))))


def _view_raises(x: Array, *key: Abstract) -> bool:
    parts = [part for part in key if part != NONE]
    return any(
        not isinstance(part.items[2], Const) if isinstance(part, Tuple) else may_be_outside(part, n)
        for part, n in zip(parts, x.shape, strict=True)
    )


def _infer_load(x: Abstract, *indices: Abstract) -> Abstract:
    check_indices(array_operand(x), indices)
    return Scalar(native(array_operand(x).dtype))


def _infer_transpose(x: Abstract, axes: Abstract) -> Abstract:
    array, permutation = array_operand(x), known_value(axes)
    if sorted(permutation) != list(range(array.ndim)):
        raise AlwaysRaises(ValueError("axes don't match array"))
    shape = tuple(array.shape[axis] for axis in permutation)
    order = tuple(permutation.index(axis) for axis in array.order)
    return replace(array, shape=shape, order=plain_order(shape, order))


def _infer_reshape(x: Abstract, *extents: Abstract) -> Abstract:
    array, shape = array_operand(x), tuple(map(extent_of, extents))
    return replace(array, shape=shape, order=tuple(range(len(shape))), dense=True)


def _reshape(x: Any, *extents: int) -> Any:
    """NumPy's own functions may lay a result out otherwise than its type says, so this may copy."""
    return x.reshape(extents)


def _infer_is_c_contiguous(x: Abstract) -> Abstract:
    array = array_operand(x)
    return Const(array.c_contiguous) if array.c_contiguous or (array.dense and array.size) else BOOL


def _infer_restride(
    x: Abstract, dtype: Abstract, may_write: Abstract, _offset: Abstract, *layout: Abstract
) -> Abstract:
    array, shape = array_operand(x), tuple(map(extent_of, layout[: len(layout) // 2]))
    order = plain_order(shape, array.order if array.ndim == len(shape) else None)
    writeable = array.writeable if known_value(may_write) else False
    target = _in_order_of(array.dtype, known_value(dtype))
    aligned = array.aligned and target.alignment <= array.dtype.alignment
    return Array(target, shape, order, not shape, writeable, aligned)


def _in_order_of(source: np.dtype[Any], dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if source.isnative else native(dtype).newbyteorder()


def _restride(x: Any, dtype: Any, may_write: bool, offset: int, *layout: int) -> Any:
    interface = {
        "version": 3,
        "typestr": _in_order_of(x.dtype, dtype).str,
        "data": (x.ctypes.data + offset, not (may_write and x.flags.writeable)),
        "shape": layout[: len(layout) // 2],
        "strides": layout[len(layout) // 2 :],
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=x))


_view = functools.partial(Primitive, is_view=True, result=Result.OPERANDS)

# extent(array, axis): 0 of one that is dead.
extent = Primitive(
    "extent",
    lambda x, axis: extent_type(array_operand(x).shape[known_value(axis)]),
    lambda x, axis: 0 if x is DEAD else x.shape[axis],
    is_cheap=True,
)
is_c_contiguous = Primitive(
    "is_c_contiguous", _infer_is_c_contiguous, lambda x: x.flags.c_contiguous, needs_address=True
)
# view(array, *key): an integer or a slice for every axis, and None for each new one.
view = _view(
    "view",
    _infer_view,
    lambda x, *key: x[(*key, ...)],
    raises=_view_raises,
    selects=True,
    index_map=_view_map,
)
# load(array, *indices)
load = Primitive(
    "load",
    _infer_load,
    lambda x, *indices: x[indices],
    raises=lambda x, *indices: any(map(may_be_outside, indices, x.shape)),
    reads=True,
    selects=True,
    needs_address=True,
    takes_any_storage=True,
    linear=(0,),
    is_cheap=True,
)
# transpose(array, axes)
transpose = _view(
    "transpose",
    _infer_transpose,
    lambda x, axes: x.transpose(axes),
    selects=True,
    index_map=lambda _, axes: IndexMap(_inverse(known_value(axes))),
    batch=lambda axes: (0, *(axis + 1 for axis in axes)),
    compose=lambda first, second: tuple(first[axis] for axis in second),
    invert=_inverse,
)
# reshape(array, *extents): of a C-contiguous array. Raises ValueError unless the sizes agree.
reshape = _view("reshape", _infer_reshape, _reshape, raises=True, selects=True)
# stride(array, axis): in bytes.
stride = Primitive("stride", lambda *_: INT, lambda x, axis: x.strides[axis], is_cheap=True)
# may_overlap(a, b): whether the stretches of memory that two arrays span have a byte in common.
may_overlap = Primitive("may_overlap", lambda *_: BOOL, np.may_share_memory)
is_writeable = Primitive("is_writeable", lambda _: BOOL, lambda x: x.flags.writeable)
# restride(array, dtype, may_write, offset, *extents, *strides): any view of the same memory. The
# caller sees to it that it stays inside, and that elements which coincide are written only one by
# one, if at all. It has the byte order of an array whose bytes are swapped.
restride = _view("restride", _infer_restride, _restride)
