"""Least squares, pseudo-inverses and ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import kind, unsupported
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import flag
from anfjit.passes.library.numpy.lapack import (
    adjoint,
    by_columns,
    epsilon,
    integers,
    matrices,
    precisions,
    real_dtype,
    rounded,
    routine,
    scratch,
    with_workspace,
)
from anfjit.passes.library.numpy.linalg_factors import eigh, svd
from anfjit.passes.library.numpy.reductions import squared_magnitude
from anfjit.passes.library.registry import implements

# Bounds on the divide-and-conquer tree of `gelsd`, from which its workspaces follow.
_LEVELS, _LEAF = 32, 25


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    sides = b[:, None] if b.ndim == 1 else b
    (m, n), count = a.shape, sides.shape[1]
    if m != len(sides):
        raise np.linalg.LinAlgError("Incompatible dimensions")
    working, result = precisions(a.dtype, b.dtype)
    # LAPACK needs at least one right-hand side.
    k, longer, padded = min(m, n), max(m, n), max(count, 1)
    cutoff = float(epsilon(working) * longer if rcond is None else rcond)
    x, values, rank = np.zeros((padded, longer), working), np.empty(k), np.zeros(1, np.int32)
    x[:count, :m] = sides.T
    if k > 0:
        reals = k * (10 + 2 * _LEAF + 8 * _LEVELS) + (_LEAF + 1) ** 2
        reals += (3 * _LEAF + 2) * padded + n * (1 + padded)
        room = scratch(working, reals) + (integers(k * (3 * _LEVELS + 11)),)
        problem = m, n, padded, by_columns(a, working), m, x, longer, values, cutoff, rank
        if with_workspace(routine(working, "gelsd"), working, problem, room) != 0:
            raise np.linalg.LinAlgError("SVD did not converge in Linear Least Squares")
    reported = count if rank[0] == n and m > n else 0
    residuals = rounded(np.sum(squared_magnitude(x[:reported, n:]), 1), real_dtype(result))
    solution = rounded(x[0, :n] if b.ndim == 1 else x[:count, :n].T, result)
    return solution, residuals, rank[0], rounded(values, real_dtype(result))


def _largest(values: Any) -> Any:
    """Of each row of magnitudes, or 0 if it has none."""
    padded = np.zeros(values.shape[:-1] + (values.shape[-1] + 1,), values.dtype)
    padded[..., 1:] = values
    return np.max(padded, -1, keepdims=True)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Any:
    a = matrices(a)
    if rcond is not None and rtol is not ...:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if a.dtype.kind in "biu" and versions.pinv_promotes_first():
        a = a.astype(float)
    if rtol is None:
        rcond = max(a.shape[-2], a.shape[-1]) * epsilon(a.dtype)
    elif rcond is None:
        rcond = 1e-15 if rtol is ... else rtol
    if a.dtype.kind not in "fc" and a.size == 0:
        return by_columns(a, a.dtype)
    if flag(hermitian):
        values, u = eigh(a)
        vh = adjoint(u)
    else:
        u, values, vh = svd(a, False)
    large = np.abs(values) > np.asarray(rcond)[..., None] * _largest(np.abs(values))
    return adjoint(vh) @ (np.where(large, 1 / values, 0)[..., None] * adjoint(u))


@implements(np.linalg.matrix_rank)
def _matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = np.asarray(A)
    if a.ndim < 2:
        return int(np.any(a != 0))
    values = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.sum(values > np.asarray(tol)[..., None], -1)
    top = _largest(values) if versions.rank_takes_empty() else np.max(values, -1, keepdims=True)
    if rtol is not None:
        return np.sum(values > top * np.asarray(rtol)[..., None], -1)
    relative = max(a.shape[-2], a.shape[-1]) * epsilon(values.dtype)
    return np.sum(values > top * relative, -1)


@implements(np.polyfit)
def _polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None, cov: Any = False
) -> Any:
    x, y, order = np.asarray(x) + 0.0, np.asarray(y) + 0.0, int(deg) + 1
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or x.size == 0:
        raise TypeError("expected a non-empty 1D vector for x")
    if y.ndim not in (1, 2):
        raise TypeError("expected 1D or 2D array for y")
    if len(x) != len(y):
        raise TypeError("expected x and y to have same length")
    cutoff = len(x) * epsilon(x.dtype) if rcond is None else rcond
    design = _powers(x, order)
    if w is not None:
        weights = np.asarray(w) + 0.0
        if weights.ndim != 1 or len(weights) != len(y):
            raise TypeError("expected a 1-d array of weights, as long as y")
        design *= weights[:, None]
        y *= weights if y.ndim == 1 else weights[:, None]
    scale = np.sqrt(np.sum(design * design, 0))
    design /= scale
    scaled, residuals, rank, values = lstsq(design, y, cutoff)
    coefficients = scaled / (scale if y.ndim == 1 else scale[:, None])
    if flag(full):
        return coefficients, residuals, rank, values, cutoff
    if not flag(cov):
        return coefficients
    spread = np.linalg.inv(design.T @ design) / (scale[:, None] * scale)
    spread = spread if y.ndim == 1 else spread[:, :, None]
    if kind(cov) != Kind.NUMBER:
        if cov != "unscaled":
            unsupported("`polyfit` with this `cov`")
        return coefficients, spread
    if len(x) <= order:
        raise ValueError("the number of data points must exceed order to scale the covariance")
    return coefficients, spread * (residuals / (len(x) - order))


def _powers(x: Any, count: Any) -> Any:
    """Columns of falling powers, in double precision."""
    table = np.ones((len(x), count), precisions(x.dtype)[0])
    for column in range(count - 2, -1, -1):
        prim.assign(table[:, column], table[:, column + 1] * x)
    return table
