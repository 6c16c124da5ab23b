"""A shape that keeps general code busy gets code of its own. The clock here is a counter."""

import itertools

import numpy as np
import pytest

import anfjit
from anfjit.pipeline.dispatch import hot_shapes
from support.compare import assert_same_outcome

SCALE = 2.0


def set_call_time(monkeypatch, seconds):
    monkeypatch.setattr(hot_shapes, "now", itertools.count(0, int(seconds * 1e9)).__next__)


def hot_signatures(jitted):
    return [phase.resource.signature for _, phase in jitted._executor._hot]


def generalised(function, make_args, **options):
    jitted = anfjit.jit(function, **options)
    for size in (2, 3, 4):
        jitted(*make_args(size))
    return jitted


def row_sums(pair, position=0):
    table, weights = pair
    return (table * weights).sum(axis=1) * SCALE + weights[position]


def rows(size):
    return ((np.arange(5.0 * size).reshape(5, size), np.arange(1.0, size + 1)),)


def test_a_hot_shape_gets_its_own_code_and_other_shapes_keep_theirs(monkeypatch):
    set_call_time(monkeypatch, 1000)
    jitted = generalised(row_sums, rows, strict=True)
    for size in (7, 7):
        assert_same_outcome(row_sums, jitted, lambda size=size: rows(size))
    assert hot_signatures(jitted) == ["(f64[5,7], f64[7]), int"]
    with monkeypatch.context() as patch:
        patch.setattr(hot_shapes, "now", None)  # a sample would fail
        assert_same_outcome(row_sums, jitted, lambda: rows(7))
    assert_same_outcome(row_sums, jitted, lambda: rows(8))
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert_same_outcome(row_sums, jitted, lambda: rows(7))


def test_shapes_that_keep_changing_compile_nothing(monkeypatch):
    set_call_time(monkeypatch, 0.002)
    jitted = generalised(row_sums, rows, strict=True)
    for size in list(range(5, 25)) * 1000:
        jitted(*rows(size))
    assert not hot_signatures(jitted)


def test_the_versions_are_bounded_and_the_first_shape_needs_no_new_one(monkeypatch):
    set_call_time(monkeypatch, 1000)
    jitted = generalised(row_sums, rows, strict=True)
    jitted._executor.max_hot_shapes = 1
    for size in [2] * 3 + [6] * 3 + [7] * 3:
        assert_same_outcome(row_sums, jitted, lambda size=size: rows(size))
    assert hot_signatures(jitted) == ["(f64[5,6], f64[6]), int"]


def test_a_sampled_call_raises_and_is_redone_like_any_other(monkeypatch):
    def power(x, position, n):
        return x[position], n**n

    set_call_time(monkeypatch, 0.002)
    jitted = generalised(power, lambda size: (np.ones(size), 0, 2))
    assert_same_outcome(power, jitted, lambda: (np.ones(5), 5, 2))
    with pytest.warns(anfjit.FallbackWarning):
        assert jitted(np.ones(5), 0, 30) == (1.0, 30**30)


def test_a_gradient_called_with_keywords_gets_hot_shapes(monkeypatch):
    def loss(x, scale):
        return (x * x).sum() * scale

    set_call_time(monkeypatch, 1000)
    gradient = anfjit.grad(loss)
    for size in (2, 3, 4, 5, 5, 5):
        x = np.arange(float(size))
        assert (gradient(x, scale=3.0) == 6 * x).all()
    assert len(hot_signatures(gradient._jitted(1, "scale"))) == 1


def test_a_shape_in_the_disk_cache_is_taken_sooner(monkeypatch, tmp_path):
    monkeypatch.setenv("ANFJIT_CACHE_DIR", str(tmp_path))
    set_call_time(monkeypatch, 0.006)
    anfjit.jit(row_sums)(*rows(7))
    jitted = generalised(row_sums, rows)
    for size in (6, 6, 7, 7):
        assert_same_outcome(row_sums, jitted, lambda size=size: rows(size))
    assert hot_signatures(jitted) == ["(f64[5,7], f64[7]), int"]
    assert not jitted._executor._hot[0][1].resource.timings
