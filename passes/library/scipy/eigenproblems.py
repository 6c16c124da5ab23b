"""`scipy.linalg.eigh` and `eigvalsh`, by the routines that SciPy picks, so that the signs agree."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from anfjit.ir import prim
from anfjit.passes.library.autodiff.factor_derivatives import hermitian
from anfjit.passes.library.autodiff.ties import shifts
from anfjit.passes.library.meta import unsupported
from anfjit.passes.library.numpy.common import flag
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.lapack import adjoint, integers, real_dtype, with_workspace
from anfjit.passes.library.registry import at_second_order, implements, linearizes
from anfjit.passes.library.scipy.lapack import (
    by_columns,
    refuse_to_overwrite,
    routine,
    square,
    triangle,
    working_dtype,
)


def _eigenpairs(a: Any, b: Any, job: str, lower: Any, subset: Any, divides: bool) -> Any:
    """The values and the vectors, of the `subset` if there is one. `divides` asks for `?syevd`."""
    n, dtype, real = len(a), a.dtype, real_dtype(a.dtype)
    first, last = (0, n - 1) if subset is None else subset
    work, values, info = by_columns(a, dtype), np.empty(n, real), 0
    is_whole = divides or (b is not None and subset is None)
    count = last - first + 1 if subset is not None else n
    vectors = work if is_whole else np.empty((n, count if job == "V" else 0), dtype, order="F")
    problem: Any = triangle(lower), n, work, n
    problem += () if b is None else (by_columns(b, dtype), n)
    unused, span = np.zeros(1, real), "A" if subset is None else "I"
    chosen = unused, unused, first + 1, last + 1, unused, integers(0), values, vectors, n
    if n != 0 and is_whole:
        reals, whole = 1 + 5 * n + (2 * n * n if job == "V" else 0), 3 + 5 * n
        room = _real_room(dtype, reals) + (integers(whole), whole)
        if b is None:
            name, problem = routine(dtype, "syevd", "heevd"), (job,) + problem
        else:
            name, problem = routine(dtype, "sygvd", "hegvd"), (1, job) + problem
        info = with_workspace(name, dtype, problem + (values,), room)
    elif n != 0 and b is None:
        room = _real_room(dtype, 24 * n) + (integers(10 * n), 10 * n)
        problem = (job, span) + problem + chosen + (integers(2 * n),)
        info = with_workspace(routine(dtype, "syevr", "heevr"), dtype, problem, room)
    elif n != 0:
        room = _real_room(dtype, 7 * n)[:1] + (integers(5 * n), integers(n))
        problem = (1, job, span) + problem + chosen
        info = with_workspace(routine(dtype, "sygvx", "hegvx"), dtype, problem, room)
    if info > n:
        raise np.linalg.LinAlgError("`b` is not positive definite")
    if info != 0:
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return values if subset is None else np.copy(values[:count]), vectors


def _real_room(dtype: Any, count: Any) -> Any:
    return (np.empty(count, real_dtype(dtype)), count) if dtype.kind == "c" else ()


@linearizes(_eigenpairs)
def _eigenpairs_rule(result: Any, operands: Any, changes: Any) -> Any:
    a, b, job, lower, subset, divides = operands
    values, vectors = result if job == "V" else _eigenpairs(a, b, "V", lower, subset, divides)
    moved = hermitian(changes[0], not lower) @ vectors
    if b is not None:
        stretched = hermitian(changes[1], not lower) @ vectors
        moved = moved - stretched * values
    of_values = np.sum(np.conjugate(vectors) * moved, 0).real
    if job != "V":
        return of_values, None
    every, basis = result if subset is None else _eigenpairs(a, b, "V", lower, None, False)
    first = 0 if subset is None else subset[0]
    is_own = np.arange(len(every))[:, None] == np.arange(len(values)) + first
    gaps = np.where(is_own, 1, values - every[:, None])
    of_vectors = basis @ prim.scale(adjoint(basis) @ moved, np.where(is_own, 0, 1 / gaps))
    if b is not None:
        of_vectors = of_vectors - 0.5 * vectors * np.sum(np.conjugate(vectors) * stretched, 0).real
    return of_values, of_vectors


@at_second_order(_eigenpairs)
def _apart(a: Any, b: Any, job: str, lower: Any, subset: Any, divides: bool) -> Any:
    metric = None if b is None else prim.stop_gradient(b)
    values, vectors = _eigenpairs(prim.stop_gradient(a), metric, "V", lower, None, False)
    duals = vectors if b is None else hermitian(metric, not lower) @ vectors
    moved = a + (duals * shifts(values)) @ adjoint(duals)
    apart = _eigenpairs(moved, b, "N", lower, subset, divides)
    return apart if job == "N" else (apart[0], _eigenpairs(a, b, job, lower, subset, divides)[1])


@implements(linalg.eigh)
def _eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
    driver: Any = None,
) -> Any:
    left, right = square(a, check_finite), None if b is None else square(b, check_finite)
    dtype = working_dtype(left.dtype, left.dtype if right is None else right.dtype)
    refuse_to_overwrite(a, dtype, overwrite_a)
    refuse_to_overwrite(b, dtype, overwrite_b)
    if right is not None and len(right) != len(left):
        raise ValueError("`a` and `b` must have the same shape")
    divides = flag(driver == "evd") and b is None and subset_by_index is None
    usual = "evr" if b is None else "gvd" if subset_by_index is None else "gvx"
    if not (driver is None or driver == usual or divides):
        unsupported("`eigh` with this `driver`")
    subset = None
    if subset_by_index is not None:
        first, last = subset_by_index
        subset = int(first), int(last)
        if not 0 <= subset[0] <= subset[1] < len(left):
            raise ValueError("the requested eigenvalue indices are not valid")
    right, job = None if right is None else cast(right, dtype), "N" if flag(eigvals_only) else "V"
    values, vectors = _eigenpairs(cast(left, dtype), right, job, lower, subset, divides)
    return values if job == "N" else (values, vectors)


@implements(linalg.eigvalsh)
def _eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return linalg.eigh(a, b, eigvals_only=True, **options)
