"""Packing bits into bytes, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import one_axis, typeof
from anfjit.passes.library.numpy.common import from_lanes, lanes
from anfjit.passes.library.numpy.creation import fortran_or_c
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.registry import implements


def _shifts(bitorder: str) -> Any:
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    return (prim.iota(8) if bitorder == "little" else 7 - prim.iota(8)).astype(np.uint8)


def _rows(a: Any, axis: Any) -> Any:
    a = flat(a) if axis is None else np.atleast_1d(a)
    axis = 0 if axis is None else one_axis(axis, a.ndim)
    return lanes(a, axis) + (axis,)


def _like(a: Any, result: Any) -> Any:
    return np.asarray(result, order=fortran_or_c(typeof(np.asarray(a))))


@implements(np.packbits)
def _packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    rows, outer, axis = _rows(a, axis)
    if rows.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    count = (rows.shape[1] + 7) // 8
    bits = np.zeros((len(rows), 8 * count), np.uint8)
    bits[:, : rows.shape[1]] = rows != 0
    packed = (bits.reshape(len(rows), count, 8) << _shifts(bitorder)).sum(2, np.uint8)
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
