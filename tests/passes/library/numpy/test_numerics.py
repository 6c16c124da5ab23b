"""What one row of a table cannot show about transforms, factorisations and random draws."""

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])

SHARED = np.random.default_rng(0)


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def test_a_transform_of_any_length_is_as_accurate_as_numpys(pipeline):
    def spectrum(x):
        return np.fft.fft(x)

    compiled = anfjit.jit(spectrum, pipeline=pipeline, strict=True)
    for n in [*range(2, 80), 31**2, 4096, 30030, 65537]:
        x = noise(n) + 1j * noise(n)[::-1]
        exact = np.fft.fft(x.astype(np.clongdouble))
        ours, theirs = (np.linalg.norm(y - exact) for y in (compiled(x), spectrum(x)))
        assert ours <= 2 * theirs + np.finfo(float).eps * np.linalg.norm(exact), n


def test_factorisations_serve_shapes_that_they_were_not_compiled_for(pipeline):
    def factors(a):
        return np.linalg.svd(a, False), np.linalg.qr(a), np.linalg.lstsq(a, a[:, :2] ** 2)

    compiled = anfjit.jit(factors, pipeline=pipeline, strict=True)
    for shape in [(5, 3), (4, 7), (3, 3), (0, 2), (12, 5)]:
        assert_same_outcome(factors, compiled, lambda shape=shape: (noise(*shape),), exact=False)


def test_eigenvectors_have_numpys_signs(pipeline):
    def decompose(a):
        return np.linalg.eig(a)

    assert_matches(decompose, lambda: (noise(200, 5, 5),), pipeline, exact=False)


def test_a_global_generator_advances_at_every_call(pipeline):
    def draw():
        return SHARED.normal()

    compiled = anfjit.jit(draw, pipeline=pipeline, strict=True)
    SHARED.bit_generator.state = np.random.default_rng(3).bit_generator.state
    drawn = [compiled(), SHARED.normal(), compiled()]
    assert drawn == np.random.default_rng(3).normal(size=3).tolist()


def test_one_generator_passed_twice_is_one_stream(pipeline):
    def alternate(first, second):
        return [(first.integers(10), second.random()) for _ in range(3)]

    assert_matches(alternate, lambda: (np.random.default_rng(1),) * 2, pipeline)


def test_each_pass_of_a_loop_seeds_its_own_generator(pipeline):
    def walk(rng):
        return rng.normal() + rng.random()

    def restart(count):
        generators = [np.random.default_rng(7) for _ in range(count)]
        return [walk(rng) for rng in generators + generators]

    assert_matches(restart, lambda: (3,), pipeline)


def test_a_generator_made_inside_cannot_be_returned_under_strict(pipeline):
    def make(seed):
        return np.random.default_rng(seed)

    with pytest.raises(anfjit.CompileError, match="random_generator"):
        anfjit.jit(make, pipeline=pipeline, strict=True)(1)
