"""Operators that pick elements out of a tensor, or put them into a copy of one."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import along, is_constant, one_axis, unrolled
from anfjit.passes.library.nn.arithmetic import cast
from anfjit.passes.library.nn.operands import (
    axis_index,
    is_same,
    like,
    number,
    numbers,
    on_axis,
    one_of,
)
from anfjit.passes.library.numpy.common import replaced, unwrapped
from anfjit.passes.library.registry import compile_time

_FAR = 2**31 - 1  # exporters write "to the end" as this, or as more


def strided_slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, ends = numbers(starts), numbers(ends)
    axes = unrolled(len(starts)) if axes is None else numbers(axes)
    steps = (1,) * len(starts) if steps is None else numbers(steps)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ValueError("a slice needs as many starts as ends, axes and steps")
    key = (slice(None),) * x.ndim
    for axis in unrolled(x.ndim):
        start, end, step = 0, 2**63 - 1, 1
        for place in unrolled(len(axes)):
            if axis_index(axes[place], x.ndim) == axis:
                start, end, step = starts[place], ends[place], steps[place]
        key = replaced(key, axis, _part(start, end, step, x.shape[axis]))
    return x[key]


def _part(start: int, end: int, step: int, length: int) -> Any:
    if is_same(start, 0) and is_same(step, 1):
        if is_same(end, length) or (is_constant(end) and end >= _FAR):
            return slice(None)
    if step < 0 and start < -length:
        start = 0  # where Python would give nothing
    return slice(start, end, step)


def gather(x: Any, indices: Any, axis: int = 0) -> Any:
    indices = unwrapped(indices)
    if indices.ndim == 0:
        return x[along(one_axis(axis, x.ndim)) + (indices,)]
    return np.take(x, indices, axis)


def _places(indices: Any, axis: int) -> Any:
    key: Any = ()
    for own in unrolled(indices.ndim):
        key += (
            indices if own == axis else on_axis(np.arange(indices.shape[own]), own, indices.ndim),
        )
    return key


def gather_elements(x: Any, indices: Any, axis: int = 0) -> Any:
    return prim.gather(x, *_places(indices, one_axis(axis, x.ndim)))


def _columns(indices: Any, count: int) -> Any:
    if indices.shape[-1] != count:
        raise ValueError("the indices do not suit the rank of the updates")
    key: Any = ()
    for column in unrolled(count):
        key += (indices[..., column],)
    return key


def gather_nd(x: Any, indices: Any, batch_dims: int = 0) -> Any:
    key: Any = ()
    for axis in unrolled(batch_dims):
        key += (on_axis(np.arange(indices.shape[axis]), axis, indices.ndim - 1),)
    return x[key + _columns(indices, indices.shape[-1])]


@compile_time
def _combiner(reduction: str) -> Any:
    known = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    return known.get(one_of("reduction", reduction, "none", *known))


def _scattered(x: Any, key: Any, updates: Any, reduction: str) -> Any:
    if reduction == "mean":
        wide = (
            x if x.dtype.kind == "f" else x.astype(np.int64 if x.dtype.kind == "i" else np.uint64)
        )
        counts = _combined(np.ones(x.shape, wide.dtype), key, like(1, wide), "add")
        sums = _combined(wide, key, cast(updates, wide.dtype), "add")
        return cast(sums / counts if x.dtype.kind == "f" else sums // counts, x.dtype)
    return _combined(x, key, updates, reduction)


def _combined(x: Any, key: Any, updates: Any, reduction: str) -> Any:
    result, ufunc = np.copy(x, "C"), _combiner(reduction)
    if ufunc is None:
        result[key] = updates
    else:
        ufunc.at(result, key, updates)
    return result


def scatter_elements(
    x: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none"
) -> Any:
    return _scattered(x, _places(indices, one_axis(axis, x.ndim)), updates, reduction)


def scatter_nd(x: Any, indices: Any, updates: Any, reduction: str = "none") -> Any:
    key = _columns(indices, x.ndim + indices.ndim - 1 - updates.ndim)
    return _scattered(x, key, updates, reduction)


def update_cache(
    cache: Any, update: Any, starts: Any = None, axis: int = -2, mode: str = "linear"
) -> Any:
    result = np.copy(cache, "C")
    target, source = np.moveaxis(result, axis, 1), np.moveaxis(update, axis, 1)
    for example in range(len(source)):
        for step in range(source.shape[1]):
            place = step if starts is None else int(starts[example]) + step
            if one_of("mode", mode, "linear", "circular") == "circular":
                place %= target.shape[1]
            target[example, place] = source[example, step]
    return result


def one_hot(indices: Any, depth: Any, values: Any, axis: int = -1) -> Any:
    """`values` has the one for "off", then the one for "on"."""
    indices, depth = np.asarray(indices).astype(np.int64), int(number(depth))
    axis = one_axis(axis, indices.ndim + 1)
    chosen = np.expand_dims(prim.where(indices < 0, indices + depth, indices), axis)
    is_on = chosen == on_axis(np.arange(depth), axis, chosen.ndim)
    return prim.where(is_on, values[1], values[0])


def compress(x: Any, condition: Any, axis: Any = None) -> Any:
    return np.compress(condition, x, axis)


def nonzero(x: Any) -> Any:
    return np.argwhere(x).T


def reverse_sequence(x: Any, lengths: Any, batch_axis: int = 1, time_axis: int = 0) -> Any:
    if np.any((lengths < 0) | (lengths > x.shape[time_axis])):
        raise ValueError("the length of a sequence is out of range")
    steps = on_axis(np.arange(x.shape[time_axis]), time_axis, 2)
    lengths = on_axis(lengths, batch_axis, 2)
    source = prim.where(steps < lengths, lengths - 1 - steps, steps)
    examples = on_axis(np.arange(x.shape[batch_axis]), batch_axis, 2)
    return x[(examples, source) if time_axis else (source, examples)]
