"""Calls that take another way at a large size than at those of the tables."""

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome
from support.derivatives import assert_gradient

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def searches(m):
    return m.any(), (~m).all(), m.argmax(), (~m).argmin(), (m * 1.5).argmax(), (m * 2.5 > 1).any()


def test_a_search_finds_the_first_element_wherever_it_is():
    compiled = anfjit.jit(searches, strict=True)
    for length in (5_000_001, 70, 1, 0):
        places = [0, 69, 2047, 2048, 32768, 262143, 262144, 1_000_000, 4_194_304, 5_000_000]
        for first in (*(place for place in places if place < length), length):
            m = np.zeros(length, bool)
            m[first::300_001] = True
            assert_same_outcome(searches, compiled, lambda: (m,))


def test_a_count_passes_what_a_narrow_lane_holds():
    def counts(m, x):
        return np.count_nonzero(m), (~m).sum(), (x.T > 0).mean(), np.flatnonzero(m)[-1:]

    compiled = anfjit.jit(counts, strict=True)
    for rows in (700, 9, 0):
        m = np.arange(rows * 1001).reshape(rows, 1001) % 70_001 > 0
        assert_same_outcome(counts, compiled, lambda: (m, m.astype(np.float32)))


@pytest.mark.parametrize("pipeline", ["native", "onnxruntime", "openvino"])
def test_each_row_is_searched_alone(pipeline):
    def by_rows(x):
        m = x > 0
        found = m.any(1), (~m).all(1), m.argmax(1, keepdims=True), x.argmax(1), m.T.argmax(0)
        return found, m[:, 1:].any(), m[:, :-1:2].any(), np.count_nonzero(m, 1), np.packbits(m, 1)

    x = np.zeros((5, 4099), np.float32)
    x[1, 0], x[2, -1], x[3, 2048:], x[4, 700::9] = 1, 1, 1, np.nan
    assert_matches(by_rows, lambda: (x,), pipeline)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "u8"])
def test_integers_are_divided_by_any_one_number(dtype):
    def divide(x, d):
        return x // d, x % d

    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    powers = [sign * (1 << k) + step for k in range(65) for step in (-1, 0, 1) for sign in (1, -1)]
    edges = np.array([x for x in powers if info.min <= x <= info.max], dtype)
    drawn = rng.integers(info.min, info.max, 200, dtype) >> rng.integers(0, info.bits, 200, dtype)
    x, compiled = np.append(edges, drawn), anfjit.jit(divide, strict=True)
    for d in x:
        assert all(map(np.array_equal, compiled(x, d), divide(x, d))), d


@pytest.mark.parametrize("dtype", ["i1", "i8", "u8", "f4"])
def test_membership_holds_for_near_and_far_values(dtype):
    def members(x, known):
        return np.isin(x, known), np.isin(x, known, invert=True)

    compiled, rng = anfjit.jit(members, strict=True), np.random.default_rng(0)
    near, far = rng.integers(-20, 20, 300), rng.integers(-(2**63), 2**63, 300)
    x = np.concatenate((near, far, near + (2**63 - 30))).astype(dtype)
    for known in (x[:15], x[290:305], x[-15:], np.abs(x[:15])):
        assert_same_outcome(members, compiled, lambda: (x, known))


def test_interpolation_is_the_same_for_points_in_any_order():
    rng = np.random.default_rng(0)
    knots, values = np.sort(rng.integers(0, 60, 40)) / 2, rng.random(40)
    values[[5, 6, 20]] = np.inf, np.inf, np.nan
    points = np.append(np.arange(-40, 5000) / 160, np.nan)
    compiled = anfjit.jit(lambda x, xp, fp: np.interp(x, xp, fp), strict=True)
    for given in ((points, knots), (rng.permutation(points), knots), (points, knots[::-1].copy())):
        assert_same_outcome(np.interp, compiled, lambda: (*given, values), ulps=1)


def test_any_byte_that_is_not_zero_is_packed_as_a_one():
    def packed(x):
        return np.packbits(x), np.packbits(x[1:-7], bitorder="little"), np.packbits(x[3:])

    assert_matches(packed, lambda: (np.arange(1024, dtype=np.int64).astype(np.int8) * 5 // 9 * 32,))


def matrix(dtype, *shape):
    parts = np.random.default_rng(0).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.usefixtures("threads")
def test_a_matrix_times_its_transpose_is_symmetric(dtype):
    compiled = anfjit.jit(lambda a: (a.T @ a, a @ a.T, a[::2, ::-1].T @ a[::2, ::-1]), strict=True)
    a = matrix(dtype, 411, 203)
    expected = a.T @ a, a @ a.T, a[::2, ::-1].T @ a[::2, ::-1]
    for found, wanted in zip(compiled(a), expected, strict=True):
        assert np.array_equal(found, found.T)
        np.testing.assert_allclose(found, wanted, atol=3000 * np.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.usefixtures("threads")
def test_large_factors_are_numpys(dtype):
    def by_lu(a):
        return np.linalg.inv(a), np.linalg.solve(a, a[0]), *np.linalg.slogdet(a)

    def by_cholesky(a):
        return np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True)

    a = matrix(dtype, 389, 389)
    for function, given in ((by_lu, a), (by_cholesky, a @ a.conj().T + np.eye(len(a)))):
        compiled = anfjit.jit(function, strict=True)
        for found, wanted in zip(compiled(given), function(given), strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-9, rtol=0)
        given[:, 300] = given[300] = 0
        with pytest.raises(np.linalg.LinAlgError):
            compiled(given)


@pytest.mark.skipif(not hasattr(np, "unstack"), reason="it came with NumPy 2.1")
def test_many_rows_are_unstacked_into_a_tuple():
    assert_matches(lambda x: np.unstack(x), lambda: (np.eye(300, 2),))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_long_kernel_reaches_the_ends_of_a_convolution(mode):
    def slide(a, v):
        return np.convolve(a, v, mode), np.correlate(a, v, mode)

    compiled, rng = anfjit.jit(slide, strict=True), np.random.default_rng(0)
    for lengths in ((100, 27), (8, 8), (16, 17), (9, 50), (30, 7)):
        given = [rng.integers(-9, 9, length) for length in lengths]
        assert_same_outcome(slide, compiled, lambda: given)


def test_runs_of_any_length_are_repeated():
    def repeated(x, counts, k):
        return np.repeat(x, counts), np.repeat(x, k)

    compiled, counts = anfjit.jit(repeated, strict=True), np.array([0, 7, 8, 9, 0, 30, 1, 0])
    for k in (0, 1, 7, 8):
        assert_same_outcome(repeated, compiled, lambda: (np.arange(8.0), counts, k))


@pytest.mark.usefixtures("threads")
def test_large_eigenvalues_are_numpys():
    compiled, a = anfjit.jit(lambda a: np.linalg.eigvalsh(a), strict=True), matrix("f8", 353, 353)
    for given in (a, a * 1e-200, a * 1e200, np.diag(a[0]), np.ones_like(a), a * 0):
        wanted = np.linalg.eigvalsh(given)
        np.testing.assert_allclose(compiled(given), wanted, rtol=0, atol=1e-13 * abs(wanted).max())
    a[200, 3] = np.nan
    assert_same_outcome(np.linalg.eigvalsh, compiled, lambda: (a,))


def test_a_long_convolution_has_a_gradient_and_an_onnx_form():
    def smoothed(a, v):
        return np.sin(np.convolve(a, v, "same")).sum()

    a, v = matrix("f8", 40), matrix("f8", 19)
    assert_gradient(smoothed, (a, v), "native")
    assert_gradient(lambda v, a: smoothed(a, v), (v, a), "vm")
    assert_matches(smoothed, lambda: (a, v), "onnxruntime", exact=False)


@pytest.mark.parametrize("pipeline", ["native", "onnxruntime"])
def test_every_byte_is_unpacked(pipeline):
    def unpacked(x):
        return np.unpackbits(x), np.unpackbits(x, 1, -11, "little"), np.unpackbits(x, 0, 30)

    assert_matches(unpacked, lambda: (np.arange(600).astype(np.uint8).reshape(3, 200),), pipeline)
