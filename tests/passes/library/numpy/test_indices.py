"""Masks, indices and axes as programs build them, and searches of what is not quite sorted."""

from types import SimpleNamespace

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome


def test_long_masks_select_by_runs_and_by_single_items():
    def select(x, mask):
        return x[mask]

    jitted, rng = anfjit.jit(select, strict=True), np.random.default_rng(0)
    for size in (40_003, 0, 31, 32, 1025, 32_768):
        for share in (0, 0.01, 0.5, 0.99, 1):
            mask = rng.random(size) < share
            assert_same_outcome(select, jitted, lambda: (np.arange(size * 1.0), mask.copy()))
    x = rng.normal(size=2001)
    gradient = anfjit.grad(lambda x: (x[x > -2] ** 2).sum())(x)
    assert np.array_equal(gradient, 2 * x * (x > -2))


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_one_bool_as_an_index_adds_an_axis(pipeline):
    def pick(x, flag):
        x[flag] = x[::-1] * 2
        x[x[0] > 1] += 1
        return x[flag]

    jitted = anfjit.jit(pick, pipeline, strict=True)
    for flag in (False, True):
        assert_same_outcome(pick, jitted, lambda: (np.arange(3.0), flag))


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_arrays_that_are_assigned_together_can_be_given_a_shape(pipeline):
    def flattened(x):
        a, b = x.astype(np.int32), x + 1
        a.shape = b.shape = x.size
        return a, b

    assert_matches(flattened, lambda: (np.ones((2, 3)),), pipeline)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="it may probe otherwise")
def test_a_search_among_unsorted_edges_probes_as_numpy_does():
    def search(edges, keys):
        right = np.searchsorted(edges, keys, "right")
        return np.searchsorted(edges, keys), right, np.searchsorted(edges, keys[0])

    jitted, rng = anfjit.jit(search, strict=True), np.random.default_rng(1)
    edges, keys = rng.integers(0, 20, (2, 100)).astype(float)
    for own in (edges, np.sort(edges), np.cumsum(edges - 7)):
        assert_same_outcome(search, jitted, lambda: (own.copy(), keys.copy()))


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_indices_and_axes_may_be_built_up(pipeline):
    def rearranged(x, columns):
        turned = np.transpose(x, list(range(x.ndim - 2)) + [-1, -2])
        line = x.reshape((x.ndim - 1) * [1] + [-1])
        return (
            turned,
            line,
            x[0][:, tuple(columns)],
            np.cumsum(x.T.flat),
            x.T.flat > 3,
            x[1, 1] in x[0],
        )

    assert_matches(rearranged, lambda: (np.arange(24).reshape(2, 3, 4), [3, 0]), pipeline)
    with pytest.raises(anfjit.CompileError, match="whole index"):
        anfjit.jit(lambda x, key: x[tuple(key)], pipeline, strict=True)(np.eye(2), [0, 1])


def test_an_attribute_named_ndim_need_not_be_a_rank():
    def joined(grid):
        sizes = [1] * (grid.ndim + 1)
        sizes[0] = 2
        return np.concatenate((grid.ndim - 1) * [np.ones(2)]), np.array(sizes)

    assert_matches(joined, lambda: (SimpleNamespace(ndim=3),))
