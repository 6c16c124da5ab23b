"""Elementwise primitives that are given by a formula in NumPy's notation."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.loops import numbers
from anfjit.ir.loops.node import temporary
from anfjit.ir.loops.types import machine_type
from anfjit.ir.prim.elementwise import Elementwise, Partials, Signature, supported, weak_type
from anfjit.ir.types.abstract import SCALAR_TYPES, Scalar


class Symbolic(NDArrayOperatorsMixin):
    """What a formula is called with. It turns ufuncs and `np.where` into `apply`."""

    def apply(self, primitive: Elementwise, *operands: Any) -> Any:
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        options.pop("out", None)  # `y += 1` rebinds `y`, as it does for a number
        if method != "__call__" or options:
            raise TypeError(f"a formula cannot use this form of `{ufunc.__name__}`")
        return self.apply(_primitive(ufunc), *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return self.apply(_primitive(function), *operands)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its operands; use `np.where`")


def _primitive(function: Any) -> Elementwise:
    if not isinstance(found := prim.BY_NAME.get(function.__name__), Elementwise):
        raise TypeError(f"a formula can use ufuncs and `where`, but not `{function.__name__}`")
    return found


class _Element(Symbolic):
    """A number of the loop IR."""

    def __init__(self, number: Any, dtype: np.dtype[Any], costs: list[int]) -> None:
        self.number, self.dtype, self.costs = number, dtype, costs

    def apply(self, primitive: Elementwise, *operands: Any) -> _Element:
        kinds = [
            Scalar(x.dtype) if isinstance(x, _Element) else SCALAR_TYPES[type(x)] for x in operands
        ]
        signature = primitive.signature(kinds)
        self.costs.append(primitive.cost)
        result = primitive.scalar(*map(_number, operands, signature.inputs))
        return _Element(result, signature.output, self.costs)


def _number(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, _Element):
        return numbers.cast(value.number, dtype)
    return numbers.literal(dtype.type(value), dtype)


def from_formula(
    name: str, formula: Callable[..., Any], derivative: Partials | None
) -> Elementwise:
    count, costs = len(inspect.signature(formula).parameters), [1]

    def resolve(*elements: Scalar) -> Signature:
        if len(elements) != count:
            raise CompileError(f"`{name}` takes {count} operands, not {len(elements)}")
        samples = (kind(0) if isinstance(kind, type) else kind for kind in map(weak_type, elements))
        dtype = supported(np.result_type(*samples, 1.0))
        if dtype.kind != "f":
            raise CompileError(f"`{name}` takes real numbers, not {dtype}")
        return Signature((dtype,) * count, dtype)

    def evaluate(*operands: Any) -> Any:
        dtype = np.result_type(*operands, 1.0)
        arrays = np.broadcast_arrays(*(np.array(x, dtype) for x in operands))
        return np.array(formula(*(np.array(x)[()] for x in arrays)), dtype)[()]

    def scalar(*operands: Any) -> Any:
        dtype = np.dtype(f"f{operands[0].type.size}")
        return _number(formula(*(_Element(x, dtype, costs) for x in operands)), dtype)

    if derivative is not None and len(derivative) != count:
        raise TypeError(f"`{name}` has {count} operands, but {len(derivative)} derivatives")
    scalar(*(temporary(machine_type(np.dtype(float)), 0) for _ in range(count)))  # fails early
    return Elementwise(
        name,
        evaluate=evaluate,
        scalar=scalar,
        resolve=resolve,
        cost=sum(costs),
        derivative=derivative,
    )
