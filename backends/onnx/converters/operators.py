"""The operators of imported models, which an engine runs fastest when it gets them whole.

It fuses a run of them, such as a layer norm's, only if each is as the usual exporters write it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anfjit.backends.onnx import ops
from anfjit.backends.onnx.converters.table import WHOLE_CALLS, fresh, option
from anfjit.backends.onnx.converters.whole import Operator
from anfjit.backends.onnx.tensors import F32, I32, I64, Shape, Tensor, binary, broadcast, unary
from anfjit.backends.onnx.values import View, read
from anfjit.ir.graph import CNode


def _is_image(x: Tensor, *_: Tensor, **options: Any) -> bool:
    """The engines disagree with each other on the last window under `ceil_mode`."""
    is_dilated = max(options.get("dilations", (1,))) > 1
    is_agreed = not options.get("ceil_mode") and not ("auto_pad" in options and is_dilated)
    return 3 <= x.ndim <= 5 and is_agreed


def _batch(x: Tensor, *_: Any, **__: Any) -> Shape:
    return x.shape[:1]


def _no_extents(*_: Any, **__: Any) -> Shape:
    return ()


def _on_images(name: str, inputs: int = 1, **fixed: Any) -> Operator:
    return Operator(name, inputs, fixed, _is_image, _batch)


def _windowed(x: Tensor, w: Tensor | None = None, *_: Tensor, **options: Any) -> Shape:
    """Worked out, since a result whose shape is read cannot be fused with its activation."""
    rank, kernel = x.ndim - 2, options["kernel_shape"] if w is None else w.shape[2:]
    pads = options.get("pads", (0,) * 2 * rank)
    strides, dilations = (options.get(key, (1,) * rank) for key in ("strides", "dilations"))
    extents = []
    for axis, n in enumerate(x.shape[2:]):
        margin = pads[axis] + pads[rank + axis] - (kernel[axis] - 1) * dilations[axis]
        margin = 0 if options.get("auto_pad", "").startswith("SAME") else margin
        extents.append(ops.maximum(n + (margin + strides[axis] - 1), 0) // strides[axis])
    return x.shape[0], (x.shape[1] if w is None else w.shape[0]), *extents


def _on_windows(name: str, inputs: int = 1, **fixed: Any) -> Operator:
    return Operator(name, inputs, fixed, _is_image, _windowed)


def _reduction(name: str) -> Operator:
    def suits(x: Tensor, axes: Tensor | None = None, **_: Any) -> bool:
        return axes is not None and axes.data is not None and axes.ndim == 1

    def extents(x: Tensor, axes: Tensor, keepdims: int) -> Shape:
        gone = set((axes.data % x.ndim).tolist())
        kept = (axis for axis in range(x.ndim) if keepdims or axis not in gone)
        return tuple(1 if axis in gone else x.shape[axis] for axis in kept)

    return Operator(f"Reduce{name}", 2, {"noop_with_empty_axes": 0}, suits, extents, {1: I64})


def _recurrent(name: str, inputs: int, **fixed: Any) -> Operator:
    def suits(x: Tensor, w: Tensor, r: Tensor, *rest: Tensor | None, **_: Any) -> bool:
        return type(r.shape[2]) is int and all(own is None or own.ndim == 3 for own in rest[2:4])

    def adds(x: Tensor, w: Tensor, r: Tensor, *_: Any, **__: Any) -> dict[str, int]:
        return {"hidden_size": r.shape[2]}

    fixed |= dict.fromkeys(["clip", "activations", "activation_alpha", "activation_beta"])
    return Operator(name, inputs, {"layout": 0, **fixed}, suits, _no_extents, {4: I32}, adds)


def _resizes_plainly(x: Tensor, roi: Any, *given: Any, mode: str, **options: Any) -> bool:
    crops = options["coordinate_transformation_mode"] == "tf_crop_and_resize"
    has_one = sum(own is not None for own in given) == 1
    return has_one and not crops and (mode == "nearest" or (mode == "linear" and x.ndim == 4))


def _broadcasts_to(x: Tensor, shape: Shape) -> bool:
    return x.ndim <= len(shape) and all(n in (1, m) for n, m in zip(x.shape[::-1], shape[::-1]))


def _is_slope(x: Tensor, slope: Tensor | None = None) -> bool:
    return slope is not None and _broadcasts_to(slope, x.shape)


def _is_affine(a: Tensor, b: Tensor, c: Tensor | None = None, **options: Any) -> bool:
    if not a.ndim == b.ndim == 2:
        return False
    return c is None or _broadcasts_to(c, (a.shape[0], b.shape[not options["transB"]]))


def _pads_outwards(x: Tensor, pads: Tensor, value: Tensor | None = None) -> bool:
    """Without any padding the library gives `x` itself."""
    grows = pads.data is not None and pads.low >= 0 and pads.high > 0
    return grows and (value is None or not value.ndim)


def _has_scalar_bounds(x: Tensor, *bounds: Tensor | None) -> bool:
    """Without any bound the library gives `x` itself."""
    return bool(bounds) and not any(own is not None and own.ndim for own in bounds)


def _padded(x: Tensor, pads: Tensor, *_: Tensor) -> Shape:
    return tuple(n + int(more) for n, more in zip(x.shape, pads.data.reshape(2, -1).sum(0)))


def _gather(dtype: Any, otherwise: Operator | None = None) -> Operator:
    """One index gives a view, which is not for an operator to say."""

    def extents(x: Tensor, indices: Tensor, axis: int) -> Shape:
        return ops.replaced(x.shape, axis % x.ndim, *indices.shape)

    return Operator(
        "Gather", 2, {}, lambda x, i, axis: i.ndim > 0, extents, {1: dtype}, otherwise=otherwise
    )


@dataclass(frozen=True)
class _Pattern:
    """What is more than one operator in the opset that we write."""

    name: str
    convert: Callable[..., Any]


def _gelu(node: CNode, array: Any, approximate: Any = None) -> Any:
    """In the forms that the engines recognise."""
    if not isinstance(array, View) or array.dtype != F32:
        return NotImplemented
    x = read(array)
    if approximate is None or option(approximate) == "none":
        return fresh(node, x * (unary("Erf", x / math.sqrt(2)) + 1) * 0.5)
    inner = (x + binary("Pow", x, 3, None) * 0.044715) * math.sqrt(2 / math.pi)
    return fresh(node, (x * 0.5) * (unary("Tanh", inner) + 1))


def _on_last_axes(node: CNode, function: Any, array: Any, axis: Any = None) -> Any:
    """A softmax from before opset 13 is today's, if those axes are one."""
    operator, first = OPERATORS.get(_name(function.value)), 1 if axis is None else option(axis)
    if not isinstance(operator, Operator) or not isinstance(array, View):
        return NotImplemented
    is_last = first in (-1, len(array.shape) - 1)
    return operator.call(node, function.value, array) if is_last else NotImplemented


_BY_NAME: dict[str, Operator | _Pattern] = {
    "windows:conv": _on_windows("Conv", 3),
    "windows:conv_transpose": _on_images("ConvTranspose", 3, auto_pad="NOTSET", output_shape=None),
    "pooling:max_pool": _on_windows("MaxPool", storage_order=0, outputs=1),
    "pooling:average_pool": _on_windows("AveragePool", dilations=None),
    "pooling:global_average_pool": _on_images("GlobalAveragePool"),
    "pooling:global_max_pool": _on_images("GlobalMaxPool"),
    "resizing:resize": Operator(
        "Resize",
        4,
        {"antialias": 0, "axes": None, "keep_aspect_ratio_policy": "stretch", "exact_sizes": False},
        _resizes_plainly,
        _no_extents,
        {3: I64},
    ),
    "normalization:batch_norm": Operator(
        "BatchNormalization",
        5,
        {"training_mode": 0, "outputs": 1},
        lambda *x, **_: len(x) == 5 and None not in x and x[0].ndim > 1,
    ),
    "normalization:instance_norm": Operator(
        "InstanceNormalization",
        3,
        suits=lambda *x, **_: len(x) == 3 and None not in x and _is_image(*x),
    ),
    "normalization:layer_norm": Operator(
        "LayerNormalization",
        3,
        {"axis": -1, "outputs": 1},
        lambda x, *rest, **_: None not in rest and {y.shape for y in rest} == {x.shape[-1:]},
    ),
    "recurrent:rnn": _recurrent("RNN", 6),
    "recurrent:gru": _recurrent("GRU", 6),
    "recurrent:lstm": _recurrent("LSTM", 8, input_forget=0),
    "arithmetic:gemm": Operator("Gemm", 3, {"transA": 0}, _is_affine, _batch),
    "arithmetic:matmul": Operator(
        "MatMul",
        2,
        suits=lambda a, b: min(a.ndim, b.ndim) > 1,
        extents=lambda a, b: (*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]),
    ),
    "arithmetic:power": Operator("Pow", 2, extents=lambda x, y: broadcast(x.shape, y.shape)),
    "arithmetic:clip": Operator("Clip", 3, suits=_has_scalar_bounds),
    "shapes:pad": Operator(
        "Pad", 3, {"axes": None, "mode": "constant"}, _pads_outwards, _padded, {1: I64}
    ),
    "indexing:gather": _gather(I64, _gather(I32)),
    "reductions:reduce_sum": _reduction("Sum"),
    "reductions:reduce_mean": _reduction("Mean"),
    "reductions:reduce_max": _reduction("Max"),
    "reductions:reduce_min": _reduction("Min"),
    "reductions:reduce_l1": _reduction("L1"),
    "reductions:reduce_l2": _reduction("L2"),
    "reductions:reduce_sum_square": _reduction("SumSquare"),
    "activations:relu": Operator("Relu"),
    "activations:leaky_relu": Operator("LeakyRelu", otherwise=Operator("PRelu", 2, {}, _is_slope)),
    "activations:elu": Operator("Elu"),
    "activations:selu": Operator("Selu"),
    "activations:sigmoid": Operator("Sigmoid"),
    "activations:hard_sigmoid": Operator("HardSigmoid"),
    "activations:hard_swish": Operator("HardSwish"),
    "activations:softplus": Operator("Softplus"),
    "activations:mish": Operator("Mish"),
    "activations:gelu": _Pattern("Gelu", _gelu),
    "activations:softmax": Operator("Softmax"),
    "activations:log_softmax": Operator("LogSoftmax"),
    "activations:on_last_axes": _Pattern("Softmax-11", _on_last_axes),
}
OPERATORS = {f"anfjit.passes.library.nn.{name}": own for name, own in _BY_NAME.items()}


def _name(function: Any) -> str:
    return f"{getattr(function, '__module__', '')}:{getattr(function, '__name__', '')}"


def converter_of(function: Any) -> Callable[..., Any] | None:
    """Of a library call that stays whole, whether NumPy's or an operator."""
    operator = OPERATORS.get(_name(function))
    return WHOLE_CALLS.get(function) if operator is None else operator.convert
