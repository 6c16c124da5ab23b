"""Primitives that order the last axis by NumPy's own routines. Their results are in C order."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from anfjit.ir.abi import sorts
from anfjit.ir.errors import CompileError
from anfjit.ir.prim.views import array_operand
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import INT, Abstract, Array, native
from anfjit.ir.types.values import known_value

__all__ = ["argpartition", "argsort", "partition", "sort"]


def _ordered(gives_places: bool, x: Abstract) -> Array:
    array = array_operand(x)
    if array.ndim == 0:
        raise CompileError("cannot order an array without dimensions")
    return Array.fresh(INT.dtype if gives_places else native(array.dtype), array.shape)


def _infer_sort(gives_places: bool, x: Abstract, stable: Abstract) -> Abstract:
    dtype = array_operand(x).dtype
    if sorts.routine(sorts.symbol(dtype.name, gives_places, bool(known_value(stable)))) is None:
        raise CompileError(f"cannot compile a sort of {dtype}: NumPy's routine was not found")
    return _ordered(gives_places, x)


def _infer_partition(gives_places: bool, x: Abstract, kth: Abstract) -> Abstract:
    ranks = array_operand(kth)
    if ranks.ndim != 1 or ranks.dtype != INT.dtype:
        raise CompileError(f"cannot partition at {ranks}")
    return _ordered(gives_places, x)


def _plain(x: Any) -> Any:
    return np.asarray(x, native(x.dtype), order="C")


_ordering = functools.partial(Primitive, reads=True, needs_address=True, takes_any_storage=True)

# sort(array, stable), argsort(array, stable)
sort = _ordering(
    "sort", functools.partial(_infer_sort, False), lambda x, s: np.sort(_plain(x), stable=s)
)
argsort = _ordering(
    "argsort", functools.partial(_infer_sort, True), lambda x, s: np.argsort(_plain(x), stable=s)
)
# partition(array, kth), argpartition(array, kth): `kth` is a vector of int64.
partition = _ordering(
    "partition",
    functools.partial(_infer_partition, False),
    lambda x, kth: np.partition(_plain(x), kth),
    raises=True,
)
argpartition = _ordering(
    "argpartition",
    functools.partial(_infer_partition, True),
    lambda x, kth: np.argpartition(_plain(x), kth),
    raises=True,
)
