"""What the rules for `scipy.linalg` share. They call SciPy's own LAPACK, with its threads."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from anfjit.ir import prim
from anfjit.ir.abi.libraries import SCIPY_OWN
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import kind, typeof, unsupported
from anfjit.passes.library.numpy.common import flag
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.lapack import adjoint
from anfjit.passes.library.registry import compile_time, linearizes, transposes

# An option that is not a constant goes to LAPACK as the code of its letter.
_L, _N, _U = b"LNU"


@compile_time
def working_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    return linalg.find_best_blas_type([np.zeros(1, dtype) for dtype in dtypes])[1]


@compile_time
def routine(dtype: np.dtype[Any], name: str, hermitian: str | None = None) -> str:
    letter = {"f": "s", "d": "d", "F": "c", "D": "z"}[dtype.char]
    return f"{SCIPY_OWN}{letter}{(dtype.kind == 'c' and hermitian) or name}"


def triangle(lower: Any) -> int:
    return _L if lower else _U


def checked(a: Any, check_finite: Any) -> Any:
    a = np.asarray(a)
    if a.dtype == np.float16:
        unsupported("`scipy.linalg` on float16")
    if a.dtype.kind in "fc" and check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


def matrix(a: Any, check_finite: Any) -> Any:
    if np.ndim(a) != 2:
        unsupported("this function of `scipy.linalg` on what is not one matrix")
    return checked(a, check_finite)


def square(a: Any, check_finite: Any) -> Any:
    a = matrix(a, check_finite)
    if a.shape[0] != a.shape[1]:
        raise ValueError("expected a square matrix")
    return a


def right_sides(b: Any, rows: Any, check_finite: Any) -> Any:
    """As the columns of a matrix."""
    b = checked(b, check_finite)
    if b.ndim not in (1, 2):
        unsupported("a right-hand side that is neither a vector nor one matrix")
    if len(b) != rows:
        raise ValueError("the shapes of the matrix and the right-hand side are incompatible")
    return b[:, None] if b.ndim == 1 else b


def solution(x: Any, b: Any, overwrite: Any) -> Any:
    """`x` in the form of the right-hand side that was given."""
    return delivered(prim.reshape(x, len(x)) if np.ndim(b) == 1 else x, b, overwrite)


def by_columns(a: Any, dtype: Any) -> Any:
    """A copy in LAPACK's layout."""
    return np.array(a, dtype, order="F")


def is_overwritten(given: Any, dtype: Any, overwrite: Any) -> Any:
    """Where it is allowed to, SciPy works in an operand that has LAPACK's layout and dtype."""
    is_allowed = flag(overwrite) and kind(given) == Kind.ARRAY and given.dtype == dtype
    return is_allowed and prim.is_c_contiguous(given.T)


def delivered(result: Any, given: Any, overwrite: Any) -> Any:
    if is_overwritten(given, result.dtype, overwrite):
        if not given.flags.writeable:
            raise LeavesNativeRange("SciPy overwrites an array that is read-only")
        prim.assign(given, result)
        return given
    return result


def check_apart(a: Any, b: Any, dtype: Any, overwrite: Any) -> None:
    """What LAPACK gives when it overwrites its own matrix depends on the order of its steps."""
    if is_overwritten(b, dtype, overwrite) and a.dtype == dtype and prim.may_overlap(a, b):
        raise LeavesNativeRange("`overwrite_b` overwrites a part of the matrix")


@compile_time
def _may_be_by_columns(a: Array) -> bool:
    return not a.dense or a.order == Array.fresh(a.dtype, a.shape, tuple(range(a.ndim))[::-1]).order


def refuse_to_overwrite(given: Any, dtype: Any, overwrite: Any) -> None:
    """For an operand in which SciPy would leave its working."""
    if flag(overwrite) and kind(given) == Kind.ARRAY and given.dtype == dtype:
        if _may_be_by_columns(typeof(given)):
            unsupported("this `overwrite` option on an array that SciPy would overwrite")


def triangular_part(a: Any, lower: Any, unit: Any = False) -> Any:
    """With `unit`, without the diagonal."""
    depth = np.arange(a.shape[0])[:, None] - np.arange(a.shape[1])
    return np.where(depth * (1 if lower else -1) >= (1 if unit else 0), a, 0)


def substitute(a: Any, b: Any, lower: Any, unit: Any) -> Any:
    """Solve with one triangle of `a`, which has the dtype of `b`. A zero pivot gives infinities."""
    x, n = by_columns(b, b.dtype), len(a)
    if typeof(a).c_contiguous:  # LAPACK sees its transpose
        options = triangle(not lower), "T", _U if unit else _N
    else:
        options, a = (triangle(lower), "N", _U if unit else _N), np.asfortranarray(a)
    if x.size != 0 and x.shape[1] == 1:
        prim.lapack(options + (n, a, n, x, 1), routine(x.dtype, "trsv"))
    elif x.size != 0:
        problem = n, x.shape[1], np.ones(1, x.dtype), a, n, x, n
        prim.lapack(("L",) + options + problem, routine(x.dtype, "trsm"))
    return x


@linearizes(substitute)
def _substitute(x: Any, operands: Any, changes: Any) -> Any:
    a, _, lower, unit = operands
    return substitute(a, changes[1] - triangular_part(changes[0], lower, unit) @ x, lower, unit)


@transposes(substitute, 1)
def _substitute_back(cotangent: Any, a: Any, b: Any, lower: Any, unit: Any) -> Any:
    return substitute(adjoint(a), cast(cotangent, a.dtype), not lower, unit)
