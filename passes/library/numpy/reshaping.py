"""`reshape` and `ravel`, which give a view exactly where NumPy does."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import is_constant, kind, typeof, unrolled, unsupported
from anfjit.passes.library.numpy.common import function_and_method, product, replaced, unwrapped
from anfjit.passes.library.numpy.creation import as_shape, copy
from anfjit.passes.library.registry import compile_time, implements


def _is_read_as_fortran(a: Any, order: str) -> Any:
    if order not in ("C", "F", "A"):
        raise ValueError("order must be one of 'C', 'F' or 'A'")
    if order == "A":
        return prim.is_c_contiguous(a.T) and not prim.is_c_contiguous(a)
    return order == "F"


def _in_order(a: Any, order: str) -> Any:
    """A view whose C order is the given order of `a`."""
    if order != "K":
        return a.T if _is_read_as_fortran(a, order) else a
    if a.ndim > 1 and not typeof(a).dense:
        unsupported("order='K' on an array with gaps or reversed axes")
    return prim.transpose(a, typeof(a).order)


@function_and_method("ravel")
def ravel(a: Any, order: str = "C") -> Any:
    a = _in_order(np.asarray(a), order)
    return prim.reshape(a, a.size) if prim.is_c_contiguous(a) else flatten(a)


@implements(np.ndarray.flatten)
def flatten(a: Any, order: str = "C") -> Any:
    return copy(a, order) if a.ndim == 1 else prim.reshape(copy(_in_order(a, order), "C"), a.size)


def flat(a: Any) -> Any:
    """The elements in C order, for reading only: it may or may not be a view."""
    a = np.asarray(a)
    if a.ndim == 1:
        return a
    return prim.reshape(a, a.size) if typeof(a).c_contiguous else flatten(a)


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str = "C") -> Any:
    a = np.asarray(a)
    extents = _complete(as_shape(shape), a.size)
    if _is_read_as_fortran(a, order):
        return _reshaped(a.T, extents[::-1]).T
    return _reshaped(a, extents)


@implements(np.generic.reshape, np.ndarray.reshape)
def _reshape_method(a: Any, first: Any, /, *others: Any, order: str = "C") -> Any:
    result = reshape(a, (first,) + others if others else first, order)
    return unwrapped(result) if kind(a) == Kind.NUMBER else result


def _complete(wanted: Any, size: int) -> Any:
    known, unknown = 1, 0
    for extent in wanted:
        known, unknown = known * (1 if extent < 0 else extent), unknown + (extent < 0)
    if unknown > 1:
        raise ValueError("can only specify one unknown dimension")
    if unknown and known == 0:
        raise ValueError("cannot reshape an array with an unknown dimension beside an empty one")
    extents: Any = ()
    for extent in wanted:
        extents += (size // known if extent < 0 else extent,)
    return extents


def _reshaped(a: Any, extents: Any) -> Any:
    if typeof(a).c_contiguous:
        return prim.reshape(a, *extents)
    if product(extents) != a.size:
        raise ValueError(f"cannot reshape array of size {a.size} into shape {extents}")
    known = typeof(a).dense and is_constant(a.shape) and is_constant(extents)
    if _must_copy(typeof(a), extents) if known else a.size and _joins_across_a_gap(a, extents):
        return prim.reshape(copy(a, "C"), *extents)
    strides = extents
    for axis in unrolled(len(extents)):
        strides = replaced(strides, axis, _offset_of(a, product(extents[axis + 1 :])))
    return prim.restride(a, a.dtype, True, 0, *extents, *strides)


def _joins_across_a_gap(a: Any, extents: Any) -> Any:
    """Where the stride of an axis does not continue the faster ones, a new axis must start too."""
    found, inner, expected = False, 1, 0
    for axis in unrolled(a.ndim - 1, -1, -1):
        extent, stride = a.shape[axis], prim.stride(a, axis)
        if extent != 1:
            fits = inner == 1 or stride == expected
            for own in unrolled(len(extents)):
                fits = fits or product(extents[own:]) == inner
            found, inner, expected = found or not fits, inner * extent, stride * extent
    return found


def _offset_of(a: Any, position: int) -> int:
    """The distance in bytes to the element at a position in C order."""
    offset = 0
    for axis in unrolled(a.ndim - 1, -1, -1):
        extent = max(a.shape[axis], 1)
        offset += (position % extent if axis else position) * prim.stride(a, axis)
        position //= extent
    return offset


@compile_time
def _must_copy(array: Array, extents: tuple[int, ...]) -> bool:
    shape: Any = array.shape
    block = np.empty([shape[axis] for axis in array.order], bool)
    model = block.transpose(np.argsort(array.order))
    return not np.may_share_memory(model, model.reshape(extents))


@implements(np.resize)
def _resize(a: Any, new_shape: Any) -> Any:
    source, result = flat(a), np.zeros(new_shape, np.asarray(a).dtype)
    if len(source):
        prim.reshape(result, result.size)[:] = source[prim.iota(result.size) % len(source)]
    return result
