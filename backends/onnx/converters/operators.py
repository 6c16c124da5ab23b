"""The operators of imported models, which an engine runs fastest when it gets them whole.

Each is a function of `passes/library/nn`, whose parameters have the names of ONNX's attributes.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anfjit.backends.onnx.converters.table import WHOLE_CALLS, fresh, option
from anfjit.backends.onnx.tensors import F32, Tensor, output, record
from anfjit.backends.onnx.values import Number, View, read
from anfjit.ir.graph import CNode
from anfjit.ir.types.abstract import NONE, Array


@dataclass(frozen=True)
class _Operator:
    name: str
    inputs: int = 1  # the parameters that are tensors. The others are attributes
    fixed: Mapping[str, Any] = field(default_factory=dict)  # only these values will do
    suits: Callable[..., bool] = lambda *tensors: True
    keeps_shape: bool = True  # of its first operand. If not, it keeps the first axis

    def convert(self, node: CNode, *given: Any, **named: Any) -> Any:
        bound = inspect.signature(node.callee.reference.function).bind(*given, **named)
        operands = [bound.arguments.get(x, NONE) for x in bound.signature.parameters][: self.inputs]
        while operands[-1] == NONE:
            operands.pop()
        attributes = {}
        for key, parameter in list(bound.signature.parameters.items())[self.inputs :]:
            own = bound.arguments.get(key)
            value = parameter.default if own is None else option(own)
            if not (own == NONE or own is None or _is_attribute(value)):
                return NotImplemented
            if key in self.fixed and value != self.fixed[key]:
                return NotImplemented
            if key not in self.fixed and value not in (None, (), "NOTSET"):
                kind = type(parameter.default)
                attributes[key] = kind(value) if kind in (int, float) else value
        if not isinstance(node.type, Array) or not all(
            isinstance(x, View | Number) for x in operands
        ):
            return NotImplemented
        tensors = list(map(read, operands))
        is_usual = all(x.dtype == F32 and 0 not in x.shape for x in tensors)
        # The engines disagree with each other on the last window under `ceil_mode`.
        if not is_usual or not self.suits(*tensors) or attributes.get("ceil_mode"):
            return NotImplemented
        if "auto_pad" in attributes and {*attributes.get("dilations", ())} - {1}:
            return NotImplemented
        if "auto_pad" in attributes:
            attributes.pop("pads", None)
        operation = record(self.name, tensors, **attributes)
        kept = tensors[0].shape if self.keeps_shape else tensors[0].shape[:1]
        rest = (n if isinstance(n, int) else None for n in node.type.shape[len(kept) :])
        return fresh(node, output(operation, F32, (*kept, *rest)))


def _is_attribute(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, int | np.integer) for item in value)
    return isinstance(value, int | float | str | np.number)


def _has_space(x: Tensor, *_: Tensor) -> bool:
    return 3 <= x.ndim <= 5


def _on_images(name: str, inputs: int = 1, **fixed: Any) -> _Operator:
    return _Operator(name, inputs, fixed, _has_space, keeps_shape=False)


_BY_NAME = {
    "windows:conv": _on_images("Conv", 3),
    "pooling:max_pool": _on_images("MaxPool", storage_order=0, outputs=1),
    "pooling:average_pool": _on_images("AveragePool", dilations=None),
    "pooling:global_average_pool": _on_images("GlobalAveragePool"),
    "pooling:global_max_pool": _on_images("GlobalMaxPool"),
    "normalization:batch_norm": _Operator(
        "BatchNormalization",
        5,
        {"training_mode": 0, "outputs": 1},
        lambda *x: len(x) == 5 and x[0].ndim > 1,
    ),
    "normalization:instance_norm": _Operator(
        "InstanceNormalization", 3, suits=lambda *x: len(x) == 3 and _has_space(*x)
    ),
    "normalization:layer_norm": _Operator(
        "LayerNormalization",
        3,
        {"axis": -1, "outputs": 1},
        lambda x, *rest: {y.shape for y in rest} == {x.shape[-1:]},
    ),
    "arithmetic:gemm": _Operator(
        "Gemm", 3, {"transA": 0}, lambda a, b, *_: a.ndim == b.ndim == 2, keeps_shape=False
    ),
    "activations:relu": _Operator("Relu"),
    "activations:leaky_relu": _Operator("LeakyRelu"),
    "activations:elu": _Operator("Elu"),
    "activations:sigmoid": _Operator("Sigmoid"),
    "activations:hard_sigmoid": _Operator("HardSigmoid"),
    "activations:hard_swish": _Operator("HardSwish"),
    "activations:softmax": _Operator("Softmax"),
    "activations:log_softmax": _Operator("LogSoftmax"),
}
OPERATORS = {f"anfjit.passes.library.nn.{name}": own for name, own in _BY_NAME.items()}


def converter_of(function: Any) -> Callable[..., Any] | None:
    """Of a library call that stays whole, whether NumPy's or an operator."""
    name = f"{getattr(function, '__module__', '')}:{getattr(function, '__name__', '')}"
    return OPERATORS[name].convert if name in OPERATORS else WHOLE_CALLS.get(function)
