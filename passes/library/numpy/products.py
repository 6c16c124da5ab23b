"""Sums of products over chosen axes, and other products of vectors and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    all_axes,
    kind,
    typeof,
    unrolled,
    unsupported,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    accumulator,
    common_dtype,
    other_axes,
    picked,
    product,
    unwrapped,
)
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.pointwise import conjugated
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.registry import compile_time, implements


@implements(np.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    return np.matmul(conjugated(flat(a)), flat(b))


@implements(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return a * b if a.ndim == 0 or b.ndim == 0 else unwrapped(tensordot(a, b, (-1, -1)))


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if np.ndim(x1) == 0 or np.ndim(x2) == 0:
        raise ValueError("vecdot: an operand does not have enough dimensions")
    a, b = np.moveaxis(np.asarray(x1), axis, -1), np.moveaxis(np.asarray(x2), axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: size {b.shape[-1]} is different from {a.shape[-1]}")
    dtype = common_dtype(a.dtype, b.dtype)
    return cast((cast(conjugated(a), accumulator(dtype)) * b).sum(-1, accumulator(dtype)), dtype)


@implements(*versions.if_present("matvec"))
def _matvec(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) < 2 or np.ndim(x2) < 1:
        raise ValueError("matvec: an operand does not have enough dimensions")
    return np.matmul(x1, np.asarray(x2)[..., None])[..., 0]


@implements(*versions.if_present("vecmat"))
def _vecmat(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) < 1 or np.ndim(x2) < 2:
        raise ValueError("vecmat: an operand does not have enough dimensions")
    return np.matmul(conjugated(np.asarray(x1))[..., None, :], x2)[..., 0, :]


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    given = (unrolled(-axes, 0), unrolled(axes)) if kind(axes) == Kind.NUMBER else axes
    left, right = all_axes(given[0], a.ndim), all_axes(given[1], b.ndim)
    if picked(a.shape, left) != picked(b.shape, right):
        raise ValueError("shape-mismatch for sum")
    free_a, free_b = other_axes(left, a.ndim), other_axes(right, b.ndim)
    rows, columns = picked(a.shape, free_a), picked(b.shape, free_b)
    terms = product(picked(a.shape, left))
    first = prim.transpose(a, free_a + left).reshape(product(rows), terms)
    second = prim.transpose(b, right + free_b).reshape(terms, product(columns))
    return np.matmul(first, second).reshape(rows + columns)


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.asarray(a) * np.asarray(b)
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, copy=None, ndmin=ndim), np.array(b, copy=None, ndmin=ndim)
    shape: Any = ()
    for axis in unrolled(ndim):
        shape += (a.shape[axis] * b.shape[axis],)
    return (a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]).reshape(shape)


@implements(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    u, v = np.moveaxis(np.asarray(a), axis, -1), np.moveaxis(np.asarray(b), axis, -1)
    if _is_planar(typeof(u)) or _is_planar(typeof(v)):
        unsupported("`cross` of vectors in the plane, or of a length that is not known")
    if u.shape[-1] != 3 or v.shape[-1] != 3:
        raise ValueError("incompatible dimensions for cross product")
    result = np.empty(np.broadcast_shapes(u.shape, v.shape), common_dtype(u.dtype, v.dtype))
    for own, i, j in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., own] = u[..., i] * v[..., j] - u[..., j] * v[..., i]
    return np.moveaxis(result, -1, axis)


@compile_time
def _is_planar(vectors: Any) -> bool:
    return vectors.shape[-1] == 2 or not isinstance(vectors.shape[-1], int)
