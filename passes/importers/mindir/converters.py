"""MindSpore's operators on elements, shapes and tuples.

A converter takes the builder and then the inputs: nodes, and Python values for what is constant.
A parameter that no input fills takes the attribute of its name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import FormatError
from anfjit.ir.graph import FuncGraph, Node, is_call
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.mindir import operators
from anfjit.passes.importers.mindir.schema import MONAD, dtype_operand
from anfjit.passes.importers.table import COMMON, Table
from anfjit.passes.library.nn import activations, arithmetic, indexing, operands, reductions, shapes

Ints = tuple[int, ...]
_INT32 = np.dtype(np.int32)


def calling(function: Any) -> Callable[..., Node]:
    def convert(b: Builder, *inputs: Any) -> Node:
        return b.apply(function, *inputs)

    return convert


_PLAIN = COMMON | {
    "ACos": prim.arccos,
    "AddN": operators.total,
    "Atan2": prim.arctan2,
    "CeLU": activations.celu,
    "ClampScalar": arithmetic.clip,
    "ClampTensor": np.clip,
    "Div": prim.divide,
    "Divs": prim.divide,
    "EqScalar": prim.equal,
    "Erfc": operators.erfc,
    "FastGeLU": operators.fast_gelu,
    "FloorDiv": prim.floor_divide,
    "FloorMod": prim.remainder,
    "GatherNd": indexing.gather_nd,
    "GeLU": activations.tanh_gelu,
    "GreaterEqual": prim.greater_equal,
    "GreaterEqualScalar": prim.greater_equal,
    "HSwish": activations.hard_swish,
    "IsFinite": prim.isfinite,
    "IsInf": prim.isinf,
    "IsNan": prim.isnan,
    "LessEqual": prim.less_equal,
    "LessScalar": prim.less,
    "LogicalAnd": prim.logical_and,
    "LogicalNot": prim.logical_not,
    "LogicalOr": prim.logical_or,
    "MakeList": prim.make_tuple,
    "MakeTuple": prim.make_tuple,
    "MaskedFill": operators.masked_fill,
    "MatMulExt": arithmetic.matmul,
    "Max": np.max,
    "Maximum": prim.maximum,
    "Min": np.min,
    "Minimum": prim.minimum,
    "Mod": prim.fmod,
    "Muls": prim.multiply,
    "NotEqual": prim.not_equal,
    "OnesLike": np.ones_like,
    "Rank": np.ndim,
    "ReLU": activations.relu,
    "ReLU6": operators.relu6,
    "RealDiv": arithmetic.divide,
    "RemainderTensorScalar": prim.remainder,
    "RemainderTensorTensor": prim.remainder,
    "Rsqrt": arithmetic.inverse_root,
    "ScalarAdd": prim.add,
    "ScalarDiv": prim.divide,
    "ScalarEq": prim.equal,
    "ScalarFloorDiv": prim.floor_divide,
    "ScalarGe": prim.greater_equal,
    "ScalarGt": prim.greater,
    "ScalarLe": prim.less_equal,
    "ScalarLt": prim.less,
    "ScalarMod": prim.remainder,
    "ScalarMul": prim.multiply,
    "ScalarSub": prim.subtract,
    "SeLU": activations.selu,
    "Select": prim.where,
    "Shape": np.shape,
    "SiLU": activations.swish,
    "Size": np.size,
    "Square": prim.square,
    "SquaredDifference": operators.squared_difference,
    "StopGradient": prim.stop_gradient,
    "TensorShape": shapes.shape,
    "TransposeExtView": np.swapaxes,
    "TransposeView": shapes.transpose,
    "Trunc": prim.trunc,
    "ZerosLike": np.zeros_like,
    "make_list": prim.make_tuple,
}
# MindSpore promotes mixed operands otherwise than NumPy, so they take the dtype of the result.
PROMOTING = {"Add", "Sub", "Mul", "Div", "RealDiv", "FloorDiv", "FloorMod", "Mod", "Pow", "Atan2"}
PROMOTING |= {"Maximum", "Minimum", "AddExt", "SubExt", "RemainderTensorTensor"}
PROMOTING |= {"Muls", "Divs", "RemainderTensorScalar"}

TABLE = Table({name: calling(function) for name, function in _PLAIN.items()})


def _updating(function: Any) -> Callable[..., Node]:
    """`updates` checks that nothing sees the difference."""

    def convert(b: Builder, x: Any, y: Any, *rest: Any) -> Node:
        for alpha in rest[:-1]:  # the last is the monad
            y = y if alpha == 1 else b.apply(prim.multiply, y, alpha)
        return b.apply(arithmetic.cast, b.apply(function, x, y), b.apply(arithmetic.dtype_of, x))

    return convert


TABLE.update(
    InplaceAddExt=_updating(prim.add),
    InplaceAddsExt=_updating(prim.add),
    InplaceDiv=_updating(prim.divide),
    InplaceDivs=_updating(prim.divide),
    InplaceMul=_updating(prim.multiply),
    InplaceMuls=_updating(prim.multiply),
    InplaceSubExt=_updating(prim.subtract),
    InplaceSubScalar=_updating(prim.subtract),
)


@TABLE.converts("Contiguous", "Depend", "Identity", "Load", "TensorMove")
def _first(b: Builder, x: Any, *_: Any) -> Any:
    return x


@TABLE.converts("UpdateState")
def _update_state(b: Builder, *_: Any) -> Any:
    return MONAD


@TABLE.converts("Partial")
def _partial(b: Builder, *inputs: Any) -> Node:
    return b.call(prim.partial, *inputs)


@TABLE.converts("Switch")
def _switch(b: Builder, test: Any, yes: Any, no: Any) -> Node:
    are_functions = all(isinstance(x, FuncGraph) or is_call(x, prim.partial) for x in (yes, no))
    return b.call(prim.switch if are_functions else operators.choose, b.truth(test), yes, no)


@TABLE.converts("ListGetItem", "TupleGetItem", "list_getitem")
def _get_item(b: Builder, items: Any, index: Any) -> Node:
    return b.apply(operators.item, items, index)


@TABLE.converts("Cast", "ScalarToTensor")
def _cast(b: Builder, x: Any, dtype: int) -> Node:
    return b.apply(prim.astype, x, dtype_operand(dtype))


@TABLE.converts("TensorToScalar")
def _tensor_to_scalar(b: Builder, x: Any) -> Node:
    return b.call(operands.number, x)


@TABLE.converts("TensorToTuple")
def _tensor_to_tuple(b: Builder, x: Any) -> Node:
    return b.call(operands.numbers, x)


@TABLE.converts("TupleToTensor")
def _tuple_to_tensor(b: Builder, items: Any, dtype: int | None = None) -> Node:
    return b.apply(np.array, items, dtype and dtype_operand(dtype))


@TABLE.converts("AddExt")
def _add_scaled(b: Builder, x: Any, y: Any, alpha: float = 1) -> Node:
    return b.apply(prim.add, x, y if alpha == 1 else b.apply(prim.multiply, y, alpha))


@TABLE.converts("SubExt")
def _subtract_scaled(b: Builder, x: Any, y: Any, alpha: float = 1) -> Node:
    return b.apply(prim.subtract, x, y if alpha == 1 else b.apply(prim.multiply, y, alpha))


@TABLE.converts("Round")
def _round(b: Builder, x: Any, decimals: int = 0) -> Node:
    return b.apply(np.round, x, decimals)


@TABLE.converts("Ones")
def _ones(b: Builder, shape: Any, dtype: int | None = None) -> Node:
    return b.apply(shapes.full, shape, dtype_operand(dtype or np.dtype("f4")).type(1))


@TABLE.converts("Zeros")
def _zeros(b: Builder, shape: Any, dtype: int | None = None) -> Node:
    return b.apply(shapes.full, shape, dtype_operand(dtype or np.dtype("f4")).type(0))


@TABLE.converts("FillV2")
def _fill(b: Builder, shape: Any, value: Any) -> Node:
    return b.apply(shapes.full, shape, value)


@TABLE.converts("Eye")
def _eye(b: Builder, rows: Any, columns: Any, dtype: int) -> Node:
    return b.apply(np.eye, rows, columns, 0, dtype_operand(dtype))


@TABLE.converts("Tril", "TrilExt")
def _lower_triangle(b: Builder, x: Any, diagonal: Any = 0) -> Node:
    return b.apply(shapes.triangle, x, diagonal, 0)


@TABLE.converts("Triu")
def _upper_triangle(b: Builder, x: Any, diagonal: Any = 0) -> Node:
    return b.apply(shapes.triangle, x, diagonal, 1)


def _reducing(function: Any) -> Callable[..., Node]:
    def convert(
        b: Builder, x: Any, axis: Any = (), keep_dims: bool = False, skip_mode: bool = False
    ) -> Node:
        return b.apply(function, x, b.literal(axis), keep_dims, skip_mode)

    return convert


TABLE.update(
    ReduceAll=_reducing(reductions.reduce_min),
    ReduceAny=_reducing(reductions.reduce_max),
    ReduceMax=_reducing(reductions.reduce_max),
    ReduceMean=_reducing(reductions.reduce_mean),
    ReduceMin=_reducing(reductions.reduce_min),
    ReduceProd=_reducing(reductions.reduce_prod),
    ReduceSum=_reducing(reductions.reduce_sum),
)


def _widening(function: Any) -> Callable[..., Node]:
    def convert(b: Builder, x: Any, dim: Any, keepdim: bool, dtype: int | None) -> Node:
        x = b.apply(operators.widened, x) if dtype is None else _cast(b, x, dtype)
        return b.apply(function, x, dim, keepdim)

    return convert


TABLE.update(
    MeanExt=_widening(reductions.reduce_mean),
    ProdExt=_widening(reductions.reduce_prod),
    SumExt=_widening(reductions.reduce_sum),
)


def _searching(function: Any) -> Callable[..., Node]:
    def convert(b: Builder, x: Any, axis: int = -1, output_type: Any = _INT32) -> Node:
        return _cast(b, b.apply(function, x, axis, 0), output_type)

    return convert


def _with_value(search: Any, reduction: Any) -> Callable[..., Node]:
    def convert(b: Builder, x: Any, axis: int = 0, keep_dims: bool = False) -> Node:
        found = b.apply(search, x, axis, keep_dims), b.apply(reduction, x, (axis,), keep_dims)
        return b.apply(prim.make_tuple, *found)

    return convert


TABLE.update(
    Argmax=_searching(reductions.arg_max),
    Argmin=_searching(reductions.arg_min),
    ArgMaxWithValue=_with_value(reductions.arg_max, reductions.reduce_max),
    ArgMinWithValue=_with_value(reductions.arg_min, reductions.reduce_min),
)


@TABLE.converts("CumSum")
def _cumsum(b: Builder, x: Any, axis: Any, exclusive: bool = False, reverse: bool = False) -> Node:
    return b.apply(reductions.cumulative_sum, x, axis, exclusive, reverse)


@TABLE.converts("TopK")
def _top_k(b: Builder, x: Any, k: Any) -> Node:
    values, places = b.items(b.apply(reductions.top_k, x, k), 2)
    return b.apply(prim.make_tuple, values, b.apply(prim.astype, places, _INT32))


@TABLE.converts("Reshape", "View")
def _reshape(b: Builder, x: Any, shape: Any) -> Node:
    return b.apply(shapes.reshape, x, shape, 1)


@TABLE.converts("Flatten")
def _flatten(b: Builder, x: Any) -> Node:
    return b.apply(shapes.flatten, x, 1)


@TABLE.converts("ExpandDims", "ExpandDimsView")
def _expand_dims(b: Builder, x: Any, axis: Any) -> Node:
    return b.apply(shapes.unsqueeze, x, axis)


@TABLE.converts("Squeeze")
def _squeeze(b: Builder, x: Any, axis: Any = ()) -> Node:
    return b.apply(shapes.squeeze, x, axis)


@TABLE.converts("BroadcastTo", "BroadcastToView")
def _broadcast_to(b: Builder, x: Any, shape: Any) -> Node:
    return b.apply(shapes.broadcast_to, x, shape)


@TABLE.converts("Concat")
def _concat(b: Builder, parts: Any, axis: int = 0) -> Node:
    return b.apply(np.concatenate, parts, axis)


@TABLE.converts("Stack", "StackExt")
def _stack(b: Builder, parts: Any, axis: int = 0) -> Node:
    return b.apply(np.stack, parts, axis)


@TABLE.converts("Split")
def _split(b: Builder, x: Any, axis: int = 0, output_num: int = 1) -> Node:
    parts = b.apply(shapes.split, x, None, axis, output_num)
    return parts if output_num > 1 else b.apply(prim.make_tuple, parts)


@TABLE.converts("Unstack")
def _unstack(b: Builder, x: Any, axis: int = 0) -> Node:
    return b.apply(operators.unstack, x, axis)


@TABLE.converts("ReverseV2")
def _reverse(b: Builder, x: Any, axis: Ints) -> Node:
    return b.apply(np.flip, x, axis)


@TABLE.converts("Slice")
def _slice(b: Builder, x: Any, begin: Any, size: Any) -> Node:
    return b.apply(operators.block, x, begin, size)


@TABLE.converts("StridedSlice")
def _strided_slice(
    b: Builder,
    x: Any,
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Node:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return b.apply(operators.masked_slice, x, begin, end, strides, masks)


@TABLE.converts("Gather")
def _gather(b: Builder, x: Any, indices: Any, axis: Any, batch_dims: int = 0) -> Node:
    if batch_dims:
        raise FormatError("`batch_dims` is not supported")
    return b.apply(indexing.gather, x, indices, b.literal(axis))


@TABLE.converts("GatherD")
def _gather_elements(b: Builder, x: Any, dim: Any, indices: Any) -> Node:
    return b.apply(indexing.gather_elements, x, indices, b.literal(dim))


@TABLE.converts("OneHot")
def _one_hot(b: Builder, indices: Any, depth: Any, on: Any, off: Any, axis: int = -1) -> Node:
    return b.apply(operators.one_hot, indices, depth, on, off, axis)


@TABLE.converts("Pad")
def _pad(b: Builder, x: Any, paddings: Ints) -> Node:
    return b.apply(shapes.padded, x, paddings)


@TABLE.converts("MirrorPad")
def _mirror_pad(b: Builder, x: Any, paddings: Any, mode: str) -> Node:
    return b.apply(shapes.pad_in_pairs, x, paddings, 0, mode.lower(), False)


@TABLE.converts("PadV3")
def _pad_from_the_last(
    b: Builder,
    x: Any,
    paddings: Any,
    value: Any = None,
    mode: str = "constant",
    paddings_contiguous: bool = True,
) -> Node:
    if not paddings_contiguous:
        raise FormatError("pads that are not in pairs are not supported")
    value, mode = 0 if value is None else value, {"circular": "wrap"}.get(mode, mode)
    return b.apply(shapes.pad_in_pairs, x, paddings, value, mode, True)
