"""Operators that give shapes, make tensors, or rearrange them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import Node, is_call
from anfjit.ir.types.abstract import Const, extent_of
from anfjit.passes.library.meta import S, along, is_constant, one_axis, unrolled
from anfjit.passes.library.nn.operands import (
    axis_index,
    for_axes,
    is_same,
    like,
    number,
    numbers,
    one_of,
)
from anfjit.passes.library.numpy.common import each, product, replaced
from anfjit.passes.library.registry import macro


def shape(x: Any, start: int = 0, end: Any = None) -> Any:
    extents = each(np.int64, x.shape[start:end])
    return prim.pack((len(extents),), *extents) if extents else np.zeros(0, np.int64)


def size(x: Any) -> Any:
    return np.int64(np.size(x))


def full(shape: Any, value: Any) -> Any:
    return np.full(numbers(shape), like(value, value))


def normal(rng: Any, shape: Any, dtype: Any, mean: float = 0.0, scale: float = 1.0) -> Any:
    return np.asarray(rng.normal(mean, scale, numbers(shape))).astype(dtype)


def arange(start: Any, limit: Any, delta: Any) -> Any:
    first, stop, step = number(start), number(limit), number(delta)
    if start.dtype.kind == "f":
        count = max(math.ceil((stop - first) / step), 0)
    elif is_same(first, 0) and is_same(step, 1):
        return prim.astype(prim.iota(stop if _is_extent(stop) else max(stop, 0)), start.dtype)
    else:
        count = max(-((first - stop) // step), 0)
    return prim.astype(prim.iota(count), start.dtype) * like(step, start) + like(first, start)


def eye_like(x: Any, dtype: Any = None, k: int = 0) -> Any:
    return np.eye(x.shape[0], x.shape[1], k, x.dtype if dtype is None else dtype)


@macro()
def _is_extent(s: S, value: Node) -> Node:
    """Whether a number is the length of some axis, and so not negative."""
    return s.call(bool, is_call(value, prim.extent))


def reshape(x: Any, shape: Any, allowzero: int = 0) -> Any:
    """An extent of -1 takes what is left, and one of 0 keeps that of `x` unless `allowzero`."""
    x, extents = np.asarray(x), numbers(shape)
    for axis in unrolled(0 if allowzero else min(len(extents), x.ndim)):
        if not _is_extent(extents[axis]):
            extents = replaced(extents, axis, extents[axis] or x.shape[axis])
        elif not is_same(extents[axis], x.shape[axis]) and not extents[axis] and x.shape[axis]:
            raise ValueError("cannot reshape: an extent that is copied from another tensor is 0")
    return reshaped(x, _completed(x.shape, extents))


@macro()
def _completed(s: S, have: Node, want: Node) -> Node:
    """Replace -1 by cancelling the extents that both shapes have, which keeps more known."""
    wanted, left = s.items(want), s.items(have)
    open_axes = [axis for axis, n in enumerate(wanted) if n.type == Const(-1)]
    if len(open_axes) != 1:
        return want
    above, below = math.prod(n.type.value for n in left if isinstance(n.type, Const)), 1
    left = [n for n in left if not isinstance(n.type, Const)]
    for n in wanted[: open_axes[0]] + wanted[open_axes[0] + 1 :]:
        if isinstance(n.type, Const):
            below *= n.type.value
        elif extent_of(n.type) is not None and n.type in (kinds := [m.type for m in left]):
            del left[kinds.index(n.type)]
        else:
            return want
    if below <= 0 or above % below:
        return want
    is_named = above == below and len(left) == 1
    wanted[open_axes[0]] = left[0] if is_named else s.call(product, s.pack(above // below, *left))
    return s.pack(*wanted)


def reshaped(x: Any, extents: Any) -> Any:
    """Unlike `np.reshape`, it does not work out at each call whether a copy is needed."""
    known, open_axes = 1, 0
    for extent in extents:
        if not _is_extent(extent) and extent < 0:
            open_axes += 1 if extent == -1 else 2
        else:
            known *= extent
    if open_axes > 1 or (open_axes and not known):
        raise ValueError(f"cannot reshape a tensor of shape {x.shape} to {extents}")
    final: Any = ()
    for extent in extents:
        final += (x.size // known if not _is_extent(extent) and extent < 0 else extent,)
    return prim.reshape(x if _is_c_ordered(x) else np.copy(x, "C"), *final)


@macro()
def _is_c_ordered(s: S, x: Node) -> Node:
    return s.call(bool, x.type.c_contiguous)  # type: ignore[attr-defined]


def flatten(x: Any, axis: int = 1) -> Any:
    x = np.asarray(x)
    axis = x.ndim if axis == x.ndim else one_axis(axis, x.ndim)
    return reshaped(x, (_joined(x.shape[:axis]), _joined(x.shape[axis:])))


def _joined(extents: Any) -> Any:
    return extents[0] if len(extents) == 1 else product(extents)


def squeeze(x: Any, axes: Any = None) -> Any:
    x, axes = np.asarray(x), numbers(axes)
    return for_axes(axes, x.ndim, _squeezed, x) if axes else np.squeeze(x)


def _squeezed(axes: Any, x: Any) -> Any:
    key: Any = ()
    for axis in unrolled(x.ndim):
        if axis in axes and x.shape[axis] != 1:
            raise ValueError("cannot squeeze an axis whose length is not 1")
        key += (0 if axis in axes else slice(None),)
    return x[key]


def unsqueeze(x: Any, axes: Any) -> Any:
    x, axes = np.asarray(x), numbers(axes)
    return for_axes(axes, x.ndim + len(axes), _unsqueezed, x)


def _unsqueezed(axes: Any, x: Any) -> Any:
    return np.expand_dims(x, axes)


def transpose(x: Any, perm: Any = None) -> Any:
    return np.transpose(x, numbers(perm))


def expand(x: Any, shape: Any) -> Any:
    """Broadcasting in both directions."""
    return prim.where(np.ones(numbers(shape), np.bool_), x, x)


def broadcast_to(x: Any, shape: Any) -> Any:
    """An extent of -1 stays as it is."""
    extents: Any = ()
    for extent in numbers(shape):
        extents += (1 if not _is_extent(extent) and extent == -1 else extent,)
    return expand(x, extents)


def tile(x: Any, repeats: Any) -> Any:
    return np.tile(x, numbers(repeats))


def concatenate(axis: int, *parts: Any) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def stack(axis: int, *parts: Any) -> Any:
    return np.stack(parts, axis)


def split(x: Any, split: Any = None, axis: int = 0, outputs: int = 1) -> Any:
    """A tuple of parts of the lengths `split`, or else of one length but for a shorter last."""
    axis, lengths = one_axis(axis, x.ndim), numbers(split)
    if not lengths:
        share = -(-x.shape[axis] // outputs)
        lengths = ()
        for part in unrolled(outputs):
            lengths += (min(share, max(x.shape[axis] - part * share, 0)),)
    parts: Any = ()
    start = 0
    for length in lengths:
        if length < 0:
            raise ValueError("the length of a part is negative")
        parts += (x[along(axis) + (slice(start, start + length),)],)
        start += length
    if start != x.shape[axis]:
        raise ValueError("the lengths of the parts do not add up to that of the axis")
    return parts[0] if outputs == 1 else parts


def pad(
    x: Any, pads: Any, constant_value: Any = None, axes: Any = None, mode: str = "constant"
) -> Any:
    """`pads` has what goes before each of the axes, then what goes after. Less than 0 crops."""
    x, pads = np.asarray(x), numbers(pads)
    axes = unrolled(x.ndim) if axes is None else numbers(axes)
    if len(pads) != 2 * len(axes):
        raise ValueError("two pads are needed for each axis")
    widths: Any = ()
    for axis in unrolled(x.ndim):
        before, after = 0, 0
        for place in unrolled(len(axes)):
            if axis_index(axes[place], x.ndim) == axis:
                before, after = pads[place], pads[place + len(axes)]
        widths += ((before, after),)
    return padded(x, widths, 0 if constant_value is None else constant_value, mode)


def pad_in_pairs(x: Any, pads: Any, value: Any, mode: str, from_the_last: bool) -> Any:
    """`pads` has the two sides of one axis after another, and may leave the last of those out."""
    pads = numbers(pads)
    widths: Any = ()
    for axis in unrolled(x.ndim):
        place = 2 * (x.ndim - 1 - axis if from_the_last else axis)
        widths += (pads[place : place + 2] if place < len(pads) else (0, 0),)
    return padded(x, widths, value, mode)


def padded(x: Any, widths: Any, value: Any = 0, mode: str = "constant") -> Any:
    """`widths` has `(before, after)` for each axis."""
    grown: Any = ()
    is_needed = False
    for axis in unrolled(x.ndim):
        before, after = widths[axis]
        if not is_constant(widths[axis]) or before < 0 or after < 0:
            if before + x.shape[axis] + after < 0:
                raise ValueError("the pads crop more than there is")
            stop = x.shape[axis] + min(after, 0)
            if before > 0 or after > 0:  # to crop beyond one end takes from the other's pad
                before, after = before + min(stop, 0), after + min(x.shape[axis] + before, 0)
            x = x[along(axis) + (slice(max(-before, 0), max(stop, 0)),)]
        grown += ((max(before, 0), max(after, 0)),)
        is_needed = is_needed or not is_constant(widths[axis]) or before > 0 or after > 0
    if not is_needed:
        return x
    if (
        one_of("padding mode", mode, "constant", "edge", "reflect", "symmetric", "wrap")
        != "constant"
    ):
        return np.pad(x, grown, mode)  # type: ignore[call-overload]
    extents: Any = ()
    inner: Any = ()
    for axis in unrolled(x.ndim):
        before, after = grown[axis]
        is_plain = is_constant(grown[axis]) and not before and not after
        extents += (x.shape[axis] if is_plain else x.shape[axis] + before + after,)
        inner += (slice(None) if is_plain else slice(before, before + x.shape[axis]),)
    result = np.full_like(x, like(value, x), shape=extents)  # channels that are last stay last
    result[inner] = x
    return result


def center_crop_pad(x: Any, shape: Any, axes: Any = None) -> Any:
    extents, widths = numbers(shape), ((0, 0),) * x.ndim
    for place in unrolled(len(extents)):
        axis = place if axes is None else one_axis(axes[place], x.ndim)
        more = extents[place] - x.shape[axis]
        before = more // 2 if more >= 0 else -(-more // 2)
        widths = replaced(widths, axis, (before, more - before))
    return padded(x, widths)


def depth_to_space(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    n, c, h, w = x.shape
    c //= blocksize * blocksize
    if one_of("mode", mode, "DCR", "CRD") == "DCR":
        blocks = reshaped(x, (n, blocksize, blocksize, c, h, w)).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = reshaped(x, (n, c, blocksize, blocksize, h, w)).transpose(0, 1, 4, 2, 5, 3)
    return reshaped(blocks, (n, c, h * blocksize, w * blocksize))


def space_to_depth(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    n, c, h, w = x.shape
    blocks = reshaped(x, (n, c, h // blocksize, blocksize, w // blocksize, blocksize))
    is_dcr = one_of("mode", mode, "DCR", "CRD") == "DCR"
    blocks = blocks.transpose((0, 3, 5, 1, 2, 4) if is_dcr else (0, 1, 3, 5, 2, 4))
    return reshaped(blocks, (n, c * blocksize * blocksize, h // blocksize, w // blocksize))


def triangle(x: Any, k: Any = None, upper: int = 1) -> Any:
    offset = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    k = 0 if k is None else number(k)
    return prim.where(offset >= k if upper else offset <= k, x, like(0, x))
