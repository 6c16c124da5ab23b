"""First and second derivatives agree with mpmath's at huge, tiny and awkward operands."""

import functools
import itertools
import math

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
from scipy import special as sp

import anfjit
from support.sampling import is_drawn

TINY, HUGE = [1e-300, 1e-140, 1e-30, 1e-17, 1e-9], [1e9, 1e12, 1e17, 1e30, 1e100, 1e300]
POSITIVE = [*TINY, 0.3, 1.7, 30.0, *HUGE]
UNIT = [*TINY, 0.3, 0.9, 1 - 2.0**-20, 1 - 2.0**-50]
GROWING = [*TINY, 0.3, 9.5, 20.0, 40.0, 80.0, 300.0, 700.0]
TAIL = [*TINY, 0.3, 3.0, 7.9, 8.5, 25.0]
WAVES = [*TINY, 0.3, 7.5, 60.0, 1000.0]
SCALES = [1e-200, 1e-25, 1e-10, 1.0, 1e10, 1e25, 1e200]
PAIRS = [(a, 3 * b) for a in SCALES for b in SCALES]


def signed(points):
    return [*points, *(-x for x in points)]


def by_first(points, *others):
    return [(x, *other) for other in zip(*others) for x in points]


def by_last(points, *others):
    return [(*other, x) for other in zip(*others) for x in points]


def ndtri(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), sp.ndtri(float(p)), tol=mp.eps * 2**20)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def erfcx(x):
    with mp.extraprec(700):  # for the digits of a huge square
        return mp.exp(x * x) * mp.erfc(x)


def betaln(a, b):
    return (mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)).real


def boxcox(x, power):
    return mp.expm1(power * mp.log(x)) / power


def each(function):
    """A function of `math`, on the elements of a vector."""
    return lambda xs: np.array([function(x) for x in xs])


SHAPES = [(a, b) for a in (1e-30, 1e-5, 0.7, 40.0, 1e15) for b in (1e-30, 2.5, 1e15)]
# Each row has a function, mpmath's, the operands at which to try it, and the one that varies.
ROWS = {
    "sqrt": (np.sqrt, mp.sqrt, POSITIVE),
    "cbrt": (np.cbrt, mp.cbrt, POSITIVE),
    "reciprocal": (np.reciprocal, lambda x: 1 / x, POSITIVE),
    "square": (np.square, lambda x: x * x, POSITIVE),
    "divide": (np.divide, lambda a, b: a / b, PAIRS, 1),
    "power": (np.power, mp.power, by_first(POSITIVE, [0.5, -1.25, 2.5])),
    "power by exponent": (np.power, mp.power, by_last([1e-9, 0.5, -1.25], POSITIVE), 1),
    "exp": (np.exp, mp.exp, signed(GROWING)),
    "exp2": (np.exp2, lambda x: 2**x, signed(GROWING)),
    "expm1": (np.expm1, mp.expm1, signed(GROWING)),
    "log": (np.log, mp.log, POSITIVE),
    "log2": (np.log2, lambda x: mp.log(x, 2), POSITIVE),
    "log10": (np.log10, mp.log10, POSITIVE),
    "log1p": (np.log1p, mp.log1p, POSITIVE + signed(UNIT)),
    "sin": (np.sin, mp.sin, signed(POSITIVE)),
    "cos": (np.cos, mp.cos, signed(POSITIVE)),
    "tan": (np.tan, mp.tan, [*signed(POSITIVE), math.pi / 2]),
    "sinc": (np.sinc, mp.sincpi, [0.0, *signed([*TINY, 1e-4, 0.3, 0.33, 7.25])]),
    "arcsin": (np.arcsin, mp.asin, signed(UNIT)),
    "arccos": (np.arccos, mp.acos, signed(UNIT)),
    "arctan": (np.arctan, mp.atan, signed(POSITIVE)),
    "arctan2": (np.arctan2, mp.atan2, PAIRS),
    "arctan2 by x": (np.arctan2, mp.atan2, PAIRS, 1),
    "hypot": (np.hypot, mp.hypot, PAIRS),
    "sinh": (np.sinh, mp.sinh, signed(GROWING)),
    "cosh": (np.cosh, mp.cosh, signed(GROWING)),
    "tanh": (np.tanh, mp.tanh, signed(GROWING)),
    "arcsinh": (np.arcsinh, mp.asinh, signed(POSITIVE)),
    "arccosh": (np.arccosh, mp.acosh, [1 + 2.0**-50, 1 + 2.0**-20, 1.7, *HUGE]),
    "arctanh": (np.arctanh, mp.atanh, signed(UNIT)),
    "logaddexp": (
        np.logaddexp,
        lambda a, b: b + mp.log1p(mp.exp(a - b)),
        [*by_first(signed(GROWING), [0.0]), (1e20, 1e20), (-1e6, 1 - 1e6)],
    ),
    "logaddexp2": (
        np.logaddexp2,
        lambda a, b: b + mp.log1p(2 ** (a - b)) / mp.ln2,
        [*by_first(signed(GROWING), [0.0]), (1e20, 1e20)],
    ),
    "i0": (np.i0, lambda x: mp.besseli(0, x), [0.0, *signed(GROWING)]),
    "math.gamma": (each(math.gamma), mp.gamma, [*TINY, 0.3, 30.0, 160.0, -0.3, -20.25]),
    "math.lgamma": (each(math.lgamma), lambda x: mp.loggamma(x).real, [*POSITIVE, -1e6 - 0.25]),
    "math.erfc": (each(math.erfc), mp.erfc, signed(TAIL)),
    "gammaln": (sp.gammaln, lambda x: mp.loggamma(x).real, [*POSITIVE, -0.3, -1e5 - 0.25]),
    "gamma": (sp.gamma, mp.gamma, [*TINY, 0.3, 30.0, 160.0, -0.3, -20.25]),
    "psi": (sp.psi, mp.digamma, [*POSITIVE, -0.3, -1e5 - 0.25]),
    "polygamma": (lambda x: sp.polygamma(2, x), lambda x: mp.psi(2, x), POSITIVE),
    "zeta": (sp.zeta, mp.zeta, by_last([1e-9, 0.3, 30.0, 1e9], [2.5]), 1),
    "betaln": (sp.betaln, betaln, [*SHAPES, (-0.3, 2.5)]),
    "beta": (sp.beta, mp.beta, [(1e-9, 2.5), (0.7, 1e-9), (40.0, 2.5), (1e12, 0.5)], 1),
    "gammainc": (
        sp.gammainc,
        lambda a, x: mp.gammainc(a, 0, x, regularized=True),
        by_last([1e-30, 0.3, 30.0, 300.0], [0.5, 1.0, 2.0, 20.0]),
        1,
    ),
    "gammaincc": (
        sp.gammaincc,
        lambda a, x: mp.gammainc(a, x, regularized=True),
        by_last([1e-9, 30.0], [2.5]),
        1,
    ),
    "betainc": (
        sp.betainc,
        lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
        by_last([1e-30, 0.3, 1 - 2.0**-20], [0.5, 1.0, 20.0], [2.5, 3.0, 0.5]),
        2,
    ),
    "erf": (sp.erf, mp.erf, signed(TAIL)),
    "erfc": (sp.erfc, mp.erfc, signed(TAIL)),
    "erfi": (sp.erfi, mp.erfi, signed(TAIL)),
    "erfcx": (sp.erfcx, erfcx, [*signed(TAIL), 1e9, 1e30, 1e100]),
    "erfinv": (sp.erfinv, mp.erfinv, signed(UNIT)),
    "erfcinv": (sp.erfcinv, lambda p: -ndtri(p / 2) / mp.sqrt(2), UNIT[1:]),
    "ndtr": (sp.ndtr, mp.ncdf, signed([*TAIL, 35.0])),
    "log_ndtr": (sp.log_ndtr, log_ndtr, [*signed(TAIL), 35.0, -1e9, -1e100]),
    "ndtri": (sp.ndtri, ndtri, UNIT),
    "expit": (sp.expit, mp.sigmoid, signed(GROWING)),
    "logit": (sp.logit, lambda p: mp.log(p / (1 - p)), UNIT),
    "log_expit": (sp.log_expit, lambda x: -mp.log1p(mp.exp(-x)), signed(GROWING)),
    "exprel": (sp.exprel, lambda x: mp.expm1(x) / x, [*signed(GROWING), -1e30]),
    "xlogy": (sp.xlogy, lambda x, y: x * mp.log(y), [*PAIRS, (0.0, 0.3)]),
    "xlogy by y": (sp.xlogy, lambda x, y: x * mp.log(y), PAIRS, 1),
    "xlog1py": (sp.xlog1py, lambda x, y: x * mp.log1p(y), PAIRS, 1),
    "entr": (sp.entr, lambda x: -x * mp.log(x), POSITIVE),
    "rel_entr": (sp.rel_entr, lambda x, y: x * mp.log(x / y), PAIRS),
    "rel_entr by y": (sp.rel_entr, lambda x, y: x * mp.log(x / y), PAIRS, 1),
    "kl_div": (sp.kl_div, lambda x, y: x * mp.log(x / y) - x + y, [*PAIRS, (3 + 2.0**-20, 3.0)]),
    "kl_div by y": (sp.kl_div, lambda x, y: x * mp.log(x / y) - x + y, PAIRS, 1),
    "boxcox": (sp.boxcox, boxcox, by_first(POSITIVE, [0.25, -0.5])),
    "boxcox by power": (sp.boxcox, boxcox, by_last(signed([1e-30, 1e-9, 0.5]), POSITIVE), 1),
    "exp1": (sp.exp1, mp.e1, GROWING),
    "expi": (sp.expi, mp.ei, [*signed(GROWING), 712.0]),
    "lambertw": (lambda x: sp.lambertw(x, 0, 1e-15).real, mp.lambertw, [-0.3, *POSITIVE]),
    "j0": (sp.j0, mp.j0, signed(WAVES)),
    "j1": (sp.j1, mp.j1, signed(WAVES)),
    "y0": (sp.y0, lambda x: mp.bessely(0, x), WAVES[2:]),
    "y1": (sp.y1, lambda x: mp.bessely(1, x), WAVES[2:]),
    "special.i0": (sp.i0, lambda x: mp.besseli(0, x), signed(GROWING)),
    "i1": (sp.i1, lambda x: mp.besseli(1, x), signed(GROWING[1:])),
    "k0": (sp.k0, lambda x: mp.besselk(0, x), [1e-30, 0.3, 300.0]),
    "k1": (sp.k1, lambda x: mp.besselk(1, x), [1e-30, 0.3, 300.0]),
    "i0e": (sp.i0e, lambda x: mp.besseli(0, x) / mp.exp(abs(x)), signed([*POSITIVE[2:], 55.0])),
    "i1e": (sp.i1e, lambda x: mp.besseli(1, x) / mp.exp(abs(x)), signed([*POSITIVE[2:], 55.0])),
    "k0e": (sp.k0e, lambda x: mp.besselk(0, x) * mp.exp(x), [1e-30, 0.3, 300.0, 1e30]),
    "k1e": (sp.k1e, lambda x: mp.besselk(1, x) * mp.exp(x), [1e-30, 0.3, 300.0, 1e30]),
    "jv": (sp.jv, mp.besselj, by_last(WAVES[2:], [0.5, 3.0]), 1),
    "yv": (sp.yv, mp.bessely, by_last(WAVES[2:], [1.25]), 1),
    "iv": (sp.iv, mp.besseli, by_last(GROWING[2:-1], [0.5, 3.0]), 1),
    "kv": (sp.kv, mp.besselk, by_last([1e-30, 0.3, 300.0], [1.25]), 1),
    "ive": (sp.ive, lambda v, x: mp.besseli(v, x) / mp.exp(x), by_last([0.3, 70.0, 1e8], [2.0]), 1),
    "airy": (lambda x: sp.airy(x)[0], mp.airyai, signed([1e-9, 0.3, 7.5, 60.0])),
    "ellipk": (sp.ellipk, mp.ellipk, [0.0, *signed(UNIT), -30.0, -1e30, -1e100]),
    "ellipe": (sp.ellipe, mp.ellipe, [0.0, *signed(UNIT), -30.0, -1e30, -1e100]),
    "hyp1f1": (sp.hyp1f1, mp.hyp1f1, by_last(signed([1e-9, 30.0]), [0.5], [2.5]), 2),
    "hyp2f1": (sp.hyp2f1, mp.hyp2f1, by_last(signed([1e-9, 0.9]), [0.5], [1.25], [2.5]), 3),
    "logsumexp": (
        lambda x: sp.logsumexp(np.stack((x, 0 * x)), 0),
        lambda x: mp.log1p(mp.exp(x)),
        [0.0, 1e-9, 0.3, -0.3, -40.0, -700.0],
    ),
}
# Relative errors of the first and the second derivative. They allow for the rounding of an
# operand such as x * x, which an exponential magnifies.
TOLERANCES = {"float64": (1e-12, 2e-11), "float32": (2e-5, 4e-5)}
SHARES = {"vm": 0.1, "native": 0.01}  # of the rows, in a run that is not exhaustive


@functools.cache
def true_derivatives(name, point):
    """By central differences, in a precision that is raised until they stand above its noise."""
    _, reference, _, place = (*ROWS[name], 0)[:4]
    for bits in (300, 1200, 4800):
        with mp.workprec(bits):
            given = list(map(mp.mpf, point))
            step = min(abs(given[place]) or 1, 1) * mp.mpf(2) ** -90
            values = [
                reference(*given[:place], given[place] + k * step, *given[place + 1 :])
                for k in (-1, 0, 1)
            ]
            first, second = (values[2] - values[0]) / 2, values[2] - 2 * values[1] + values[0]
            if min(abs(first), abs(second)) > abs(values[1]) * mp.mpf(2) ** (60 - bits):
                break
    return float(first / step), float(second / step**2)


def derivatives(function, before, x, after):
    def value(x):
        return function(*before, x, *after)

    slope, ones = anfjit.grad(lambda x: np.sum(value(x))), np.ones_like(x)
    first, second = anfjit.jvp(slope, (x,), (ones,))
    forward = anfjit.jvp(value, (x,), (ones,))[1]
    return (first, forward), (second, anfjit.grad(lambda x: np.sum(slope(x)))(x))


def drawn_cases():
    always = {("arctan2", "float64", "native"), ("tanh", "float32", "native")}
    always.add(("sinc", "float64", "vm"))
    for case in itertools.product(ROWS, TOLERANCES, SHARES):
        if case in always or is_drawn(case, SHARES[case[2]]):
            yield case


@pytest.mark.parametrize(("name", "dtype", "pipeline"), list(drawn_cases()))
def test_a_rule_holds_over_the_whole_range(name, dtype, pipeline):
    function, _, points, place = (*ROWS[name], 0)[:4]
    info, exact = np.finfo(dtype), np.array(points).reshape(len(points), -1)
    with np.errstate(all="ignore"):
        rounded = exact.astype(dtype)
        fits = np.all(np.abs(rounded - exact) <= 1e-7 * np.abs(exact), 1)
        fits &= np.all((np.abs(rounded) != 1) | (np.abs(exact) == 1), 1)
        columns = [*map(np.ascontiguousarray, rounded[fits].T)]
        kept = np.isfinite(function(*columns).astype(dtype))
    columns = [column[kept] for column in columns]
    expected = np.array([true_derivatives(name, at) for at in zip(*(c.tolist() for c in columns))])
    compiled = anfjit.jit(derivatives, pipeline=pipeline, strict=True)
    found = compiled(function, tuple(columns[:place]), columns[place], tuple(columns[place + 1 :]))
    for order, tolerance in enumerate(TOLERANCES[dtype]):
        wanted = expected[:, order]
        can_hold = np.all(np.abs(expected[:, : order + 1]) < info.max / 16, 1)
        assert can_hold.sum() >= 2
        for mode, actual in enumerate(found[order]):
            wrong = can_hold & ~np.isclose(actual, wanted, tolerance, 16 * info.tiny)
            at = np.transpose(columns)[wrong].tolist()
            assert not wrong.any(), (order + 1, mode, *zip(at, actual[wrong], wanted[wrong]))


def symmetric(a):
    return (a + a.T) / 2


TURN = np.linalg.qr(np.random.default_rng(0).random((3, 3)))[0]


@pytest.mark.parametrize(
    ("values", "pipeline"),
    [
        (np.linalg.eigvalsh, "native"),
        (np.linalg.eigh, "vm"),
        (np.linalg.svdvals, "vm"),
        (scipy.linalg.eigvalsh, "vm"),
    ],
)
def test_a_hessian_through_equal_eigenvalues_is_that_of_the_log_determinant(values, pipeline):
    def log_determinant(a):
        found = values(symmetric(a))
        return np.log(found[0] if isinstance(found, tuple) else found).sum()

    hessian = anfjit.jit(anfjit.hessian(log_determinant), pipeline=pipeline, strict=True)
    for a in (2 * np.eye(3), TURN @ np.diag([3.0, 3.0, 5.0]) @ TURN.T, np.diag([1.0, 2.0, 4.0])):
        pairs = np.einsum("ik,jl->ijkl", *[np.linalg.inv(a)] * 2)
        np.testing.assert_allclose(hessian(a), -(pairs + pairs.swapaxes(2, 3)) / 2, atol=1e-7)
