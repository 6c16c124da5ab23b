"""`scipy.linalg`: triangular systems, and the Cholesky and LU factors with their solvers."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.passes.library.autodiff import factor_derivatives
from anfjit.passes.library.autodiff.factor_derivatives import half_lower, hermitian
from anfjit.passes.library.meta import unsupported
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.lapack import adjoint
from anfjit.passes.library.registry import compile_time, implements, linearizes
from anfjit.passes.library.scipy.lapack import (
    by_columns,
    check_apart,
    delivered,
    is_overwritten,
    matrix,
    right_sides,
    routine,
    solution,
    square,
    substitute,
    triangle,
    triangular_part,
    working_dtype,
)


@compile_time
def _transposition(trans: Any) -> int:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise CompileError(f"cannot compile the option `trans={trans!r}`")
    return "NTC".index(trans) if isinstance(trans, str) else int(trans)


def _turned(a: Any, trans: int) -> Any:
    return a if trans == 0 else a.T if trans == 1 else adjoint(a)


def check_pivots(a: Any) -> None:
    for row in range(len(a)):
        if a[row, row] == 0:
            raise np.linalg.LinAlgError(f"singular matrix: resolution failed at diagonal {row}")


@implements(linalg.solve_triangular)
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    a, trans = square(a, check_finite), _transposition(trans)
    sides = right_sides(b, len(a), check_finite)
    dtype = working_dtype(a.dtype, sides.dtype)
    check_apart(a, b, dtype, overwrite_b)
    if not unit_diagonal and sides.size != 0:
        check_pivots(a)
    is_lower = bool(lower) == (trans == 0)
    x = substitute(_turned(cast(a, dtype), trans), cast(sides, dtype), is_lower, unit_diagonal)
    return solution(x, b, overwrite_b)


# Since SciPy 1.18, a new factor gets only its own triangle, and one that fails is not cleared.
_COPIES_A_TRIANGLE = bool(linalg.cho_factor(np.array([[4.0, 2.0], [2.0, 3.0]]))[0][1, 0] == 0)


def _attempt_cholesky(a: Any, lower: Any, clears: bool) -> tuple[Any, int]:
    factor, n = by_columns(a, working_dtype(a.dtype)), len(a)
    info = prim.lapack((triangle(lower), n, factor, max(n, 1)), routine(factor.dtype, "potrf"))
    if clears:
        for column in range(n):
            start, stop = (0, column) if lower else (column + 1, n)
            factor[start:stop, column] = 0
    return factor, info


def cholesky_factor(a: Any, lower: Any, clears: bool) -> Any:
    """The other triangle is zero if it `clears`, and otherwise that of `a`."""
    factor, info = _attempt_cholesky(a, lower, clears)
    if info != 0:
        raise np.linalg.LinAlgError(f"{info}-th leading minor is not positive definite")
    return factor


def _factored(given: Any, lower: Any, clears: bool, overwrite: Any, check_finite: Any) -> Any:
    """A failure leaves its working in a matrix that is overwritten."""
    a = square(given, check_finite)
    if not is_overwritten(given, working_dtype(a.dtype), overwrite):
        return cholesky_factor(a, lower, clears or _COPIES_A_TRIANGLE)
    try:
        factor = cholesky_factor(a, lower, clears)
    except np.linalg.LinAlgError:
        working = _attempt_cholesky(
            prim.stop_gradient(a), lower, clears and not _COPIES_A_TRIANGLE
        )[0]
        delivered(working, given, overwrite)
        raise
    return delivered(factor, given, overwrite)


@linearizes(cholesky_factor)
def _cholesky_factor(factor: Any, operands: Any, changes: Any) -> Any:
    _, lower, clears = operands
    left = np.tril(factor if lower else adjoint(factor))
    half = substitute(left, hermitian(changes[0], not lower), True, False)
    change = left @ half_lower(substitute(left, adjoint(half), True, False))
    change = change if lower else adjoint(change)
    return change if clears else change + triangular_part(changes[0], not lower, True)


@implements(linalg.cholesky)
def _cholesky(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> Any:
    return _factored(a, lower, True, overwrite_a, check_finite)


@implements(linalg.cho_factor)
def _cho_factor(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> Any:
    return _factored(a, lower, False, overwrite_a, check_finite), lower


def by_cholesky(factor: Any, sides: Any, lower: Any) -> Any:
    if lower:
        return substitute(adjoint(factor), substitute(factor, sides, True, False), False, False)
    return substitute(factor, substitute(adjoint(factor), sides, True, False), False, False)


@implements(linalg.cho_solve)
def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    factor, lower = c_and_lower
    factor = square(factor, check_finite)
    sides = right_sides(b, len(factor), check_finite)
    dtype = working_dtype(factor.dtype, sides.dtype)
    check_apart(factor, b, dtype, overwrite_b)
    return solution(by_cholesky(cast(factor, dtype), cast(sides, dtype), lower), b, overwrite_b)


def lu_factors(a: Any) -> Any:
    factors, (m, n) = by_columns(a, working_dtype(a.dtype)), a.shape
    pivots = np.empty(min(m, n), np.int32)
    prim.lapack((m, n, factors, max(m, 1), pivots), routine(factors.dtype, "getrf"))
    return factors, pivots - 1


def _row_order(pivots: Any) -> Any:
    order = np.arange(len(pivots))
    for row in range(len(pivots)):
        order[row], order[pivots[row]] = order[pivots[row]], order[row]
    return order


@linearizes(lu_factors)
def _lu_factors(result: Any, operands: Any, changes: Any) -> Any:
    factors, pivots = result
    if factors.shape[0] != factors.shape[1]:
        raise NotImplementedError("only the LU factors of a square matrix have a derivative")
    half = substitute(factors, changes[0][_row_order(pivots)], True, True)
    inner = substitute(factors.T, half.T, True, False).T
    below = np.tril(inner, -1)
    return below + np.tril(factors, -1) @ below + np.triu(inner) @ np.triu(factors), None


@implements(linalg.lu_factor)
def _lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    factors, pivots = lu_factors(matrix(a, check_finite))
    return delivered(factors, a, overwrite_a), pivots


@implements(linalg.lu_solve)
def _lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    (factors, pivots), trans = lu_and_piv, _transposition(trans)
    factors, pivots = square(factors, False), np.asarray(pivots)
    sides = right_sides(b, len(factors), check_finite)
    if pivots.shape != (len(factors),):
        raise ValueError("there must be one pivot for each row")
    dtype, order = working_dtype(factors.dtype, sides.dtype), _row_order(pivots)
    check_apart(factors, b, dtype, overwrite_b)
    factors, sides = _turned(cast(factors, dtype), trans), cast(sides, dtype)
    if trans == 0:
        x = substitute(factors, substitute(factors, sides[order], True, True), False, False)
    else:
        x = np.empty(sides.shape, dtype, order="F")
        x[order] = substitute(factors, substitute(factors, sides, True, False), False, True)
    return solution(x, b, overwrite_b)


def _determinant(a: Any) -> Any:
    factors, pivots = lu_factors(a.T)  # which needs no transposing copy of a matrix in C order
    product = np.result_type(factors.dtype, np.float64).type(1)
    for row in range(len(a)):
        product = product * (factors[row, row] if pivots[row] == row else -factors[row, row])
    return product


@linearizes(_determinant)
def _scipy_determinant(result: Any, operands: Any, changes: Any) -> Any:
    return factor_derivatives.determinant_change(result, operands[0], changes[0])


@implements(linalg.det)
def _det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    if overwrite_a is not False:
        unsupported("`det` with `overwrite_a`")
    return _determinant(square(a, check_finite))
