"""MindSpore's operators for each tensor operation. A converter may give NotImplemented."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.backends.mindir.messages import DTYPES, Graph, Name
from anfjit.backends.onnx.tensors import F32, F64, Operation, Tensor, static_size

# The imported operators that stay whole: see `onnx/converters/operators.py`.
WHOLE = (
    *("Conv", "ConvTranspose", "MaxPool", "GlobalAveragePool", "BatchNormalization", "Gemm"),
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


@_converts("Max", "Min")
def _extreme(g: Graph, op: Operation, value: Values) -> Name:
    """MindSpore's loses a NaN in its first operand, so a constant goes there."""
    a, b = sorted(op.inputs, key=_may_have_nan)
    result = g.apply(f"{op.name}imum", value(a), value(b))
    if not _may_have_nan(a):
        return result
    return g.apply("Select", g.apply("IsNan", value(a)), value(a), result)


def _may_have_nan(x: Tensor) -> bool:
    return x.dtype.kind == "f" and (x.data is None or bool(np.isnan(x.data).any()))


@_converts("Mod")
def _modulo(g: Graph, op: Operation, value: Values) -> Any:
    """MindSpore takes the quotient in float64, so its own is exact only for small operands."""
    (a, b), dtype = map(value, op.inputs), op.inputs[0].dtype
    if dtype.kind == "f":
        return _float32_remainder(g, a, b) if dtype == F32 else NotImplemented
    if all(max(-x.low, x.high) <= 2**32 for x in op.inputs):
        return g.apply("FloorMod", a, b)
    zero = np.zeros((), dtype)
    rest = g.apply("Sub", a, g.apply("Mul", g.apply("RealDiv", a, b), b))
    differs = g.apply("NotEqual", g.apply("Less", rest, zero), g.apply("Less", b, zero))
    is_over = g.apply("LogicalAnd", differs, g.apply("NotEqual", rest, zero))
    return g.apply("Select", is_over, g.apply("Add", rest, b), rest)


def _float32_remainder(g: Graph, a: Any, b: Any) -> Name:
    """Long division. 28 bits of a quotient times the 24 of the divisor fit a float64."""
    rest, divisor = (g.apply("Cast", x, DTYPES[F64][1]) for x in (a, b))
    for shift in range(9 * 28, -1, -28):
        rest = g.apply("Mod", rest, g.apply("Mul", divisor, np.asarray(2.0**shift)))
    rest = g.apply("Cast", rest, DTYPES[F32][1])
    rest = g.apply("Select", g.apply("Equal", b, np.zeros((), F32)), np.asarray(np.nan, F32), rest)
    return g.apply("Select", g.apply("Less", g.apply("Abs", a), g.apply("Abs", b)), a, rest)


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
    x, start, stop, axes, step = op.inputs
    axis = axes.data.item()

    def per_axis(bound: Tensor, filler: int) -> Any:
        if bound.data is not None:
            return (filler,) * axis + (bound.data.item(),)
        parts = [np.full(axis, filler, np.int64)] * (axis > 0) + [value(bound)]
        return g.apply("TensorToTuple", g.apply("Concat", g.apply("MakeTuple", *parts), 0))

    whole = (1 << axis) - 1  # a bit for each axis before it
    to_the_start = (stop.high < 0) << axis
    bounds = per_axis(start, 0), per_axis(stop, 0), per_axis(step, 1)
    return g.apply("StridedSlice", value(x), *bounds, whole, whole | to_the_start, 0, 0, 0)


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
    beta = op.attributes["beta"]
    return g.apply("Add", result, scaled(rest[0], beta)) if rest and beta else result


@_converts("BatchNormalization")
def _batch_norm(g: Graph, op: Operation, value: Values) -> Any:
    x, *statistics = map(value, op.inputs)
    if (rank := op.inputs[0].ndim) > 4 or not 0 < op.attributes["epsilon"] <= 1:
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


@_converts("Conv", "ConvTranspose")
def _convolution(g: Graph, op: Operation, value: Values) -> Any:
    x, w, *bias = op.inputs
    mode, sides, strides, dilations = _geometry(op)
    if x.ndim > 4 or mode not in _MODES or static_size(w.shape) is None:
        return NotImplemented
    groups = op.attributes.get("group", 1)
    call = ["Conv2D", _as_image(g, x, value), _as_image(g, w, value)]
    if op.name == "ConvTranspose":
        batch, channels, *extents = op.outputs[0].shape
        if static_size((channels, *extents)) is None:
            return NotImplemented
        shape = _with_batch(g, value(x), batch, (channels, *(1, *extents)[-2:]))
        call = ["Conv2DTranspose", *call[1:], shape]
    y = g.apply(
        *call,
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


def _with_batch(g: Graph, x: Any, batch: Any, rest: tuple[int, ...]) -> Any:
    """A shape whose first extent is that of `x`."""
    if type(batch) is int:
        return batch, *rest
    first = g.apply("Gather", g.apply("TensorShape", x), np.zeros(1, np.int64), 0, 0)
    parts = g.apply("MakeTuple", first, np.asarray(rest, np.int64))
    return g.apply("TensorToTuple", g.apply("Concat", parts, 0))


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
