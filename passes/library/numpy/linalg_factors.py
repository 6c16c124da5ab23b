"""Matrix factorisations, by the LAPACK routines that NumPy uses, so that the signs agree."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SlogdetResult, SVDResult

from anfjit.ir import prim
from anfjit.ir.abi import libraries
from anfjit.ir.prim.foreign import lapack_symbol
from anfjit.passes.library.meta import unsupported
from anfjit.passes.library.numpy.common import flag
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.lapack import (
    by_columns,
    integers,
    lower_triangle,
    matrices,
    precisions,
    real_dtype,
    rounded,
    routine,
    scratch,
    square,
    stacked,
    with_workspace,
)
from anfjit.passes.library.registry import compile_time, implements


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    a = square(a)
    working, result = precisions(a.dtype)
    factors, n = by_columns(a, working), a.shape[-1]
    side = "U" if flag(upper) else "L"
    for factor in stacked(factors):
        if prim.lapack((side, n, factor, max(n, 1)), routine(working, "potrf")) != 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
    kept = lower_triangle(a) if flag(upper) else lower_triangle(a).T
    return by_columns(np.where(kept, factors, 0), result)


def signs_and_logarithms(a: Any, working: Any) -> Any:
    factors, n = stacked(by_columns(a, working)), a.shape[-1]
    signs, logarithms = np.empty(a.shape[:-2], working), np.empty(a.shape[:-2])
    each_sign, each_logarithm, pivots = stacked(signs, 0), stacked(logarithms, 0), integers(n)
    for item in range(len(factors)):
        sign, logarithm = working.type(0), np.float64(-np.inf)
        if prim.lapack((n, n, factors[item], max(n, 1), pivots), routine(working, "getrf")) == 0:
            sign, logarithm = working.type(1), np.float64(0)
            for row in range(n):
                pivot = factors[item, row, row]
                if working.kind == "c":
                    sign = sign * (pivot / abs(pivot))
                elif pivot < 0:
                    sign = -sign
                if pivots[row] != row + 1:
                    sign = -sign
                logarithm += np.log(abs(pivot))
        each_sign[item], each_logarithm[item] = sign, logarithm
    return (signs[()], logarithms[()]) if a.ndim == 2 else (signs, logarithms)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    a = square(a)
    working, result = precisions(a.dtype)
    sign, logarithm = signs_and_logarithms(a, working)
    return SlogdetResult(prim.astype(sign, result), prim.astype(logarithm, real_dtype(result)))


@implements(np.linalg.det)
def determinant(a: Any) -> Any:
    a = square(a)
    working, result = precisions(a.dtype)
    sign, logarithm = signs_and_logarithms(a, working)
    return prim.astype(sign * np.exp(logarithm), result)


@compile_time
def _side(uplo: str) -> str:
    if uplo.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return uplo.upper()


def hermitian_eigenproblem(a: Any, job: str, uplo: str) -> Any:
    side, a = _side(uplo), square(a)
    working, result = precisions(a.dtype)
    vectors, values, n = by_columns(a, working), np.empty(a.shape[:-1]), a.shape[-1]
    each_matrix, each_values = stacked(vectors), stacked(values, 1)
    reals, whole = 1 + 5 * n + (2 * n * n if job == "V" else 0), 3 + 5 * n
    room: Any = (np.empty(reals), reals) if working.kind == "c" else ()
    room += (integers(whole), whole)
    for item in range(len(each_matrix)):
        problem = job, side, n, each_matrix[item], max(n, 1), each_values[item]
        if with_workspace(routine(working, "syevd", "heevd"), working, problem, room) != 0:
            raise np.linalg.LinAlgError("Eigenvalues did not converge")
    vectors = by_columns(vectors, result) if job == "V" else cast(vectors, result)
    return rounded(values, real_dtype(result)), vectors


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    values, vectors = hermitian_eigenproblem(a, "V", UPLO)
    return EighResult(values, vectors)


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return hermitian_eigenproblem(a, "N", UPLO)[0]


@compile_time
def _numpys_own(name: str, is_needed: bool) -> str:
    """The order of eigenvalues and the signs of eigenvectors turn on the last bit of rounding, so
    only NumPy's own copy of LAPACK gives NumPy's. A build without any LAPACK hides its stand-in."""
    own = name + libraries.NUMPY_OWN
    return own if is_needed or libraries.routine(lapack_symbol(own)) is not None else name


def eigenproblem(a: Any, job: str) -> Any:
    """The eigenvalues, and the eigenvectors as rows, both complex."""
    if not np.all(np.isfinite(a)):
        raise np.linalg.LinAlgError("Array must not contain infs or NaNs")
    working, n = precisions(a.dtype)[0], a.shape[-1]
    values, vectors = np.empty(a.shape[:-1], complex), np.zeros(a.shape, complex)
    each_matrix, each_values = stacked(by_columns(a, working)), stacked(values, 1)
    first, second, found = np.empty(n, working), np.empty(n), np.zeros((n, n), working)
    parts = (first,) if working.kind == "c" else (first, second)
    name = _numpys_own(routine(working, "geev"), job == "V")
    for item in range(len(each_matrix)):
        problem = ("N", job, n, each_matrix[item], max(n, 1)) + parts + (found, 1, found, max(n, 1))
        if with_workspace(name, working, problem, scratch(working, 2 * n)) != 0:
            raise np.linalg.LinAlgError("Eigenvalues did not converge")
        for k in range(n):
            each_values[item, k] = first[k] if working.kind == "c" else complex(first[k], second[k])
        if job == "V":
            _unpack_vectors(stacked(vectors)[item], found, second)
    return values, vectors


def _unpack_vectors(target: Any, found: Any, imaginary: Any) -> None:
    """The real routine gives a conjugate pair as its real part and then its imaginary part."""
    for k in range(len(found)):
        for i in range(len(found)):
            if found.dtype.kind == "c" or imaginary[k] == 0:
                target[k, i] = found[k, i]
            elif imaginary[k] > 0:
                target[k, i] = complex(found[k, i], found[k + 1, i])
            else:
                target[k, i] = complex(found[k - 1, i], -found[k, i])


@compile_time
def _eigen_dtypes(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """What the installed NumPy gives for real eigenvalues, and for others."""
    real = np.linalg.eigvals(np.ones((1, 1), dtype)).dtype
    return real, np.result_type(real, 1j)


@implements(np.linalg.eig)
def _eig(a: Any) -> Any:
    a = square(a)
    (values, vectors), (real, general) = eigenproblem(a, "V"), _eigen_dtypes(a.dtype)
    if real != general and np.all(prim.imag(values) == 0):
        return EigResult(rounded(prim.real(values), real), by_columns(prim.real(vectors), real))
    return EigResult(rounded(values, general), by_columns(vectors, general))


@implements(np.linalg.eigvals)
def _eigvals(a: Any) -> Any:
    a = square(a)
    values, (real, general) = eigenproblem(a, "N")[0], _eigen_dtypes(a.dtype)
    if real != general and np.all(prim.imag(values) == 0):
        return rounded(prim.real(values), real)
    return rounded(values, general)


def _shorter(a: Any) -> Any:
    return min(a.shape[-2], a.shape[-1])


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: Any = False) -> Any:
    a = matrices(a)
    if flag(hermitian):
        if flag(compute_uv):
            unsupported("`svd` with both `hermitian` and `compute_uv`")
        return np.sort(np.abs(_eigvalsh(a)))[..., ::-1]
    working, result = precisions(a.dtype)
    batch, m, n, k = a.shape[:-2], a.shape[-2], a.shape[-1], _shorter(a)
    job = "N" if not flag(compute_uv) else "A" if flag(full_matrices) else "S"
    left, right = (m, n) if job == "A" else (k, k) if job == "S" else (0, 0)
    u, vh = np.empty(batch + (left, m), working), np.empty(batch + (n, right), working)
    values, each_matrix = np.empty(batch + (k,)), stacked(by_columns(a, working))
    reals = 7 * k if job == "N" else k * (5 * k + 7 + 2 * max(m, n))
    room = scratch(working, reals) + (integers(8 * k),)
    if k == 0:  # LAPACK would leave the bases unset
        u[...], vh[...] = np.eye(left, m), np.eye(n, right)
    for item in range(len(each_matrix) if k else 0):
        problem = job, m, n, each_matrix[item], m, stacked(values, 1)[item]
        bases = stacked(u)[item], m, stacked(vh)[item], max(right, 1)
        if with_workspace(routine(working, "gesdd"), working, problem + bases, room) != 0:
            raise np.linalg.LinAlgError("SVD did not converge")
    singular = rounded(values, real_dtype(result))
    if job == "N":
        return singular
    return SVDResult(by_columns(u, result), singular, by_columns(vh, result))


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


@compile_time
def _qr_mode(mode: str) -> str:
    if mode not in ("reduced", "complete", "r", "raw", "full", "f", "economic", "e"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    return mode


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    mode, a = _qr_mode(mode), matrices(a)
    if mode not in ("reduced", "complete", "r", "raw"):
        unsupported("`qr` in a deprecated mode")
    working, result = precisions(a.dtype)
    batch, m, n, k = a.shape[:-2], a.shape[-2], a.shape[-1], _shorter(a)
    packed, scales = by_columns(a, working), np.empty(batch + (k,), working)
    each_matrix, each_scales = stacked(packed), stacked(scales, 1)
    for item in range(len(each_matrix) if k else 0):
        problem = m, n, each_matrix[item], m, each_scales[item]
        with_workspace(routine(working, "geqrf"), working, problem)
    if mode == "raw":
        return np.swapaxes(by_columns(packed, result), -1, -2), rounded(scales, result)
    width = m if mode == "complete" else k
    r = by_columns(np.where(lower_triangle(packed), packed, 0)[..., :width], result)
    if mode == "r":
        return r
    q = np.zeros(batch + (width, m), working)
    q[..., :k, :] = packed[..., :k, :]
    for item in range(len(each_matrix) if width else 0):
        reflectors = m, width, k, stacked(q)[item], m, each_scales[item]
        with_workspace(routine(working, "orgqr", "ungqr"), working, reflectors)
    return QRResult(by_columns(q, result), r)
