"""Lowers elementwise primitives and conversions: their checks, then a body that cannot fail."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode, Node
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import F64, I64, machine_type
from anfjit.ir.prim.conversions import is_checked
from anfjit.ir.prim.elementwise import DType, Elementwise, element_type, may_not_fit
from anfjit.ir.types.abstract import FLOAT, INT, Array, Extent, Scalar, scalar_of
from anfjit.ir.types.values import known_value
from anfjit.passes.fusion.fuse import operation_cost
from anfjit.passes.lower.array_values import ArrayValue, Index, Lazy, Nest
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.division import by_one_number
from anfjit.passes.lower.kernels.nests import place
from anfjit.passes.lower.kernels.relaxed import relaxed_form


@lowers(Elementwise)
def _elementwise(c: Lowering, node: CNode, *_: Any) -> Any:
    primitive: Elementwise = node.callee
    signature = primitive.signature(node.operand_types)
    operands = [_operand(c, x, dtype) for x, dtype in zip(node.operands, signature.inputs)]
    relaxed = relaxed_form(c, node, operands)
    if signature.python:
        result = (relaxed or primitive.python or primitive.scalar)(*operands)
        for test, error in primitive.failures(result, *operands) if primitive.failures else ():
            c.fail_if(test, error)
        return result
    if primitive.in_math and all(scalar_of(kind) == FLOAT for kind in node.operand_types):
        return ops.python_math(primitive.name, *operands)  # type: ignore[arg-type]

    dtypes = [
        x.type.dtype if isinstance(x, ArrayValue) else wanted
        for x, wanted in zip(operands, signature.inputs)
    ]

    scalar = relaxed or by_one_number(c.b, primitive, operands) or primitive.scalar
    if primitive is prim.power and signature.output.kind == "f" and _has_one_exponent(*operands):
        scalar = numbers.power_or_root

    def compute(*elements: Number) -> Number:
        given = map(_cast_from, elements, dtypes, signature.inputs)
        return rounded(scalar(*given), signature.output)

    return _map(c, node, compute, operands)


def _has_one_exponent(base: Any, exponent: Any) -> bool:
    if not isinstance(exponent, ArrayValue):
        return isinstance(base, ArrayValue)
    is_spread = isinstance(base, ArrayValue) and base.size is not ops.ONE
    return exponent.size is ops.ONE and (is_spread or not exponent.shape)


def rounded(result: Number, dtype: DType) -> Number:
    """Arithmetic on `float16` is done in `float32`."""
    return numbers.cast(result, dtype) if dtype.char == "e" else result


def _cast_from(value: Number, source: DType, dtype: DType) -> Number:
    return value if source == dtype else numbers.cast(value, dtype)


def _operand(c: Lowering, node: Node, dtype: DType) -> Number | ArrayValue:
    if isinstance(node.type, Array):
        return c.value(node)
    value = c.number(node)
    if may_not_fit(node.type, dtype):
        _check_range(c, numbers.parts(value)[0], dtype)
    return _cast_scalar(value, element_type(node.type), dtype)


def _cast_scalar(value: Number, source: Scalar, dtype: DType) -> Number:
    if source == INT and dtype.kind in "fc":
        value = numbers.cast(value, np.dtype(float))  # NumPy goes through a Python float
    return numbers.cast(value, dtype)


def _check_range(c: Lowering, value: Expr, dtype: DType) -> None:
    target = machine_type(dtype)
    low, high = max(target.lowest, value.type.lowest), min(target.highest, value.type.highest)
    error = OverflowError(f"Python integer {{}} out of bounds for {dtype}")
    c.fail_if((value < low) | (value > high), error, value)


def _map(
    c: Lowering, node: CNode, compute: Callable[..., Number], operands: list[Number | ArrayValue]
) -> Any:
    kind = node.type
    arrays = [operand for operand in operands if isinstance(operand, ArrayValue)]
    shape = broadcast_shape(
        c, [x.shape for x in arrays], kind.shape if isinstance(kind, Array) else ()
    )
    spread = [
        broadcast(x, kind, shape) if isinstance(x, ArrayValue) and isinstance(kind, Array) else x
        for x in operands
    ]

    def element(k: Nest, index: Index) -> Number:
        return compute(*(x.at(k, index) if isinstance(x, ArrayValue) else x for x in spread))

    if not isinstance(kind, Array):
        return element(Nest(c.b), ())
    arrays = [operand for operand in spread if isinstance(operand, ArrayValue)]
    result = Lazy(
        kind,
        shape,
        element,
        list(dict.fromkeys(read for array in arrays for read in array.reads)),
        operation_cost(node) + sum(array.cost for array in set(arrays)),
        all(array.is_flat and array.type.order == kind.order for array in arrays),
    )
    return place(c, node, result)


def broadcast_shape(
    c: Lowering,
    shapes: Sequence[Sequence[Expr]],
    known: Sequence[Extent],
    mismatch: type[Exception] = ValueError,
) -> list[Expr]:
    result = []
    for axis, extent in enumerate(known, -len(known)):
        given = [shape[axis] for shape in shapes if len(shape) >= -axis]
        common = ops.ONE
        if extent is not None:
            fixed = ops.const(extent) if isinstance(extent, int) else c.extents.get(extent)
            common = ops.ONE if fixed is None else fixed
        is_final = common is not ops.ONE
        for other in dict.fromkeys(given):
            clash = other.ne(common) & other.ne(1) & (ops.TRUE if is_final else common.ne(1))
            error = mismatch("operands could not be broadcast together with extents {} and {}")
            c.fail_if(clash, error, common, other)
            if not is_final and other is not ops.ONE:
                common = ops.select(common.eq(1), other, common)
        result.append(common)
    return result


def broadcast(array: ArrayValue, kind: Array, shape: Sequence[Expr]) -> ArrayValue:
    """`array` as one of a shape that it is known to broadcast to. It may drop leading 1s."""
    if list(array.shape) == list(shape):
        return array
    padding = len(array.shape)
    wanted = [*[ops.ONE] * padding, *shape][len(shape) :]
    steps = [
        ops.ONE if own is other else ops.convert(own.ne(1), I64)
        for own, other in zip(array.shape, wanted, strict=True)
    ]

    def element(k: Nest, index: Index) -> Number:
        given = [*[ops.ZERO] * padding, *index][len(index) :]
        return array.at(k, [i * step for i, step in zip(given, steps, strict=True)])

    # Where the extents turn out equal, an aligned read still is one; `assign` compares them.
    reads = [(m, aligned and len(m.shape) == len(shape)) for m, aligned in array.reads]
    spread = Array(array.type.dtype, kind.shape, kind.order)
    uniform = all(own is ops.ONE for own in array.shape)
    return Lazy(spread, shape, element, reads, array.cost, flat=uniform)


@lowers(prim.astype)
def _astype(c: Lowering, node: CNode, x: Any, _: None) -> Any:
    source, dtype = node.inputs[1], known_value(node.inputs[2].type)
    if not isinstance(x, ArrayValue):
        return numbers.cast(c.number(source), dtype)
    assert isinstance(node.type, Array)

    def element(k: Nest, index: Index) -> Number:
        return numbers.cast(x.at(k, index), dtype)

    flat = x.is_flat and x.type.order == node.type.order
    return place(c, node, Lazy(node.type, x.shape, element, x.reads, x.cost + 1, flat))


@lowers(prim.as_element)
def _as_element(c: Lowering, node: CNode, *_: Any) -> Number:
    source, dtype = element_type(node.inputs[1].type), known_value(node.inputs[2].type)
    value = c.number(node.inputs[1])
    if is_checked(source, dtype):
        real = numbers.parts(value)[0]
        if real.type.kind == "f":
            target = machine_type(dtype)
            whole = _truncate(c, real)
            outside = (whole < float(target.lowest)) | (whole >= float(target.highest + 1))
            c.fail_if(outside, OverflowError(f"the float is out of bounds for {dtype}"))
            return ops.convert(whole, target)
        _check_range(c, real, dtype)
    return _cast_scalar(value, source, dtype)


def _truncate(c: Lowering, x: Expr) -> Expr:
    c.fail_if(numbers.is_nan(x), ValueError("cannot convert float NaN to integer"))
    c.fail_if(numbers.is_infinite(x), OverflowError("cannot convert float infinity to integer"))
    return ops.float_op(Op.TRUNC, ops.convert(x, F64))


@lowers(prim.as_python)
def _as_python(c: Lowering, node: CNode, *_: Any) -> Number:
    value, cls = c.number(node.inputs[1]), known_value(node.inputs[2].type)
    if cls is not int:
        return numbers.cast(value, np.dtype(cls))
    real = numbers.parts(value)[0]
    too_large = LeavesNativeRange("a Python int does not fit in 64 bits")
    if real.type.kind == "f":
        real = ops.convert(real, F64)
        with c.b.when(~((real >= -(2.0**63)) & (real < 2.0**63)), rare=True):
            _truncate(c, real)
            c.fail(too_large)
        return ops.whole_number(real)
    elif real.hi > I64.highest:
        c.fail_if(real > I64.highest, too_large)
    return ops.convert(real, I64)
