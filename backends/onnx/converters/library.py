"""Library calls that stay whole, as their expansions compute strides or loop over elements."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anfjit.backends.onnx import ops, values
from anfjit.backends.onnx.converters.arrays import is_contiguous
from anfjit.backends.onnx.converters.table import WHOLE_CALLS, converts, extent, integer
from anfjit.backends.onnx.tensors import (
    BOOL,
    I64,
    equal,
    known,
    lift,
    output,
    record,
    require,
    settled,
)
from anfjit.backends.onnx.values import Number, Record, View, read
from anfjit.backends.onnx.views import Broadcast, Reshape, Windows
from anfjit.ir.graph import CNode
from anfjit.ir.types.abstract import NONE
from anfjit.ir.types.kinds import Kind

whole_call = functools.partial(converts, table=WHOLE_CALLS)


def _numbers(given: Any) -> tuple[Number, ...] | None:
    items = given.items if isinstance(given, Record) else (given,)
    return items if all(isinstance(item, Number) for item in items) else None


@whole_call(np.ndarray.reshape)
def _reshape_method(node: CNode, array: Any, *extents: Any) -> Any:
    return _reshape(
        node, array, extents[0] if len(extents) == 1 else Record(Kind.TUPLE, None, extents)
    )


@whole_call(np.reshape)
def _reshape(node: CNode, array: Any, shape: Any) -> Any:
    if not isinstance(array, View) or (given := _numbers(shape)) is None or not array.buffer.order:
        return NotImplemented
    wanted, size = [lift(integer(n)) for n in given], ops.product(array.shape)
    is_view = known(is_contiguous(values.layout(array)))
    is_outside = any(not isinstance(site, CNode) for site, _ in array.sources)
    if is_outside and not is_view:  # the caller could tell a view from a copy
        return NotImplemented
    rest = lift(ops.product([ops.where(n < 0, 1, n) for n in wanted]))
    unknown = sum(ops.cast(n < 0, I64) for n in wanted)
    require(equal(unknown, 0) | (equal(unknown, 1) & (rest > 0)))
    found = [ops.where(n < 0, size // ops.maximum(rest, 1), ops.maximum(n, 0)) for n in wanted]
    require(equal(ops.product(found), size))
    step = Reshape(tuple(map(settled, found)))
    if is_view:
        return array.then(step)
    # It may be a view or a copy, which only a write would tell: that makes the other stale.
    sources = values.partly(array.sources)
    return values.allocate(
        step.read(read(array)), sources, None, array.writeable, values.new_identity()
    )


@whole_call(np.broadcast_to)
def _broadcast_to(_: CNode, array: Any, shape: Any) -> Any:
    if not isinstance(array, View) or (given := _numbers(shape)) is None:
        return NotImplemented
    wanted = tuple(map(extent, given))
    require(len(wanted) >= len(array.shape))
    for own, n in zip(array.shape[::-1], wanted[::-1]):
        require(equal(own, n) | equal(own, 1))
    return replace(array.then(Broadcast(wanted)), writeable=False)


@whole_call(sliding_window_view)
def _windows(_: CNode, array: Any, window_shape: Any, axis: Any = NONE) -> Any:
    widths, axes = _numbers(window_shape), _numbers(axis)
    if not isinstance(array, View) or widths is None or (axes is None and axis != NONE):
        return NotImplemented
    rank = len(array.shape)
    places = range(rank) if axes is None else [integer(own) % rank for own in axes]
    for place, width in zip(places, map(extent, widths), strict=True):
        require(lift(width) <= array.shape[place])
        array = array.then(Windows(place, settled(ops.minimum(width, array.shape[place]))))
    return replace(array, writeable=False)


@whole_call(np.nonzero, np.ndarray.nonzero)
def _nonzero(node: CNode, array: Any) -> Any:
    if not isinstance(array, View) or not array.shape or 0 in array.shape:
        return NotImplemented
    mask, rank = ops.cast(read(array), BOOL), len(array.shape)
    if mask.data is not None:
        table = lift(np.array(np.nonzero(mask.data)))
    else:
        table = output(record("NonZero", [mask]), I64, (rank, None))
        table.within(0, max(lift(n).high for n in mask.shape))
    sources = frozenset({(node, True)})
    rows = [values.allocate(ops.take(table, axis), sources, (0,)) for axis in range(rank)]
    return Record(Kind.TUPLE, None, tuple(rows))
