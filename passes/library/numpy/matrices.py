"""Diagonals and triangles of matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import as_dtype, kind
from anfjit.passes.library.numpy.common import function_and_method
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.selection import live_values, put_cycling
from anfjit.passes.library.numpy.strided import diagonal_view
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import implements


@implements(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    if np.ndim(v) not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return np.diagonal(v, k) if np.ndim(v) == 2 else _diagflat(v, k)


@implements(np.diagflat)
def _diagflat(v: Any, k: Any = 0) -> Any:
    values, offset = flat(v), as_index(k)
    result = np.zeros((len(values) + abs(offset),) * 2, values.dtype)
    diagonal_view(result, offset, 0, 1, True)[:] = values
    return result


@function_and_method("trace")
def _trace(
    a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def _check_cube(a: Any) -> None:
    if a.ndim < 2 or a.shape != (a.shape[0],) * a.ndim:
        raise ValueError("the array must have two or more dimensions, all of one length")


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim == 2:
        line = diagonal_view(a, 0, 0, 1, True)
    else:
        _check_cube(a)
        line = prim.restride(a, a.dtype, True, 0, len(a), sum(a.strides))
    if kind(val) == Kind.NUMBER:
        line[:] = val
    else:
        put_cycling(line, prim.iota(len(line)), live_values(line, val))


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = np.arange(as_index(N)), np.arange(as_index(N if M is None else M))
    return prim.astype(rows[:, None] + as_index(k) >= columns, as_dtype(dtype))


def _lower_part(m: Any, k: Any) -> Any:
    if m.ndim == 0:
        raise TypeError("a triangle needs an array of at least one dimension")
    return tri(m.shape[-2:][0], m.shape[-1], k, bool)


@implements(np.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(_lower_part(m, k), m, m.dtype.type(0))


@implements(np.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(_lower_part(m, k - 1), m.dtype.type(0), m)


@implements(np.tril_indices)
def _tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(tri(n, m, k, bool))


@implements(np.triu_indices)
def _triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~tri(n, m, k - 1, bool))


def _matrix_shape(a: Any) -> Any:
    if a.ndim != 2:
        raise ValueError("input array must be 2-d")
    return a.shape


@implements(np.tril_indices_from)
def _tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return _tril_indices(rows, k, columns)


@implements(np.triu_indices_from)
def _triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return _triu_indices(rows, k, columns)


@implements(np.diag_indices)
def _diag_indices(n: Any, ndim: int = 2) -> Any:
    return (np.arange(n),) * ndim


@implements(np.diag_indices_from)
def _diag_indices_from(arr: Any) -> Any:
    _check_cube(arr)
    return _diag_indices(len(arr), arr.ndim)
