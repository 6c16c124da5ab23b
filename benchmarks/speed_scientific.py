"""Benchmark workloads on what scientific programs hold besides plain arrays."""

import math

import numpy as np
from registry import case, scalable

# Monte Carlo loops


@case(scalable(lambda paths: (paths, 50), 4000))
def barrier_option(paths, steps):
    np.random.seed(1)
    paid = 0.0
    for _ in range(paths):
        log_price = 0.0
        for _ in range(steps):
            log_price += 0.001 + 0.03 * np.random.randn()
            if log_price < -0.2 and np.random.rand() < 0.5:
                break
        paid += max(math.exp(log_price) - 1.0, 0.0)
    return paid / paths


@case(scalable(lambda flips: (np.ones((64, 64), np.int64), flips), 100_000))
def metropolis_flips(spins, flips):
    np.random.seed(2)
    n = len(spins)
    for _ in range(flips):
        i, j = np.random.randint(n), np.random.randint(n)
        around = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
        if np.random.rand() < math.exp(-0.8 * spins[i, j] * around):
            spins[i, j] = -spins[i, j]
    return spins.sum()
