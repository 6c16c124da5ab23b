"""Polynomials, as coefficients with the highest power first, except in `np.polynomial`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from anfjit.passes.library.meta import dtype_of, unrolled, unsupported
from anfjit.passes.library.numpy.common import common_dtype, inexact, operand, unwrapped
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import implements


def _coefficients(p: Any) -> Any:
    if np.ndim(p) > 1:
        unsupported("a polynomial whose coefficients are arrays")
    return np.atleast_1d(p)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    p, x = _coefficients(p), np.asarray(x)
    if len(p) == 0:
        return np.zeros_like(x)
    value = np.zeros_like(x, common_dtype(p.dtype, x.dtype))
    for coefficient in p:
        value[...] = value * x + coefficient
    return unwrapped(value)


def _same_degree(a: Any, b: Any) -> Any:
    a, b = _coefficients(a), _coefficients(b)
    return _with_zeros(a, len(b) - len(a)), _with_zeros(b, len(a) - len(b))


def _with_zeros(p: Any, count: int) -> Any:
    return np.concatenate((np.zeros(count, p.dtype), p)) if count > 0 else p


@implements(np.polyadd)
def _polyadd(a1: Any, a2: Any) -> Any:
    return np.add(*_same_degree(a1, a2))


@implements(np.polysub)
def _polysub(a1: Any, a2: Any) -> Any:
    return np.subtract(*_same_degree(a1, a2))


def _without_leading_zeros(p: Any) -> Any:
    trimmed = np.trim_zeros(_coefficients(p), "f")
    return trimmed if len(trimmed) else np.zeros(1, trimmed.dtype)


@implements(np.polymul)
def _polymul(a1: Any, a2: Any) -> Any:
    return np.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


@implements(np.polydiv)
def _polydiv(u: Any, v: Any) -> Any:
    u, v = _coefficients(u) + 0.0, _coefficients(v) + 0.0
    rest, scale, steps = u.astype(dtype_of(u[0] + v[0])), 1.0 / v[0], len(u) - len(v) + 1
    quotient, start = np.zeros(max(steps, 1), rest.dtype), 0
    for place in range(steps):
        quotient[place] = factor = scale * rest[place]
        rest[place : place + len(v)] -= factor * v
    while start < len(rest) - 1 and np.allclose(rest[start], 0):
        start += 1
    return quotient, rest[start:]


@implements(np.roots)
def _roots(p: Any) -> Any:
    """The eigenvalues of the companion matrix."""
    if np.ndim(p) > 1:
        raise ValueError("Input must be a rank-1 array.")
    from_leading = np.trim_zeros(inexact(np.atleast_1d(p)), "f")
    p = np.trim_zeros(from_leading, "b")
    if len(p) < 2:
        return np.zeros(len(from_leading) - len(p))
    companion = np.eye(len(p) - 1, k=-1, dtype=p.dtype)
    companion[0] = -p[1:] / p[0]
    roots = np.pad(np.linalg.eigvals(companion), (0, len(from_leading) - len(p)))
    # Only some releases' `eigvals` have made them real already.
    if roots.dtype.kind == "c" and p.dtype.kind != "c" and (roots.imag == 0).all():
        return roots.real.copy()
    return roots


@implements(np.poly)
def _poly(seq_of_zeros: Any) -> Any:
    zeros = np.atleast_1d(seq_of_zeros)
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] != 0:
        return _with_roots(np.linalg.eigvals(zeros))
    if zeros.ndim != 1:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    zeros = zeros.astype(float) if zeros.dtype == np.float16 else zeros
    return _with_roots(inexact(zeros)) if len(zeros) else 1.0


def _with_roots(zeros: Any) -> Any:
    p = np.zeros(len(zeros) + 1, zeros.dtype)
    p[0] = 1
    for degree in range(len(zeros)):
        p[1 : degree + 2] -= zeros[degree] * p[: degree + 1]
    if p.dtype.kind == "c" and (np.sort(zeros) == np.sort(zeros.conj())).all():
        return p.real.copy()
    return p


@implements(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = _coefficients(p)
    for _ in unrolled(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def _polyint(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p = _coefficients(p)
    for _ in unrolled(m):
        p = np.append(p / np.arange(len(p), 0, -1), 0.0)
    return p


@implements(np.vander)
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    result = np.ones((len(x), len(x) if N is None else as_index(N)), common_dtype(x.dtype, int))
    powers = result if increasing else result[:, ::-1]
    for degree in range(1, result.shape[1]):
        powers[:, degree] = powers[:, degree - 1] * x
    return result


@implements(polynomial.polyval)
def _power_series(x: Any, c: Any) -> Any:
    x, c = operand(x), inexact(_coefficients(c))
    value = c[-1] + x * 0
    for coefficient in c[-2::-1]:
        value = coefficient + value * x
    return value


@implements(chebyshev.chebval)
def _chebyshev_series(x: Any, c: Any) -> Any:
    """Clenshaw's recurrence."""
    x, c = operand(x), inexact(_coefficients(c))
    if len(c) < 2:
        return c[0] + c.dtype.type(0) * x
    dtype = dtype_of(c[0] * x)
    low, high = np.full_like(x, c[-2], dtype), np.full_like(x, c[-1], dtype)
    for degree in range(len(c) - 3, -1, -1):
        low, high = np.asarray(c[degree] - high), np.asarray(low + high * (2 * x))
    return low + high * x
