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


def _is_little(bitorder: str) -> bool:
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    return bitorder == "little"


def _unpacked(rows: Any, bitorder: str) -> Any:
    """Many bytes are looked up in a table, which is quicker than eight shifts of each."""
    shifts = (prim.iota(8) if _is_little(bitorder) else 7 - prim.iota(8)).astype(np.uint8)
    if rows.size <= 256:
        bits = np.ascontiguousarray((rows[:, :, None] >> shifts) & 1)
    else:
        bits = prim.gather((prim.iota(256).astype(np.uint8)[:, None] >> shifts) & 1, rows)
    return prim.reshape(bits, len(rows), 8 * rows.shape[1])


def _rows(a: Any, axis: Any) -> Any:
    """A matrix with a row for each line along the axis, for reading only."""
    a = flat(a) if axis is None else np.atleast_1d(a)
    axis = 0 if axis is None else one_axis(axis, a.ndim)
    block = np.ascontiguousarray(np.moveaxis(a, axis, -1))
    return prim.reshape(block, product(block.shape[:-1]), block.shape[-1]), block.shape[:-1], axis


def _in_whole_bytes(rows: Any) -> Any:
    """Each row is filled up with zeros."""
    dtype = rows.dtype if rows.itemsize == 1 else bool
    bits = np.empty((len(rows), (rows.shape[1] + 7) // 8 * 8), dtype)
    bits[:, : rows.shape[1]], bits[:, rows.shape[1] :] = rows != 0, 0
    return bits


def _like(a: Any, result: Any) -> Any:
    return np.asarray(result, order=fortran_or_c(typeof(np.asarray(a))))


@implements(np.packbits)
def _packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    rows, outer, axis = _rows(a, axis)
    if rows.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    is_ready = rows.itemsize == 1 and rows.shape[1] % 8 == 0
    given = rows if is_ready else _in_whole_bytes(rows)
    packed = prim.pack_bits(given, True) if _is_little(bitorder) else prim.pack_bits(given, False)
    return _like(a, from_lanes(packed, outer, axis))


@implements(np.unpackbits)
def _unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    rows, outer, axis = _rows(a, axis)
    if rows.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    if count is None:
        bits = _unpacked(rows, bitorder)
    else:
        bits = np.zeros((len(rows), 8 * rows.shape[1] + count if count < 0 else count), np.uint8)
        found = _unpacked(rows[:, : (bits.shape[1] + 7) // 8], bitorder)
        bits[:, : found.shape[1]] = found[:, : bits.shape[1]]
    return _like(a, from_lanes(bits, outer, axis))
