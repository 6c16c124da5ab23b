"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.passes.library.arrays.common import common_dtype, unwrapped
from anfjit.passes.library.language.containers import as_index
from anfjit.passes.library.meta import unrolled, unsupported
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
    return np.pad(a, (max(len(b) - len(a), 0), 0)), np.pad(b, (max(len(a) - len(b), 0), 0))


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
