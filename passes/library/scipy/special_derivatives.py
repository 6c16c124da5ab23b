"""The partial derivatives of `scipy.special`, in functions that have derivatives themselves.

Where the textbook formula cancels, another takes over. The side of a `where` that is not taken
adds nothing to any derivative, but it is still computed, so it gets a harmless operand.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sp

from anfjit.ir import prim
from anfjit.passes.library.autodiff.ufunc_derivatives import ANALYTIC, PARTIALS, change_of
from anfjit.passes.library.meta import unrolled
from anfjit.passes.library.numpy.ufunc_loops import VECTOR_FORMS
from anfjit.passes.library.registry import linearizes
from anfjit.passes.library.scipy.special import hurwitz_zeta, lambert

where = prim.where
_ROOT_PI, _ROOT_TWO_PI, _ROOT_HALF = math.sqrt(math.pi), math.sqrt(2 * math.pi), math.sqrt(0.5)
# Of 1 / x**2, 1 / x**4 and so on, in log(x) - 1 / (2 x) - psi(x).
_PSI_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)


def _trigamma(x: Any, _: Any) -> Any:
    """By reflection for a negative x, on which SciPy's `zeta` takes a step for each unit."""
    series = hurwitz_zeta(2.0, where(x < 0, 1 - x, x))
    return where(x < 0, np.square(np.pi / np.sin(np.pi * (x - np.rint(x)))) - series, series)


def _psi_gap(a: Any, b: Any) -> Any:
    """psi(a) - psi(a + b). The recurrence and the series are subtracted term by term."""
    far = a + 10
    share, inverse = b / (far + b), 1 / far
    total = np.log1p(b / far) + 0.5 * share * inverse
    gap, ratio, power, powers = share * (2 - share), np.square(1 - share), 1.0, 0.0
    for coefficient in _PSI_SERIES:
        power, powers = power * inverse * inverse, powers * ratio + 1
        total = total + coefficient * power * powers * gap
    for step in unrolled(10):
        total = total + b / (a + step + b) / (a + step)
    return where((a > 0) & (b > 0), -total, sp.psi(a) - sp.psi(a + b))


def _continued_fraction(x: Any) -> Any:
    """The K in erfcx(x) = 1 / (sqrt(pi) (x + K)), from 8 on."""
    tail = 0.0
    for level in unrolled(14, 0, -1):
        tail = 0.5 * level / (x + tail)
    return tail


def _erfcx(x: Any, y: Any) -> Any:
    return where(x > 8, -2 * y * _continued_fraction(x), 2 * x * y - 2 / _ROOT_PI)


def _wofz(z: Any, w: Any) -> Any:
    is_far = (np.abs(z) > 8) & (prim.imag(z) >= 0)
    return where(is_far, 2j * w * _continued_fraction(-1j * z), 2j / _ROOT_PI - 2 * z * w)


def _log_ndtr(x: Any, y: Any) -> Any:
    left = 2 / _ROOT_TWO_PI / sp.erfcx(-_ROOT_HALF * x)
    return where(x < 0, left, np.exp(-0.5 * x * x - y) / _ROOT_TWO_PI)


def _ratio(x: Any, y: Any) -> Any:
    return where((x == 0) & (y == 0), 0, x / y)


def _log_ratio(x: Any, y: Any) -> Any:
    is_close = np.abs(x - y) < 0.5 * y
    return where(is_close, np.log1p((x - y) / y), np.log(x) - np.log(y))


def _far_scaled_bessel(order: Any, x: Any, sign: float) -> Any:
    """The slope of Hankel's series in 1 / x: for I with a `sign` of -1, and for K with 1."""
    term, total = 1.0, 0.5
    for k in unrolled(1, 13):
        term = term * (sign * (4 * order * order - (2 * k - 1) ** 2) / (8 * k)) / x
        total = total + (k + 0.5) * term
    return -total / np.sqrt(x) / x


def _scaled_i(order: Any, x: Any, y: Any, neighbours: Any) -> Any:
    """`neighbours` is the mean of the functions of the next orders."""
    far = _far_scaled_bessel(order, np.abs(x), -1.0) / _ROOT_TWO_PI * np.sign(x) * np.sign(y)
    return where(np.abs(x) > 50 + 4 * order * order, far, neighbours - np.sign(x) * y)


def _scaled_k(order: Any, x: Any, y: Any, neighbours: Any) -> Any:
    far = _far_scaled_bessel(order, x, 1.0) * (_ROOT_TWO_PI / 2)
    return where(x > 50 + 4 * order * order, far, y - neighbours)


def _mean(function: Any, order: Any, x: Any, sign: float) -> Any:
    return 0.5 * function(order - 1.0, x) + 0.5 * sign * function(order + 1.0, x)


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


def _expi(x: Any, _: Any) -> Any:
    half = np.exp(0.5 * x)
    return half * (half / x)


def _elliptic(m: Any, first: float, factor: float, elsewhere: Any) -> Any:
    is_small = np.abs(m) < 0.25
    return where(is_small, factor * sp.hyp2f1(first, 1.5, 2.0, where(is_small, m, 0)), elsewhere)


def _exprel(t: Any) -> Any:
    is_small = np.abs(t) < 1
    series = 0.5 * sp.hyp1f1(2.0, 3.0, where(is_small, t, 0))
    return where(is_small, series, np.exp(t) * ((t - 1) / t / t) + 1 / t / t)


def _boxcox_by_power(logarithm: Any, power: Any) -> Any:
    at_zero = 1 / (power * power)  # where the function is -1 / power
    general = logarithm * logarithm * _exprel(power * logarithm)
    return where((logarithm == -np.inf) & (power > 0), at_zero, general)


PARTIALS.update(
    {
        sp.gammaln: (lambda x, y: sp.psi(x),),
        sp.loggamma: (lambda x, y: sp.psi(x),),
        sp.gamma: (lambda x, y: y * sp.psi(x),),
        sp.psi: (_trigamma,),
        hurwitz_zeta: (None, lambda s, q, y: -s * hurwitz_zeta(s + 1, q)),
        sp.betaln: (lambda a, b, y: _psi_gap(a, b), lambda a, b, y: _psi_gap(b, a)),
        sp.beta: (lambda a, b, y: y * _psi_gap(a, b), lambda a, b, y: y * _psi_gap(b, a)),
        sp.gammainc: (None, lambda a, x, y: _gamma_density(a, x)),
        sp.gammaincc: (None, lambda a, x, y: -_gamma_density(a, x)),
        sp.betainc: (None, None, lambda a, b, x, y: _beta_density(a, b, x)),
        # The error function and its relatives.
        sp.erf: (lambda x, y: 2 / _ROOT_PI * np.exp(-x * x),),
        sp.erfc: (lambda x, y: -2 / _ROOT_PI * np.exp(-x * x),),
        sp.erfi: (lambda x, y: 2 / _ROOT_PI * np.exp(x * x),),
        sp.erfcx: (_erfcx,),
        sp.wofz: (_wofz,),
        sp.erfinv: (lambda x, y: _ROOT_PI / 2 * np.exp(y * y),),
        sp.erfcinv: (lambda x, y: -_ROOT_PI / 2 * np.exp(y * y),),
        sp.ndtr: (lambda x, y: np.exp(-0.5 * x * x) / _ROOT_TWO_PI,),
        sp.log_ndtr: (_log_ndtr,),
        sp.ndtri: (lambda p, y: _ROOT_TWO_PI * np.exp(0.5 * y * y),),
        # Logarithms and exponentials.
        sp.expit: (lambda x, y: prim.sigmoid_slope(x),),
        sp.logit: (lambda p, y: 1 / (p * (1 - p)),),
        sp.log_expit: (lambda x, y: prim.sigmoid(-x),),
        sp.log1p: (lambda x, y: 1 / (1 + x),),
        sp.expm1: (lambda x, y: np.exp(x),),
        sp.exprel: (lambda x, y: _exprel(x),),
        sp.xlogy: (lambda x, y, z: np.log(y), lambda x, y, z: _ratio(x, y)),
        sp.xlog1py: (lambda x, y, z: np.log1p(y), lambda x, y, z: _ratio(x, 1 + y)),
        sp.entr: (lambda x, y: -1 - np.log(x),),
        sp.rel_entr: (lambda x, y, z: _log_ratio(x, y) + 1, lambda x, y, z: -_ratio(x, y)),
        sp.kl_div: (lambda x, y, z: _log_ratio(x, y), lambda x, y, z: 1 - _ratio(x, y)),
        sp.boxcox: (
            lambda x, p, y: np.power(x, p - 1),
            lambda x, p, y: _boxcox_by_power(np.log(x), p),
        ),
        sp.boxcox1p: (
            lambda x, p, y: np.exp((p - 1) * np.log1p(x)),
            lambda x, p, y: _boxcox_by_power(np.log1p(x), p),
        ),
        sp.exp1: (lambda x, y: -np.exp(-x) / x,),
        sp.expi: (_expi,),
        lambert: (lambda z, k, tol, w: 1 / (z + np.exp(w)), None, None),
        # Bessel functions.
        sp.j0: (lambda x, y: -sp.j1(x),),
        sp.j1: (lambda x, y: 0.5 * (sp.j0(x) - sp.jv(2.0, x)),),
        sp.y0: (lambda x, y: -sp.y1(x),),
        sp.y1: (lambda x, y: sp.y0(x) - y / x,),
        sp.i0: (lambda x, y: sp.i1(x),),
        sp.i1: (lambda x, y: 0.5 * sp.i0(x) + 0.5 * sp.iv(2.0, x),),
        sp.k0: (lambda x, y: -sp.k1(x),),
        sp.k1: (lambda x, y: -sp.k0(x) - y / x,),
        sp.i0e: (lambda x, y: _scaled_i(0.0, x, y, sp.i1e(x)),),
        sp.i1e: (lambda x, y: _scaled_i(1.0, x, y, 0.5 * (sp.i0e(x) + sp.ive(2.0, x))),),
        sp.k0e: (lambda x, y: _scaled_k(0.0, x, y, sp.k1e(x)),),
        sp.k1e: (lambda x, y: _scaled_k(1.0, x, y, sp.k0e(x) + y / x),),
        sp.jv: (None, lambda v, x, y: _mean(sp.jv, v, x, -1.0)),
        sp.yv: (None, lambda v, x, y: _mean(sp.yv, v, x, -1.0)),
        sp.yn: (None, lambda v, x, y: _mean(sp.yv, v, x, -1.0)),
        sp.iv: (None, lambda v, x, y: _mean(sp.iv, v, x, 1.0)),
        sp.kv: (None, lambda v, x, y: -_mean(sp.kv, v, x, 1.0)),
        sp.kn: (None, lambda v, x, y: -_mean(sp.kv, v, x, 1.0)),
        sp.ive: (None, lambda v, x, y: _scaled_i(v, x, y, _mean(sp.ive, v, x, 1.0))),
        sp.kve: (None, lambda v, x, y: _scaled_k(v, x, y, _mean(sp.kve, v, x, 1.0))),
        sp.airy: (lambda x, y: (y[1], x * y[0], y[3], x * y[2]),),
        # Elliptic integrals and hypergeometric functions.
        sp.ellipk: (
            lambda m, k: _elliptic(m, 1.5, np.pi / 8, (sp.ellipe(m) / (1 - m) - k) / (2 * m)),
        ),
        sp.ellipe: (lambda m, e: _elliptic(m, 0.5, -np.pi / 8, (e - sp.ellipk(m)) / (2 * m)),),
        sp.hyp1f1: (None, None, lambda a, b, x, y: a / b * sp.hyp1f1(a + 1, b + 1, x)),
        sp.hyp2f1: (
            *(None, None, None),
            lambda a, b, c, x, y: a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x),
        ),
    }
)
ANALYTIC.update((sp.loggamma, sp.gamma, sp.erf, sp.erfc, sp.erfi, sp.wofz, sp.exp1, sp.airy))
ANALYTIC.update((lambert, sp.jv, sp.yv, sp.iv, sp.kv))


def _share_rule(ufunc: np.ufunc) -> None:
    @linearizes(VECTOR_FORMS[ufunc])
    def _vector_form(result: Any, operands: Any, changes: Any) -> Any:
        return change_of(ufunc, result, operands, changes)


for _ufunc, _primitive in VECTOR_FORMS.items():
    if _primitive.derivative is None:
        _share_rule(_ufunc)
