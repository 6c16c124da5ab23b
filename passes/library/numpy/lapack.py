"""What callers of LAPACK share: its precision, its column-major matrices and its workspaces."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.registry import compile_time


@compile_time
def precisions(*given: np.dtype[Any]) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The working dtype and the result's. NumPy works in double precision, and rounds."""
    if np.float16 in given:
        raise TypeError("array type float16 is unsupported in linalg")
    result = np.result_type(*(dtype if dtype.kind in "fc" else float for dtype in given))
    return np.result_type(result, np.float64), result


@compile_time
def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(dtype).dtype


@compile_time
def epsilon(dtype: np.dtype[Any]) -> Any:
    return np.finfo(dtype).eps


@compile_time
def routine(dtype: np.dtype[Any], real: str, hermitian: str | None = None) -> str:
    return f"z{hermitian or real}" if dtype.kind == "c" else f"d{real}"


def matrices(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError("Array must be at least two-dimensional")
    return a


def square(a: Any) -> Any:
    a = matrices(a)
    if a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


def rounded(x: Any, dtype: Any) -> Any:
    """A new array in C order."""
    result = np.empty(x.shape, dtype)
    prim.assign(result, x)
    return result


def by_columns(a: Any, dtype: Any) -> Any:
    """A copy with each matrix transposed, which is into LAPACK's layout or back out of it."""
    return rounded(np.swapaxes(a, -1, -2), dtype)


def stacked(x: Any, ndim: int = 2) -> Any:
    """A view of a dense array as a sequence of items that have `ndim` dimensions."""
    count = 1
    for extent in x.shape[: x.ndim - ndim]:
        count = count * extent
    return x[None] if x.ndim == ndim else x.reshape((count,) + x.shape[x.ndim - ndim :])


def with_workspace(name: str, dtype: Any, before: Any, after: Any = ()) -> Any:
    """Ask a routine how much room it would like, and run it with that. Returns its `info`."""
    wanted = np.zeros(1, dtype)
    prim.lapack(before + (wanted, -1) + after, name)
    room = max(int(abs(wanted[0])), 1)
    return prim.lapack(before + (np.empty(room, dtype), room) + after, name)


def scratch(dtype: Any, reals: Any) -> Any:
    """The real workspace that only the complex routines take."""
    return (np.empty(reals + 1),) if dtype.kind == "c" else ()


def integers(count: Any) -> Any:
    return np.empty(count + 1, np.int32)


def lower_triangle(a: Any) -> Any:
    """Where each matrix is on or below its diagonal."""
    return np.arange(a.shape[-2])[:, None] >= np.arange(a.shape[-1])


def adjoint(a: Any) -> Any:
    transposed = np.swapaxes(a, -1, -2)
    return np.conjugate(transposed) if a.dtype.kind == "c" else transposed
