"""Paddle's operators where they differ from those of `library.nn`. This code is compiled."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import is_constant, one_axis, unrolled
from anfjit.passes.library.nn import activations, indexing, reductions, shapes
from anfjit.passes.library.nn.arithmetic import cast
from anfjit.passes.library.nn.operands import like, number, numbers, on_axis
from anfjit.passes.library.nn.resizing import resize
from anfjit.passes.library.numpy.common import product, replaced


def aligned(y: Any, x: Any, axis: int) -> Any:
    """The smaller operand of an old elementwise operator starts at `axis`."""
    return np.asarray(y)[(...,) + (None,) * (x.ndim - y.ndim - axis)] if y.ndim < x.ndim else y


def scale(x: Any, factor: Any, bias: Any, adds_last: bool) -> Any:
    factor, bias = like(factor, x), like(bias, x)
    return x * factor + bias if adds_last else (x + bias) * factor


def power(x: Any, exponent: Any) -> Any:
    return x ** number(exponent) if x.dtype.kind == "f" else cast(x ** number(exponent), x.dtype)


def round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.absolute(x - whole) >= 0.5)


def softplus(x: Any, beta: float, threshold: float) -> Any:
    return prim.where(x * beta > threshold, x, activations.softplus(x * beta) / beta)


def log_sigmoid(x: Any) -> Any:
    return -activations.softplus(-x)


def tanh_shrink(x: Any) -> Any:
    return x - np.tanh(x)


def hard_swish(x: Any, offset: float, threshold: float, divisor: float) -> Any:
    return x * np.minimum(np.maximum(x + offset, 0), threshold) / divisor


def prelu(x: Any, slope: Any, mode: str, axis: int) -> Any:
    if mode == "channel":
        return activations.leaky_relu(x, on_axis(np.ravel(slope), axis % x.ndim, x.ndim))
    return activations.leaky_relu(x, like(slope, x) if mode == "all" else slope)


def reduced(function: Any, x: Any, axes: Any, keepdims: bool, rank: int) -> Any:
    """No axes mean all. Before 2.5, a result had at least one dimension: `rank` tells."""
    result = function(np.ravel(x), None, 0) if x.ndim == 0 else function(x, axes, int(keepdims))
    return result if result.ndim == rank else np.reshape(result, (1,) * rank)


def every(x: Any, axes: Any, keepdims: int) -> Any:
    return np.all(x, numbers(axes) or None, keepdims=bool(keepdims))


def some(x: Any, axes: Any, keepdims: int) -> Any:
    return np.any(x, numbers(axes) or None, keepdims=bool(keepdims))


def widened(x: Any, dtype: Any) -> Any:
    """The terms of a sum."""
    if dtype is not None:
        return cast(x, dtype)
    return cast(x, np.dtype(np.int64)) if x.dtype == np.bool_ or x.dtype == np.int32 else x


def p_norm(x: Any, order: float, axes: Any, keepdims: bool, rank: int) -> Any:
    sizes = np.absolute(x)
    if order == math.inf:
        return reduced(reductions.reduce_max, sizes, axes, keepdims, rank)
    if order == -math.inf:
        return reduced(reductions.reduce_min, sizes, axes, keepdims, rank)
    terms = cast(sizes != 0, x.dtype) if order == 0 else sizes**order
    total = reduced(reductions.reduce_sum, terms, axes, keepdims, rank)
    return total if order == 0 else np.sqrt(total) if order == 2 else total ** (1 / order)


def search(function: Any, x: Any, axis: Any, flatten: bool, keepdims: bool, rank: int) -> Any:
    if flatten or x.ndim == 0:
        return np.reshape(function(np.ravel(x), 0, 0), (1,) * rank)
    found = function(x, number(axis), int(keepdims))
    return found if found.ndim == rank else np.reshape(found, (1,) * rank)


def top_k(x: Any, k: Any, axis: int, largest: bool) -> Any:
    return (x, np.int64(0)) if x.ndim == 0 else reductions.top_k(x, k, axis, int(largest))


def argsort(x: Any, axis: int, descending: bool) -> Any:
    return top_k(x, x.shape[axis] if x.ndim else 1, axis, descending)


def keeping_rank(function: Any, x: Any, axis: Any, *options: Any) -> Any:
    """An operation along an axis, which a tensor without dimensions is taken to have."""
    return function(np.ravel(x), 0, *options)[0] if x.ndim == 0 else function(x, axis, *options)


def matmul_operand(x: Any, is_transposed: bool) -> Any:
    return x.mT if is_transposed and x.ndim > 1 else x


def mul(x: Any, y: Any, left: int, right: int) -> Any:
    matrix = shapes.flatten(x, left) @ shapes.flatten(y, right)
    return shapes.reshaped(matrix, x.shape[:left] + y.shape[right:])


def dot(x: Any, y: Any) -> Any:
    return reductions.reduce_sum(x * y, (-1,), 0)


def flatten(x: Any, start: int, stop: int) -> Any:
    x = np.asarray(x)
    first, last = start % max(x.ndim, 1), stop % max(x.ndim, 1) + 1
    return shapes.reshaped(x, x.shape[:first] + (product(x.shape[first:last]),) + x.shape[last:])


def squeeze(x: Any, axes: Any, rank: int) -> Any:
    """An axis that is named stays if its extent is not 1."""
    axes = numbers(axes)
    if x.ndim == rank:
        return x
    if len(axes) == x.ndim - rank:
        return shapes.squeeze(x, axes)
    dropped: Any = ()
    for axis in axes or unrolled(x.ndim):
        if is_constant(x.shape[axis]) and x.shape[axis] == 1:
            dropped += (axis,)
    if len(dropped) != x.ndim - rank:
        raise ValueError("the axes that `squeeze` drops depend on the shape of the input")
    return shapes.squeeze(x, dropped)


def unsqueeze(x: Any, axes: Any) -> Any:
    """Each axis counts those that were added before it."""
    for axis in numbers(axes):
        x = shapes.unsqueeze(x, (axis,))
    return x


def split(x: Any, sections: Any, axis: Any, count: int) -> Any:
    axis, lengths = number(axis), numbers(sections) or ()
    rest = x.shape[axis] - sum(lengths) - 1
    for place in unrolled(len(lengths)):
        lengths = replaced(lengths, place, rest if lengths[place] == -1 else lengths[place])
    parts = shapes.split(x, lengths, axis, count)
    return (parts,) if count == 1 else parts


def concatenate(axis: Any, *parts: Any) -> Any:
    return shapes.concatenate(number(axis), *parts)


def _key(ndim: int, axes: Any, starts: Any, ends: Any, steps: Any) -> Any:
    starts, ends, key = numbers(starts), numbers(ends), (slice(None),) * ndim
    steps = numbers(steps) or (1,) * len(axes)
    for place in unrolled(len(axes)):
        key = replaced(
            key, one_axis(axes[place], ndim), slice(starts[place], ends[place], steps[place])
        )
    return key


def old_ends(ends: Any, steps: Any) -> Any:
    """In 2.x, a backward slice that ends at -1 takes in the first element."""
    found: Any = ()
    for end, step in zip(numbers(ends), numbers(steps)):
        found += (-(2**62) if end == -1 and step < 0 else end,)
    return found


def sliced(x: Any, axes: Any, starts: Any, ends: Any, steps: Any, dropped: Any, rank: int) -> Any:
    part = indexing.strided_slice(x, starts, ends, axes, numbers(steps) or None)
    part = shapes.squeeze(part, dropped) if dropped else part
    return part if part.ndim == rank else np.reshape(part, (1,) * rank)


def set_value(
    x: Any, value: Any, axes: Any, starts: Any, ends: Any, steps: Any, dropped: Any, added: Any
) -> Any:
    result = np.array(x)
    part = result[_key(x.ndim, axes, starts, ends, steps) + (...,)]
    part = np.squeeze(part, dropped) if dropped else part
    (np.expand_dims(part, added) if added else part)[...] = value
    return result


def gather(x: Any, indices: Any, axis: Any) -> Any:
    return indexing.gather(x, indices[:, 0] if indices.ndim == 2 else indices, number(axis))


def scatter(x: Any, indices: Any, updates: Any, overwrite: bool) -> Any:
    rows = np.reshape(indices, (-1, 1))
    updates = np.reshape(updates, (len(rows),) + x.shape[1:])
    if overwrite:
        return indexing.scatter_nd(x, rows, updates)
    return indexing.scatter_nd(
        indexing.scatter_nd(x, rows, np.zeros_like(updates)), rows, updates, "add"
    )


def masked_select(x: Any, mask: Any) -> Any:
    x, mask = np.broadcast_arrays(x, mask)
    return np.ravel(x)[np.nonzero(np.ravel(mask))[0]]


def embedding(ids: Any, table: Any, padding: int) -> Any:
    rows = indexing.gather(table, ids)
    return rows if padding == -1 else prim.where(np.asarray(ids)[..., None] == padding, 0, rows)


def one_hot(ids: Any, depth: Any) -> Any:
    return cast(np.asarray(ids)[..., None] == np.arange(number(depth)), np.dtype(np.float32))


def roll(x: Any, shifts: Any, axes: Any) -> Any:
    return np.roll(x, numbers(shifts), axes) if axes else np.roll(x, number(shifts))


def full(shape: Any, value: Any, dtype: Any) -> Any:
    return shapes.full(shape, prim.astype(number(value), dtype))


def arange(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    if dtype is None:
        return shapes.arange(start, stop, step)
    return shapes.arange(cast(start, dtype), cast(stop, dtype), cast(step, dtype))


def linspace(start: Any, stop: Any, count: Any, dtype: Any) -> Any:
    return cast(np.linspace(number(start), number(stop), number(count)), dtype)


def eye(rows: Any, columns: Any, dtype: Any) -> Any:
    rows, columns = int(number(rows)), int(number(columns))
    return np.eye(rows, rows if columns < 0 else columns, dtype=dtype)


def meshgrid(*vectors: Any) -> Any:
    extents: Any = ()
    for own in vectors:
        extents += (np.size(own),)
    grids: Any = ()
    for axis in unrolled(len(vectors)):
        grids += (shapes.expand(on_axis(np.ravel(vectors[axis]), axis, len(vectors)), extents),)
    return grids


def interpolate(x: Any, sizes: Any, factors: Any, mode: str, alignment: str) -> Any:
    """Given factors, the points lie as they say, and not as the rounded sizes would."""
    sizes, factors, axes = numbers(sizes), numbers(factors), unrolled(2, x.ndim)
    if sizes is None:
        factors = factors * len(axes) if len(factors) == 1 else factors
        if alignment == "align_corners":
            sizes = ()
            for axis in axes:
                sizes += (int(x.shape[axis] * factors[axis - 2]),)
    rounding = "round_prefer_ceil" if alignment == "align_corners" else "floor"
    scales = None if sizes else factors
    return resize(x, None, scales, sizes, mode, alignment, rounding, axes=axes, exact_sizes=True)


def gates(parts: Any, order: Any) -> Any:
    """The weights of each direction, with their gates in another order."""
    whole = np.stack(parts)
    blocks = shapes.reshaped(
        whole, (len(whole), len(order), whole.shape[1] // len(order)) + whole.shape[2:]
    )
    return shapes.reshaped(np.take(blocks, np.array(order), 1), whole.shape)


def like_last_axes(flat: Any, x: Any, axis: int) -> Any:
    return None if flat is None else shapes.reshaped(flat, x.shape[axis:])


def output_padding(x: Any, w: Any, size: Any, strides: Any, dilations: Any, pads: Any) -> Any:
    """What a transposed convolution lacks of the wanted size."""
    size, pads = numbers(size), pads or (0,) * (2 * len(strides))
    extra: Any = ()
    for axis in unrolled(len(strides)):
        whole = (
            (x.shape[axis + 2] - 1) * strides[axis] + (w.shape[axis + 2] - 1) * dilations[axis] + 1
        )
        extra += (size[axis] - whole + pads[axis] + pads[axis + len(strides)],)
    return extra
