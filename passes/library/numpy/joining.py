"""Joining arrays, from tuples or from lists of any length, and splitting them."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.types.abstract import Abstract, Array, Container, Tuple, members_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.shapes import result_order
from anfjit.passes.library.meta import (
    along,
    as_dtype,
    is_constant,
    kind,
    one_axis,
    typeof,
    unsupported,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    check_cast,
    checked_out,
    dtype_from,
    each,
    operand,
    replaced,
)
from anfjit.passes.library.numpy.creation import cast, found_dtype
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import compile_time, expands, implements


@compile_time
def _joint_order(pieces: Tuple | Container, ndim: int) -> tuple[int, ...]:
    """The result follows the strides of the pieces, as that of a ufunc does."""
    listed = pieces.items if isinstance(pieces, Tuple) else members_of(pieces.item)
    return result_order([x for x in listed if isinstance(x, Array) and x.ndim == ndim], ndim)


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if kind(arrays) not in (Kind.TUPLE, Kind.LIST, Kind.ARRAY):
        unsupported("`concatenate` of {}", arrays)
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    if axis is None and kind(arrays) == Kind.TUPLE and _has_number(typeof(arrays)):
        unsupported("`concatenate` of numbers")
    pieces = each(flat if axis is None else np.asarray, arrays)
    first = pieces[0]
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis, length = 0 if axis is None else one_axis(axis, first.ndim), 0
    target = found_dtype(pieces) if dtype is None else as_dtype(dtype)
    for piece in pieces:
        check_cast(piece.dtype, target, "same_kind")
        if piece.ndim != first.ndim:
            raise ValueError("all the input arrays must have same number of dimensions")
        if replaced(piece.shape, axis, 0) != replaced(first.shape, axis, 0):
            raise ValueError("all the dimensions except for the concatenation axis must match")
        length += piece.shape[axis]
    order, start = _joint_order(typeof(pieces), first.ndim), 0
    shape = replaced(first.shape, axis, length)
    # As in NumPy, the pieces go straight to `out`, so one may overwrite a later one.
    result = prim.empty(target, order, *shape) if out is None else checked_out(out, target, shape)
    for piece in pieces:
        if _is_one_thick(typeof(piece), axis):  # a slice from `start` would hide that extent
            result[along(axis) + (start, ...)] = piece[along(axis) + (0, ...)]
        else:
            result[along(axis) + (slice(start, start + piece.shape[axis]),)] = piece
        start += piece.shape[axis]
    return result


@compile_time
def _is_one_thick(piece: Abstract, axis: int) -> bool:
    return isinstance(piece, Array) and piece.shape[axis] == 1


@compile_time
def _has_number(items: Tuple) -> bool:
    return not all(isinstance(item, Array | Tuple | Container) for item in items.items)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    return concatenate(each(np.expand_dims, arrays, axis), axis, out, dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Any:
    return concatenate(each(np.atleast_2d, tup), dtype=dtype)


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    pieces = each(np.atleast_1d, tup)
    if len(pieces) == 0:
        raise ValueError("need at least one array to concatenate")
    return concatenate(pieces, min(pieces[0].ndim - 1, 1), dtype=dtype)


@implements(np.dstack)
def _dstack(tup: Any) -> Any:
    return concatenate(each(np.atleast_3d, tup), 2)


def _as_columns(a: Any) -> Any:
    return np.atleast_2d(a).T if np.ndim(a) < 2 else np.asarray(a)


@implements(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return concatenate(each(_as_columns, tup), 1)


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((np.asarray(arr), np.asarray(values)), axis)


@compile_time
def _nesting(blocks: Abstract) -> tuple[int, int]:
    """How deep the lists go, and how many dimensions the result has."""
    level, depth = list(members_of(blocks)), 0
    while level and all(isinstance(x, Container) and x.kind == Kind.LIST for x in level):
        level, depth = [y for x in level for y in members_of(x.item)], depth + 1  # type: ignore[attr-defined]
    ranks = {max(x.ndim if isinstance(x, Array) else 0, depth) for x in level}
    if len(ranks) != 1 or any(isinstance(x, Container | Tuple) for x in level):
        raise CompileError("cannot compile `block` of other than evenly nested lists of one rank")
    return depth, ranks.pop()


@expands(np.block)  # it takes lists only, so they must not become tuples
def _block(arrays: Any) -> Any:
    depth, ndim = _nesting(typeof(arrays))
    return _joined(arrays, depth, ndim, found_dtype(arrays)) if depth else np.copy(arrays, "C")


def _joined(blocks: Any, depth: int, ndim: int, dtype: Any) -> Any:
    if depth == 0:
        return np.array(blocks, dtype, copy=None, ndmin=ndim)
    return concatenate(each(_joined, blocks, depth - 1, ndim, dtype), -depth, dtype=dtype)


def range_of(part: Any) -> Any:
    """What a slice means to `r_` and `mgrid`: a range, or with a complex step so many points."""
    start = 0 if part.start is None else part.start
    if type(part.step) is complex:
        return np.linspace(start, part.stop, int(abs(part.step)))
    return np.arange(start, part.stop, 1 if part.step is None else part.step)


def _row_piece(item: Any) -> Any:
    if kind(item) == Kind.CONSTANT:
        unsupported("a string directive in `r_` or `c_`")
    return range_of(item) if kind(item) == Kind.SLICE else operand(item)


def _converted(item: Any, dtype: Any) -> Any:
    return dtype.type(item) if kind(item) == Kind.NUMBER else cast(item, dtype)


@expands(inspect.getattr_static(np.r_, "__getitem__"))
def _concatenate_key(builder: Any, key: Any) -> Any:
    items = each(_row_piece, key if kind(key) == Kind.TUPLE else (key,))
    items = each(_converted, items, dtype_from(np.result_type, *each(typeof, items)))
    if builder is np.c_:
        return concatenate(each(_as_columns, items), -1)
    return concatenate(each(np.atleast_1d, items))


@expands(inspect.getattr_static(np.s_, "__getitem__"))
def _index_expression(builder: Any, key: Any) -> Any:
    return (key,) if builder.maketuple and kind(key) != Kind.TUPLE else key


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if not -ary.ndim <= axis < ary.ndim:
        raise versions.split_error()("the axis to split is out of range")
    lead, length = along(one_axis(axis, ary.ndim)), ary.shape[axis]
    pieces, start = [], 0
    if np.ndim(indices_or_sections) == 0:
        count = int(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        for place in range(count):
            stop = start + length // count + (place < length % count)
            pieces.append(ary[lead + (slice(start, stop),)])
            start = stop
        return pieces
    for index in indices_or_sections:
        pieces.append(ary[lead + (slice(start, as_index(index)),)])
        start = as_index(index)
    pieces.append(ary[lead + (slice(start, length),)])
    return pieces


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _split_along(ary: Any, parts: Any, axis: int, least: int) -> Any:
    if ary.ndim < least:
        raise ValueError(f"this split only works on arrays of {least} or more dimensions")
    return split(ary, parts, axis)


@implements(np.hsplit)
def _hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_along(ary, indices_or_sections, int(ary.ndim > 1), 1)


@implements(np.vsplit)
def _vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_along(ary, indices_or_sections, 0, 2)


@implements(np.dsplit)
def _dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_along(ary, indices_or_sections, 2, 3)


@implements(*versions.if_present("unstack"))
def _unstack(x: Any, /, *, axis: int = 0) -> Any:
    if x.ndim == 0:
        raise ValueError("Input array must be at least 1-d.")
    x = np.moveaxis(x, axis, 0)
    if not is_constant(len(x)):
        unsupported("`unstack` along an axis whose length is not known")
    return tuple(each(_item, tuple(range(len(x))), x))


def _item(place: int, x: Any) -> Any:
    return x[place]
