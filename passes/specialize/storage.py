"""Gives primitives that need them arrays of a machine type: aligned, native, and no `float16`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import DTYPES, Abstract, Array, Scalar, Tuple, native

_HALF, _SINGLE = DTYPES["f16"], DTYPES["f32"]


def _needs_conversion(kind: Abstract) -> bool:
    if isinstance(kind, Tuple):
        return any(map(_needs_conversion, kind.items))
    if isinstance(kind, Array):
        return not kind.is_plain or kind.dtype == _HALF
    return isinstance(kind, Scalar) and kind.dtype == _HALF


def must_convert(primitive: Primitive, operands: tuple[Any, ...]) -> bool:
    if (
        not primitive.reads
        or primitive.takes_any_storage
        or primitive.keeps
        or primitive.gives_item
    ):
        return False
    return any(isinstance(x, Node) and _needs_conversion(x.type) for x in operands)


def emit_converted(emit: Callable[..., Node], primitive: Primitive, operands: Any) -> Node:
    """As in NumPy, sums and products of `float16` are rounded once, but running ones each time."""
    if primitive.writes:
        raise CompileError("cannot give a C routine an unaligned, byte-swapped or float16 array")
    dtypes = [getattr(getattr(x, "type", None), "dtype", None) for x in operands]
    widens = primitive is not prim.scan and _HALF in [native(x) for x in dtypes if x is not None]

    def converted(x: Any, dtype: np.dtype[Any] | None) -> Any:
        if dtype is None or not _needs_conversion(x.type):
            return x
        return emit(prim.astype, x, _SINGLE if widens and native(dtype) == _HALF else native(dtype))

    result = emit(primitive, *map(converted, operands, dtypes))
    if widens and isinstance(result.type, Tuple):
        raise CompileError(f"cannot compile `{primitive.name}` on float16")
    is_wide = widens and getattr(result.type, "dtype", None) == _SINGLE
    return emit(prim.astype, result, _HALF) if is_wide else result
