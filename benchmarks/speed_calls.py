"""Single NumPy calls at sizes that people use. Under `jit`, none may be slower than without."""

import numpy as np
from registry import case, ints, rand, scalable


def spd(n):
    a = rand(n, n)
    return a @ a.T + n * np.eye(n)


def cplx(*shape):
    return rand(*shape) + 1j * rand(*shape, seed=1)


def pair(*shape, dtype=np.float64):
    return rand(*shape, dtype=dtype), rand(*shape, dtype=dtype, seed=1)


def octets(n):
    return np.random.default_rng(0).integers(0, 256, n, np.uint8)


def coins(n):
    return octets(n) > 113


N = 1_000_000


@case(scalable(lambda n: (rand(n),), N))
def sort_floats(x):
    return np.sort(x)


@case(scalable(lambda *shape: (rand(*shape, dtype=np.float32),), 2000, 500))
def sort_rows(x):
    return np.sort(x, axis=1)


@case(scalable(lambda n: (rand(n),), N // 4))
def argsort_floats(x):
    return np.argsort(x)


@case(scalable(lambda n: (ints(200, n).astype(np.uint8),), N))
def argsort_bytes_stably(x):
    return np.argsort(x, kind="stable")


@case(scalable(lambda n: (rand(n),), N))
def ten_smallest(x):
    return np.sort(np.argpartition(x, 10)[:10])


@case(scalable(lambda n: (rand(n),), N))
def median_of_all(x):
    return np.median(x)


@case(scalable(lambda n: (rand(n),), N))
def quartiles(x):
    return np.percentile(x, [25, 50, 75])


@case(scalable(lambda n: (ints(1000, n),), N))
def unique_values(x):
    return np.unique(x)


@case(scalable(lambda n: (ints(10**5, n), ints(10**5, 5000, seed=1)), N))
def membership(x, y):
    return np.isin(x, y)


@case(scalable(lambda n: (np.sort(rand(10**5)), rand(n, seed=1)), N // 4))
def search_sorted(x, y):
    return np.searchsorted(x, y)


@case(scalable(lambda n: (np.linspace(0, 1, n), np.sort(rand(5000))), N))
def interpolate(x, y):
    return np.interp(x, y, y * y)


@case(scalable(lambda n: (rand(n),), N))
def histogram(x):
    return np.histogram(x, bins=100)[0]


@case(scalable(lambda n: pair(n, n), 100, power=3))
def einsum_chain(a, b):
    return np.einsum("ij,jk,kl,lm->im", a, b, a, b, optimize=True)


@case(scalable(lambda n: pair(8, 8, n, 64, dtype=np.float32), 128, power=2))
def einsum_scores(q, k):
    return np.einsum("bhqd,bhkd->bhqk", q, k, optimize=True)


@case(scalable(lambda n: pair(n, n), 1500, power=3))
def large_product(a, b):
    return a @ b


@case(scalable(lambda *shape: (rand(*shape),), 4000, 500, power=3))
def gram_matrix(a):
    return a.T @ a


@case(scalable(lambda n: (ints(9, n, n), ints(9, n, n, seed=1)), 300, power=3))
def integer_product(a, b):
    return a @ b


@case(scalable(lambda n: (rand(n, n), rand(n)), 3000, power=2))
def matrix_times_vector(a, x):
    return a @ x


@case(scalable(lambda n: pair(n, 16, 16), 2000))
def stacked_products(a, b):
    return a @ b


@case(scalable(lambda n: (spd(n), rand(n)), 1000, power=3))
def solve_large(a, b):
    return np.linalg.solve(a, b)


@case(scalable(lambda n: (spd(n),), 1200, power=3))
def cholesky_large(a):
    return np.linalg.cholesky(a)


@case(scalable(lambda n: (spd(n),), 600, power=3))
def eigenvalues_large(a):
    return np.linalg.eigvalsh(a)


@case(scalable(lambda n, m: (rand(n, m), rand(n)), 3000, 200, power=3))
def least_squares(a, b):
    return np.linalg.lstsq(a, b)[0]


@case(scalable(lambda n: (cplx(n * 1024),), 512))
def fft_long(x):
    return np.fft.fft(x)


@case(scalable(lambda n: (rand(n), rand(301)), 200_000))
def convolve_long(x, k):
    return np.convolve(x, k, mode="same")


@case(scalable(lambda *shape: (rand(*shape),), 2048, 2048))
def transpose_copy(x):
    return x.T.copy()


@case(scalable(lambda n, m: (ints(256, n, m, 3).astype(np.uint8),), 1080, 1920))
def channels_first(x):
    return np.ascontiguousarray(x.transpose(2, 0, 1))


@case(scalable(lambda n: (rand(n),), 4 * N))
def plain_copy(x):
    return x.copy()


@case(scalable(lambda n: (rand(n), ints(8, n)), N // 4))
def repeat_by_counts(x, k):
    return np.repeat(x, k)


@case(scalable(lambda n, m: (rand(n, 64), ints(n, m)), 50_000, 30_000, power=1))
def take_rows(x, i):
    return x[i]


@case(scalable(lambda n: (rand(n),), 2 * N))
def select_by_mask(x):
    return x[x > 0.5]


@case(scalable(lambda n: (rand(n) > 0.999,), 8 * N))
def rare_positions(m):
    return np.nonzero(m)[0]


@case(scalable(lambda n: (coins(n),), 16 * N))
def any_found_early(m):
    return m.any()


@case(scalable(lambda n: (rand(n, dtype=np.float32),), 4 * N))
def position_of_largest(x):
    return np.argmax(x)


@case(scalable(lambda n: (octets(n),), 16 * N))
def largest_byte(x):
    return x.max()


@case(scalable(lambda n: (rand(n),), 2 * N))
def running_sum(x):
    return np.cumsum(x)


@case(scalable(lambda *shape: (np.where(rand(*shape) > 0.9, np.nan, 1.5),), 2000, 1000))
def mean_without_nans(x):
    return np.nanmean(x, axis=0)


@case(scalable(lambda n: (ints(10**9, n), 7), 2 * N))
def divide_integers(x, d):
    return x // d


@case(scalable(pair, N))
def float_power(x, y):
    return x**y


@case(scalable(lambda n: (cplx(n),), N // 2))
def complex_exponential(z):
    return np.exp(z)


@case(scalable(lambda n: (rand(n) * 1e7,), N))
def large_angles(x):
    return np.sin(x)


@case(scalable(lambda n: (1, n), N))
def normal_draws(seed, n):
    return np.random.default_rng(seed).standard_normal(n)


@case(scalable(lambda n: (1, n), N // 2))
def shuffled_order(seed, n):
    return np.random.default_rng(seed).permutation(n)


@case(scalable(lambda n: (rand(n), rand(n)), 4 * N))
def arrays_equal(x, y):
    return np.array_equal(x, y)


@case(scalable(lambda *shape: (rand(*shape, dtype=np.float32),), 256, 256, 256))
def sum_down_the_first_axis(x):
    return x.sum(axis=0)
