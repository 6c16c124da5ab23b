"""Selections under a mask: what is packed, and that nothing tells the difference."""

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome


def data(shape=(3000,), dtype=float, share=0.4):
    generator = np.random.default_rng(0)
    return (generator.random(shape) * 50).astype(dtype), generator.random(shape) < share


def summary(x, mask):
    kept = x[mask]
    return kept.mean(), kept.std(), kept.min(), (kept * 2).max(), len(kept)


def update(x, mask):
    moving = mask & (x > 5)
    x[moving] -= x[moving] // 3
    x[mask] = x[mask] * x[mask]


def refill(x, mask):
    x[mask] = x[mask][::-1]
    x[~mask] = x[mask][:1]
    return x[mask]


def step(x, mask):
    moving = mask & (x > 5)
    x[moving] -= np.exp(x[moving])


@pytest.mark.parametrize(("function", "packs"), [(summary, False), (step, False), (refill, True)])
def test_a_selection_that_is_reduced_or_stored_back_is_not_packed(function, packs):
    notes = str(anfjit.jit(function, strict=True).explain(*data()))
    assert ("packed" in notes) == packs


@pytest.mark.filterwarnings("ignore:Degrees of freedom", "ignore:Mean of empty")
@pytest.mark.parametrize("pipeline", ["vm", "native", "onnxruntime"])
@pytest.mark.parametrize("function", [summary, update, refill])
def test_selections_match_numpy_also_when_empty(function, pipeline):
    compiled = assert_matches(function, lambda: data((40, 70)), pipeline, exact=False)
    for arguments in (lambda: data((40, 70), share=0), lambda: data((40, 70), share=1)):
        assert_same_outcome(function, compiled, arguments, exact=False)


@pytest.mark.parametrize("dtype", ["f2", ">i4", "c16", "?"])
def test_any_storage_can_be_selected_and_stored(dtype):
    def both(x, mask):
        x[mask] = x[mask] * x[mask]
        return x[~mask], x[mask].sum()

    assert_matches(both, lambda: data((1100,), dtype, 0.003), exact=False)


def test_a_mask_of_another_shape_and_too_few_values_are_refused():
    def store(x, mask, count):
        x[mask] = np.ones(count)

    compiled = assert_matches(store, lambda: (*data(), 2))
    assert_same_outcome(store, compiled, lambda: (data()[0], data((2999,))[1], 1))


def loss(x, mask):
    y = x * 1.0
    y[mask] = y[mask] ** 2
    y[~mask] = x[:1] * 3
    return y.sum() + x[mask].mean()


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_derivatives_pass_through_masks(pipeline):
    x, mask = data((50,))
    expected = np.where(mask, 2 * x + 1 / mask.sum(), 0)
    expected[0] += 3 * (~mask).sum()
    found = anfjit.jit(anfjit.grad(loss), pipeline=pipeline, strict=True)(x, mask)
    np.testing.assert_allclose(found, expected)

    def slope(x, mask):
        return anfjit.jvp(lambda own: loss(own, mask), (x,), (np.ones_like(x),))[1]

    found = anfjit.jit(slope, pipeline=pipeline, strict=True)(x, mask)
    np.testing.assert_allclose(found, expected.sum())
