"""The methods of ufuncs: `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    S,
    all_axes,
    along,
    as_dtype,
    kind,
    one_axis,
    typeof,
    unsupported,
    with_new_axes,
)
from anfjit.passes.library.numpy import indexing, versions
from anfjit.passes.library.numpy.common import (
    check_cast,
    deliver,
    each,
    other_axes,
    picked,
    product,
    reduced_shape,
    replaced,
    unwrapped,
)
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.selection import as_indices
from anfjit.passes.library.numpy.ufuncs import PRIMITIVES
from anfjit.passes.library.registry import compile_time, implements, macro


@compile_time
def _primitive_of(ufunc: np.ufunc) -> Elementwise:
    if ufunc not in PRIMITIVES:
        raise CompileError(f"cannot compile the methods of the ufunc `{ufunc.__name__}`")
    return PRIMITIVES[ufunc]


@compile_time
def _accumulator(ufunc: np.ufunc, source: np.dtype[Any], wanted: Any, count: int) -> np.dtype[Any]:
    """NumPy widens small integers in sums and products, and refuses some ufuncs several axes."""
    found = ufunc.reduce(np.ones((1,) * (count + 1), source), tuple(range(count)), wanted)
    return found.dtype


@compile_time
def _neutral(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Any:
    """The identity that the kernels start from. None if the operation must be a plain loop."""
    identity = _primitive_of(ufunc).identity
    if identity is None or (dtype.kind == "c" and ufunc in (np.maximum, np.minimum)):
        return None
    return np.array(identity(dtype)).astype(dtype)[()]


@implements(np.ufunc.reduce)
def reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    array = np.asarray(array)
    axes = () if array.ndim == 0 and axis in (0, -1) else all_axes(axis, array.ndim)
    terms = cast(array, _accumulator(ufunc, array.dtype, dtype, len(axes)))
    neutral = _neutral(ufunc, terms.dtype)
    start = None if initial is None else prim.as_element(unwrapped(initial), terms.dtype)
    if where is not True:
        if start is None and ufunc.identity is None:
            raise ValueError("a reduction without an identity needs `initial` to use `where`")
        if neutral is None:
            unsupported("`where` in a reduction with this ufunc")
        mask = np.asarray(where)
        check_cast(mask.dtype, as_dtype(bool), "safe")
        if mask.shape != terms.shape:
            np.broadcast_to(mask, terms.shape)
        terms = np.where(mask, terms, neutral)
    if ufunc in (np.fmax, np.fmin) and terms.dtype.kind == "f" and terms.size:
        result = _extreme_number(ufunc is np.fmax, terms, axes)
        result = result if start is None else ufunc(start, result)
    elif neutral is None:
        result = _fold(ufunc, terms, axes, ufunc.identity if start is None else start)
    elif start is None:
        result = prim.reduce(_primitive_of(ufunc), terms, axes)
    elif ufunc.identity is None and terms.size == 0:
        result = unwrapped(np.full(reduced_shape(terms, axes, False), start))
    else:
        result = ufunc(start, prim.reduce(_primitive_of(ufunc), terms, axes))
    if keepdims and array.ndim:
        result = np.asarray(result)[with_new_axes(axes, array.ndim)]
    return deliver(result, out)


def _extreme_number(is_largest: bool, terms: Any, axes: Any) -> Any:
    """It is a NaN only where all the terms are."""
    operation, worst = (prim.maximum, -np.inf) if is_largest else (prim.minimum, np.inf)
    best = prim.reduce(operation, prim.where(terms == terms, terms, worst), axes)
    return prim.where(prim.reduce(prim.logical_or, terms == terms, axes), best, np.nan)


def _fold(ufunc: Any, terms: Any, axes: Any, start: Any) -> Any:
    """A reduction strictly in order."""
    if terms.dtype == np.float16 and ufunc in (np.subtract, np.divide):
        unsupported("this reduction of float16, in which the layout decides when NumPy rounds")
    kept = other_axes(axes, terms.ndim)
    count = product(picked(terms.shape, axes))
    rows = prim.transpose(terms, axes + kept)
    rows = rows if len(axes) == 1 else rows.reshape((count,) + picked(terms.shape, kept))
    if start is None and count == 0:
        raise ValueError("zero-size array to a reduction which has no identity")
    result = np.empty_like(terms.any(axes), terms.dtype)
    result[...] = rows[0] if start is None else start
    if len(kept) == len(axes) == 1 and typeof(terms).order[-1] == axes[0]:
        for line in range(len(result)):  # each is read in order
            total = result[line]
            for row in range(int(start is None), count):
                total = cast(ufunc(total, rows[row, line]), terms.dtype)
            result[line] = total
        return result
    for row in range(int(start is None), count):
        result[...] = ufunc(result, rows[row])
    return unwrapped(result)


@implements(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
    array = np.asarray(array)
    if array.ndim == 0:
        raise TypeError("cannot accumulate on a scalar")
    axis, terms = (
        one_axis(axis, array.ndim),
        cast(array, _accumulator(ufunc, array.dtype, dtype, 1)),
    )
    if _neutral(ufunc, terms.dtype) is not None:
        return deliver(prim.scan(_primitive_of(ufunc), terms, axis), out)
    result = np.copy(terms)
    rows = np.moveaxis(result, axis, 0)
    for row in range(1, len(rows)):
        rows[row] = ufunc(rows[row - 1], rows[row])
    return deliver(result, out)


@implements(np.ufunc.reduceat)
def _reduceat(
    ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    array, starts = np.asarray(array), as_indices(indices)
    if starts.ndim != 1:
        raise ValueError("reduceat needs a vector of indices")
    axis, dtype = one_axis(axis, array.ndim), _accumulator(ufunc, array.dtype, dtype, 1)
    if ((starts < 0) | (starts >= array.shape[axis])).any():
        raise IndexError("an index is out of bounds in reduceat")
    result = np.empty(replaced(array.shape, axis, len(starts)), dtype)
    for place in range(len(starts)):
        start = int(starts[place])
        stop = int(starts[place + 1]) if place + 1 < len(starts) else array.shape[axis]
        run = array[along(axis) + (slice(start, max(stop, start + 1)),)]
        single = cast(run[along(axis) + (0,)], dtype)
        result[along(axis) + (place,)] = (
            reduce(ufunc, run, axis, dtype) if stop > start + 1 else single
        )
    return deliver(result, out)


@implements(np.ufunc.outer)
def _outer(ufunc: Any, a: Any, b: Any, /, *, out: Any = None, dtype: Any = None) -> Any:
    b = np.asarray(b)
    return ufunc(np.asarray(a)[(...,) + (None,) * b.ndim], b, out=out, dtype=dtype)


@macro()
def _update_at(s: S, target: Node, key: Node, ufunc: Node, operands: Node) -> Node:
    return indexing.update_at(s, target, key, ufunc, operands)


@compile_time
def _as_weak_operand(ufunc: np.ufunc, dtype: np.dtype[Any], cls: type) -> np.dtype[Any]:
    return ufunc.resolve_dtypes((dtype, cls, None))[1]


@implements(np.ufunc.at)
def _at(ufunc: Any, a: Any, indices: Any, /, *b: Any) -> None:
    if kind(a) != Kind.ARRAY:
        raise TypeError("first operand must be array")
    if len(b) != ufunc.nin - 1:
        raise ValueError("`at` needs a second operand exactly if the ufunc has one")
    if len(b) == 1 and type(b[0]) in (int, float, complex) and not versions.at_wraps():
        b = (_as_weak_operand(ufunc, a.dtype, type(b[0])).type(b[0]),)
    _update_at(a, indices, ufunc, each(np.asarray, b))
