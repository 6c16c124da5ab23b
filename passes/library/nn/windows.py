"""Convolutions, and the geometry of sliding windows. Channels come before the spatial axes.

`pads` has what goes before each spatial axis, then what goes after each.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.passes.library.meta import is_constant, unrolled
from anfjit.passes.library.nn.activations import swish
from anfjit.passes.library.nn.convolution import convolve
from anfjit.passes.library.nn.operands import numbers, on_axis, one_of
from anfjit.passes.library.nn.shapes import padded, reshaped
from anfjit.passes.library.numpy.common import product


def per_axis(given: Any, default: int, count: int) -> Any:
    found = numbers(given) if given is not None and len(given) else (default,) * count
    if len(found) != count:
        raise ValueError("a kernel, stride, dilation or pad does not suit the rank of the operand")
    return found


def span(kernel: int, dilation: int) -> int:
    return (kernel - 1) * dilation + 1


def _halves(total: int, auto_pad: str) -> Any:
    small = total // 2
    return (small, total - small) if auto_pad == "SAME_UPPER" else (total - small, small)


def margins(
    extents: Any, kernel: Any, strides: Any, dilations: Any, pads: Any, auto_pad: str
) -> Any:
    """`(before, after)` for each spatial axis."""
    one_of("padding", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    count = len(extents)
    pads = per_axis(pads if auto_pad == "NOTSET" else None, 0, 2 * count)
    found: Any = ()
    for axis in unrolled(count):
        if auto_pad in ("NOTSET", "VALID"):
            found += ((pads[axis], pads[axis + count]),)
        else:
            last = 1 if strides[axis] == 1 else (extents[axis] - 1) % strides[axis] + 1
            found += (_halves(max(span(kernel[axis], dilations[axis]) - last, 0), auto_pad),)
    return found


def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Any:
    count = x.ndim - 2
    strides, dilations = per_axis(strides, 1, count), per_axis(dilations, 1, count)
    widths = margins(x.shape[2:], w.shape[2:], strides, dilations, pads, auto_pad)
    if not is_constant(widths):
        x, widths = padded(x, ((0, 0), (0, 0)) + widths), ((0, 0),) * count
    result = convolve(x, w, strides, widths, dilations, group)
    return result if bias is None else result + on_axis(bias, 1, x.ndim)


def causal_conv(
    x: Any, w: Any, bias: Any = None, past: Any = None, activation: str = "none", dilation: int = 1
) -> Any:
    """A depthwise convolution along time, and the samples that the next call needs as its past."""
    if past is None:
        past = np.zeros(x.shape[:2] + ((w.shape[2] - 1) * dilation,), x.dtype)
    whole, length = np.concatenate((past, x), 2), x.shape[2]
    result = np.zeros(x.shape, x.dtype)
    for tap in range(w.shape[2]):
        result += whole[:, :, tap * dilation : tap * dilation + length] * w[:, :, tap]
    result = result if bias is None else result + bias[:, None]
    is_plain = one_of("activation", activation, "none", "silu", "swish") == "none"
    return result if is_plain else swish(result), whole[:, :, length:]


def window_at(tap: int, kernel: Any, counts: Any, strides: Any, dilations: Any) -> Any:
    """The slices that give each window's element number `tap`, counted in C order."""
    key: Any = ()
    for axis in unrolled(len(kernel) - 1, -1, -1):
        start = tap % kernel[axis] * dilations[axis]
        key = (slice(start, start + span(counts[axis], strides[axis]), strides[axis]),) + key
        tap //= kernel[axis]
    return key


def overlap_add(patches: Any, extents: Any, kernel: Any, strides: Any, dilations: Any) -> Any:
    """`patches` has the axes batch, channel, tap, and then those that count the windows."""
    result = np.zeros(patches.shape[:2] + extents, patches.dtype)
    for tap in range(patches.shape[2]):
        key = window_at(tap, kernel, patches.shape[3:], strides, dilations)
        result[(slice(None), slice(None)) + key] += patches[:, :, tap]
    return result


def conv_transpose(
    x: Any,
    w: Any,
    bias: Any = None,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    group: int = 1,
    auto_pad: str = "NOTSET",
    output_padding: Any = None,
    output_shape: Any = None,
) -> Any:
    """`w` has the axes input channel, output channel within its group, and the kernel's."""
    count, kernel, extents = x.ndim - 2, w.shape[2:], x.shape[2:]
    strides, dilations = per_axis(strides, 1, count), per_axis(dilations, 1, count)
    extra, output_shape = per_axis(output_padding, 0, count), numbers(output_shape)
    given = margins(extents, kernel, strides, dilations, pads, auto_pad)
    whole: Any = ()
    widths: Any = ((0, 0), (0, 0))
    for axis in unrolled(count):
        length = strides[axis] * (extents[axis] - 1) + span(kernel[axis], dilations[axis])
        whole += (length,)
        before, after = given[axis]
        if output_shape or auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            wanted = output_shape[axis - count] if output_shape else extents[axis] * strides[axis]
            surplus = length + extra[axis] - wanted
            before, after = _halves(surplus, auto_pad) if surplus >= 0 else (0, surplus)
        widths += ((-before, extra[axis] - after),)
    if len(w) != x.shape[1]:
        raise ValueError("the weights do not suit the number of channels")
    rows = reshaped(x, (len(x), group, len(w) // group, product(extents)))
    taps = reshaped(w, (group, len(w) // group, product(w.shape[1:]))).mT
    patches = reshaped(taps @ rows, (len(x), group * w.shape[1], product(kernel)) + extents)
    result = padded(overlap_add(patches, whole, kernel, strides, dilations), widths)
    return result if bias is None else result + on_axis(bias, 1, x.ndim)


def columns_to_image(
    x: Any,
    image_shape: Any,
    block_shape: Any,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
) -> Any:
    extents, kernel = numbers(image_shape), numbers(block_shape)
    strides, dilations = per_axis(strides, 1, len(kernel)), per_axis(dilations, 1, len(kernel))
    given = margins(extents, kernel, strides, dilations, pads, "NOTSET")
    whole: Any = ()
    counts: Any = ()
    widths: Any = ((0, 0), (0, 0))
    for axis in unrolled(len(kernel)):
        before, after = given[axis]
        whole += (before + extents[axis] + after,)
        counts += ((whole[axis] - span(kernel[axis], dilations[axis])) // strides[axis] + 1,)
        widths += ((-before, -after),)
    patches = reshaped(x, (len(x), x.shape[1] // product(kernel), product(kernel)) + counts)
    return padded(overlap_add(patches, whole, kernel, strides, dilations), widths)
