"""Programs that lean on the system's routines."""

import math
import time

import numpy as np


def texts(n, x):
    a, b = "same " + chr(0x10000 + n), "same " + chr(0xFF00 + n)
    found = ("ab" * 20 * n + "c" + "ab" * n).find("ab" * n + "c" + "ab" * n)
    digits = f"{x:.25e} {x / 1e300:.20e} {x * 1e20:.0f} {n * 2.0**-60:.57f} {x * 2**-70:.17g}"
    return found, a < b, b < a, digits, float("0." + "3" * n)


def wide_products(a, m):
    return a * a % m, pow(a, m - 2, m)


def complex_functions(z):
    single = z.astype(np.complex64)
    return z**z, np.arcsin(z), np.arctanh(z), single**single, np.arccos(single)


def real_functions(x, a):
    own = math.erfc(x), math.lgamma(x), math.atan2(x, 2), math.sin(x) + math.cos(x), 10.0**x
    return own, np.sin(a * 1e30), np.fmod(a, 0.3), np.rint(a), np.tan(a.astype(np.float32) * 1e9)


def clocks_and_entropy():
    rng, other = np.random.default_rng(), np.random.default_rng()
    now = time.perf_counter_ns(), time.monotonic_ns(), time.time_ns(), time.process_time_ns()
    return now, rng.integers(2**62) != other.integers(2**62)


def threaded_loop(a):
    ends = np.zeros(len(a))
    for i in range(len(a)):
        x = a[i]
        while x < 1000:
            x = x * 1.5 + 1
        ends[i] = x
    return ends


PROGRAMS = {
    texts: lambda: (20, 1 / 3),
    wide_products: lambda: (2**62 + 5, 10**18 + 9),
    complex_functions: lambda: (np.array([0.3 + 0.4j, -2 + 1e-3j, 3j]),),
    real_functions: lambda: (0.7, np.linspace(0.5, 40.5, 41)),
    threaded_loop: lambda: (np.arange(50_000.0),),
}
