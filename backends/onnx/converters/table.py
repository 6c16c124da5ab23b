"""The tables of converters, and what they all need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from anfjit.backends.onnx import ops, values
from anfjit.backends.onnx.tensors import I64, Tensor, known, require, settled
from anfjit.backends.onnx.values import Number, Record
from anfjit.ir.graph import CNode
from anfjit.ir.types import records
from anfjit.ir.types.abstract import Array, Const, Scalar

F = TypeVar("F", bound=Callable[..., Any])

# By primitive. A converter takes the node and the values of its operands.
CONVERTERS: dict[Any, Callable[..., Any]] = {}
# By library function, for those that ONNX says better than their expansions do. Its converter
# takes the node and the call's arguments, and may give NotImplemented.
WHOLE_CALLS: dict[Any, Callable[..., Any]] = {}


def converts(*keys: Any, table: dict[Any, Any] = CONVERTERS) -> Callable[[F], F]:
    def register(converter: F) -> F:
        table.update(dict.fromkeys(keys, converter))
        return converter

    return register


def fresh(node: CNode, tensor: Tensor) -> Any:
    """The number or the new array that a node gives."""
    kind = node.type
    if isinstance(kind, Array):
        return values.allocate(tensor, frozenset({(node, True)}), kind.order)
    is_python = kind.python if isinstance(kind, Scalar) else not isinstance(kind.value, np.generic)  # type: ignore[attr-defined]
    return Number(tensor, is_python)


def integer(value: Any) -> Any:
    """An int if it is a constant, and else a scalar tensor."""
    return settled(ops.cast(values.read(value), I64))


def extent(value: Any) -> Any:
    require((given := integer(value)) >= 0)
    return settled(ops.maximum(given, 0))


def option(value: Any) -> Any:
    """The Python value of an operand that is a constant by its nature, such as an axis."""
    if isinstance(value, Record):
        return records.construct(value.kind, value.label, [option(item) for item in value.items])
    return value.value if isinstance(value, Const) else known(values.read(value))
