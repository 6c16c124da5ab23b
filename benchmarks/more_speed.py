"""Benchmark workloads from more fields, written as their users would write them for plain NumPy."""

import math

import numpy as np
from registry import case, ints, rand, scalable


def positive_definite(n):
    half = rand(n, n)
    return (half + half.T) / 2 + n * np.eye(n)


def lattice(n):
    side = math.ceil(n ** (1 / 3))
    sites = np.indices((side, side, side)).reshape(3, -1).T[:n]
    return np.ascontiguousarray(1.1 * sites + 0.1 * rand(n, 3)), 1.1 * side


def sales(n, shops):
    amounts = rand(n) * 100
    amounts[ints(n, n // 20, seed=1)] = np.nan
    return ints(shops, n), amounts, shops


# Loops over single elements


@case(scalable(lambda n, m, p: (rand(n, m), rand(m, p, seed=1)), 100, 110, 120))
def matrix_product(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


@case(scalable(lambda n: (positive_definite(n),), 230, power=3))
def cholesky(a):
    n = len(a)
    lower = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if i == j:
                lower[i, j] = math.sqrt(rest)
            else:
                lower[i, j] = rest / lower[j, j]
    return lower


@case(scalable(lambda *shape: (rand(*shape), rand(*shape, seed=1), 4), 46, 50, 54))
def relax_potential(field, charge, sweeps):
    new = field.copy()
    nx, ny, nz = field.shape
    for _ in range(sweeps):
        for i in range(1, nx - 1):
            for j in range(1, ny - 1):
                for k in range(1, nz - 1):
                    along_x = field[i - 1, j, k] + field[i + 1, j, k]
                    along_y = field[i, j - 1, k] + field[i, j + 1, k]
                    along_z = field[i, j, k - 1] + field[i, j, k + 1]
                    new[i, j, k] = (along_x + along_y + along_z + charge[i, j, k]) / 6
        field, new = new, field
    return field


@case(scalable(lambda n, room: (ints(200, n) + 1, ints(999, n, seed=1), room), 120, 5000))
def knapsack(weights, values, capacity):
    best = np.zeros((len(weights) + 1, capacity + 1), dtype=np.int64)
    for i in range(1, len(weights) + 1):
        for room in range(capacity + 1):
            if weights[i - 1] <= room:
                taken = best[i - 1, room - weights[i - 1]] + values[i - 1]
                best[i, room] = max(best[i - 1, room], taken)
            else:
                best[i, room] = best[i - 1, room]
    return best[-1, -1]


@case(scalable(lambda n, m: (rand(n), rand(m, seed=1)), 700, 800))
def warping_distance(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            before = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(a[i - 1] - b[j - 1]) + before
    return cost[-1, -1]


@case(scalable(lambda n: (*lattice(n), 2.5), 512, power=2))
def lennard_jones(position, box, cutoff):
    force = np.zeros_like(position)
    energy = 0.0
    for i in range(len(position) - 1):
        for j in range(i + 1, len(position)):
            dx = position[i, 0] - position[j, 0]
            dy = position[i, 1] - position[j, 1]
            dz = position[i, 2] - position[j, 2]
            dx -= box * round(dx / box)
            dy -= box * round(dy / box)
            dz -= box * round(dz / box)
            squared = dx * dx + dy * dy + dz * dz
            if squared > cutoff * cutoff:
                continue
            sixth = 1.0 / squared**3
            energy += 4.0 * sixth * (sixth - 1.0)
            push = 24.0 * sixth * (2.0 * sixth - 1.0) / squared
            force[i, 0] += push * dx
            force[i, 1] += push * dy
            force[i, 2] += push * dz
            force[j, 0] -= push * dx
            force[j, 1] -= push * dy
            force[j, 2] -= push * dz
    return force, energy


@case(scalable(lambda n: (np.arange(0, 8 * n + 1, 8), ints(n, 8 * n), 0), 150_000))
def hop_counts(starts, neighbours, source):
    hops = np.full(len(starts) - 1, -1)
    hops[source] = 0
    frontier = [source]
    while frontier:
        reached = []
        for node in frontier:
            for other in neighbours[starts[node] : starts[node + 1]]:
                if hops[other] < 0:
                    hops[other] = hops[node] + 1
                    reached.append(other)
        frontier = reached
    return hops


@case(
    scalable(
        lambda *shape: (rand(*shape), np.array([0.2, 0.4, 0.2]), np.array([1.0, -0.4, 0.2])),
        24,
        20_000,
    )
)
def filter_channels(signal, b, a):
    out = np.empty_like(signal)
    for channel in range(signal.shape[0]):
        first = second = 0.0
        for t in range(signal.shape[1]):
            x = signal[channel, t]
            y = b[0] * x + first
            first = b[1] * x - a[1] * y + second
            second = b[2] * x - a[2] * y
            out[channel, t] = y
    return out


@case(scalable(lambda n, m: (2 * ints(2, n, m) - 1, rand(20, n, m), 0.4), 100, 120))
def ising(spins, chances, beta):
    n, m = spins.shape
    for sweep in range(len(chances)):
        for i in range(n):
            for j in range(m):
                vertical = spins[(i + 1) % n, j] + spins[(i - 1) % n, j]
                horizontal = spins[i, (j + 1) % m] + spins[i, (j - 1) % m]
                change = 2 * spins[i, j] * (vertical + horizontal)
                if change <= 0 or chances[sweep, i, j] < math.exp(-beta * change):
                    spins[i, j] = -spins[i, j]
    return spins.mean()


@case(scalable(lambda *shape: (rand(*shape), 0.4), 450, 550))
def rotate_image(image, angle):
    height, width = image.shape
    out = np.zeros_like(image)
    cos, sin = math.cos(angle), math.sin(angle)
    for row in range(height):
        for col in range(width):
            y = cos * (row - height / 2) - sin * (col - width / 2) + height / 2
            x = sin * (row - height / 2) + cos * (col - width / 2) + width / 2
            if 0 <= y < height - 1 and 0 <= x < width - 1:
                top, left = int(y), int(x)
                down, right = y - top, x - left
                upper = (1 - right) * image[top, left] + right * image[top, left + 1]
                lower = (1 - right) * image[top + 1, left] + right * image[top + 1, left + 1]
                out[row, col] = (1 - down) * upper + down * lower
    return out


# Small vectors in loops


@case(scalable(lambda steps: (rand(3), rand(3, seed=1), 0.01, steps), 9000))
def charged_orbit(position, velocity, dt, steps):
    path = np.empty((steps, 3))
    electric = np.array([0.0, 0.02, 0.0])
    for t in range(steps):
        turn = dt / 2 * np.array([0.0, 0.1 * position[2], 1.0 + 0.1 * position[0]])
        before = velocity + dt / 2 * electric
        halfway = before + np.cross(before, turn)
        after = before + np.cross(halfway, 2 * turn / (1 + np.dot(turn, turn)))
        velocity = after + dt / 2 * electric
        position = position + dt * velocity
        path[t] = position
    return path


def spheres(n):
    return 6 * rand(n, 3) + np.array([-3.3, -3.3, 4.0]), rand(n, seed=1)


@case(scalable(lambda n, *shape: (*spheres(n), *shape), 12, 100, 130))
def shade_spheres(centres, radii, height, width):
    image = np.zeros((height, width))
    light = np.array([0.6, 0.0, -0.8])
    for row in range(height):
        for col in range(width):
            ray = np.array([col / width - 0.5, row / height - 0.5, 1.0])
            ray /= np.linalg.norm(ray)
            nearest = np.inf
            for centre, radius in zip(centres, radii):
                along = np.dot(ray, centre)
                inside = radius**2 - np.dot(centre, centre) + along**2
                if inside > 0 and along - math.sqrt(inside) < nearest:
                    nearest = along - math.sqrt(inside)
                    normal = (nearest * ray - centre) / radius
                    image[row, col] = max(np.dot(normal, light), 0.0)
    return image


# Whole arrays and slices


@case(scalable(lambda n, m: (rand(n, m) - 0.55,), 600, 160, power=3))
def gram_schmidt(a):
    q = a.copy()
    r = np.zeros((a.shape[1], a.shape[1]))
    for k in range(a.shape[1]):
        r[k, k] = np.linalg.norm(q[:, k])
        q[:, k] /= r[k, k]
        r[k, k + 1 :] = q[:, k] @ q[:, k + 1 :]
        q[:, k + 1 :] -= q[:, k, None] * r[k, k + 1 :]
    return q, r


@case(scalable(lambda *shape: (rand(*shape), 0.3 * rand(*shape, seed=1), 12), 60, 66, 72))
def acoustic_wave(pressure, speed, steps):
    previous = pressure.copy()
    for _ in range(steps):
        laplacian = np.zeros_like(pressure)
        laplacian[1:-1, 1:-1, 1:-1] = (
            pressure[2:, 1:-1, 1:-1]
            + pressure[:-2, 1:-1, 1:-1]
            + pressure[1:-1, 2:, 1:-1]
            + pressure[1:-1, :-2, 1:-1]
            + pressure[1:-1, 1:-1, 2:]
            + pressure[1:-1, 1:-1, :-2]
            - 6 * pressure[1:-1, 1:-1, 1:-1]
        )
        previous, pressure = pressure, 2 * pressure - previous + speed**2 * laplacian
    return pressure


@case(scalable(lambda n: (ints(n, 10 * n), ints(n, 10 * n, seed=1), n, 20), 20_000))
def page_rank(sources, targets, pages, rounds):
    links = np.maximum(np.bincount(sources, minlength=pages), 1)
    rank = np.full(pages, 1 / pages)
    for _ in range(rounds):
        received = np.bincount(targets, weights=(rank / links)[sources], minlength=pages)
        rank = 0.15 / pages + 0.85 * received
    return rank


@case(scalable(lambda *shape: (ints(256, *shape, 3).astype(np.uint8), 300.0), 900, 1200))
def find_edges(photo, threshold):
    grey = 0.299 * photo[..., 0] + 0.587 * photo[..., 1] + 0.114 * photo[..., 2]
    tall = grey[:-2] + 2 * grey[1:-1] + grey[2:]
    wide = grey[:, :-2] + 2 * grey[:, 1:-1] + grey[:, 2:]
    strength = np.sqrt((tall[:, 2:] - tall[:, :-2]) ** 2 + (wide[2:] - wide[:-2]) ** 2)
    return np.where(strength > threshold, 255, 0).astype(np.uint8)


@case(scalable(lambda n: (rand(512 + n), 512), 400_000))
def power_spectrum(signal, length):
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)
    starts = np.arange(0, len(signal) - length + 1, length // 2)
    frames = signal[starts[:, None] + np.arange(length)]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * window
    return (np.abs(np.fft.rfft(frames, axis=1)) ** 2).mean(axis=0) / np.sum(window**2)


@case(scalable(lambda *shape: (np.random.default_rng(0).normal(size=shape), 100.0), 12_000, 100))
def asian_option(shocks, strike):
    dt = 1.0 / shocks.shape[1]
    returns = (0.03 - 0.5 * 0.2**2) * dt + 0.2 * math.sqrt(dt) * shocks
    prices = 100.0 * np.exp(np.cumsum(returns, axis=1))
    payoffs = math.exp(-0.03) * np.maximum(prices.mean(axis=1) - strike, 0.0)
    return payoffs.mean(), payoffs.std() / math.sqrt(len(payoffs))


@case(scalable(sales, 1_000_000, 1000, power=1))
def shop_statistics(shop, amount, shops):
    known = ~np.isnan(amount)
    shop, amount = shop[known], amount[known]
    count = np.maximum(np.bincount(shop, minlength=shops), 1)
    mean = np.bincount(shop, weights=amount, minlength=shops) / count
    variance = np.bincount(shop, weights=(amount - mean[shop]) ** 2, minlength=shops) / count
    return mean, np.sqrt(variance)


@case(scalable(lambda n: (10 + np.random.default_rng(0).standard_t(3, n), 3.0, 5), 600_000))
def clip_outliers(values, sigmas, rounds):
    keep = np.ones(len(values), dtype=np.bool_)
    for _ in range(rounds):
        kept = values[keep]
        keep &= np.abs(values - kept.mean()) < sigmas * kept.std()
    return values[keep].mean(), np.count_nonzero(keep)
