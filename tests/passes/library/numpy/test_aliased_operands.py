"""Stores whose operands share memory, and lists that NumPy could tell from tuples."""

import itertools
import operator

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches

BACKENDS = pytest.mark.parametrize("pipeline", ["vm", "native"])
store = operator.setitem


def arrays():
    rng = np.random.default_rng(1)
    return rng.random(8), rng.random((5, 5)), rng.random(8) > 0.4, rng.random((5, 5)) > 0.4


@BACKENDS
@pytest.mark.parametrize(
    "function",
    [
        lambda v, m, bits, mask: store(mask, mask.T, False),
        lambda v, m, bits, mask: store(bits[1:], bits[:-1], True),
        lambda v, m, bits, mask: store(v, bits, v[: bits.sum()]),
        lambda v, m, bits, mask: store(v.flat, slice(None, None, -1), v),
        lambda v, m, bits, mask: store(v, slice(None, None, 2), v[:4]),
        lambda v, m, bits, mask: store(v, slice(1, 5), v[::2]),
        lambda v, m, bits, mask: store(v, slice(None, None, -2), v[:3:-1]),
        lambda v, m, bits, mask: np.concatenate([v[3:], v[:3]], out=v),
        lambda v, m, bits, mask: np.stack([m[1], m[0]], out=m[:2]),
        lambda v, m, bits, mask: np.ptp(m, 0, out=m[1]),
        lambda v, m, bits, mask: np.copyto(bits, False, where=bits[::-1]),
        lambda v, m, bits, mask: np.place(v, bits, v),
        lambda v, m, bits, mask: np.fill_diagonal(m, m[::-1, 0]),
    ],
)
def test_a_store_reads_what_numpy_has_written_by_then(function, pipeline):
    assert_matches(function, arrays, pipeline)


@BACKENDS
def test_a_masked_store_reads_its_own_bytes_under_another_dtype(pipeline):
    def store(a, mask, values):
        a[mask] = values

    def own_mask():
        a = np.array([1, 0, 1, 1, 0, 1], np.int16)
        return a, a.view(np.bool_)[::2][::-1], 0

    def own_values():
        a = np.arange(1, 7)
        return a, np.array([0, 1, 1, 1, 0, 0], bool), a.view(np.int32)[0:6:2]

    for make in own_mask, own_values:
        assert_matches(store, make, pipeline)


@BACKENDS
def test_a_gradient_uses_what_was_there_before_a_write_of_another_dtype(pipeline):
    def weighted(x, weights, bits):
        total = (x * weights).sum()
        bits[:] = 0
        return total

    weights = np.full(9, 2.0)
    gradient = anfjit.jit(anfjit.grad(weighted), pipeline)
    assert gradient(np.ones(9), weights, weights.view(np.int64)).tolist() == [2.0] * 9


def outer_in_a_loop(a, start, stop):
    total = 0.0
    for i in range(start, stop):
        total += (a[:, None] * a)[i, int(a[i])]
    for i in range(stop, start, -1):
        total += (a[:, None] + a)[i, int(a[i])]
    return total


@BACKENDS
@pytest.mark.parametrize(("size", "stop"), [(10**6, 0), (100, 3)])
def test_a_loop_that_never_runs_allocates_nothing(size, stop, pipeline):
    assert_matches(outer_in_a_loop, lambda: (np.ones(size), 0, stop), pipeline)


class Shaped:
    def reshape(self, shape):
        shape.append(3)
        return shape


@BACKENDS
def test_a_method_named_like_an_arrays_gets_a_list(pipeline):
    assert_matches(lambda x, n: x.reshape([n, 2]), lambda: (Shaped(), 1), pipeline)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda n: np.zeros(n, [("count", "i8"), ("peak", "f4")])["peak"],
        lambda n: np.zeros(n, dtype=[("count", "i8")])["count"],
        lambda n: np.array([[n, 2], [3]], dtype=object).tolist(),
    ],
)
def test_real_numpy_gets_a_list(function):
    assert_matches(function, lambda: (3,), strict=False)


def copy_into(target, source):
    target[:] = source


@BACKENDS
def test_arguments_that_overlap_by_unequal_steps_are_copied_in_numpys_direction(pipeline):
    jitted = anfjit.jit(copy_into, pipeline, strict=True)
    rising = [np.s_[0:10:2], np.s_[3:13:2], np.s_[0:5], np.s_[2:7], np.s_[1:16:3]]
    falling = [np.s_[12:2:-2], np.s_[9:4:-1], np.s_[15:0:-3]]
    for keys in (*itertools.permutations(rising, 2), *itertools.permutations(falling, 2)):
        expected, found = np.arange(16.0), np.arange(16.0)
        copy_into(*(expected[key] for key in keys))
        jitted(*(found[key] for key in keys))
        assert found.tolist() == expected.tolist(), keys


@BACKENDS
@pytest.mark.parametrize(
    "rows", [lambda a: (a[1], a[0], -a[0]), lambda a: sorted(a, key=lambda row: -row[0])]
)
def test_a_list_of_an_arrays_own_rows_is_assigned_one_at_a_time(rows, pipeline):
    assert_matches(lambda a: copy_into(a, rows(a)), lambda: (np.arange(6).reshape(3, 2),), pipeline)


@BACKENDS
def test_too_large_an_array_raises_numpys_error(pipeline):
    assert_matches(lambda n: np.zeros(n), lambda: (2**61,), pipeline)
