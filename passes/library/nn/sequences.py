"""Sequences, which are lists; optional values, which may be None; and what loops collect."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.types.abstract import Abstract, Array, Container, members_of, scalar_of
from anfjit.passes.library.meta import along, one_axis, typeof, unrolled
from anfjit.passes.library.nn.operands import number, tensor
from anfjit.passes.library.registry import compile_time


def new_sequence(*items: Any) -> Any:
    found = []
    for item in items:
        found.append(tensor(item))
    return found


def sequence_length(items: Any) -> Any:
    return np.int64(len(items))


def sequence_at(items: Any, position: Any) -> Any:
    return items[number(position)]


def sequence_insert(items: Any, item: Any, position: Any = None) -> Any:
    found = list(items)
    place = len(items) if position is None else number(position)
    if abs(place) > len(items):
        raise IndexError("the position is outside the sequence")
    found.insert(place, tensor(item))
    return found


def sequence_erase(items: Any, position: Any = None) -> Any:
    found = list(items)
    del found[-1 if position is None else number(position)]
    return found


def join_sequence(items: Any, axis: int, new_axis: int = 0) -> Any:
    return np.stack(items, axis) if new_axis else np.concatenate(items, axis)


def split_to_sequence(x: Any, split: Any = None, axis: int = 0, keepdims: int = 1) -> Any:
    axis = one_axis(axis, x.ndim)
    lead, length = along(axis), x.shape[axis]
    if split is None and not keepdims:
        return [x[lead + (place,)] for place in range(length)]
    if split is None or split.ndim == 0:
        step = 1 if split is None else number(split)
        return [x[lead + (slice(start, start + step),)] for start in range(0, length, step)]
    ends = np.cumsum(split)
    return [x[lead + (slice(ends[i] - split[i], ends[i]),)] for i in range(len(split))]


def is_present(optional: Any = None) -> Any:
    return np.bool_(optional is not None)


def content(optional: Any) -> Any:
    if optional is None:
        raise ValueError("the optional value is absent")
    return optional


def collect(items: Any, item: Any) -> None:
    items.append(tensor(item))


def collected(items: Any, axis: int = 0, reverse: int = 0) -> Any:
    """The values of all iterations, along a new axis."""
    extents, dtype = _empty_like(typeof(items))
    found = np.empty((len(items),) + (np.shape(items[0]) if items else extents), dtype)
    for place in range(len(items)):
        if np.shape(items[place]) != found.shape[1:]:
            raise ValueError("the iterations of a loop give tensors of different shapes")
        found[len(items) - 1 - place if reverse else place] = items[place]
    return np.moveaxis(found, 0, axis)


@compile_time
def _empty_like(items: Container) -> tuple[tuple[int, ...], Any]:
    """A list's type is learnt in rounds, and has no item in the first."""
    item: Abstract | None = next(iter(members_of(items.item)), None)
    if isinstance(item, Array):
        return tuple(n if isinstance(n, int) else 0 for n in item.shape), item.dtype
    scalar = None if item is None else scalar_of(item)
    return (), scalar.dtype if scalar else np.dtype(np.float32)


def common_length(axes: Any, *operands: Any) -> int:
    length = operands[0].shape[axes[0]]
    for place in unrolled(1, len(operands)):
        if operands[place].shape[axes[place]] != length:
            raise ValueError("the operands of a scan differ in length")
    return length


def scanned(x: Any, step: int, axis: int, reverse: int) -> Any:
    return x[along(one_axis(axis, x.ndim)) + (-1 - step if reverse else step,)]
