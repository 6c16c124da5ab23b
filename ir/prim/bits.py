"""The primitive that packs bits into bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.prim.views import array_operand
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import Abstract, Array

__all__ = ["pack_bits"]


def _infer(x: Abstract, _is_little: Abstract) -> Abstract:
    array = array_operand(x)
    if array.ndim != 2 or array.dtype.itemsize != 1:
        raise CompileError(f"cannot pack the bits of {array}")
    rows, length = array.shape
    return Array.fresh(np.dtype(np.uint8), (rows, length // 8 if isinstance(length, int) else None))


def _pack_bits(x: Any, is_little: bool) -> Any:
    whole = np.ascontiguousarray(x[:, : x.shape[1] // 8 * 8])
    return np.packbits(whole, 1, "little" if is_little else "big")


# pack_bits(rows of bytes, is_little): a byte for each whole group of eight.
pack_bits = Primitive("pack_bits", _infer, _pack_bits, reads=True, needs_address=True)
