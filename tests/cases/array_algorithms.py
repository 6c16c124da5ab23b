"""Algorithms on arrays, as NumPy is used in several fields."""

import numpy as np
from registry import case, rand


def ints(high, *shape, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape)


@case(lambda: (rand(30, 2), 3, 4))
def k_means(points, k, steps):
    centres = points[:k].copy()
    for _ in range(steps):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        for j in range(k):
            centres[j] = points[labels == j].mean(axis=0)
    return labels, centres


@case(lambda: (rand(5, 5) + 5 * np.eye(5), rand(5, seed=1)))
def jacobi_iteration(a, b):
    x, diagonal = np.zeros_like(b), np.diag(a)
    rest = a - np.diag(diagonal)
    while not np.allclose(a @ x, b):
        x = (b - rest @ x) / diagonal
    return x


@case(lambda: (rand(6, 6) > 0.5, 20))
def page_rank(links, steps):
    moves = links / np.maximum(links.sum(axis=1, keepdims=True), 1)
    rank = np.full(len(links), 1 / len(links))
    for _ in range(steps):
        rank = 0.15 / len(links) + 0.85 * rank @ moves
    return np.argsort(rank)[::-1], rank


@case(lambda: (rand(5, 5),))
def floyd_warshall(cost):
    np.fill_diagonal(cost, 0)
    for k in range(len(cost)):
        np.minimum(cost, cost[:, k, None] + cost[k], out=cost)


@case(lambda: (ints(3, 20), ints(3, 20, seed=1)))
def confusion_matrix(truth, guess):
    table = np.zeros((3, 3), dtype=int)
    np.add.at(table, (truth, guess), 1)
    return table, np.trace(table) / table.sum(), np.bincount(3 * truth + guess, minlength=9)


@case(lambda: (rand(12, 3), ints(2, 12), 5))
def logistic_regression(x, y, steps):
    w = np.zeros(x.shape[1] + 1)
    design = np.hstack((np.ones((len(x), 1)), x))
    for _ in range(steps):
        w -= 0.5 * design.T.dot(1 / (1 + np.exp(-design @ w)) - y) / len(y)
    return w


@case(lambda: (rand(8, 3),))
def principal_components(x):
    values, vectors = np.linalg.eigh(np.cov((x - x.mean(0)).T))
    return values[::-1] / values.sum(), np.abs(x @ vectors[:, -1])


@case(lambda: (ints(256, 6, 7).astype(np.uint8),))
def equalize_histogram(image):
    counts = np.bincount(image.ravel(), minlength=256)
    table = (255 * counts.cumsum() // image.size).astype(np.uint8)
    return table[image]


@case(lambda: (rand(6, 7),))
def sobel_magnitude(image):
    p = np.pad(image, 1, mode="wrap")
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    return np.clip(np.abs(gx), 0.1, 1.0)


@case(lambda: (rand(5, 6),))
def summed_area_table(image):
    table = np.zeros((image.shape[0] + 1, image.shape[1] + 1))
    table[1:, 1:] = image.cumsum(axis=0).cumsum(axis=1)
    return table[2:, 2:] - table[:-2, 2:] - table[2:, :-2] + table[:-2, :-2]


@case(lambda: (50,))
def sieve(limit):
    is_prime = np.ones(limit, dtype=bool)
    is_prime[:2] = False
    for n in range(2, int(limit**0.5) + 1):
        if is_prime[n]:
            is_prime[n * n :: n] = False
    return np.nonzero(is_prime)[0], np.where(~is_prime)[0][-3:]


@case(lambda: (np.array([3, 4, 2]), np.array([4.0, 5.0, 3.0]), 7))
def knapsack_by_slices(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for w, v in zip(weights, values):
        best[w:] = np.maximum(best[w:], best[:-w] + v)
    return best


@case(lambda: (rand(20) - 0.5,))
def zero_crossings_and_peaks(x):
    crossings = np.flatnonzero(np.diff(np.sign(x)))
    peaks = np.where((x[1:-1] > x[:-2]) & (x[1:-1] > x[2:]))[0] + 1
    return crossings, peaks, np.append(x[peaks], 0.0)


@case(lambda: (rand(12),))
def autocorrelation(x):
    centred = x - x.mean()
    return np.correlate(centred, centred, mode="full")[len(x) - 1 :] / np.dot(centred, centred)


@case(lambda: (rand(15),))
def spectral_derivative(x):
    k = 2j * np.pi * np.fft.fftfreq(len(x))
    return np.fft.ifft(k * np.fft.fft(x)).real


@case(lambda: (rand(9) * 100,))
def returns_and_quantiles(prices):
    returns = np.diff(np.log(prices))
    return np.quantile(returns, 0.05), returns.std(ddof=1), np.cumprod(1 + returns / 10)[-1]


@case(lambda: (rand(7),))
def ranks_by_double_argsort(x):
    ranks = np.empty(len(x), int)
    ranks[x.argsort()] = np.arange(len(x))
    return ranks, np.array_equal(ranks, np.argsort(np.argsort(x)))


@case(lambda: (ints(4, 6),))
def one_hot_and_back(labels):
    hot = np.zeros((labels.size, labels.max() + 1), np.float32)
    hot[np.arange(labels.size), labels] = 1
    return hot, hot.argmax(-1), hot.any(axis=0)


@case(lambda: (rand(2, 4, 4),))
def causal_mask(scores):
    masked = np.where(np.triu(np.ones((4, 4), bool), k=1), -np.inf, scores)
    top = masked.max(-1, keepdims=True)
    return top + np.log(np.exp(masked - top).sum(-1, keepdims=True))


@case(lambda: (rand(2, 4, 6),))
def split_and_merge_heads(x):
    batch, length, width = x.shape
    heads = x.reshape(batch, length, 2, -1).transpose(0, 2, 1, 3)
    return heads, heads.swapaxes(1, 2).reshape(batch, length, width), heads.reshape(-1, 3)


@case(lambda: (0.3, rand(4, 2)))
def rotate_and_shoelace(angle, polygon):
    c, s = np.cos(angle), np.sin(angle)
    x, y = (polygon @ np.array([[c, -s], [s, c]]).T).T
    return 0.5 * np.abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1)))


@case(lambda: (rand(5, 3),))
def lennard_jones_energy(positions):
    i, j = np.triu_indices(len(positions), 1)
    r2 = np.sum((positions[i] - positions[j]) ** 2, axis=-1)
    return np.sum(4 * (r2**-6 - r2**-3))


@case(lambda: (5, 6))
def mandelbrot_with_masks(n, steps):
    y, x = np.ogrid[-1:1:5j, -2:1:5j]
    c = x + 1j * y
    z, alive = np.zeros_like(c), np.full((n, n), True)
    for _ in range(steps):
        z[alive] = z[alive] ** 2 + c[alive]
        alive &= np.abs(z) < 2.1
    return alive


@case(lambda: (np.random.default_rng(3), 6, 40))
def metropolis_chain(rng, n, steps):
    spins = 2 * rng.integers(0, 2, n) - 1
    for _ in range(steps):
        i = rng.integers(n)
        change = 2 * spins[i] * (spins[i - 1] + spins[(i + 1) % n])
        if change <= 0 or rng.random() < np.exp(-change):
            spins[i] *= -1
    return spins


@case(lambda: (np.random.default_rng(4), rand(8)))
def resample_particles(rng, weights):
    marks = (rng.random() + np.arange(len(weights))) / len(weights)
    return np.searchsorted(np.cumsum(weights / weights.sum()), marks), rng.standard_normal(3)


@case(lambda: (rand(3, 3),))
def markov_chain(weights):
    moves = weights / weights.sum(axis=1)[:, np.newaxis]
    return np.linalg.matrix_power(moves, 5), np.linalg.det(moves)


@case(lambda: (rand(5, 3),))
def gram_schmidt(a):
    q = np.zeros_like(a)
    for j in range(a.shape[1]):
        v = a[:, j] - q[:, :j] @ (q[:, :j].T @ a[:, j])
        q[:, j] = v / np.sqrt(v @ v)
    return q


@case(lambda: (rand(4, 4),))
def pivoting_with_row_swaps(a):
    for k in range(len(a)):
        p = k + np.argmax(np.abs(a[k:, k]))
        a[[k, p]] = a[[p, k]]
        a[k + 1 :] -= a[k + 1 :, k : k + 1] / a[k, k] * a[k]
    return np.triu(a)


@case(lambda: (rand(3), 4))
def trajectory_from_a_list(state, steps):
    path = []
    for _ in range(steps):
        state = np.concatenate([state[1:], [state.max() - state.min()]])
        path.append(state)
    return np.stack(path), np.vstack(path).T, np.concatenate(path)


@case(lambda: (rand(10),))
def clean_and_delete_outliers(x):
    x[::4] = np.nan
    kept = x[np.isfinite(x)]
    return np.nan_to_num(x, nan=-1.0), np.delete(kept, kept.argmax()), np.nanmax(x)


@case(lambda: (ints(4, 12),))
def mode_and_first_places(x):
    values, first, counts = np.unique(x, return_index=True, return_counts=True)
    return values[counts.argmax()], first, np.all(np.isin(values, x))


@case(lambda: (rand(4),))
def vandermonde_interpolation(y):
    t = np.linspace(-1, 1, len(y))
    return np.polyval(np.linalg.solve(np.vander(t), y), 0.25)


@case(lambda: (ints(16, 5),))
def bits_of_gray_codes(n):
    gray = n ^ (n >> 1)
    return (gray[:, None] >> np.arange(3, -1, -1)) & 1, np.bitwise_xor.reduce(gray)


@case(lambda: (rand(2, 3),))
def upsample_by_repeat(image):
    large = image.repeat(2, axis=0).repeat(2, axis=1)
    return large, np.flipud(large)[::2, ::2], np.broadcast_to(image[0], (2, 3)) + 1


@case(lambda: (rand(6),))
def array_to_python_values(x):
    return x.tolist(), x[0].item(), [float(v) for v in x[:2]], int(x.argmax()), x.size


@case(lambda: (rand(4, 4, 4), 2))
def wave_in_three_dimensions(u, steps):
    before = u.copy()
    for _ in range(steps):
        around = sum(np.roll(u, shift, axis) for axis in range(3) for shift in (1, -1))
        u, before = 2 * u - before + 0.1 * (around - 6 * u), u
    return u


@case(lambda: (rand(3, 4),))
def loop_over_axes(x):
    for axis in range(x.ndim):
        x = x - x.max(axis=axis, keepdims=True)
    return x


@case(lambda: (rand(3), 4))
def statistics_of_a_list_of_arrays(x, n):
    runs = [x * k for k in range(n)]
    return np.mean(runs, axis=0), np.max(runs, axis=1), np.sum([k for k in range(n)]), np.sort(runs)


@case(lambda: (rand(2, 2), rand(2, 1, seed=1), 0.1))
def discretize_state_space(a, b, dt):
    n, m = b.shape
    top = np.block([[a, b], [np.zeros((m, n)), np.zeros((m, m))]]) * dt
    total = term = np.eye(n + m)
    for k in range(1, 8):
        term = term @ top / k
        total = total + term
    return total[:n, :n], total[:n, n:]


@case(lambda: (rand(2, 6, 7), 3, 2))
def image_to_columns(x, size, step):
    c, h, w = x.shape
    rows, columns = (h - size) // step + 1, (w - size) // step + 1
    s0, s1, s2 = x.strides
    patches = np.lib.stride_tricks.as_strided(
        x, shape=(c, rows, columns, size, size), strides=(s0, s1 * step, s2 * step, s1, s2)
    )
    return patches.transpose(1, 2, 0, 3, 4).reshape(rows * columns, -1)


@case(lambda: (rand(9) * 4 - 2,))
def piecewise_tax(x):
    return np.piecewise(x, [x < 0, (x >= 0) & (x < 1)], [0.0, lambda t: t * t, lambda t: 2 * t - 1])


@case(lambda: (rand(4, 6, 3).astype(np.float32), [0.5, 0.25, 0.125]))
def normalize_channels(image, mean):
    image = image.transpose((2, 0, 1))
    image -= np.array(mean, dtype=np.float32).reshape([3, 1, 1])
    out = np.zeros([1] + list(image.shape), dtype="float32")
    out[0] = image
    return out


@case(lambda: (rand(4, 3), rand(3, 3, seed=1), rand(3, seed=2)))
def viterbi(evidence, moves, start):
    steps, states = evidence.shape
    score, back = np.empty((steps, states)), np.zeros((steps, states), dtype=np.int32)
    score[0] = start * evidence[0]
    for t in range(1, steps):
        options = score[t - 1, :, np.newaxis] * moves
        back[t], score[t] = options.argmax(0), options.max(0) * evidence[t]
    path = [int(score[-1].argmax())]
    for t in reversed(range(1, steps)):
        path.insert(0, back[t, path[0]])
    return np.array(path)


@case(lambda: (rand(4, 4), 1))
def axis_generic_difference(a, axis):
    first = [slice(None)] * a.ndim
    second = [slice(None)] * a.ndim
    first[axis], second[axis] = slice(1, None), slice(None, -1)
    return a[tuple(first)] - a[tuple(second)]


@case(lambda: (rand(2, 3, 4),))
def flatten_all_but_the_last(x):
    shape = list(x.shape)
    shape[-1] = 2
    y = x.reshape(-1, x.shape[-1])[:, :2].reshape(shape)
    return np.transpose(y, [2, 0, 1]), np.tile(y, [1, 2, 1]), np.prod(x.shape[1:]), np.array(x.shape) // 2


@case(lambda: (rand(10), rand(10, seed=1)))
def list_of_ints_and_floats(x, y):
    out = []
    for a, b in zip(x, y):
        out.append(0 if a < 0.5 else a * b)
    return np.array(out), np.mean(out), np.hstack([0, x, 1]), np.concatenate([[0.0], y])


@np.vectorize
def clamp(t, top):
    return top if t > top else t


@case(lambda: (rand(7),))
def vectorized_at_module_level(x):
    return clamp(x, 0.5)


@case(lambda: (rand(2, 3), np.array([1, 2])))
def each_use_of_a_shape_list_sees_the_stores_so_far(x, places):
    shape = list(x.shape)
    before = np.zeros(shape)
    shape[-1] += 2
    between = np.ones(shape=shape)
    shape[places[0] - 1] = 1
    return before, between, np.zeros(shape), len(shape), shape[0]


@case(lambda: (rand(2, 3),))
def a_shape_list_that_is_returned_stays_a_list(x):
    shape = list(x.shape)
    shape[0] = 4
    return np.array(shape), shape
