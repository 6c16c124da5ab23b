"""`vmap` gives what a Python loop over the examples gives."""

import functools

import numpy as np
import pytest

from anfjit import CompileError, grad, jit, vmap
from anfjit.ir import prim
from anfjit.ir.graph import all_nodes
from support.derivatives import assert_close, assert_gradient

RNG = np.random.default_rng(0)
ROWS, W1, W2 = RNG.normal(size=(5, 30)), RNG.normal(size=(40, 30)), RNG.normal(size=(40, 20))


@pytest.fixture(params=["vm", "native"])
def strictly(request):
    return functools.partial(jit, pipeline=request.param, strict=True)


def halvings(x):
    count = 0
    while np.abs(x).max() > 0.1:
        x, count = x / 2, count + 1
    return count, x


def test_control_flow_differs_by_example(strictly):
    counts, ends = strictly(vmap(halvings))(ROWS * np.arange(5)[:, None] ** 3)
    expected = [halvings(row * i**3) for i, row in enumerate(ROWS)]
    assert counts.tolist() == [count for count, _ in expected]
    assert ends.tolist() == [end.tolist() for _, end in expected]


def test_axes_in_and_out(strictly):
    found = strictly(vmap(lambda a, b, c, k: a * b[0] + c + k, (1, (None, -1), 0), 1))(
        ROWS.T, (2.0, ROWS.T), np.arange(5), k=1
    )
    assert_close(found, (ROWS * 2 + np.arange(5)[:, None] + 1).T)


def test_it_nests_and_runs_inside_compiled_code(strictly):
    def distances(points):
        return vmap(vmap(lambda a, b: np.linalg.norm(a - b), (None, 0)), (0, None))(points, points)

    compiled = strictly(distances)
    for points in (ROWS[:0], ROWS, ROWS[:3, :7].copy()):
        assert_close(compiled(points), np.linalg.norm(points[:, None] - points, axis=-1))


def test_a_result_that_is_sometimes_an_int_is_a_float(strictly):
    found = strictly(vmap(lambda x: 0 if x < 0 else x))(np.array([-1.0, 0.5]))
    assert found.tolist() == [0.0, 0.5]


def test_changes_to_an_example_reach_the_argument(strictly):
    def sort(row):
        row.sort()

    rows = ROWS.copy()
    assert strictly(vmap(sort))(rows) is None
    assert_close(rows, np.sort(ROWS))


def test_per_example_gradients_of_a_dict(strictly):
    def loss(p, x):
        return np.sum(np.tanh(p["w"] @ x + p["b"]))

    found = strictly(vmap(grad(loss), (None, 0)))({"w": W1, "b": W2[:, 0]}, ROWS)
    slopes = 1 - np.tanh(ROWS @ W1.T + W2[:, 0]) ** 2
    assert_close(found["b"], slopes)
    assert_close(found["w"], slopes[:, :, None] * ROWS[:, None])


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.slow
def test_a_gradient_through_it(pipeline):
    def total(a):
        rows = vmap(lambda row: np.cumsum(row) * row[0] if row[0] > 0 else row)(a)
        return np.sum(np.sin(rows))

    assert_gradient(total, (ROWS[:, :3].copy(),), pipeline)


def network(x, w1, w2):
    hidden = np.tanh(w1 @ (x - x.mean()))
    y = hidden @ w2
    return y if y[0] > 0 else -y


def test_mapped_products_with_a_matrix_become_one_product_each():
    compiled = jit(vmap(network, (0, None, None)), strict=True)
    graph = compiled.compile(ROWS, W1, W2).graph
    products = [node for node in all_nodes(graph) if node.callee is prim.matmul]
    assert [(node.graph, node.type.shape) for node in products] == [
        (graph, (5, 40)),
        (graph, (5, 20)),
    ]
    for rows, w1 in ((ROWS, W1), (ROWS[:2, :25].copy(), W1[:, :25].copy())):
        assert_close(compiled(rows, w1, W2), [network(x, w1, W2) for x in rows])


def test_a_matrix_that_changes_is_read_anew_for_each_example():
    def drifting(x, w):
        w *= 0.5
        return w @ x

    found = jit(vmap(drifting, (0, None)), strict=True)(ROWS, W1.copy())
    assert_close(found, ROWS @ W1.T * 0.5 ** np.arange(1, 6)[:, None])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: vmap(np.add)(ROWS, ROWS[:2]), ValueError, "sizes 5 and 2"),
        (lambda: vmap(np.add)(ROWS, 1.0), CompileError, "axis 0 of a number"),
        (lambda: vmap(np.add, (0,))(ROWS, ROWS), CompileError, "in_axes has 1 items"),
        (lambda: vmap(np.add, None)(ROWS, ROWS), ValueError, "at least one array"),
        (lambda: vmap(lambda x: x[x > 0])(ROWS), ValueError, "different shapes"),
    ],
)
def test_bad_requests_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()
