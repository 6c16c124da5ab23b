import numpy as np
import pytest

import anfjit
from anfjit.ir import prim
from support.compare import assert_matches


def _filled_twice(x):
    doubled, first, second = x * 2, np.empty(x.shape), np.empty(x.shape)
    first[...] = doubled
    second[...] = doubled
    first += 1
    return first, second


def _filled_in_a_loop(x):
    product, total = x @ x, 0.0
    for _ in range(len(x)):
        own = np.empty(x.shape)
        own[...] = product.T.T
        own += 1
        total += own.sum()
    return total


def _filled_from_an_argument(x):
    own = np.empty(x.shape)
    own[...] = x
    own += 1
    return own


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("program", [_filled_twice, _filled_in_a_loop, _filled_from_an_argument])
def test_a_copy_stays_if_its_source_is_still_needed(program, pipeline):
    assert_matches(program, lambda: (np.arange(900.0).reshape(30, 30),), pipeline)


def test_the_gradient_of_a_product_is_written_once_and_in_its_own_layout():
    gradient = anfjit.grad(lambda w, x: np.sum(np.tanh(x @ w.T)))
    graph = gradient.compile(np.ones((30, 40)), np.ones((50, 40))).graph
    assert [node.callee for node in graph.order if node.callee in (prim.assign, prim.empty)] == []
