"""MindSpore's operators for the layers of a network. `converters` says how they are called."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import FormatError
from anfjit.ir.graph import Node
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.mindir import operators
from anfjit.passes.importers.mindir.converters import TABLE, Ints
from anfjit.passes.library.nn import (
    activations,
    arithmetic,
    normalization,
    pooling,
    resizing,
    windows,
)

Choice = str | int  # a name in earlier versions, and its number in later ones
_PADDINGS = {"PAD": "NOTSET", "SAME": "SAME_UPPER", "VALID": "VALID"}


def _auto_pad(mode: Choice) -> str:
    return _PADDINGS[mode.upper() if isinstance(mode, str) else list(_PADDINGS)[mode]]


def _check_channels_first(layout: Choice) -> None:
    if layout not in (0, "NCHW", "NCDHW"):
        raise FormatError("only layouts with the channels first are supported")


def _spatial(given: Any, count: int) -> Ints:
    return (given,) * count if isinstance(given, int) else (given * count)[-count:]


def _sides(pairs: Ints) -> Ints:
    return pairs[::2] + pairs[1::2]


def _first_result(b: Builder, result: Node) -> Node:
    """The others are for MindSpore's backward pass. To use one is an error."""
    return b.apply(prim.make_tuple, result)


@TABLE.converts("BatchMatMul", "MatMul")
def _matmul(
    b: Builder, x: Any, y: Any, transpose_a: bool = False, transpose_b: bool = False
) -> Node:
    x = b.apply(np.matrix_transpose, x) if transpose_a else x
    return b.apply(arithmetic.matmul, x, b.apply(np.matrix_transpose, y) if transpose_b else y)


@TABLE.converts("Dense")
def _dense(b: Builder, x: Any, weight: Any, bias: Any = None) -> Node:
    product = b.apply(arithmetic.matmul, x, b.apply(np.transpose, weight))
    return product if bias is None else b.apply(prim.add, product, bias)


@TABLE.converts("BiasAdd")
def _bias_add(b: Builder, x: Any, bias: Any, format: Choice = 0) -> Node:
    if format in (1, "NHWC"):
        return b.apply(prim.add, x, bias)
    return b.apply(operators.by_channel, prim.add, x, bias)


@TABLE.converts("Conv2D", "Conv3D")
def _conv(
    b: Builder,
    x: Any,
    w: Any,
    *,
    pad: Ints,
    pad_mode: Choice,
    stride: Ints,
    dilation: Ints,
    group: int = 1,
    format: Choice = 0,
) -> Node:
    _check_channels_first(format)
    strides, dilations = _spatial(stride, len(pad) // 2), _spatial(dilation, len(pad) // 2)
    geometry = strides, _sides(pad), dilations, group, _auto_pad(pad_mode)
    return b.apply(windows.conv, x, w, None, *geometry)


@TABLE.converts("Conv2DBackpropInput", "Conv2DTranspose")
def _conv_transpose(
    b: Builder,
    x: Any,
    w: Any,
    shape: Any,
    *,
    pad: Ints,
    pad_mode: Choice,
    stride: Ints,
    dilation: Ints,
    group: int = 1,
    format: Choice = 0,
) -> Node:
    _check_channels_first(format)
    strides, dilations = _spatial(stride, 2), _spatial(dilation, 2)
    whole = b.apply(windows.conv_transpose, x, w, None, strides, None, dilations, group)
    geometry = strides, _sides(pad), dilations, _auto_pad(pad_mode)
    return b.apply(operators.without_margins, whole, w, shape, *geometry)


def _pooling(function: Any) -> Any:
    def convert(
        b: Builder, x: Any, kernel_size: Ints, strides: Ints, pad_mode: Choice, format: Choice = 0
    ) -> Node:
        _check_channels_first(format)
        window = _spatial(kernel_size, 2), _spatial(strides, 2)
        return b.apply(function, x, *window, auto_pad=_auto_pad(pad_mode))

    return convert


TABLE.update(AvgPool=_pooling(pooling.average_pool), MaxPool=_pooling(pooling.max_pool))


@TABLE.converts("AvgPool3D")
def _average_pool_3d(
    b: Builder,
    x: Any,
    *,
    kernel_size: Ints,
    strides: Ints,
    pad: Ints,
    pad_mode: Choice,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int,
) -> Node:
    if divisor_override:
        raise FormatError("`divisor_override` is not supported")
    window = _spatial(kernel_size, 3), _spatial(strides, 3), _sides(pad), None, _auto_pad(pad_mode)
    return b.apply(pooling.average_pool, x, *window, ceil_mode, count_include_pad)


@TABLE.converts("MaxPool3D")
def _max_pool_3d(
    b: Builder,
    x: Any,
    *,
    kernel_size: Ints,
    strides: Ints,
    pad_list: Ints,
    pad_mode: Choice,
    ceil_mode: int,
) -> Node:
    window = _spatial(kernel_size, 3), _spatial(strides, 3), _sides(pad_list), None
    return b.apply(pooling.max_pool, x, *window, _auto_pad(pad_mode), ceil_mode > 0)


@TABLE.converts("MaxPool3DWithArgmax")
def _dilated_max_pool(
    b: Builder, x: Any, *, ksize: Ints, strides: Ints, pads: Ints, dilation: Ints, ceil_mode: bool
) -> Node:
    window = _spatial(ksize, 3), _spatial(strides, 3), _spatial(pads, 3) * 2, _spatial(dilation, 3)
    return _first_result(b, b.apply(pooling.max_pool, x, *window, ceil_mode=ceil_mode))


@TABLE.converts("AdaptiveAvgPool2D")
def _adaptive_average_pool(b: Builder, x: Any, output_size: Ints) -> Node:
    return b.apply(pooling.adaptive_average_pool, x, _pooled_size(output_size))


@TABLE.converts("AdaptiveMaxPool2D")
def _adaptive_max_pool(b: Builder, x: Any, output_size: Ints) -> Node:
    return _first_result(b, b.apply(pooling.adaptive_max_pool, x, _pooled_size(output_size)))


def _pooled_size(given: Ints) -> Ints:
    if -1 in _spatial(given, 2):
        raise FormatError("an output size of None is not supported")
    return _spatial(given, 2)


@TABLE.converts("BatchNorm")
def _batch_norm(
    b: Builder,
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    is_training: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    format: Choice = 0,
    *_: Any,
) -> Node:
    _check_channels_first(format)
    if is_training:
        raise FormatError("it is in training mode; call `set_train(False)` before the export")
    result = b.apply(normalization.batch_norm, x, scale, bias, mean, variance, epsilon)
    return _first_result(b, result)


@TABLE.converts("LayerNorm")
def _layer_norm(
    b: Builder,
    x: Any,
    scale: Any,
    bias: Any,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> Node:
    result = b.apply(normalization.layer_norm, x, scale, bias, begin_norm_axis, epsilon)
    return _first_result(b, result)


@TABLE.converts("GroupNorm")
def _group_norm(b: Builder, x: Any, groups: int, scale: Any, bias: Any, eps: float) -> Node:
    return _first_result(b, b.apply(normalization.group_norm, x, scale, bias, groups, eps))


@TABLE.converts("L2Normalize")
def _l2_normalize(b: Builder, x: Any, axis: Ints, epsilon: float) -> Node:
    return b.apply(operators.l2_normalize, x, axis, epsilon)


@TABLE.converts("LRN")
def _lrn(b: Builder, x: Any, depth_radius: int, bias: float, alpha: float, beta: float) -> Node:
    size = 2 * depth_radius + 1
    return b.apply(pooling.local_response_norm, x, size, alpha * size, beta, bias)


@TABLE.converts("Softmax")
def _softmax(b: Builder, x: Any, axis: Ints = (-1,)) -> Node:
    for own in (axis,) if isinstance(axis, int) else axis:
        x = b.apply(activations.softmax, x, own)
    return x


@TABLE.converts("LogSoftmax")
def _log_softmax(b: Builder, x: Any, axis: int = -1) -> Node:
    return b.apply(activations.log_softmax, x, axis)


@TABLE.converts("Elu", "EluExt")
def _elu(b: Builder, x: Any, alpha: float = 1.0) -> Node:
    return b.apply(activations.elu, x, alpha)


@TABLE.converts("HSigmoid")
def _hard_sigmoid(b: Builder, x: Any) -> Node:
    return b.apply(activations.hard_sigmoid, x, 1 / 6, 0.5)


@TABLE.converts("PReLU")
def _prelu(b: Builder, x: Any, slope: Any) -> Node:
    return b.apply(operators.by_channel, activations.leaky_relu, x, slope)


def _alignment(align_corners: bool, half_pixel_centers: bool, centred: str) -> str:
    return "align_corners" if align_corners else centred if half_pixel_centers else "asymmetric"


@TABLE.converts("ResizeBilinear", "ResizeBilinearV2")
def _resize_bilinear(
    b: Builder, x: Any, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Node:
    alignment = _alignment(align_corners, half_pixel_centers, "half_pixel")
    return b.apply(resizing.resize, x, None, None, size, "linear", alignment, axes=(2, 3))


@TABLE.converts("ResizeNearestNeighbor", "ResizeNearestNeighborV2")
def _resize_nearest(
    b: Builder, x: Any, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Node:
    alignment = _alignment(align_corners, half_pixel_centers, "tf_half_pixel_for_nn")
    rounding = "round_prefer_ceil" if align_corners else "floor"
    options = "nearest", alignment, rounding
    return b.apply(resizing.resize, x, None, None, size, *options, axes=(2, 3), exact_sizes=True)
