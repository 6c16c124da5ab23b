"""Convolutions and matrix products, against sums that are written out."""

import itertools

import numpy as np
import pytest

import anfjit
from anfjit.passes.library.nn.convolution import convolve
from support.compare import assert_matches

PIPELINES = ["vm", "native"]
# The shapes of the image and of the kernel; then strides, pads, dilations and groups.
CASES = {
    "plain": ((2, 3, 6, 7), (19, 3, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 1),
    "strided": ((3, 40, 9, 8), (5, 40, 3, 4), (2, 3), ((0, 2), (1, 0)), (1, 1), 1),
    "dilated": ((2, 4, 13), (6, 2, 3), (4,), ((3, 1),), (2,), 2),
    "depthwise": ((2, 9, 7, 7), (9, 1, 3, 3), (2, 1), ((1, 1), (0, 0)), (1, 2), 9),
    "volume": ((1, 2, 4, 5, 3), (3, 2, 1, 2, 3), (2, 1, 1), ((0, 0),) * 3, (1, 1, 1), 1),
}


def by_definition(x, w, strides, pads, dilations, groups):
    x = np.pad(x, ((0, 0), (0, 0), *pads))
    spans = zip(x.shape[2:], w.shape[2:], strides, dilations)
    extents = [(n - (k - 1) * d - 1) // s + 1 for n, k, s, d in spans]
    y = np.zeros((len(x), len(w), *extents))
    for output, tap in itertools.product(range(len(w)), np.ndindex(w.shape[2:])):
        first = output // (len(w) // groups) * w.shape[1]
        key = [
            slice(k * d, k * d + n * s, s) for k, d, n, s in zip(tap, dilations, extents, strides)
        ]
        seen = x[:, first : first + w.shape[1], *key]
        y[:, output] += np.einsum("nc...,c->n...", seen, w[output, :, *tap])
    return y


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("name", CASES)
def test_a_convolution_and_its_gradients_follow_the_definition(name, pipeline):
    image, kernel, *options = CASES[name]
    options, rng = tuple(options), np.random.default_rng(0)
    x, dx, w, dw = (rng.normal(size=shape) for shape in (image, image, kernel, kernel))
    expected = by_definition(x, w, *options)
    weights = rng.normal(size=expected.shape)

    def loss(x, w):
        y = convolve(x, w, *options)
        return np.sum(y * weights), y

    compiled = anfjit.jit(anfjit.grad(loss, (0, 1), has_aux=True), pipeline, strict=True)
    (by_x, by_w), y = compiled(x, w)
    np.testing.assert_allclose(y, expected, atol=1e-11)
    np.testing.assert_allclose(convolve(x, w, *options), expected, atol=1e-11)
    assert np.sum(by_x * dx) == pytest.approx(np.sum(by_definition(dx, w, *options) * weights))
    assert np.sum(by_w * dw) == pytest.approx(np.sum(by_definition(x, dw, *options) * weights))


@pytest.mark.parametrize("groups", [1, 2])
def test_pixels_of_many_channels_are_spaced_apart_in_the_padded_copy(groups):
    options, rng = ((1, 1), ((1, 2), (0, 1)), (1, 1), groups), np.random.default_rng(0)
    x = rng.normal(size=(2, 4, 5, 64 * groups)).transpose(0, 3, 1, 2)
    w = rng.normal(size=(6, 64, 3, 3))
    compiled = anfjit.jit(lambda x, w: convolve(x, w, *options), strict=True)
    np.testing.assert_allclose(compiled(x, w), by_definition(x, w, *options), atol=1e-11)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_one_compilation_serves_images_of_any_size_and_second_derivatives(pipeline):
    options, rng = ((2,), ((1, 2),), (1,), 1), np.random.default_rng(1)
    w = rng.normal(size=(3, 2, 3))

    def energy(w, x):
        return np.sum(convolve(x, w, *options) ** 2) / 2

    def along(x, w, direction):
        return np.sum(anfjit.grad(energy)(w, x) * direction)

    compiled = anfjit.jit(anfjit.grad(along), pipeline, strict=True)
    for batch, length in ((2, 8), (3, 5), (4, 2), (0, 9)):
        x, dx = rng.normal(size=(2, batch, 2, length))
        direction = rng.normal(size=w.shape)
        expected = sum(
            np.sum(by_definition(x, a, *options) * by_definition(dx, b, *options))
            for a, b in ((w, direction), (direction, w))
        )
        assert np.sum(compiled(x, w, direction) * dx) == pytest.approx(expected)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_wrong_number_of_channels_is_named(pipeline):
    compiled = anfjit.jit(lambda x, w: convolve(x, w, (1,), ((0, 0),), (1,), 1), pipeline, True)
    with pytest.raises(ValueError, match="needs 3 channels, but got 2"):
        compiled(np.ones((1, 2, 5)), np.ones((4, 3, 2)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_every_remainder_and_layout_match_numpy(dtype):
    def products(a, b):
        return a @ b, a[::-1, ::2] @ b[::2, ::-1], b.T @ a.T, np.asfortranarray(a) @ b.T.copy().T

    compiled, rng = anfjit.jit(products, strict=True), np.random.default_rng(2)
    sizes = [
        *rng.integers(2, 40, (60, 3)),
        (500, 300, 70),
        (131, 601, 99),
        (7, 900, 33),
        (220, 230, 240),
        (5, 0, 9),
    ]
    for m, k, n in sizes:
        a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in ((m, k), (k, n)))
        for found, expected in zip(compiled(a, b), products(a, b)):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_zero_cotangent_annihilates_a_nan_in_products_of_any_size(pipeline):
    def loss(w, x, weights):
        return np.sum((x @ w) * weights)

    compiled, rng = anfjit.jit(anfjit.grad(loss), pipeline, strict=True), np.random.default_rng(3)
    for m, k, n in ((300, 21, 37), (40, 9, 2), (220, 220, 220)):
        x, weights = (rng.integers(-9, 9, shape).astype(float) for shape in ((m, k), (m, n)))
        weights[5], weights[6] = 0, 1
        expected = x.T @ weights
        x[5, 3], x[5, 4], x[6, 7], expected[7] = np.nan, np.inf, np.nan, np.nan
        np.testing.assert_array_equal(compiled(np.ones((k, n)), x, weights), expected)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_stack_times_a_matrix_matches_numpy(pipeline):
    def arguments():
        return np.arange(3000.0).reshape(5, 20, 30), np.arange(900.0).reshape(30, 30)

    assert_matches(lambda a, b: (a @ b, a.transpose(1, 0, 2) @ b, a @ b[0]), arguments, pipeline)
