"""Primitives that move the elements which a boolean mask of the same shape selects."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.prim.views import array_operand
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import NONE, Abstract, Array
from anfjit.ir.types.values import known_value

__all__ = ["assign_masked", "select_masked", "spread_masked"]


def _mask_for(given: Abstract, ndim: int | None = None) -> Array:
    mask = array_operand(given)
    if mask.dtype.kind != "b" or not mask.ndim or ndim not in (None, mask.ndim):
        raise CompileError(f"cannot use {mask} as this mask")
    return mask


def _vector(values: Abstract) -> Array:
    if (array := array_operand(values)).ndim != 1:
        raise CompileError(f"a vector is needed, not {array}")
    return array


def _infer_select(x: Abstract, mask: Abstract) -> Abstract:
    _mask_for(mask, array_operand(x).ndim)
    return Array.fresh(array_operand(x).dtype, (None,))


def _spread(values: Any, mask: Any) -> Any:
    result = np.zeros(mask.shape, values.dtype)
    result[mask] = values
    return result


def _infer_assign(target: Abstract, mask: Abstract, values: Abstract, packed: Abstract) -> Abstract:
    ndim = _mask_for(mask, array_operand(target).ndim).ndim
    if array_operand(values).ndim != (1 if known_value(packed) else ndim):
        raise CompileError(f"cannot assign {values} under the mask {mask}")
    return NONE


def _assign(target: Any, mask: Any, values: Any, is_packed: bool) -> None:
    target[mask.copy()] = values.copy() if is_packed else values[mask]


# select_masked(array, mask): array[mask]
select_masked = Primitive(
    "select_masked",
    _infer_select,
    lambda x, mask: x[mask],
    raises=lambda x, mask: x.shape != mask.shape or None in x.shape,
    reads=True,
    takes_any_storage=True,
    linear=(0,),
)
# spread_masked(vector, mask): zeros, but for its elements in turn, or its only one, under the mask.
spread_masked = Primitive(
    "spread_masked",
    lambda values, mask: Array.fresh(_vector(values).dtype, _mask_for(mask).shape),
    _spread,
    raises=True,
    reads=True,
    needs_address=True,
    takes_any_storage=True,
    linear=(0,),
)
# assign_masked(target, mask, values, is_packed): `values` is a vector as for `spread_masked`, or
# else has the target's shape. Only `fuse` writes it, so it has no derivative.
assign_masked = Primitive(
    "assign_masked",
    _infer_assign,
    _assign,
    raises=True,
    reads=True,
    writes=True,
    takes_any_storage=True,
)
