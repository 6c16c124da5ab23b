"""Lowers large matrix products and linear systems to calls of BLAS and LAPACK."""

from __future__ import annotations

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import Array
from anfjit.ir.graph import CNode
from anfjit.ir.loops import layout, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I64
from anfjit.passes.lower.array_values import Index, Kernel, Lazy, Memory
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.elementwise import broadcast_shape
from anfjit.passes.lower.kernels.nests import UNROLL_COST, allocate, fill, nest

_LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}


def _matrix(array: Memory, batch: Index) -> tuple[Expr, Expr, Expr]:
    """The address and strides of one matrix of a stack, whose batch axes broadcast."""
    extents = array.shape[:-2]
    own = batch[len(batch) - len(extents) :]
    index = [i * ops.convert(n.ne(1), I64) for i, n in zip(own, extents, strict=True)]
    return array.address([*index, ops.ZERO, ops.ZERO]), array.strides[-2], array.strides[-1]


@lowers(prim.matmul)
def _matmul(c: Lowering, node: CNode, a: Memory, b: Memory) -> Memory:
    kind = node.type
    assert isinstance(kind, Array)
    (rows, inner), (other, columns) = a.shape[-2:], b.shape[-2:]
    c.fail_if(inner.ne(other), ValueError("matmul: size {} is different from {}"), other, inner)
    batch = broadcast_shape(c, [a.shape[:-2], b.shape[:-2]], kind.shape[:-2])
    result = allocate(c, kind, [*batch, rows, columns], node)
    routine = f"anfjit_gemm_{_LETTERS[kind.dtype.name]}"

    def multiply(index: Index) -> None:
        operands = *_matrix(a, index), *_matrix(b, index), _matrix(result, index)[0]
        status = c.b.call(
            I64, routine, rows, columns, inner, *operands, work=rows * columns * inner
        )
        with c.b.when(status.ne(layout.OK), rare=True):
            c.flag_no_memory()

    stack = Lazy(Array.fresh(kind.dtype, kind.shape[:-2]), batch, result.at, weight=UNROLL_COST + 1)
    nest(c.b, stack, multiply)
    return result


@lowers(prim.solve)
def _solve(c: Lowering, node: CNode, a: Memory, b: Memory) -> Memory:
    kind = node.type
    assert isinstance(kind, Array)
    size = a.shape[0]
    mismatch = a.shape[1].ne(size) | b.shape[0].ne(size)
    c.fail_if(mismatch, ValueError("solve: the sizes of the operands do not match"))
    copies = [allocate(c, Array(kind.dtype, x.type.shape, (1, 0)), x.shape) for x in (a, b)]
    for copy, original in zip(copies, (a, b), strict=True):
        fill(Kernel(c.b), copy, original)
    routine = f"anfjit_gesv_{_LETTERS[kind.dtype.name]}"
    status = c.b.call(I64, routine, size, b.shape[1], copies[0].data, copies[1].data)
    c.fail_if(status.eq(layout.SINGULAR), np.linalg.LinAlgError("Singular matrix"))
    c.fail_if(status.ne(layout.OK), MemoryError("cannot allocate working memory"))
    result = allocate(c, kind, b.shape, node)
    fill(Kernel(c.b), result, copies[1])
    return result
