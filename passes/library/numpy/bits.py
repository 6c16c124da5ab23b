"""Packing bits into bytes, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import one_axis, typeof
from anfjit.passes.library.numpy.common import from_lanes, product
from anfjit.passes.library.numpy.creation import fortran_or_c
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.registry import implements

_LOW_BITS = np.uint64(0x7F7F7F7F7F7F7F7F)


def _is_little(bitorder: str) -> bool:
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    return bitorder == "little"


def _shifts(bitorder: str) -> Any:
    return (prim.iota(8) if _is_little(bitorder) else 7 - prim.iota(8)).astype(np.uint8)


def _rows(a: Any, axis: Any) -> Any:
    """A matrix with a row for each line along the axis, for reading only."""
    a = flat(a) if axis is None else np.atleast_1d(a)
    axis = 0 if axis is None else one_axis(axis, a.ndim)
    block = np.ascontiguousarray(np.moveaxis(a, axis, -1))
    return prim.reshape(block, product(block.shape[:-1]), block.shape[-1]), block.shape[:-1], axis


def _words(rows: Any) -> Any:
    """Each eight elements as the bytes of a word. The last is filled up with zeros."""
    count = (rows.shape[1] + 7) // 8
    layout = np.dtype(np.uint64), False, 0, len(rows), count, 8 * count, 8
    if rows.itemsize == 1 and rows.shape[1] == 8 * count:
        return prim.restride(rows, *layout)
    bits = np.empty((len(rows), 8 * count), np.uint8)
    bits[:, : rows.shape[1]], bits[:, rows.shape[1] :] = rows != 0, 0
    return prim.restride(bits, *layout)


def _like(a: Any, result: Any) -> Any:
    return np.asarray(result, order=fortran_or_c(typeof(np.asarray(a))))


@implements(np.packbits)
def _packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    rows, outer, axis = _rows(a, axis)
    if rows.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    words = _words(rows)
    # Each byte that is not 0 becomes 1, and a product gathers those bits in its top byte.
    ones = ((((words & _LOW_BITS) + _LOW_BITS) | words) & ~_LOW_BITS) >> 7
    gather = (
        np.uint64(0x0102040810204080) if _is_little(bitorder) else np.uint64(0x8040201008040201)
    )
    packed = (ones * gather >> 56).astype(np.uint8)
    return _like(a, from_lanes(packed, outer, axis))


@implements(np.unpackbits)
def _unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    rows, outer, axis = _rows(a, axis)
    if rows.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    length = 8 * rows.shape[1]
    bits = ((rows[:, :, None] >> _shifts(bitorder)) & 1).reshape(len(rows), length)
    if count is not None:
        wanted = np.zeros((len(rows), length + count if count < 0 else count), np.uint8)
        wanted[:, :length] = bits[:, : wanted.shape[1]]
        bits = wanted
    return _like(a, from_lanes(bits, outer, axis))
