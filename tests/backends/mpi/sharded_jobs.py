"""What each rank of `test_sharded.py` runs. The oracle is one process on the whole batch."""

import contextlib
import functools
import gc
import os
import pickle
import signal
import sys
import time
import types
import warnings

import numpy as np
import pytest

import anfjit
from anfjit import checkpoint, distributed, nn, optim
from anfjit.backends import mpi
from anfjit.ir.types import models
from anfjit.passes.distributed import data_parallel
from anfjit.pipeline import Pipeline

RANK, SIZE = distributed.rank(), distributed.size()
ON_VM = Pipeline.load("sharded").replace("task_emit", backend="vm")
X = np.random.default_rng(0).normal(size=(12, 7))
data_parallel.BUCKET_BYTES = 400
warnings.simplefilter("error", anfjit.FallbackWarning)


def dense_net():
    return nn.Sequential(nn.Dense(7, 11, dtype=float), np.tanh, nn.Dense(11, 1, dtype=float))


def gradients_of(net, x):
    return anfjit.grad(lambda x: (net(x) ** 2).mean(), None, net.parameters())(x)


def adam_step(net, optimizer, x):
    optimizer.step(gradients_of(net, x))


def held(*cells):
    """The parameters that are whole on this rank."""
    weights = (pair for cell in cells for pair in models.weights_of(cell).items())
    return [name for name, own in weights if "value" in vars(own) and own.ndim]


def assert_same(cell, expected):
    wanted = expected.state_dict()
    for name, array in cell.state_dict().items():
        np.testing.assert_allclose(array, wanted[name], rtol=1e-9, atol=1e-13, err_msg=name)


def trained(step, make, pipeline, x=X, steps=3, strict=True):
    """The cells after sharded steps, which must agree with those of one process."""
    nn.seed(0)
    expected = make()
    nn.seed(RANK)
    cells, compiled = make(), anfjit.jit(step, pipeline, strict)
    alone = anfjit.jit(step, "vm", strict)
    for _ in range(steps):
        compiled(*cells, distributed.shard(x))
        alone(*expected, x)
    whole = held(*cells)
    for cell, other in zip(cells, expected):
        assert_same(cell, other)
    assert held(*cells) == whole
    return cells, whole


def with_adam(net=None):
    net = net or dense_net()
    return net, optim.Adam(net.parameters(), 0.01, weight_decay=0.1)


def clipped_adam_in_a_loop(pipeline):
    def step(net, optimizer, x):
        for turn in range(len(x[0])):
            gradients = gradients_of(net, x * turn)
            optim.clip_grad_norm(gradients, 0.2)
            if turn % 2:
                optimizer.step(gradients)

    assert not trained(step, with_adam, pipeline)[1]


def accumulated_gradients_with_a_penalty(pipeline):
    def loss(net, x, share):
        penalty = (net[0].weight ** 2).sum() + (net[0].bias * share).sum()
        return (net(x) ** 2).mean() + 0.1 * penalty

    def step(net, optimizer, x):
        totals, share = (), float(RANK) if len(x) < len(X) else (SIZE - 1) / 2
        for weight in net.parameters():
            totals += (np.zeros_like(weight),)
        for scale in x[0, :2] * 0 + [1, 2]:
            found = anfjit.grad(loss, None, net.parameters())(net, x * scale, share)
            for total, gradient in zip(totals, found):
                total += gradient
        optimizer.step(totals)

    assert not trained(step, with_adam, pipeline)[1]


class Mixed(anfjit.Cell):
    def __init__(self):
        self.table, self.gru = nn.Embedding(5, 3, float), nn.GRU(3, 4, dtype=float)
        self.transposed = anfjit.Parameter(np.asfortranarray(nn.Dense(4, 3, dtype=float).weight))
        self.frozen = anfjit.Parameter(np.full((5, 2000), 0.001), trainable=False)
        self.frozen.value.flags.writeable = False

    def construct(self, x):
        states = self.gru(self.table((x > 0) + 2 * (x > 1)))[0]
        scores = states @ self.transposed.T @ self.table.weight.T
        return (scores @ self.frozen)[..., 0]


def tied_recurrent_frozen_and_transposed_weights(pipeline):
    def make():
        net = Mixed()
        return net, optim.SGD(net.parameters(), 0.5, momentum=0.9, nesterov=True)

    assert not trained(adam_step, make, pipeline)[1]


def ranks_that_take_other_paths(pipeline):
    """Each row is scaled by its own number, and goes through its own number of layers."""

    def loss(net, x):
        total = 0.0
        for row in x:
            y = (net[0].weight * row[0]) @ row
            if row[1] > 0:
                y = np.tanh(y) * net[0].bias
            total += (net[2](y) ** 2).sum()
        return total / len(x)

    def step(net, optimizer, x):
        optimizer.step(anfjit.grad(loss, None, net.parameters())(net, x))

    assert not trained(step, with_adam, pipeline)[1]


def weights_that_have_to_stay_whole(pipeline):
    mask = np.arange(7) % 2

    def step(net, optimizer, x):
        gradients = gradients_of(net, x)
        gradients[0][...] *= mask
        optimizer.step(gradients)
        net[2].weight[0, 1] = 0
        return gradients[1]

    words = r"layers\.2\.weight.* stays whole .* written in part at .*sharded_jobs\.py"
    with pytest.warns(match=words) if RANK == 0 else contextlib.nullcontext():
        assert trained(step, with_adam, pipeline)[1][0] == "layers.2.weight"


def one_rank_reads_and_all_change_the_weights(pipeline):
    from mpi4py import MPI

    nn.seed(0)
    alone, step = with_adam(), anfjit.jit(adam_step, pipeline, strict=True)
    nn.seed(0)
    net, optimizer = with_adam()
    watched, plain = net[2].weight.value[0], anfjit.jit(adam_step, "vm")
    for turn, rows in enumerate([12, 12, 6, 12]):
        step(net, optimizer, distributed.shard(X[:rows]))
        plain(*alone, X[:rows])
        str(net), net[0].weight.shape
        assert held(net, optimizer) == ["layers.2.weight", "weights.2"]
        np.testing.assert_allclose(watched, alone[0][2].weight[0])
        if turn % SIZE == RANK:
            np.testing.assert_allclose(net(X), alone[0](X))
            assert_same(pickle.loads(pickle.dumps(optimizer)), alone[1])
        MPI.COMM_WORLD.Barrier()
        for own in (net, alone[0]):
            own[0].weight *= 0.5
            own[0].bias.value = np.full(11, 0.1 * turn)


def mistakes_are_errors_and_training_goes_on(pipeline):
    def step(net, optimizer, x, rate=1.0):
        gradients = gradients_of(net, x)
        optim.clip_grad_norm(gradients, 0.5)  # so that no collective comes after the exception
        if rate < 0:
            raise KeyError("no such rate")
        if rate:
            for weight, gradient in zip(net.parameters(), gradients):
                weight -= rate * gradient

    def skipping():
        for turn in range(len(X)):
            gradients = gradients_of(net, X)
            if turn != RANK:
                optimizer.step(gradients)

    (net, optimizer), _ = trained(step, with_adam, pipeline, steps=1)
    step, good = anfjit.jit(step, pipeline, strict=True), net.state_dict()
    with pytest.raises(KeyError):
        step(net, optimizer, X, -1.0)
    with pytest.raises(KeyError if RANK else RuntimeError, match=r"such rate|rank 1 has raised"):
        step(net, optimizer, X, -1.0 if RANK else 0.0)
    np.testing.assert_equal(net.state_dict(), good)
    rates = RANK + 1.0, float(RANK > 0), 1.0 - 2 * RANK
    calls = [functools.partial(step, net, optimizer, X, rate) for rate in rates]
    for call in (*calls, anfjit.jit(skipping, pipeline)):
        with pytest.raises((RuntimeError, KeyError), match="no longer belong together"):
            call()
        for use in (net.state_dict, lambda: net(X), call, lambda: checkpoint.save("torn", net)):
            with pytest.raises(RuntimeError, match="no longer belong together"):
                use()
        net.load_state_dict(good)
    with pytest.raises(ValueError, match=r"layers\.0\.weight.*by another name"):
        step(net, optimizer, net[0].weight.value)
    clamp = types.SimpleNamespace(array=net[0].bias.value)
    with pytest.raises(ValueError, match=r"layers\.0\.bias.*by another name"):
        anfjit.jit(lambda: step(net, optimizer, X * clamp.array[0]), pipeline)()
    clamp.array = None

    if RANK == 1:
        net[0].bias[0] += 1
    with pytest.raises(RuntimeError, match=r"rank 1 starts a step, having set .*0\.bias"):
        step(net, optimizer, X)
    net[0].bias[...] = 0
    step(net, optimizer, X)


def two_nets_that_read_each_other(pipeline):
    def step(net, optimizer, other, x):
        gradients = anfjit.grad(lambda: (net(x) * other(x)).mean(), None, net.parameters())()
        optimizer.step([gradient / 2 for gradient in gradients])

    found = []
    for compiled, x in ((anfjit.jit(step, pipeline), distributed.shard(X)), (step, X)):
        nn.seed(0)
        first, second = pickle.loads(pickle.dumps((with_adam(), with_adam())))
        for _ in range(2):
            compiled(*first, second[0], x)
            compiled(*second, first[0], x)
        found.append(second[0])
    assert not held(found[0])
    assert_same(*found)


def a_last_batch_of_one_row(pipeline):
    """Its code has no products of matrices, and may finish the gradients in another order."""

    def step(net, optimizer, x):
        loss = anfjit.grad(lambda: (net(x) ** 2).sum(), None, net.parameters())
        optimizer.step(loss())

    found = []
    for own in (pipeline, "data_parallel"):
        nn.seed(0)
        layers = (nn.Dense(*pair, dtype=float) for pair in ((7, 60), (60, 60), (60, 1)))
        found.append(cells := with_adam(nn.Sequential(*layers)))
        compiled = anfjit.jit(step, own, strict=True)
        with warnings.catch_warnings(action="ignore"):
            for rows in (3, 2 if RANK else 1, 3):
                compiled(*cells, X[RANK:][:rows])
        assert bool(held(*cells)) == (own == "data_parallel")
    assert_same(found[0][0], found[1][0])


def a_signal_waits_for_the_step_and_a_sleeping_rank_is_read(pipeline):
    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    (net, optimizer), _ = trained(adam_step, with_adam, pipeline, steps=1)
    mpi.join().note = interrupt  # which a step calls as it updates the weights
    with pytest.raises(KeyboardInterrupt):
        anfjit.jit(adam_step, pipeline)(net, optimizer, X)
    del mpi.join().note
    if RANK == 0:
        checkpoint.save("interrupted.safetensors", net, optimizer)
    while not os.path.exists("interrupted.safetensors"):
        time.sleep(0.01)
    assert optimizer.steps == 2


def the_shards_of_dead_nets_are_freed(pipeline):
    for _ in range(3):
        gc.collect()
        anfjit.jit(adam_step, pipeline, strict=True)(*with_adam(), X)
    assert len(mpi.join().windows.open) <= 2


def save_and_die(_):
    """Rank 0 has read some of the shards for a second checkpoint when rank 1 is killed."""
    (net, optimizer), _ = trained(adam_step, with_adam, ON_VM, steps=2)
    if RANK == 0:
        checkpoint.save("state.safetensors", net, optimizer)
        assert not held(net, optimizer)
    anfjit.jit(adam_step, ON_VM)(net, optimizer, distributed.shard(X))
    if RANK == 0:
        optimizer.means[0].numbers = lambda: distributed.all_reduce(0) + signal.pause()
        checkpoint.save("state.safetensors", net, optimizer)
    distributed.all_reduce(0)
    if RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    signal.pause()


def resume(_):
    cells = with_adam()
    checkpoint.load("state.safetensors", *cells)
    anfjit.jit(adam_step, ON_VM, strict=True)(*cells, distributed.shard(X))
    nn.seed(0)
    alone = with_adam()
    for _ in range(3):
        anfjit.jit(adam_step, "vm")(*alone, X)
    for cell, other in zip(cells, alone):
        assert_same(cell, other)


for argument in sys.argv[1:]:
    name, _, backend = argument.partition(":")
    globals()[name](ON_VM if backend == "vm" else "sharded")
    print(f"{argument} passed", flush=True)
