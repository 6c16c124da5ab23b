"""Each elementwise primitive and reduction gives NumPy's values in both engines."""

import os
import zlib

import numpy as np
import pytest

import anfjit
from anfjit.ir import prim
from anfjit.ir.prim.elementwise import Elementwise
from support.compare import assert_matches

EXHAUSTIVE = os.environ.get("ANFJIT_TEST_EXHAUSTIVE") == "1"
LACKING = {"gcd", "lcm", "bitwise_count", "ldexp", "nextafter", "spacing"}
UFUNCS = {
    name: own.ufunc
    for name, own in prim.BY_NAME.items()
    if isinstance(own, Elementwise) and own.ufunc and own.ufunc.__name__ == name
}
FLOATS = [0.0, -0.0, 1e-9, -0.3, 0.5, 0.999, 1, -1, 2, -2.5, 3, 8, 25, -60, 1000, 1e30]
FLOATS += [np.inf, -np.inf, np.nan]
ROUNDED = {"float_power", "logaddexp", "logaddexp2"}


def samples(dtype, engine):
    if dtype == "f4" and engine == "openvino":  # it does not keep the sign of a zero
        return np.array([x for x in FLOATS if x], dtype)
    if dtype[0] in "f?":
        return np.array(FLOATS).astype(dtype)
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.max] if engine == "onnxruntime" or limits.bits == 8 else []
    return np.array([0, 1, 2, 3, 7, 11, *([-1, -2, -7] if limits.min else []), *edges], dtype)


def combinations():
    for engine, dtypes in (
        ("onnxruntime", ["f8", "f4", "i8", "i4", "i1", "u1", "u2", "u4", "?"]),
        ("openvino", ["f4", "i8", "i4", "i1", "u1", "?"]),
    ):
        for dtype in dtypes:
            for name, ufunc in UFUNCS.items():
                code = np.dtype(dtype).char
                has_loop = any(own.startswith(code * ufunc.nin + "-") for own in ufunc.types)
                is_drawn = zlib.crc32(f"{engine}{dtype}{name}".encode()) % 5 == 0 or dtype == "f8"
                if has_loop and name not in LACKING and (EXHAUSTIVE or is_drawn):
                    if (name, dtype[0] == "f") != ("reciprocal", False):
                        yield engine, dtype, name


@pytest.mark.parametrize(("engine", "dtype", "name"), list(combinations()))
def test_ufunc_matches_numpy(engine, dtype, name):
    ufunc, x = UFUNCS[name], samples(dtype, engine)
    given = [x] if ufunc.nin == 1 else [x[:, None], x]
    if dtype[0] == "i" and name == "power":
        given[1] = np.array([0, 1, 2, 5], dtype)
    elif engine == "openvino" and dtype[0] in "iu" and name in ("power", "left_shift"):
        given[1] = np.array([0, 1, 2], dtype)
    if engine == "openvino" and name == "power" and dtype[1:] == "1":
        given[0] = given[0][:4]
    function = (lambda a: ufunc(a)) if ufunc.nin == 1 else (lambda a, b: ufunc(a, b))
    compiled = anfjit.jit(function, engine)
    if (engine, dtype) == ("openvino", "f4") and name in ("fmod", "remainder", "floor_divide"):
        with pytest.raises(anfjit.CompileError, match="remainder of floats"):
            compiled(*given)
        return
    with np.errstate(all="ignore"):
        expected, actual = ufunc(*given), compiled(*given)
    assert actual.dtype == expected.dtype
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    if engine == "openvino" and name in ("sin", "cos", "tan"):
        expected, actual = (y[abs(x) != np.float32(1e30)] for y in (expected, actual))
    info = np.finfo(dtype)
    slack = 4 * info.eps if name in ROUNDED else info.tiny
    np.testing.assert_allclose(actual, expected, rtol=16 * info.eps, atol=slack)
    if engine == "onnxruntime" and name not in ("maximum", "minimum", "fmax", "fmin"):
        is_zero = (expected == 0) & (actual == 0)
        np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


def extremes(x):
    return (
        x.max(1),
        x.min(1),
        x.argmax(1),
        np.maximum.accumulate(x, 1),
        np.sort(x),
        x.argsort(1, "stable"),
    )


def totals(x):
    return x.sum(), x.sum(0), x.cumsum(1), (x > 0).all(0), (x > 0).any(), x @ x.T


def products(x):
    return x.prod(1), x.cumprod(0), np.bitwise_xor.reduce(x.astype(np.int64), 0)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_extremes_keep_nans_and_infinities(engine):
    rows = [[1, np.nan, 3, 2], [-np.inf] * 4, [np.inf] * 4, [np.nan, np.inf, 1, 1]]
    assert_matches(extremes, lambda: (np.array(rows, np.float32),), engine)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_totals_at_any_size(engine, dtype):
    compiled = anfjit.jit(totals, engine)
    for rows, columns in (3, 4), (2, 5), (0, 5), (4, 0), (1, 1):
        x = (np.arange(rows * columns).reshape(rows, columns) * 9 - 20).astype(dtype)
        for actual, expected in zip(compiled(x), totals(x), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_large_integers_are_added_and_multiplied_exactly():
    for function in (totals, products):
        assert_matches(function, lambda: (np.array([[2**53 + 1, 3], [2**62, -7]]),), "onnxruntime")


def test_long_float32_sum_is_as_accurate_as_numpys():
    x = np.full((300_000, 2), 0.1, np.float32)
    total = anfjit.jit(lambda x: x.sum(0), "onnxruntime")(x)
    np.testing.assert_allclose(total, 30_000, rtol=1e-6)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_ranks_are_found_among_ties(engine):
    def ranks(x, k):
        picked = np.partition(x, k)[:, k], np.sort(x, None), np.median(x, 0)
        return picked, np.argsort(x, 0, "stable"), np.argsort(x > 2, stable=True)

    x = np.random.default_rng(0).integers(0, 5, (6, 70)).astype(np.float32)
    for k in (5, 70):
        assert_matches(ranks, lambda: (x, k), engine)
