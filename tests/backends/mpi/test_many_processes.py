"""Real jobs under mpiexec, and pools of workers."""

import json
import textwrap

import numpy as np
import pytest

import anfjit
from anfjit import distributed, nn
from anfjit.ir import prim
from anfjit.ir.graph import all_nodes
from anfjit.pipeline import Pipeline
from support.compare import assert_matches
from support.ranks import assert_succeeds, launch

PIPELINES = ["vm", "native"]
PRELUDE = """
import sys
import numpy as np
import anfjit
from anfjit import distributed, nn, optim
"""


@pytest.fixture
def run(tmp_path):
    def run(body, ranks=None, prelude=PRELUDE, **variables):
        (tmp_path / "job.py").write_text(prelude + textwrap.dedent(body))
        return launch("job.py", ranks=ranks, cwd=tmp_path, **variables)

    return run


TRAINING = """
    from anfjit.passes.distributed import data_parallel
    from anfjit.pipeline import Pipeline

    data_parallel.BUCKET_BYTES = 200
    x, y = np.split(np.random.default_rng(0).normal(size=(3, 8, 6)), [4], -1)
    on_vm = Pipeline.load("vm").insert("data_parallel", after="abstract_specialize")
    pipelines = {"native": "data_parallel", "vm": on_vm}
    for name, pipeline in (pipelines if distributed.size() > 1 else {"plain": "vm"}).items():
        nn.seed(distributed.rank())
        net = nn.Sequential(nn.Dense(4, 5, dtype=float), np.tanh, nn.Dense(5, 2, dtype=float))
        optimizer = optim.SGD(net.parameters(), 0.1, momentum=0.9)

        def loss(x, y):
            return nn.mse_loss(net(x), y)

        @anfjit.jit(pipeline=pipeline, strict=True)
        def epoch(xs, ys):
            for x, y in zip(xs, ys):
                share = distributed.shard(x), distributed.shard(y)
                optimizer.step(anfjit.grad(loss, None, net.parameters())(*share))

        for _ in range(3):
            epoch(x, y)
        if distributed.rank() == 0:
            anfjit.jit(net, pipeline)(x[0])
        weights = np.concatenate([own.ravel() for own in net.parameters()])
        np.save(f"{name}-{distributed.rank()}", weights)
"""


@pytest.mark.slow
def test_two_ranks_reach_the_weights_of_one_process_on_the_joined_batch(run, tmp_path):
    assert_succeeds(run(TRAINING))
    assert_succeeds(run(TRAINING, ranks=2))
    for pipeline in PIPELINES:
        names = "plain-0", f"{pipeline}-0", f"{pipeline}-1"
        alone, first, second = (np.load(tmp_path / f"{name}.npy") for name in names)
        np.testing.assert_array_equal(first, second)
        np.testing.assert_allclose(first, alone, rtol=1e-12)


COLLECTIVES = """
    def mixed(x):
        total, mean = distributed.all_reduce(x * x), distributed.all_reduce(x[0], "mean")
        everyones, last = distributed.all_gather(x[::-1]), distributed.broadcast(x, root=2)
        return total, mean, everyones, last, distributed.all_reduce(distributed.rank())

    def loss(x):
        total, mean, everyones, last, _ = mixed(x)
        return (distributed.rank() + 1) * (total.sum() + mean + everyones[1, 0] + last[0])

    xs = np.arange(1.0, 7.0).reshape(3, 2)
    x = xs[distributed.rank()]
    expected = (xs * xs).sum(0), xs[:, 0].mean(), xs[:, ::-1], xs[2], 3
    slope = 6 * (2 * xs + [1 / 3, 0] + [[0, 0], [0, 1], [1, 0]])[distributed.rank()]
    np.testing.assert_equal(mixed(x), expected)
    for pipeline in ("vm", "native"):
        np.testing.assert_equal(anfjit.jit(mixed, pipeline, strict=True)(x), expected)
        np.testing.assert_allclose(anfjit.jit(anfjit.grad(loss), pipeline, strict=True)(x), slope)
        along = anfjit.jit(lambda x: anfjit.jvp(loss, (x,), (x,))[1], pipeline, strict=True)(x)
        np.testing.assert_allclose(along, (distributed.rank() + 1) * (2 * 91 + 3 + 4 + 5))
    print("checked")
"""


@pytest.mark.slow
def test_collectives_and_their_derivatives_on_three_ranks(run):
    assert_succeeds(result := run(COLLECTIVES, ranks=3))
    assert result.stdout.count("checked") == 3


CHUNKS = """
    from anfjit.backends import mpi

    class Limited:
        def __init__(self, ranks):
            self.ranks = ranks

        def __getattr__(self, name):
            def call(*given):
                assert all(x.nbytes <= 64 for x in given if isinstance(x, np.ndarray)), name
                return getattr(self.ranks, name)(*given)

            return call

    mpi.CHUNK_BYTES, channels = 64, mpi.join().channels
    agree, open_channel = channels.agree, channels.open
    channels.agree = lambda plan: Limited(agree(plan))
    channels.open = lambda plan: Limited(open_channel(plan))
    for dtype in (np.int8, np.float32, np.complex128):
        for shape in ((), (0, 3), (2,), (16,), (7, 19)):
            both = np.random.default_rng(0).integers(50, size=(2, *shape)).astype(dtype)
            own = both[distributed.rank()]
            np.testing.assert_array_equal(distributed.all_gather(own), both, strict=True)
            np.testing.assert_array_equal(distributed.broadcast(own, 1), both[1])
            np.testing.assert_array_equal(distributed.all_reduce(own), both[0] + both[1])
    rows = np.arange(46.0).reshape(2, 23)
    mean = mpi.join().scatter_mean(rows * distributed.rank(), "rows")
    np.testing.assert_array_equal(mean, rows[distributed.rank()] / 2)
    print("checked")
"""


def test_no_call_of_mpi_moves_more_than_a_chunk(run):
    assert_succeeds(result := run(CHUNKS, ranks=2))
    assert result.stdout.count("checked") == 2


ONCE = """
    import time
    import pytest
    from anfjit.backends import mpi

    channels, compared = mpi.join().channels, []
    agree = channels.agree
    channels.agree = lambda plan: compared.append(plan) or agree(plan)
    rank, x = distributed.rank(), np.ones(3)
    for turn in range(6):
        time.sleep(0.3 * (turn == 2 + rank))  # so that the other starts a roll call
        assert distributed.all_reduce(x)[0] == distributed.all_gather(x).size / 3 == 2
    assert compared == ["takes the sum of float64[3]", "gathers float64[3]"]
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"rank 0 takes the sum .*; rank 1 gathers"):
            (distributed.all_gather if rank else distributed.all_reduce)(x)
        assert distributed.all_reduce(x + rank)[0] == distributed.all_gather(x).size / 2 == 3
    large = np.ones(10_000)
    assert distributed.all_reduce(large).sum() == distributed.all_gather(large).sum() == 20_000
    assert mpi.join().scatter_mean(np.stack([large, large]) * rank, "rows").sum() == 5_000
    with pytest.raises(RuntimeError, match="rank 1 gathers"):
        (distributed.all_gather if rank else distributed.all_reduce)(large)
    for length in range(300):
        assert distributed.all_reduce(np.ones(length)).sum() == 2 * length
    print("checked")
"""


def test_ranks_compare_each_shape_once_and_still_notice_when_they_differ(run):
    assert_succeeds(result := run(ONCE, ranks=2))
    assert result.stdout.count("checked") == 2


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (
            "x = np.ones(4)",
            "rank 0 takes the sum of float64[3]; rank 1 takes the sum of float64[4]",
        ),
        ("distributed.all_gather(x)", "rank 1 gathers float64[3]"),
        ("raise KeyError('no such sample')", "no such sample"),
        ("sys.exit()", "rank 1 has ended"),
    ],
)
@pytest.mark.slow
def test_a_rank_that_strays_ends_the_job_with_a_message(run, trouble, words):
    body = f"""
        x = np.ones(3)
        distributed.all_reduce(x)
        if distributed.rank() == 1:
            {trouble}
        anfjit.jit(lambda x: distributed.all_reduce(x), "vm")(x)
    """
    result = run(body, ranks=2)
    assert result.returncode != 0 and words in result.stderr


def test_a_rank_that_raises_before_its_first_step_ends_the_job(run):
    body = """
        from anfjit.backends.mpi import launch
        if launch.rank() == 1:
            raise KeyError("no data here")
        net = nn.Dense(2, 1)
        anfjit.grad(lambda x: net(x).sum(), None, net.parameters())(np.ones(2))
    """
    result = run(body, 2, PRELUDE.replace("distributed, ", ""), ANFJIT_PIPELINE="data_parallel")
    assert result.returncode != 0 and "no data here" in result.stderr


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_unused_and_repeated_collectives_stay_and_keep_their_order(pipeline):
    def program(x):
        for _ in range(len(x)):
            distributed.broadcast(x)
        distributed.all_gather(x)
        return distributed.all_reduce(x) + distributed.all_reduce(x)

    compiled = anfjit.jit(program, pipeline, strict=True)
    top = compiled.compile(np.ones(40)).graph
    names = [getattr(node.callee, "name", "") for node in all_nodes(top)]
    wanted = [
        "all_gather",
        "all_reduce",
        "all_reduce",
        "broadcast",
    ]  # the loop's body is listed last
    assert [name for name in names if name in wanted] == wanted
    assert compiled(np.ones(40)).tolist() == [2] * 40
    with pytest.raises(ValueError, match="no rank 1 in a job of 1"):
        anfjit.jit(distributed.broadcast, pipeline, strict=True)(np.ones(2), 1)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_collective_sees_the_stores_before_it_and_none_after(pipeline):
    def program(x):
        own = np.zeros(len(x))
        own[::2] = x[::2]
        own[1::2] = 5
        total = distributed.all_reduce(own)
        own[...] = -1
        return total, own

    assert_matches(program, lambda: (np.arange(400.0),), pipeline)


def test_collectives_leave_the_code_around_them_to_be_optimised():
    def program(x, n):
        total = 0.0
        for _ in range(n):
            total += distributed.all_reduce(np.sqrt(x[0])) + np.sqrt(x[0])
        return total

    compiled = anfjit.jit(program, strict=True)
    names = [node.traits.name for node in all_nodes(compiled.compile(np.ones(2), 3).graph)]
    assert names.count("sqrt") == 1 and compiled(np.full(2, 4.0), 3) == 12


def test_asking_for_the_rank_is_no_effect():
    def loss(x, text):
        return (x * json.loads(text)).sum() / distributed.size()

    slope = anfjit.grad(loss)
    with pytest.warns(anfjit.FallbackWarning):
        assert [slope(np.ones(1), text)[0] for text in ("2.5", "2")] == [2.5, 2]


def test_gradients_travel_in_buckets_of_one_dtype():
    net = nn.Sequential(nn.Dense(2, 1500), nn.Dense(1500, 800), nn.Dense(800, 1, dtype=float))
    gradient = anfjit.grad(lambda x: net(x).sum(), None, net.parameters())
    pipeline = Pipeline.load("data_parallel").until("data_parallel")
    top = anfjit.jit(gradient, pipeline, strict=True).compile(np.ones(2)).graph
    sizes = [node.type.size for node in all_nodes(top) if node.callee is prim.all_reduce]
    assert sorted(sizes) == [800, 801, 4500, 1_200_000]


POOLS = """
    import multiprocessing

    @anfjit.jit(strict=True)
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    class Doubled(anfjit.Cell):
        def __init__(self):
            self.inner = nn.Dense(300, 300)

        def construct(self, x):
            return 2 * self.inner(x)

    def in_multiprocessing(method):
        with multiprocessing.get_context(method).Pool(1) as pool:
            return [pool.apply(*job) for job in jobs]

    def in_joblib():
        import joblib
        globals()["__file__"] = "gone.py"  # as on a machine that does not have the script
        return joblib.Parallel(2)(joblib.delayed(f)(*arguments) for f, arguments in jobs)

    def in_dask():
        import dask
        delayed = [dask.delayed(f)(*arguments) for f, arguments in jobs]
        return dask.compute(*delayed, scheduler="processes", num_workers=1)

    if __name__ == "__main__":
        net = anfjit.jit(Doubled(), strict=True)
        jobs = [(factorial, (10,)), (net, (np.ones((50, 300), np.float32),))]
        expected = [f(*arguments) for f, arguments in jobs]
        for found in (*map(in_multiprocessing, ("fork", "spawn")), in_dask(), in_joblib()):
            np.testing.assert_equal(list(found), expected)
        print(expected[0])
"""


@pytest.mark.slow
def test_functions_and_cells_of_a_script_work_in_pools_of_workers(run, tmp_path):
    assert_succeeds(result := run(POOLS, ANFJIT_CACHE_DIR=str(tmp_path / "cache")))
    assert result.stdout.split() == ["3628800"]
