"""Reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfjit.backends.onnx import ops
from anfjit.backends.onnx.converters import elementwise, floats, integers
from anfjit.backends.onnx.converters.table import converts, fresh, option
from anfjit.backends.onnx.tensors import (
    BOOL,
    F32,
    F64,
    I64,
    Tensor,
    constant,
    current,
    emit,
    lift,
    refuse,
    require,
    settled,
    static_size,
)
from anfjit.backends.onnx.values import View, read
from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.prim.elementwise import Elementwise

_MAX_PLAIN_SUM = 4096  # float32 terms that may be added in any order, for an error like NumPy's
_ANY = (prim.add, prim.maximum, prim.logical_or, prim.bitwise_or)
_ALL = (prim.multiply, prim.minimum, prim.logical_and, prim.bitwise_and)


@converts(prim.reduce)
def _reduce(node: CNode, combine: Any, array: View, along: Any) -> Any:
    operation, x, axes = option(combine), read(array), sorted(option(along))
    extents = tuple(x.shape[axis] for axis in axes)
    kept = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    if operation.ufunc.identity is None:
        require(lift(ops.product(extents)) > 0)
    if 0 in x.shape:
        return fresh(node, ops.expand(_identity(operation, x), kept))
    if not axes:
        result = x
    elif x.dtype == BOOL and operation in (*_ANY, *_ALL):
        result = ops.any_of(x, axes) if operation in _ANY else ~ops.any_of(~x, axes)
    elif operation in (prim.maximum, prim.minimum):
        result = _extreme("Max" if operation is prim.maximum else "Min", x, axes)
    elif x.dtype.kind == "f":
        is_long = (static_size(extents) or math.inf) > _MAX_PLAIN_SUM
        wide = ops.cast(x, F64) if is_long and current().target.has_doubles else x
        result = ops.reduce("Sum" if operation is prim.add else "Prod", wide, axes)
    else:
        result = _last_of_scan(operation, x, axes, kept)
    return fresh(node, ops.cast(result, x.dtype))


def _identity(operation: Elementwise, x: Tensor) -> Tensor:
    assert operation.identity is not None
    return constant(np.array(operation.identity(x.dtype)).astype(x.dtype))


def _extreme(name: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    if x.dtype.kind != "f":
        return ops.reduce(name, integers.as_signed(x), axes).within(x.low, x.high)
    result = ops.reduce(name, x, axes)
    if not current().target.is_ieee:  # it starts from the most extreme finite number
        is_finite = x > -math.inf if name == "Max" else x < math.inf
        result = ops.where(~ops.any_of(is_finite, axes), math.inf * (-1) ** (name == "Max"), result)
    return ops.where(floats.isnan(ops.reduce("Sum", abs(x), axes)), math.nan, result)


def _last_of_scan(operation: Elementwise, x: Tensor, axes: Sequence[int], kept: Any) -> Tensor:
    """The engines reduce integers by way of floats, but scan them exactly."""
    count = ops.product([x.shape[axis] for axis in axes])
    others = [axis for axis in range(x.ndim) if axis not in axes]
    rows = ops.reshape(ops.transpose(x, [*axes, *others]), (count, *kept))
    first = ops.expand(_identity(operation, x), (1, *kept))
    return ops.take(_scanned(operation, ops.concat([first, rows], 0), 0), count)


@converts(prim.first_true)
def _first_true(node: CNode, array: View, along: Any) -> Any:
    x, axis = read(array), option(along)
    length, kept = lift(x.shape[axis]), ops.replaced(x.shape, axis)
    if 0 in x.shape:
        return fresh(node, ops.zeros(I64, kept))
    places = ops.reshape(ops.iota(x.shape[axis]), (x.shape[axis],) + (1,) * (x.ndim - axis - 1))
    found = ops.reduce("Min", ops.where(x, places, length), [axis])
    return fresh(node, ops.where(length > 0, found, 0).within(0, length.high))


@converts(prim.scan)
def _scan(node: CNode, combine: Any, array: View, axis: Any) -> View:
    return fresh(node, _scanned(option(combine), read(array), option(axis)))


def _cumulative_sum(x: Tensor, axis: int) -> Tensor:
    return emit("CumSum", [x, constant(axis)], x.dtype, x.shape, np.cumsum)


def _scanned(operation: Elementwise, x: Tensor, axis: int) -> Tensor:
    length = x.shape[axis]
    if 0 in x.shape or length == 1:
        return x
    if x.data is not None and operation.ufunc is not None:
        return constant(operation.ufunc.accumulate(x.data, axis, x.dtype))
    if operation is prim.add and x.dtype.kind == "f":
        return _cumulative_sum(x, axis)
    if operation is prim.add and x.dtype != BOOL:
        most = lift(length).high
        sizes = lambda: ops.reduce("Sum", abs(ops.cast(x, F32)), [axis])  # noqa: E731
        ops.bound_integers(sizes, x.low * most, x.high * most)
        return integers.wrapped(_cumulative_sum(ops.cast(x, I64), axis), x.dtype)
    if current().target.largest_integer and operation is prim.multiply and x.dtype.kind in "iu":
        refuse("multiply many integers exactly")
    order = [axis, *(other for other in range(x.ndim) if other != axis)]
    is_exact = operation in (prim.maximum, prim.minimum, prim.fmax, prim.fmin) or (
        x.dtype.kind != "f" and operation.identity is not None
    )
    rows = (_by_doubling if is_exact else _in_order)(operation, ops.transpose(x, order))
    return ops.transpose(rows, np.argsort(order).tolist())


def _by_doubling(operation: Elementwise, x: Tensor) -> Tensor:
    """Each pass combines every row with the one twice as far back as in the pass before."""
    length = x.shape[0]
    most = (current().target.largest_integer or 2**48).bit_length()
    reaches = constant(np.left_shift(1, np.arange(most)))
    passes = ops.cast(ops.reduce("Sum", ops.cast(reaches < length, F32), [0]), I64)
    places = ops.iota(length)

    def step(turn: Tensor, rows: Tensor) -> list[Tensor]:
        back = places - ops.take(reaches, turn)
        both = elementwise.apply(operation, [ops.take(rows, ops.maximum(back, 0)), rows], x.dtype)
        return [ops.select(ops.reshape(back < 0, (length,) + (1,) * (x.ndim - 1)), rows, both)]

    return ops.repeat(passes, step, x)[0]


def _in_order(operation: Elementwise, x: Tensor) -> Tensor:
    def step(turn: Tensor, total: Tensor) -> list[Tensor]:
        row = ops.take(x, turn)
        return [ops.select(turn > 0, elementwise.apply(operation, [total, row], x.dtype), row)] * 2

    return ops.reshape(ops.repeat(x.shape[0], step, ops.zeros(x.dtype, x.shape[1:]))[1], x.shape)


@converts(prim.pack_bits)
def _pack_bits(node: CNode, array: View, is_little: Any) -> View:
    rows, count = array.shape[0], settled(lift(array.shape[1]) // 8)
    bits = ops.stretch(ops.cast(ops.cast(read(array), BOOL), F32), 1, 0, settled(lift(count) * 8))
    weights = np.float32(2) ** np.arange(8, dtype=F32)[:: 1 if option(is_little) else -1]
    packed = ops.reduce("Sum", ops.reshape(bits, (rows, count, 8)) * constant(weights), [2])
    return fresh(node, ops.cast(packed, np.dtype(np.uint8)))
