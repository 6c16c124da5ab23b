"""Operators that only MindSpore has, or that it defines in its own way."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import along, one_axis, unrolled
from anfjit.passes.library.nn import activations, arithmetic, indexing, shapes, windows
from anfjit.passes.library.nn.operands import like, number, numbers, on_axis
from anfjit.passes.library.nn.reductions import reduce_sum


def choose(test: bool, yes: Any, no: Any) -> Any:
    return yes if test else no


def item(items: Any, index: Any) -> Any:
    return items[number(index)]


def widened(x: Any) -> Any:
    return x.astype(np.int64) if x.dtype.kind in "biu" else x


def total(terms: Any) -> Any:
    return arithmetic.total(*terms)


def squared_difference(x: Any, y: Any) -> Any:
    return np.square(x - y)


def erfc(x: Any) -> Any:
    """Beyond 3, where `1 - erf` runs out of digits, it is a continued fraction."""
    wide = x.astype(np.float64)
    far = np.clip(wide, 3, 30)
    fraction = far
    for depth in unrolled(24, 0, -1):
        fraction = far + depth / 2 / fraction
    tail = np.exp(-far * far) / (np.sqrt(np.pi) * fraction)
    return prim.where(wide > 3, tail, 1 - prim.erf(wide)).astype(x.dtype)


def relu6(x: Any) -> Any:
    return arithmetic.clip(x, 0, 6)


def fast_gelu(x: Any) -> Any:
    return activations.swish(x, 1.702)


def masked_fill(x: Any, mask: Any, value: Any) -> Any:
    return prim.where(mask, like(value, x), x)


def by_channel(function: Any, x: Any, vector: Any) -> Any:
    return function(x, on_axis(vector, min(1, x.ndim - 1), x.ndim))


def l2_normalize(x: Any, axes: Any, epsilon: float) -> Any:
    return x / np.sqrt(np.maximum(reduce_sum(x * x, axes), epsilon))


def unstack(x: Any, axis: int) -> Any:
    parts: Any = ()
    for place in unrolled(x.shape[axis]):
        parts += (x[along(one_axis(axis, x.ndim)) + (place,)],)
    return parts


def block(x: Any, starts: Any, lengths: Any) -> Any:
    """A length of -1 reaches to the end."""
    key: Any = ()
    for start, length in zip(numbers(starts), numbers(lengths)):
        key += (slice(start, x.shape[len(key)] if length == -1 else start + length),)
    return x[key]


def masked_slice(x: Any, starts: Any, ends: Any, steps: Any, masks: Any) -> Any:
    """A bit of the masks says: no start, no end, `...`, a new axis, or a single index."""
    starts, ends, steps = numbers(starts), numbers(ends), numbers(steps)
    no_start, no_end, is_ellipsis, is_new, is_single = masks
    key: Any = ()
    for place in unrolled(len(starts)):
        bit = 1 << place
        if is_ellipsis & bit:
            key += (...,)
        elif is_new & bit:
            key += (None,)
        elif is_single & bit:
            key += (starts[place],)
        else:
            start = None if no_start & bit else starts[place]
            key += (slice(start, None if no_end & bit else ends[place], steps[place]),)
    return x[key]


def one_hot(indices: Any, depth: Any, on: Any, off: Any, axis: int) -> Any:
    """A negative index switches nothing on."""
    indices = prim.where(indices < 0, number(depth), indices)
    return indexing.one_hot(indices, depth, (like(off, on), like(on, on)), axis)


def without_margins(
    whole: Any, w: Any, shape: Any, strides: Any, pads: Any, dilations: Any, auto_pad: str
) -> Any:
    """Cuts from a transposed convolution what the convolution pads an input of `shape` with."""
    extents = numbers(shape)[2:]
    given = windows.margins(extents, w.shape[2:], strides, dilations, pads, auto_pad)
    widths: Any = ((0, 0), (0, 0))
    for axis in unrolled(len(extents)):
        before = given[axis][0]
        widths += ((-before, extents[axis] + before - whole.shape[axis + 2]),)
    return shapes.padded(whole, widths)
