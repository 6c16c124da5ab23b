"""Outside vectorised loops, `math` gives CPython's bits."""

import math

import numpy as np
import pytest

import anfjit
from anfjit.backends.native.runtime.settings import get_num_threads
from support.compare import assert_matches


def in_order(xs):
    rows = []
    for x in xs:
        size, unit = abs(x) + 1, x / 20
        rows += [math.sin(x), math.cos(x), math.tan(x), math.asin(unit), math.acos(unit)]
        rows += [math.sinh(x), math.cosh(x), math.tanh(x), math.asinh(x), math.acosh(size)]
        rows += [math.atan(x), math.atanh(unit), math.atan2(x, size), math.cbrt(x), math.erf(unit)]
        rows += [math.exp(x), math.exp2(x), math.expm1(x), math.pow(size, x), math.pow(x, 2)]
        rows += [math.log(size), math.log2(size), math.log10(size), math.log1p(unit)]
        rows += [math.gamma(8.5 * x), math.gamma(int(size)), math.lgamma(x * size)]
        rows += [math.hypot(x, size), math.hypot(x * 1e300, 1e300, unit), math.dist((x, 1), (0, x))]
    return rows


@pytest.mark.parametrize(("pipeline", "count"), [("vm", 40), ("native", 3000)])
def test_a_serial_loop_has_cpythons_bits(pipeline, count):
    xs = np.random.default_rng(0).uniform(-20, 20, count)
    assert_matches(in_order, lambda: (xs,), pipeline)


def test_a_vectorised_loop_has_the_same_bits_on_any_number_of_threads():
    def waves(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = math.sin(x[i]) * math.exp(x[i])
        return out

    x, before = np.random.default_rng(0).uniform(-9, 9, 50_003), get_num_threads()
    compiled = assert_matches(waves, lambda: (x,), ulps=4)
    try:
        anfjit.set_num_threads(1)
        alone = compiled(x)
        anfjit.set_num_threads(3)
        assert np.array_equal(compiled(x), alone) and np.array_equal(compiled(x[5:]), alone[5:])
    finally:
        anfjit.set_num_threads(before)
    assert "vectorised" in str(compiled.explain(x))
