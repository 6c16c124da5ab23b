"""One converter per operator. A slot is named by its position in 3.x, and by its name in 2.x."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import FormatError
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.paddle import operators
from anfjit.passes.importers.paddle.program import Call, dtype_of
from anfjit.passes.importers.table import Table
from anfjit.passes.library.nn import activations as act
from anfjit.passes.library.nn import arithmetic, indexing, reductions, shapes

TABLE = Table()
converts, words = TABLE.converts, str.split
X, Y = (0, "X", "Input"), (1, "Y")


def plain(names: str, function: Any, *operands: Any) -> None:
    """Each operand is a tuple of slots, a dict of an option's names to its default, or a value."""

    def operand(c: Call, given: Any) -> Any:
        if isinstance(given, dict):
            ((keys, default),) = given.items()
            keys = keys if isinstance(keys, tuple) else (keys,)
            return c.option(*keys) if default is ... else c.option(*keys, default=default)
        return c.tensor(*given) if isinstance(given, tuple) else given

    converts(*names.split())(lambda b, c: b.apply(function, *(operand(c, x) for x in operands)))


for _name in words("abs ceil cos cosh exp expm1 floor log log2 log10 log1p sign sin sinh"):
    plain(_name, getattr(np, _name), X)
for _name in words("sqrt square tan tanh trunc reciprocal logical_not"):
    plain(_name, getattr(np, _name), X)
for _name in words("sin cos tan sinh cosh tanh"):
    plain(f"a{_name}", getattr(np, f"arc{_name}"), X)
for _name in words("isnan isinf isfinite"):
    plain(f"{_name} {_name}_v2", getattr(np, _name), X)
for _name in words("relu sigmoid mish softsign"):
    plain(_name, getattr(act, _name), X)
plain("bitwise_not", np.invert, X)
plain("erf", prim.erf, X)
plain("rsqrt", arithmetic.inverse_root, X)
plain("silu swish", act.swish, X)
plain("relu6", arithmetic.clip, X, 0, {"threshold": 6})
plain("hardtanh brelu", arithmetic.clip, X, {"t_min": ...}, {"t_max": ...})
plain("leaky_relu", act.leaky_relu, X, {("negative_slope", "alpha"): 0.02})
plain("elu", act.elu, X, {"alpha": 1.0})
plain("celu", act.celu, X, {"alpha": 1.0})
plain("selu", act.selu, X, {"alpha": ...}, {"scale": ...})
plain("hardsigmoid hard_sigmoid", act.hard_sigmoid, X, {"slope": 0.2}, {"offset": 0.5})
plain(
    "hardswish hard_swish", operators.hard_swish, X, {"offset": 3}, {"threshold": 6}, {"scale": 6}
)
plain("hardshrink hard_shrink", act.shrink, X, 0.0, {"threshold": 0.5})
plain("softshrink", act.shrink, X, *[{("threshold", "lambda"): 0.5}] * 2)
plain("softplus", operators.softplus, X, {"beta": 1.0}, {"threshold": 20.0})
plain("logsigmoid", operators.log_sigmoid, X)
plain("tanh_shrink", operators.tanh_shrink, X)
plain("thresholded_relu", act.thresholded_relu, X, {"threshold": 1.0}, {"value": 0.0})
plain("softmax", operators.keeping_rank, act.softmax, X, {"axis": -1})
plain("log_softmax", operators.keeping_rank, act.log_softmax, X, {"axis": -1})
plain("pow", operators.power, X, {("FactorTensor", "y", "factor"): ...})
plain("atan2", np.arctan2, (0, "X1"), (1, "X2"))
plain("where", prim.where, (0, "Condition"), (1, "X"), (2, "Y"))
plain("bmm mv", arithmetic.matmul, X, (1, "Y", "Vec"))
plain("dot", operators.dot, X, Y)
plain("mul", operators.mul, X, Y, {"x_num_col_dims": 1}, {"y_num_col_dims": 1})
plain("shape64", shapes.shape, X)
plain("numel size", shapes.size, X)
plain("reshape reshape2", shapes.reshape, X, {(1, "ShapeTensor", "Shape", "shape"): ...})
plain("transpose transpose2", shapes.transpose, X, {("perm", "axis"): ...})
plain("flatten flatten_contiguous_range", operators.flatten, X, {"start_axis": 1}, {"stop_axis": 1})
plain("flatten2", shapes.flatten, X, {"axis": 1})
AXES = (1, "AxesTensorList", "AxesTensor", "axes")
plain("unsqueeze unsqueeze2", operators.unsqueeze, X, {AXES: ...})
plain(
    "expand expand_v2", shapes.broadcast_to, X, {(1, "Shape", "expand_shapes_tensor", "shape"): ...}
)
plain("tile", shapes.tile, X, {(1, "RepeatTimes", "repeat_times_tensor", "repeat_times"): ...})
plain("flip", np.flip, X, {"axis": ...})
plain("roll", operators.roll, X, {(1, "ShiftsTensor", "shifts"): ...}, {"axis": ()})
plain("tril", np.tril, X, {"diagonal": 0})
plain("triu", np.triu, X, {"diagonal": 0})
plain("gather", operators.gather, X, (1, "Index"), {(2, "Axis", "axis"): 0})
plain("index_select", indexing.gather, X, (1, "Index"), {("axis", "dim"): 0})
plain("gather_nd", indexing.gather_nd, X, (1, "Index"))
plain("take_along_axis", indexing.gather_elements, X, (1, "Index"), {("axis", "Axis"): ...})
plain("index_sample", indexing.gather_elements, X, (1, "Index"), 1)
plain("scatter", operators.scatter, X, (1, "Ids"), (2, "Updates"), {"overwrite": True})
plain("scatter_nd_add", indexing.scatter_nd, X, (1, "Index"), (2, "Updates"), "add")
plain("masked_select", operators.masked_select, X, (1, "Mask"))
plain("nonzero where_index", np.argwhere, (0, "Condition"))
plain("embedding lookup_table_v2", operators.embedding, (0, "Ids"), (1, "W"), {"padding_idx": -1})
plain("one_hot one_hot_v2", operators.one_hot, X, {(1, "depth_tensor", "depth"): ...})
plain(
    "cumprod",
    operators.keeping_rank,
    reductions.cumulative_product,
    X,
    {"dim": ...},
    {"exclusive": 0},
    {"reverse": 0},
)

converts("assign", "share_data", "memcpy")(lambda _, c: c.x)
converts("builtin.combine")(lambda _, c: [c.tensor(i) for i in range(len(c.operator.inputs))])
converts("builtin.split")(lambda _, c: {(place,): x for place, x in enumerate(c.x)})
converts("builtin.slice")(lambda _, c: c.x[c.option("index")])
converts("add_n")(lambda b, c: b.apply(arithmetic.total, *c.tensors(*X)))
converts("stack")(lambda b, c: b.apply(shapes.stack, c.option("axis"), *c.tensors(*X)))
converts("cast")(lambda b, c: _cast(b, c.x, dtype_of(c.option("out_dtype", "dtype"))))
converts("shape")(lambda b, c: _cast(b, b.apply(shapes.shape, c.x), np.dtype(np.int32)))
converts("squeeze", "squeeze2")(
    lambda b, c: b.apply(operators.squeeze, c.x, c.option(*AXES), c.result_rank)
)
converts("gelu")(lambda b, c: b.apply(act.gelu, c.x, "tanh" if c.flag("approximate") else "none"))
converts("increment")(
    lambda b, c: b.apply(operators.scale, c.x, 1, c.option("value", "step"), True)
)


def _cast(b: Builder, x: Any, dtype: Any) -> Any:
    return x if dtype is None else b.apply(arithmetic.cast, x, dtype)


def _elementwise(names: str, function: Any) -> None:
    @converts(*names.split())
    def convert(b: Builder, c: Call) -> Any:
        x, y, axis = c.x, c.y, c.option("axis", default=-1)
        if axis != -1:
            x, y = b.apply(operators.aligned, x, y, axis), b.apply(operators.aligned, y, x, axis)
        return b.apply(function, x, y)


_elementwise("add elementwise_add", np.add)
_elementwise("subtract elementwise_sub", np.subtract)
_elementwise("multiply elementwise_mul", np.multiply)
_elementwise("divide elementwise_div", arithmetic.divide)
_elementwise("remainder elementwise_mod", np.remainder)
_elementwise("maximum elementwise_max", np.maximum)
_elementwise("minimum elementwise_min", np.minimum)
_elementwise("fmax elementwise_fmax", np.fmax)
_elementwise("fmin elementwise_fmin", np.fmin)
_elementwise("elementwise_pow", arithmetic.power)
_elementwise("floor_divide elementwise_floordiv", np.floor_divide)
_elementwise("less_than", np.less)
_elementwise("greater_than", np.greater)
for _name in words("equal not_equal less_equal greater_equal"):
    _elementwise(_name, getattr(np, _name))
for _name in (f"{kind}_{own}" for kind in ("logical", "bitwise") for own in ("and", "or", "xor")):
    _elementwise(_name, getattr(np, _name))


@converts("round")
def _round(b: Builder, c: Call) -> Any:
    """Ties go away from zero in 2.x, and to even in 3.x."""
    if "decimals" not in c.operator.attributes:
        return b.apply(operators.round_away, c.x)
    return b.apply(np.round, c.x, c.option("decimals"))


@converts("scale")
def _scale(b: Builder, c: Call) -> Any:
    factor, bias = c.number(1, "ScaleTensor", "scale"), c.number("bias", default=0)
    if (factor, bias) == (1, 0):
        return c.x
    return b.apply(operators.scale, c.x, factor, bias, c.option("bias_after_scale", default=True))


@converts("clip")
def _clip(b: Builder, c: Call) -> Any:
    return b.apply(arithmetic.clip, c.x, c.number(1, "Min", "min"), c.number(2, "Max", "max"))


@converts("dropout")
def _dropout(b: Builder, c: Call) -> Any:
    if not c.flag("is_test"):
        raise FormatError("it was saved for training; call `eval()` before saving")
    if c.option("mode", "dropout_implementation", default="") == "upscale_in_train":
        return c.x
    return b.apply(operators.scale, c.x, 1 - c.number(2, "dropout_prob", "p"), 0, True)


def _reduction(names: str, function: Any) -> None:
    @converts(*names.split())
    def convert(b: Builder, c: Call) -> Any:
        x, dtype = c.x, dtype_of(c.option("out_dtype", "dtype", default=None))
        if c.operator.name == "sum" and c.is_old:  # which then adds up several tensors
            return b.apply(arithmetic.total, *c.tensors("X"))
        if function is reductions.reduce_sum:
            x = b.apply(operators.widened, x, dtype)
        axes = c.option(1, "AxisTensorList", "AxisTensor", "dim", "axis", default=())
        axes = None if c.flag("reduce_all") or axes == () else axes
        return b.apply(
            operators.reduced, function, x, axes, c.flag("keepdim", "keep_dim"), c.result_rank
        )


for _name in words("sum mean max min prod"):
    _reduction(f"{_name} reduce_{_name}", getattr(reductions, f"reduce_{_name}"))
_reduction("amax reduce_amax", reductions.reduce_max)
_reduction("amin reduce_amin", reductions.reduce_min)
_reduction("all reduce_all", operators.every)
_reduction("any reduce_any", operators.some)
_reduction("logsumexp", reductions.reduce_log_sum_exp)
_reduction("frobenius_norm", reductions.reduce_l2)


@converts("p_norm")
def _p_norm(b: Builder, c: Call) -> Any:
    axes = None if c.flag("asvector") else (c.option("axis", default=-1),)
    order = c.option("porder", default=2.0)
    return b.apply(operators.p_norm, c.x, order, axes, c.flag("keepdim"), c.result_rank)


@converts("argmax", "arg_max", "argmin", "arg_min")
def _search(b: Builder, c: Call) -> Any:
    function = reductions.arg_max if c.operator.name.endswith("max") else reductions.arg_min
    options = c.option(1, "axis"), c.flag("flatten"), c.flag("keepdims"), c.result_rank
    found = b.apply(operators.search, function, c.x, *options)
    return _cast(b, found, dtype_of(c.option("dtype", default=None)))


def _with_places(b: Builder, pair: Any) -> Any:
    return dict(zip([(0, "Out"), (1, "Indices")], b.items(pair, 2)))


@converts("topk", "top_k", "top_k_v2")
def _top_k(b: Builder, c: Call) -> Any:
    options = c.option("axis", default=-1), c.option("largest", default=True)
    return _with_places(b, b.apply(operators.top_k, c.x, c.option(1, "K", "k"), *options))


@converts("argsort")
def _argsort(b: Builder, c: Call) -> Any:
    return _with_places(b, b.apply(operators.argsort, c.x, c.option("axis"), c.flag("descending")))


@converts("cumsum")
def _cumsum(b: Builder, c: Call) -> Any:
    x, axis = (b.apply(np.ravel, c.x), 0) if c.flag("flatten") else (c.x, c.number(1, "axis"))
    options = c.flag("exclusive"), c.flag("reverse")
    return b.apply(operators.keeping_rank, reductions.cumulative_sum, x, axis, *options)


@converts("matmul", "matmul_v2")
def _matmul(b: Builder, c: Call) -> Any:
    x = b.apply(operators.matmul_operand, c.x, c.flag("transpose_x", "trans_x", "transpose_X"))
    y = b.apply(operators.matmul_operand, c.y, c.flag("transpose_y", "trans_y", "transpose_Y"))
    result, factor = b.apply(arithmetic.matmul, x, y), c.option("alpha", default=1)
    return result if factor == 1 else b.apply(operators.scale, result, factor, 0, True)


@converts("einsum")
def _einsum(b: Builder, c: Call) -> Any:
    return b.apply(arithmetic.einsum, c.option("equation"), *c.tensors(0, "Operands"))


@converts("concat")
def _concat(b: Builder, c: Call) -> Any:
    return b.apply(operators.concatenate, c.number(1, "AxisTensor", "axis"), *c.tensors(*X))


@converts("split", "split_with_num")
def _split(b: Builder, c: Call) -> Any:
    is_even = c.operator.name == "split_with_num"
    sections = () if is_even else c.option(1, "SectionsTensorList", "sections")
    axis, count = c.number(1 if is_even else 2, "AxisTensor", "axis"), c.result_count
    return b.items(b.apply(operators.split, c.x, sections, axis, count), count)


@converts("unbind", "unstack")
def _unstack(b: Builder, c: Call) -> Any:
    axis = c.option("axis", default=0)
    return [b.apply(indexing.gather, c.x, np.int64(i), axis) for i in range(c.result_count)]


@converts("meshgrid")
def _meshgrid(b: Builder, c: Call) -> Any:
    return b.items(b.apply(operators.meshgrid, *c.tensors(*X)), c.result_count)


@converts("tril_triu")
def _triangle(b: Builder, c: Call) -> Any:
    return b.apply(np.tril if c.flag("lower") else np.triu, c.x, c.option("diagonal", default=0))


@converts("expand_as", "expand_as_v2")
def _expand_as(b: Builder, c: Call) -> Any:
    shape = c.option("target_shape") if c.y is None else b.apply(shapes.shape, c.y)
    return b.apply(shapes.expand, c.x, shape)


def _bounds(c: Call, first: int, *names: str) -> list[Any]:
    return [
        c.option(place, f"{name.title()}Tensor", f"{name.title()}TensorList", name, default=())
        for place, name in enumerate(names, first)
    ]


@converts("slice", "strided_slice")
def _slice(b: Builder, c: Call) -> Any:
    bounds, dropped = (
        _bounds(c, 1, "starts", "ends", "strides"),
        c.option("decrease_axis", default=()),
    )
    if c.is_old and bounds[2]:
        bounds[1] = b.apply(operators.old_ends, *bounds[1:])
    return b.apply(operators.sliced, c.x, c.option("axes"), *bounds, dropped, c.result_rank)


@converts("set_value", "set_value_with_tensor")
def _set_value(b: Builder, c: Call) -> Any:
    has_tensor = c.operator.name != "set_value"
    if (value := c.tensor(1 if has_tensor else "ValueTensor")) is None:
        value = _stored(c, None)
    bounds = _bounds(c, 1 + has_tensor, "starts", "ends", "steps")
    dropped, added = c.option("decrease_axes", default=()), c.option("none_axes", default=())
    return b.apply(operators.set_value, c.x, value, c.option("axes"), *bounds, dropped, added)


def _stored(c: Call, dtype: Any) -> Any:
    lists = [own for name, own in c.operator.attributes.items() if name.endswith("values") and own]
    return np.array(lists[0] if lists else (), dtype).reshape(c.option("shape"))


def _dtype(c: Call) -> Any:
    return dtype_of(c.option("dtype", default=None))


converts("assign_value")(lambda b, c: b.constant(_stored(c, _dtype(c))))
converts("full_int_array")(lambda b, c: b.constant(np.array(c.option("value"), _dtype(c))))
_MAX_STORED = 32


@converts("full", "fill_constant", "full_with_tensor")
def _full(b: Builder, c: Call) -> Any:
    shape, dtype = c.option(1, "ShapeTensor", "ShapeTensorList", "shape"), _dtype(c)
    value = c.number(0, "ValueTensor", "value")
    if c.tensor("ValueTensor") is None and (text := c.option("str_value", default="")):
        value = int(text) if text.lstrip("-").isdigit() else float(text)  # which has every digit
    is_known = isinstance(shape, tuple) and all(isinstance(n, int | float) for n in (value, *shape))
    if is_known and math.prod(shape) <= _MAX_STORED:
        if dtype.kind in "iu":  # as a double, the largest int64 lies just outside the range
            value = min(int(value), np.iinfo(dtype).max)
        return b.constant(np.full(shape, value, dtype))
    return b.apply(operators.full, shape, value, dtype)


@converts("full_like", "fill_any_like", "fill_zeros_like")
def _full_like(b: Builder, c: Call) -> Any:
    dtype = b.apply(arithmetic.dtype_of, c.x) if _dtype(c) is None else _dtype(c)
    return b.apply(
        operators.full, b.apply(shapes.shape, c.x), c.number(1, "value", default=0), dtype
    )


@converts("arange", "range")
def _arange(b: Builder, c: Call) -> Any:
    bounds = c.tensor(0, "Start"), c.tensor(1, "End"), c.tensor(2, "Step")
    return b.apply(operators.arange, *bounds, _dtype(c))


@converts("linspace")
def _linspace(b: Builder, c: Call) -> Any:
    bounds = c.number(0, "Start"), c.number(1, "Stop"), c.number(2, "Num")
    return b.apply(operators.linspace, *bounds, _dtype(c))


@converts("eye")
def _eye(b: Builder, c: Call) -> Any:
    return b.apply(operators.eye, c.number(0, "num_rows"), c.number(1, "num_columns"), _dtype(c))


@converts("pad")
def _pad(b: Builder, c: Call) -> Any:
    pads = c.option("paddings")
    return b.apply(shapes.pad, c.x, pads[::2] + pads[1::2], c.number(1, "pad_value", default=0))
