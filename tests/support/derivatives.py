"""Checks derivatives against finite differences of the plain function in CPython."""

import copy

import numpy as np

import anfjit

STEP = 1e-4


def slope(function, step=STEP):
    """Of a function of one number, at 0, to fourth order."""
    at = [np.asarray(function(k * step)) for k in (-2, -1, 1, 2)]
    return (8 * (at[2] - at[1]) - (at[3] - at[0])) / (12 * step)


def moved(x, direction, distance):
    """Keeps the layout of an array, and the type of a number."""
    if not isinstance(x, np.ndarray):
        return type(x)(x + distance * direction)
    result = x.copy(order="K")
    result += distance * direction
    return result


def direction_like(x, seed):
    rng = np.random.default_rng(seed)
    direction = rng.uniform(-1, 1, np.shape(x))
    if np.iscomplexobj(x):
        direction = direction + 1j * rng.uniform(-1, 1, np.shape(x))
    return direction if isinstance(x, np.ndarray) else direction.item()


def numerical_gradient(fn, x, *rest):
    gradient = np.zeros(np.shape(x), np.result_type(x, float))
    for index in np.ndindex(gradient.shape):
        for unit in (1, 1j)[: 1 + np.iscomplexobj(x)]:
            direction = np.zeros_like(gradient)
            direction[index] = unit
            along = slope(lambda h: fn(moved(x, direction[()], h), *copy.deepcopy(rest)))
            gradient[index] += unit * along
    return gradient


def assert_close(actual, expected, tolerance=1e-6):
    scale = max(np.max(np.abs(expected), initial=0), 1e-2)
    assert np.shape(actual) == np.shape(expected)
    assert np.all(np.isfinite(expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_gradient(fn, args, pipeline, **options):
    """Reverse mode by the first argument: the value, and every element of the gradient."""
    compiled = anfjit.jit(anfjit.value_and_grad(fn, **options), pipeline=pipeline, strict=True)
    value, gradient = compiled(*copy.deepcopy(args))
    assert_close(value, fn(*copy.deepcopy(args)), 1e-10)
    assert type(gradient) is type(args[0])
    assert np.result_type(gradient) == np.result_type(args[0])
    assert_close(gradient, numerical_gradient(fn, *args))


def assert_second_order(fn, args, pipeline, modes=("forward", "reverse")):
    """Forward mode, and each mode over reverse mode, along random directions."""
    x, *rest = args
    u, v = direction_like(x, 1), direction_like(x, 2)

    def along_u(x, u, rest):
        return np.sum(np.real(anfjit.grad(fn)(x, *rest) * np.conjugate(u)))

    def forward(x, u, v, rest, spare):  # `fn` may change its arguments
        first = anfjit.jvp(lambda x: fn(x, *spare), (x,), (u,))[1]
        return first, anfjit.jvp(lambda x: along_u(x, u, rest), (x,), (v,))[1]

    def reverse(x, u, v, rest, spare):
        first, gradient = anfjit.value_and_grad(along_u)(x, u, rest)
        return first, np.sum(np.real(gradient * np.conjugate(v)))

    def slope_at(point):
        return slope(lambda h: fn(moved(point, u, h), *copy.deepcopy(rest)), 5 * STEP)

    expected = slope_at(x), slope(lambda h: slope_at(moved(x, v, h)), 5 * STEP)
    for mode in modes:
        function = {"forward": forward, "reverse": reverse}[mode]
        compiled = anfjit.jit(function, pipeline=pipeline, strict=True)
        copies = (tuple(copy.deepcopy(rest)) for _ in range(2))
        first, second = compiled(copy.deepcopy(x), u, v, *copies)
        assert_close(first, expected[0])
        scale = max(1, abs(fn(*copy.deepcopy(args))), abs(expected[1]))
        assert abs(second - expected[1]) < 1e-5 * scale, (mode, second, expected[1])
