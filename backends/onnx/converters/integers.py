"""Functions of integers. They are computed in int64, and then wrap to their own dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.backends.onnx import ops
from anfjit.backends.onnx.ops import cast, where
from anfjit.backends.onnx.tensors import (
    BOOL,
    F32,
    F64,
    I64,
    DType,
    Tensor,
    arithmetic,
    binary,
    constant,
    current,
    equal,
    known,
    lift,
    limits,
    reach,
    require,
)

LOWEST, HIGHEST = limits(I64)
_POWERS_OF_TWO = np.left_shift(1, np.arange(64))


def wrapped(x: Tensor, dtype: DType) -> Tensor:
    """An engine with small integers saturates where NumPy wraps."""
    low, high = limits(dtype)
    if (most := current().target.largest_integer) and x.data is None and dtype != BOOL:
        if x.low < low or x.high > high:
            x = cast(x, I64)
            if high < most:
                x = ops.modulo(x - low, high - low + 1) + low
            elif low == 0:
                ops.bound(ops.between(x, 0, HIGHEST), f"wrap a negative number to {dtype}")
    return cast(x, dtype)


def exact(name: str, a: Any, b: Any, checked: bool = False) -> Tensor:
    """Add, Sub or Mul. If it is `checked`, it fails rather than wrap, as for a Python int."""
    a, b = lift(a, b), lift(b, a)
    result, (low, high) = arithmetic(name, a, b), reach(name, a, b)
    if result.data is not None:
        require(not checked or (a is b and name == "Sub") or LOWEST <= low <= high <= HIGHEST)
    elif current().target.largest_integer:
        ops.bound_integers(lambda: arithmetic(name, cast(a, F32), cast(b, F32)), low, high)
    elif checked and name == "Mul" and (factor := known(b)) is not None and factor > 0:
        require(ops.between(a, -(-LOWEST // factor), HIGHEST // factor))
    elif checked and (low < LOWEST or high > HIGHEST):
        estimate = arithmetic(name, cast(a, F64), cast(b, F64))
        require(abs(estimate - cast(result, F64)) < 2.0**62)
    return result


def _quotient(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Towards zero, and what is left. A division by 0, or of the lowest by -1, would crash."""
    is_zero, is_negation = equal(b, 0), equal(b, -1)
    safe = where(is_zero | is_negation, 1, b)
    quotient = a // safe
    return where(is_zero, 0, where(is_negation, -a, quotient)), a - quotient * safe


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    quotient, rest = _quotient(a, b)
    if min(a.low, b.low) >= 0:
        return quotient
    return quotient - cast(~equal(rest, 0) & ((rest < 0) ^ (b < 0)), I64)


def remainder(a: Tensor, b: Tensor) -> Tensor:
    return ops.modulo(a, where(equal(b, 0) | equal(b, -1), 1, b))


def power(base: Tensor, exponent: Tensor, checked: bool = False) -> Tensor:
    """By squaring. A square that no later bit needs is not formed, lest it seem to overflow."""
    require(ops.between(exponent, 0, HIGHEST))
    result = ops.expand(constant(1), (base + exponent).shape)
    for bit in range(max(exponent.high, 0).bit_length()):
        if bit == 24 and current().target.largest_integer:
            break
        if bit:
            base = exact("Mul", base, where(exponent > 0, base, 1), checked)
        factor = where(equal(ops.modulo(exponent, 2), 1), base, 1)
        result, exponent = exact("Mul", result, factor, checked), exponent // 2
    return result


def _two_to(count: Tensor, most: int) -> Tensor:
    return ops.take(constant(_POWERS_OF_TWO[: most + 1]), ops.minimum(ops.maximum(count, 0), most))


def left_shift(a: Tensor, count: Tensor) -> Tensor:
    if largest := current().target.largest_integer:
        most = largest.bit_length() - 1
        ops.bound(ops.between(count, 0, most), f"shift by more than {most} bits")
        return exact("Mul", a, _two_to(count, most))
    return where((count < 0) | (count > 63), 0, a * _two_to(count, 63))


def right_shift(a: Tensor, count: Tensor) -> Tensor:
    most = (current().target.largest_integer or HIGHEST).bit_length() - 1
    shifted = floor_divide(a, _two_to(count, most))
    return where((count < 0) | (count > most), -cast(a < 0, I64), shifted)


def _bitwise(name: str, a: Tensor, b: Tensor) -> Tensor:
    result = binary(f"Bitwise{name}", a, b, getattr(np, f"bitwise_{name.lower()}"))
    if name == "And" and max(a.low, b.low) >= 0:
        return result.within(0, min(x.high for x in (a, b) if x.low >= 0))
    return result


def _same(x: Tensor) -> Tensor:
    return x


def _always(value: bool) -> Callable[[Tensor], Tensor]:
    return lambda x: ops.expand(constant(value), x.shape)


# By the name of the primitive. These give the same bits for signed and unsigned operands.
MODULAR: dict[str, Callable[..., Tensor]] = {
    "add": functools.partial(exact, "Add"),
    "subtract": functools.partial(exact, "Sub"),
    "multiply": functools.partial(exact, "Mul"),
    "scale": functools.partial(exact, "Mul"),
    "negative": lambda x, checked=False: exact("Sub", 0, x, checked),
    "square": lambda x: exact("Mul", x, x),
    "power": power,
    "left_shift": left_shift,
    "bitwise_and": functools.partial(_bitwise, "And"),
    "bitwise_or": functools.partial(_bitwise, "Or"),
    "bitwise_xor": functools.partial(_bitwise, "Xor"),
    "invert": lambda x: -1 - x,
    **dict.fromkeys(("floor", "ceil", "trunc"), _same),
    "isnan": _always(False),
    "isinf": _always(False),
    "isfinite": _always(True),
}
SIGNED: dict[str, Callable[..., Tensor]] = {
    "floor_divide": floor_divide,
    "remainder": remainder,
    "fmod": lambda a, b: _quotient(a, b)[1],
    "absolute": abs,
    "sign": lambda x: cast(x > 0, I64) - cast(x < 0, I64),
    "right_shift": right_shift,
    **dict.fromkeys(("maximum", "fmax"), ops.maximum),
    **dict.fromkeys(("minimum", "fmin"), ops.minimum),
}


def as_signed(x: Tensor) -> Tensor:
    """The same numbers in int64."""
    if x.dtype == np.uint64:
        ops.bound(ops.between(x, 0, HIGHEST), "compute this on a uint64 of 2**63 or more")
    return cast(x, I64)


def apply(name: str, operands: list[Tensor], dtype: DType) -> Tensor | None:
    if name in MODULAR:
        return wrapped(MODULAR[name](*(cast(x, I64) for x in operands)), dtype)
    return wrapped(SIGNED[name](*map(as_signed, operands)), dtype) if name in SIGNED else None


def apply_python(name: str, operands: list[Tensor]) -> Tensor | None:
    """On Python's ints, which raise where NumPy's wrap or give zero."""
    a, b = operands[0], operands[-1]
    if name in ("add", "subtract", "multiply", "negative", "power"):
        return MODULAR[name](*operands, checked=True)
    if name in ("floor_divide", "remainder"):
        require(~equal(b, 0))
    if name in ("left_shift", "right_shift"):
        require(b >= 0)
    result = apply(name, operands, I64)
    if result is not None and (known(a) is not None or not current().target.largest_integer):
        if name == "left_shift":
            require(equal(right_shift(result, b), a))
        elif name in ("absolute", "floor_divide"):
            require(~equal(a, LOWEST) | (name == "floor_divide" and ~equal(b, -1)))
    return result
