"""Lowers `correlate` to products whose left operand is a view of the windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import machine_type
from anfjit.ir.prim.convolution import MISMATCH
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import Index, Lazy, Memory, Nest
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.device import Product, unless_offloaded
from anfjit.passes.lower.kernels.linalg import Axis, contract
from anfjit.passes.lower.kernels.nests import UNROLL_COST, allocate, checked_extents, fill, nest

_MAX_UNROLLED_TAPS = 5  # along one axis
_CROWDED_BYTES, _LINE_BYTES = 512, 64  # pixels a multiple of this apart share a few sets of a cache


@lowers(prim.correlate)
def _correlate(c: Lowering, node: CNode, x: Memory, w: Memory, *_: Any) -> Memory:
    kind, rank = node.type, x.type.ndim - 3
    assert isinstance(kind, Array)
    strides, dilations = (known_value(operand.type) for operand in node.inputs[3:5])
    sizes = [c.integer(operand) for operand in node.inputs[5:]]
    c.fail_if(x.shape[1].ne(w.shape[0]) | x.shape[2].ne(w.shape[2]), ValueError(MISMATCH))
    extents, taps = checked_extents(c, sizes[rank:]), w.shape[3:]
    result = allocate(c, kind, [x.shape[0], x.shape[1], w.shape[1], *extents], node)
    reach = [
        ops.maximum((n - 1) * stride + (k - 1) * dilation + 1, 0)
        for n, k, stride, dilation in zip(extents, taps, strides, dilations)
    ]
    x = _padded(c, x, sizes[:rank], checked_extents(c, reach))
    rows: list[Axis] = [(x.shape[0], x.strides[0], ops.ZERO)]
    rows += [(n, step * by, ops.ZERO) for n, step, by in zip(extents, x.strides[3:], strides)]
    is_depthwise = w.type.shape[1] == 1 and w.type.shape[0] != 1
    fastest = 0 if is_depthwise else 1
    if w.type.order[-1] != fastest and (is_depthwise or not w.type.c_contiguous):
        w = _copy(c, w, (1 - fastest, *range(3, rank + 3), 2, fastest))
    steps = [x.strides[2], *(step * by for step, by in zip(x.strides[3:], dilations))]
    terms = [(w.shape[a], steps[a - 2], w.strides[a]) for a in w.type.order if a >= 2]
    if is_depthwise:
        _sum_per_group(c, result, x, w, rows, terms)
        return result

    def multiply(index: Index) -> None:
        left, right, out = (
            ops.offset(array.data, index[0] * array.strides[axis])
            for array, axis in ((x, 1), (w, 0), (result, 1))
        )
        pitch = w.shape[0] * w.shape[1] * kind.dtype.itemsize
        columns = w.shape[1], w.strides[1]
        contract(c, kind.dtype, (left, right, out), pitch, rows, terms, columns)

    groups = Array.fresh(kind.dtype, kind.shape[1:2])
    product = Product(
        *(x.data, w.data, result.data, ops.const(0, machine_type(kind.dtype)), ops.FALSE),
        [(w.shape[0], x.strides[1], w.strides[0], result.strides[1])],
        [(*axis, step) for axis, step in zip(rows, (result.strides[0], *result.strides[3:]))],
        [(*axis, ops.ZERO) for axis in terms],
        [(w.shape[1], ops.ZERO, w.strides[1], result.strides[2])],
    )
    with unless_offloaded(c, product):
        nest(c.b, Lazy(groups, result.shape[1:2], result.at, weight=UNROLL_COST + 1), multiply)
    return result


def _copy(c: Lowering, array: Memory, order: tuple[int, ...]) -> Memory:
    copy = allocate(c, Array.fresh(array.type.dtype, array.type.shape, order), array.shape)
    fill(Nest(c.b), copy, array)
    return copy


def _padded(c: Lowering, x: Memory, before: Sequence[Expr], reach: Sequence[Expr]) -> Memory:
    """All that the windows cover, from the first one's corner on."""
    is_inside = ops.all_of((p <= 0) & (r - p <= n) for p, r, n in zip(before, reach, x.shape[3:]))
    if is_inside is ops.TRUE:
        return _box(x, [-p for p in before], reach)
    channels, size = x.shape[2], x.type.dtype.itemsize
    if x.type.order[-1] == 2 and ((channels.constant or 1) * size) % _CROWDED_BYTES == 0:
        channels += _LINE_BYTES // size
    extents = [*x.shape[:2], channels, *reach]
    kind = Array.fresh(x.type.dtype, tuple(n.constant for n in extents), x.type.order)
    whole = allocate(c, kind, extents, zeroed=True)
    padded = _box(replace(whole, type=x.type, shape=x.shape), [ops.ZERO] * len(reach), reach)
    starts = [ops.maximum(p, 0) for p in before]
    kept = [
        ops.maximum(ops.minimum(n + p, r) - start, 0)
        for n, p, r, start in zip(x.shape[3:], before, reach, starts)
    ]
    source = _box(x, [start - p for start, p in zip(starts, before)], kept)
    fill(Nest(c.b), _box(padded, starts, kept), source)
    return padded


def _box(x: Memory, starts: Sequence[Expr], extents: Sequence[Expr]) -> Memory:
    shape = (*x.type.shape[:3], *(n.constant for n in extents))
    return replace(
        x,
        type=replace(x.type, shape=shape, dense=False),
        shape=[*x.shape[:3], *extents],
        data=x.address([ops.ZERO] * 3 + list(starts)),
    )


def _with_axes(array: Memory, axes: Sequence[tuple[Expr, ...]]) -> Memory:
    """A view with these extents and strides."""
    shape, strides = zip(*axes, strict=True)
    kind = replace(Array.fresh(array.type.dtype, tuple(n.constant for n in shape)), dense=False)
    return replace(array, type=kind, shape=shape, strides=strides, view=None)


def _sum_per_group(
    c: Lowering, result: Memory, x: Memory, w: Memory, rows: list[Axis], terms: list[Axis]
) -> None:
    """With one output in each group there is no product to gain from, so groups fill the lanes."""
    b, dtype = c.b, x.type.dtype
    windows = _with_axes(x, [(x.shape[1], x.strides[1]), *(axis[:2] for axis in (*rows, *terms))])
    weights = _with_axes(w, [(w.shape[0], w.strides[0]), *(axis[::2] for axis in terms)])

    def element(index: Index) -> None:
        batch, group, _, *position = index
        total = b.variable_of(ops.const(0, machine_type(dtype)))

        def add(tap: list[Expr]) -> None:
            if len(tap) == len(terms):
                left: Any = windows.get(b, [group, batch, *position, *tap])
                b.set(total, b.get(total) + left * weights.get(b, [group, *tap]))
                return
            extent = terms[len(tap)][0]
            if extent.constant is not None and extent.constant <= _MAX_UNROLLED_TAPS:
                for step in range(extent.constant):
                    add([*tap, ops.const(step)])
            else:
                with b.count(0, extent) as step_index:
                    add([*tap, step_index])

        add([])
        result.put(b, index, b.get(total))

    nest(b, Lazy(result.type, result.shape, result.at, weight=UNROLL_COST + 1), element)
