"""Workloads that need a schedule: fusion across products and masks, tiles, wavefronts."""

import numpy as np
from registry import case, ints, rand, scalable


def plane(*shape):
    return (rand(*shape) - 0.55) * 3 + 3j * (rand(*shape, seed=1) - 0.55)


# A matrix that is larger than the caches should be read once


@case(scalable(lambda n, m: (rand(n, m), rand(m, seed=1), rand(n, seed=2)), 4000, 3500))
def least_squares_slope(design, w, targets):
    return design.T @ (design @ w - targets)


@case(scalable(lambda n: (rand(n, n), rand(n, seed=1), rand(n, seed=2)), 3500, power=2))
def hubs_and_authorities(links, hubs, authorities):
    return links @ authorities, hubs @ links


@case(scalable(lambda n: (rand(n, n), rand(n, n, seed=1), rand(n, seed=2), 0.3), 2500, power=2))
def damped_response(stiffness, mass, x, rate):
    return rate * stiffness @ x - (1 - rate) * mass @ x


# A selection that is reduced, or written back, need not be packed


@case(scalable(lambda n: (rand(n), rand(n, seed=1), 60), 300_000))
def profile_by_depth(depth, temperature, layers):
    edges = np.linspace(0.1, 1.0, layers + 1)
    means = np.empty(layers)
    for k in range(layers):
        means[k] = temperature[(depth >= edges[k]) & (depth < edges[k + 1])].mean()
    return means


@case(scalable(lambda *shape: (plane(*shape), 25), 300, 300))
def steps_to_a_root(z, limit):
    steps = np.zeros(z.shape, np.int64)
    for k in range(limit):
        moving = np.abs(z * z * z - 1) > 1e-6
        steps[moving] = k
        z[moving] -= (z[moving] ** 3 - 1) / (3 * z[moving] ** 2)
    return steps


# Loops around library calls


@case(scalable(lambda n, m: (rand(n, m),), 700, 500, power=3))
def similarity_by_rows(features):
    n = features.shape[1]
    out = np.zeros((n, n))
    for i in range(n):
        out[i, : i + 1] = features[:, i] @ features[:, : i + 1]
    return out


@case(scalable(lambda n: (rand(60, 60), rand(60, 4, seed=1), np.linspace(40.0, 90.0, n)), 120))
def summed_response(system, drive, frequencies):
    total = np.zeros(drive.shape, complex)
    for w in frequencies:
        total += np.linalg.solve(1j * w * np.eye(len(system)) - system, drive)
    return total


@case(scalable(lambda n: (np.triu(rand(n, n)) + n * np.eye(n), rand(n, seed=1)), 2000, power=2))
def back_substitute(upper, b):
    x = np.zeros_like(b)
    for i in range(len(b) - 1, -1, -1):
        x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
    return x


@case(scalable(lambda n: (rand(n, n), rand(n, n, seed=1)), 700, power=3))
def longest_two_hops(first, second):
    out = np.zeros_like(first)
    for i in range(len(first)):
        for k in range(len(second)):
            out[i] = np.maximum(out[i], first[i, k] + second[k])
    return out


# Stencils


@case(scalable(lambda *shape: (rand(*shape), 12), 2500, 2500))
def diffuse_out_of_cache(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u, v = v, u
    return u


@case(scalable(lambda *shape: (rand(*shape), 0.1), 400, 300, 20))
def limited_advection(q, courant):
    jump = q[1:] - q[:-1]
    slope = np.where(jump[1:] * jump[:-1] > 0, 2 * jump[1:] * jump[:-1] / (jump[1:] + jump[:-1]), 0)
    face = q[1:-1] + 0.5 * (1 - courant) * slope
    moved = q[2:-1] - courant * (face[1:] - face[:-1])
    return moved[:, 1:-1] + 0.05 * (moved[:, 2:] - 2 * moved[:, 1:-1] + moved[:, :-2])


@case(scalable(lambda n: (rand(n, 3) * 9, rand(n, seed=1)), 800, power=2))
def field_of_charges(at, charge):
    gap = at[:, None, :] - at[None, :, :]
    weight = ((gap**2).sum(axis=-1) + 0.01) ** -1.5 * charge
    return (gap * weight[..., None]).sum(axis=1)


# Each cell waits for its neighbours, but a diagonal of cells is independent


@case(scalable(lambda *shape: (rand(*shape), 8), 400, 400))
def over_relax(u, sweeps):
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                u[i, j] += 1.5 * (0.25 * around - u[i, j])
    return u


@case(scalable(lambda n, m: (ints(4, n), ints(4, m, seed=1)), 1000, 1000))
def local_alignment(a, b):
    score = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            diagonal = score[i - 1, j - 1] + (2 if a[i - 1] == b[j - 1] else -1)
            score[i, j] = max(0, diagonal, score[i - 1, j] - 2, score[i, j - 1] - 2)
    return score
