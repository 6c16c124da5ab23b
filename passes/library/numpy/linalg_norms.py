"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import all_axes, kind, with_new_axes
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.lapack import (
    by_columns,
    integers,
    matrices,
    precisions,
    real_dtype,
    routine,
    square,
    stacked,
)
from anfjit.passes.library.numpy.linalg_factors import svdvals
from anfjit.passes.library.numpy.reductions import squared_magnitude
from anfjit.passes.library.registry import compile_time, implements


def _inexact(x: Any) -> Any:
    x = np.asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(float)


def _euclidean(x: Any, axis: Any, keepdims: bool) -> Any:
    return np.sqrt(np.sum(squared_magnitude(x), axis, keepdims=keepdims))


def _largest(x: Any, axis: Any, keepdims: bool = False) -> Any:
    """The largest of some magnitudes, or 0 if there are none."""
    if versions.norm_takes_empty() and x.size == 0:
        return np.sum(x, axis, keepdims=keepdims)
    return np.max(x, axis, keepdims=keepdims)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _inexact(x)
    if ord is None and axis is None:
        return _euclidean(x, None, keepdims)
    axes = all_axes(axis, x.ndim)
    if len(axes) == 1:
        return _of_vectors(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = _of_matrices(np.moveaxis(x, axes, (-2, -1)), _matrix_order(ord))
    return np.asarray(result)[with_new_axes(axes, x.ndim)] if keepdims else result


def _of_vectors(x: Any, order: Any, axes: Any, keepdims: bool) -> Any:
    if order is None:
        return _euclidean(x, axes, keepdims)
    if kind(order) != Kind.NUMBER:
        raise ValueError("Invalid norm order for vectors")
    if order == 2:
        return _euclidean(x, axes, keepdims)
    sizes = np.abs(x)
    if order == 1:
        return np.sum(sizes, axes, keepdims=keepdims)
    if order == 0:
        return np.sum(x != 0, axes, sizes.dtype, keepdims=keepdims)
    if order == np.inf:
        return _largest(sizes, axes, keepdims)
    if order == -np.inf:
        return np.min(sizes, axes, keepdims=keepdims)
    power = sizes.dtype.type(order)
    return np.sum(sizes**power, axes, keepdims=keepdims) ** (1 / power)


@compile_time
def _matrix_order(order: Any) -> Any:
    if order not in (None, "f", "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    return "fro" if order in (None, "f") else order


def _of_matrices(x: Any, order: Any) -> Any:
    if kind(order) != Kind.NUMBER:
        return _euclidean(x, (-2, -1), False) if order == "fro" else np.sum(svdvals(x), -1)
    if order == 2 or order == -2:
        sizes = svdvals(x)
    else:
        sizes = np.sum(np.abs(x), -2 if order == 1 or order == -1 else -1)
    return _largest(sizes, -1) if order > 0 else np.min(sizes, -1)


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = _inexact(x)
    return _of_vectors(x, ord, all_axes(axis, x.ndim), keepdims)


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@compile_time
def _is_spectral(order: Any) -> bool:
    return order in (None, 2, -2)


@implements(np.linalg.cond)
def _cond(x: Any, p: Any = None) -> Any:
    x = matrices(x)
    if x.shape[-2] * x.shape[-1] == 0:
        raise np.linalg.LinAlgError("cond is not defined on empty arrays")
    if _is_spectral(p):
        values = svdvals(x)
        top, bottom = values[..., 0], values[..., -1]
        ratio = bottom / top if p is not None and p == -2 else top / bottom
    else:
        size, inverse = norm(square(x), p, (-2, -1)), _inverse_or_nan(x)
        if isinstance(p, str) and p == "nuc" and versions.cond_takes_singular():
            is_lost = ~np.isfinite(inverse)  # which would stop the SVD
            size = np.where(is_lost.any((-2, -1)), np.nan, size)
            inverse = np.where(is_lost, 0, inverse)
        dtype = precisions(x.dtype)[1]
        product = size * norm(inverse, p, (-2, -1))
        ratio = prim.astype(product, real_dtype(dtype) if versions.cond_is_real() else dtype)
    is_singular = (ratio != ratio) & ~np.any(x != x, (-2, -1))
    result = np.where(is_singular, np.inf, ratio)
    return result[()] if x.ndim == 2 else result


def _inverse_or_nan(a: Any) -> Any:
    working, n = precisions(a.dtype)[0], a.shape[-1]
    inverses, factors = np.empty(a.shape, working), stacked(by_columns(a, working))
    inverses[...] = np.eye(n)
    for item in range(len(factors)):
        inverse = stacked(inverses)[item]
        system = n, n, factors[item], n, integers(n), inverse, n
        if prim.lapack(system, routine(working, "gesv")) != 0:
            inverse[...] = np.nan
    return np.swapaxes(inverses, -1, -2)
