"""Writes a call of `passes/library/nn` as the one ONNX operator that means the same."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anfjit.backends.onnx import values
from anfjit.backends.onnx.converters.table import fresh, option
from anfjit.backends.onnx.tensors import F32, DType, Shape, Tensor, constant, output, record
from anfjit.backends.onnx.values import Number, Record, View, read
from anfjit.ir.graph import CNode
from anfjit.ir.types.abstract import NONE, Array, Tuple
from anfjit.ir.types.kinds import Kind


@dataclass(frozen=True)
class Operator:
    """The function's parameters have the order of ONNX's inputs, and the names of its attributes.

    `suits`, `extents` and `adds` take the tensors by position and the attributes by name.
    """

    name: str
    inputs: int = 1  # the parameters that are tensors. The others are attributes
    fixed: Mapping[str, Any] = field(default_factory=dict)  # only these values will do
    suits: Callable[..., bool] = lambda *_, **__: True
    extents: Callable[..., Shape] = lambda x, *_, **__: x.shape  # the first few of the result
    dtypes: Mapping[int, DType] = field(default_factory=dict)  # of the inputs that are not float32
    adds: Callable[..., Mapping[str, Any]] = lambda *_, **__: {}  # attributes that shapes imply
    otherwise: Operator | None = None

    def convert(self, node: CNode, *given: Any, **named: Any) -> Any:
        return self.call(node, node.callee.reference.function, *given, **named)

    def call(self, node: CNode, function: Any, /, *given: Any, **named: Any) -> Any:
        """The value of the node, or NotImplemented if the call must be expanded."""
        bound = inspect.signature(function).bind(*given, **named)
        tensors, attributes = self._tensors(bound), self._attributes(bound)
        kinds = node.type.items if isinstance(node.type, Tuple) else (node.type,)
        if (
            tensors is None
            or attributes is None
            or not all(isinstance(kind, Array) and 0 not in kind.shape for kind in kinds)
            or not self.suits(*tensors, **attributes)
        ):
            other = self.otherwise
            return other.call(node, function, *given, **named) if other else NotImplemented
        first = self.extents(*tensors, **attributes)
        operation = record(self.name, tensors, **attributes, **self.adds(*tensors, **attributes))

        def result(kind: Any) -> Tensor:
            rest = (n if isinstance(n, int) else None for n in kind.shape[len(first) :])
            return output(operation, F32, (*first, *rest))

        if isinstance(node.type, Array):
            return fresh(node, result(node.type))
        arrays = [
            values.allocate(result(kind), frozenset({(node, True)}), kind.order)  # type: ignore[attr-defined]
            for kind in kinds
        ]
        return Record(Kind.TUPLE, None, tuple(arrays))

    def _tensors(self, bound: inspect.BoundArguments) -> list[Any] | None:
        """An input that is left out is None."""
        found: list[Any] = []
        for place, key in enumerate(list(bound.signature.parameters)[: self.inputs]):
            own = bound.arguments.get(key, NONE)
            if own == NONE or (isinstance(own, Record) and not own.items):
                found.append(None)
            elif (tensor := _tensor(own, self.dtypes.get(place, F32), place > 0)) is None:
                return None
            else:
                found.append(tensor)
        while found[-1] is None:
            found.pop()
        return found

    def _attributes(self, bound: inspect.BoundArguments) -> dict[str, Any] | None:
        found = {}
        for key, parameter in list(bound.signature.parameters.items())[self.inputs :]:
            own = bound.arguments.get(key)
            value = parameter.default if own is None else option(own)
            if not (own == NONE or own is None or _is_attribute(value)):
                return None
            if key in self.fixed and value != self.fixed[key]:
                return None
            if key not in self.fixed and value not in (None, (), "NOTSET"):
                kind = type(parameter.default)
                found[key] = kind(value) if kind in (int, float) else value
        if "auto_pad" in found:
            found.pop("pads", None)
        return found


def _tensor(value: Any, dtype: DType, may_convert: bool) -> Tensor | None:
    """Constant numbers, and tuples of them, take the dtype if it holds them exactly."""
    parts = value.items if isinstance(value, Record) else (value,)
    if not isinstance(value, View) and not all(isinstance(part, Number) for part in parts):
        return None
    if not isinstance(value, Record) and (tensor := read(value)).dtype == dtype:
        return None if 0 in tensor.shape else tensor
    if isinstance(value, View) or not may_convert or any(x.tensor.data is None for x in parts):
        return None
    given = np.asarray(option(value))
    return constant(exact) if np.array_equal(exact := given.astype(dtype), given) else None


def _is_attribute(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, int | np.integer) for item in value)
    return isinstance(value, int | float | str | np.number)
