"""Numbers whose form in memory is not that in registers: `float16`, and the other byte order.

A `float16` is held as the `float32` of the same value.
"""

from __future__ import annotations

import weakref

import numpy as np

from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import F32, I32, U16, U32, number_type

_HALF = np.finfo(np.float16)
_LEAST_NORMAL, _LEAST = float(_HALF.smallest_normal), float(_HALF.smallest_subnormal)
_OVERFLOW = 65520.0  # halfway from the largest to the next power of two
_SHIFT = 13  # from the fraction of a float16 to that of a float32
_REBIAS = (127 - 15) << 23
_SIGN, _EXPONENT, _FRACTION = 0x8000, 0x7C00, 0x03FF
# The bits that each loaded value came from, so that a copy converts nothing.
_LOADED: weakref.WeakKeyDictionary[Expr, Expr] = weakref.WeakKeyDictionary()


def rounded_to_half(x: Expr) -> Expr:
    """Adding a large power of two pushes the extra bits out, and rounds as the processor does."""
    if x in _LOADED:
        return x
    wide, size = np.finfo(f"f{x.type.size}"), ops.float_op(Op.ABS, x)
    bits = ops.reinterpret(size, number_type("u", x.type.size))
    power = ops.reinterpret(bits >> wide.nmant << wide.nmant, x.type)
    large = ops.select(power > _LEAST_NORMAL, power, _LEAST_NORMAL) * 2.0 ** (wide.nmant - 10)
    rounded = ops.select(size >= _OVERFLOW, ops.const(np.inf, x.type), size + large - large)
    return ops.convert(ops.float_op(Op.COPYSIGN, rounded, x), F32)


def from_half(stored: Expr) -> Expr:
    half = ops.convert(stored, U32)
    exponent, moved = half & _EXPONENT, (half & (_SIGN - 1)) << _SHIFT
    subnormal = ops.convert(ops.convert(half & _FRACTION, I32), F32) * _LEAST
    size = moved + ops.select(exponent.eq(_EXPONENT), ops.const(2 * _REBIAS, U32), _REBIAS)
    size = ops.select(exponent.eq(0), ops.reinterpret(subnormal, U32), size)
    value = ops.reinterpret(size | (half & _SIGN) << 16, F32)
    _LOADED[value] = stored
    return value


def to_half(x: Expr) -> Expr:
    """Of a value that a `float16` holds exactly."""
    if x in _LOADED:
        return _LOADED[x]
    size = ops.float_op(Op.ABS, x)
    bias = ops.select(size < _OVERFLOW, ops.const(_REBIAS, U32), 2 * _REBIAS)
    subnormal = ops.convert(ops.convert(size * (1 / _LEAST), I32), U32)
    normal = (ops.reinterpret(size, U32) - bias) >> _SHIFT
    sign = (ops.reinterpret(x, U32) >> 16) & _SIGN
    return ops.convert(ops.select(size < _LEAST_NORMAL, subnormal, normal) | sign, U16)


def swapped(bits: Expr) -> Expr:
    """An unsigned integer with its bytes the other way round. LLVM makes it one instruction."""
    last = bits.type.bits - 8
    result = bits >> last
    for place in range(0, last, 8):
        result |= ((bits >> place) & 0xFF) << (last - place)
    return result
