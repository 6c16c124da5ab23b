"""Elementwise operators that NumPy lacks or defines otherwise, and products."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import is_constant, typeof
from anfjit.passes.library.nn.operands import like, one_of
from anfjit.passes.library.numpy.common import product
from anfjit.passes.library.registry import compile_time


def identity(x: Any) -> Any:
    return x


def cast(x: Any, to: Any) -> Any:
    return x if x.dtype == to else prim.astype(x, to)


def bit_cast(x: Any, to: Any) -> Any:
    return np.array(x, order="C").view(to)


def dtype_of(x: Any) -> Any:
    return x.dtype


def divide(a: Any, b: Any) -> Any:
    """A quotient of integers is rounded towards zero."""
    if a.dtype.kind in "fc":
        return a / b
    return a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b


def reciprocal(x: Any) -> Any:
    return like(1, x) / x


def inverse_root(x: Any) -> Any:
    return 1 / np.sqrt(x)


def modulo(a: Any, b: Any, fmod: int = 0) -> Any:
    return np.fmod(a, b) if fmod else a % b


def power(x: Any, y: Any) -> Any:
    """The result has the dtype of the base."""
    if x.dtype.kind == "f":
        if _holds_all(x.dtype, y.dtype) or (is_constant(y) and _holds(x.dtype, y)):
            return x ** cast(y, x.dtype)
        exponent = cast(y, np.dtype(np.float64))
        result = cast(cast(x, exponent.dtype) ** exponent, x.dtype)
        if y.dtype.kind == "f" or y.dtype.itemsize < 8:
            return result
        # From 2**53 on all floats are even, so an odd exponent has lost the sign.
        is_lost = np.signbit(x) & (y % 2 == 1) & (np.absolute(exponent) >= 2.0**53)
        return np.where(is_lost, -result, result)[()]
    if y.dtype.kind == "f":
        return cast(cast(x, np.dtype(np.float64)) ** y, x.dtype)
    wide = x.dtype if _holds_all(x.dtype, y.dtype) else np.dtype(np.uint64)
    whole = cast(cast(x, wide) ** cast(np.absolute(y), wide), x.dtype)
    return np.where((y < 0) & (np.absolute(x) != 1), like(0, x), whole)[()]


@compile_time
def _holds_all(dtype: np.dtype[Any], other: np.dtype[Any]) -> bool:
    """NumPy calls it safe to turn an int64 into a float64, which rounds."""
    return dtype == other or (np.can_cast(other, dtype) and other.itemsize < dtype.itemsize)


@compile_time
def _holds(dtype: np.dtype[Any], value: Any) -> bool:
    with np.errstate(over="ignore"):
        return np.asarray(value).astype(dtype).tolist() == np.asarray(value).tolist()


def bit_shift(x: Any, y: Any, direction: str) -> Any:
    return x << y if one_of("direction", direction, "LEFT", "RIGHT") == "LEFT" else x >> y


def is_infinite(x: Any, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return ((x == np.inf) & bool(detect_positive)) | ((x == -np.inf) & bool(detect_negative))


def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else np.maximum(x, like(min, x))
    return x if max is None else np.minimum(x, like(max, x))


def maximum(first: Any, *others: Any) -> Any:
    for other in others:
        first = np.maximum(first, other)
    return first


def minimum(first: Any, *others: Any) -> Any:
    for other in others:
        first = np.minimum(first, other)
    return first


def total(first: Any, *others: Any) -> Any:
    for other in others:
        first = first + other
    return first


def mean(*terms: Any) -> Any:
    return total(*terms) / len(terms)


def matmul(a: Any, b: Any) -> Any:
    """A stack of matrices times one matrix is a single, taller product."""
    if a.ndim > 2 and b.ndim == 2 and typeof(a).c_contiguous:
        rows = prim.reshape(a, product(a.shape[:-1]), a.shape[-1]) @ b
        return prim.reshape(rows, *a.shape[:-1], b.shape[1])
    return a @ b


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    result = matmul(a.mT if transA and a.ndim > 1 else a, b.T if transB else b)
    result = result if alpha == 1 else result * alpha
    if c is not None and not (is_constant(beta) and beta == 0):
        result = result + (c if beta == 1 else c * beta)
    return cast(result, a.dtype)


def grouped_matmul(x: Any, weights: Any, groups: Any, bias: Any = None, transB: int = 0) -> Any:
    if np.any(groups < 0):
        raise IndexError("a group's index is negative")
    result = np.zeros(groups.shape + (weights.shape[1 if transB else 2],), x.dtype)
    for group in range(len(weights)):
        rows, slots = np.nonzero(groups == group)
        result[rows, slots] = x[rows] @ (weights[group].T if transB else weights[group])
    if np.any(groups >= len(weights)):
        raise IndexError("a group's index is out of range")
    return result if bias is None else result + bias[groups]


def einsum(equation: str, *operands: Any) -> Any:
    return cast(np.einsum(equation, *operands), operands[0].dtype)


def determinant(x: Any) -> Any:
    return np.linalg.det(x)
