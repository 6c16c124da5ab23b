"""Mutation, views, exceptions and Python's part are as on the host, with few transfers."""

import threading
from unittest import mock

import numpy as np
import pytest

import anfjit
from anfjit.ir.abi.devices import Request
from anfjit.passes.schedule.device import launches
from support.cases import load
from support.compare import assert_same_outcome
from support.devices import PIPELINE, assert_matches_on_device, counting

pytestmark = pytest.mark.usefixtures("device")
BEYOND_SMALL = 20_000  # floats, too many to come back for the sake of one


def ramp(*shape):
    return np.arange(float(np.prod(shape))).reshape(shape)


def test_a_time_loop_moves_its_array_once_each_way():
    heat = anfjit.jit(load("speed")["heat"][0], PIPELINE, strict=True)
    for steps in (10, 1000):
        with counting() as counts:
            assert_same_outcome(heat.__wrapped__, heat, lambda: (np.sin(ramp(70, 70)), steps))
        assert (counts["uploads"], counts["downloads"]) == (1, 1) and counts["launches"] >= steps


def test_the_arrays_of_past_steps_give_their_memory_back(device):
    def decay(x, steps):
        for _ in range(steps):
            x = np.roll(x, 1) * 0.5
        return x

    compiled, pool = anfjit.jit(decay, PIPELINE, strict=True), device.mirrors.pool
    pool.peak = before = pool.used
    assert_same_outcome(decay, compiled, lambda: (ramp(5000), 200))
    assert pool.used == before and pool.peak - before < 5 * ramp(5000).nbytes


def updates_both(a, b):
    a += 1
    b *= a[: len(b)]
    return a[::3] + 1, b[1:]


def views(first, second):
    def make():
        whole = ramp(200)
        return whole[first], whole[second]

    return make


def test_arguments_may_overlap_in_any_way():
    compiled = anfjit.jit(updates_both, PIPELINE, strict=True)
    for pair in [
        (np.s_[:100], np.s_[100:]),
        (np.s_[:100], np.s_[50:150]),
        (np.s_[20:120], np.s_[:100]),
        (np.s_[:100], np.s_[:100]),
    ]:
        with counting() as counts:
            assert_same_outcome(updates_both, compiled, views(*pair))
        assert counts["launches"] >= 3


def gathers_after_a_store(x, out, places):
    out += 1
    for i in range(len(places)):
        out[i] += x[places[i]]


@pytest.mark.parametrize("bad", [None, 60])
def test_an_index_out_of_range_raises_and_leaves_what_cpython_leaves(bad):
    places = np.arange(99)
    if bad:
        places[bad], places[bad + 9] = 99, -1000
    counts = assert_matches_on_device(gathers_after_a_store, lambda: (ramp(99), ramp(99), places))
    assert (counts["launches"], counts["failures"]) == (2, bool(bad))


def test_a_scatter_whose_iterations_meet_keeps_their_order_and_is_seldom_tried_again():
    def tallies(out, places, x):
        for _ in range(20):
            for i in range(len(x)):
                out[places[i]] = out[places[i]] * 0.5 + x[i]

    counts = assert_matches_on_device(tallies, lambda: (ramp(50), np.arange(99) % 50, ramp(99)))
    assert 1 < counts["failures"] == counts["launches"] < 8


def test_a_scatter_of_sums_leaves_no_item_waiting_for_the_others():
    def sums(out, places, x):
        for i in range(len(places)):
            out[places[i]] = x[i].sum()

    counts = assert_matches_on_device(sums, lambda: (ramp(20), np.arange(20) // 2, ramp(20, 60)))
    assert counts["failures"] == 1


def test_a_scatter_may_read_its_target_under_another_name():
    def shifts(out, places, x):
        for i in range(len(places)):
            out[places[i]] = x[i] + 1

    def make():
        return (x := ramp(100)), np.arange(1, 100), x[:99]

    assert assert_matches_on_device(shifts, make)["failures"] == 1


def test_a_check_that_fails_in_a_group_stops_all_its_items():
    def looks_up(table, places):
        out = np.zeros(places.shape)
        for i in range(len(places)):
            for j in range(i + 40):
                out[i, j] = table[places[i, j]]
        return out

    places = np.ones((20, 70), int)
    places[7, 33] = 5
    assert assert_matches_on_device(looks_up, lambda: (ramp(3), places))["failures"] == 1


def collatz(starts, out):
    for i in range(len(starts)):
        if starts[i] < 0:
            raise ValueError("a negative start")
        n, steps = starts[i], 0.0
        while n != 1:
            n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
        out[i] = steps


def counts_down(starts, out):
    for i in range(len(starts)):
        if starts[i] < 0:
            raise ValueError("a negative start")
        n = starts[i]
        for _ in range(2**62):
            if n == 1:
                break
            n //= 2
            for j in range(out.shape[1]):
                out[i, j] += 1


@pytest.mark.parametrize(("function", "shape"), [(collatz, 99), (counts_down, (99, 40))])
def test_an_endless_iteration_after_one_that_raises_does_not_hang(function, shape):
    starts = np.arange(1, 100)
    starts[3], starts[5], starts[70] = -1, 0, 0
    assert assert_matches_on_device(function, lambda: (starts, np.zeros(shape)))["failures"] == 1


def test_a_full_device_raises_memory_error_and_the_next_call_works(device):
    def table(x, n):
        x += 1
        out = np.empty((n, 1 << 17))
        out[:, :1000] = x
        return out[0, 0]

    compiled, x = anfjit.jit(table, PIPELINE, strict=True), ramp(1000)
    allocate = device.driver.allocate
    with pytest.MonkeyPatch.context() as patch, pytest.raises(MemoryError, match="device"):
        patch.setattr(device.driver, "allocate", lambda size: allocate(size << 20 * (size > 1e7)))
        compiled(x, 100)
    assert x[0] == 1 and compiled(x, 2) == 2


def test_what_has_no_device_form_runs_on_the_host_in_the_same_call():
    def mixed(x):
        y = np.sort(x * x - 50 * x)
        for i in range(1, len(y)):
            y[i] += 0.5 * y[i - 1]
        return y * 2

    counts = assert_matches_on_device(mixed, lambda: (ramp(99),))
    assert (counts["uploads"], counts["downloads"]) == (2, 2)


def test_a_product_on_the_way_to_an_exception_is_the_hosts():
    def complains(a):
        a += 1
        if a[0, 0] > 0:
            raise ValueError((a @ a)[1, 1])

    compiled = anfjit.jit(complains, PIPELINE, strict=True)
    with pytest.raises(ValueError) as caught:
        compiled(np.zeros((30, 30)))
    assert caught.value.args == (30,)


def test_one_element_moves_alone():
    def steers(x):
        for step in range(5):
            x *= 0.5
            x[step] = x[-1] + 1

    counts = assert_matches_on_device(steers, lambda: (ramp(BEYOND_SMALL),))
    assert counts == {"launches": 5, "uploads": 1 + 5, "downloads": 5 + 1}


def test_arrays_in_containers_and_in_recursion_keep_their_numbers():
    def halves(x, depth, found):
        if depth:
            found.append(x + depth)
            halves(found[-1] * 0.5, depth - 1, found)
            found[0] += found[-1].max()

    assert assert_matches_on_device(halves, lambda: (ramp(99), 3, [ramp(99)]))["launches"] >= 9


def test_python_sees_and_changes_the_present_numbers():
    held = ramp(99)

    def meddle():
        held[:] = eval("held[::-1] + 1", {"held": held})

    def loss(w):
        held[:] *= 2
        meddle()
        held[:] += 1
        return (w * held).sum()

    with pytest.warns(anfjit.FallbackWarning), counting() as counts:
        found = anfjit.jit(anfjit.grad(loss), PIPELINE)(ramp(99))
    assert counts["launches"] and list(found) == list(ramp(99)[::-1] * 2 + 2) == list(held)


def test_an_exception_may_be_raised_again_after_a_kernel():
    def cleans_up(x):
        x += 1
        try:
            raise ValueError(3)
        finally:
            x *= 2

    assert assert_matches_on_device(cleans_up, lambda: (ramp(99),))["launches"] == 2


def test_a_list_of_arrays_may_be_sorted_by_what_kernels_find():
    def ranks(rows):
        return sorted(rows, key=lambda row: row.max())

    assert assert_matches_on_device(ranks, lambda: ([ramp(99) + 1, ramp(99)],))["launches"]


def test_a_call_that_overflows_is_undone_on_the_device_too():
    def grows(x, n):
        x += 1
        return n * n

    compiled = anfjit.jit(grows, PIPELINE)
    with pytest.warns(anfjit.FallbackWarning):
        assert_same_outcome(grows, compiled, lambda: (ramp(99), 2**40))


def test_a_call_that_is_undone_keeps_what_earlier_calls_left_on_the_device():
    counts = anfjit.Parameter(np.zeros(99))

    @anfjit.jit(pipeline=PIPELINE)
    def counts_up(n):
        counts.value += 1
        return n * n

    counts_up.compile(1)
    with pytest.warns(anfjit.FallbackWarning), counting() as moved:
        assert [counts_up(n) for n in (1, 2, 2**40)] == [1, 4, 2**80]
    assert moved["launches"] >= 2 and (counts.value == 3).all()


def test_an_array_that_is_not_aligned_stays_on_the_host():
    def make():
        packed = np.zeros(99, [("flag", "u1"), ("x", "f8")])
        packed["x"] = ramp(99)
        return (packed["x"],)

    assert not assert_matches_on_device(lambda x: x * 2, make)["launches"]


def test_little_work_stays_on_the_host_unless_its_array_is_on_the_device(monkeypatch):
    def both(large, small):
        small += 1
        large += 1
        large[:50] *= 2

    monkeypatch.setattr(launches, "MIN_WORK", 10_000)
    counts = assert_matches_on_device(both, lambda: (ramp(BEYOND_SMALL), ramp(50)))
    assert counts == {"launches": 2, "uploads": 1, "downloads": 1}


def test_the_host_takes_over_from_a_long_run_of_small_kernels(monkeypatch):
    def by_rows(x):
        x += 1
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        return x * 2

    monkeypatch.setattr(launches, "MIN_WORK", 10_000)
    counts = assert_matches_on_device(by_rows, lambda: (ramp(3000, 20),))
    assert 100 < counts["launches"] < 1000 and counts["uploads"] == 2


@pytest.mark.parametrize("request_", [Request.LAUNCH, Request.FINISH])
def test_ctrl_c_in_a_request_leaves_the_device_free(request_, device, monkeypatch):
    def interrupted_once(program, call, request, words):
        if request != request_:
            return type(device).answer(device, program, call, request, words)
        monkeypatch.undo()
        raise KeyboardInterrupt

    compiled, x = anfjit.jit(lambda x: np.add(x, 1, out=x), PIPELINE, strict=True), ramp(99)
    monkeypatch.setattr(device, "answer", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        compiled(x)
    x[0] = 10
    assert not device.is_busy and compiled(x)[0] == 11


def test_an_array_that_cannot_come_back_leaves_no_old_copy_on_the_device(device, monkeypatch):
    compiled, x = anfjit.jit(lambda x: np.add(x, 1, out=x), PIPELINE, strict=True), ramp(99)
    with monkeypatch.context() as patch, pytest.raises(RecursionError):
        patch.setattr(device.driver, "download", mock.Mock(side_effect=RecursionError))
        compiled(x)
    x[0] = 10
    assert compiled(x)[0] == 11


def test_a_value_that_both_sides_use_equals_itself(monkeypatch):
    def at_the_top(x):
        y = np.tanh(x)
        return (y == y.max()) * np.cos(y) * np.exp(y)

    monkeypatch.setattr(launches, "MIN_WORK", 100_000)
    compiled = anfjit.jit(at_the_top, PIPELINE, strict=True)
    with counting() as counts:
        for x in np.random.default_rng(0).normal(size=(40, 2000)) / 4:
            assert np.flatnonzero(compiled(x)) == x.argmax()
    assert counts["launches"]


def test_threads_may_fill_rows_of_one_array():
    @anfjit.jit(pipeline=PIPELINE, strict=True)
    def fill(out, row):
        for _ in range(20):
            out[row] += row

    out = np.zeros((8, 500))
    threads = [threading.Thread(target=fill, args=(out, row)) for row in range(8)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert (out == 20 * np.arange(8)[:, None]).all()
