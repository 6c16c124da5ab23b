"""Threads may share a Generator: no draw is lost or repeated, and no lock stays taken."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anfjit

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])
PATIENCE = 60  # seconds, after which a thread is taken to be stuck


def in_threads(*tasks):
    """Daemons, so that a deadlock fails the test and does not hang it."""
    results = {}
    threads = [
        threading.Thread(target=lambda task=task: results.update({task: task()}), daemon=True)
        for task in tasks
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
    return [results[task] for task in tasks]


def alternate(first, second, count):
    drawn = np.empty((2, count))
    for i in range(count):
        drawn[0, i], drawn[1, i] = first.random(), second.random()
    return drawn


def test_threads_that_lock_in_opposite_orders_share_out_the_streams(pipeline):
    compiled = anfjit.jit(alternate, pipeline=pipeline, strict=True)
    count = 300_000 if pipeline == "native" else 500
    a, b = np.random.default_rng(1), np.random.default_rng(2)
    compiled(a, b, 0)
    forward, backward, by_numpy = in_threads(
        lambda: compiled(a, b, count), lambda: compiled(b, a, count), lambda: a.random(count)
    )
    for seed, drawn in (1, [forward[0], backward[1], by_numpy]), (2, [forward[1], backward[0]]):
        expected = np.random.default_rng(seed).random(len(drawn) * count)
        assert np.array_equal(np.sort(drawn, None), np.sort(expected))


def test_a_draw_waits_for_the_lock(pipeline):
    compiled, rng = anfjit.jit(alternate, pipeline=pipeline, strict=True), np.random.default_rng(1)
    compiled(rng, rng, 0)
    with ThreadPoolExecutor(1) as pool:
        with rng.bit_generator.lock:
            drawn = pool.submit(compiled, rng, rng, 1)
            with pytest.raises(TimeoutError):
                drawn.result(0.1)
        assert drawn.result(PATIENCE).ravel().tolist() == [*np.random.default_rng(1).random(2)]


def test_an_exception_leaves_the_lock_free(pipeline):
    def overshoot(rng, x):
        return x[rng.integers(5, 9)]

    rng = np.random.default_rng(1)
    with pytest.raises(IndexError):
        anfjit.jit(overshoot, pipeline=pipeline, strict=True)(rng, np.zeros(3))
    assert in_threads(lambda: rng.bit_generator.lock.acquire(False)) == [True]


def test_python_code_in_the_middle_of_a_call_may_wait_for_another_threads_draw(pipeline):
    rng = np.random.default_rng(1)
    elsewhere = eval("lambda: in_threads(rng.random)[0]", {"in_threads": in_threads, "rng": rng})

    def around(rng):
        return rng.random(), elsewhere(), rng.random()

    with pytest.warns(anfjit.FallbackWarning):
        drawn = anfjit.jit(around, pipeline=pipeline)(rng)
    assert drawn == tuple(np.random.default_rng(1).random(3))
