"""Work that is done for a block of iterations at once gives what the loop would."""

import numpy as np
import pytest

import anfjit
from anfjit.ir import prim
from support.compare import assert_matches, assert_same_outcome


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-5, 5, shape).astype(float)


def lower_triangle(x, count):
    out = np.zeros((count, count))
    for i in range(count):
        out[i, : i + 1] = x[:, i] @ x[:, : i + 1]
    return out


def upper_triangle(x, count):
    out = np.zeros((count, count))
    for i in range(1, count):
        row = x[:, i + 1 : count].T @ x[:, i]
        row += 1
        out[i, i + 1 :] = out[i + 1 :, i] = row
    return out


def kept_rows(x, count):
    first, found = x.T[:50].copy(), []
    for i in range(count):
        found.append(np.dot(first, x[:, i]))
    return found


def changed_on_the_way(x, count):
    for i in range(count):
        x[:, i] = (x @ (x[:, i] @ x)) % 3


def stacked_products(function, *arguments):
    nodes = anfjit.jit(function, strict=True).compile(*arguments).manager.nodes
    return sum(node.callee is prim.matmul for node in nodes)


@pytest.mark.parametrize(
    ("function", "stacked"),
    [(lower_triangle, 1), (upper_triangle, 1), (kept_rows, 1), (changed_on_the_way, 0)],
)
def test_products_of_rows_with_a_fixed_matrix_become_matrix_products(function, stacked):
    assert stacked_products(function, whole_numbers(45, 140), 140) == stacked
    compiled = assert_matches(function, lambda: (whole_numbers(45, 140), 140))
    for count in (0, 1, 64, 65, 141):  # the last is out of bounds
        assert_same_outcome(function, compiled, lambda n=count: (whole_numbers(45, 140), n))
    assert_same_outcome(function, compiled, lambda: (whole_numbers(50, 70), 70))


def summed(system, shifts, total):
    own, traces = total.copy(), 0.0
    for shift in shifts:
        found = np.linalg.solve(system - shift * np.eye(len(system)), system[:, :2])
        own = own / 2 + found
        traces += found.sum()
    return own, traces


def summed_in_place(system, shifts, total):
    for shift in shifts:
        total += np.linalg.solve(system - shift * np.eye(len(system)), system[:, :2])


@pytest.mark.parametrize(("function", "is_shared"), [(summed, True), (summed_in_place, False)])
def test_independent_systems_get_threads_unless_an_exception_could_tell(function, is_shared):
    system, shifts = np.triu(whole_numbers(40, 40)) + 99 * np.eye(40), np.linspace(0, 9, 150)
    compiled = assert_matches(function, lambda: (system, shifts, np.ones((40, 2))), exact=False)
    nodes = compiled.compile(system, shifts, np.ones((40, 2))).manager.nodes
    assert any(node.callee is prim.parallel for node in nodes) == is_shared
    shifts[100] = system[3, 3]  # which makes it singular
    assert_same_outcome(function, compiled, lambda: (system, shifts, np.ones((40, 2))), exact=False)


def test_independent_products_fill_their_places():
    def squares(stack):
        out = np.empty_like(stack)
        for i in range(2, len(stack)):
            out[i] = stack[i] @ stack[i - 1]
        return out[2:]

    assert_matches(squares, lambda: (whole_numbers(70, 24, 24),))


def triangular_product(a, b, first):
    for i in range(len(b)):
        for j in range(first, b.shape[1]):
            b[i, j] = (b[i, j] + np.dot(a[i + 1 :, i], b[i + 1 :, j])) % 7


def factors(a, _, first):
    for i in range(len(a)):
        for j in range(i, a.shape[1] + first):
            a[i, j] = (a[i, j] - a[i, :i] @ a[:i, j]) % 5


def running_into_itself(a, b, first):
    for j in range(first, a.shape[1] - 1):
        b[3, j + 1] = np.abs(a[:, j] - b[:, j]).max()
    for j in range(first, a.shape[1]):
        b[first, j] = (a[:, j] * b[:, 0]).sum() % 9


@pytest.mark.parametrize("function", [triangular_product, factors, running_into_itself])
def test_columns_are_reduced_together_unless_the_loop_stores_to_them(function):
    a, b = whole_numbers(20, 300), whole_numbers(20, 300)[::-1]
    compiled = assert_matches(function, lambda: (a.copy(), b.copy(), 0))
    nodes = compiled.compile(a.copy(), b.copy(), 0).manager.nodes
    assert any(node.callee is prim.may_overlap for node in nodes)
    for first in (0, 2, -3):
        assert_same_outcome(function, compiled, lambda n=first: (a.copy(), b.copy(), n))
        assert_same_outcome(function, compiled, lambda n=first: (own := a.copy(), own, n))


def nearest_other(a):
    found = np.empty(len(a))
    for j in range(len(a)):
        gaps = np.abs(a[:, j])
        gaps[j] = 99
        found[j] = gaps.min()
    return found


def cleared_before_the_sum(a):
    found = np.empty(len(a))
    for j in range(len(a)):
        terms = a[:, j] * 2
        a[0, j] = 0
        found[j] = terms.sum()
    return found


@pytest.mark.parametrize("function", [nearest_other, cleared_before_the_sum])
def test_a_store_between_the_terms_of_a_column_and_their_reduction_counts(function):
    assert_matches(function, lambda: ((whole_numbers(20, 20) + 9) * (1 - np.eye(20)) + 1,))
