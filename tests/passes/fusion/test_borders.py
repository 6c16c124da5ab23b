"""Zeros whose interior is assigned become one expression."""

import numpy as np
import pytest

from anfjit.ir import prim
from support.compare import assert_matches


def padded(a):
    zeros = np.zeros((len(a) + 2, a.shape[1] + 2))
    zeros[1:-1, 1:-1] = a
    a[0, 0] = 99
    return zeros + 1


def without_axes(a):
    zeros = np.zeros(())
    zeros[...] = a
    return zeros + 1


@pytest.mark.parametrize(
    ("function", "shape", "is_embedded"),
    [(padded, (3, 40), True), (padded, (40, 3), False), (without_axes, (), False)],
)
def test_only_long_rows_are_embedded(function, shape, is_embedded):
    compiled = assert_matches(function, lambda: (np.full(shape, 3.0),))
    nodes = compiled.compile(np.full(shape, 3.0)).manager.nodes
    assert any(node.callee is prim.embed for node in nodes) == is_embedded
