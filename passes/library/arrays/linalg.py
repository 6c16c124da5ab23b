"""Matrix products and linear systems. Small ones are expanded; large ones go to BLAS and LAPACK."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import Array
from anfjit.passes.library.arrays.creation import astype, cast, eye
from anfjit.passes.library.arrays.manipulation import common_dtype, flat
from anfjit.passes.library.arrays.reductions import squared_magnitude, total
from anfjit.passes.library.meta import kind, typeof, unsupported
from anfjit.passes.library.registry import compile_time, implements

SMALL_PRODUCT = 512  # multiplications per matrix, below which a BLAS call costs more than it saves
SMALL_SYSTEM = 8


@implements(operator.matmul)
def _matmul_operator(a: Any, b: Any) -> Any:
    if kind(a) != "array" and kind(b) != "array":
        unsupported("`@` on {} and {}", a, b)
    return matmul(a, b)


@implements(np.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    a, b = np.asarray(x1), np.asarray(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: an operand does not have enough dimensions")
    inner = b.shape[0] if b.ndim == 1 else b.shape[-2]
    if a.shape[-1] != inner:
        raise ValueError(f"matmul: size {inner} is different from {a.shape[-1]}")
    dtype = common_dtype(a.dtype, b.dtype)
    a, b = cast(a, dtype), cast(b, dtype)
    if a.ndim == b.ndim == 1:
        return total(a * b, None, dtype)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if dtype.kind in "biu" or _is_small_product(typeof(left), typeof(right)):
        product = total(left[..., None] * right[..., None, :, :], -2, dtype)
        product = product if typeof(product).c_contiguous else astype(product, dtype, "C")
    else:
        product = prim.matmul(left, right)
    return product[..., 0, :] if a.ndim == 1 else product[..., 0] if b.ndim == 1 else product


@compile_time
def _is_small_product(a: Array, b: Array) -> bool:
    extents = [*a.shape[-2:], b.shape[-1]]
    known = [extent for extent in extents if isinstance(extent, int)]
    return len(known) == 3 and math.prod(known) <= SMALL_PRODUCT


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if b.ndim > 2 and a.ndim > 1:
        unsupported("`dot` of two arrays of which the second has more than two dimensions")
    return matmul(a, b)


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return flat(a)[:, None] * flat(b)[None, :]


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None:
        unsupported("`norm` with an `ord`")
    x = np.asarray(x)
    x = x if x.dtype.kind in "fc" else astype(x, float)
    return np.sqrt(total(squared_magnitude(x), axis, keepdims=keepdims))


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    a = _square(a)
    return _solve(a, eye(len(a), dtype=a.dtype))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = _square(a), np.asarray(b)
    if b.ndim > 2:
        unsupported("`solve` on a stack of matrices")
    if b.ndim == 0 or len(b) != len(a):
        raise ValueError("solve: the sizes of the operands do not match")
    return _solve(a, b[:, None])[:, 0] if b.ndim == 1 else _solve(a, b)


def _square(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim > 2:
        unsupported("linear algebra on a stack of matrices")
    if a.ndim < 2 or a.shape[0] != a.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


@compile_time
def _solver_dtypes(a: np.dtype[Any], b: np.dtype[Any]) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """NumPy solves in double precision, and rounds the result."""
    result = np.result_type(*(dtype if dtype.kind in "fc" else float for dtype in (a, b)))
    return np.result_type(result, np.float64), result


@compile_time
def _is_small_system(a: Array) -> bool:
    return isinstance(a.shape[0], int) and a.shape[0] <= SMALL_SYSTEM


def _solve(a: Any, b: Any) -> Any:
    working, result = _solver_dtypes(a.dtype, b.dtype)
    if not _is_small_system(typeof(a)):
        return cast(prim.solve(cast(a, working), cast(b, working)), result)
    upper, x = astype(a, working, "C"), astype(b, working, "C")
    _eliminate(upper, x)
    for row in range(len(a) - 1, -1, -1):
        for column in range(x.shape[1]):
            rest = x[row, column]
            for later in range(row + 1, len(a)):
                rest -= upper[row, later] * x[later, column]
            x[row, column] = rest / upper[row, row]
    return cast(x, result)


def _eliminate(a: Any, b: Any) -> None:
    """Gaussian elimination with partial pivoting, which leaves `a` upper triangular."""
    size = len(a)
    for step in range(size):
        for row in range(step + 1, size):
            if abs(a[row, step]) > abs(a[step, step]):
                _swap_rows(a, step, row)
                _swap_rows(b, step, row)
        if a[step, step] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for row in range(step + 1, size):
            factor = a[row, step] / a[step, step]
            for column in range(step + 1, size):
                a[row, column] -= factor * a[step, column]
            for column in range(b.shape[1]):
                b[row, column] -= factor * b[step, column]


def _swap_rows(a: Any, first: int, second: int) -> None:
    for column in range(a.shape[1]):
        a[first, column], a[second, column] = a[second, column], a[first, column]
