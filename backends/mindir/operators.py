"""MindSpore's operators for each tensor operation. A converter may give NotImplemented."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.backends.mindir.messages import DTYPES, Graph, Name
from anfjit.backends.onnx.tensors import Operation, Tensor

# The imported operators that stay whole: see `onnx/converters/operators.py`.
WHOLE = (
    *("Conv", "MaxPool", "GlobalAveragePool", "BatchNormalization", "Gemm"),
    *("Relu", "Sigmoid", "Softmax"),
)
_NCHW = 0

# A converter takes the graph, the operation, and a function that gives the value of a tensor.
Values = Callable[[Tensor], Any]
CONVERTERS: dict[str, Callable[[Graph, Operation, Values], Any]] = {}


def _converts(*names: str) -> Callable[[Any], Any]:
    def register(converter: Any) -> Any:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


_ALIKE = {
    **{name: name for name in ("Abs", "Add", "Atan", "Ceil", "Cos", "Equal", "Erf", "Exp")},
    **{name: name for name in ("Floor", "Less", "Log", "Mul", "Neg", "Pow", "Sigmoid", "Sin")},
    **{name: name for name in ("Sqrt", "Sub", "Tanh")},
    "And": "LogicalAnd",
    "Or": "LogicalOr",
    "Not": "LogicalNot",
    "Xor": "NotEqual",
    "Div": "RealDiv",
    "IsNaN": "IsNan",
    "LessOrEqual": "LessEqual",
    "MatMul": "MatMulExt",
    "Max": "Maximum",
    "Min": "Minimum",
    "Relu": "ReLU",
    "Shape": "TensorShape",
    "GatherND": "GatherNd",
    "Where": "Select",
}


@_converts(*_ALIKE)
def _alike(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply(_ALIKE[op.name], *map(value, op.inputs))


def _integers(g: Graph, vector: Tensor, value: Values) -> Any:
    is_known = vector.data is not None
    return tuple(vector.data.tolist()) if is_known else g.apply("TensorToTuple", value(vector))


@_converts("Mod")
def _modulo(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("Mod" if op.attributes.get("fmod") else "FloorMod", *map(value, op.inputs))


@_converts("Round")
def _round(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("Round", value(op.inputs[0]), 0)


@_converts("Cast")
def _cast(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("Cast", value(op.inputs[0]), DTYPES[op.attributes["to"]][1])


@_converts("Reshape", "Expand")
def _reshape(g: Graph, op: Operation, value: Values) -> Name:
    operator = "Reshape" if op.name == "Reshape" else "BroadcastTo"
    return g.apply(operator, value(op.inputs[0]), _integers(g, op.inputs[1], value))


@_converts("Unsqueeze")
def _unsqueeze(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("ExpandDims", value(op.inputs[0]), op.inputs[1].data.item())


@_converts("Transpose")
def _transpose(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("Transpose", value(op.inputs[0]), op.attributes["perm"])


@_converts("Concat")
def _concat(g: Graph, op: Operation, value: Values) -> Name:
    parts = g.apply("MakeTuple", *map(value, op.inputs))
    return g.apply("Concat", parts, op.attributes["axis"])


@_converts("Slice")
def _slice(g: Graph, op: Operation, value: Values) -> Any:
    if any(bound.data is None for bound in op.inputs[1:]):
        return NotImplemented
    start, stop, axis, step = (bound.data.item() for bound in op.inputs[1:])
    whole = (1 << axis) - 1  # a bit for each axis before it
    bounds = (0,) * axis + (start,), (0,) * axis + (stop,), (1,) * axis + (step,)
    to_the_start = (stop < 0) << axis
    return g.apply(
        "StridedSlice", value(op.inputs[0]), *bounds, whole, whole | to_the_start, 0, 0, 0
    )


@_converts("Gather")
def _gather(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("Gather", *map(value, op.inputs), op.attributes.get("axis", 0), 0)


@_converts("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin")
def _reduce(g: Graph, op: Operation, value: Values) -> Name:
    flags = [False] * (1 + (op.name == "ReduceSum"))
    return g.apply(op.name, value(op.inputs[0]), _integers(g, op.inputs[1], value), *flags)


@_converts("CumSum")
def _cumulative_sum(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("CumSum", value(op.inputs[0]), op.inputs[1].data.item(), False, False)


@_converts("Range")
def _range(g: Graph, op: Operation, value: Values) -> Name:
    """It counts from 0. MindSpore's own must be told a greatest length."""
    count = g.apply("TensorToTuple", g.apply("ExpandDims", value(op.inputs[1]), 0))
    return g.apply("CumSum", g.apply("BroadcastTo", np.ones(1, np.int64), count), 0, True, False)


@_converts("Softmax")
def _softmax(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("Softmax", value(op.inputs[0]), (op.attributes["axis"],))


@_converts("GlobalAveragePool")
def _global_average(g: Graph, op: Operation, value: Values) -> Name:
    return g.apply("ReduceMean", value(op.inputs[0]), tuple(range(2, op.inputs[0].ndim)), True)


@_converts("Gemm")
def _gemm(g: Graph, op: Operation, value: Values) -> Name:
    def scaled(x: Any, factor: float) -> Any:
        return x if factor == 1 else g.apply("Mul", x, np.asarray(factor, np.float32))

    a, b, *rest = map(value, op.inputs)
    product = g.apply("MatMul", a, b, False, bool(op.attributes["transB"]))
    result: Name = scaled(product, op.attributes["alpha"])
    return g.apply("Add", result, scaled(rest[0], op.attributes["beta"])) if rest else result


@_converts("BatchNormalization")
def _batch_norm(g: Graph, op: Operation, value: Values) -> Any:
    x, *statistics = map(value, op.inputs)
    if (rank := op.inputs[0].ndim) > 4:
        return NotImplemented
    x = g.apply("ExpandDims", x, 2) if rank == 3 else x
    found = g.apply("BatchNorm", x, *statistics, False, op.attributes["epsilon"], 0.1, _NCHW)
    y = g.apply("TupleGetItem", found, 0)
    return g.apply("Squeeze", y, (2,)) if rank == 3 else y


def _geometry(op: Operation) -> tuple[str, tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """The mode of padding; the top, bottom, left and right; the strides; and the dilations.

    A sequence is an image of height 1.
    """
    options, rank = op.attributes, op.inputs[0].ndim - 2
    pads = options.get("pads", (0,) * 2 * rank)
    sides = (0, 0) * (2 - rank) + tuple(n for pair in zip(pads, pads[rank:]) for n in pair)
    steps = ((1,) * (4 - rank) + options.get(key, (1,) * rank) for key in ("strides", "dilations"))
    return options.get("auto_pad", "PAD" if any(pads) else "VALID"), sides, *steps  # type: ignore[return-value]


def _as_image(g: Graph, x: Tensor, value: Values) -> Any:
    return g.apply("ExpandDims", value(x), 2) if x.ndim == 3 else value(x)


_MODES = {"PAD": "pad", "VALID": "valid", "SAME_UPPER": "same"}


@_converts("Conv")
def _convolution(g: Graph, op: Operation, value: Values) -> Any:
    x, w, *bias = op.inputs
    mode, sides, strides, dilations = _geometry(op)
    if x.ndim > 4 or mode not in _MODES or not all(type(n) is int for n in w.shape):
        return NotImplemented
    groups = op.attributes.get("group", 1)
    y = g.apply(
        *("Conv2D", _as_image(g, x, value), _as_image(g, w, value)),
        kernel_size=(1, *w.shape[2:])[-2:],
        out_channel=w.shape[0],
        mode=1,
        pad_mode=_MODES[mode],
        pad=sides,
        pad_list=sides,
        format="NCHW",
        stride=strides,
        dilation=dilations,
        group=groups,
        groups=groups,
    )
    y = g.apply("BiasAdd", y, value(bias[0]), _NCHW) if bias else y
    return g.apply("Squeeze", y, (2,)) if x.ndim == 3 else y


@_converts("MaxPool")
def _max_pool(g: Graph, op: Operation, value: Values) -> Any:
    [x], (mode, sides, strides, dilations) = op.inputs, _geometry(op)
    if x.ndim > 4 or mode not in _MODES or max(dilations) > 1:
        return NotImplemented
    image = _as_image(g, x, value)
    if mode == "PAD":
        lowest, options = np.asarray(-np.inf, x.dtype), {"paddings_contiguous": True}
        image = g.apply("PadV3", image, sides[2:] + sides[:2], lowest, mode="constant", **options)
    y = g.apply(
        *("MaxPool", image),
        kernel_size=(1, 1, 1, *op.attributes["kernel_shape"])[-4:],
        strides=strides,
        pad_mode="SAME" if mode == "SAME_UPPER" else "VALID",
        format="NCHW",
    )
    return g.apply("Squeeze", y, (2,)) if x.ndim == 3 else y
