"""ONNX's operators, and what computes each."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import FormatError
from anfjit.ir.graph import Node, ValueNode
from anfjit.passes.importers.builder import Builder, signature_of
from anfjit.passes.importers.onnx.schema import dtype_of
from anfjit.passes.importers.onnx.scopes import Call
from anfjit.passes.importers.table import COMMON, Table
from anfjit.passes.library.nn import (
    activations,
    arithmetic,
    attention,
    detection,
    indexing,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resizing,
    sequences,
    shapes,
    signals,
    windows,
)

# The attributes that hold an element type, and the inputs that read best as plain numbers.
_DTYPES = ("to", "dtype", "output_dtype", "output_datatype", "precision")
_LITERALS = {"axes", "axis", "shape", "starts", "ends", "steps", "pads", "repeats", "k"}
_LITERALS |= {"scales", "sizes", "roi"}


def calling(function: Any, *ignored: str, results: int = 0) -> Callable[[Builder, Call], Any]:
    """The converter that passes inputs by position, and attributes by name.

    So it also serves the versions of an operator in which an input was still an attribute. An
    attribute that is unknown is an error. A function with the parameter `outputs` learns how many
    are used, and gives a tuple if that is more than one; others give a tuple of `results`, if any.
    """
    names = list(signature_of(function).parameters) if type(function) is types.FunctionType else []

    def convert(b: Builder, call: Call) -> Any:
        options = {name: x for name, x in call.attributes.items() if name not in ignored}
        for name in options.keys() & _DTYPES:
            options[name] = dtype_of(options[name]) if options[name] else None
        inputs = [
            b.literal(x) if place < len(names) and names[place] in _LITERALS else x
            for place, x in enumerate(call.inputs)
        ]
        count = results
        if "outputs" in names:
            options["outputs"], count = call.outputs, call.outputs if call.outputs > 1 else 0
        if not names and (options or len(inputs) != _arity(function)):
            raise TypeError("it has too many or too few inputs or attributes")
        found = b.apply(function, *inputs, **options)
        return b.items(found, count) if count else found

    return convert


def _arity(primitive: Any) -> int:
    return primitive.ufunc.nin if primitive.ufunc else 3 if primitive is prim.where else 1


_PLAIN = COMMON | {
    "Acos": prim.arccos,
    "AffineGrid": resizing.affine_grid,
    "And": prim.logical_and,
    "ArgMax": reductions.arg_max,
    "ArgMin": reductions.arg_min,
    "BitCast": arithmetic.bit_cast,
    "BitShift": arithmetic.bit_shift,
    "BitwiseNot": prim.invert,
    "BlackmanWindow": signals.blackman_window,
    "Celu": activations.celu,
    "CenterCropPad": shapes.center_crop_pad,
    "Clip": arithmetic.clip,
    "Col2Im": windows.columns_to_image,
    "Compress": indexing.compress,
    "ConcatFromSequence": sequences.join_sequence,
    "CumProd": reductions.cumulative_product,
    "CumSum": reductions.cumulative_sum,
    "DepthToSpace": shapes.depth_to_space,
    "DequantizeLinear": quantization.dequantize,
    "Det": arithmetic.determinant,
    "Div": arithmetic.divide,
    "Elu": activations.elu,
    "Expand": shapes.expand,
    "EyeLike": shapes.eye_like,
    "Flatten": shapes.flatten,
    "Gather": indexing.gather,
    "GatherElements": indexing.gather_elements,
    "GatherND": indexing.gather_nd,
    "GeGLU": activations.geglu,
    "Gelu": activations.gelu,
    "Gemm": arithmetic.gemm,
    "GlobalAveragePool": pooling.global_average_pool,
    "GlobalLpPool": pooling.global_lp_pool,
    "GlobalMaxPool": pooling.global_max_pool,
    "GreaterOrEqual": prim.greater_equal,
    "GridSample": resizing.grid_sample,
    "GroupedMatMul": arithmetic.grouped_matmul,
    "HannWindow": signals.hann_window,
    "HardSigmoid": activations.hard_sigmoid,
    "HardSwish": activations.hard_swish,
    "InstanceNormalization": normalization.instance_norm,
    "IsInf": arithmetic.is_infinite,
    "IsNaN": prim.isnan,
    "LRN": pooling.local_response_norm,
    "LeakyRelu": activations.leaky_relu,
    "LessOrEqual": prim.less_equal,
    "LogCumSumExp": reductions.cumulative_log_sum_exp,
    "LpNormalization": normalization.lp_norm,
    "LpPool": pooling.lp_pool,
    "MatMul": arithmetic.matmul,
    "MatMulInteger": quantization.integer_matmul,
    "Max": arithmetic.maximum,
    "MaxPool": pooling.max_pool,
    "MaxUnpool": pooling.max_unpool,
    "Mean": arithmetic.mean,
    "MeanVarianceNormalization": normalization.mean_variance_norm,
    "Min": arithmetic.minimum,
    "Mod": arithmetic.modulo,
    "NegativeLogLikelihoodLoss": normalization.negative_log_likelihood,
    "NonMaxSuppression": detection.non_max_suppression,
    "NonZero": indexing.nonzero,
    "Not": prim.logical_not,
    "OneHot": indexing.one_hot,
    "OptionalGetElement": sequences.content,
    "OptionalHasElement": sequences.is_present,
    "Or": prim.logical_or,
    "PRelu": activations.leaky_relu,
    "QLinearMatMul": quantization.quantized_matmul,
    "ReduceL1": reductions.reduce_l1,
    "ReduceL2": reductions.reduce_l2,
    "ReduceLogSum": reductions.reduce_log_sum,
    "ReduceLogSumExp": reductions.reduce_log_sum_exp,
    "ReduceMax": reductions.reduce_max,
    "ReduceMean": reductions.reduce_mean,
    "ReduceMin": reductions.reduce_min,
    "ReduceProd": reductions.reduce_prod,
    "ReduceSum": reductions.reduce_sum,
    "ReduceSumSquare": reductions.reduce_sum_square,
    "Relu": activations.relu,
    "Reshape": shapes.reshape,
    "ReverseSequence": indexing.reverse_sequence,
    "RotaryEmbedding": attention.rotary_embedding,
    "Round": prim.rint,
    "STFT": signals.stft,
    "Scatter": indexing.scatter_elements,
    "ScatterElements": indexing.scatter_elements,
    "ScatterND": indexing.scatter_nd,
    "Selu": activations.selu,
    "SequenceAt": sequences.sequence_at,
    "SequenceConstruct": sequences.new_sequence,
    "SequenceErase": sequences.sequence_erase,
    "SequenceInsert": sequences.sequence_insert,
    "SequenceLength": sequences.sequence_length,
    "Shape": shapes.shape,
    "Shrink": activations.shrink,
    "Size": shapes.size,
    "Slice": indexing.strided_slice,
    "SoftmaxCrossEntropyLoss": normalization.cross_entropy,
    "SpaceToDepth": shapes.space_to_depth,
    "SplitToSequence": sequences.split_to_sequence,
    "Squeeze": shapes.squeeze,
    "Sum": arithmetic.total,
    "SwiGLU": activations.swiglu,
    "Swish": activations.swish,
    "TensorScatter": indexing.update_cache,
    "ThresholdedRelu": activations.thresholded_relu,
    "Trilu": shapes.triangle,
    "Unsqueeze": shapes.unsqueeze,
    "Upsample": resizing.upsample,
    "Where": prim.where,
    "Xor": prim.logical_xor,
}

TABLE = Table({name: calling(function) for name, function in _PLAIN.items()})
TABLE.update(
    Attention=calling(attention.attention, "softmax_precision"),
    CausalConvWithState=calling(windows.causal_conv, results=2),
    Conv=calling(windows.conv, "kernel_shape"),
    ConvInteger=calling(quantization.integer_conv, "kernel_shape"),
    ConvTranspose=calling(windows.conv_transpose, "kernel_shape"),
    Dropout=calling(activations.dropout, "seed"),
    DynamicQuantizeLinear=calling(quantization.quantize_dynamically, results=3),
    GRU=calling(recurrent.gru, "hidden_size", results=2),
    GroupNormalization=calling(normalization.group_norm, "stash_type"),
    LSTM=calling(recurrent.lstm, "hidden_size", results=3),
    LayerNormalization=calling(normalization.layer_norm, "stash_type"),
    LinearAttention=calling(attention.linear_attention, "chunk_size"),
    QLinearConv=calling(quantization.quantized_conv, "kernel_shape"),
    QuantizeLinear=calling(quantization.quantize, "saturate"),
    RMSNormalization=calling(normalization.rms_norm, "stash_type"),
    RNN=calling(recurrent.rnn, "hidden_size", results=2),
    Range=calling(shapes.arange, "stash_type"),
    SequenceEmpty=calling(sequences.new_sequence, "dtype"),
    Split=calling(shapes.split, "num_outputs"),
    TopK=calling(reductions.top_k, results=2),
    Unique=calling(reductions.unique, results=4),
)


@TABLE.converts("Identity")
def _identity(b: Builder, call: Call) -> Node:
    (x,) = call.inputs
    return x


@TABLE.converts("Optional")
def _optional(b: Builder, call: Call) -> Node:
    return call.inputs[0] if call.inputs else ValueNode(None)


@TABLE.converts("Constant")
def _constant(b: Builder, call: Call) -> Node:
    ((name, value),) = call.attributes.items()
    dtypes = {"value": None, "sparse_value": None, "value_float": "f4", "value_int": "i8"}
    return b.constant(np.asarray(value, dtypes[name.removesuffix("s")]))


@TABLE.converts("ConstantOfShape")
def _constant_of_shape(b: Builder, call: Call) -> Node:
    value = call.attributes.get("value", np.float32(0)).reshape(())[()]
    return b.apply(shapes.full, *map(b.literal, call.inputs), value)


@TABLE.converts("RandomNormal", "RandomNormalLike")
def _random_normal(b: Builder, call: Call) -> Node:
    options: dict[str, Any] = {"dtype": np.dtype(np.float32)}
    for model in call.inputs:
        options = {
            "shape": b.apply(shapes.shape, model),
            "dtype": b.apply(arithmetic.dtype_of, model),
        }
    if "dtype" in call.attributes:
        call.attributes["dtype"] = dtype_of(call.attributes["dtype"])
    seed = call.attributes.pop("seed", None)
    rng = np.random.default_rng(None if seed is None else int(np.float32(seed).view(np.uint32)))
    return b.apply(shapes.normal, rng, **options | call.attributes)


@TABLE.converts("Cast")
def _cast(b: Builder, call: Call) -> Node:
    (x,), dtype = call.inputs, dtype_of(call.attributes["to"])
    if isinstance(x, ValueNode) and x.value.dtype.kind != "c":  # such as a weight kept in float16
        with np.errstate(all="ignore"):
            return b.constant(np.asarray(x.value).astype(dtype))
    return b.apply(arithmetic.cast, x, dtype)


@TABLE.converts("CastLike")
def _cast_like(b: Builder, call: Call) -> Node:
    x, model = call.inputs
    return b.apply(arithmetic.cast, x, b.apply(arithmetic.dtype_of, model))


@TABLE.converts("Concat")
def _concat(b: Builder, call: Call) -> Node:
    return b.apply(shapes.concatenate, call.attributes["axis"], *call.inputs)


@TABLE.converts("Einsum")
def _einsum(b: Builder, call: Call) -> Node:
    return b.apply(arithmetic.einsum, call.attributes["equation"].replace(" ", ""), *call.inputs)


@TABLE.converts("Pad")
def _pad(b: Builder, call: Call) -> Node:
    if "value" in call.attributes:
        call.attributes["constant_value"] = call.attributes.pop("value")
    return calling(shapes.pad)(b, call)


@TABLE.converts("Resize")
def _resize(b: Builder, call: Call) -> Node:
    return calling(resizing.upsample if call.scope.version < 11 else resizing.resize)(b, call)


@TABLE.converts("BatchNormalization")
def _batch_normalization(b: Builder, call: Call) -> Node:
    if call.scope.version < 9 and not call.attributes.pop("spatial", 1):
        return calling(normalization.batch_norm_by_element, "momentum")(b, call)
    return calling(normalization.batch_norm)(b, call)


@TABLE.converts("AveragePool")
def _average_pool(b: Builder, call: Call) -> Node:
    get = call.attributes.get
    if get("ceil_mode") and get("count_include_pad") and max(get("dilations") or [1]) > 1:
        # ONNX's own evaluator and ONNX Runtime divide the last window by different counts.
        raise FormatError("dilations have no agreed meaning with ceil_mode and count_include_pad")
    return calling(pooling.average_pool)(b, call)


@TABLE.converts("DFT")
def _dft(b: Builder, call: Call) -> Node:
    if call.scope.version < 20:
        call.attributes.setdefault("axis", 1)
    return calling(signals.dft)(b, call)


@TABLE.converts("HammingWindow")
def _hamming_window(b: Builder, call: Call) -> Node:
    alpha = 0.54 if call.scope.version >= 29 else 25 / 46
    call.attributes = {"alpha": alpha, "beta": 1 - alpha} | call.attributes
    return calling(signals.hamming_window)(b, call)


@TABLE.converts("RoiAlign")
def _roi_align(b: Builder, call: Call) -> Node:
    usual = "half_pixel" if call.scope.version >= 16 else "output_half_pixel"
    call.attributes.setdefault("coordinate_transformation_mode", usual)
    return calling(detection.roi_align)(b, call)


def _along_an_axis(function: Any) -> Callable[[Builder, Call], Node]:
    """Before opset 13, all the axes from `axis` on count as one."""

    def convert(b: Builder, call: Call) -> Node:
        if call.scope.version >= 13 or call.attributes.get("axis") == -1:
            return calling(function)(b, call)
        return b.apply(activations.on_last_axes, function, *call.inputs, **call.attributes)

    return convert


TABLE.update(
    Hardmax=_along_an_axis(activations.hardmax),
    LogSoftmax=_along_an_axis(activations.log_softmax),
    Softmax=_along_an_axis(activations.softmax),
)
