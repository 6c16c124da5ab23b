"""Sorts and selections at the sizes that get threads. The tables have the small ones."""

import gc

import numpy as np
import pytest

import anfjit
from anfjit.backends.native.runtime import live_allocations
from support.compare import assert_matches, assert_same_outcome

LONG = 70_001


def patterns(dtype, length=LONG):
    """Distinct values, ties, runs, and for floats NaNs, infinities and both zeros."""
    rng, ramp = np.random.default_rng(0), np.arange(length)
    wide = rng.integers(-(2**63), 2**63, length) >> (50 if np.dtype(dtype).kind in "fc" else 0)
    for values in (wide, ramp // 7, -ramp // 7, ramp % 5 - 2, ramp % 100 == 0):
        yield values.astype(dtype)
    if np.dtype(dtype).kind == "f":
        for special in ([np.nan, -np.nan, np.inf, -np.inf], [0.0, -0.0], [np.nan] * 99):
            yield rng.choice([*special, *range(-20, 20)], length).astype(dtype)


def orders(x):
    return np.sort(x), np.sort(x, stable=True), np.argsort(x), np.argsort(x, stable=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "u8", "f2", "f4", "f8"])
@pytest.mark.usefixtures("threads")
def test_a_long_sort_gives_numpys_order_of_ties(dtype):
    compiled = anfjit.jit(orders, strict=True)
    for x in patterns(dtype):
        assert_same_outcome(orders, compiled, lambda: (x,))


@pytest.mark.parametrize("shape", [(2, LONG), (700, 300), (0, 5), (5, 0)])
@pytest.mark.usefixtures("threads")
def test_rows_are_ordered_as_numpy_orders_them(shape):
    def by_rows(x, k):
        return *orders(x), np.partition(x, k), np.argpartition(x, k), np.argpartition(x, [0, k])

    x = np.random.default_rng(0).integers(-500, 500, shape).astype(np.int32)
    compiled = anfjit.jit(by_rows, strict=True)
    for k in (3, -1, shape[1]):
        assert_same_outcome(by_rows, compiled, lambda: (x, k))


@pytest.mark.parametrize("dtype", [">f4", "f2", "c8"])
def test_any_storage_is_ordered_along_any_axis(dtype):
    def across(x):
        return np.sort(x, 0), np.argsort(x, 0), np.partition(x, -1, None), x.argpartition(0)

    x = np.random.default_rng(0).integers(0, 9, (120, 8)).astype(dtype)
    assert_matches(across, lambda: (x[::-2, ::2],), "native")


@pytest.mark.parametrize("kth", [1.0, [[1]], True, np.uint8(1), np.array([], int)])
def test_a_rank_is_checked_as_numpy_checks_it(kth):
    assert_matches(lambda x, k: np.partition(x, k), lambda: (np.arange(4.0)[::-1], kth), "native")


@pytest.mark.usefixtures("threads")
def test_a_call_that_keeps_the_gil_can_partition():
    def next_job(queue):
        return np.argpartition(queue.pop(), 3)

    assert_matches(next_job, lambda: ([np.arange(4 * LONG).reshape(4, -1) % 999],), "native")


def test_a_partition_leaves_no_allocation_behind():
    compiled = anfjit.jit(lambda x, k: x[np.argpartition(x, k)[k]], strict=True)
    gc.collect()  # or what earlier tests have left could go meanwhile
    before = live_allocations()
    assert compiled(np.arange(9.0), 4) == 4
    with pytest.raises(ValueError, match="kth is out of bounds"):
        compiled(np.arange(9.0), 9)
    assert live_allocations() == before


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_quantiles_of_a_long_row_are_numpys(dtype):
    def quantiles(x):
        found = np.median(x), np.nanquantile(x, [0, 0.3, 0.999, 1], method="lower")
        return found[0] + 0.0, found[1] + 0  # which zero a tie gives is left open

    compiled = anfjit.jit(quantiles, strict=True)
    # The last repeats with the step of the sample, which then misleads.
    for x in (*patterns(dtype), (np.arange(LONG) % 43).astype(dtype)):
        assert_same_outcome(quantiles, compiled, lambda: (x,))


@pytest.mark.parametrize("shape", [(9,), (2, 3, 9)])
def test_the_places_of_a_partition_have_the_arrays_shape(shape):
    x = np.random.default_rng(0).random(shape)
    assert_matches(lambda x: np.argpartition(x, 4), lambda: (x,))


def test_a_loop_around_a_small_sort_gets_threads():
    def smoothed(x):
        out = np.zeros_like(x)
        for i in range(len(x)):
            out[i] = np.sort(x[i]) - np.median(x[i])
        return out

    x = np.random.default_rng(0).random((5000, 9))
    assert "threaded" in str(assert_matches(smoothed, lambda: (x,)).explain(x))
