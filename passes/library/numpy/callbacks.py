"""Functions that take or give what cannot cross to Python: closures and generators."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError, LeavesNativeRange
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.shapes import result_order
from anfjit.passes.library.meta import S, as_dtype, kind, one_axis, typeof, unrolled, unsupported
from anfjit.passes.library.numpy.common import coordinates, each, picked, product
from anfjit.passes.library.numpy.creation import as_shape
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import compile_time, expands


def _indices(shape: Any) -> Iterator[Any]:
    for position in range(product(shape)):
        yield coordinates(position, shape) if shape else ()


@expands(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    extents = as_shape(shape[0] if len(shape) == 1 else shape)
    if min(extents + (0,)) < 0:
        raise ValueError("negative dimensions are not allowed")
    return _indices(extents)


@expands(np.ndenumerate)
def _ndenumerate(arr: Any) -> Any:
    a = np.asarray(arr)
    return ((index, a[index]) for index in _indices(a.shape))


def flat_items(a: Any) -> Iterator[Any]:
    for index in _indices(a.shape):
        yield a[index]


@expands(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    element, wanted, items = as_dtype(dtype), as_index(count), []
    if wanted != 0:
        for item in iter:
            if kind(item) != Kind.NUMBER:
                unsupported("`fromiter` over {}", item)
            items.append(prim.as_element(item, element))
            if len(items) == wanted:
                break
    if len(items) < wanted:
        raise ValueError("iterator too short")
    return np.array(items, element)


@expands(np.fromfunction)
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    grid = np.indices(shape, dtype)
    return function(*picked(grid, unrolled(grid.ndim - 1)), **kwargs)


@expands(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    a = np.asarray(arr)
    axis = one_axis(axis, a.ndim)
    lines = np.moveaxis(a, axis, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(lines[(0,) * len(outer) + (...,)], *args, **kwargs))
    results = np.full(outer + first.shape, first)
    for position in range(1, product(outer)):
        index = coordinates(position, outer) + (...,)
        results[index] = np.asarray(func1d(lines[index], *args, **kwargs))
    own = unrolled(len(outer), results.ndim)
    return prim.transpose(results, unrolled(axis) + own + unrolled(axis, len(outer)))


@expands(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x, count = np.asarray(x), len(condlist)
    if len(funclist) - count not in (0, 1):
        raise ValueError("there must be as many functions as conditions, or one more")
    conditions, result = np.ones((count + 1,) + x.shape, bool), np.zeros_like(x)
    for place in range(count):
        if x.ndim == 0 or np.ndim(condlist[place]) != x.ndim:
            unsupported("`piecewise` other than of an array, with a list of conditions like it")
        if np.shape(condlist[place]) != x.shape:
            raise IndexError("a condition does not have the shape of x")
        conditions[place] = condlist[place]
        conditions[count] &= ~conditions[place]
    for place in range(len(funclist)):
        _fill_piece(result, x, conditions[place], funclist[place], args, **kw)
    return result


def _fill_piece(result: Any, x: Any, chosen: Any, piece: Any, args: Any, /, **kw: Any) -> None:
    if not callable(piece):
        result[chosen] = piece
    elif (values := x[chosen]).size:
        result[chosen] = piece(values, *args, **kw)


@compile_time
def _output_dtype(otypes: Any) -> np.dtype[Any]:
    if len(otypes) != 1:
        raise CompileError("cannot compile `vectorize` with several outputs")
    return np.dtype(otypes[0])


@expands(np.vectorize)
def _vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    dtype = None if otypes is None else _only_dtype(otypes)
    return lambda *args: _map_elements(pyfunc, dtype, *args)


def _only_dtype(otypes: Any) -> Any:
    if kind(otypes) != Kind.LIST:
        return _output_dtype(otypes)
    if len(otypes) != 1:
        raise LeavesNativeRange("`vectorize` has several outputs")
    return as_dtype(otypes[0])


def call_vectorized(s: S, function: np.vectorize, arguments: list[Node]) -> Node | None:
    """A call of one that Python made."""
    signature, excluded, cache, otypes, pyfunc = (
        s.bindings.attribute(function, name)
        for name in ("signature", "excluded", "cache", "otypes", "pyfunc")
    )
    if signature is not None or excluded or cache:
        return None
    dtype = None if otypes is None else _output_dtype(otypes)
    return s.call(_map_elements, ValueNode(pyfunc), ValueNode(dtype), *arguments)


@compile_time
def _orders(arrays: Any, ndim: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes from the slowest to the fastest, and the place of each axis among those."""
    order = result_order(arrays.items, ndim)
    return order, tuple(map(order.index, range(ndim)))


def _map_elements(function: Any, dtype: Any, *args: Any) -> Any:
    if not args:
        unsupported("a vectorised function without arguments")
    arrays = each(np.asarray, args)
    if dtype is None:  # NumPy finds it by a trial, on scalars of its own
        if 0 in each(np.size, arrays):
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = np.asarray(_number(function(*each(_first, arrays)))).dtype
    return _fill_from(function, dtype, arrays)


def _fill_from(function: Any, dtype: Any, arrays: Any) -> Any:
    shape = np.broadcast_shapes(*each(np.shape, arrays))
    order, places = _orders(typeof(arrays), len(shape))
    result = prim.empty(dtype, order, *shape)
    sources = each(np.broadcast_to, each(np.copy, arrays), shape)
    for slowest_first in _indices(picked(shape, order)):
        index = picked(slowest_first, places)
        result[index] = _number(function(*each(_item_at, sources, index)))
    return result


def _first(a: Any) -> Any:
    return a[(0,) * a.ndim]


def _item_at(a: Any, index: Any) -> Any:
    return a[index].item()


def _number(x: Any) -> Any:
    if kind(x) != Kind.NUMBER:
        unsupported("a vectorised function that returns {}", x)
    return x
