"""Pooling. A small window is pooled in one go, and a large one along one axis after another."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import along, is_constant, unrolled
from anfjit.passes.library.nn.operands import extreme, is_same, like, numbers, on_axis
from anfjit.passes.library.nn.reductions import reduce_max, reduce_mean, reduce_sum
from anfjit.passes.library.nn.shapes import padded, reshaped
from anfjit.passes.library.nn.windows import margins, per_axis, span, window_at
from anfjit.passes.library.numpy.common import product, replaced
from anfjit.passes.library.registry import compile_time

_MAX_UNROLLED, _MAX_TAPS = 8, 16


def _plan(
    x: Any, kernel: Any, strides: Any, pads: Any, dilations: Any, auto_pad: str, ceil_mode: int
) -> Any:
    """For each spatial axis: kernel, stride, dilation, windows, pads, and room beyond those."""
    count = x.ndim - 2
    kernel = per_axis(kernel, 1, count)
    strides, dilations = per_axis(strides, 1, count), per_axis(dilations, 1, count)
    given = margins(x.shape[2:], kernel, strides, dilations, pads, auto_pad)
    plan: Any = ()
    for axis in unrolled(count):
        (before, after), stride, length = given[axis], strides[axis], x.shape[axis + 2]
        room = before + length + after - span(kernel[axis], dilations[axis])
        windows, beyond = room // stride + 1, 0
        # A last window that reaches beyond the pads counts if it starts before them.
        if ceil_mode and room % stride and windows * stride < before + length:
            windows, beyond = windows + 1, stride - room % stride
        if windows < 1:
            raise ValueError("the pooling window is larger than its operand")
        plan += ((kernel[axis], stride, dilations[axis], windows, before, after, beyond),)
    return plan


def _framed(x: Any, plan: Any, fill: Any) -> Any:
    widths: Any = ((0, 0),) * (x.ndim - len(plan))
    for _, _, _, _, before, after, beyond in plan:
        widths += ((before, after + beyond),)
    return padded(x, widths, fill)


def _along(ufunc: Any, x: Any, axis: int, steps: Any) -> Any:
    kernel, stride, dilation, windows = steps[:4]
    length = span(windows, stride)
    result = x[along(axis) + (slice(0, length, stride),)]
    is_short = is_constant(kernel) and kernel <= _MAX_UNROLLED
    for tap in unrolled(1, kernel) if is_short else range(1, kernel):
        start = tap * dilation
        result = ufunc(result, x[along(axis) + (slice(start, start + length, stride),)])
    return result


@compile_time
def _taps(kernel: Any) -> Any:
    return tuple(np.ndindex(kernel))


def pool_windows(combine: Any, x: Any, plan: Any) -> Any:
    """For each trailing axis, `plan` has (kernel, stride, dilation, number of windows, ...)."""
    result = None
    for tap in _taps(tuple(steps[0] for steps in plan)):
        key: Any = (...,)
        for place, steps in zip(tap, plan):
            start = place * steps[2]
            key += (slice(start, start + span(steps[3], steps[1]), steps[1]),)
        result = np.copy(x[key]) if result is None else combine(result, x[key])
    return result


def _pool(ufunc: Any, x: Any, plan: Any, fill: Any) -> Any:
    x = _framed(x, plan, fill)
    kernel = tuple(steps[0] for steps in plan)
    if is_constant(kernel) and product(kernel) <= _MAX_TAPS:
        return pool_windows(ufunc, x, plan)
    for axis in unrolled(len(plan) - 1, -1, -1):  # so that of equal maxima the first in a row wins
        x = _along(ufunc, x, axis + 2, plan[axis])
    return x


def larger(a: Any, b: Any) -> Any:
    """Of equal elements the first takes the derivative, as in the frameworks."""
    return prim.where((b > a) | (b != b), b, a)


def max_pool(
    x: Any,
    kernel_shape: Any,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
    outputs: int = 1,
) -> Any:
    """A second output has the place of each maximum in the flattened operand."""
    plan = _plan(x, kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    peaks = _pool(larger, x, plan, extreme(x.dtype, False))
    return peaks if outputs == 1 else (peaks, _places(x, peaks, plan, storage_order))


def _places(x: Any, peaks: Any, plan: Any, storage_order: int) -> Any:
    if storage_order:
        flipped = (0, 1) + unrolled(x.ndim - 1, 1, -1)
        places = np.arange(x.size).reshape(x.shape[:2] + x.shape[:1:-1]).transpose(flipped)
    else:
        places = np.arange(x.size).reshape(x.shape)
    x, places = _framed(x, plan, extreme(x.dtype, False)), _framed(places, plan, -1)
    kernel: Any = ()
    strides: Any = ()
    dilations: Any = ()
    for steps in plan:
        kernel, strides, dilations = (
            kernel + steps[:1],
            strides + steps[1:2],
            dilations + steps[2:3],
        )
    found = np.full(peaks.shape, -1)
    for tap in range(product(kernel)):
        key = along(2) + window_at(tap, kernel, peaks.shape[2:], strides, dilations)
        is_peak = (x[key] == peaks) | (x[key] != x[key])
        found[...] = prim.where((found < 0) & is_peak, places[key], found)
    return found


def average_pool(
    x: Any,
    kernel_shape: Any,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Any:
    plan = _plan(x, kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    counts = like(1, x)
    for axis in unrolled(len(plan)):
        kernel, _, _, _, before, after, beyond = plan[axis]
        if is_same(beyond, 0) and (count_include_pad or (is_same(before, 0) and is_same(after, 0))):
            counts = counts * kernel
        else:
            stop = before + x.shape[axis + 2]
            places = np.arange(stop + after + beyond)
            counted = (
                places < stop + after if count_include_pad else (places >= before) & (places < stop)
            )
            found = _along(np.add, counted.astype(x.dtype), 0, plan[axis])
            counts = counts * on_axis(found, axis + 2, x.ndim)
    return _pool(np.add, x, plan, 0) / counts


def lp_pool(
    x: Any,
    kernel_shape: Any,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    p: float = 2,
) -> Any:
    plan = _plan(x, kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    return _pool(np.add, np.absolute(x) ** p, plan, 0) ** (1 / p)


def global_average_pool(x: Any) -> Any:
    return reduce_mean(x, unrolled(2, x.ndim), 1, 1)


def global_max_pool(x: Any) -> Any:
    return reduce_max(x, unrolled(2, x.ndim), 1, 1)


def global_lp_pool(x: Any, p: float = 2) -> Any:
    return reduce_sum(np.absolute(x) ** p, unrolled(2, x.ndim), 1, 1) ** (1 / p)


def _adaptive(reduction: Any, x: Any, sizes: Any) -> Any:
    """Window `i` of `n` covers the elements from `i / n` of the axis to `(i + 1) / n`."""
    sizes = numbers(sizes)
    for place in unrolled(len(sizes)):
        axis = x.ndim - len(sizes) + place
        length, count = x.shape[axis], sizes[place]
        if is_same(count, 1):
            x = reduction(x, (axis,))
        elif is_constant((length, count)) and length % count == 0:
            blocks = x.shape[:axis] + (count, length // count) + x.shape[axis + 1 :]
            x = reduction(reshaped(x, blocks), (axis + 1,), 0)
        else:
            result = np.empty(replaced(x.shape, axis, count), x.dtype)
            for window in range(count):
                part = slice(window * length // count, -(-(window + 1) * length // count))
                result[along(axis) + (window,)] = reduction(x[along(axis) + (part,)], (axis,), 0)
            x = result
    return x


def adaptive_average_pool(x: Any, sizes: Any) -> Any:
    return _adaptive(reduce_mean, x, sizes)


def adaptive_max_pool(x: Any, sizes: Any) -> Any:
    return _adaptive(reduce_max, x, sizes)


def max_unpool(
    x: Any,
    places: Any,
    output_shape: Any = None,
    kernel_shape: Any = None,
    strides: Any = None,
    pads: Any = None,
) -> Any:
    count = x.ndim - 2
    strides, pads = per_axis(strides, 1, count), per_axis(pads, 0, 2 * count)
    extents = x.shape[:2]
    for axis in unrolled(count):
        reach = (x.shape[axis + 2] - 1) * strides[axis] + kernel_shape[axis]
        extents += (reach - pads[axis] - pads[axis + count],)
    extents = extents if output_shape is None else numbers(output_shape)
    result = np.zeros(product(extents), x.dtype)
    result[places] = x
    return result.reshape(extents)


def local_response_norm(
    x: Any, size: int, alpha: float = 0.0001, beta: float = 0.75, bias: float = 1.0
) -> Any:
    widths = replaced(((0, 0),) * x.ndim, 1, ((size - 1) // 2, size // 2))
    energy = _along(np.add, padded(x * x, widths), 1, (size, 1, 1, x.shape[1]))
    return x / (bias + alpha / size * energy) ** beta
