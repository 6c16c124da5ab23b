"""Since Python 3.14, `complex` arithmetic follows Annex G of the C standard.

A real operand is not made complex first. That shows in the sign of a zero, and so in the side of a
branch cut, and in what an infinite part does to the other. And where a product or a quotient comes
out as NaN in both parts, the infinity or the zero that it stands for is recovered.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import Node
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import scalar_of
from anfjit.passes.library.meta import is_constant
from anfjit.passes.library.registry import compile_time

_FOLLOWS_C = (complex(np.inf, 1) * 2.0).imag == 2
_MOST_FACTORS = 100  # up to here, CPython raises to a power by multiplying


def rule_for(primitive: Primitive, operands: list[Node]) -> Any:
    """The library function for an operator on Python's numbers, if one is a `complex`."""
    if not _FOLLOWS_C or primitive not in _RULES or len(operands) != 2:
        return None
    left, right = (scalar_of(node.type) for node in operands)
    if left is None or right is None or "c" not in (left.dtype.kind, right.dtype.kind):
        return None
    if left.dtype.kind == right.dtype.kind:
        return _ON_TWO_COMPLEX.get(primitive) if left.python and right.python else None
    is_pythons = left.python and (right.python or right.dtype == np.float64)  # which is a `float`
    return _RULES[primitive] if is_pythons else None


def _add(a: Any, b: Any) -> complex:
    return complex(a.real + b.real, a.imag if type(a) is complex else b.imag)


def _subtract(a: Any, b: Any) -> complex:
    return complex(a.real - b.real, a.imag if type(a) is complex else -b.imag)


def _multiply(a: Any, b: Any) -> complex:
    z, x = (a, b) if type(a) is complex else (b, a)
    return complex(z.real * x, z.imag * x)


def _smith(divisor: complex) -> Any:
    """Smith's method of division scales by the larger part."""
    if divisor == 0:
        raise ZeroDivisionError("division by zero")
    real, imag = np.float64(divisor.real), np.float64(divisor.imag)
    is_flat = abs(real) >= abs(imag)
    large, small = prim.where(is_flat, real, imag), prim.where(is_flat, imag, real)
    ratio = small / large
    return is_flat, ratio, large + small * ratio


def _divide(a: Any, b: Any) -> complex:
    if type(a) is complex:
        return complex(a.real / float(b), a.imag / float(b))
    is_flat, ratio, size = _smith(b)
    if math.isnan(ratio) and _is_infinite(b) and math.isfinite(a):
        return complex(0.0 * (a * _unit(b.real)), 0.0 * (-float(a) * _unit(b.imag)))
    whole, part = float(a) / size, float(a) * ratio / size
    return complex(prim.where(is_flat, whole, part), -prim.where(is_flat, part, whole))


def _is_lost(z: complex) -> bool:
    return math.isnan(z.real) & math.isnan(z.imag)


def _is_infinite(z: complex) -> bool:
    return math.isinf(z.real) | math.isinf(z.imag)


def _is_finite(z: complex) -> bool:
    return math.isfinite(z.real) & math.isfinite(z.imag)


def _unit(part: float) -> float:
    return math.copysign(float(math.isinf(part)), part)


def _direction(z: complex) -> complex:
    return complex(_unit(z.real), _unit(z.imag))


def _without_nan(z: complex) -> complex:
    return complex(prim.where(z.real == z.real, z.real, 0), prim.where(z.imag == z.imag, z.imag, 0))


def _plain_product(a: complex, b: complex) -> complex:
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _product(a: complex, b: complex) -> complex:
    result = _plain_product(a, b)
    return _recovered_product(result, a, b) if _is_lost(result) else result


def _recovered_product(lost: complex, a: complex, b: complex) -> complex:
    overflows = _is_infinite(a * b.real) | _is_infinite(a * b.imag)
    if not (overflows | _is_infinite(a) | _is_infinite(b)):
        return lost
    a = _direction(a) if _is_infinite(a) else _without_nan(a)
    b = _direction(b) if _is_infinite(b) else _without_nan(b)
    return _plain_product(a, b) * math.inf


def _quotient(a: complex, b: complex) -> complex:
    is_flat, ratio, size = _smith(b)
    real = prim.where(is_flat, a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = prim.where(is_flat, a.imag - a.real * ratio, a.imag * ratio - a.real)
    result = complex(real / size, imag / size)
    if _is_lost(result):
        if _is_infinite(a) and _is_finite(b):
            return _plain_product(_direction(a), b.conjugate()) * math.inf
        if _is_infinite(b) and _is_finite(a):
            return _plain_product(a, _direction(b).conjugate()) * 0.0
    return result


def recovered_power(result: complex, base: Any, exponent: Any) -> complex:
    """In any release. The primitive's `result` is CPython's only while every factor is finite."""
    n = complex(exponent)
    if _is_finite(result) and (n.real >= 0 or result != 0):
        return result
    if type(exponent) is int and is_constant(exponent) and 0 < exponent <= _MOST_FACTORS:
        result = _whole_power(complex(base), _bits(exponent))  # unrolled, for vector lanes
    elif n.imag == 0 and abs(n.real) <= _MOST_FACTORS and n.real == int(n.real):
        count = abs(int(n.real))
        result = _whole_power(complex(base), (count >> k & 1 for k in range(count.bit_length())))
        result = (1 + 0j) / result if n.real < 0 else result
    if _is_infinite(result):
        raise OverflowError("complex exponentiation")
    return result


@compile_time
def _bits(count: int) -> tuple[int, ...]:
    return tuple(count >> k & 1 for k in range(count.bit_length()))


def _whole_power(square: complex, bits: Any) -> complex:
    result = 1 + 0j
    for bit in bits:
        result = result * square if bit else result
        square *= square
    return result


_ON_TWO_COMPLEX: dict[Primitive, Any] = {prim.multiply: _product, prim.divide: _quotient}
_RULES: dict[Primitive, Any] = {
    prim.add: _add,
    prim.subtract: _subtract,
    prim.multiply: _multiply,
    prim.divide: _divide,
}
