"""Tensors of small integers that stand for `(integer - zero) * scale`."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import one_axis
from anfjit.passes.library.nn.arithmetic import cast, matmul
from anfjit.passes.library.nn.operands import is_same, like, on_axis
from anfjit.passes.library.nn.windows import conv


def _spread(given: Any, x: Any, axis: int, block_size: int = 0) -> Any:
    """A scale or a zero, which is one for all, one for each slice, or one for each block."""
    if block_size:
        return np.take(given, np.arange(x.shape[axis]) // block_size, axis)
    if is_same(np.size(given), 1):
        return like(given, given)
    return on_axis(given, one_axis(axis, x.ndim), x.ndim) if given.ndim == 1 else given


def _saturated(x: Any, dtype: Any) -> Any:
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return prim.astype(np.fmin(np.fmax(x, low), high), dtype)


def quantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
    precision: Any = None,
) -> Any:
    precision = scale.dtype if precision is None else precision
    steps = np.rint(cast(x, precision) / cast(_spread(scale, x, axis, block_size), precision))
    if zero is None:
        return _saturated(steps, np.dtype(np.uint8) if output_dtype is None else output_dtype)
    return _saturated(steps + _spread(zero, x, axis, block_size), zero.dtype)


def dequantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
) -> Any:
    steps = x if zero is None else x.astype(np.int32) - _spread(zero, x, axis, block_size)
    result = cast(steps, scale.dtype) * _spread(scale, x, axis, block_size)
    return result if output_dtype is None else cast(result, output_dtype)


def quantize_dynamically(x: Any) -> Any:
    """The bytes, their scale and their zero, for a range that takes in `x` and 0."""
    low, high = np.min(x, initial=0), np.max(x, initial=0)
    scale = prim.where(high == low, like(1, x), (high - low) / 255)
    zero = _saturated(np.rint(-low / scale), np.dtype(np.uint8))
    return quantize(x, scale, zero), scale, zero


def _centred(x: Any, zero: Any, axis: int) -> Any:
    """Sums of products of these are exact in float64, and so may use BLAS."""
    x = x.astype(np.float64)
    return x if zero is None else x - _spread(zero, x, axis)


def _wrapped(x: Any) -> Any:
    return x.astype(np.int64).astype(np.int32)


def integer_matmul(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    return _wrapped(matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1)))


def quantized_matmul(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any
) -> Any:
    sums = integer_matmul(a, b, a_zero, b_zero)
    factor = _spread(a_scale, sums, -2) * _spread(b_scale, sums, -1) / _spread(scale, sums, -2)
    return _saturated(np.rint(sums * factor) + _spread(zero, sums, -2), zero.dtype)


def integer_conv(
    x: Any,
    w: Any,
    x_zero: Any = None,
    w_zero: Any = None,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Any:
    x, w = _centred(x, x_zero, 1), _centred(w, w_zero, 0)
    return _wrapped(conv(x, w, None, strides, pads, dilations, group, auto_pad))


def quantized_conv(
    x: Any,
    x_scale: Any,
    x_zero: Any,
    w: Any,
    w_scale: Any,
    w_zero: Any,
    scale: Any,
    zero: Any,
    bias: Any = None,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Any:
    sums = integer_conv(x, w, x_zero, w_zero, strides, pads, dilations, group, auto_pad)
    sums = sums if bias is None else sums + on_axis(bias, 1, x.ndim)
    factor = like(x_scale, scale) * _spread(w_scale, sums, 1) / like(scale, scale)
    return _saturated(np.rint(sums * factor) + like(zero, zero), zero.dtype)
