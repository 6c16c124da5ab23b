"""Sorting and partitioning. NumPy's own routines do the work, and so decide the order of ties."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import dtype_of, one_axis, typeof, unsupported
from anfjit.passes.library.numpy.common import function_and_method
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.registry import compile_time, implements, linearizes


def precedes(a: Any, b: Any) -> Any:
    """NumPy's order for sorting, in which a NaN is the largest."""
    if dtype_of(a).kind == "c":
        a_rank = 2 * np.isnan(a.real) + np.isnan(a.imag)
        b_rank = 2 * np.isnan(b.real) + np.isnan(b.imag)
        within = (a.real < b.real) | (~(a.real > b.real) & (a.imag < b.imag))
        return (a_rank < b_rank) | ((a_rank == b_rank) & within)
    return (a < b) | ((b != b) & (a == a)) if dtype_of(a).kind == "f" else a < b


@compile_time
def _is_stable(kind: Any, stable: Any) -> bool:
    np.sort(np.zeros(0), kind=kind, stable=stable)
    return bool(stable) or str(kind)[0] in "smSM"


def _along(primitive: Any, a: Any, axis: Any, option: Any) -> Any:
    if axis is None:
        return primitive(flat(a), option)
    if one_axis(axis, a.ndim) == a.ndim - 1:
        return primitive(a, option)
    return np.moveaxis(primitive(np.moveaxis(a, axis, -1), option), -1, axis)


def _values(primitive: Any, a: Any, axis: Any, option: Any) -> Any:
    """The result is laid out as `a` is."""
    a = np.asarray(a)
    found = _along(primitive, a, axis, option)
    if found.dtype == a.dtype and (axis is None or typeof(found).order == typeof(a).order):
        return found
    result = np.empty(a.size, a.dtype) if axis is None else np.empty_like(a)
    result[...] = found
    return result


def _places(primitive: Any, a: Any, axis: Any, option: Any) -> Any:
    return np.ascontiguousarray(_along(primitive, np.atleast_1d(a), axis, option))


@compile_time
def _check_ranks(dtype: np.dtype[Any], ndim: int) -> None:
    with warnings.catch_warnings(action="ignore"):
        np.partition(np.zeros(1), np.zeros((1,) * ndim, dtype))


def _ranks(kth: Any) -> Any:
    given = np.asarray(kth)
    _check_ranks(given.dtype, given.ndim)
    return flat(given).astype(np.int64)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _values(prim.sort, a, axis, _is_stable(kind, stable))


@implements(np.ndarray.sort)
def _sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = _along(prim.sort, a, one_axis(axis, a.ndim), _is_stable(kind, stable))


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    return _values(prim.partition, a, axis, _ranks(kth))


@implements(np.ndarray.partition)
def _partition_in_place(a: Any, kth: Any, axis: int = -1) -> None:
    a[...] = _along(prim.partition, a, one_axis(axis, a.ndim), _ranks(kth))


@function_and_method("argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _places(prim.argsort, a, axis, _is_stable(kind, stable))


@function_and_method("argpartition")
def _argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    return _places(prim.argpartition, a, axis, _ranks(kth))


@linearizes(prim.sort)
def _sort_rule(result: Any, operands: Any, changes: Any) -> Any:
    return np.take_along_axis(changes[0], prim.argsort(operands[0], True), -1)


@linearizes(prim.partition)
def _partition_rule(result: Any, operands: Any, changes: Any) -> Any:
    """`argpartition` may arrange the sides differently, so the elements are matched by rank."""
    ranks = prim.argsort(prim.argsort(result, True), False)
    return np.take_along_axis(_sort_rule(result, operands, changes), ranks, -1)


@implements(np.lexsort)
def _lexsort(keys: Any, axis: int = -1) -> Any:
    if len(keys) == 0:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if np.ndim(keys[0]) == 0:
        unsupported("`lexsort` of numbers")
    order = argsort(keys[0], axis, stable=True)
    for key in keys[1:]:
        if np.shape(key) != order.shape:
            raise ValueError("all keys need to be the same shape")
        arranged = np.take_along_axis(np.asarray(key), order, axis)
        order = np.take_along_axis(order, argsort(arranged, axis, stable=True), axis)
    return order


@implements(np.sort_complex)
def _sort_complex(a: Any) -> Any:
    found = sort(a)
    small = found.dtype == np.complex64 or (found.dtype.kind in "iu" and found.itemsize <= 2)
    return found.astype(np.complex64 if small else np.complex128)
