"""Matrix products and solves agree with NumPy for every layout."""

import ctypes
import itertools
import os
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from anfjit.backends.native import runtime
from anfjit.backends.native.engine import runtime_address
from anfjit.backends.native.runtime import settings
from anfjit.ir.abi import layout, libraries, system

I64 = ctypes.c_int64
DTYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}


def call(name, *arguments):
    prototype = ctypes.CFUNCTYPE(I64, *[I64] * len(arguments))
    return prototype(runtime_address(f"anfjit_{name}"))(*arguments)


def small_integers(rng, shape, letter):
    """Return values whose products and sums are exact in any order."""
    real, imaginary = rng.integers(-4, 5, (2, *shape))
    return (real + 1j * imaginary if letter in "cz" else real).astype(DTYPES[letter])


def layouts(matrix):
    yield matrix
    yield np.asfortranarray(matrix)
    yield np.hstack([matrix, matrix])[:, : matrix.shape[1]]
    yield np.repeat(matrix, 2, axis=1)[:, ::2]
    yield matrix[::-1]
    yield np.asfortranarray(matrix)[::-1, ::-1]
    yield np.broadcast_to(matrix[:1], matrix.shape)
    yield np.broadcast_to(matrix[:, :1], matrix.shape)
    yield np.frombuffer(b"\0" + matrix.tobytes(), matrix.dtype, offset=1).reshape(matrix.shape)


def gemm(letter, a, b):
    (m, k), n = a.shape, b.shape[1]
    c = np.full((m, n), np.nan, a.dtype)
    operands = (a.ctypes.data, *a.strides, b.ctypes.data, *b.strides, c.ctypes.data)
    assert call(f"gemm_{letter}", m, n, k, *operands) == layout.OK
    return c


@pytest.fixture(autouse=True)
def six_threads_and_no_leaks():
    threads, live = runtime.get_num_threads(), runtime.live_allocations()
    runtime.set_num_threads(6)
    yield
    runtime.set_num_threads(threads)
    assert runtime.live_allocations() <= live


@pytest.mark.parametrize("letter", DTYPES)
def test_products_of_every_small_shape_and_layout(letter):
    rng = np.random.default_rng(0)
    for m, n, k in itertools.product((0, 1, 5), (0, 1, 3), (0, 1, 4)):
        left, right = small_integers(rng, (m, k), letter), small_integers(rng, (k, n), letter)
        for a, b in itertools.product(layouts(left), layouts(right)):
            assert np.array_equal(gemm(letter, a, b), a @ b), (m, n, k, a.strides, b.strides)


@pytest.mark.parametrize("letter", DTYPES)
@pytest.mark.parametrize("shape", [(131, 97, 150), (1, 700, 300), (700, 1, 300), (9, 9, 20_000)])
def test_products_that_are_split_over_threads(letter, shape):
    rng, (m, n, k) = np.random.default_rng(1), shape
    left, right = small_integers(rng, (m, k), letter), small_integers(rng, (k, n), letter)
    for a, b in itertools.product([left, np.asfortranarray(left)], [right, right.T.copy().T]):
        np.testing.assert_array_equal(gemm(letter, a, b), left @ right)


def test_a_product_inside_a_parallel_loop():
    a = small_integers(np.random.default_rng(2), (128, 128), "d")
    results = []
    body = ctypes.CFUNCTYPE(I64, I64, I64, I64)(lambda *_: results.append(gemm("d", a, a)) or 0)
    call("parallel_for", ctypes.cast(body, ctypes.c_void_p).value, 0, 4, 1)
    np.testing.assert_array_equal(results, [a @ a] * 4)


@pytest.mark.parametrize(("m", "k"), [(1, 2**31), (2**31 - 1, 2**31 - 1)])
def test_a_product_too_large_for_blas_or_memory_is_refused(m, k):
    one = np.ones(1)
    data = one.ctypes.data
    assert call("gemm_d", m, 1, k, data, 0, 0, data, 8, 8, data) == layout.OUT_OF_MEMORY


@pytest.mark.parametrize("letter", DTYPES)
@pytest.mark.parametrize(("n", "nrhs"), [(0, 2), (1, 1), (7, 0), (40, 3)])
def test_solves(letter, n, nrhs):
    rng = np.random.default_rng(3)
    a = small_integers(rng, (n, n), letter) + 60 * np.eye(n, dtype=DTYPES[letter])[::-1]
    expected = small_integers(rng, (n, nrhs), letter)
    b, a = np.asfortranarray(a @ expected), np.asfortranarray(a)
    assert call(f"gesv_{letter}", n, nrhs, a.ctypes.data, b.ctypes.data) == layout.OK
    np.testing.assert_allclose(b, expected, atol=200 * np.finfo(b.dtype).eps)


def test_a_singular_matrix_is_reported():
    a, b = np.ones((3, 3)), np.ones(3)
    assert call("gesv_d", 3, 1, a.ctypes.data, b.ctypes.data) == layout.SINGULAR


def test_openblas_is_private_and_single_threaded():
    assert libraries.openblas().scipy_openblas_get_num_threads() == 1
    assert system.c_routine("scipy_cblas_dgemm") is None
    getenv = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(system.c_routine("getenv"))
    variable = "OPENBLAS_NUM_THREADS"
    assert (getenv(variable.encode()) or b"").decode() == os.getenv(variable, "")


def solve(a):
    factors, b = np.asfortranarray(a), np.asfortranarray(a @ a)
    assert call("gesv_d", len(a), len(a), factors.ctypes.data, b.ctypes.data) == layout.OK
    return b


@pytest.mark.parametrize(
    ("compute", "expected"),
    [(lambda a: gemm("d", a, a.copy()), 4), (lambda a: gemm("d", a, a.T), 4), (solve, 2)],
    ids=["product", "gram", "solve"],
)
def test_a_large_pool_waits_while_openblas_has_all_the_callers_it_can_take(compute, expected):
    a, callers = 2 * np.eye(3), I64.from_address(settings.ADDRESS + settings.BLAS_CALLERS)
    compute(a)  # builds the code
    runtime.set_num_threads(libraries.openblas_threads() + 1)
    with ThreadPoolExecutor(1) as pool:
        callers.value = libraries.openblas_threads()
        has_waited = not wait([future := pool.submit(compute, a)], 0.05).done
        callers.value = 0
    assert has_waited and callers.value == 0
    np.testing.assert_array_equal(future.result(), expected * np.eye(3))
