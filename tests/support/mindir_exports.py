"""Programs that are written as MindIR, for our own reader in CI and for `tools/check_mindir`."""

from pathlib import Path

import numpy as np

import anfjit
from anfjit import nn
from anfjit.ir import manage, prim
from anfjit.passes.library.nn import arithmetic, normalization

SAMPLES = Path(__file__).parents[1] / "passes/importers/mindir"


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def loaded(name):
    graph = anfjit.load(SAMPLES / f"{name}.mindir")
    shapes = [own.abstract.shape for own in graph.parameters]
    return graph, [[floats(*shape) * sign for shape in shapes] for sign in (1, -1)]


def edited_lenet():
    graph, calls = loaded("lenet")
    manager = manage(graph)
    for node in manager.find("relu")[:2]:
        manager.replace(node, graph.new_cnode(prim.tanh, *node.operands))
    return graph, calls


def convolutional():
    nn.seed(0)
    first = nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm(4), nn.relu, nn.MaxPool2d(2)
    net = nn.Sequential(*first, nn.Conv2d(4, 4, 2, groups=2), nn.Flatten(), nn.Dense(16, 5))
    return net.eval(), [[floats(2, 3, 12, 12)]]


def attention():
    nn.seed(0)
    block = nn.MultiHeadAttention(8, 2, causal=True), nn.LayerNorm(8), nn.Dense(8, 4), nn.gelu
    return nn.Sequential(*block), [[floats(2, 5, 8)]]


def branching():
    w = floats(3, 3, seed=1)

    def choose(x):
        if x.sum() > 0:
            y = np.tanh(x @ w) if x[0, 0] > 0 else x[::-1, 1:].mean(1, keepdims=True) + x
        else:
            y = np.exp(x) - w[0]
        return y * 2, y.max()

    return choose, [
        [x] for x in (np.abs(floats(2, 3)), -np.abs(floats(2, 3)), np.eye(2, 3, 1, "f"))
    ]


def looping():
    def halve(x):
        steps = np.float32(0)
        while np.abs(x).sum() > 1:
            x, steps = x / 2, steps + 1
        return x, steps

    return halve, [[floats(4) * 9], [floats(4) / 9]]


def any_batch():
    nn.seed(0)
    net = nn.Sequential(nn.Flatten(), nn.Dense(6, 4), nn.sigmoid)
    return net, [[floats(2, 3, 2)], [floats(5, 3, 2)]]


def no_rows():
    def total(x):
        return x.sum(0), x.prod(0), (x > 0).any()

    return total, [[floats(2, 3)], [floats(0, 3)]]


def moving_slices():
    def cut(x, start, step):
        return x[start::step], x[:, :start:step]

    return cut, [[floats(6, 5), *map(np.int64, rest)] for rest in ((1, 2), (-2, -1), (9, -3))]


def nans():
    def bounded(x):
        return np.maximum(x, 0), np.minimum(x, x[::-1])

    return bounded, [[np.float32([np.nan, 1, -2, 3])]]


def remainders():
    def rests(i, j, a, b):
        return (i % j).astype(np.uint8), a % b

    whole = np.array([2**60 + 1, -(2**55) - 1, 7, -6]), np.array([7, 11, -(2**60) - 3, 3])
    return rests, [[*whole, np.float32([1e20, 1, -7, 3]), np.float32([7, 0.1, 3, np.inf])]]


def odd_attributes():
    def layers(x):
        y = normalization.batch_norm(x, *statistics, epsilon=2.0)
        return y, arithmetic.gemm(x, x.T, np.float32([np.nan]), beta=0.0)

    statistics = tuple(np.abs(floats(4, 3)))
    return layers, [[floats(2, 3)]]


_WRITTEN = edited_lenet, convolutional, attention, branching, looping, any_batch
_LOADED = "branch", "residual", "conv_same", "conv1d", "max_pool_same", "batch_norm"
CASES = {
    **{
        x.__name__: x for x in (*_WRITTEN, no_rows, moving_slices, nans, remainders, odd_attributes)
    },
    **{
        name: lambda name=name: loaded(name)
        for name in (*_LOADED, "conv_transpose_padded", "conv1d_transpose")
    },
}


def write(name, path):
    """Gives each call's arguments, and its results under anfjit as a tuple."""
    source, calls = CASES[name]()
    dynamic = {"x": 0} if name in ("any_batch", "no_rows") else False
    anfjit.export(source, *calls[0], path=path, dynamic=dynamic)
    results = [anfjit.jit(source, "vm", strict=True)(*arguments) for arguments in calls]
    return [(x, y if isinstance(y, tuple) else (y,)) for x, y in zip(calls, results)]
