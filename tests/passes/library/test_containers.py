"""Containers made by compiled code match CPython's, in their order too."""

import numpy as np
import pytest

import anfjit
from support.cases import load
from support.compare import assert_matches

CASES = load("containers")


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("name", CASES)
def test_matches_cpython(name, pipeline):
    assert_matches(*CASES[name], pipeline)


def spliced(x):
    items = [x[i] for i in range(len(x))]
    items.insert(1, x[0] * x[1])
    del items[2:4]
    return sum((i + 1) * item for i, item in enumerate(items))


def test_a_gradient_follows_items_that_move():
    gradient = anfjit.grad(spliced)(np.array([2.0, 3.0, 5.0, 7.0]))
    assert gradient.tolist() == [1 + 2 * 3.0, 2 * 2.0, 0.0, 3.0]


def renamed(n):
    table = {i: i for i in range(n)}
    for key in table:
        table[key + n] = table.pop(key)


def test_keys_replaced_inside_a_loop_are_noticed():
    assert_matches(renamed, lambda: (5,))
