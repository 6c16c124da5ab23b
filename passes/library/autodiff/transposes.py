"""The transposes of linear operations. Of a linear operand they read only the shape."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.prim.views import is_slice, is_whole_slice
from anfjit.ir.types.abstract import NONE, Abstract, Array, Const, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import along, kind, typeof, unrolled, with_new_axes
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.numpy.lapack import adjoint
from anfjit.passes.library.registry import compile_time

_BACKWARDS = slice(None, None, -1)
_LARGE = 4096  # elements


@compile_time
def _broadcast_axes(given: Array, wanted: Array, rivals: tuple[Abstract, ...], exact: int) -> Any:
    """Counted from the end: the axes that were stretched, and those that may have been."""
    axes = range(-min(given.ndim, wanted.ndim), -exact)
    others = [rival.shape for rival in rivals if isinstance(rival, Array)]
    surely = tuple(a for a in axes if wanted.shape[a] == 1 and given.shape[a] != 1)
    contested = [a for a in axes if any(len(shape) >= -a and shape[a] != 1 for shape in others)]
    return surely, tuple(a for a in contested if wanted.shape[a] is None)


@compile_time
def _from_start(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple(axis + ndim for axis in axes)


def unbroadcast(cotangent: Any, operand: Any, rivals: Any, exact: int) -> Any:
    """`rivals` are the types of the other operands. The last `exact` axes do not broadcast."""
    if kind(operand) != Kind.ARRAY or operand.ndim == 0:
        return prim.reduce(prim.add, cotangent, unrolled(cotangent.ndim))
    surely, possibly = _broadcast_axes(typeof(cotangent), typeof(operand), rivals, exact)
    extra = max(cotangent.ndim - operand.ndim, 0)
    if extra or surely:
        summed = unrolled(extra) + _from_start(surely, cotangent.ndim)
        cotangent = np.asarray(prim.reduce(prim.add, cotangent, summed))
    ndim = cotangent.ndim + len(surely)
    if cotangent.ndim < operand.ndim:
        missing = unrolled(operand.ndim - ndim) + _from_start(surely, operand.ndim)
        cotangent = cotangent[with_new_axes(missing, operand.ndim)]
    for axis in possibly:
        if cotangent.shape[axis] != operand.shape[axis]:
            cotangent = np.copy(np.sum(cotangent, axis, keepdims=True))
    return cotangent


def total(cotangent: Any, _: Any, x: Any, axes: Any) -> Any:
    if kind(cotangent) != Kind.ARRAY:
        return prim.full(cotangent, typeof(x).order, *x.shape)
    everywhere = prim.full(np.True_, typeof(x).order, *x.shape)
    return prim.where(everywhere, cotangent[with_new_axes(axes, x.ndim)], 0)


def running_total(cotangent: Any, _: Any, x: Any, axis: int) -> Any:
    backwards = along(axis) + (_BACKWARDS,)
    return prim.scan(prim.add, cotangent[backwards], axis)[backwards]


def rotate(cotangent: Any, x: Any, shift: Any, axis: int) -> Any:
    return prim.rotate(cotangent, -(int(shift) % max(x.shape[axis], 1)), axis)


def embed(cotangent: Any, x: Any, starts: Any, _: Any) -> Any:
    key: Any = ()
    for axis in unrolled(x.ndim):
        key += (slice(starts[axis], starts[axis] + x.shape[axis]),)
    return cotangent[key]


def select_masked(cotangent: Any, _: Any, mask: Any) -> Any:
    return prim.spread_masked(cotangent, mask)


def spread_masked(cotangent: Any, values: Any, mask: Any) -> Any:
    found = prim.select_masked(cotangent, mask)
    return found if len(found) == len(values) else np.full(1, found.sum())


def reshape(cotangent: Any, x: Any) -> Any:
    dense = cotangent if typeof(cotangent).c_contiguous else np.copy(cotangent, "C")
    return prim.reshape(dense, *x.shape)


def _product(a: Any, b: Any) -> Any:
    """A matrix product in which a zero annihilates a NaN. BLAS goes first, since few have any."""
    if a.dtype.kind == "f":
        return prim.scaled_matmul(a, b)
    product = prim.matmul(a, b)
    if not np.isnan(prim.reduce(prim.add, product, unrolled(product.ndim))):
        return product
    terms = prim.scale(a[..., None], b[..., None, :, :])
    return np.ascontiguousarray(prim.reduce(prim.add, terms, (terms.ndim - 2,)))


@compile_time
def _is_by_columns(matrix: Array) -> bool:
    return matrix.order[-1] == matrix.ndim - 2 and 1 not in matrix.shape[-2:]


def _product_like(like: Any, a: Any, b: Any) -> Any:
    """In the layout of the matrix whose cotangent it is, which spares a transposing copy."""
    return _product(b.mT, a.mT).mT if _is_by_columns(typeof(like)) else _product(a, b)


def left_factor(cotangent: Any, a: Any, b: Any) -> Any:
    return _product_like(a, cotangent, adjoint(b))


def right_factor(cotangent: Any, a: Any, b: Any) -> Any:
    return _product_like(b, adjoint(a), cotangent)


def solve(cotangent: Any, a: Any, b: Any) -> Any:
    return prim.solve(adjoint(a), cotangent)


def fourier(cotangent: Any, x: Any, name: str, length: Any, factor: Any) -> Any:
    if name == "irfft":  # each term but the first and the highest stands for two
        found = prim.fourier(cotangent, "rfft", length, factor)
        twice = 2 * prim.iota(found.shape[1]) % length != 0
        found = np.where(twice, found + found, found)
    else:
        found = prim.fourier(cotangent, "fft" if name == "ifft" else "ifft", length, factor)
    result, kept = np.zeros(x.shape, found.dtype), min(x.shape[1], found.shape[1])
    result[:, :kept] = found[:, :kept]
    return result


def add_at(target: Any, indices: Any, cotangent: Any) -> None:
    prim.store(target, prim.load(target, *indices) + cotangent, *indices)


def _index_at(index: Any, position: Any) -> Any:
    """Of an index array that broadcasts against others, of which the first axis is now fixed."""
    if kind(index[0]) != Kind.ARRAY or index[0].ndim < index[1]:
        return index[0], index[1] - 1
    return index[0][position if len(index[0]) != 1 else 0], index[1] - 1


def _scatter(target: Any, indices: Any, cotangent: Any) -> None:
    if indices[0][1] == 0:
        target[each(operator.getitem, indices, 0)] += cotangent
    else:
        for position in range(len(cotangent)):
            _scatter(target, each(_index_at, indices, position), cotangent[position])


def scatter_add(target: Any, indices: Any, cotangent: Any) -> None:
    depth = np.ndim(cotangent) - (target.ndim - len(indices))
    _scatter(target, each(lambda index, left: (index, left), indices, depth), cotangent)


def add_one_by_one(target: Any, cotangent: Any) -> None:
    """For a view whose elements may coincide."""
    for position in range(len(target)):
        if target.ndim == 1:
            target[position] += cotangent[position]
        else:
            add_one_by_one(target[position], cotangent[position])


def zeros_with_strides_of(x: Any) -> Any:
    """So that a view that is given by strides means the same of both."""
    low = high = 0
    for axis in unrolled(x.ndim):
        reach = max(x.shape[axis] - 1, 0) * x.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    block = np.zeros((high - low) // x.itemsize + 2, x.dtype)
    return prim.restride(block, x.dtype, True, -low, *x.shape, *x.strides)


def corner(source: Any, view: Any, key: Sequence[Abstract]) -> tuple[int, ...] | None:
    """Where a view starts, if it is a box of known size that fills most of its large source."""
    slices = [known_value(part) for part in key if is_slice(part) and is_known(part)]
    if len(slices) < len(key) or not view.size or not _LARGE < (source.size or 0) <= 2 * view.size:
        return None
    spans = [range(n)[part] for part, n in zip(slices, source.shape, strict=True)]
    return tuple(span.start for span in spans) if all(span.step == 1 for span in spans) else None


def inverse_key(source: Any, key: Sequence[Abstract]) -> list[Any] | None:
    """The index that undoes a view, if that shows every element of its source."""
    extents = iter(source.shape)
    inverse: list[Any] = []
    for part in key:
        extent = None if part == NONE else next(extents)
        if part == NONE or is_whole_slice(part):
            inverse.append(0 if part == NONE else slice(None))
        elif part == Tuple((NONE, NONE, Const(-1)), Kind.SLICE):
            inverse.append(_BACKWARDS)
        elif extent == 1 and not isinstance(part, Tuple):
            inverse.append(None)
        else:
            return None
    return inverse
