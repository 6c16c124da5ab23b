"""What becomes of the loops that users write, and that it changes nothing that they can see."""

import math

import numpy as np
import pytest

import anfjit
from anfjit.ir.loops import statements as st
from support.cases import load
from support.compare import assert_matches, assert_same_outcome

RNG = np.random.default_rng


@pytest.fixture(autouse=True)
def eager_threads(monkeypatch):
    """So that sizes which CPython gets through quickly reach several threads."""
    monkeypatch.setattr("anfjit.passes.schedule.parallelize.CHUNK_WORK", 200)


def treatment(fn, *args):
    """The lines, counted from the `def`, of the threaded loops and of the vectorised ones."""
    function = getattr(fn, "__wrapped__", fn)
    module = anfjit.jit(function, strict=True).compile(*args).results["loops"]
    loops = [s for s in st.walk(module.functions[0].body) if isinstance(s, st.For) and s.span]
    first = function.__code__.co_firstlineno
    threaded = {loop.span.line - first for loop in loops if loop.grain is not None}
    return threaded, {loop.span.line - first for loop in loops if loop.simd is not None}


def product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def test_a_product_is_threaded_by_rows_and_vectorised_around_its_sum():
    def arguments():
        return RNG(0).random((21, 9)), RNG(1).random((9, 37)), np.ones((21, 37))

    assert_matches(product, arguments)
    assert treatment(product, *arguments()) == ({1}, {2})


def test_arguments_that_overlap_take_the_serial_version():
    compiled = anfjit.jit(product, strict=True)
    assert_same_outcome(product, compiled, lambda: (a := RNG(0).random((20, 20)) / 20, a.copy(), a))


def test_an_inner_while_runs_in_lanes_and_keeps_every_count():
    fn = load("speed")["escape_counts"][0]
    assert_matches(fn, lambda: (9, 43, 30))
    assert all(treatment(fn, 9, 43, 30))


def roots(x, out):
    for i in range(len(x)):
        out[i] = math.sqrt(x[i]) if x[i] < 0.9 else x[i - 3]


def test_a_lane_that_raises_leaves_exactly_the_earlier_stores():
    def arguments():
        x = RNG(0).random(300)
        x[1], x[[157, 250]] = 0.95, -1.0
        return x, np.zeros(300)

    assert_matches(roots, arguments)
    assert treatment(roots, *arguments()) == (set(), {1})


def look_up(table, keys):
    found = np.zeros(len(keys))
    for i in range(len(keys)):
        for repeat in range(9):
            found[i] += table[keys[i] + repeat]
    return found


def test_of_the_threads_that_fail_the_earliest_decides():
    keys = np.zeros(5000, np.int64)
    keys[2400:] = np.arange(100, 2700)
    assert treatment(look_up, np.ones(10), keys)[0] == {2}
    compiled = anfjit.jit(look_up, strict=True)
    for _ in range(20):
        with pytest.raises(IndexError, match="index 100 is"):
            compiled(np.ones(10), keys)


def scores(a):
    total, large = 0.0, 0
    for i in range(len(a)):
        row = 0.0
        for j in range(a.shape[1]):
            row = row * 0.5 + a[i, j]
            if a[i, j] > 0.7:
                large += 1
        if row > 1:
            total += row
    return total, large


def test_sums_over_threaded_passes_keep_their_order():
    assert_matches(
        scores, lambda: (RNG(0).random((9000, 7)) * 10.0 ** RNG(1).integers(0, 9, (9000, 1)),)
    )
    assert treatment(scores, np.ones((9000, 7)))[0] == {2}


def scatter(out, places, x):
    for i in anfjit.prange(len(places)):
        for j in range(x.shape[1]):
            out[places[i], j] = x[i, j]


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_prange_vouches_for_what_cannot_be_proved(pipeline):
    def arguments():
        return np.zeros((400, 30)), RNG(0).permutation(400), RNG(1).random((400, 30))

    assert_matches(scatter, arguments, pipeline)
    assert treatment(scatter, *arguments())[0] == {1}


def test_prange_is_threaded_around_a_matrix_product():
    def powers(stack):
        for i in anfjit.prange(len(stack)):
            stack[i] = stack[i] @ stack[i]

    def arguments():
        return (RNG(0).integers(9, size=(6, 30, 30)).astype(float),)

    assert_matches(powers, arguments)
    assert 1 in treatment(powers, *arguments())[0]


def test_prange_stays_serial_around_a_list():
    def squares(n):
        found = []
        for i in anfjit.prange(1, n, 2):
            found.append(i * i)
        return found

    assert_matches(squares, lambda: (9000,))


def test_a_threaded_loop_reads_a_variable_that_a_closure_changes():
    def scaled(a):
        factor = 1.0

        def double():
            nonlocal factor
            factor *= 2

        out = np.empty_like(a)
        for _ in range(3):
            double()
            for i in range(len(a)):
                out[i] = a[i] * factor
        return out

    assert_matches(scaled, lambda: (RNG(0).random(5000),))
    assert 10 in treatment(scaled, np.ones(5000))[0]


def test_a_periodic_index_wraps_for_every_length():
    def ring(a):
        out, n = np.empty_like(a), len(a)
        for i in range(n):
            out[i] = a[(i + 2) % n] - a[(i - 1) % n]
        return out

    compiled = anfjit.jit(ring, strict=True)
    for n in (50, 51, 3, 2, 1, 0):
        assert_same_outcome(ring, compiled, lambda n=n: (RNG(0).random(n),))


def test_a_value_from_the_pass_before_survives_aliased_rows():
    def step(above, row):
        for j in range(1, len(row)):
            row[j] = min(above[j] + 3, row[j - 1] + 1, above[j - 1] + 2)

    compiled = anfjit.jit(step, strict=True)
    for shift in (0, 1, 40):
        assert_same_outcome(
            step, compiled, lambda s=shift: ((a := RNG(0).integers(0, 30, 80))[s : s + 40], a[:40])
        )


def test_large_integers_convert_exactly_in_lanes():
    def convert(a, x):
        for i in range(len(a)):
            x[i] = a[i] * 1.0 + int(x[i])

    def arguments():
        return RNG(0).integers(-(2**63), 2**63, 99), RNG(1).normal(size=99) * 2.0 ** (
            np.arange(99) % 50
        )

    assert_matches(convert, arguments)


def test_an_element_is_not_held_for_a_loop_that_never_runs():
    def square(w):
        for i in range(len(w)):
            for _ in range(i % 4):
                w[i] *= w[i]

    assert_matches(square, lambda: (np.full(1, 3.0),))


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("shape", [3, (3, 2)])
@pytest.mark.parametrize("value", [-5, math.nan])
def test_a_bad_index_is_reported_before_a_value_that_does_not_fit(value, shape, pipeline):
    def put(a, i, x):
        a[i] = x

    compiled = assert_matches(put, lambda: (np.zeros(shape, np.uint8), 9, value), pipeline)
    assert_same_outcome(put, compiled, lambda: (np.zeros(shape, np.uint8), 1, value))
