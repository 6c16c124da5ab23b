"""An array that is assigned from its own neighbours gets NumPy's result."""

import numpy as np
import pytest

import anfjit
from anfjit.ir.loops import statements as st
from support.compare import assert_same_outcome


def five_points(a):
    a[1:-1, 1:-1] += 0.2 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


def far_corners(a):
    a[3:-3, 2:-2] = a[:-6, :-4] - a[6:, 4:] * a[3:-3, 2:-2]


def along_the_row(a):
    a[:, 1:] = a[:, :-1] * 0.5


def upside_down(a):
    b = a[::-1, ::2]
    b[1:] -= b[:-1]


def also_transposed(a):
    n = min(a.shape)
    b = a[:n, :n]
    b[1:, 1:] = b[:-1, 1:] + b.T[1:, 1:]


def one_row_broadcast(a):
    a[1:] = a[: 1 if a[0, 0] < 2 else -1] + a[1:]


@pytest.mark.parametrize(
    "fn", [five_points, far_corners, along_the_row, upside_down, also_transposed, one_row_broadcast]
)
def test_any_shape_gives_numpys_result(fn):
    compiled = anfjit.jit(fn, strict=True)
    for shape in ((613, 301), (80, 70), (7, 5), (8, 2000), (2, 2), (4099, 33)):
        assert_same_outcome(fn, compiled, lambda: (np.random.default_rng(0).random(shape),))


def test_three_dimensions_in_fortran_order():
    def smooth(a):
        a[1:-1, :, 1:-1] = a[2:, :, :-2] + a[:-2, :, 2:]

    def arguments():
        return (np.asfortranarray(np.random.default_rng(0).random((20, 30, 200))),)

    assert_same_outcome(smooth, anfjit.jit(smooth, strict=True), arguments)


def test_it_allocates_a_few_rows_and_not_a_copy():
    plate = np.ones((1000, 1000))
    body = anfjit.jit(five_points).compile(plate).results["loops"].functions[0].body
    [call] = [s for s in st.walk(body) if isinstance(s, st.Call) and s.callee == "anfjit_buffer"]
    assert call.arguments[0].constant < plate.nbytes / 10
