"""Lowers views and element access. A view of an array that is not stored maps its indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64, U64
from anfjit.ir.placement import Placement
from anfjit.ir.types.abstract import NONE, Array, Tuple, scalar_of
from anfjit.ir.types.values import known_value
from anfjit.passes.lower import values
from anfjit.passes.lower.array_values import (
    EXTENT_BOUNDS,
    ArrayValue,
    Index,
    Lazy,
    Memory,
    Nest,
    View,
    dense_strides,
    scattered,
)
from anfjit.passes.lower.context import Lowering, as_index, lowers
from anfjit.passes.lower.kernels.nests import allocate, byte_size, checked_extents, fill

_FAR = 2**60  # clamping a slice's bounds to this changes nothing, and keeps sums from wrapping


def wrap_index(index: Expr, extent: Expr) -> Expr:
    return ops.select(index < 0, index + extent, index)


def is_outside(position: Expr, extent: Expr) -> Expr:
    """For a position that has been wrapped."""
    below, above = position < 0, position >= extent
    if below.is_const or above.is_const:
        return below | above
    return ops.convert(position, U64) >= ops.convert(extent, U64)


def checked_index(c: Lowering, index: Expr, extent: Expr, error: IndexError) -> Expr:
    """The position that an index means. The error's message may name the index and the extent."""
    position = wrap_index(index, extent)
    if position.op is not Op.SELECT:
        c.fail_if(is_outside(position, extent), error, index, extent)
        return position
    # A negative index is the rare case, so one comparison on the usual path does for both.
    found = c.b.variable_of(index, (0, max(extent.hi - 1, 0)))
    with c.b.when(is_outside(index, extent), rare=True):
        c.fail_if(is_outside(index + extent, extent) | (index >= 0), error, index, extent)
        c.b.set(found, index + extent)
    position = c.b.get(found)
    position.value = ops.ZERO, extent
    return position


def out_of_bounds(axis: int) -> IndexError:
    return IndexError(f"index {{}} is out of bounds for axis {axis} with size {{}}")


def _position(c: Lowering, array: ArrayValue, nodes: Sequence[Any]) -> list[Expr]:
    return [
        checked_index(c, c.integer(node), extent, out_of_bounds(axis))
        for axis, (node, extent) in enumerate(zip(nodes, array.shape, strict=True))
    ]


def check_writeable(c: Lowering, array: Memory) -> None:
    c.fail_if(~array.writeable, ValueError("assignment destination is read-only"))


@lowers(prim.load)
def _load(c: Lowering, node: CNode, array: ArrayValue, *_: Any) -> Number:
    return array.at(Nest(c.b), _position(c, array, node.inputs[2:]))


@lowers(prim.store)
def _store(c: Lowering, node: CNode, array: Memory, *_: Any) -> None:
    check_writeable(c, array)
    array.put(c.b, _position(c, array, node.inputs[3:]), c.number(node.inputs[2]))


@lowers(prim.extent)
def _extent(c: Lowering, node: CNode, array: ArrayValue, _: None) -> Expr:
    return array.shape[known_value(node.inputs[2].type)]


def is_dense(array: Memory, order: tuple[int, ...]) -> Expr:
    expected = dense_strides(replace(array.type, order=order), array.shape)
    axes = zip(array.shape, array.strides, expected, strict=True)
    return ops.all_of(n.eq(1) | found.eq(wanted) for n, found, wanted in axes) | array.size.eq(0)


@lowers(prim.is_c_contiguous)
def _is_c_contiguous(c: Lowering, node: CNode, array: Memory) -> Expr:
    return is_dense(array, tuple(range(array.type.ndim)))


@lowers(prim.reshape)
def _reshape(c: Lowering, node: CNode, array: Memory, *_: Any) -> Memory:
    assert isinstance(node.type, Array)
    shape = checked_extents(c, [c.integer(extent) for extent in node.inputs[2:]])
    error = ValueError("cannot reshape array of size {} into a shape of size {}")
    size = byte_size(c, node.type, shape)
    c.fail_if(size.ne(array.size * node.type.dtype.itemsize), error, array.size, ops.product(shape))
    strided = ~_is_c_contiguous(c, node, array)
    c.fail_if(strided, ValueError("the reshape primitive needs a C-contiguous array"))
    strides = dense_strides(node.type, shape)
    return replace(array, type=node.type, shape=shape, strides=strides, identity=ops.ZERO)


@lowers(prim.stride)
def _stride(c: Lowering, node: CNode, array: Memory, _: None) -> Expr:
    return array.strides[known_value(node.inputs[2].type)]


@lowers(prim.may_overlap)
def _may_overlap(c: Lowering, node: CNode, a: Memory, b: Memory) -> Expr:
    return ops.overlaps(*a.byte_range(), *b.byte_range()) & a.size.ne(0) & b.size.ne(0)


@lowers(prim.is_writeable)
def _is_writeable(c: Lowering, node: CNode, array: Memory) -> Expr:
    return array.writeable


@lowers(prim.restride)
def _restride(c: Lowering, node: CNode, array: Memory, *_: Any) -> Memory:
    assert isinstance(node.type, Array)
    offset, *layout = map(c.integer, node.inputs[4:])
    return replace(
        array,
        type=node.type,
        shape=[ops.assume(extent, *EXTENT_BOUNDS) for extent in layout[: node.type.ndim]],
        data=ops.offset(array.data, offset),
        strides=layout[node.type.ndim :],
        writeable=array.writeable if known_value(node.inputs[3].type) else ops.FALSE,
        identity=ops.ZERO,
    )


@lowers(prim.transpose)
def _transpose(c: Lowering, node: CNode, array: ArrayValue, _: None) -> ArrayValue:
    axes = known_value(node.inputs[2].type)
    shape = [array.shape[axis] for axis in axes]
    return _mapped(c, node, array, shape, lambda i: [i[axes.index(a)] for a in range(len(axes))])


@lowers(prim.view)
def _view(c: Lowering, node: CNode, array: ArrayValue, *parts: Any) -> ArrayValue:
    shape: list[Expr] = []
    sources: list[tuple[Expr, Expr, int | None]] = []  # start, step, and the axis of the view
    for operand, part in zip(node.inputs[2:], parts, strict=True):
        axis = len(sources)
        if operand.type == NONE:
            shape.append(ops.ONE)
        elif isinstance(operand.type, Tuple):
            bounds = [
                None if (scalar := scalar_of(kind)) is None else values.number(value, kind, scalar)
                for value, kind in zip(part, operand.type.items, strict=True)
            ]
            start, step, length = _slice(c, array.shape[axis], *bounds)
            sources.append((start, step, len(shape)))
            shape.append(length)
        else:
            start = checked_index(c, c.integer(operand), array.shape[axis], out_of_bounds(axis))
            sources.append((start, ops.ZERO, None))

    def locate(index: Index) -> list[Expr]:
        return [start if own is None else start + step * index[own] for start, step, own in sources]

    return _mapped(c, node, array, shape, locate)


def _slice(c: Lowering, extent: Expr, *given: Number | None) -> tuple[Expr, Expr, Expr]:
    start, stop, step = (
        None if part is None else ops.maximum(ops.minimum(as_index(part), _FAR), -_FAR)
        for part in given
    )
    step = ops.ONE if step is None else step
    c.fail_if(step.eq(0), ValueError("slice step cannot be zero"))
    # A start beyond the far end is left there: the length comes out as 0 anyway.
    up = step > 0
    first = ops.select(up, ops.ZERO, extent - 1)
    last = ops.select(up, extent, -1)
    if start is not None:
        low = ops.select(start < 0, ops.maximum(start + extent, 0), start)
        high = ops.select(start < 0, start + extent, ops.minimum(start, extent - 1))
        first = ops.select(up, low, high)
    if stop is not None:
        high = ops.select(stop < 0, stop + extent, ops.minimum(stop, extent))
        low = ops.select(stop < 0, ops.maximum(stop + extent, -1), stop)
        last = ops.select(up, high, low)
    distance = ops.maximum(ops.select(up, last - first, first - last), 0)
    length = ops.ceiling_quotient(distance, ops.maximum(ops.select(up, step, -step), 1))
    return first, step, ops.assume(length, *EXTENT_BOUNDS)


def _mapped(
    c: Lowering, node: CNode, array: ArrayValue, shape: list[Expr], locate: Callable[[Index], Index]
) -> ArrayValue:
    """The array whose element at an index is that of `array` at the affine `locate(index)`."""
    kind = node.type
    assert isinstance(kind, Array)
    shape = [ops.const(n) if isinstance(n, int) else e for n, e in zip(kind.shape, shape)]
    view: ArrayValue
    if isinstance(array, Memory):
        zeros = [ops.ZERO] * len(shape)
        origin = locate(zeros)
        strides = []
        for axis in range(len(shape)):
            moved = locate([*zeros[:axis], ops.ONE, *zeros[axis + 1 :]])
            steps = ((to - at) * stride for to, at, stride in zip(moved, origin, array.strides))
            strides.append(sum(steps, ops.const(0, I64)))
        strides = dense_strides(kind, shape) if kind.dense else strides
        data = array.address(origin)
        made = replace(array, type=kind, shape=shape, data=data, strides=strides, identity=ops.ZERO)
        view = replace(made, view=View(made, array, locate))
    else:
        view = Lazy(kind, shape, lambda k, i: array.at(k, locate(i)), scattered(array), array.cost)
    if node.placement is not Placement.SNAPSHOT:
        return view
    copy = allocate(c, Array.fresh(kind.dtype, kind.shape, kind.order), shape)
    fill(Nest(c.b), copy, view)
    return Lazy(kind, shape, copy.at)
