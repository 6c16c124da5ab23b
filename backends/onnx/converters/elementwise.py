"""Elementwise primitives and conversions: their dtypes, and how Python's numbers fail."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from anfjit.backends.onnx import ops
from anfjit.backends.onnx.converters import floats, integers
from anfjit.backends.onnx.converters.table import converts, fresh, option
from anfjit.backends.onnx.tensors import (
    BOOL,
    F32,
    F64,
    I64,
    DType,
    Tensor,
    current,
    equal,
    limits,
    refuse,
    require,
)
from anfjit.backends.onnx.values import read
from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.prim.conversions import element_may_not_fit
from anfjit.ir.prim.elementwise import Elementwise, element_type, may_not_fit

_ANY_DTYPE: dict[str, Callable[..., Tensor]] = {
    "equal": equal,
    "not_equal": lambda a, b: ~equal(a, b),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": lambda a, b: ops.cast(a, BOOL) & ops.cast(b, BOOL),
    "logical_or": lambda a, b: ops.cast(a, BOOL) | ops.cast(b, BOOL),
    "logical_xor": lambda a, b: ops.cast(a, BOOL) ^ ops.cast(b, BOOL),
    **dict.fromkeys(("logical_not", "not_"), lambda x: ~ops.cast(x, BOOL)),
    **dict.fromkeys(("positive", "conjugate", "stop_gradient", "real"), lambda x: x),
    "where": ops.select,
}
_ON_BOOLS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("add", "maximum", "fmax", "bitwise_or"), operator.or_),
    **dict.fromkeys(("multiply", "scale", "minimum", "fmin", "bitwise_and"), operator.and_),
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
}


def converted(x: Tensor, dtype: DType) -> Tensor:
    """A C cast."""
    if dtype.kind == "c":
        refuse("compute with complex numbers")
    if dtype.kind not in "iu" or x.dtype == dtype:
        return ops.cast(x, dtype)
    if x.dtype.kind == "f" and x.data is None:
        ops.bound_integers(lambda: x, x.low, x.high)
        if dtype.itemsize < 8 or current().target.largest_integer:
            x = ops.cast(x, I64)
    return integers.wrapped(x, dtype)


def apply(primitive: Elementwise, operands: list[Tensor], dtype: DType) -> Tensor:
    """With NumPy's meaning, on operands that have been cast to the signature."""
    name, kind = primitive.name, operands[-1].dtype.kind
    if primitive.compares and (kind == "b" or operands[0].dtype != operands[1].dtype):
        operands = [integers.as_signed(x) for x in operands]
    result: Tensor | None = None
    if name in _ANY_DTYPE:
        result = _ANY_DTYPE[name](*operands)
    elif kind == "b" and name in _ON_BOOLS:
        result = _ON_BOOLS[name](*operands)
    elif kind != "f":
        result = integers.apply(name, operands, dtype)
    elif name in floats.FUNCTIONS:
        result = floats.FUNCTIONS[name](*operands)
    if result is None:
        refuse(f"compute `{name}` on {operands[0].dtype}")
    return result


def _as_double(x: Tensor) -> Tensor:
    """Python divides and compares an int without rounding it first."""
    if x.dtype.kind == "i":
        ops.bound(ops.between(x, -(2**53), 2**53), "compute this exactly on an int beyond 2**53")
    return ops.cast(x, F64)


def _apply_python(primitive: Elementwise, operands: list[Tensor], dtype: DType) -> Tensor:
    name, kinds = primitive.name, {x.dtype.kind for x in operands}
    if kinds == {"i"} and (result := integers.apply_python(name, operands)) is not None:
        return result
    if name == "divide" or kinds == {"i", "f"}:
        operands = list(map(_as_double, operands))
    result = apply(primitive, operands, dtype)
    if name in ("divide", "floor_divide", "remainder"):
        require(~equal(operands[1], 0))
    elif name == "power":  # an overflow, a pole, or a complex result
        require(
            floats.isfinite(result) | ~(floats.isfinite(operands[0]) & floats.isfinite(operands[1]))
        )
    return result


def elementwise(node: CNode, *given: Any) -> Any:
    types = node.operand_types
    signature = node.callee.signature(types)
    if any(dtype.kind == "c" for dtype in (*signature.inputs, signature.output)):
        refuse("compute with complex numbers")
    operands = []
    for value, kind, dtype in zip(given, types, signature.inputs):
        if may_not_fit(kind, dtype) and node.callee is not prim.where:
            require(ops.between(read(value), *limits(dtype)))
        operands.append(converted(read(value), dtype))
    compute = _apply_python if signature.python else apply
    result = compute(node.callee, operands, signature.output)
    if F64 in signature.inputs and not current().target.has_doubles and result.data is None:
        result = _in_float32(node.callee, operands, result)
    return fresh(node, result)


def _in_float32(primitive: Elementwise, operands: list[Tensor], result: Tensor) -> Tensor:
    """On operands that float32 holds, it gives what float64 would, or that rounded."""
    narrow = [x for x in map(_exactly_float32, operands) if x is not None]
    if len(narrow) == len(operands):
        if primitive.compares or primitive in (prim.where, prim.negative, prim.absolute):
            return ops.cast(apply(primitive, narrow, F32), result.dtype)
        if primitive in (prim.add, prim.subtract, prim.multiply, prim.scale, prim.divide):
            result.rounded = apply(primitive, narrow, F32)
    return result


def _exactly_float32(x: Tensor) -> Tensor | None:
    if x.dtype != F64:
        return x
    if x.data is not None:
        return ops.cast(x, F32) if (x.data.astype(F32) == x.data).all() else None
    source = made.inputs[0] if (made := x.made_by("Cast")) else x
    is_small = max(-source.low, source.high) <= 2**24
    return ops.cast(source, F32) if source.dtype == F32 or is_small else None


converts(prim.astype)(lambda node, x, dtype: fresh(node, converted(read(x), option(dtype))))


def _require_fit(x: Tensor, dtype: DType) -> None:
    low, high = limits(dtype)
    if x.dtype.kind != "f":
        require(ops.between(x, low, high))
    else:
        require(((x > float(low - 1)) | equal(x, float(low))) & (x < float(high + 1)))


@converts(prim.as_element)
def _as_element(node: CNode, value: Any, dtype: Any) -> Any:
    if element_may_not_fit(*node.operand_types):
        _require_fit(read(value), option(dtype))
    return fresh(node, converted(read(value), option(dtype)))


@converts(prim.as_python)
def _as_python(node: CNode, value: Any, _kind: Any) -> Any:
    if (dtype := element_type(node.type).dtype) == I64:
        _require_fit(read(value), I64)
    return fresh(node, converted(read(value), dtype))


def _wide_sum(a: Any, b: Any, c: Any, checked: bool) -> Tensor:
    product = integers.exact("Mul", read(a), read(b))
    total = integers.exact("Add", product, read(c))
    if checked and not current().target.largest_integer:
        a, b, c = (ops.cast(read(x), F64) for x in (a, b, c))
        ops.bound(abs(a * b) + abs(c) < 0.99 * 2**63, "form a product beyond 64 bits")
    return total


@converts(prim.product_remainder)
def _product_remainder(node: CNode, a: Any, b: Any, c: Any, modulus: Any) -> Any:
    require(~equal(read(modulus), 0))
    return fresh(node, integers.remainder(_wide_sum(a, b, c, True), read(modulus)))


@converts(prim.product_and)
def _product_and(node: CNode, a: Any, b: Any, c: Any, mask: Any) -> Any:
    total = _wide_sum(a, b, c, checked=read(mask).low < 0)
    return fresh(node, integers.MODULAR["bitwise_and"](total, read(mask)))
