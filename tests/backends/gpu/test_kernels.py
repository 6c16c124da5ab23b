"""Each kind of kernel gives CPython's answer, and really runs on the device."""

import numpy as np
import pytest

import anfjit
from anfjit import nn
from support.cases import load
from support.compare import assert_same_outcome
from support.devices import PIPELINE, assert_matches_on_device, counting
from support.sampling import all_in_ci

pytestmark = pytest.mark.usefixtures("device")


def floats(*shape, dtype=np.float64):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def integers(*shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(-99, 99, shape).astype(dtype)


def edges(dtype):
    info = np.iinfo(dtype)
    return np.array([info.min, info.min + 1, 0, 1, 2, 7, info.max - 1, info.max] * 3, dtype)


def stores_under_a_mask(x, y):
    x[y > 0] = np.sqrt(y[y > 0])
    return y[x > 0.5]


def adds_up_its_rows(x):
    total = 0.0
    for i in range(len(x)):
        steps, value = 0, x[i]
        while abs(value) < 50:
            steps, value = steps + 1, value * 1.5 + 0.1
        total += value / (steps + 1)
    return total


def scales_by_its_first_column(x):
    for i in range(x.shape[0]):
        first = x[i, 0]
        for j in range(x.shape[1]):
            x[i, j] /= first


def fills_a_triangle(x):
    out = np.zeros_like(x)
    for i in range(x.shape[0]):
        for j in range(i):
            out[i, j] = x[j, i] - x[i, j]
    return out


def scatters(x, rows, places):
    x[places] = rows
    np.add.at(x[:, 0], places, 0.1)


EXACT = {
    "scatters": (scatters, floats(99, 40), floats(50, 40), np.arange(50) * 7 % 99 - 20),
    "broadcasts": (lambda a, b: a * b + a / b - np.sqrt(b * b), floats(30, 1, 7), floats(9, 7)),
    "float32": (lambda a: np.sqrt(abs(a)) / (a * a + 0.1) + np.rint(a), floats(99, dtype="f")),
    "wraps": (
        lambda a, b: (a * b + a, a // b, a % b, a >> (b & 7)),
        edges("i1"),
        edges("i1")[::-1],
    ),
    "wraps_wide": (lambda a: (a * a - a, a // a[::-1], a**3, np.gcd(a, 12)), edges("i8")),
    "unsigned": (lambda a: (a // 7 - a[::-1], a.astype(float), ~a << 3), edges("u8")),
    "specials": (
        lambda a: (np.maximum(a, 0), a // 0.5, np.copysign(np.inf, a), a.astype("e")),
        np.array([np.nan, np.inf, -np.inf, -1.0, 1e-320, 1e300, 2.5, -7.25] * 3),
    ),
    "integer_sums": (lambda a: (a.sum(), a.sum(0), a.min(1), (a > 97).any()), integers(150, 140)),
    "argmax": (lambda a: (a.argmax(), a.argmin(1)), integers(70, 90)),
    "scans": (lambda a: (np.cumsum(a), np.maximum.accumulate(a)), integers(20_000)),
    "short_scans": (lambda a: (np.cumsum(a, 1), np.cumsum(a[0] * 3)), floats(20, 300)),
    "gathers": (lambda a, i: a[i] * 2, floats(99, 3), integers(500)),
    "masks": (stores_under_a_mask, floats(3000), floats(3001)[1:]),
    "while_and_a_sum": (adds_up_its_rows, floats(200)),
    "stores_to_what_it_has_read": (scales_by_its_first_column, floats(20, 70)),
    "triangle": (fills_a_triangle, floats(70, 70)),
}
CLOSE = {
    "functions": (lambda a: np.exp(a) * np.sin(a) + np.arctan2(a, 2) + abs(a) ** a, floats(99)),
    "complex": (lambda a: np.exp(a * 1j) / (a + 2j), floats(99)),
    "sums": (lambda a: (a.sum(), a.std(0), a.mean((0, 2))), floats(90, 20, 70) + 3),
    "products": (
        lambda a, b: (a @ b, b.T @ b, a[::2, :, ::-1] @ b),
        floats(3, 70, 33),
        floats(33, 65),
    ),
    "float32_products": (lambda a: a[0].T @ a, floats(2, 40, 40, dtype="f")),
    "matrix_by_vector": (lambda a, x: a.T @ (a @ x), floats(150, 90), floats(90)),
}


@pytest.mark.parametrize("name", all_in_ci(EXACT | CLOSE, 0.3))
def test_a_kernel_matches_cpython(name):
    function, *arrays = (EXACT | CLOSE)[name]
    counts = assert_matches_on_device(function, lambda: [x.copy() for x in arrays], name in EXACT)
    assert counts["launches"] and not counts["failures"]


@pytest.mark.parametrize("width", [300, 5000])
def test_a_softmax_is_one_kernel_with_the_same_bits_in_each_run(width):
    compiled, x = anfjit.jit(load("speed")["softmax"][0], PIPELINE), floats(20, width, dtype="f")
    with counting() as counts:
        assert_same_outcome(compiled.__wrapped__, compiled, lambda: (x,), exact=False)
    assert counts == {"launches": 1, "uploads": 1, "downloads": 1}
    assert compiled(x).tobytes() == compiled(x).tobytes()


def test_a_long_sum_loses_few_digits():
    x = np.full(3_000_000, 0.1, np.float32)
    exact = 3e6 * float(x[0])
    total = anfjit.jit(lambda x: x.sum(), PIPELINE, strict=True)(x)
    assert abs(float(total) - exact) <= 8 * np.spacing(total)


@pytest.mark.slow
def test_a_convolution_and_its_gradients_match_the_interpreters():
    nn.seed(0)
    layer, x = nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), floats(3, 4, 9, 11, dtype="f")
    gradient = anfjit.value_and_grad(lambda x: (layer(x) ** 2).sum(), weights=layer.parameters())
    with counting() as counts:
        both = (anfjit.jit(gradient, own, strict=True) for own in ("vm", PIPELINE))
        assert_same_outcome(*both, lambda: (x,), exact=False)
    assert counts["launches"] >= 3


def test_a_zero_cotangent_annihilates_a_nan_in_a_product():
    def first_row(w, x):
        return (x @ w)[0].sum()

    x = floats(40, 30)
    x[5, 5] = np.nan
    both = (anfjit.jit(anfjit.grad(first_row), own, strict=True) for own in ("vm", PIPELINE))
    assert_same_outcome(*both, lambda: (floats(30, 50), x), exact=False)
