"""`einsum`, as a series of matrix products and of nests that multiply and add."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    as_dtype,
    dtype_of,
    is_constant,
    kind,
    typeof,
    unrolled,
    unsupported,
)
from anfjit.passes.library.numpy.common import (
    accumulator,
    check_cast,
    common_dtype,
    deliver,
    each,
    picked,
    product,
    unwrapped,
)
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.einsum_plans import (
    has_order,
    plan,
    stays_an_array,
    takes_factors_out,
)
from anfjit.passes.library.registry import compile_time, implements


@compile_time
def _alignment(groups: tuple[tuple[int, ...], ...]) -> tuple[Any, Any]:
    """The axes in the order of the loops, and the index that adds the missing ones."""
    return sum(groups, ()), (*(slice(None) if group else None for group in groups), ...)


def _aligned(a: Any, groups: Any) -> Any:
    """A view with an axis for each loop. Axes of one name become their diagonal."""
    axes, key = _alignment(groups)
    if max(each(len, groups + ((),))) <= 1:
        return prim.transpose(a, axes)[key]
    shape: Any = ()
    strides: Any = ()
    for group in groups:
        extents = picked(a.shape, group)
        if extents != extents[:1] * len(group):
            raise ValueError("the dimensions of a repeated subscript do not match")
        shape += extents[:1] if group else (1,)
        strides += (sum(picked(a.strides, group)),)
    return prim.restride(a, a.dtype, True, 0, *shape, *strides)


def _by_nest(arrays: Any, nest: Any, dtype: Any) -> Any:
    groups, kept, loops = nest
    terms = cast(_aligned(np.asarray(arrays[0]), groups[0]), dtype)
    for place in unrolled(1, len(arrays)):
        terms = terms * _aligned(np.asarray(arrays[place]), groups[place])
    return unwrapped(terms) if kept == loops else terms.sum(unrolled(kept, loops), dtype)


def _spread(a: Any, shape: Any) -> Any:
    result = np.empty(shape, a.dtype)
    result[...] = a
    return result


def _as_matrices(a: Any, batch: int, rows: Any, columns: Any) -> Any:
    if len(rows) == len(columns) == 1:
        return a
    return a.reshape(a.shape[:batch] + (product(rows), product(columns)))


def _by_product(arrays: Any, how: Any, dtype: Any) -> Any:
    left, right, batch, summed = how
    a, b = _by_nest(arrays[:1], left, dtype), _by_nest(arrays[1:], right, dtype)
    rows, inner = a.shape[batch:-summed], a.shape[-summed:]
    other, columns = b.shape[batch : batch + summed], b.shape[batch + summed :]
    if not (is_constant(inner == other) and inner == other):  # summed axes broadcast too
        inner = np.broadcast_shapes(inner, other)
        a, b = _spread(a, a.shape[:-summed] + inner), _spread(b, b.shape[:batch] + inner + columns)
    found = np.matmul(_as_matrices(a, batch, rows, inner), _as_matrices(b, batch, inner, columns))
    return (
        found
        if len(rows) == len(columns) == 1
        else found.reshape(found.shape[:batch] + rows + columns)
    )


def _in_steps(steps: Any, arrays: Any, dtype: Any) -> Any:
    for places, others, nest, how in steps:
        if how is None:
            found = _by_nest(picked(arrays, places), nest, dtype)
        else:
            found = _by_product(picked(arrays, places), how, dtype)
        arrays = picked(arrays, others) + (found,)
    return arrays[0]


def _laid_out(found: Any, order: Any) -> Any:
    if found.ndim < 2 or has_order(typeof(found), order):
        return found
    result = prim.empty(found.dtype, order, *found.shape)
    prim.assign(result, found)
    return result


def _contracted(subscripts: str, arrays: Any, dtype: Any, optimized: bool) -> Any:
    steps, axes, order, whole = plan(subscripts, optimized, *each(typeof, arrays))
    if len(arrays) == 1 and whole[1] == whole[2]:
        return _by_nest(arrays, whole, dtype)
    found = cast(_in_steps(steps, arrays, accumulator(dtype)), dtype)
    found = found if axes == unrolled(len(axes)) else prim.transpose(found, axes)
    if len(arrays) == 1:
        return found
    found = _laid_out(found, order)
    # Taking a factor out of a sum can turn a NaN into an infinity: 2 * inf - inf is no number.
    if dtype.kind in "fc" and not optimized and takes_factors_out(steps) and np.isinf(found).any():
        return _laid_out(cast(_by_nest(arrays, whole, accumulator(dtype)), dtype), order)
    return found


@implements(np.einsum)
def _einsum(
    subscripts: Any, /, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False
) -> Any:
    if type(subscripts) is not str:
        unsupported("`einsum` without a string of subscripts")
    arrays = each(np.asarray, operands)
    dtype = as_dtype(dtype, common_dtype(*each(dtype_of, arrays)))
    for array in arrays:
        check_cast(array.dtype, dtype, "safe")
    optimized = kind(optimize) != Kind.NUMBER or (is_constant(optimize) and optimize is not False)
    total = _contracted(subscripts, arrays, dtype, optimized)
    if total.ndim == 0 and optimize is not False:
        kinds = each(typeof, arrays)
        if_one, if_more = tuple(stays_an_array(subscripts, n, *kinds) for n in (1, 2))
        if if_more if if_one == if_more or max(each(np.size, arrays)) != 1 else if_one:
            return deliver(np.array(total), out)
    return deliver(total, out)
