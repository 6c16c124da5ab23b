"""Primitives that create arrays, view them, move their elements and write to them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.backends.onnx import ops, values
from anfjit.backends.onnx.converters.elementwise import converted
from anfjit.backends.onnx.converters.table import converts, extent, fresh, integer, option
from anfjit.backends.onnx.tensors import (
    I64,
    Tensor,
    constant,
    equal,
    known,
    lift,
    output,
    record,
    refuse,
    require,
    settled,
    static_size,
)
from anfjit.backends.onnx.values import Number, Record, View, read
from anfjit.backends.onnx.views import Index, Layout, Reshape, Run, Strided, Transpose, spliced
from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.types.abstract import NONE, Const


def _python(value: Any) -> Number:
    return Number(lift(value), True)


@converts(prim.empty)
def _empty(node: CNode, dtype: Any, _order: Any, *extents: Any) -> View:
    return fresh(node, ops.zeros(option(dtype), tuple(map(extent, extents))))


@converts(prim.full)
def _full(node: CNode, value: Any, _order: Any, *extents: Any) -> View:
    return fresh(node, ops.expand(read(value), tuple(map(extent, extents))))


@converts(prim.iota)
def _iota(node: CNode, count: Any) -> View:
    return fresh(node, ops.iota(extent(count)))


@converts(prim.pack)
def _pack(node: CNode, shape: Any, *elements: Any) -> View:
    flat = ops.concat([ops.unsqueeze(read(element), 0) for element in elements], 0)
    return fresh(node, ops.reshape(flat, option(shape)))


@converts(prim.rotate)
def _rotate(node: CNode, array: View, shift: Any, along: Any) -> View:
    x, axis = read(array), option(along)
    length = x.shape[axis]
    moved = ops.modulo(lift(integer(shift)), ops.maximum(length, 1))
    parts = ops.stretch(x, axis, length - moved, moved), ops.stretch(x, axis, 0, length - moved)
    return fresh(node, ops.reshape(ops.concat(parts, axis), x.shape))


@converts(prim.embed)
def _embed(node: CNode, array: View, starts: Any, shape: Any) -> View:
    runs = [Run(start, n, 1) for start, n in zip(option(starts), array.shape)]
    return fresh(node, spliced(ops.zeros(array.dtype, option(shape)), runs, read(array)))


def _positions(array: View, indices: Any) -> tuple[Tensor, ...]:
    return tuple(ops.position(read(index), n) for index, n in zip(indices, array.shape))


@converts(prim.gather, prim.load)
def _gather(node: CNode, array: View, *indices: Any) -> Any:
    x = read(array)
    return fresh(node, ops.take_points(x, _positions(array, indices)) if indices else x)


def _selected(mask: View) -> Tensor:
    """The positions in C order at which it holds."""
    flags = ops.reshape(read(mask), (size := ops.product(mask.shape),))
    if flags.data is not None or 0 in mask.shape:
        return lift(np.flatnonzero([] if flags.data is None else flags.data))
    table = output(record("NonZero", [flags]), I64, (1, None))
    return ops.take(table.within(0, lift(size).high), 0)


@converts(prim.select_masked)
def _select_masked(node: CNode, array: View, mask: View) -> View:
    for own, other in zip(array.shape, mask.shape):
        require(equal(own, other))
    flat = ops.reshape(read(array), (ops.product(array.shape),))
    return fresh(node, ops.take(flat, _selected(mask)))


@converts(prim.spread_masked)
def _spread_masked(node: CNode, vector: View, mask: View) -> View:
    places, zeros = _selected(mask), ops.zeros(vector.dtype, (ops.product(mask.shape),))
    require(equal(vector.shape[0], places.shape[0]) | equal(vector.shape[0], 1))
    given = ops.expand(read(vector), places.shape)
    spread = zeros if 0 in places.shape else ops.put_points(zeros, ops.unsqueeze(places, 1), given)
    return fresh(node, ops.reshape(spread, mask.shape))


@converts(prim.store)
def _store(_: CNode, array: View, value: Any, *indices: Any) -> Const:
    values.write(array.then(Index(_positions(array, indices))), read(value))
    return NONE


@converts(prim.assign)
def _assign(_: CNode, target: View, source: Any) -> Const:
    x = converted(read(source), target.dtype)
    extra = max(x.ndim - len(target.shape), 0)
    for given, wanted in zip(x.shape[::-1], ((1,) * extra + target.shape)[::-1]):
        require(equal(given, wanted) | equal(given, 1))
    values.write(target, ops.expand(ops.reshape(x, x.shape[extra:]), target.shape))
    return NONE


@converts(prim.extent)
def _extent(_: CNode, array: Any, axis: Any) -> Number:
    return _python(array.shape[option(axis)] if isinstance(array, View) else 0)


def _run(part: Record, length: Any) -> Run:
    start, stop, step = (None if item == NONE else lift(integer(item)) for item in part.items)
    step = constant(1) if step is None else step
    require(~equal(step, 0))
    step = ops.where(equal(step, 0), 1, step)
    is_forward = step > 0
    low = ops.where(is_forward, 0, -1)
    high = low + length

    def clamped(given: Tensor | None, default: Tensor) -> Tensor:
        if given is None:
            return default
        return ops.minimum(ops.maximum(ops.where(given < 0, given + length, given), low), high)

    first = clamped(start, ops.where(is_forward, low, high))
    count = ops.count_of(first, clamped(stop, ops.where(is_forward, high, low)), step)
    return Run(settled(ops.maximum(first, 0)), count, settled(step))


@converts(prim.view)
def _view(_: CNode, array: View, *key: Any) -> View:
    lengths = iter(array.shape)

    def resolved(part: Any) -> Any:
        if isinstance(part, Record):
            return _run(part, next(lengths))
        return None if part == NONE else settled(ops.position(read(part), next(lengths)))

    return array.then(Index(tuple(map(resolved, key))))


converts(prim.transpose)(lambda _, array, axes: array.then(Transpose(option(axes))))


@converts(prim.reshape)
def _reshape(_: CNode, array: View, *extents: Any) -> View:
    shape = tuple(map(extent, extents))
    require(equal(ops.product(shape), ops.product(array.shape)))
    return array.then(Reshape(shape))


def is_contiguous(layout: Layout) -> Tensor:
    dense = Layout.dense(layout.shape, range(len(layout.shape)))
    agrees = constant(True)
    for n, own, wanted in zip(layout.shape, layout.strides, dense.strides):
        agrees &= equal(n, 1) | equal(own, wanted)
    return agrees | equal(ops.product(layout.shape), 0)


converts(prim.is_c_contiguous)(lambda _, array: _python(is_contiguous(values.layout(array))))


@converts(prim.stride)
def _stride(_: CNode, array: View, axis: Any) -> Number:
    return _python(values.layout(array).strides[option(axis)] * array.dtype.itemsize)


@converts(prim.is_writeable)
def _is_writeable(_: CNode, array: View) -> Number:
    if array.writeable is None:
        refuse("tell whether this array is writeable")
    return _python(array.writeable)


@converts(prim.may_overlap)
def _may_overlap(_: CNode, a: View, b: View) -> Number:
    """Inputs that overlap share a buffer, if anything writes to them or asks this."""
    sites = [{site for site, _ in array.sources} for array in (a, b)]
    if a.buffer is not b.buffer:
        if (a.buffer.is_merged or b.buffer.is_merged) and sites[0] & sites[1]:
            refuse("tell whether these arrays overlap")
        a.buffer.is_compared = b.buffer.is_compared = True
        return _python(False)
    (low, high), (least, most) = _reach(a), _reach(b)
    return _python((low <= most) & (least <= high) & (lift(ops.product(a.shape + b.shape)) > 0))


def _reach(array: View) -> tuple[Tensor, Tensor]:
    layout = values.layout(array)
    low = high = lift(layout.offset)
    for n, stride in zip(layout.shape, layout.strides):
        low, high = low + ops.minimum((n - 1) * stride, 0), high + ops.maximum((n - 1) * stride, 0)
    return low, high


@converts(prim.restride)
def _restride(_: CNode, array: View, dtype: Any, may_write: Any, start: Any, *sizes: Any) -> View:
    if option(dtype) != array.dtype:
        refuse("view an array as another dtype")
    rank, size = len(sizes) // 2, array.dtype.itemsize
    offset, *strides = (settled(lift(integer(n)) // size) for n in (start, *sizes[rank:]))
    shape = tuple(map(extent, sizes[:rank]))
    layout = Layout(settled(values.layout(array).offset + offset), shape, tuple(strides))
    writeable = array.writeable if option(may_write) else False
    return strided(replace(array, writeable=writeable), layout)


def strided(array: View, layout: Layout) -> View:
    """Any part of the buffer of an array."""
    buffer = array.buffer
    memory = Transpose(buffer.order or tuple(range(len(buffer.shape))))
    whole = View(buffer, (), buffer.shape, array.writeable).then(memory)
    size = static_size(layout.shape)
    if size is not None and size == static_size(buffer.shape) and layout.offset == 0:
        if all(type(stride) is int for stride in layout.strides):
            order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
            if known(is_contiguous(dense := Transpose(tuple(order)).applied(layout))):
                back = tuple(map(order.index, range(len(order))))
                return whole.then(Reshape(dense.shape)).then(Transpose(back))
    return whole.then(Strided(layout))
