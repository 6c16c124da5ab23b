"""Primitives that act on numbers, and on arrays element by element."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.ops import c_name
from anfjit.ir.primitive import Primitive
from anfjit.ir.types import shapes
from anfjit.ir.types.abstract import (
    DTYPE_NAMES,
    INT,
    PYTHON_TYPES,
    SCALAR_TYPES,
    Abstract,
    Array,
    Const,
    Scalar,
    native,
    scalar_of,
)

DType: TypeAlias = np.dtype[Any]
# Conditions under which an operation fails, each with the exception that it then raises.
Failures: TypeAlias = Iterable[tuple[Expr, BaseException]]
Partials: TypeAlias = tuple[Callable[..., Any] | None, ...]


@dataclass(frozen=True)
class Signature:
    """The dtypes that an operation computes in, and whether Python's rules apply, or NumPy's."""

    inputs: tuple[DType, ...]
    output: DType
    python: bool = False


@dataclass(eq=False, repr=False, kw_only=True)
class Elementwise(Primitive):
    """`scalar` is the operation on loop IR numbers, which have been cast to the signature.

    On Python numbers alone, `operator` sets the meaning: `python` replaces `scalar` if given, and
    `failures(result, *operands)` lists the exceptions. `kinds` are the dtype kinds that compile.
    `identity` gives a reduction's start for a dtype. One that is `in_math` has the bits of Python's
    `math` on Python floats alone, but NumPy's result type and no exceptions.

    `derivative` has a function of `(*operands, result)` per operand, which gives the partial
    derivative in NumPy's notation, or None where that is zero. With a real result of a complex
    operand, it is the `p` in `dy = real(p * dz)`.
    """

    scalar: Callable[..., Any]
    ufunc: np.ufunc | None = None
    operator: Callable[..., Any] | None = None
    python: Callable[..., Any] | None = None
    failures: Callable[..., Failures] | None = None
    kinds: str = "biuf"
    compares: bool = False
    reads_bits: bool = False  # of a float, so that a float32 cannot stand for a float16
    in_math: bool = False
    identity: Callable[[DType], Any] | None = None
    resolve: Callable[..., Signature] | None = None
    derivative: Partials | None = None

    def __post_init__(self) -> None:
        self.infer, self.raises = functools.lru_cache(512)(self._infer), self._raises
        self.reads = True
        self.is_fusible = self.is_cheap = self.takes_any_storage = True
        self.evaluate = self.evaluate or self.operator or self.ufunc
        if self.in_math:
            self.evaluate = self._as_math_does

    def _as_math_does(self, *operands: Any) -> Any:
        assert self.ufunc is not None
        if all(type(operand) is float for operand in operands):
            with contextlib.suppress(OverflowError, ValueError):
                return np.float64(getattr(math, c_name(self.name))(*operands))
        return self.ufunc(*operands)

    def signature(self, operands: Iterable[Abstract]) -> Signature:
        operands = tuple(operands)
        elements = tuple(map(element_type, operands))
        if self.resolve is not None:
            return self.resolve(*elements)
        all_scalar = not any(isinstance(operand, Array) for operand in operands)
        found = _resolve(self, elements, all_scalar)
        if self.compares and not found.python and any(_needs_range_check(found, operands)):
            # NumPy compares exactly with a Python int that the other dtype cannot hold.
            return _resolve(self, tuple(Scalar(e.dtype) for e in elements), False)
        return found

    def _infer(self, *operands: Abstract) -> Abstract:
        signature = self.signature(operands)
        shape = shapes.broadcast(shapes.shapes_of(operands))
        if not shape:
            return Scalar(signature.output, signature.python)
        return Array.fresh(signature.output, shape, shapes.result_order(operands, len(shape)))

    def _raises(self, *operands: Abstract) -> bool:
        signature = self.signature(operands)
        if signature.python:
            return self.failures is not None and self._can_fail(signature, operands)
        return shapes.may_mismatch(shapes.shapes_of(operands)) or any(
            _needs_range_check(signature, operands)
        )

    def _can_fail(self, signature: Signature, operands: tuple[Abstract, ...]) -> bool:
        from anfjit.ir.loops import numbers, ops
        from anfjit.ir.loops.node import temporary
        from anfjit.ir.loops.types import machine_type

        assert self.failures is not None
        values = [
            numbers.literal(operand.value, dtype)
            if isinstance(operand, Const)
            else numbers.from_parts(
                [temporary(machine_type(dtype), 0) for _ in range(1 + (dtype.kind == "c"))]
            )
            for operand, dtype in zip(operands, signature.inputs, strict=True)
        ]
        result = (self.python or self.scalar)(*values)
        return any(test is not ops.FALSE for test, _ in self.failures(result, *values))


def element_type(operand: Abstract) -> Scalar:
    element = Scalar(native(operand.dtype)) if isinstance(operand, Array) else scalar_of(operand)
    if element is None:
        if isinstance(operand, Const) and isinstance(operand.value, int):
            raise CompileError(f"the integer {operand.value} does not fit in 64 bits")
        raise CompileError(f"cannot compile arithmetic on {operand}")
    return element


def is_numeric(operand: Abstract) -> bool:
    return isinstance(operand, Array) or scalar_of(operand) is not None


def weak_type(element: Scalar) -> Any:
    """How an operand takes part in NumPy's promotion."""
    weak = element.python and element.dtype.kind != "b"
    return PYTHON_TYPES[element.dtype.kind] if weak else element.dtype


def sample(element: Scalar) -> Any:
    return PYTHON_TYPES[element.dtype.kind](1) if element.python else element.dtype.type(1)


def supported(dtype: DType) -> DType:
    if dtype not in DTYPE_NAMES:
        raise CompileError(f"cannot compile arithmetic in {dtype}")
    return dtype


@functools.cache
def _resolve(primitive: Elementwise, elements: tuple[Scalar, ...], all_scalar: bool) -> Signature:
    assert primitive.ufunc is not None
    if len(elements) != primitive.ufunc.nin:
        raise CompileError(f"`{primitive.name}` takes {primitive.ufunc.nin} operands")
    try:
        found = None
        if all_scalar and primitive.operator is not None:
            found = _python_signature(primitive, elements)
        if found is None:
            kinds = [weak_type(element) for element in elements]
            if not any(isinstance(kind, np.dtype) for kind in kinds):
                kinds = [element.dtype for element in elements]
            *inputs, output = primitive.ufunc.resolve_dtypes((*kinds, None))
            found = Signature(tuple(map(supported, inputs)), supported(output))
    except TypeError as error:
        raise AlwaysRaises(error.with_traceback(None)) from None
    for dtype in found.inputs:
        if dtype.kind not in primitive.kinds or (dtype == np.float16 and primitive.reads_bits):
            raise CompileError(f"cannot compile `{primitive.name}` on {dtype}")
    return found


def _python_signature(primitive: Elementwise, elements: tuple[Scalar, ...]) -> Signature | None:
    """CPython is asked who handles the operator: `1j * np.float64(2)` is Python's business."""
    assert primitive.operator is not None
    if not any(element.python for element in elements):
        return None
    widened = [INT if len(elements) == 1 and e.dtype.kind == "b" else e for e in elements]
    result = SCALAR_TYPES.get(type(primitive.operator(*map(sample, widened))))
    if result is None or not result.python:
        return None
    dtypes = [element.dtype for element in elements]
    if primitive.compares and {dtype.kind for dtype in dtypes} == {"i", "f"}:
        return Signature(tuple(dtypes), result.dtype, True)
    common = np.result_type(*dtypes, *([] if result.dtype.kind == "b" else [INT.dtype]))
    return Signature((common,) * len(elements), result.dtype, True)


def _needs_range_check(signature: Signature, operands: tuple[Abstract, ...]) -> list[bool]:
    return [
        may_not_fit(operand, dtype)
        for operand, dtype in zip(operands, signature.inputs, strict=True)
    ]


def may_not_fit(operand: Abstract, dtype: DType) -> bool:
    """Whether `operand` is a Python int that may lie outside an integer `dtype`."""
    if scalar_of(operand) != INT or dtype.kind not in "iu" or dtype == INT.dtype:
        return False
    limits = np.iinfo(dtype)
    return not (isinstance(operand, Const) and limits.min <= operand.value <= limits.max)
