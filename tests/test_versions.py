"""Where releases of Python or NumPy differ, compiled code follows the installed ones."""

import random

import numpy as np
import pytest

import anfjit
from support.compare import assert_same_outcome
from support.tables import Row

pytestmark = pytest.mark.filterwarnings("ignore")

VALUES = {
    "big": 1e100,
    "inf": np.inf,
    "one": 1,
    "wide": 300,
    "z": complex(np.inf, -0.0),
    "c": np.array([True, False]),
    "u": np.array([1, 200], np.uint8),
    "f": np.array([0.1, 0.7, 2.3], np.float32),
    "p": np.array([1.0, -3.0, 2.0]),
    "i": np.array([0, 1, 3]) + 2**60,
    "g": np.array([0.0, 2.0, np.nan, np.nan]),
    "a": np.array([[1.0, 8.0, 3.0], [7.0, 0.0, 9.0]]),
    "n": np.array([-0.0, -np.inf, 4.0]),
    "e": np.zeros((0, 3)),
    "t": np.array([2**62, 2**62 + 1, 3], "m8[s]"),
}
INPUTS = {name: lambda *_, x=x: x.copy() if np.ndim(x) else x for name, x in VALUES.items()}

PYTHON = [
    "sum([big, 1.0, -big]), sum((big, one, -big)), sum((big, one > 0, -big))",
    "sum((one, big, -big)), sum(row * 1.0 for row in a), sum([0.1 * one] * 10)",
    "sum(x for x in (big, one, -big)), sum((big, 1.0, -big), True), sum((big, p[0], 1.0, -big))",
    "sum([big * 1j, 1j, -big * 1j]), sum((big, 1.0, -big, 0j)), sum((big, one, -big), 0j)",
    "sum((0j, big, p[0], -big)), sum((0j, big, p[0] + 0j, -big)), sum((big, 1j, 1.0, -big))",
    "w = z * 2.0; return w.real, w.imag",
    "w = one * z; return w.real, w.imag",
    "w = z / 2.0; return w.real, w.imag",
    "w = one / complex(2, 0 * one); return w.real, np.signbit(w.imag)",
    "w = one / complex(0 * one, 2); return np.signbit(w.real), w.imag",
    "one / complex(one - 1, 0)",
    "w = 3 / complex(one, 2); w *= p[2]; w -= True; return w.real, w.imag",
    "np.signbit((z + 1.0).imag), np.signbit((one - z.conjugate()).imag)",
    "w = complex(inf, inf); return w * 1j, w / 1j, 1j / w, one / w",
    "complex(inf, inf) ** -2",
    "complex(big, big) ** 4",
    "complex(inf, 0) ** one",
    "sorted([1, one + 1], reverse=None)",
    "x = [1, 2]; x.sort(reverse=one * 2**40); return x",
    "r = random.Random(1); return r.randint(u[0], u[1] + 55)",
    "one.is_integer()",
    "f'{1234.5678 * one:.3_f}'",
]
NUMPY = [
    "np.where(c, u, 300)",
    "np.where(c, -one, u)",
    "np.choose([0, 1], (u, wide))",
    "np.full(2, wide, np.uint8)",
    "np.full_like(u, wide)",
    "np.copyto(u, wide)",
    "np.add.at(u, 0, wide)",
    "x = np.arange(50, dtype=np.float32) / 7; np.multiply.at(x, np.arange(50), 0.3); return x",
    "np.clip(u, -1, wide)",
    "np.clip(u, None, None)",
    "np.round(u) is u",
    "np.ceil(u), np.floor(c), np.fix(u)",
    "np.positive(c)",
    "np.count_nonzero(a)",
    "bool(e)",
    "str(f[0] * 1e8)",
    "np.size(a, (0, 1))",
    "np.astype(f[0], int)",
    "np.array_split(p, 2, 1)",
    "np.linspace(inf, inf, 3)",
    "np.i0(inf)",
    "np.sinc(np.float16(one - 1))",
    "np.gradient(p, i)[0]",
    "np.unwrap(a, axis=0, period=3)",
    "np.unwrap(a, axis=0).strides, np.unwrap(np.stack((a, a)).T, axis=1).strides, np.unwrap(u)",
    "np.insert(p, [-4, 0], 9)",
    "np.power(n, 0.5), np.power(n[1], one / 2), n ** (one / 2), n ** np.array([0.5])",
    "h = n.astype(np.float16); return np.power(h, 0.5), h ** (one / 2), h ** np.float16(0.5)",
    "x = np.arange(101, dtype=np.float32); return np.quantile(x, 0.07, method='higher')",
    "np.digitize(p, g[:3])",
    "np.unique(a, return_inverse=True, axis=1)",
    "np.unique(g, axis=0)",
    "np.percentile(a, 25, method='closest_observation'), np.quantile(p, 0.5, method='hazen')",
    "np.quantile(f, 0.333), np.percentile(f, 33.3)",
    "np.cov(a[:1], rowvar=False)",
    "np.einsum('ij->', a, optimize=True)",
    "np.roots(p)",
    "np.poly(a[:, :2])",
    "np.linalg.eig(a[:, :2])",
    "np.linalg.norm(e, np.inf)",
    "np.linalg.norm(e[:, 0], np.inf)",
    "np.linalg.matrix_rank(e)",
    "np.linalg.pinv(a.astype(int), rtol=None)",
    "np.linalg.pinv(e.astype(int))",
    "np.linalg.cond(a[:, :2] * 1j, 1)",
    "np.linalg.cond(a[:, :2] * 0, 'nuc')",
    "t * 4",
    "t[0] * -2",
    "t[2:] * 4 + t[2:] - t[0], t[2:].astype('m8[ns]'), t[2:].sum()",
    "np.datetime64(1030 * one, 'Y').astype('M8[ns]')",
    "t + t",
    "-t - t",
    "t.astype('m8[ns]')",
    "t < np.timedelta64(1, 'ns')",
    "np.diff(t * np.array([1, -1, 1]))",
]
ROUNDED = ("linalg", "roots", "poly", "cov")
# Under some release, or all, these go to Python.
LEFT = [
    "r = random.Random(1); return r.randrange(5.0 * one)",
    "r = random.Random(1); return r.randrange(5.5 * one)",
    "np.concatenate((u, wide), None)",
    "float(p[:1])",
    "[1, 2][c[0]]",
    "p[0] = a[0, :1]",
    "np.clip(p, min=2)",
    "np.reshape(a, shape=-1)",
    "np.take_along_axis(a, np.argsort(a))",
    "np.nonzero(np.array(one))",
    "f ** np.float64(2), f ** np.int64(2)",
    "np.bincount([1.0 * one])",
    "np.intersect1d(i, i[1:].astype(np.uint64))",
    "np.unique_values(u[::-1])",
    "np.histogram([big], 2)",
    "np.quantile(np.arange(1000.0), np.float16(0.333))",
    "t.sum()",
    "t.cumsum()",
]


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("code", PYTHON + NUMPY + LEFT)
def test_gives_what_the_installed_release_does(code, pipeline):
    row = Row(code, "f", INPUTS)
    row.function.__globals__["random"] = random
    jitted = anfjit.jit(row.function, pipeline, strict=code not in LEFT)
    exact = code in PYTHON or not any(name in code for name in ROUNDED)
    assert_same_outcome(row.function, jitted, lambda: row.arguments(None), exact)
