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


# Records and dates

PARTICLE = np.dtype([("x", "f8"), ("v", "f8"), ("mass", "f4"), ("bounces", "i4"), ("free", "?")])


def particles(count):
    rng, made = np.random.default_rng(3), np.zeros(count, PARTICLE)
    made["x"], made["v"], made["mass"] = rng.uniform(0, 1, (3, count))
    made["free"] = rng.random(count) < 0.95
    return made


@case(scalable(lambda count: (particles(count), 10), 20_000))
def bounce_records(bodies, steps):
    energy = 0.0
    for _ in range(steps):
        for body in bodies:
            if body["free"]:
                body["v"] -= 0.01
                body["x"] += 0.1 * body["v"]
                if body["x"] < 0.0:
                    body["x"], body["v"] = -body["x"], -body["v"]
                    body["bounces"] += 1
                energy += body["mass"] * body["v"] ** 2
    return energy


def clicks(count):
    pauses = np.random.default_rng(4).exponential(600, count).astype("timedelta64[s]")
    return np.datetime64("2024-01-01") + np.cumsum(pauses), np.timedelta64(30, "m")


@case(scalable(clicks, 200_000))
def longest_visit(times, timeout):
    visits, start, longest = 1, times[0], times[0] - times[0]
    for i in range(1, len(times)):
        if times[i] - times[i - 1] > timeout:
            visits, start = visits + 1, times[i]
        elif times[i] - start > longest:
            longest = times[i] - start
    return visits, longest
