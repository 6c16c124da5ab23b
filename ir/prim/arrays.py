"""Primitives that create arrays, move their elements, and write to them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.prim.elementwise import DType, element_type, supported
from anfjit.ir.prim.views import array_operand, check_indices, is_index, may_be_outside
from anfjit.ir.primitive import IndexMap, Primitive
from anfjit.ir.types import shapes
from anfjit.ir.types.abstract import (
    INT,
    NONE,
    Abstract,
    Array,
    Const,
    extent_of,
    native,
    scalar_of,
)
from anfjit.ir.types.values import known_value

__all__ = ["assign", "embed", "empty", "full", "gather", "iota", "pack", "rotate", "store"]


def _shape(extents: tuple[Abstract, ...]) -> shapes.Shape:
    if not all(map(is_index, extents)):
        raise AlwaysRaises(TypeError("the extents of an array must be integers"))
    if any(isinstance(extent, Const) and extent.value < 0 for extent in extents):
        raise AlwaysRaises(ValueError("negative dimensions are not allowed"))
    return tuple(map(extent_of, extents))


def _bad_extents(*extents: Abstract) -> bool:
    return any(extent_of(extent) is None for extent in extents)


def _infer_empty(dtype: Abstract, order: Abstract, *extents: Abstract) -> Abstract:
    supported(native(known_value(dtype)))
    return Array.fresh(known_value(dtype), _shape(extents), known_value(order))


def _empty(dtype: DType, order: tuple[int, ...], *extents: int) -> Any:
    block = np.empty([extents[axis] for axis in order], dtype)
    return block.transpose(np.argsort(order)) if list(order) != sorted(order) else block


def _full(value: np.generic, order: tuple[int, ...], *extents: int) -> Any:
    array = _empty(value.dtype, order, *extents)
    array[...] = value
    return array


def _infer_pack(shape: Abstract, *elements: Abstract) -> Abstract:
    kinds = {scalar_of(element) for element in elements}
    if len(kinds) != 1 or len(elements) != math.prod(known_value(shape)):
        raise CompileError("pack needs one number per element, all of one dtype")
    return Array.fresh(element_type(elements[0]).dtype, known_value(shape))


def _infer_rotate(x: Abstract, _shift: Abstract, _axis: Abstract) -> Abstract:
    array = array_operand(x)
    return Array.fresh(array.dtype, array.shape, array.order)


def _infer_embed(x: Abstract, starts: Abstract, shape: Abstract) -> Abstract:
    array, extents = array_operand(x), known_value(shape)
    axes = zip(known_value(starts), array.shape, extents, strict=True)
    if not array.size or not all(0 <= start <= room - n for start, n, room in axes):  # type: ignore[operator]
        raise CompileError(f"cannot embed {array} in an array of shape {extents}")
    return Array.fresh(array.dtype, extents, array.order)


def _embed(x: Any, starts: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    result = np.zeros_like(x, shape=shape)
    result[tuple(slice(start, start + n) for start, n in zip(starts, x.shape, strict=True))] = x
    return result


def _infer_gather(x: Abstract, *indices: Abstract) -> Abstract:
    array = array_operand(x)
    if len(indices) > array.ndim or any(element_type(i).dtype.kind not in "iu" for i in indices):
        raise CompileError(f"cannot index {array} with {indices}")
    try:
        shape = shapes.broadcast(shapes.shapes_of(indices))
    except AlwaysRaises as failure:
        raise AlwaysRaises(IndexError(f"shape mismatch: {failure.error}")) from None
    return Array.fresh(array.dtype, shape + array.shape[len(indices) :])


def _infer_store(x: Abstract, value: Abstract, *indices: Abstract) -> Abstract:
    array = array_operand(x)
    check_indices(array, indices)
    if scalar_of(value) != element_type(array):
        raise CompileError(f"cannot store {value} in {array} without a conversion")
    return NONE


def _store_raises(x: Array, _: Abstract, *indices: Abstract) -> bool:
    return not x.writeable or any(map(may_be_outside, indices, x.shape))


def _infer_assign(target: Abstract, source: Abstract) -> Abstract:
    array_operand(target)
    element_type(source)
    return NONE


def _assign_raises(target: Array, source: Abstract) -> bool:
    given = source.shape if isinstance(source, Array) else ()
    wanted = (1,) * len(given) + target.shape
    return not target.writeable or any(
        n != 1 and (n is None or n != m) for n, m in zip(given[::-1], wanted[::-1], strict=False)
    )


# empty(dtype, order, *extents): `order` lists the axes from the slowest to the fastest.
empty = Primitive("empty", _infer_empty, _empty, raises=lambda _, __, *ns: _bad_extents(*ns))
# full(value, order, *extents)
full = Primitive(
    "full",
    lambda value, *rest: _infer_empty(Const(element_type(value).dtype), *rest),
    _full,
    raises=lambda _, __, *ns: _bad_extents(*ns),
    is_fusible=True,
    linear=(0,),
    is_cheap=True,
)
# iota(n): 0, 1, ..., n - 1
iota = Primitive(
    "iota",
    lambda n: Array.fresh(INT.dtype, _shape((n,))),
    lambda n: np.arange(len(np.empty(n, bool)), dtype=np.int64),
    raises=_bad_extents,
    is_fusible=True,
    is_cheap=True,
)
# pack(shape, *elements): in C order.
pack = Primitive(
    "pack", _infer_pack, lambda shape, *xs: np.array(xs).reshape(shape).copy(), is_fusible=True
)
# rotate(array, shift, axis): np.roll along one axis.
rotate = Primitive(
    "rotate",
    _infer_rotate,
    np.roll,
    reads=True,
    selects=True,
    is_fusible=True,
    index_map=lambda x, _, axis: IndexMap(tuple(range(x.ndim)), [known_value(axis)]),
    linear=(0,),
    is_cheap=True,
)
# embed(array, starts, shape): zeros, but for the array, whose own shape is known and not empty.
embed = Primitive(
    "embed",
    _infer_embed,
    _embed,
    reads=True,
    is_fusible=True,
    index_map=lambda x, *_: IndexMap(tuple(range(x.ndim)), range(x.ndim)),
    linear=(0,),
)
# gather(array, *indices): integer arrays, broadcast together, index the leading axes.
gather = Primitive(
    "gather",
    _infer_gather,
    lambda x, *indices: x[indices].copy(),
    raises=True,
    reads=True,
    selects=True,
    takes_any_storage=True,
    is_fusible=True,
    linear=(0,),
)
# store(array, value, *indices)
store = Primitive(
    "store",
    _infer_store,
    lambda x, value, *indices: x.__setitem__(indices, value),
    raises=_store_raises,
    needs_address=True,
    writes=True,
)
# assign(target, source): broadcasts and casts, as `target[...] = source` does.
assign = Primitive(
    "assign",
    _infer_assign,
    lambda target, source: target.__setitem__(..., np.asarray(source)),
    raises=_assign_raises,
    reads=True,
    writes=True,
    takes_any_storage=True,
)
