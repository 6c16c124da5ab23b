"""`scipy.linalg`: the matrix exponential, norms, and matrices that are built from parts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import linalg

from anfjit.ir import prim
from anfjit.passes.library.meta import typeof, unsupported
from anfjit.passes.library.numpy.common import dtype_from, each, flag, inexact
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.lapack import real_dtype, stacked
from anfjit.passes.library.registry import implements, linearizes
from anfjit.passes.library.scipy.lapack import checked
from anfjit.passes.library.scipy.systems import bandwidths, by_lu


def _pade_coefficients(degree: int) -> tuple[float, ...]:
    own = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    return (*own, *[0.0] * (13 - degree))


# Al-Mohy and Higham (2009): the norms up to which Padé's approximants of four degrees are exact
# in double precision.
_LIMIT_5, _LIMIT_7, _LIMIT_9, _LIMIT_13 = 0.25, 0.95, 2.09, 4.25
_PADE_5, _PADE_7, _PADE_9, _PADE_13 = map(_pade_coefficients, (5, 7, 9, 13))
_FIRST_ERROR_13 = 1 / (math.comb(26, 13) * math.factorial(27))


def _one_norm(a: Any) -> float:
    return float(np.max(np.sum(np.abs(prim.stop_gradient(a)), 0)))


def _more_halvings(a: Any, halvings: int) -> int:
    """The powers of a matrix may be small through cancellation, whose rounding errors are not."""
    sizes = np.abs(prim.stop_gradient(a)) * 0.5**halvings
    norm, row, logarithm = _one_norm(sizes), np.ones(len(a), sizes.dtype), 0.0
    if norm <= _LIMIT_13:
        return 0
    for _ in range(27):
        row = row @ sizes
        largest = float(np.max(row))
        if largest == 0:
            return 0
        row, logarithm = row / largest, logarithm + math.log2(largest)
    return max(math.ceil((logarithm + math.log2(_FIRST_ERROR_13 / norm) + 53) / 26), 0)


def _by_pade(a: Any, is_triangular: bool) -> Any:
    """Scaling and squaring. The diagonal of a triangular matrix is kept exact on the way."""
    norm = _one_norm(a)
    if not norm < np.inf:
        return np.full(a.shape, np.nan, a.dtype)
    spare = math.ceil(math.log2(norm)) - 16 if norm > 1e6 else 0
    scaled = a * 0.5**spare  # so that its powers do not overflow
    second = scaled @ scaled
    fourth = second @ second
    sixth = fourth if norm < _LIMIT_5 else fourth @ second  # the lowest degree has no use for it
    reach = max(_one_norm(fourth) ** (1 / 4), _one_norm(sixth) ** (1 / 6))
    halvings = max(math.ceil(math.log2(reach / _LIMIT_13) + spare), 0) if reach > 0 else 0
    halvings += _more_halvings(a, halvings)
    factor = 2.0 ** (spare - halvings)
    is_plain = halvings == 0 and spare == 0 and norm <= 2 * _LIMIT_13
    degree = 7 if is_plain and reach < _LIMIT_7 else 9 if is_plain and reach < _LIMIT_9 else 13
    c = _PADE_13 if degree == 13 else _PADE_9 if degree == 9 else _PADE_7
    c = _PADE_5 if norm < _LIMIT_5 else c
    second, fourth, sixth = second * factor**2, fourth * factor**4, sixth * factor**6
    unit = np.eye(len(a), dtype=a.dtype)
    odd = c[7] * sixth + c[5] * fourth + c[3] * second + c[1] * unit
    even = c[6] * sixth + c[4] * fourth + c[2] * second + c[0] * unit
    if degree == 9:
        eighth = fourth @ fourth
        odd, even = odd + c[9] * eighth, even + c[8] * eighth
    elif degree == 13:
        odd = odd + sixth @ (c[13] * sixth + c[11] * fourth + c[9] * second)
        even = even + sixth @ (c[12] * sixth + c[10] * fourth + c[8] * second)
    odd = (scaled * factor) @ odd
    result = unit + by_lu((even - odd).T, 2 * odd.T).T  # they commute, and this suits LAPACK
    for left in range(halvings - 1, -1, -1):
        result = result @ result
        if is_triangular:
            np.fill_diagonal(result, np.exp(np.diagonal(a) * 0.5**left))
    return result


def _exponential(a: Any) -> Any:
    below, above = bandwidths(a)
    if below == 0 and above == 0:
        return np.diag(np.exp(np.diagonal(a)))
    return _without_pivoting(a, below == 0, below == 0 or above == 0)


def _without_pivoting(a: Any, is_upper: bool, is_triangular: bool) -> Any:
    """Pivoting would leave rounding errors in the empty triangle, which squaring magnifies."""
    result = _by_pade(np.ascontiguousarray(a.T) if is_upper else a, is_triangular)
    return np.ascontiguousarray(result.T) if is_upper else result


@linearizes(_exponential)
def _exponential_rule(result: Any, operands: Any, changes: Any) -> Any:
    """A change need not have the structure that the shortcuts count on."""
    return _without_pivoting(changes[0], bandwidths(operands[0])[0] == 0, False)


@implements(linalg.expm)
def _expm(A: Any) -> Any:
    a = inexact(A)
    if a.ndim < 2 or np.asarray(A).dtype.itemsize < 4:
        unsupported("`expm` of a number, a vector or small integers")
    if a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    result = np.empty(a.shape, a.dtype)
    given, found = stacked(np.ascontiguousarray(a)), stacked(result)
    for item in range(len(given) if a.size else 0):
        found[item] = _exponential(given[item])
    return result


def _length(x: Any) -> float:
    """BLAS scales the terms, so that they neither overflow nor vanish."""
    wide = cast(x, np.result_type(x.dtype, np.float64))
    length = np.linalg.norm(wide)
    if not 1e-140 < length < np.inf:
        largest = np.max(np.abs(prim.stop_gradient(wide)))
        if 0 < largest < np.inf:
            length = np.linalg.norm(wide / largest) * largest
    return float(cast(length, real_dtype(x.dtype)))


@implements(linalg.norm)
def _norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True
) -> Any:
    a = checked(a, check_finite)
    if a.dtype.kind in "fc" and axis is None and not flag(keepdims):
        if a.ndim == 1 and flag(ord is None or ord == 2) and a.size != 0:
            return _length(a)
        if a.ndim == 2 and flag(ord in (1, np.inf)):
            unsupported("this matrix norm, whose type SciPy picks by the layout")
    return np.linalg.norm(a, ord, axis, keepdims)


@implements(linalg.toeplitz)
def _toeplitz(c: Any, r: Any = None) -> Any:
    column = np.atleast_1d(c)
    row = np.atleast_1d(r) if r is not None else column.conjugate()
    if column.ndim != 1 or row.ndim != 1:
        unsupported("`toeplitz` of a batch")
    diagonals = np.concatenate((column[::-1], row[1:]))
    result = np.empty((len(column), len(row)), diagonals.dtype)
    for place in range(len(column)):
        start = len(column) - 1 - place
        result[place] = diagonals[start : start + len(row)]
    return result


def _common_type(blocks: Any) -> Any:
    return np.result_type(*blocks)


@implements(linalg.block_diag)
def _block_diag(*arrs: Any) -> Any:
    blocks, rows, columns = each(np.atleast_2d, arrs), 0, 0
    if len(blocks) == 0:
        unsupported("`block_diag` of nothing")
    for block in blocks:
        if block.ndim != 2:
            unsupported("`block_diag` of a batch")
        rows, columns = rows + block.shape[0], columns + block.shape[1]
    result = np.zeros((rows, columns), dtype_from(_common_type, typeof(blocks)))
    row = column = 0
    for block in blocks:
        result[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return result
