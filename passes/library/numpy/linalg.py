"""Matrix products and linear systems. Small ones are expanded; large ones go to BLAS and LAPACK."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import dtype_of, is_sparse, kind, typeof, unsupported
from anfjit.passes.library.numpy.common import accumulator, check_cast, deliver
from anfjit.passes.library.numpy.common import product as product_of
from anfjit.passes.library.numpy.creation import astype, cast, eye
from anfjit.passes.library.numpy.lapack import precisions, rounded, square, stacked
from anfjit.passes.library.numpy.manipulation import common_dtype, flat
from anfjit.passes.library.numpy.reductions import total
from anfjit.passes.library.registry import compile_time, implements

SMALL_PRODUCT = 512  # multiplications per matrix, below which a BLAS call costs more than it saves
SMALL_SYSTEM = 8
TINY_PIVOT = 2.0**-40  # relative to the largest element


@implements(operator.matmul)
def _matmul_operator(a: Any, b: Any) -> Any:
    if is_sparse(a) or is_sparse(b):
        return a.__matmul__(b) if is_sparse(a) else b.__rmatmul__(a)
    if kind(a) != Kind.ARRAY and kind(b) != Kind.ARRAY:
        unsupported("`@` on {} and {}", a, b)
    return matmul(a, b)


@implements(operator.imatmul)
def _matmul_in_place(a: Any, b: Any) -> Any:
    result = _matmul_operator(a, b)
    if kind(a) != Kind.ARRAY:
        return result
    check_cast(result.dtype, a.dtype, "same_kind")
    if np.ndim(b) < 2 or result.shape != a.shape:
        raise ValueError("the product of `@=` must have the shape of its first operand")
    prim.assign(a, result)
    return a


@implements(np.matmul)
def _matmul_function(x1: Any, x2: Any, /, out: Any = None) -> Any:
    result = matmul(x1, x2)
    if kind(out) == Kind.ARRAY and out.ndim > 2:
        unsupported("`matmul` with an `out` of more than two dimensions")  # it may broadcast
    return deliver(result, out)


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    a, b = np.asarray(x1), np.asarray(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: an operand does not have enough dimensions")
    inner = b.shape[0] if b.ndim == 1 else b.shape[-2]
    if a.shape[-1] != inner:
        raise ValueError(f"matmul: size {inner} is different from {a.shape[-1]}")
    dtype = common_dtype(a.dtype, b.dtype)
    a, b = cast(a, dtype), cast(b, dtype)
    if accumulator(dtype) != dtype:
        return prim.astype(matmul(cast(a, accumulator(dtype)), b), dtype)
    if a.ndim == b.ndim == 1:
        return total(a * b, None, dtype)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if dtype.kind in "biu" or _is_small_product(typeof(left), typeof(right)):
        product = total(left[..., None] * right[..., None, :, :], -2, dtype)
        product = product if typeof(product).c_contiguous else astype(product, dtype, "C")
    elif left.ndim > right.ndim == 2 and (b.ndim == 2 or typeof(left).c_contiguous):
        product = _as_one_product(np.ascontiguousarray(left), right)
    else:
        product = prim.matmul(left, right)
    return product[..., 0, :] if a.ndim == 1 else product[..., 0] if b.ndim == 1 else product


def _as_one_product(stack: Any, matrix: Any) -> Any:
    """The gradient by the matrix is then one product too, and not a sum of many."""
    lead = stack.shape[:-1]
    rows = prim.reshape(stack, product_of(lead), stack.shape[-1])
    return prim.reshape(prim.matmul(rows, matrix), *lead, matrix.shape[1])


@compile_time
def _is_small_product(a: Array, b: Array) -> bool:
    extents = [*a.shape[-2:], b.shape[-1]]
    known = [extent for extent in extents if isinstance(extent, int)]
    return len(known) == 3 and math.prod(known) <= SMALL_PRODUCT


@implements(np.dot, np.ndarray.dot)
def _dot_function(a: Any, b: Any, out: Any = None) -> Any:
    if kind(out) == Kind.ARRAY and not prim.is_c_contiguous(out):
        raise ValueError("the output array of `dot` must be C-contiguous")
    return deliver(dot(a, b), out)


def dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return np.tensordot(a, b, (-1, -2)) if b.ndim > 2 and a.ndim > 1 else matmul(a, b)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(flat(a)[:, None], flat(b)[None, :], out=out)


@implements(np.linalg.outer)
def _outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return outer(x1, x2)


@implements(np.linalg.diagonal)
def _diagonals(x: Any, /, *, offset: Any = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def _traces(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return dot(arrays[0], arrays[1])
    first, last = np.asarray(arrays[0]), np.asarray(arrays[-1])
    if first.ndim not in (1, 2) or last.ndim not in (1, 2):
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    # Starting from the narrower end keeps every partial product narrow.
    if first.size * len(last) <= last.size * first.shape[-1]:
        for factor in arrays[1:-1]:
            first = matmul(first, _matrix(factor))
    else:
        for factor in arrays[1:-1][::-1]:
            last = matmul(_matrix(factor), last)
    return matmul(first, last)


def _matrix(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim != 2:
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    return a


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    a = square(a)
    if kind(n) != Kind.NUMBER or dtype_of(n).kind not in "biu":
        raise TypeError("exponent must be an integer")
    if n == 0:
        return rounded(np.broadcast_to(eye(a.shape[-1]), a.shape), a.dtype)
    return _power(inv(a), -int(n)) if n < 0 else _power(a, int(n))


def _power(a: Any, n: Any) -> Any:
    while n % 2 == 0:
        a, n = matmul(a, a), n // 2
    product = a
    while n > 1:
        a, n = matmul(a, a), n // 2
        if n % 2:
            product = matmul(product, a)
    return product


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    a = square(a)
    return _solve_each(a, eye(a.shape[-1], dtype=a.dtype))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = square(a), np.asarray(b)
    if b.ndim == 0 or b.shape[0 if b.ndim == 1 else -2] != a.shape[-1]:
        raise ValueError("solve: the sizes of the operands do not match")
    return _solve_each(a, b[:, None])[..., 0] if b.ndim == 1 else _solve_each(a, b)


def _solve_each(a: Any, b: Any) -> Any:
    if a.ndim == 2 and b.ndim == 2:
        return solve_one(a, b)
    batch = (np.zeros(a.shape[:-2] + (1,)) + np.zeros(b.shape[:-2] + (1,))).shape[:-1]
    systems = np.empty(batch + a.shape[-2:], a.dtype)
    solutions = np.empty(batch + b.shape[-2:], precisions(a.dtype, b.dtype)[1])
    sides = np.empty(solutions.shape, b.dtype)
    systems[...], sides[...] = a, b
    for item in range(len(stacked(systems))):
        stacked(solutions)[item] = solve_one(stacked(systems)[item], stacked(sides)[item])
    return solutions


@compile_time
def _is_small_system(a: Array) -> bool:
    return isinstance(a.shape[0], int) and a.shape[0] <= SMALL_SYSTEM


def solve_one(a: Any, b: Any) -> Any:
    working, result = precisions(a.dtype, b.dtype)
    if not _is_small_system(typeof(a)):
        return cast(prim.solve(cast(a, working), cast(b, working)), result)
    upper, x = astype(a, working, "C"), astype(b, working, "C")
    floor = TINY_PIVOT * np.max(np.abs(upper)) if len(a) else 0.0
    if _eliminate(upper, x, floor):
        _substitute(upper, x)
    else:  # whether such a matrix counts as singular depends on LAPACK's own rounding
        x[...] = prim.solve(astype(a, working, "C"), astype(b, working, "C"))
    return cast(x, result)


def _substitute(upper: Any, x: Any) -> None:
    for row in range(len(upper) - 1, -1, -1):
        for column in range(x.shape[1]):
            rest = x[row, column]
            for later in range(row + 1, len(upper)):
                rest -= upper[row, later] * x[later, column]
            x[row, column] = rest / upper[row, row]


def _eliminate(a: Any, b: Any, floor: Any) -> bool:
    """Make `a` upper triangular, with partial pivoting. Gives up at a pivot not above `floor`."""
    size = len(a)
    for step in range(size):
        for row in range(step + 1, size):
            if abs(a[row, step]) > abs(a[step, step]):
                _swap_rows(a, step, row)
                _swap_rows(b, step, row)
        if not abs(a[step, step]) > floor:
            return False
        for row in range(step + 1, size):
            factor = a[row, step] / a[step, step]
            for column in range(step + 1, size):
                a[row, column] -= factor * a[step, column]
            for column in range(b.shape[1]):
                b[row, column] -= factor * b[step, column]
    return True


def _swap_rows(a: Any, first: int, second: int) -> None:
    for column in range(a.shape[1]):
        a[first, column], a[second, column] = a[second, column], a[first, column]
