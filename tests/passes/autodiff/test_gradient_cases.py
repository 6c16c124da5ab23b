"""The example programs' derivatives agree with finite differences."""

import pytest

from support.cases import load
from support.derivatives import assert_gradient, assert_second_order
from support.sampling import third_in_ci

CASES = load("gradients")


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("name", CASES)
def test_gradient_agrees_with_finite_differences(name, pipeline):
    fn, make_args = CASES[name]
    assert_gradient(fn, make_args(), pipeline)


@pytest.mark.parametrize("name", third_in_ci(CASES, 0.2))
def test_second_derivatives_agree_with_finite_differences(name):
    fn, make_args = CASES[name]
    assert_second_order(fn, make_args(), "vm")
