"""The primitive behind convolutions. Its transposes are instances of itself."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.prim.views import array_operand, is_index
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import Abstract, Array, extent_of
from anfjit.ir.types.values import known_value

__all__ = ["correlate"]

MISMATCH = "correlate: the operands differ in their groups or channels"


def _channels_last(ndim: int) -> tuple[int, ...]:
    return (0, *range(3, ndim), 1, 2)


def _infer(
    image: Abstract, kernel: Abstract, strides: Abstract, dilations: Abstract, *sizes: Abstract
) -> Abstract:
    x, w = array_operand(image), array_operand(kernel)
    rank, steps = x.ndim - 3, (*known_value(strides), *known_value(dilations))
    is_regular = rank > 0 and w.ndim == x.ndim and len(steps) == len(sizes) == 2 * rank
    if not is_regular or min(steps) < 1 or not all(map(is_index, sizes)):
        raise CompileError(f"the correlate primitive cannot take {x} and {w} with these sizes")
    if x.dtype != w.dtype or x.dtype.kind != "f":
        raise CompileError("the correlate primitive needs real floats of one dtype")
    shape = x.shape[0], x.shape[1], w.shape[1], *map(extent_of, sizes[rank:])
    return Array.fresh(x.dtype, shape, _channels_last(x.ndim))


def _raises(x: Array, w: Array, _: Abstract, __: Abstract, *sizes: Abstract) -> bool:
    agree = (x.shape[1], x.shape[2]) == (w.shape[0], w.shape[2]) and None not in x.shape[1:3]
    return not agree or any(extent_of(size) is None for size in sizes[len(sizes) // 2 :])


def _correlate(x: Any, w: Any, strides: Any, dilations: Any, *sizes: int) -> Any:
    rank = x.ndim - 3
    before, extents = sizes[:rank], sizes[rank:]
    (batch, groups, channels), (_, outputs, _, *taps) = x.shape[:3], w.shape
    if (groups, channels) != (w.shape[0], w.shape[2]):
        raise ValueError(MISMATCH)
    windows = x
    for axis in range(rank):  # each axis becomes a position, and gains one for the taps at the end
        start = np.arange(extents[axis])[:, None] * strides[axis] - before[axis]
        places, length = start + np.arange(taps[axis]) * dilations[axis], x.shape[3 + axis]
        widths = [(0, int(own == 3 + axis)) for own in range(windows.ndim)]
        inside = np.where((places >= 0) & (places < length), places, length)
        windows = np.moveaxis(np.pad(windows, widths).take(inside, 3 + axis), 4 + axis, -1)
    terms = channels * math.prod(taps)
    rows = np.moveaxis(windows, (1, 2), (0, 2 + rank))
    rows = rows.reshape(groups, batch * math.prod(extents), terms)
    product = rows @ w.reshape(groups, outputs, terms).transpose(0, 2, 1)
    block = np.ascontiguousarray(product.transpose(1, 0, 2))
    return np.moveaxis(block.reshape(batch, *extents, groups, outputs), (-2, -1), (1, 2))


# correlate(x, w, strides, dilations, *before, *extents): x has the axes (batch, group, channel,
# *space), w (group, output, channel, *taps), and the result (batch, group, output, *extents). At
# position p it sums w[tap] * x[p * stride + tap * dilation - before], where x is zero outside.
correlate = Primitive(
    "correlate", _infer, _correlate, raises=_raises, reads=True, needs_address=True, linear=(0, 1)
)
