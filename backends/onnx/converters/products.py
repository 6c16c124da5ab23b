"""Matrix products, convolutions and linear systems."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from anfjit.backends.onnx import ops
from anfjit.backends.onnx.converters import floats, integers
from anfjit.backends.onnx.converters.table import converts, extent, fresh, integer, option
from anfjit.backends.onnx.tensors import (
    BOOL,
    F32,
    I64,
    Scope,
    Tensor,
    broadcast,
    constant,
    current,
    emit,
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
from anfjit.backends.onnx.values import View, read
from anfjit.backends.onnx.views import Run, spliced
from anfjit.ir import prim
from anfjit.ir.graph import CNode


def _product(a: Tensor, b: Tensor) -> Tensor:
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if 0 in (a.shape[-1], b.shape[-2]):
        return ops.zeros(a.dtype, shape)
    return emit("MatMul", [a, b], a.dtype, shape, np.matmul)


@converts(prim.matmul)
def _matmul(node: CNode, left: View, right: View) -> View:
    a, b = read(left), read(right)
    require(equal(a.shape[-1], b.shape[-2]))
    if a.dtype.kind == "f":
        return fresh(node, _product(a, b))
    if a.dtype == BOOL or current().target.largest_integer:
        a, b = ops.cast(a, F32), ops.cast(b, F32)
        ops.bound_integers(lambda: _product(abs(a), abs(b)), a.low, a.high)
    else:
        a, b = ops.cast(a, I64), ops.cast(b, I64)
    return fresh(node, integers.wrapped(ops.cast(_product(a, b), I64), left.dtype))


@converts(prim.scaled_matmul)
def _scaled_matmul(node: CNode, left: View, right: View) -> View:
    """Terms that are not finite are counted by further products, and only if there are any."""
    builder, a, b = current(), read(left), read(right)
    require(equal(a.shape[-1], b.shape[-2]))
    plain = _product(a, b)

    def has(first: Tensor, second: Tensor) -> Tensor:
        return _product(ops.cast(first, F32), ops.cast(second, F32)) > 0

    def has_infinity(b: Tensor) -> Tensor:
        from_a = has(equal(a, np.inf), b > 0) | has(equal(a, -np.inf), b < 0)
        return from_a | has(a > 0, equal(b, np.inf)) | has(a < 0, equal(b, -np.inf))

    careful = Scope(builder.scope)
    with builder.inside(careful, builder.state):
        total = _product(*(ops.where(floats.isfinite(x), x, 0) for x in (a, b)))
        total += ops.where(has_infinity(b), lift(np.inf, a), 0)
        total += ops.where(has_infinity(-b), lift(-np.inf, a), 0)
        is_nan = has(floats.isnan(a), ~equal(b, 0)) | has(~equal(a, 0), floats.isnan(b))
        careful.results = [ops.where(is_nan, np.nan, total)]
    if known(test := ops.any_of(floats.isnan(plain))) is False:
        return fresh(node, plain)
    usual = Scope(builder.scope, results=[plain])
    choice = record("If", [test], then_branch=careful, else_branch=usual)
    return fresh(node, output(choice, a.dtype, plain.shape))


@converts(prim.correlate)
def _correlate(node: CNode, image: View, kernel: View, by: Any, apart: Any, *sizes: Any) -> View:
    x, w, strides, dilations = read(image), read(kernel), option(by), option(apart)
    require(equal(x.shape[1], w.shape[0]) & equal(x.shape[2], w.shape[2]))
    rank, (groups, outputs, channels, *taps) = x.ndim - 3, w.shape
    before, extents = list(map(integer, sizes[:rank])), tuple(map(extent, sizes[rank:]))
    shape = (x.shape[0], groups, outputs, *extents)
    if 0 in (*x.shape, *w.shape, *shape):
        return fresh(node, ops.zeros(x.dtype, shape))
    steps = zip(extents, strides, taps, dilations)
    needed = [settled((n - 1) * stride + (k - 1) * gap + 1) for n, stride, k, gap in steps]
    if x.dtype != F32 or rank > 3 or type(groups) is not int:
        for axis, (start, length) in enumerate(zip(before, needed), 3):
            x = _framed(x, axis, start, length)
        return fresh(node, _by_taps(x, w, strides, dilations, shape))
    x = ops.reshape(x, (x.shape[0], groups * channels, *x.shape[3:]))
    pads = [0] * (2 * rank)
    for axis, (start, length) in enumerate(zip(before, needed)):
        after = settled(length - start - x.shape[axis + 2])
        if type(after) is int and type(start) is int and start >= 0 and after > -strides[axis]:
            pads[axis], pads[axis + rank] = start, max(after, 0)
        else:
            x = _framed(x, axis + 2, start, length)
    inputs = [x, ops.reshape(w, (groups * outputs, channels, *taps))]
    options = {"strides": strides, "dilations": dilations, "pads": tuple(pads), "group": groups}
    result = emit("Conv", inputs, F32, (shape[0], groups * outputs, *extents), **options)  # type: ignore[arg-type]
    return fresh(node, ops.reshape(result, shape))


def _framed(x: Tensor, axis: int, before: Any, length: Any) -> Tensor:
    """So many elements along an axis, from `-before` on, with zeros outside `x`."""
    length = settled(ops.maximum(length, 0))
    start = ops.minimum(ops.maximum(before, 0), length)
    skipped = ops.minimum(ops.maximum(0 - before, 0), x.shape[axis])
    count = ops.minimum(x.shape[axis] - skipped, length - start)
    runs = ops.replaced(
        tuple(Run(0, n, 1) for n in x.shape), axis, Run(*map(settled, (start, count, 1)))
    )
    frame = ops.zeros(x.dtype, ops.replaced(x.shape, axis, length))
    return spliced(frame, runs, ops.stretch(x, axis, skipped, count))


def _by_taps(x: Tensor, w: Tensor, strides: Any, dilations: Any, shape: Any) -> Tensor:
    """For what the engines' `Conv` does not take, such as float64."""
    if (count := static_size(w.shape[3:])) is None:
        refuse("convolve with a kernel whose size is known only at run time, except in float32")
    rows = []
    for tap in itertools.product(*map(range, w.shape[3:])):
        part = x
        for axis, (place, stride, gap) in enumerate(zip(tap, strides, dilations), 3):
            part = ops.stretch(part, axis, place * gap, shape[axis], stride)
        rows.append(ops.reshape(part, (*x.shape[:3], 1, ops.product(shape[3:]))))
    terms = w.shape[2] * count
    columns = ops.reshape(ops.concat(rows, 3), (*x.shape[:2], terms, ops.product(shape[3:])))
    return ops.reshape(_product(ops.reshape(w, (*w.shape[:2], terms)), columns), shape)


@converts(prim.solve)
def _solve(node: CNode, left: View, right: View) -> View:
    """Gauss-Jordan elimination with partial pivoting."""
    a, b = read(left), read(right)
    size = a.shape[0]
    require(equal(size, a.shape[1]) & equal(size, b.shape[0]))
    rows = ops.iota(size)

    def step(turn: Tensor, system: Tensor, is_regular: Tensor) -> list[Tensor]:
        sizes = ops.where(rows < turn, -1, abs(ops.take(system, turn, 1)))
        best = emit("ArgMax", [sizes], I64, (), keepdims=0)
        is_own = equal(rows, turn)
        system = ops.take(system, ops.where(is_own, best, ops.where(equal(rows, best), turn, rows)))
        column = ops.take(system, turn, 1)
        pivot = ops.take(column, turn)
        row = ops.take(system, turn)
        others = system - ops.unsqueeze(column / pivot, 1) * row
        return [
            ops.where(ops.unsqueeze(is_own, 1), row / pivot, others),
            is_regular & ~equal(pivot, 0),
        ]

    system, is_regular = ops.repeat(lift(size), step, ops.concat([a, b], 1), constant(True))
    require(is_regular)
    return fresh(node, ops.stretch(system, 1, a.shape[1], b.shape[1]))
