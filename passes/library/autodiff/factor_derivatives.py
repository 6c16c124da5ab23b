"""Derivatives of the factorisations that LAPACK computes.

Each is that of the function as NumPy defines it: `cholesky` and `eigh` read one triangle only.
Where none exists, as for the vectors of equal eigenvalues, a result that is used gives NaN.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import unsupported
from anfjit.passes.library.numpy import linalg, linalg_factors, linalg_fitting
from anfjit.passes.library.numpy.lapack import adjoint
from anfjit.passes.library.registry import linearizes


def _diagonal(a: Any) -> Any:
    return np.sum(np.where(np.eye(a.shape[-1], dtype=bool), a, 0), -1)


def _real(a: Any) -> Any:
    return prim.real(a) if a.dtype.kind == "c" else a


def half_lower(a: Any) -> Any:
    """The part of a Hermitian matrix that gives it when its adjoint is added."""
    return np.tril(a, -1) + np.where(np.eye(a.shape[-1], dtype=bool), 0.5 * _real(a), 0)


def hermitian(a: Any, upper: bool) -> Any:
    half = half_lower(adjoint(a) if upper else a)
    return half + adjoint(half)


def _over_gaps(numerators: Any, values: Any) -> Any:
    """Element (i, j) divided by `values[j] - values[i]`, and zero on the diagonal."""
    is_own = np.eye(values.shape[-1], dtype=bool)
    gaps = np.where(is_own, 1, values[..., None, :] - values[..., :, None])
    return prim.scale(numerators, np.where(is_own, 0, 1 / gaps))


def _undefined(like: Any, change: Any) -> Any:
    return prim.scale(np.sum(change), np.full(like.shape, np.nan))


def _regular(a: Any, is_singular: Any) -> Any:
    """With the identity in place of each singular matrix, so that LAPACK raises nothing."""
    return np.where(np.asarray(is_singular)[..., None, None], np.eye(a.shape[-1], dtype=a.dtype), a)


@linearizes(linalg.solve_one)
def _solve(x: Any, operands: Any, changes: Any) -> Any:
    a = prim.astype(operands[0], x.dtype)
    return prim.solve(a, prim.astype(changes[1] - changes[0] @ x, x.dtype))


@linearizes(linalg_factors.cholesky)
def _cholesky(factor: Any, operands: Any, changes: Any) -> Any:
    upper = operands[1]
    lower = adjoint(factor) if upper else factor
    inverse = np.linalg.inv(lower)
    change = lower @ half_lower(
        inverse @ hermitian(np.asarray(changes[0]), upper) @ adjoint(inverse)
    )
    return adjoint(change) if upper else change


def _trace_of_product(a: Any, b: Any) -> Any:
    return np.sum(prim.scale(np.swapaxes(a, -1, -2), b), (-2, -1))


@linearizes(linalg_factors.signs_and_logarithms)
def _slogdet(result: Any, operands: Any, changes: Any) -> Any:
    sign, is_singular = result[0], result[0] == 0
    ratio = _trace_of_product(np.linalg.inv(_regular(operands[0], is_singular)), changes[0])
    ratio = prim.scale(ratio, np.where(is_singular, np.nan, 1.0))
    if operands[0].dtype.kind != "c":
        return None, ratio
    return 1j * sign * prim.imag(ratio), prim.real(ratio)


@linearizes(linalg_factors.determinant)
def _determinant(result: Any, operands: Any, changes: Any) -> Any:
    return determinant_change(result, np.asarray(operands[0]), np.asarray(changes[0]))


def determinant_change(result: Any, a: Any, change: Any) -> Any:
    if np.all(result != 0) or not np.all(np.isfinite(a)):
        adjugate = np.linalg.inv(_regular(a, result == 0)) * np.asarray(result)[..., None, None]
    else:
        u, s, vh = np.linalg.svd(a)
        others = np.prod(np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]), -1)
        phase = np.asarray(linalg_factors.slogdet(u @ vh)[0])[..., None, None]
        adjugate = phase * (adjoint(vh) * others[..., None, :]) @ adjoint(u)
    return _trace_of_product(adjugate, change)


@linearizes(linalg_factors.hermitian_eigenproblem)
def _eigh(result: Any, operands: Any, changes: Any) -> Any:
    a, job, side = operands
    values, vectors = result if job == "V" else linalg_factors.hermitian_eigenproblem(a, "V", side)
    moved = hermitian(np.asarray(changes[0]), side in ("U", "u")) @ vectors
    of_values = _real(np.sum(np.swapaxes(adjoint(vectors), -1, -2) * moved, -2))
    if job != "V":
        return of_values, None
    return of_values, vectors @ _over_gaps(adjoint(vectors) @ moved, values)


@linearizes(linalg_factors.eigenproblem)
def _eig(result: Any, operands: Any, changes: Any) -> Any:
    values, rows = result if operands[1] == "V" else linalg_factors.eigenproblem(operands[0], "V")
    vectors = np.swapaxes(rows, -1, -2)
    is_defective = np.linalg.det(vectors) == 0
    inverse = np.linalg.inv(_regular(vectors, is_defective))
    inner = inverse @ changes[0] @ vectors
    inner = prim.scale(inner, np.where(np.asarray(is_defective)[..., None, None], np.nan, 1.0))
    if operands[1] != "V":
        return _diagonal(inner), None
    # LAPACK gives each vector unit length, and makes its largest element real.
    turn = vectors @ _over_gaps(inner, values)
    stretch = prim.real(np.sum(np.conjugate(vectors) * turn, -2))
    is_largest = np.arange(len(values.T))[:, None] == np.argmax(np.abs(vectors), -2)[..., None, :]
    spin = prim.imag(np.sum(np.where(is_largest, turn / vectors, 0), -2))
    return _diagonal(inner), np.swapaxes(
        turn - vectors * (stretch + 1j * spin)[..., None, :], -1, -2
    )


@linearizes(linalg_fitting.pinv)
def _pinv(inverse: Any, operands: Any, changes: Any) -> Any:
    """While the rank stays the same."""
    a, change = np.asarray(operands[0]), np.asarray(changes[0])
    if operands[2]:
        a, change = hermitian(a, False), hermitian(change, False)
    left, right = adjoint(inverse) @ inverse, inverse @ adjoint(inverse)
    below, beside = right @ adjoint(change), adjoint(change) @ left
    return below + beside - (inverse @ change + below @ a) @ inverse - inverse @ (a @ beside)


@linearizes(linalg_fitting.lstsq)
def _lstsq(result: Any, operands: Any, changes: Any) -> Any:
    a, b, rcond = np.asarray(changes[0]), np.asarray(changes[1]), operands[2]
    x = np.linalg.pinv(a, rtol=rcond) @ b
    errors = np.atleast_1d(np.sum(np.abs(b - a @ x) ** 2, 0))
    return x, errors[: len(result[1])], None, np.linalg.svdvals(a)


def _completed(known: Any, whole: Any, change: Any) -> Any:
    """The columns that only complete a basis are arbitrary."""
    return np.concatenate((known, _undefined(whole[..., known.shape[-1] :], change)), -1)


@linearizes(linalg_factors.svd)
def _svd(result: Any, operands: Any, changes: Any) -> Any:
    a, full_matrices, compute_uv, is_hermitian = operands
    change = np.asarray(changes[0])
    if is_hermitian:
        return np.sort(np.abs(np.linalg.eigvalsh(change)))[..., ::-1]
    all_u, s, all_vh = result if compute_uv else np.linalg.svd(a, False)
    u, v = all_u[..., : s.shape[-1]], adjoint(all_vh)[..., : s.shape[-1]]
    moved = change @ v
    of_values = _real(np.sum(np.swapaxes(adjoint(u), -1, -2) * moved, -2))
    if not compute_uv:
        return of_values
    inner, across, down = adjoint(u) @ moved, s[..., None, :], s[..., :, None]
    left = _over_gaps(inner * across + adjoint(inner * across), s * s)
    right = _over_gaps(down * inner + adjoint(down * inner), s * s)
    if inner.dtype.kind == "c":
        left = left + np.where(np.eye(s.shape[-1], dtype=bool), 1j * prim.imag(inner) / across, 0)
    of_u, of_v = u @ left, v @ right
    if u.shape[-2] > u.shape[-1]:
        of_u = of_u + prim.scale(moved - u @ inner, 1 / across)
    if v.shape[-2] > v.shape[-1]:
        of_v = of_v + prim.scale(adjoint(change) @ u - v @ adjoint(inner), 1 / across)
    if full_matrices:
        of_u, of_v = _completed(of_u, all_u, change), _completed(of_v, adjoint(all_vh), change)
    return of_u, of_values, adjoint(of_v)


@linearizes(linalg_factors.qr)
def _qr(result: Any, operands: Any, changes: Any) -> Any:
    a, mode = operands
    if mode == "raw":
        unsupported('a derivative of `qr` in the mode "raw"')
    change = np.asarray(changes[0])
    all_q, all_r = np.linalg.qr(a) if mode == "r" else result
    k = min(change.shape[-2:])
    q, r = all_q[..., :k], all_r[..., :k, :]
    is_singular = np.any(_diagonal(r[..., :k]) == 0, -1)
    inverse = np.linalg.inv(_regular(r[..., :k], is_singular))
    moved = change[..., :k] @ inverse
    moved = prim.scale(moved, np.where(np.asarray(is_singular)[..., None, None], np.nan, 1.0))
    inner = adjoint(q) @ moved
    below = np.tril(inner, -1)
    turn = below - adjoint(below)
    if inner.dtype.kind == "c":  # the diagonal of `r` stays real
        turn = turn + np.where(np.eye(k, dtype=bool), 1j * prim.imag(inner), 0)
    of_q, of_r = moved + q @ (turn - inner), adjoint(q) @ change - turn @ r
    if mode == "complete":
        of_q = _completed(of_q, all_q, change)
        of_r = np.concatenate((of_r, np.zeros_like(all_r[..., k:, :])), -2)
    return of_r if mode == "r" else (of_q, of_r)
