"""Containers made by compiled code match CPython's, in their order too."""

import numpy as np
import pytest

import anfjit
from support.cases import load
from support.compare import assert_matches
from support.sampling import all_in_ci, is_drawn

CASES = load("containers")


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("name", all_in_ci([name for name in CASES if is_drawn(name, 0.6)], 0.25))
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


def rearranged(x, n):
    rows, scales = [x], [1.0, 2.0, 3.0] * 2
    for i in range(n):
        rows.insert(1, x * i)
        scales.insert(i, x[0])
    del scales[1:n]
    name = "a" + chr(97 + n)
    return rows[1] + rows[-1] * scales[1] + (name == "ad")


def test_items_move_in_an_engine_too():
    assert_matches(rearranged, lambda: (np.arange(1.0, 4.0), 3), "onnxruntime")


def test_items_move_under_vmap_too():
    rows = np.arange(8.0).reshape(2, 4)
    assert anfjit.vmap(spliced)(rows).tolist() == list(map(spliced, rows))
