"""Exports the tests' Paddle models with Paddle itself, and records their inputs and outputs.

Run it in an environment that has `paddlepaddle`: 3.3 writes `json.zip`, and 2.6 `pdmodel.zip`.

    python tools/export_paddle_models.py tests/passes/importers/paddle [NAME...]

The model `mobilenet_v2_full` is large, and is exported only if it is named.
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

random = np.random.default_rng(0)
MODELS = {}
words = str.split


def floats(*shape):
    return random.standard_normal(shape).astype("float32")


def integers(low, high, *shape):
    return random.integers(low, high, shape)


X, Y, ROW, IMAGE = floats(2, 3, 4), floats(2, 3, 4), floats(4), floats(2, 4, 7, 6)
POSITIVE, UNIT, SCALAR = abs(X) + 0.5, np.tanh(X) * 0.9, floats()
I, J = integers(-9, 10, 3, 4), integers(1, 5, 3, 4) * np.array([1, -1, 1, -1])  # noqa: E741
MASK, OTHER = X > 0, Y > 0


def model(name, make, *inputs, open_axes=()):
    """`make` gives a layer, or a function of tensors."""
    MODELS[name] = make, inputs, open_axes


def op(name, function, *inputs, **options):
    model(name, lambda: function, *(inputs or (X,)), **options)


for name in words("abs ceil cos cosh atan asinh erf exp expm1 floor round sign sin sinh square"):
    op(name, getattr(paddle, name))
for name in words("tan tanh trunc isnan isinf isfinite neg zeros_like ones_like shape numel"):
    op(name, getattr(paddle, name))
for name in words("log log2 log10 log1p sqrt rsqrt reciprocal"):
    op(name, getattr(paddle, name), POSITIVE)
for name in words("asin acos atanh"):
    op(name, getattr(paddle, name), UNIT)
for name in words(
    "relu relu6 sigmoid silu swish mish gelu elu selu celu leaky_relu hardswish hardsigmoid "
    "hardtanh hardshrink softshrink softplus softsign tanhshrink log_sigmoid thresholded_relu "
    "softmax log_softmax normalize"
):
    op(name, getattr(F, name), X * 4)
for name in words("add subtract multiply divide maximum minimum fmax fmin mod"):
    op(name, getattr(paddle, name), X, ROW)
for name in words("equal not_equal less_than less_equal greater_than greater_equal"):
    op(name, getattr(paddle, name), I, J)
for name in words("and or xor"):
    op(f"logical_{name}", getattr(paddle, f"logical_{name}"), MASK, OTHER)
    op(f"bitwise_{name}", getattr(paddle, f"bitwise_{name}"), I, J)
for name in words("sum mean max min prod amax amin logsumexp all any"):
    function = getattr(paddle, name)
    op(
        f"reduce_{name}",
        lambda x, f=function: (f(x), f(x, 1), f(x, [0, -1], keepdim=True)),
        MASK if name in ("all", "any") else X,
    )
for name in words("argmax argmin"):
    function = getattr(paddle, name)
    op(
        name,
        lambda x, f=function: (
            *(f(x), f(x, keepdim=True), f(x, 1)),
            f(x, -1, keepdim=True, dtype="int32"),
        ),
    )
op("atan2", paddle.atan2, X, Y)
op("logical_not", paddle.logical_not, MASK)
op("bitwise_not", paddle.bitwise_not, I)
op("floor_divide", paddle.floor_divide, I, J)
op("integer_mod", paddle.mod, I, J)
op("integer_sum", lambda x, m: (x.astype("int32").sum(0), m.sum()), I, MASK)
op("gelu_tanh", lambda x: F.gelu(x, approximate=True))
op("pow", lambda x, y: (x**2.5, x**y), POSITIVE, Y)
op("scale", lambda x, i: (2 * x + 1, paddle.scale(x, 3.0, 2.0, False), i * 3 - 1), X, I)
op("clip", lambda x, y: (x.clip(-0.5, 0.7), x.clip(max=0.1), x.clip(min=y)), X, SCALAR)
op("cast", lambda x: [x.astype(t) for t in ("int32", "int64", "float64", "bool")], X * 3)
op("add_n", lambda x, y: paddle.add_n([x, y, x]), X, Y)
op("where", paddle.where, MASK, X, Y)
op("top_k", lambda x: (*x.topk(2), *x.topk(1, axis=1, largest=False)))
op("top_k_by_tensor", lambda x, k: x.topk(k), X, np.array([3], "int32"))
op("argsort", lambda x: (x.argsort(1), x.argsort(descending=True), x.sort()))
op("p_norm", lambda x: [paddle.linalg.norm(x, p, 1) for p in (0, 1, 2, 3, np.inf, -np.inf)])
op("p_norm_whole", lambda x: (paddle.linalg.norm(x, 2), paddle.linalg.norm(x, 1, -1, True)), ROW)
op("frobenius_norm", lambda x: (paddle.linalg.norm(x), paddle.linalg.norm(x, "fro", [1, 2])))
op("variance", lambda x: (x.var(1), x.std()))
op("cumsum", lambda x: (x.cumsum(1), x.cumsum(), paddle.cumprod(x, -1)))
op("matmul", lambda x, y: (x.matmul(y, transpose_y=True), x.matmul(y, transpose_x=True)), X, Y)
op("matmul_vectors", lambda x, v: (x @ v, v @ v, v.matmul(x, True, True), v.dot(v)), X, ROW)
op("bmm", lambda x, y: paddle.bmm(x, y.transpose([0, 2, 1])), X, Y)
op("einsum", lambda x, y: paddle.einsum("bij,bkj->bik", x, y), X, Y)
op("reshape", lambda x: (x.reshape([0, -1]), x.reshape([paddle.shape(x)[0], 2, 6])), open_axes=[0])
op("flatten", lambda x: (x.flatten(), x.flatten(1), x.flatten(0, 1)))
op("squeeze", lambda x: (x.squeeze(), x.squeeze([0, 1]), x.unsqueeze([0, -1])), floats(1, 3, 1))
op("concat", lambda x, y: (paddle.concat([x, y], 1), paddle.stack([x, y], -1)), X, Y)
op("split", lambda x: (*x.split(2, -1), *x.split([1, -1], 1), *x.unbind(0), *paddle.unstack(x, 1)))
op("slice", lambda x: (x[1], x[:, 1:, -3:-1], x[0, 1, 2], x[..., None, 0]))
op("strided_slice", lambda x: (x[:, ::2], x[..., ::-1], x[1, :, 3:0:-2]))
op("slice_by_shape", lambda x, y: y[: paddle.shape(x)[0]], ROW[:2], ROW, open_axes=[0])
op("expand", lambda v, x: (v.expand([2, 3, -1]), v.expand_as(x), v.tile([2, 2])), ROW, X)
op("flip", lambda x: (x.flip([0, 2]), x.roll(1, 1), x.roll(5), x.roll([1, -1], [0, 2])))
op("triangle", lambda x: (paddle.tril(x), paddle.triu(x, 1)))
op("gather", lambda x, i: (x.gather(i, 1), x.index_select(i, 2)), X, integers(0, 3, 5))
op("gather_nd", paddle.gather_nd, X, integers(0, 2, 5, 2))
op("take_along_axis", lambda x, i: x.take_along_axis(i, 2), X, integers(0, 4, 2, 3, 2))
op("index_sample", paddle.index_sample, X[0], integers(0, 4, 3, 2))
op(
    "scatter",
    lambda x, i, u: [x.scatter(i, u, o) for o in (True, False)],
    X[0],
    J[0, :1] % 3,
    Y[0, :1],
)
op("scatter_nd_add", paddle.scatter_nd_add, X, integers(0, 2, 3, 2), Y[0])
op("masked_select", lambda x, m: (x.masked_select(m), m.nonzero()), X, MASK)
op("one_hot", lambda i: F.one_hot(i, 5), abs(J))
op(
    "full",
    lambda x: (x + paddle.full([paddle.shape(x)[0], 1, 1], 2.5), paddle.full_like(x, 7)),
    open_axes=[0],
)
op(
    "arange",
    lambda x: (paddle.arange(paddle.shape(x)[0]), paddle.arange(1, 3, 0.5, "float32")),
    open_axes=[0],
)
op(
    "constants",
    lambda x: (x + paddle.to_tensor([1.0, 2, 3, 4]), paddle.eye(3, 4), paddle.linspace(0, 1, 4)),
)
op("meshgrid", lambda a, b: paddle.meshgrid(a, b), ROW, X[0, :, 0])
op(
    "dropout",
    lambda x: [
        F.dropout(x, 0.3, training=False, mode=m) + 1
        for m in ("upscale_in_train", "downscale_in_infer")
    ],
)
op(
    "pad",
    lambda x: [
        F.pad(x, [1, 2, 0, 1], m, 0.5) for m in ("constant", "reflect", "replicate", "circular")
    ],
    IMAGE,
)
op("pad_all_axes", lambda x: F.pad(x, [0, 1, 1, 0, 2, 1]))
op("max_pool", lambda x: (F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 2, ceil_mode=True)), IMAGE)
op(
    "avg_pool",
    lambda x: (
        F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 1, 1, exclusive=False),
        F.avg_pool2d(x, 2, ceil_mode=True),
    ),
    IMAGE,
)
op(
    "pool_same",
    lambda x: (F.max_pool2d(x, 3, 2, "SAME"), F.avg_pool2d(x, 2, data_format="NHWC")),
    IMAGE,
)
op(
    "adaptive_pool",
    lambda x: (
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x, [3, 2]),
        F.adaptive_max_pool2d(x, 2),
    ),
    IMAGE,
)
op("pool1d", lambda x: (F.max_pool1d(x, 2), F.avg_pool1d(x, 2)))
op("pool3d", lambda x: F.max_pool3d(x, 2), floats(1, 2, 4, 4, 4))
op("nearest", lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, [5, 9])), IMAGE)
op(
    "bilinear",
    lambda x: [
        F.interpolate(x, [9, 4], mode="bilinear", align_corners=a, align_mode=m)
        for a, m in ((True, 0), (False, 0), (False, 1))
    ],
    IMAGE,
)
op("bilinear_by_scale", lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), IMAGE)
op("bicubic", lambda x: F.interpolate(x, [9, 8], mode="bicubic"), IMAGE)
op(
    "resize_by_shape",
    lambda x: F.interpolate(x[:, :, :3], paddle.shape(x)[2:], mode="bilinear"),
    IMAGE,
    open_axes=[2],
)
op("pixel_shuffle", lambda x: F.pixel_shuffle(x, 2), IMAGE)
op("grid_sample", F.grid_sample, IMAGE, np.tanh(floats(2, 3, 3, 2)))
op(
    "no_dimensions",
    lambda s, x: (
        s + s,
        F.relu(s),
        s.sum(),
        s.reshape([1]),
        s * x,
        x.mean() - s,
        s.argmax(),
        s.unsqueeze(0),
        s.flatten(),
        x[0, 0, :1].squeeze(),
        F.softmax(s),
        s.cumsum(),
        *s.topk(1),
        paddle.full([], 2.0),
    ),
    SCALAR,
    X,
)
model("linear", lambda: nn.Linear(4, 5), X, open_axes=[0])
model("conv2d", lambda: nn.Conv2D(4, 6, 3, 2, 1, groups=2), IMAGE, open_axes=[0, 2])
model("conv2d_same", lambda: nn.Conv2D(4, 3, [2, 3], 2, "SAME"), IMAGE)
model("conv2d_uneven", lambda: nn.Conv2D(4, 3, 2, padding=[0, 1, 2, 1], dilation=2), IMAGE)
model("conv2d_channels_last", lambda: nn.Conv2D(6, 3, 3, data_format="NHWC"), IMAGE)
model("depthwise_conv2d", lambda: nn.Conv2D(4, 4, 3, padding=1, groups=4), IMAGE)
model("conv1d", lambda: nn.Conv1D(3, 2, 2), X)
model("conv3d", lambda: nn.Conv3D(2, 2, 2), floats(1, 2, 3, 3, 3))
model("conv2d_transpose", lambda: nn.Conv2DTranspose(4, 2, 3, 2, 1, output_padding=1), IMAGE)
model("batch_norm", lambda: nn.BatchNorm2D(4), IMAGE)
model("batch_norm_channels_last", lambda: nn.BatchNorm2D(6, data_format="NHWC"), IMAGE)
model("layer_norm", lambda: nn.LayerNorm([3, 4]), X)
model("group_norm", lambda: nn.GroupNorm(2, 4), IMAGE)
model("instance_norm", lambda: nn.InstanceNorm2D(4), IMAGE)
model("prelu", lambda: nn.PReLU(4), IMAGE)
model("embedding", lambda: nn.Embedding(6, 3, padding_idx=1), abs(J))
model("lstm", lambda: nn.LSTM(4, 3, 2, "bidirect"), X)
model("gru", lambda: nn.GRU(4, 3), X)
model("simple_rnn", lambda: nn.SimpleRNN(4, 3), X)


def set_value(x, y):
    x = x * 1
    x[0, 1:] = 5.0
    x[:, :, ::2] = y[:, :, :2]
    return x


def conditional(x, y):
    if x.sum() > 0:
        z = x * 2
    else:
        z = y - 1
    return z


def doubling(x):
    count = paddle.zeros([], "int64")
    while x.abs().sum() < 500:
        x = x * 2
        count = count + 1
    return x, count


def nested(x, n):
    i = paddle.zeros([], "int64")
    while i < n:
        if i % 2 == 0:
            x = x + 1
        else:
            x = x * 0.5
        i = i + 1
    return x


op("set_value", set_value, X, Y)
op("conditional_true", conditional, POSITIVE, Y)
op("conditional_false", conditional, -POSITIVE, Y)
op("while", doubling)
op("while_never", doubling, X * 1000)
op("while_nested", nested, X, np.array(5))


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(11, 8), nn.Embedding(6, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu")

    def forward(self, ids):
        x = self.words(ids) + self.places(paddle.arange(paddle.shape(ids)[1]))
        mask = (ids == 0).astype("float32").unsqueeze([1, 2]) * -1e4
        return self.layer(x, mask)[:, 0].tanh()


def mobilenet(scale, side, **options):
    """Its statistics are those of real batches; random ones would make the outputs vanish."""
    net = paddle.vision.models.MobileNetV2(scale, **options)
    if scale < 1:  # the last convolution keeps its 1280 channels at any scale
        width = net.features[-1][0]._in_channels
        net.features[-1][0], net.features[-1][1] = nn.Conv2D(width, 32, 1), nn.BatchNorm2D(32)
        net.classifier[1] = nn.Linear(32, 10)
    for layer in net.sublayers():
        if isinstance(layer, nn.BatchNorm2D):
            layer._momentum = 0.0
    net(paddle.to_tensor(floats(16, 3, side, side)))
    return net


model("encoder", Encoder, integers(0, 11, 2, 5), open_axes=[0, 1])
model("mobilenet_v2", lambda: mobilenet(0.1, 64), floats(1, 3, 64, 64), open_axes=[0])
model("mobilenet_v2_full", lambda: mobilenet(1.0, 224), floats(2, 3, 224, 224), open_axes=[0])


def as_layer(function, count):
    """Paddle saves only layers whose `forward` names each input."""

    class One(nn.Layer):
        def forward(self, x):
            return self.function(x)

    class Two(nn.Layer):
        def forward(self, x, y):
            return self.function(x, y)

    class Three(nn.Layer):
        def forward(self, x, y, z):
            return self.function(x, y, z)

    layer = (One, Two, Three)[count - 1]()
    layer.function = function
    return layer


def without_call_stacks(data):
    from paddle.base.proto import framework_pb2

    program = framework_pb2.ProgramDesc.FromString(data)
    for operator in (operator for block in program.blocks for operator in block.ops):
        for attribute in [own for own in operator.attrs if own.name == "op_callstack"]:
            operator.attrs.remove(attribute)
    return program.SerializeToString()


def export(name, folder):
    make, inputs, open_axes = MODELS[name]
    paddle.seed(0)
    layer = make()
    if not isinstance(layer, nn.Layer):
        layer = as_layer(layer, len(inputs))
    elif "mobilenet" not in name:  # zeros and ones would hide a weight that is left out
        for weight in layer.parameters():
            weight.set_value(
                abs(floats(*weight.shape)) if weight.ndim == 1 else floats(*weight.shape) / 2
            )
    layer.eval()
    specs = [
        paddle.static.InputSpec(
            [None if axis in open_axes else n for axis, n in enumerate(x.shape)], str(x.dtype)
        )
        for x in inputs
    ]
    static = paddle.jit.to_static(layer, input_spec=specs, full_graph=True)
    paddle.jit.save(static, str(folder / name))
    # What the saved program computes, which is not always what the layer does.
    outputs = paddle.jit.load(str(folder / name))(*map(paddle.to_tensor, inputs))
    arrays = {f"input_{place}": x for place, x in enumerate(inputs)}
    arrays |= {
        f"output_{place}": y.numpy() for place, y in enumerate(paddle.utils.flatten(outputs))
    }
    np.savez(folder / f"{name}.npz", **arrays)


def main(target, *names):
    with tempfile.TemporaryDirectory() as folder:
        for name in names or [name for name in MODELS if not name.endswith("_full")]:
            export(name, Path(folder))
        files = [path for path in sorted(Path(folder).iterdir()) if path.suffix != ".info"]
        kind = "json" if any(path.suffix == ".json" for path in files) else "pdmodel"
        with zipfile.ZipFile(Path(target, f"{kind}.zip"), "w") as archive:
            for path in files:
                data = path.read_bytes()
                data = without_call_stacks(data) if path.suffix == ".pdmodel" else data
                archive.writestr(zipfile.ZipInfo(path.name), data, zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main(*sys.argv[1:])
