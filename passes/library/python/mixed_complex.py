"""Since Python 3.14, a real operand is not made complex first. That shows in the sign of a zero,
and so in the side of a branch cut, and in what an infinite part does to the other."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import Node
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import scalar_of

_KEEPS_REALS = (complex(np.inf, 1) * 2.0).imag == 2


def rule_for(primitive: Primitive, operands: list[Node]) -> Any:
    """The library function for an operator on a `complex` and a real, if these are such."""
    if not _KEEPS_REALS or primitive not in _RULES or len(operands) != 2:
        return None
    left, right = (scalar_of(node.type) for node in operands)
    if left is None or right is None or (left.dtype.kind == "c") == (right.dtype.kind == "c"):
        return None
    is_pythons = left.python and (right.python or right.dtype == np.float64)  # which is a `float`
    return _RULES[primitive] if is_pythons else None


def _add(a: Any, b: Any) -> complex:
    return complex(a.real + b.real, a.imag if type(a) is complex else b.imag)


def _subtract(a: Any, b: Any) -> complex:
    return complex(a.real - b.real, a.imag if type(a) is complex else -b.imag)


def _multiply(a: Any, b: Any) -> complex:
    z, x = (a, b) if type(a) is complex else (b, a)
    return complex(z.real * x, z.imag * x)


def _divide(a: Any, b: Any) -> complex:
    if type(a) is complex:
        return complex(a.real / float(b), a.imag / float(b))
    if b == 0:
        raise ZeroDivisionError("division by zero")
    # Smith's method: scale by the larger part.
    real, imag = np.float64(b.real), np.float64(b.imag)
    is_flat = abs(real) >= abs(imag)
    large, small = prim.where(is_flat, real, imag), prim.where(is_flat, imag, real)
    ratio = small / large
    size = large + small * ratio
    whole, part = float(a) / size, float(a) * ratio / size
    return complex(prim.where(is_flat, whole, part), -prim.where(is_flat, part, whole))


_RULES: dict[Primitive, Any] = {
    prim.add: _add,
    prim.subtract: _subtract,
    prim.multiply: _multiply,
    prim.divide: _divide,
}
