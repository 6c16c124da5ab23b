"""Primitives that combine many elements: reductions, scans and linear algebra."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.prim.arithmetic import add, scale
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.prim.views import array_operand
from anfjit.ir.primitive import IndexMap, Primitive
from anfjit.ir.types import shapes
from anfjit.ir.types.abstract import INT, Abstract, Array, Scalar
from anfjit.ir.types.values import known_value

__all__ = ["first_true", "matmul", "reduce", "scaled_matmul", "scan", "solve"]


def _check_closed(operation: Abstract, array: Array) -> Elementwise:
    primitive = known_value(operation)
    signature = primitive.signature([Scalar(array.dtype)] * 2)
    if {*signature.inputs, signature.output} != {array.dtype}:
        raise CompileError(f"`{primitive.name}` does not keep the dtype {array.dtype}")
    return primitive


def _infer_reduce(operation: Abstract, x: Abstract, axes: Abstract) -> Abstract:
    array = array_operand(x)
    if (primitive := _check_closed(operation, array)).identity is None:
        raise CompileError(f"cannot compile a reduction with `{primitive.name}`")
    kept = [axis for axis in range(array.ndim) if axis not in known_value(axes)]
    if not kept:
        return Scalar(array.dtype)
    order = tuple(kept.index(axis) for axis in array.order if axis in kept)
    return Array.fresh(array.dtype, tuple(array.shape[axis] for axis in kept), order)


def _reduce_raises(operation: Abstract, x: Array, axes: Abstract) -> bool:
    if known_value(operation).ufunc.identity is not None:
        return False
    return not all(isinstance(n := x.shape[axis], int) and n > 0 for axis in known_value(axes))


def _reduce_map(x: Array, reduced: tuple[int, ...], operand: int) -> IndexMap:
    kept = itertools.count()
    follows = tuple(None if axis in reduced else next(kept) for axis in range(x.ndim))
    return IndexMap(follows, reduced=reduced, operand=operand)


def _infer_first_true(x: Abstract, axis: Abstract) -> Abstract:
    array, own = array_operand(x), known_value(axis)
    if array.dtype.kind != "b" or own not in range(array.ndim):
        raise CompileError(f"cannot search axis {own} of {array}")
    shape = array.shape[:own] + array.shape[own + 1 :]
    return Array.fresh(INT.dtype, shape) if shape else Scalar(INT.dtype)


def _first_true(x: Any, axis: int) -> Any:
    found = (~np.logical_or.accumulate(x, axis)).sum(axis, np.int64)
    return np.ascontiguousarray(found) if found.ndim else found


def _linear_if_sum(operation: Abstract, *_: Abstract) -> tuple[int, ...]:
    return (1,) if known_value(operation) is add else ()


def _infer_scan(operation: Abstract, x: Abstract, _axis: Abstract) -> Abstract:
    array = array_operand(x)
    _check_closed(operation, array)
    return Array.fresh(array.dtype, array.shape, array.order)


def _infer_matmul(left: Abstract, right: Abstract) -> Abstract:
    a, b = array_operand(left), array_operand(right)
    if a.dtype != b.dtype or a.ndim < 2 or b.ndim < 2:
        raise CompileError("the matmul primitive needs matrices, or stacks of them, of one dtype")
    inner = a.shape[-1], b.shape[-2]
    if isinstance(inner[0], int) and isinstance(inner[1], int) and inner[0] != inner[1]:
        raise AlwaysRaises(ValueError("matmul: size {} is different from {}".format(*inner)))
    batch = shapes.broadcast([a.shape[:-2], b.shape[:-2]])
    return Array.fresh(a.dtype, (*batch, a.shape[-2], b.shape[-1]))


def _matmul_raises(a: Array, b: Array) -> bool:
    agree = a.shape[-1] == b.shape[-2] is not None
    return not agree or shapes.may_mismatch([a.shape[:-2], b.shape[:-2]])


def _scaled_matmul(a: Any, b: Any) -> Any:
    product = np.matmul(a, b, order="C")
    left = np.broadcast_to(a, (*product.shape[:-1], a.shape[-1]))
    right = np.broadcast_to(b, (*product.shape[:-2], *b.shape[-2:]))
    for row in map(tuple, np.argwhere(np.isnan(product).any(-1))):
        product[row] = scale(left[row][:, None], right[row[:-1]]).sum(0)
    return product


def _infer_solve(left: Abstract, right: Abstract) -> Abstract:
    a, b = array_operand(left), array_operand(right)
    if a.dtype != b.dtype or a.dtype.kind not in "fc" or (a.ndim, b.ndim) != (2, 2):
        raise CompileError("the solve primitive needs two matrices of one inexact dtype")
    return Array.fresh(a.dtype, b.shape)


def _reduce(operation: Elementwise, x: Any, axes: tuple[int, ...]) -> Any:
    assert operation.ufunc is not None
    return operation.ufunc.reduce(x, axes, x.dtype)


# reduce(operation, array, axes): in the array's dtype, and in any grouping.
reduce = Primitive(
    "reduce",
    _infer_reduce,
    _reduce,
    raises=_reduce_raises,
    reads=True,
    is_fusible=True,
    index_map=lambda _, x, axes: _reduce_map(x, known_value(axes), 1),
    cost=101,
    batch=lambda axes: tuple(axis + 1 for axis in axes),
    linear=_linear_if_sum,
)
# first_true(booleans, axis): the first place along the axis that is true, or else its length.
first_true = Primitive(
    "first_true",
    _infer_first_true,
    _first_true,
    reads=True,
    is_fusible=True,
    index_map=lambda x, axis: _reduce_map(x, (known_value(axis),), 0),
    cost=reduce.cost,
)
# scan(operation, array, axis): running results, strictly in order.
scan = Primitive(
    "scan",
    _infer_scan,
    lambda op, x, axis: op.ufunc.accumulate(x, axis, x.dtype),
    reads=True,
    linear=_linear_if_sum,
)
_product = functools.partial(
    Primitive,
    infer=_infer_matmul,
    raises=_matmul_raises,
    reads=True,
    needs_address=True,
    linear=(0, 1),
)
matmul = _product("matmul", evaluate=lambda a, b: np.matmul(a, b, order="C"))
# scaled_matmul(a, b): of real floats. As in `scale`, a zero annihilates a NaN or an infinity.
scaled_matmul = _product("scaled_matmul", evaluate=_scaled_matmul)
solve = Primitive(
    "solve", _infer_solve, np.linalg.solve, raises=True, reads=True, needs_address=True, linear=(1,)
)
