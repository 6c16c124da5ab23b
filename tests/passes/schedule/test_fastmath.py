"""`fastmath` regroups and fuses the user's own arithmetic, and nothing else."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

import anfjit
from anfjit.backends.native.runtime.settings import get_num_threads
from anfjit.backends.native.target import host
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.parser import functions_from_text
from support.compare import assert_matches, assert_same_outcome

RNG = np.random.default_rng


@pytest.fixture(autouse=True)
def eager_threads(monkeypatch):
    monkeypatch.setattr("anfjit.passes.schedule.parallelize.CHUNK_WORK", 200)


def twice_a_turn(x):
    total = 1.0
    for v in x:
        total += v * v
        total -= v / 3.0
    return total


def product(x):
    total = 2.0
    for i in range(len(x)):
        total *= 1 + x[i] / 1000
    return total


def nested(x):
    total, table = 0.0, x.reshape(-1, 59)
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            if not table[i, j] < 0.5:
                total += table[i, j]
    return total


def checked(x):
    total, scale = 0.0, 1.0
    for i in range(len(x)):
        total += math.sqrt(x[i])
        scale *= 1 + x[i] / 1000
    return total, scale


def compiled_loops(function, *args, fastmath=True):
    module = anfjit.jit(function, strict=True, fastmath=fastmath).compile(*args).results["loops"]
    return module, [s for s in st.walk(module.functions[0].body) if isinstance(s, st.For)]


@pytest.mark.parametrize("function", [twice_a_turn, product, nested, checked])
def test_sums_and_products_get_lanes_and_threads_and_keep_nan_and_infinity(function):
    def arguments(odd=0.75):
        x = RNG(0).random(59 * 41)
        x[1234] = odd
        return (x,)

    compiled = assert_matches(function, arguments, exact=False, fastmath=True)
    for odd in (np.nan, np.inf, -np.inf, -1.0):
        assert_same_outcome(function, compiled, lambda odd=odd: arguments(odd), exact=False)
    module, loops = compiled_loops(function, *arguments())
    assert any(loop.simd is not None for loop in loops)
    assert any(loop.grain is not None for loop in loops)
    module.functions = functions_from_text(text := str(module))
    assert str(module).count("relaxed") == text.count("relaxed") > 0


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("function", [twice_a_turn, product])
def test_without_the_flag_every_bit_stays(function, pipeline):
    assert_matches(function, lambda: (RNG(0).random(999),), pipeline)


@pytest.mark.parametrize(("first", "dtype"), [(0, np.float64), (0.0, np.float32)])
def test_a_sum_that_starts_as_another_type_gets_lanes_after_its_first_term(first, dtype):
    def total_of(x, count, limit):
        total = first
        for i in range(count):
            total += x[i]
        last = first
        for i in range(count):
            last = x[i]
            if last > limit:
                break
        return total, last

    compiled, x = anfjit.jit(total_of, strict=True, fastmath=True), np.arange(300, dtype=dtype)
    for count, limit in [(0, 9), (1, 9), (2, -1), (300, 9), (300, 999), (301, 9)]:
        assert_same_outcome(total_of, compiled, lambda n=count, top=limit: (x, n, top))
    assert any(loop.simd is not None for loop in compiled_loops(total_of, x, 300, 9)[1])


def test_the_grouping_does_not_depend_on_the_threads():
    compiled, x = anfjit.jit(twice_a_turn, fastmath=True), RNG(0).normal(size=5001)
    before, results = get_num_threads(), set()
    try:
        for threads in (1, 2, 3):
            anfjit.set_num_threads(threads)
            results.add(compiled(x))
    finally:
        anfjit.set_num_threads(before)
    assert len(results) == 1


def test_a_recurrence_beside_a_sum_keeps_its_order():
    def shifted(x, lag):
        total = 0.0
        for i in range(lag, len(x)):
            x[i] = x[i - lag] + 1.0
            total += x[i]
        return total

    compiled = anfjit.jit(shifted, strict=True, fastmath=True)
    for lag in (0, 1, 3, 70):
        assert_same_outcome(shifted, compiled, lambda lag=lag: (np.zeros(300), lag))


def test_a_product_and_a_sum_are_rounded_once():
    def fused(a, b, c):
        return a * b + -c, -c + a * b, a * b - c, -(c - a * b)

    a = 1 + 2.0**-30
    has_instruction = not host().is_x86 or "+fma" in host().features
    expected = float(Fraction(a) ** 2 - 1) if has_instruction else a * a - 1
    assert anfjit.jit(fused, strict=True, fastmath=True)(a, a, 1.0) == (expected,) * 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_division_by_one_number_takes_its_reciprocal_over_the_whole_range(dtype):
    def scaled(x, divisor):
        return x / divisor

    compiled, tiny = anfjit.jit(scaled, strict=True, fastmath=True), np.finfo(dtype).tiny
    x = np.array([0, 1, -3, 41, 49, tiny / 4, tiny, np.inf, np.nan], dtype)
    for divisor in np.array([3, 0, -0.0, tiny / 64, -tiny / 64, np.inf, np.nan], dtype):
        assert_same_outcome(scaled, compiled, lambda d=divisor: (x, d), ulps=1)
    for divisor in (dtype(41), dtype(49)):
        assert (compiled(x, divisor)[:5] == x[:5] * (1 / divisor)).all()


def test_division_by_zero_still_raises():
    def mean(x, count):
        total = 0.0
        for v in x:
            total += float(v) / count
        return total

    assert_matches(mean, lambda: (np.ones(50), 0.0), fastmath=True)


def test_the_library_keeps_its_exact_steps():
    def steps(x, rng, legacy, python):
        rounded = [(round(float(v), 3), v // 0.1, v % 0.1, f"{v:.17g}") for v in x]
        arrays = np.linspace(0.1, 7.3, 50), np.round(x, 2), np.sin(x), np.var(x), np.cumsum(x)
        draws = rng.uniform(0.1, 7.3, 9), legacy.normal(0.3, 1.7, 9), python.uniform(0.1, 7.3)
        return rounded, math.fsum(x), arrays, draws

    def arguments():
        x = RNG(0).normal(size=40) * 10.0 ** np.arange(-10, 10, 0.5)
        return x, RNG(1), np.random.RandomState(2), random.Random(3)

    plain, fast = (anfjit.jit(steps, strict=True, fastmath=flag) for flag in (False, True))
    assert_same_outcome(plain, fast, arguments)
