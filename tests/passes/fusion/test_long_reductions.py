"""Reductions that are cut into chunks, blocks of rows and strips of columns."""

import math

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((70, 5003), 0),
        ((130, 9, 701), 0),
        ((7, 301, 35), 1),
        ((40, 90, 21), (0, 1)),
        ((5, 3000, 3), 1),
        ((33, 20, 31, 6), (0, 2)),
    ],
)
def test_every_term_is_counted_once(shape, axis):
    def totals(a):
        return a.sum(axis), (a * a).max(axis), a[::-1, ::2].sum(axis)

    data = np.random.default_rng(0).integers(-99, 99, shape)
    compiled = assert_matches(totals, lambda: (data,))
    assert_same_outcome(totals, compiled, lambda: (data[1:, 1:].copy(),))  # with run-time extents


def test_a_long_sum_down_the_rows_is_as_accurate_as_pairwise_summation():
    data = np.full((1 << 19, 8), 0.1, np.float32)
    found = anfjit.jit(lambda a: a.sum(0), strict=True)(data)
    exact = math.fsum(data[:, 0].tolist())
    assert np.abs(found / exact - 1).max() < 19 * np.finfo(np.float32).eps


def test_a_zero_cotangent_annihilates_a_nan_in_a_product_with_a_vector():
    matrix = np.ones((40, 30))
    matrix[0, 0] = np.nan
    slope = anfjit.jit(anfjit.grad(lambda x, a: (a @ x)[1:].sum()), strict=True)
    np.testing.assert_array_equal(slope(np.ones(30), matrix), np.full(30, 39.0))


def test_two_products_share_a_pass_across_an_assignment_unless_that_reaches_them():
    def both(a, x, y, u, v):
        x += a @ u
        y += 2 * v @ a

    def arguments(pick):
        a, *vectors = (np.random.default_rng(n).integers(-3, 4, (400,) * n) * 1.0 for n in (2, 1))
        y, u, v = (vectors[0] + shift for shift in range(3))
        return a, pick(a, v), y, u, v

    compiled = assert_matches(both, lambda: arguments(lambda a, v: v.copy()))
    assert "one pass" in str(compiled.explain(*arguments(lambda a, v: v.copy())))
    for pick in (lambda a, v: v, lambda a, v: a[7]):
        assert_same_outcome(both, compiled, lambda pick=pick: arguments(pick))
