"""What NumPy's functions have in common: `out`, result dtypes, and working along an axis."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.prim.elementwise import element_type, sample, supported
from anfjit.ir.types.abstract import Abstract, Array, Const, Container, Tuple, members_of, native
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    all_axes,
    dtype_of,
    is_constant,
    kind,
    name_of,
    typeof,
    unsupported,
)
from anfjit.passes.library.registry import compile_time, implements


def function_and_method(name: str) -> Any:
    """Implement the function and the methods of one name."""
    owners = (np, np.ndarray, np.generic)
    return implements(*(getattr(owner, name) for owner in owners if hasattr(owner, name)))


def example(abstract: Abstract) -> Any:
    """A small value of a type, on which NumPy's own functions show their rules."""
    match abstract:
        case Const(value=value):
            return value
        case Array(dtype=dtype, ndim=ndim):
            return np.ones((1,) * ndim, dtype)
        case Tuple(kind=Kind.WRAPPED | Kind.BUFFER | Kind.EXPORTER):
            raise CompileError(f"cannot compile this use of {name_of(abstract)}")
        case Tuple(items=items):
            return tuple(map(example, items))
        case Container(item=item):
            return list(map(example, members_of(item)))
    return sample(element_type(abstract))


@compile_time
def dtype_from(function: Any, *operands: Abstract, **options: Any) -> np.dtype[Any]:
    """The dtype that a NumPy function gives, or is, for operands of these types."""
    with warnings.catch_warnings(action="ignore"):
        found = function(*map(example, operands), **options)
    return supported(native(found if isinstance(found, np.dtype) else np.asarray(found).dtype))


@compile_time
def flag(option: Any) -> bool:
    """An option that decides a type, and so must be a constant."""
    return bool(option)


@compile_time
def common_dtype(*dtypes: Any) -> np.dtype[Any]:
    return np.result_type(*dtypes)


@compile_time
def accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """That in which NumPy adds up products, or the terms of a mean."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


@compile_time
def check_cast(source: np.dtype[Any], target: np.dtype[Any], casting: Any) -> None:
    np.zeros(0, source).astype(target, casting=casting)


@compile_time
def other_axes(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(ndim) if axis not in axes)


def operand(x: Any) -> Any:
    """An array, or a number as it is, so that Python's numbers stay weak."""
    return x if kind(x) == Kind.NUMBER else np.asarray(x)


def unwrapped(x: Any) -> Any:
    """A number in place of an array without dimensions."""
    return x[()] if kind(x) == Kind.ARRAY and x.ndim == 0 else x


def inexact(x: Any) -> Any:
    x = np.asarray(x)
    return x if x.dtype.kind in "fc" else prim.astype(x, dtype_of(1.0))


def as_tuple(x: Any) -> Any:
    return x if kind(x) == Kind.TUPLE else (x,)


def one_or_several(x: Any) -> Any:
    """An operand that may be an integer or any sequence of them. Only a tuple's length is known."""
    if kind(x) in _OF_ANY_LENGTH or (kind(x) == Kind.ARRAY and x.ndim):
        unsupported("several integers as {}, and not as a tuple of known length", x)
    return x


_OF_ANY_LENGTH = Kind.LIST, Kind.SEQUENCE, Kind.RANGE, Kind.DEQUE


def product(extents: Any) -> Any:
    size = 1
    for extent in extents:
        size = size * extent
    return size


def picked(items: Any, places: Any) -> Any:
    found: Any = ()
    for place in places:
        found += (items[place],)
    return found


def replaced(items: Any, place: int, item: Any) -> Any:
    return items[:place] + (item,) + items[place + 1 :]


def coordinates(position: Any, shape: Any) -> Any:
    found: Any = ()
    for extent in shape[:0:-1]:
        position, found = position // extent, (position % extent,) + found
    return (position,) + found if shape else ()


def each(function: Any, items: Any, *arguments: Any) -> Any:
    """`map`, to a tuple if the length is known and to a list if not."""
    if kind(items) != Kind.TUPLE:
        return [function(item, *arguments) for item in items]
    results: Any = ()
    for item in items:
        results += (function(item, *arguments),)
    return results


def in_threads(count: int) -> Any:
    """A `range` whose iterations touch no element that another writes."""
    return prim.make_record(Kind.RANGE, None, 0, prim.parallel(count), 1)


def deliver(result: Any, out: Any) -> Any:
    """The result of a function whose `out` does not broadcast."""
    if out is None:
        return result
    prim.assign(checked_out(out, dtype_of(result), result.shape), result)
    return out


def checked_out(out: Any, dtype: Any, shape: Any) -> Any:
    if kind(out) != Kind.ARRAY or typeof(out).dtype != dtype:
        unsupported("an `out` that is not an array of the result's dtype")
    if out.shape != shape:
        raise ValueError("the output array has the wrong shape")
    return out


def lanes(a: Any, axis: Any) -> Any:
    """A new matrix with a row for each line along `axis`, and the shape that the rows stand for."""
    axes = all_axes(axis, a.ndim)
    kept = other_axes(axes, a.ndim)
    outer = picked(a.shape, kept)
    block = np.copy(prim.transpose(a, kept + axes), "C")
    return prim.reshape(block, product(outer), product(picked(a.shape, axes))), outer


def from_lanes(rows: Any, outer: Any, axis: int) -> Any:
    return np.moveaxis(prim.reshape(rows, *outer, rows.shape[1]), -1, axis)


def reduced_shape(a: Any, axis: Any, keepdims: bool) -> Any:
    axes, shape = all_axes(axis, a.ndim), a.shape
    if not keepdims:
        return picked(shape, other_axes(axes, a.ndim))
    for own in axes:
        shape = replaced(shape, own, 1)
    return shape


def without_root(result: Any, base: Any, exponent: Any) -> Any:
    """The primitive `power` takes a root for one exponent of 0.5. This is what `pow` gives in
    its place, which differs at -0.0 and at minus infinity."""
    if dtype_of(result).kind != "f" or dtype_of(exponent).kind != "f":
        return result
    if is_constant(exponent) and dtype_of(result).type(exponent) != 0.5:
        return result
    x = prim.astype(base, dtype_of(result))
    is_half = prim.astype(exponent, dtype_of(result)) == 0.5
    return prim.where(is_half & np.signbit(x) & ((x == 0) | np.isinf(x)), -x, result)
