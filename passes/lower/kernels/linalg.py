"""Lowers large matrix products and linear systems to calls of BLAS and LAPACK."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi import layout
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import BOOL, I64, machine_type
from anfjit.ir.types.abstract import Array
from anfjit.passes.lower.array_values import Index, Lazy, Memory, Nest
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.device import Product, unless_offloaded
from anfjit.passes.lower.kernels.elementwise import broadcast_shape
from anfjit.passes.lower.kernels.nests import UNROLL_COST, allocate, fill, nest

_LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_MAX_DIRECT_EXTENT, _MIN_GRAM_EXTENT = 192, 48

Axis: TypeAlias = tuple[Expr, Expr, Expr]  # an extent, and its stride in each operand


def contract(
    c: Lowering,
    dtype: np.dtype[Any],
    arrays: Sequence[Expr],
    pitch: Expr,
    rows: list[Axis],
    terms: list[Axis],
    columns: tuple[Expr, Expr],
    scales: bool = False,
) -> None:
    """Multiply the first two arrays into the third. `columns` has their number and stride."""
    tables = [
        c.b.words([ops.const(len(axes)), *(word for axis in axes for word in axis)])
        for axes in map(_merged, (rows, terms))
    ]
    work = ops.product([axis[0] for axis in (*rows, *terms, columns)])
    routine = f"anfjit_contract_{_LETTERS[dtype.name]}"
    c.b.call(I64, routine, *arrays, pitch, *tables, *columns, int(scales), work=work)


def _merged(axes: list[Axis]) -> list[Axis]:
    """Neighbours that step on from each other become one axis."""
    kept = [axis for axis in axes if axis[0] is not ops.ONE] or axes[:1]
    merged = kept[:1]
    for extent, a, b in kept[1:]:
        outer, *steps = merged[-1]
        if (steps[0].eq(a * extent) & steps[1].eq(b * extent)) is ops.TRUE:
            merged[-1] = outer * extent, a, b
        else:
            merged.append((extent, a, b))
    return merged


def _matrix(array: Memory, batch: Index) -> tuple[Expr, Expr, Expr]:
    """The address and strides of one matrix of a stack, whose batch axes broadcast."""
    extents = array.shape[:-2]
    own = batch[len(batch) - len(extents) :]
    index = [i * ops.convert(n.ne(1), I64) for i, n in zip(own, extents, strict=True)]
    return array.address([*index, ops.ZERO, ops.ZERO]), array.strides[-2], array.strides[-1]


def _suits_blas(kind: Array, rows: Expr, inner: Expr, columns: Expr) -> Expr:
    """BLAS first copies both operands, which pays only if each is then read many times."""
    if kind.dtype.kind == "c":
        return ops.TRUE
    shortest = ops.minimum(ops.minimum(rows, inner), columns)
    return (rows < 2) | (columns < 4) | (shortest > _MAX_DIRECT_EXTENT)


@lowers(prim.matmul, prim.scaled_matmul)
def _matmul(c: Lowering, node: CNode, a: Memory, b: Memory) -> Memory:
    kind = node.type
    assert isinstance(kind, Array)
    (rows, inner), (other, columns) = a.shape[-2:], b.shape[-2:]
    c.fail_if(inner.ne(other), ValueError("matmul: size {} is different from {}"), other, inner)
    batch = broadcast_shape(c, [a.shape[:-2], b.shape[:-2]], kind.shape[:-2])
    result = allocate(c, kind, [*batch, rows, columns], node)
    letter, scales = _LETTERS[kind.dtype.name], node.callee is prim.scaled_matmul
    routine, by_blas = f"anfjit_gemm_{letter}", _suits_blas(kind, rows, inner, columns)
    if a.data is b.data and kind.ndim == 2 and list(a.strides) == list(b.strides)[::-1]:
        by_blas |= ops.minimum(rows, inner) >= _MIN_GRAM_EXTENT  # it computes only one half

    def multiply(index: Index) -> None:
        left, right, (out, pitch, _) = (_matrix(x, index) for x in (a, b, result))
        is_due = c.b.variable_of(~by_blas)
        with c.b.when(by_blas):
            sizes, work = (rows, columns, inner), rows * columns * inner
            status = c.b.call(I64, routine, *sizes, *left, *right, out, work=work)
            with c.b.when(status.ne(layout.OK), rare=True):
                c.flag_no_memory()
            if scales:  # few products have a NaN, so only those are taken again
                found = c.b.call(I64, f"anfjit_has_nan_{letter}", out, rows * columns)
                c.b.set(is_due, found.ne(0))
        if kind.dtype.kind == "f":
            with c.b.when(c.b.get(is_due) if scales else ~by_blas):
                axes = (
                    [(rows, left[1], ops.ZERO)],
                    [(inner, left[2], right[1])],
                    (columns, right[2]),
                )
                contract(c, kind.dtype, (left[0], right[0], out), pitch, *axes, scales=scales)

    stack = Lazy(Array.fresh(kind.dtype, kind.shape[:-2]), batch, result.at, weight=UNROLL_COST + 1)
    with unless_offloaded(c, _as_product(a, b, result, scales)):
        nest(c.b, stack, multiply)
    return result


def _as_product(a: Memory, b: Memory, result: Memory, scales: bool) -> Product | None:
    if result.type.dtype.kind != "f":
        return None

    def step(x: Memory, axis: int) -> Expr:
        is_there = -axis <= x.type.ndim
        return x.strides[axis] * ops.convert(x.shape[axis].ne(1), I64) if is_there else ops.ZERO

    batch = [
        (result.shape[axis], step(a, axis), step(b, axis), result.strides[axis])
        for axis in range(-result.type.ndim, -2)
    ]
    return Product(
        *(a.data, b.data, result.data),
        ops.const(0, machine_type(result.type.dtype)),
        ops.const(scales, BOOL),
        batch,
        [(a.shape[-2], a.strides[-2], ops.ZERO, result.strides[-2])],
        [(a.shape[-1], a.strides[-1], b.strides[-2], ops.ZERO)],
        [(b.shape[-1], ops.ZERO, b.strides[-1], result.strides[-1])],
    )


@lowers(prim.solve)
def _solve(c: Lowering, node: CNode, a: Memory, b: Memory) -> Memory:
    kind = node.type
    assert isinstance(kind, Array)
    size = a.shape[0]
    mismatch = a.shape[1].ne(size) | b.shape[0].ne(size)
    c.fail_if(mismatch, ValueError("solve: the sizes of the operands do not match"))
    copies = [allocate(c, Array(kind.dtype, x.type.shape, (1, 0)), x.shape) for x in (a, b)]
    for copy, original in zip(copies, (a, b), strict=True):
        fill(Nest(c.b), copy, original)
    routine = f"anfjit_gesv_{_LETTERS[kind.dtype.name]}"
    status = c.b.call(I64, routine, size, b.shape[1], copies[0].data, copies[1].data)
    c.fail_if(status.eq(layout.SINGULAR), np.linalg.LinAlgError("Singular matrix"))
    c.fail_if(status.ne(layout.OK), MemoryError("cannot allocate working memory"))
    result = allocate(c, kind, b.shape, node)
    fill(Nest(c.b), result, copies[1])
    return result
