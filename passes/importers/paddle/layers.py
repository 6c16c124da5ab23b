"""The converters of convolutions, pooling, normalisation, resizing and recurrent layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir.errors import FormatError
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.paddle import operators
from anfjit.passes.importers.paddle.converters import converts
from anfjit.passes.importers.paddle.program import Call
from anfjit.passes.library.nn import (
    attention,
    indexing,
    normalization,
    pooling,
    recurrent,
    resizing,
    shapes,
    windows,
)


def _has_channels_last(c: Call) -> bool:
    return (
        c.option("data_format", "data_layout", default="NCHW").endswith("C")
        and c.rank(0, "X", "Input") > 2
    )


def on_images(*names: str) -> Callable[[Callable[..., Any]], Any]:
    """The converter also takes the input. That and its result have their channels first."""

    def register(converter: Callable[..., Any]) -> Any:
        @converts(*names)
        def convert(b: Builder, c: Call) -> Any:
            if not _has_channels_last(c):
                return converter(b, c, c.x)
            return b.apply(np.moveaxis, converter(b, c, b.apply(np.moveaxis, c.x, -1, 1)), 1, -1)

        return converter

    return register


def _window(c: Call) -> dict[str, Any]:
    strides, pads = c.option("strides"), c.option("paddings")
    algorithm = c.option("padding_algorithm", default="EXPLICIT")
    if algorithm != "EXPLICIT":
        return {"strides": strides, "auto_pad": {"SAME": "SAME_UPPER", "VALID": "VALID"}[algorithm]}
    return {
        "strides": strides,
        "pads": pads * 2 if len(pads) == len(strides) else pads[::2] + pads[1::2],
    }


def _convolution(c: Call) -> dict[str, Any]:
    options = _window(c) | {"group": c.option("groups", default=1)}
    is_same = options.get("auto_pad") == "SAME_UPPER"  # Paddle then ignores the dilations
    return options | {"dilations": None if is_same else c.option("dilations")}


@on_images("conv2d", "conv3d", "depthwise_conv2d")
def _conv(b: Builder, c: Call, x: Any) -> Any:
    return b.apply(windows.conv, x, c.tensor(1, "Filter"), c.tensor("Bias"), **_convolution(c))


@on_images("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose")
def _conv_transpose(b: Builder, c: Call, x: Any) -> Any:
    options = _convolution(c) | {"output_padding": c.option("output_padding", default=()) or None}
    if "pads" not in options and options["auto_pad"] != "VALID":
        raise FormatError('padding="SAME" is not supported')
    kernel = c.tensor(1, "Filter")
    if size := c.option(2, "output_size", default=()):
        steps = options["strides"], options["dilations"], options.get("pads")
        options["output_padding"] = b.apply(operators.output_padding, x, kernel, size, *steps)
    return b.apply(windows.conv_transpose, x, kernel, c.tensor("Bias"), **options)


@on_images("pool2d", "pool3d", "max_pool2d_with_index", "max_pool3d_with_index")
def _pool(b: Builder, c: Call, x: Any) -> Any:
    is_max, kernel = (
        c.option("pooling_type", default="max") == "max",
        c.option(1, "kernel_size", "ksize"),
    )
    if c.flag("global_pooling"):
        return b.apply(pooling.global_max_pool if is_max else pooling.global_average_pool, x)
    if c.flag("adaptive"):
        return b.apply(
            pooling.adaptive_max_pool if is_max else pooling.adaptive_average_pool, x, kernel
        )
    options = _window(c) | {"ceil_mode": c.flag("ceil_mode")}
    if is_max:
        return b.apply(
            pooling.max_pool, x, kernel, **options, dilations=c.option("dilations", default=None)
        )
    is_exclusive = c.option("exclusive", default=True)
    return b.apply(pooling.average_pool, x, kernel, **options, count_include_pad=not is_exclusive)


@on_images("batch_norm", "sync_batch_norm")
def _batch_norm(b: Builder, c: Call, x: Any) -> Any:
    is_fixed = c.flag("use_global_stats") or (
        c.flag("is_test") and not c.flag("trainable_statistics")
    )
    given = c.tensor(3, "Scale"), c.tensor(4, "Bias"), c.tensor(1, "Mean"), c.tensor(2, "Variance")
    return b.apply(
        normalization.batch_norm, x, *given, c.option("epsilon"), training_mode=not is_fixed
    )


def _affine(c: Call) -> tuple[Any, Any]:
    return c.tensor(1, "Scale"), c.tensor(2, "Bias")


@converts("layer_norm")
def _layer_norm(b: Builder, c: Call) -> Any:
    axis = c.option("begin_norm_axis")
    scale, bias = (b.apply(operators.like_last_axes, own, c.x, axis) for own in _affine(c))
    return b.apply(normalization.layer_norm, c.x, scale, bias, axis, c.option("epsilon"))


@on_images("group_norm")
def _group_norm(b: Builder, c: Call, x: Any) -> Any:
    return b.apply(
        normalization.group_norm, x, *_affine(c), c.option("groups"), c.option("epsilon")
    )


@converts("instance_norm")
def _instance_norm(b: Builder, c: Call) -> Any:
    return b.apply(normalization.instance_norm, c.x, *_affine(c), c.option("epsilon"))


@converts("prelu")
def _prelu(b: Builder, c: Call) -> Any:
    axis = -1 if _has_channels_last(c) else 1
    return b.apply(operators.prelu, c.x, c.tensor(1, "Alpha"), c.option("mode"), axis)


@on_images("pad3d")
def _pad(b: Builder, c: Call, x: Any) -> Any:
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    pads, value = c.option(1, "Paddings", "paddings"), c.option("pad_value", "value", default=0)
    return b.apply(shapes.pad_in_pairs, x, pads, value, modes[c.option("mode")], True)


@on_images("pixel_shuffle")
def _pixel_shuffle(b: Builder, c: Call, x: Any) -> Any:
    return b.apply(shapes.depth_to_space, x, c.option("upscale_factor"), "CRD")


_METHODS = ("nearest", "linear", "bilinear", "trilinear", "bicubic")


@on_images(*(f"{method}_interp{suffix}" for method in _METHODS for suffix in ("", "_v2")))
def _interpolate(b: Builder, c: Call, x: Any) -> Any:
    method = c.operator.name.partition("_")[0]
    mode = {"nearest": "nearest", "bicubic": "cubic"}.get(method, "linear")
    sizes = c.option(2, "SizeTensor", 1, "OutSize", default=None)
    factors = c.option(3, "Scale", "scale", default=()) or None
    if sizes is None and factors is None:
        sizes = tuple(c.option(f"out_{axis}") for axis in "dhw"[5 - c.rank(0, "X") :])
    if c.flag("align_corners"):
        alignment = "align_corners"
    elif mode == "nearest" or (mode == "linear" and c.option("align_mode") == 1):
        alignment = "asymmetric"
    else:
        alignment = "half_pixel"
    return b.apply(operators.interpolate, x, sizes, factors, mode, alignment)


@converts("grid_sample", "grid_sampler")
def _grid_sample(b: Builder, c: Call) -> Any:
    mode = {"bilinear": "linear", "nearest": "nearest"}[c.option("mode")]
    options = mode, c.option("padding_mode"), c.flag("align_corners")
    return b.apply(resizing.grid_sample, c.x, c.tensor(1, "Grid"), *options)


# The function, where it has each of Paddle's gates, and its options.
_CELLS: dict[str, tuple[Any, tuple[int, ...], dict[str, Any]]] = {
    "LSTM": (recurrent.lstm, (0, 3, 1, 2), {}),
    "GRU": (recurrent.gru, (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": (recurrent.rnn, (0,), {}),
    "RNN_RELU": (recurrent.rnn, (0,), {"activations": ("Relu", "Relu")}),
}


@converts("rnn")
def _rnn(b: Builder, c: Call) -> Any:
    """The list has the two matrices of each layer and direction, and then their two biases."""
    function, order, options = _CELLS[c.option("mode")]
    x, states, weights = c.x, c.tensors(1, "PreState"), c.tensors(2, "WeightList")
    ways, lasts = 1 + c.flag("is_bidirec"), []
    options = {key: own[:ways] if key == "activations" else own for key, own in options.items()}
    options["direction"] = "bidirectional" if ways == 2 else "forward"
    for layer in range(c.option("num_layers")):
        starts = [
            half + 2 * ways * layer + own for half in (0, len(weights) // 2) for own in (0, 1)
        ]
        w, r, *biases = (
            b.apply(operators.gates, weights[i : i + 2 * ways : 2], order) for i in starts
        )
        bounds = (layer * ways,), (layer * ways + ways,)
        initial = [b.apply(indexing.strided_slice, own, *bounds) for own in states]
        bias, lengths = b.apply(shapes.concatenate, 1, *biases), c.tensor(3, "SequenceLength")
        steps, *last = b.items(
            b.apply(function, x, w, r, bias, lengths, *initial, **options), 1 + len(states)
        )
        x = b.apply(attention.side_by_side, steps)
        lasts.append(last)
    return {
        (0, "Out"): x,
        (2, "State"): [b.apply(shapes.concatenate, 0, *own) for own in zip(*lasts)],
    }
