"""Exports a tiny model for each operator with MindSpore, and records what MindSpore computes.

It needs an environment of its own: `pip install "mindspore==2.10.*" "numpy==1.26.*"`.
With names as arguments, it renews only those samples.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, nn, ops
from mindspore.train import serialization

FOLDER = Path(__file__).resolve().parent.parent / "tests/passes/importers/mindir"
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape).astype(np.float32)


def positive(*shape):
    return rng.uniform(0.2, 0.9, shape).astype(np.float32)


def integers(low, high, *shape):
    return rng.integers(low, high, shape).astype(np.int32)


class Function(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *operands):
        return self.function(*operands)


class LeNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            *(nn.Conv2d(1, 6, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)),
            *(nn.Conv2d(6, 16, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)),
        )
        self.head = nn.SequentialCell(
            *(nn.Flatten(), nn.Dense(400, 120), nn.ReLU()),
            *(nn.Dense(120, 84), nn.ReLU(), nn.Dense(84, 10)),
        )

    def construct(self, x):
        return self.head(self.features(x))


class Residual(nn.Cell):
    def __init__(self):
        super().__init__()
        self.inner = nn.SequentialCell(
            *(nn.Conv2d(4, 8, 1), nn.BatchNorm2d(8), nn.ReLU6()),
            *(nn.Conv2d(8, 8, 3, group=8), nn.BatchNorm2d(8), nn.HSwish(), nn.Conv2d(8, 4, 1)),
        )
        self.head = nn.SequentialCell(nn.Dropout(p=0.5), nn.Dense(4, 3))

    def construct(self, x):
        out = self.inner(x)
        out += x
        return self.head(out.mean((2, 3)))


class Branch(nn.Cell):
    def __init__(self):
        super().__init__()
        self.yes, self.no = nn.Dense(3, 2), nn.Dense(3, 2, activation="tanh")

    def construct(self, x):
        if x.sum() > 0:
            y = self.yes(x)
        else:
            y = self.no(x)
        return y * 2


def nested_branches(x, y):
    if x.sum() > 0:
        if y.sum() > 0:
            return x + y, y
        return x - y, x
    return x * y, x


def halve(x, limit):
    count = Tensor(0, ms.int32)
    while x.abs().sum() > limit:
        x, count = x * 0.5, count + 1
    return x, count


def triangle(n, x):
    total = x * 0
    while n > 0:
        m = n
        while m > 0:
            total, m = total + x, m - 1
        n = n - 1
    return total


def accumulate(n, x):
    total = x * 0
    while n > 0:
        total += x
        n -= 1
    return total


def collatz(n):
    steps = n * 0
    while n != 1:
        if n % 2 == 0:
            n = n // 2
        else:
            n = 3 * n + 1
        steps = steps + 1
    return steps


def leave_early(x):
    count = Tensor(0, ms.int32)
    while count < 5:
        if x.sum() > 20:
            break
        x, count = x * 2, count + 1
    return x + 1, count


def factorial(n):
    if n <= 1:
        return n * 0 + 1
    return n * factorial(n - 1)


def by_its_shape(x):
    n = x.shape[0]
    return x.reshape(n, -1) + ops.ones((n, 1), ms.float32), x.reshape(n * 2, 3), x[: n - 1]


MATRIX, IMAGE = normal(3, 4), normal(2, 4, 7, 6)
UNARY = """abs neg exp expm1 sin cos tan sinh cosh tanh atan asinh erf erfc floor ceil round sign
square sigmoid relu relu6 elu selu gelu silu mish softplus softsign hardswish hardsigmoid fast_gelu
isnan isinf isfinite zeros_like ones_like stop_gradient trunc"""
BOUNDED = "log log1p sqrt rsqrt reciprocal asin acos atanh"
BINARY = """add sub mul div maximum minimum floor_divide floor_mod atan2 equal not_equal less
less_equal greater greater_equal"""

SAMPLES = {}


def sample(*arguments, name=None, calls=None):
    """Add a function or a cell, for one call or for several.

    If the first call has `Tensor`s without data, it is only for the export, and makes axes dynamic.
    """

    def add(model):
        SAMPLES[name or model.__name__.rstrip("_")] = model, calls or [arguments]
        return model

    return add


def layer(name, model, *arguments, calls=None):
    sample(*arguments, name=name, calls=calls)(model)


for own in UNARY.split():
    layer(own, getattr(ops, own), MATRIX * 3)
for own in BOUNDED.split():
    layer(own, getattr(ops, own), positive(5))
for own in BINARY.split():
    layer(own, getattr(ops, own), MATRIX, normal(4))
layer("acosh", ops.acosh, positive(5) + 1)
layer("real_div", ops.RealDiv(), MATRIX, positive(4))
layer("mod", ops.Mod(), MATRIX, positive(4))
layer("squared_difference", ops.SquaredDifference(), MATRIX, normal(4))
layer("leaky_relu", nn.LeakyReLU(0.1), MATRIX)
layer("prelu", nn.PReLU(4), IMAGE)
layer("gelu_layers", nn.SequentialCell(nn.GELU(), nn.GELU(False)), MATRIX)
layer("dense", nn.Dense(4, 5), MATRIX)
layer("dense_stacked", nn.Dense(4, 5, has_bias=False), normal(2, 3, 4))
layer("dense_function", ops.dense, normal(2, 3, 4), normal(5, 4), normal(5))
layer("embedding", nn.Embedding(7, 3), integers(0, 7, 2, 4))
layer("conv_same", nn.Conv2d(4, 3, (3, 2), 2, has_bias=True), IMAGE)
layer("conv_padded", nn.Conv2d(4, 6, 3, (1, 2), "pad", (1, 2, 0, 1), (2, 1), 2), IMAGE)
layer("conv1d", nn.Conv1d(4, 3, 3, 2, has_bias=True), normal(2, 4, 8))
layer("conv3d", nn.Conv3d(2, 3, (2, 3, 2), (1, 2, 1), has_bias=True), normal(1, 2, 4, 5, 3))
layer("conv_transpose", nn.Conv2dTranspose(4, 3, 3, 2, has_bias=True), IMAGE)
layer("conv_transpose_padded", nn.Conv2dTranspose(4, 2, (4, 3), 2, "pad", (1, 1, 0, 2)), IMAGE)
layer("max_pool_same", nn.MaxPool2d(3, 2, "same"), IMAGE)
layer("max_pool_padded", nn.MaxPool2d(3, 2, "pad", 1), IMAGE)
layer("avg_pool", nn.AvgPool2d((3, 2), 2), IMAGE)
layer("avg_pool_same", nn.AvgPool2d(3, 2, "same"), IMAGE)
layer("avg_pool_padded", nn.AvgPool2d(3, 2, "pad", 1, True), IMAGE)
layer("adaptive_avg_pool", nn.AdaptiveAvgPool2d((3, 2)), IMAGE)
layer("batch_norm", nn.BatchNorm2d(4), IMAGE)
layer("batch_norm1d", nn.BatchNorm1d(4), MATRIX)
layer("layer_norm", nn.LayerNorm((4,)), normal(2, 3, 4))
layer("group_norm", nn.GroupNorm(2, 4), IMAGE)
layer("l2_normalize", ops.L2Normalize(1), MATRIX)
layer("lrn", ops.LRN(1, 1.5, 0.3, 0.6), IMAGE)
layer("mirror_pad", nn.Pad(((0, 0), (0, 0), (1, 2), (2, 0)), "REFLECT"), IMAGE)
layer("attention", nn.TransformerEncoderLayer(8, 2, 12, 0.0), normal(3, 2, 8))
layer("branch_in_while", collatz, calls=[(np.array(n, np.int32),) for n in (1, 27)])
layer("accumulate", accumulate, calls=[(np.array(n, np.int32), MATRIX) for n in (0, 3)])
layer("break", leave_early, calls=[(positive(3) * size,) for size in (0.01, 4)])
layer("external_graph", nn.Dense(4, 5), MATRIX)
layer("lenet", LeNet(), normal(2, 1, 32, 32))
layer("residual", Residual(), IMAGE)
layer("branch", Branch(), calls=[(positive(2, 3),), (-positive(2, 3),)])
layer(
    "nested_branches",
    nested_branches,
    calls=[(a * positive(2), b * positive(2)) for a in (1, -1) for b in (1, -1)],
)
layer("while", halve, calls=[(MATRIX, np.array(limit, np.float32)) for limit in (0.1, 100)])
layer("nested_while", triangle, calls=[(np.array(n, np.int32), MATRIX) for n in (0, 4)])
layer("recursion", factorial, calls=[(np.array(n, np.int32),) for n in (1, 5)])
layer(
    "dynamic_batch",
    Residual(),
    calls=[(Tensor(shape=[None, 4, 7, 6], dtype=ms.float32),), (IMAGE,), (IMAGE[:1],)],
)
layer(
    "dynamic_shape",
    by_its_shape,
    calls=[(Tensor(shape=[None, 2, 3], dtype=ms.float32),), (normal(2, 2, 3),), (normal(5, 2, 3),)],
)


@sample(positive(3, 4), MATRIX)
def pow_(x, y):
    return x**y, x**2


@sample(MATRIX, integers(-9, 9, 4))
def scalars(x, n):
    return 2 - x / 3, n * 2 + 1, n / 2, n // 3, n + 0.5, x + n


@sample(MATRIX > 0, normal(4) > 0)
def logical(a, b):
    return ops.logical_and(a, b), ops.logical_or(a, b), ops.logical_not(a)


@sample(MATRIX, normal(3, 4))
def add_n(a, b):
    return ops.addn([a, b, a])


@sample(MATRIX * 3)
def cast(x):
    return x.astype(ms.int32), x.astype(ms.bool_), x.astype(ms.float64)


@sample(MATRIX)
def select(x):
    return ops.select(x > 0, x, x * 2)


@sample(MATRIX)
def masked_fill(x):
    return ops.masked_fill(x, x > 0, -2.0)


@sample(MATRIX)
def clip(x):
    return ops.clip_by_value(x, -0.5, 0.5), ops.clamp(x, 0.1)


@sample(MATRIX)
def softmax(x):
    return ops.softmax(x, 0), ops.log_softmax(x)


@sample(MATRIX, normal(3, 4))
def matmul(a, b):
    return ops.MatMul(True, False)(a, b), ops.MatMul(False, True)(a, b), a @ b.T


@sample(normal(2, 3, 4), normal(2, 5, 4))
def batch_matmul(a, b):
    return ops.BatchMatMul(False, True)(a, b), ops.matmul(a, b[0].T)


@sample(MATRIX)
def reductions(x):
    return x.sum(), x.mean(1), ops.amax(x, 0, True), ops.amin(x, (0, 1)), ops.ReduceProd()(x, -1)


@sample(MATRIX)
def all_any(x):
    return (x > 0).all(0), (x > 0).any()


@sample(MATRIX)
def arg_max(x):
    return ops.Argmax(1)(x), ops.Argmin(0)(x), ops.max(x, 1)[0], ops.min(x, 0, True)[1]


@sample(MATRIX)
def cumsum(x):
    return ops.CumSum(True, True)(x, 1)


@sample(MATRIX)
def top_k(x):
    return ops.topk(x, 2)


@sample(IMAGE)
def reshape(x):
    return x.reshape(2, -1), ops.expand_dims(x, 1).squeeze(1), ops.Flatten()(x)


@sample(IMAGE)
def transpose(x):
    return x.transpose(0, 2, 3, 1)


@sample(MATRIX, normal(3, 4))
def concat(a, b):
    return ops.cat((a, b), 1), ops.stack((a, b), -1)


@sample(MATRIX)
def split(x):
    return *ops.Split(1, 2)(x), *ops.unstack(x, 0)


@sample(MATRIX)
def tile(x):
    return ops.tile(x, (2, 1, 2)), ops.broadcast_to(x, (2, -1, 4))


@sample(IMAGE)
def slices(x):
    return x[1], x[..., ::-2], x[:, None, 1:3, -1], ops.slice(x, (0, 1, 2, 0), (1, 2, -1, 3))


@sample(MATRIX, integers(0, 3, 2, 2))
def gather(x, i):
    return ops.gather(x, i, 1), ops.gather_nd(x, i), ops.gather_elements(x, 0, ops.tile(i, (1, 2)))


@sample(integers(-1, 4, 2, 3))
def one_hot(i):
    return ops.one_hot(i, 4)


@sample(MATRIX)
def pad(x):
    return ops.Pad(((1, 0), (2, 1)))(x), ops.pad(x, (1, 2), value=3.0)


@sample(MATRIX)
def reverse(x):
    return ops.flip(x, (1,))


@sample(IMAGE)
def resize_nearest(x):
    return ops.ResizeNearestNeighbor((9, 4))(x), ops.interpolate(x, (14, 9))


@sample(IMAGE)
def resize_bilinear(x):
    return ops.interpolate(x, (9, 4), mode="bilinear"), ops.interpolate(
        x, (9, 4), mode="bilinear", align_corners=True
    )


@sample(MATRIX)
def mint_(x):
    return (
        mint.add(x, x, alpha=2),
        mint.sub(x, x[0]),
        mint.mean(x, 1),
        mint.sum(x, 0, True),
        mint.matmul(x, x.T),
    )


@sample(MATRIX, integers(-9, 9, 3, 4))
def operators(x, n):
    return x == 0.5, n != 2, n >= 1, x <= 0, n < 0, n % 3, x % 0.7, x % (x + 9), 2**x, -x, ~(n > 0)


@sample(MATRIX, integers(0, 9, 3, 4))
def bits(x, n):
    return (n > 2) & (x > 0), (n > 2) | (x > 0), n & 3, n | n[0], n ^ 5


@sample(MATRIX)
def augmented(x):
    y = x * 1
    y += x
    y *= 3
    y -= 1
    y /= x
    return y


@sample(MATRIX)
def aliased(x):
    y = x * 2
    before, same = y + 1, y
    y += x
    return before, same * 3, y


@sample(IMAGE)
def view_methods(x):
    return (
        x.view(2, -1),
        x.flatten(start_dim=1),
        x.permute(0, 3, 1, 2),
        x.swapaxes(1, 2),
        x.unsqueeze(0),
        x[:, :1].expand_as(x),
        x.repeat_interleave(2, 1),
        x.narrow(2, 1, 3),
        x.chunk(2, 1)[1],
        x.split([1, 3], 1)[1],
        x.split(3, 2)[2],
    )


@sample(MATRIX)
def reducing_methods(x):
    return x.max(), x.min(), x.argmax(1), x.argmin(), x.prod(), x.cumsum(1), x.std(), x.var(1)


@sample(MATRIX)
def other_methods(x):
    return x.clamp(-1, 1), x.sigmoid(), x.float(), x.tril(), x.triu(1), x.where(x > 0, -x), x.pow(3)


@sample(MATRIX)
def creation(x):
    return x + ops.arange(4), x * ops.full((4,), 2.0), x + ops.eye(3, 4), x + ops.zeros((3, 1))


@sample(MATRIX, integers(0, 3, 2))
def fancy_index(x, i):
    return x[i], x[:, i], ops.index_select(x, 1, i)


@sample(MATRIX, integers(0, 4, 3))
def losses(x, labels):
    return ops.cross_entropy(x, labels), ops.mse_loss(x, x * x), ops.l1_loss(x, x * x)


@sample(normal(1, 4, 4, 6))
def pixel_shuffle(x):
    return ops.pixel_shuffle(x, 2), ops.pixel_unshuffle(x, 2)


layer("hard_tanh", nn.Hardtanh(-0.5, 0.3), MATRIX)
layer("celu", nn.CELU(0.5), MATRIX)
layer("log_sigmoid", nn.LogSigmoid(), MATRIX)
layer("glu", nn.GLU(), MATRIX)
layer("pool1d", nn.SequentialCell(nn.MaxPool1d(2, 2), nn.AvgPool1d(2, 1)), normal(2, 3, 9))
layer("pool3d", nn.MaxPool3d(2, 2), normal(1, 2, 4, 5, 4))
layer("adaptive_max_pool", nn.AdaptiveMaxPool2d((3, 2)), IMAGE)
layer("global_pool", nn.AdaptiveAvgPool2d(1), IMAGE)
layer("batch_norm3d", nn.BatchNorm3d(2), normal(1, 2, 3, 2, 2))
layer("conv1d_transpose", nn.Conv1dTranspose(4, 2, 3, 2), normal(2, 4, 5))
layer("upsample", nn.Upsample(scale_factor=2.0, recompute_scale_factor=True), IMAGE)
layer("zero_pad", nn.ZeroPad2d((1, 0, 2, 1)), IMAGE)
layer("reflection_pad", nn.ReflectionPad2d((1, 0, 2, 1)), IMAGE)
layer("dropout2d", nn.Dropout2d(0.5), IMAGE)
layer("rnn", nn.RNN(4, 3), normal(3, 2, 4))
layer("gru", nn.GRU(4, 3), normal(3, 2, 4))


def export(name, model, calls):
    model = model if isinstance(model, nn.Cell) else Function(model)
    model.set_train(False)
    weights = np.random.default_rng(1)
    for weight in model.get_parameters():
        values = weights.normal(size=weight.shape) / np.sqrt(np.prod(weight.shape[1:]))
        values = np.abs(values) + 0.5 if "variance" in weight.name else values
        weight.set_data(Tensor(values, weight.dtype))
    examples = [Tensor(x) if isinstance(x, np.ndarray) else x for x in calls[0]]
    recorded = {}
    for number, arguments in enumerate(calls[not isinstance(calls[0][0], np.ndarray) :]):
        found = model(*map(Tensor, arguments))
        outputs = [x.asnumpy() for x in (found if isinstance(found, tuple) else [found])]
        for side, values in (("in", arguments), ("out", outputs)):
            recorded |= {f"{name}/{number}/{side}/{i}": x for i, x in enumerate(values)}
    # Weights of more than so many kilobytes go to a folder, and the file's name gains `_graph`.
    serialization.TOTAL_SAVE = 0.08 if name.endswith("_graph") else 1024**2
    with tempfile.TemporaryDirectory() as folder:
        target = f"{folder}/{name.removesuffix('_graph')}"
        ms.export(model, *examples, file_name=target, file_format="MINDIR")
        shutil.copytree(folder, FOLDER, copy_function=shutil.copyfile, dirs_exist_ok=True)
    return recorded


def main():
    ms.set_context(mode=ms.GRAPH_MODE)
    FOLDER.mkdir(exist_ok=True)
    names, path = sys.argv[1:] or list(SAMPLES), FOLDER / "recorded.npz"
    old = dict(np.load(path)) if sys.argv[1:] else {}
    recorded = {key: x for key, x in old.items() if key.partition("/")[0] not in names}
    for name in names:
        recorded |= export(name, *SAMPLES[name])
    np.savez_compressed(path, **recorded)


if __name__ == "__main__":
    main()
