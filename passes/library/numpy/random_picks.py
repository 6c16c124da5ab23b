"""Random integers, shuffles and choices, which spend a generator's bits just as NumPy does."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    along,
    as_dtype,
    dtype_of,
    kind,
    one_axis,
    typeof,
    unsupported,
)
from anfjit.passes.library.numpy.creation import fortran_or_c
from anfjit.passes.library.numpy.lapack import epsilon, stacked
from anfjit.passes.library.numpy.random_draws import (
    at,
    integer_dtype,
    output_for,
    parameter,
    require_long,
    sample,
    shape_for,
    spread,
)
from anfjit.passes.library.registry import compile_time, implements

# NumPy shuffles the tail of a population larger than this, if it needs a large enough share of it.
_LARGE_POPULATION = 10000


@compile_time
def _integer_type(dtype: np.dtype[Any]) -> tuple[str, int, int]:
    """The sampler that fills an array, and the least and the greatest Python int that fit."""
    if dtype.kind == "b":
        return "bounded_bool_fill", 0, 1
    if dtype.kind not in "iu":
        raise TypeError(f"Unsupported dtype {dtype!r} for integers")
    info = np.iinfo(dtype)
    return f"bounded_uint{info.bits}_fill", info.min, min(info.max, np.iinfo(np.int64).max)


def _bound(x: Any) -> Any:
    if kind(x) == Kind.NUMBER:
        return np.int64(int(x))
    if np.asarray(x).dtype.kind == "f" or np.asarray(x).dtype == np.uint64:
        unsupported("`integers` with bounds that are arrays of floats or of uint64")
    return parameter(x, np.int64)


def _fill(rng: Any, out: Any, low: Any, last: Any) -> None:
    is_legacy = type(rng) is RandomState  # which masks, where a Generator multiplies
    if is_legacy and out.itemsize >= 4:
        flat = stacked(out, 0)
        for position in range(len(flat)):
            drawn = prim.draw_between(rng, int(low), int(last), True)
            flat[position] = prim.astype(np.int64(drawn), out.dtype)
        return
    # The sampler takes unsigned numbers of the output's width.
    mask = np.int64(-1 if out.itemsize == 8 else (1 << 8 * out.itemsize) - 1)
    name = _integer_type(out.dtype)[0]
    sample(rng, name, None, low & mask, last - low, out.size, int(is_legacy), out)


def _up_to(rng: Any, last: Any) -> Any:
    return sample(rng, "bounded_uint64", int, 0, last, 0, 0)


def _partner(rng: Any, last: int) -> Any:
    """For a swap in a shuffle."""
    if type(rng) is RandomState:
        return prim.draw_between(rng, 0, last, True)
    return sample(rng, "interval", int, last)


@implements(Generator.integers)
def integers(
    rng: Any,
    /,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    element = integer_dtype(rng) if dtype is int else as_dtype(dtype)
    _, least, greatest = _integer_type(element)
    low, high = (_bound(0), _bound(low)) if high is None else (_bound(low), _bound(high))
    last, out = high - (0 if endpoint else 1), output_for(size, element, (low, high))
    if out.size != 0:
        if np.any((low < least) | (last > greatest)):
            raise ValueError("low or high is out of bounds for the dtype")
        if np.any((low > last) | (low > high) | (last > high)):
            raise ValueError("low >= high")
    if kind(low) == Kind.ARRAY or kind(last) == Kind.ARRAY:
        if element.itemsize < 4:
            unsupported("`integers` of fewer than 32 bits with bounds that are arrays")
        flat, bounds = stacked(out, 0), spread((low, last), out.shape)
        for position in range(len(flat)):
            _fill(rng, flat[position, ...], *at(bounds, position))
        return out
    if size is not None:
        _fill(rng, out, low, last)
        return out
    if element.itemsize == 8 and type(rng) is Generator:
        drawn = prim.astype(low + _up_to(rng, last - low), element)
    else:
        _fill(rng, out, low, last)
        drawn = out[()]
    return dtype(drawn) if dtype is int or dtype is bool else drawn


@implements(Generator.shuffle, changes_lists=True)
def shuffle(rng: Any, /, x: Any, axis: int = 0) -> None:
    if kind(x) == Kind.ARRAY:
        if x.ndim == 0:
            raise TypeError("len() of unsized object")
        x[:0] = x[:0]  # a read-only array is refused before any draw
        items = np.swapaxes(x, 0, one_axis(axis, x.ndim))
        for i in range(len(items) - 1 if x.size else 0, 0, -1):
            j = _partner(rng, i)
            held = items[j] if x.ndim == 1 else items[j].copy()
            items[j] = items[i]
            items[i] = held
    elif kind(x) == Kind.LIST:
        if axis != 0:
            raise NotImplementedError("Axis argument is only supported on ndarray objects")
        for i in range(len(x) - 1, 0, -1):
            j = _partner(rng, i)
            x[i], x[j] = x[j], x[i]
    else:
        unsupported("`shuffle` of {}", x)


@implements(Generator.permutation)
def permutation(rng: Any, /, x: Any, axis: int = 0) -> Any:
    if kind(x) == Kind.NUMBER and dtype_of(x).kind in "biu":
        if dtype_of(x) == np.uint64 or dtype_of(x).kind == "b":
            unsupported("`permutation` of {}", x)
        order = _permutation_of(rng, x)
        if integer_dtype(rng) != np.int64:
            return order.astype(np.result_type(x, integer_dtype(rng)))
        return order
    x = np.asarray(x)
    axis = one_axis(axis, x.ndim)
    return x[along(axis) + (_permutation_of(rng, x.shape[axis]),)]


@implements(Generator.permuted)
def _permuted(rng: Any, /, x: Any, *, axis: Any = None) -> Any:
    result = np.copy(x)
    if axis is not None:
        lines = np.moveaxis(result, axis, -1)
        for index in np.ndindex(lines.shape[:-1]):
            shuffle(rng, lines[index + (...,)])
    elif result.ndim:
        target = result.T if fortran_or_c(typeof(result)) == "F" else result
        items = target.flatten()
        shuffle(rng, items)
        target[...] = items.reshape(target.shape)
    else:
        raise TypeError("len() of unsized object")
    return result


def _permutation_of(rng: Any, count: Any) -> Any:
    order = np.arange(count)
    shuffle(rng, order)
    return order


@implements(Generator.choice)
def choice(
    rng: Any,
    /,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: int = 0,
    shuffle: Any = True,
) -> Any:
    a = np.asarray(a)
    if a.ndim == 0 and a.dtype.kind not in "biu":
        raise ValueError("a must be a sequence or an integer")
    population = int(a[()]) if a.ndim == 0 else a.shape[axis]
    chosen = np.empty(() if size is None else shape_for(size), integer_dtype(rng))
    flat = stacked(chosen, 0)
    if population <= 0 and len(flat) != 0:
        raise ValueError("a cannot be empty unless no samples are taken")
    require_long(rng, population - 1)
    weights = None if p is None else _probabilities(p, population)
    if not replace and len(flat) > population:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    if weights is not None:
        _choose_weighted(rng, flat, weights, replace)
    elif replace:
        _fill(rng, flat, np.int64(0), np.int64(population - 1))
    elif type(rng) is RandomState:
        flat[:] = _permutation_of(rng, population)[: len(flat)]
    else:
        _choose_distinct(rng, flat, population, shuffle)
    if a.ndim == 0:
        return int(flat[0]) if size is None else chosen
    axis = one_axis(axis, a.ndim)
    if chosen.ndim > 0:
        return np.take(a, chosen, axis)
    picked = a[along(axis) + (flat[0], ...)].copy()
    return picked[()] if size is None and a.ndim == 1 else picked


def _probabilities(p: Any, population: Any) -> Any:
    given = np.asarray(p)
    if given.ndim != 1:
        raise ValueError("p must be 1-dimensional")
    weights = parameter(given)
    if len(weights) != population:
        raise ValueError("a and p must have same size")
    if not np.all(weights >= 0):
        raise ValueError("Probabilities are negative or NaN")
    tolerance = np.sqrt(epsilon(given.dtype if given.dtype.kind == "f" else weights.dtype))
    if not abs(np.sum(weights) - 1.0) <= tolerance:
        raise ValueError("Probabilities do not sum to 1")
    return weights


def _choose_weighted(rng: Any, chosen: Any, weights: Any, replace: Any) -> None:
    """Without replacement, each round draws as many as are missing, and keeps the new ones."""
    if not replace and np.sum(weights > 0) < len(chosen):
        raise ValueError("Fewer non-zero entries in p than size")
    found = 0
    while found < len(chosen):
        running = np.cumsum(weights)
        running /= running[-1]
        for _ in range(len(chosen) - found):
            index = _first_above(running, sample(rng, "standard_uniform", float))
            if replace or weights[index] > 0:
                chosen[found], weights[index] = index, 0.0
                found += 1


def _first_above(rising: Any, x: Any) -> Any:
    low, high = np.int64(0), np.int64(len(rising))  # ints could overflow, and so call for an undo
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if x < rising[middle] else (middle + 1, high)
    return low


def _choose_distinct(rng: Any, chosen: Any, population: Any, shuffle: Any) -> None:
    first = population - len(chosen)
    if population > _LARGE_POPULATION and len(chosen) > population // (50 if shuffle else 20):
        everyone = np.arange(population)
        _shuffle_tail(rng, everyone, max(first, 1))
        chosen[:] = everyone[first:]
        return
    taken = set()  # Floyd's algorithm
    for last in range(first, population):
        drawn = _up_to(rng, last)
        drawn = last if drawn in taken else drawn
        taken.add(drawn)
        chosen[last - first] = drawn
    if shuffle:
        _shuffle_tail(rng, chosen, 1)


def _shuffle_tail(rng: Any, x: Any, first: Any) -> None:
    for i in range(len(x) - 1, first - 1, -1):
        j = _up_to(rng, i)
        x[i], x[j] = x[j], x[i]
