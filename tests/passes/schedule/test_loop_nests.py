"""What fusion and the loop passes make of whole-array code."""

import numpy as np
import pytest

import anfjit
from anfjit.ir import prim
from anfjit.ir.loops import statements as st
from support.cases import load
from support.compare import assert_matches


def compiled(function, *shapes):
    return anfjit.jit(function, strict=True).compile(*(np.ones(shape) for shape in shapes))


def statements(resource, kind):
    body = resource.results["loops"].functions[0].body
    return [statement for statement in st.walk(body) if isinstance(statement, kind)]


def allocations(resource):
    return sum(call.callee == "anfjit_buffer" for call in statements(resource, st.Call))


def placements(resource):
    return {str(node.placement) for node in resource.manager.nodes}


def test_an_expression_is_one_loop_that_allocates_only_its_result():
    resource = compiled(lambda a, b: np.sqrt(a * a + b) - 1, (500, 600), (500, 600))
    [loop] = statements(resource, st.For)
    assert allocations(resource) == 1
    assert loop.simd is not None and loop.grain is not None


def test_a_short_loop_stays_on_one_thread():
    [loop] = statements(compiled(lambda a: a + 1, 1000), st.For)
    assert loop.simd is not None and loop.grain is None


def test_a_reduction_of_an_expression_allocates_nothing():
    assert allocations(compiled(lambda a, b: ((a - b) ** 2).sum(), 100_000, 100_000)) == 0


def test_a_row_reduction_shares_its_pass_with_producer_and_consumer():
    resource = compiled(load("speed")["softmax"][0], (300, 200))
    assert "row:1" in placements(resource) and allocations(resource) == 1


@pytest.mark.parametrize("shape", [(30, 2), (30, 5), (30, 2, 2), (6, 5, 3)])
def test_a_shared_row_that_is_unrolled_stays_inside_its_loop(shape):
    def shares(a):
        x = np.sqrt(a) * a + 1
        return x / x.sum(axis=-1, keepdims=True)

    def arguments():
        return (np.random.default_rng(0).random(shape),)

    resource = assert_matches(shares, arguments, exact=False).compile(*arguments())
    assert {"row:1", "row:2"} & placements(resource)


def test_a_reduction_across_rows_is_vectorised_around_its_serial_loop():
    resource = compiled(lambda a: a.max(axis=0), (32, 64))
    [outer, inner] = statements(resource, st.For)
    assert outer.simd is not None and not inner.independent


def test_a_rolled_index_is_vectorised_in_chunks():
    resource = compiled(lambda a: np.roll(a, 3) + a, 1000)
    [loop] = statements(resource, st.For)
    assert loop.simd is not None and loop.start.constant is None


def test_tiny_arrays_need_no_loop_and_no_memory():
    resource = compiled(lambda a, x: ((a @ x) * 2 + x).sum(), (3, 3), 3)
    assert "registers" in placements(resource)
    assert not statements(resource, st.For) and allocations(resource) == 0


def test_a_small_scratch_array_is_on_the_stack():
    def scratch(x):
        work = np.empty(30)
        work[:] = x[0]
        return work.sum()

    resource = compiled(scratch, 1)
    assert "stack" in placements(resource) and allocations(resource) == 0


@pytest.mark.parametrize(("offset", "checks"), [(0, 0), (1, 1)])
def test_a_bounds_check_is_dropped_only_if_it_cannot_fail(offset, checks):
    def total(x):
        result = np.float64(0)
        for i in range(len(x)):
            result += x[i + offset]
        return result

    [loop] = statements(compiled(total, 100), st.For)
    assert sum(isinstance(inner, st.If) for inner in loop.body) == checks


def bordered(u):
    inner = np.zeros_like(u)
    inner[1:-1, 2:-1] = u[2:, 2:-1] - u[:-2, 1:-2]
    return u + 2 * inner


def bordered_then_changed(u):
    inner = np.zeros_like(u)
    inner[1:, :-1] = u[:-1, 1:] * 3
    u[0] = 0
    return inner - u


def test_zeros_with_an_assigned_interior_fuse_into_their_user():
    assert allocations(compiled(bordered, (40, 70))) == 1
    for function in (bordered, bordered_then_changed):
        assert_matches(function, lambda: (np.arange(2800.0).reshape(40, 70) ** 2,))


def test_a_stage_of_a_stencil_is_kept_in_a_window():
    def twice(u):
        slope = np.tanh(u[1:] - u[:-1])
        return slope[2:] - slope[:-2]

    assert "window:3" in placements(compiled(twice, (400, 300)))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, x: a.T @ (a @ x - 1),
        lambda a, x: (a @ x, x @ a),
        lambda a, x: (a.mean(0), (a * a).mean(0)),
    ],
)
def test_reductions_over_one_matrix_share_a_pass(function):
    nodes = compiled(function, (500, 500), 500).manager.nodes
    assert [str(node.placement) for node in nodes if node.callee is prim.reduce] == ["sweep:1"] * 2


def test_the_matrix_of_a_product_with_a_vector_is_not_stored():
    assert allocations(compiled(lambda a, x: (2 * a) @ x, (500, 500), 500)) == 1
