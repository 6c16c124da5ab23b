"""Second derivatives of eigenvalues and singular values that are equal.

A symmetric function of them is smooth there, but its second derivative has terms
`(g[i] - g[j]) / (values[i] - values[j])`, whose limit no rule for one operation can know. So under
a second derivative the values are moved apart, by about the root of the rounding error.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.numpy import linalg_factors
from anfjit.passes.library.numpy.lapack import adjoint, epsilon
from anfjit.passes.library.registry import at_second_order


def shifts(values: Any) -> Any:
    """How far to raise each of some ascending values. It is zero where they are well apart."""
    eps, sizes = epsilon(values.dtype), np.abs(values)
    largest = np.max(sizes, -1, keepdims=True, initial=0)
    largest = np.where(largest == 0, 1, largest)
    sizes = np.where(sizes < 100 * eps * largest, largest, sizes)  # a zero sets no scale
    slack = values - np.cumsum(np.sqrt(eps * largest) * np.sqrt(sizes), -1)
    return np.maximum.accumulate(slack, -1) - slack


def without_ties(a: Any, side: str) -> Any:
    values, vectors = linalg_factors.hermitian_eigenproblem(prim.stop_gradient(a), "V", side)
    return a + (vectors * shifts(values)[..., None, :]) @ adjoint(vectors)


@at_second_order(linalg_factors.hermitian_eigenproblem)
def _eigh(a: Any, job: str, side: str) -> Any:
    apart = linalg_factors.hermitian_eigenproblem(without_ties(np.asarray(a), side), "N", side)
    return (
        apart if job == "N" else (apart[0], linalg_factors.hermitian_eigenproblem(a, job, side)[1])
    )


@at_second_order(linalg_factors.svd)
def _svd(a: Any, full_matrices: bool, compute_uv: bool, hermitian: Any) -> Any:
    if compute_uv or hermitian:
        return linalg_factors.svd(a, full_matrices, compute_uv, hermitian)
    u, s, vh = linalg_factors.svd(prim.stop_gradient(np.asarray(a)), False)
    moved = (u * shifts(s[..., ::-1])[..., None, ::-1]) @ vh
    return linalg_factors.svd(np.asarray(a) + moved, compute_uv=False)
