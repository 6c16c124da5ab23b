"""`scipy.linalg`: general and banded linear systems."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.passes.library.autodiff.factor_derivatives import hermitian
from anfjit.passes.library.meta import unsupported
from anfjit.passes.library.numpy.common import flag
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.lapack import adjoint, integers, real_dtype, with_workspace
from anfjit.passes.library.registry import compile_time, implements, linearizes, transposes
from anfjit.passes.library.scipy.factors import by_cholesky, check_pivots, cholesky_factor
from anfjit.passes.library.scipy.lapack import (
    by_columns,
    is_overwritten,
    matrix,
    refuse_to_overwrite,
    right_sides,
    routine,
    solution,
    square,
    substitute,
    triangle,
    triangular_part,
    working_dtype,
)

_STRUCTURES: dict[Any, Any] = {
    **{name: name[:3] for name in ("general", "symmetric", "hermitian", "positive definite")},
    **{name: name for name in ("gen", "sym", "her", "pos", "lower triangular", "upper triangular")},
}


@compile_time
def _structure(assume_a: Any) -> Any:
    return assume_a and _STRUCTURES.get(assume_a, "other")


@compile_time
def _common_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    common = np.result_type(*dtypes)
    return common if common.kind in "fc" else np.dtype(float)


@compile_time
def _order_of_solutions() -> Any:
    """That of the installed SciPy."""
    return "C" if linalg.solve([[2, 1], [0.5, 2]], np.eye(2)).flags.c_contiguous else "F"


def bandwidths(a: Any) -> tuple[int, int]:
    """How many diagonals below the main one, and above it, hold all that is not zero."""
    below = above = 0
    for row in range(len(a)):
        for column in range(row - below):
            if a[row, column] != 0:
                below = row - column
                break
        for column in range(len(a) - 1, row + above, -1):
            if a[row, column] != 0:
                above = column - row
                break
    return below, above


def _is_hermitian(a: Any) -> bool:
    return bool(a[0, -1] == np.conjugate(a[-1, 0]) and np.all(a == adjoint(a)))


def _check_regular(info: int) -> None:
    if info != 0:
        raise np.linalg.LinAlgError("singular matrix")


def _tridiagonal(below: Any, diagonal: Any, above: Any, x: Any) -> int:
    parts = np.copy(below), np.copy(diagonal), np.copy(above)
    return prim.lapack(x.shape + parts + (x, len(x)), routine(x.dtype, "gtsv"))


def by_lu(a: Any, b: Any) -> Any:
    """Both have one dtype. The solution for a singular matrix is NaN."""
    x, n = by_columns(b, b.dtype), len(a)
    problem = by_columns(a, a.dtype), n, integers(n), x, n
    if x.size != 0 and prim.lapack(x.shape + problem, routine(x.dtype, "gesv")) != 0:
        x[...] = np.nan
    return x


def _by_structure(a: Any, b: Any, detects: bool) -> Any:
    """As SciPy does, it looks for a structure that has a quicker way."""
    x, n = by_columns(b, b.dtype), len(a)
    if x.size == 0:
        return x
    below, above = bandwidths(a) if detects else (n, n)
    if detects and (below == 0 or above == 0):
        check_pivots(a)
        x[...] = substitute(a, x, above == 0, False)
    elif detects and below == 1 and above == 1 and n > 3:
        _check_regular(_tridiagonal(np.diagonal(a, -1), np.diagonal(a), np.diagonal(a, 1), x))
    else:
        work, info = by_columns(a, a.dtype), 1
        if detects and _is_hermitian(a):
            info = prim.lapack(("U",) + x.shape + (work, n, x, n), routine(x.dtype, "posv"))
            if info != 0:
                work[...] = a
        if info != 0:
            problem = x.shape + (work, n, integers(n), x, n)
            _check_regular(prim.lapack(problem, routine(x.dtype, "gesv")))
    return x


@linearizes(by_lu)
def _general_system(x: Any, operands: Any, changes: Any) -> Any:
    return by_lu(operands[0], changes[1] - changes[0] @ x)


@linearizes(_by_structure)
def _structured_system(x: Any, operands: Any, changes: Any) -> Any:
    return _general_system(x, operands, changes)


@transposes(by_lu, 1)
def _by_lu_back(cotangent: Any, a: Any, b: Any) -> Any:
    return by_lu(adjoint(a), cast(cotangent, a.dtype))


def _solved(a: Any, sides: Any, assume_a: Any, lower: Any) -> Any:
    structure = _structure(assume_a)
    if structure == "other":
        unsupported("this value of `assume_a`")
    if structure == "pos":
        return by_cholesky(cholesky_factor(a, lower, False), sides, lower)
    if structure in ("lower triangular", "upper triangular"):
        check_pivots(a)
        return substitute(a, sides, structure == "lower triangular", False)
    if structure == "her":
        a = hermitian(a, not lower)
    elif structure == "sym":
        a = triangular_part(a, lower) + triangular_part(a, lower, True).T
    return _by_structure(a, sides, structure is None)


@implements(linalg.solve)
def _solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Any:
    given, a = a, square(a, check_finite)
    if len(a) == 1 and np.ndim(b) > 0 and len(b) != 1:
        raise LeavesNativeRange("SciPy divides any right-hand side by a matrix of one element")
    sides = right_sides(b, len(a), check_finite)
    dtype = _common_dtype(a.dtype, sides.dtype)
    refuse_to_overwrite(given, dtype, overwrite_a)
    refuse_to_overwrite(b, dtype, overwrite_b)
    if flag(transposed) and (dtype.kind == "c" or _structure(assume_a) not in (None, "gen")):
        unsupported("`transposed` on a complex matrix, or with `assume_a`")
    x = _solved(cast(a.T if flag(transposed) else a, dtype), cast(sides, dtype), assume_a, lower)
    return solution(np.asarray(x, order=_order_of_solutions()), b, False)


def _inverse(a: Any) -> Any:
    """That of the transpose is found, in LAPACK's layout, and so this is in C order."""
    work, n, dtype = np.array(a, order="C"), len(a), a.dtype
    if n == 0:
        return work
    below, above = bandwidths(a)
    if below == 0 or above == 0:
        problem = triangle(below == 0), "N", n, work, n
        _check_regular(prim.lapack(problem, routine(dtype, "trtri")))
        return work
    if _is_hermitian(a):
        if prim.lapack(("U", n, work, n), routine(dtype, "potrf")) == 0:
            _check_regular(prim.lapack(("U", n, work, n), routine(dtype, "potri")))
            for row in range(n):
                work[row, row + 1 :] = np.conjugate(work[row + 1 :, row])
            return work
        work[...] = a
    pivots = integers(n)
    _check_regular(prim.lapack((n, n, work, n, pivots), routine(dtype, "getrf")))
    with_workspace(routine(dtype, "getri"), dtype, (n, work, n, pivots))
    return work


@linearizes(_inverse)
def _inverse_rule(inverse: Any, operands: Any, changes: Any) -> Any:
    return -(inverse @ changes[0] @ inverse)


@implements(linalg.inv)
def _inv(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    given, a = a, square(a, check_finite)
    refuse_to_overwrite(given, working_dtype(a.dtype), overwrite_a)
    return np.asarray(_inverse(cast(a, working_dtype(a.dtype))), order=_order_of_solutions())


# A band has a row for each diagonal, from the highest down. Its columns are those of its matrix.


def _by_band(band: Any, b: Any, below: int, above: int) -> Any:
    x, n = by_columns(b, b.dtype), len(b)
    if x.size == 0:
        return x
    if n == 1:
        x /= band[above, 0]
    elif below == 1 and above == 1:
        _check_regular(_tridiagonal(band[2, :-1], band[1], band[0, 1:], x))
    else:
        work = np.zeros((len(band) + below, n), x.dtype, order="F")
        work[below:] = band
        problem = n, below, above, x.shape[1], work, len(work), integers(n), x, n
        _check_regular(prim.lapack(problem, routine(x.dtype, "gbsv")))
    return x


def _columns_of(depth: int, n: int) -> tuple[int, int]:
    """Those that the diagonal so far below the main one passes through."""
    start = min(max(-depth, 0), n)
    return start, max(n - max(depth, 0), start)


def _adjoint_band(band: Any, below: int, above: int) -> Any:
    turned = np.zeros(band.shape, band.dtype)
    for depth in range(-above, below + 1):
        start, stop = _columns_of(depth, band.shape[1])
        if start < stop:
            diagonal = band[above + depth, start:stop]
            turned[below - depth, start + depth : stop + depth] = np.conjugate(diagonal)
    return turned


@linearizes(_by_band)
def _banded_system(x: Any, operands: Any, changes: Any) -> Any:
    band, _, below, above = operands
    sides = np.array(changes[1])
    for depth in range(-above, below + 1):
        start, stop = _columns_of(depth, len(x))
        if start < stop:
            terms = changes[0][above + depth, start:stop, None] * x[start:stop]
            sides[start + depth : stop + depth] -= terms
    return _by_band(band, sides, below, above)


@transposes(_by_band, 1)
def _by_band_back(cotangent: Any, band: Any, b: Any, below: int, above: int) -> Any:
    return _by_band(_adjoint_band(band, below, above), cast(cotangent, band.dtype), above, below)


def _refuse_to_overwrite_band(overwrite: Any) -> None:
    if flag(overwrite):
        unsupported("`overwrite_ab`")


@implements(linalg.solve_banded)
def _solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    _refuse_to_overwrite_band(overwrite_ab)
    (below, above), band = l_and_u, matrix(ab, check_finite)
    sides = right_sides(b, band.shape[1], check_finite)
    if below + above + 1 != len(band) or below < 0 or above < 0:
        raise ValueError("the numbers of diagonals do not agree with the shape of `ab`")
    dtype = _common_dtype(_common_dtype(band.dtype), _common_dtype(sides.dtype))
    if len(sides) == 1 and dtype != _common_dtype(sides.dtype):
        raise LeavesNativeRange("SciPy solves one equation in the dtype of its right-hand side")
    band, sides, below, above = cast(band, dtype), cast(sides, dtype), int(below), int(above)
    if not is_overwritten(b, dtype, overwrite_b):
        return solution(_by_band(band, sides, below, above), b, False)
    try:
        x = _by_band(band, sides, below, above)
    except np.linalg.LinAlgError:
        if below == 1 and above == 1:  # only this routine touches `b` before it fails
            work, fixed = by_columns(prim.stop_gradient(sides), dtype), prim.stop_gradient(band)
            _tridiagonal(fixed[2, :-1], fixed[1], fixed[0, 1:], work)
            solution(work, b, overwrite_b)
        raise
    return solution(x, b, overwrite_b)


def _by_positive_band(band: Any, b: Any, lower: Any) -> Any:
    x, n, info = by_columns(b, b.dtype), len(b), 0
    if x.size != 0 and len(band) == 2:
        diagonal = np.array(band[0 if lower else 1].real, real_dtype(x.dtype))
        beside = np.copy(band[1, :-1]) if lower else np.conjugate(band[0, 1:])
        info = prim.lapack(x.shape + (diagonal, beside, x, n), routine(x.dtype, "ptsv"))
    elif x.size != 0:
        problem = n, len(band) - 1, x.shape[1], by_columns(band, x.dtype), len(band), x, n
        info = prim.lapack((triangle(lower),) + problem, routine(x.dtype, "pbsv"))
    if info != 0:
        raise np.linalg.LinAlgError(f"{info}th leading minor not positive definite")
    return x


@linearizes(_by_positive_band)
def _positive_banded_system(x: Any, operands: Any, changes: Any) -> Any:
    half, width = changes[0], len(operands[0]) - 1
    band = np.zeros((2 * width + 1, len(x)), x.dtype)
    start = width if operands[2] else 0
    band[start : start + width + 1] = half
    band[width] *= 0.5
    return _by_band(band + _adjoint_band(band, width, width), changes[1], width, width)


@implements(linalg.solveh_banded)
def _solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    lower: Any = False,
    check_finite: Any = True,
) -> Any:
    _refuse_to_overwrite_band(overwrite_ab)
    band = matrix(ab, check_finite)
    sides = right_sides(b, band.shape[1], check_finite)
    if len(band) == 0:
        raise ValueError("`ab` must hold the main diagonal")
    dtype = working_dtype(band.dtype, sides.dtype)
    return solution(_by_positive_band(cast(band, dtype), cast(sides, dtype), lower), b, overwrite_b)
