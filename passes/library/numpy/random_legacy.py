"""The samplers that NumPy has frozen for `RandomState`, and does not export.

The stream depends on every rounding, so the order of the arithmetic is part of the specification.
Parameters are NumPy's scalars, which divide by zero as C does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.passes.library.numpy.libm import acos, cos, exp, log, log1p, power
from anfjit.passes.library.registry import compile_time, outlined

_LARGEST_INT = float(np.iinfo(np.int64).max)
# The integers of `RandomState` are C's `long`, which has 32 bits on Windows.
LONG, LARGEST_LONG = np.dtype(np.long), int(np.iinfo(np.long).max)
_NEED_64_BITS = ("geometric", "hypergeometric", "logseries", "negative_binomial", "zipf")


def _unit(rng: Any) -> Any:
    return np.float64(prim.draw_uniform(rng))


def _gauss(rng: Any) -> Any:
    return np.float64(prim.draw_gauss(rng))


def _decay(rng: Any) -> Any:
    return -log(1.0 - _unit(rng))


def _whole(x: Any) -> Any:
    return prim.astype(x, np.dtype(np.int64))


def _numpys(rng: Any, name: str, *parameters: Any) -> Any:
    """One that a `Generator` shares."""
    return prim.c_call((prim.tuple_get(rng, 0),) + parameters, name, np.int64)


@outlined
def _gamma(rng: Any, shape: Any) -> Any:
    if shape == 0:
        return np.float64(0)
    if shape == 1:
        return _decay(rng)
    return _gamma_below_one(rng, shape) if shape < 1 else _marsaglia_tsang(rng, shape)


def _gamma_below_one(rng: Any, shape: Any) -> Any:
    while True:
        base, limit = _unit(rng), _decay(rng)
        if base > 1 - shape:
            tail = -log((1 - base) / shape)
            base, limit = 1 - shape + shape * tail, limit + tail
        if (x := power(base, 1 / shape)) <= limit:
            return x


def _marsaglia_tsang(rng: Any, shape: Any) -> Any:
    mode = shape - 1 / 3
    width = 1 / np.sqrt(9 * mode)
    while True:
        x = _gauss(rng)
        root = 1 + width * x
        if root <= 0:
            continue
        cube, u = root * root * root, _unit(rng)
        if u < 1 - 0.0331 * (x * x) * (x * x):
            return mode * cube
        if log(u) < 0.5 * x * x + mode * (1 - cube + log(cube)):
            return mode * cube


def _chisquare(rng: Any, df: Any) -> Any:
    return 2 * _gamma(rng, df / 2)


def _noncentral_chisquare(rng: Any, df: Any, shift: Any) -> Any:
    if shift != 0 and df > 1:
        rest, last = _chisquare(rng, df - 1), _gauss(rng) + np.sqrt(shift)
        return rest + last * last
    drawn = _chisquare(rng, df + 2 * _numpys(rng, "random_poisson", shift / 2))
    return shift if shift != shift else drawn


def _beta(rng: Any, a: Any, b: Any) -> Any:
    if not (a <= 1 and b <= 1):
        first = _gamma(rng, a)
        return first / (first + _gamma(rng, b))
    while True:  # Jöhnk's method
        u, v = _unit(rng), _unit(rng)
        x, y = power(u, 1 / a), power(v, 1 / b)
        if x + y == 0:  # both underflowed
            x, y = log(u) / a, log(v) / b
            top = x if x > y else y
            return exp(x - top - log(exp(x - top) + exp(y - top)))
        if x + y <= 1:
            return x / (x + y)


def _standard_t(rng: Any, df: Any) -> Any:
    return np.sqrt(df / 2) * _gauss(rng) / np.sqrt(_gamma(rng, df / 2))


def _wald(rng: Any, mean: Any, scale: Any) -> Any:
    z = _gauss(rng)
    y = mean * z * z
    x = mean + mean / (2 * scale) * (y - np.sqrt(4 * scale * y + y * y))
    return x if _unit(rng) <= mean / (mean + x) else mean * mean / x


def _vonmises(rng: Any, mu: Any, kappa: Any) -> Any:
    """The method of Best and Fisher."""
    if kappa != kappa:
        return kappa
    if kappa < 1e-8:
        return np.pi * (2 * _unit(rng) - 1)
    tau = 1 + np.sqrt(1 + 4 * kappa * kappa)
    rho = (tau - np.sqrt(2 * tau)) / (2 * kappa)
    r = 1 / kappa + kappa if kappa < 1e-5 else (1 + rho * rho) / (2 * rho)
    while True:
        z, u = cos(np.pi * _unit(rng)), _unit(rng)
        cosine = (1 + r * z) / (r + z)
        c = kappa * (r - cosine)
        if c * (2 - c) - u >= 0 or log(c / u) + 1 - c >= 0:
            angle = (-acos(cosine) if _unit(rng) < 0.5 else acos(cosine)) + mu
            wrapped = np.fmod(abs(angle) + np.pi, 2 * np.pi) - np.pi
            return -wrapped if angle < 0 else wrapped


def _geometric(rng: Any, p: Any) -> Any:
    if p >= 1 / 3:
        return _numpys(rng, "random_geometric_search", p)
    return _whole(np.ceil(log1p(-_unit(rng)) / log(1 - p)))


def _zipf(rng: Any, a: Any) -> Any:
    top = power(2.0, a - 1)
    while True:
        x, v = np.floor(power(1 - _unit(rng), -1 / (a - 1))), _unit(rng)
        if 1 <= x <= _LARGEST_INT:
            t = power(1 + 1 / x, a - 1)
            if v * x * (t - 1) / (top - 1) <= t / top:
                return _whole(x)


def _logseries(rng: Any, p: Any) -> Any:
    """Kemp's method."""
    rate = log(1 - p)
    while (v := _unit(rng)) < p:
        q = 1 - exp(rate * _unit(rng))
        if v > q * q:
            return np.int64(1 if v >= q else 2)
        count = _whole(np.floor(1 + log(v) / log(q)))
        if count >= 1 and v != 0:
            return count
    return np.int64(1)


def binomial(rng: Any, p: Any, n: Any) -> Any:
    rare = p if p <= 0.5 else 1 - p
    of_none = exp(n * log(1 - rare))  # out here, it can leave a loop
    count = _by_inversion(rng, n, rare, of_none) if rare * n <= 30 else _btpe(rng, n, rare)
    return count if p <= 0.5 else n - count


def _by_inversion(rng: Any, n: Any, p: Any, of_none: Any) -> Any:
    q, reach = 1 - p, n * p + 10 * np.sqrt(n * p * (1 - p) + 1)
    most = n if n < reach else _whole(reach)
    count, chance, u = np.int64(0), of_none, _unit(rng)
    while u > chance:
        count += 1
        if count > most:
            count, chance, u = np.int64(0), of_none, _unit(rng)
        else:
            chance, u = (n - count + 1) * p * chance / (count * q), u - chance
    return count


def _btpe(rng: Any, n: Any, p: Any) -> Any:
    """Kachitvichyanukul and Schmeiser's hat: a triangle, two parallelograms and two tails."""
    q, peak = 1 - p, n * p + p
    mode = np.floor(peak)
    half, middle = np.floor(2.195 * np.sqrt(n * p * q) - 4.6 * q) + 0.5, mode + 0.5
    left, right, height = middle - half, middle + half, 0.134 + 20.5 / (15.3 + mode)
    rise, fall = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    rise, fall = rise * (1 + rise / 2), fall * (1 + fall / 2)
    body = half * (1 + 2 * height)
    with_left = body + height / rise
    while True:
        u, v = _unit(rng) * (with_left + height / fall), _unit(rng)
        if u <= half:
            return _whole(np.floor(middle - half * v + u))
        if u <= body:
            x = left + (u - half) / height
            v = v * height + 1 - abs(mode - x + 0.5) / half
            is_inside = v <= 1
        elif u <= with_left:
            x = left + log(v) / rise
            is_inside, v = x >= 0, v * (u - body) * rise
        else:
            x = right - log(v) / fall
            is_inside, v = np.floor(x) <= n, v * (u - with_left) * fall
        if is_inside and _is_under_binomial(v, _whole(np.floor(x)), _whole(mode), n, p):
            return _whole(np.floor(x))


def _is_under_binomial(v: Any, y: Any, mode: Any, n: Any, p: Any) -> Any:
    """Whether `v` is at most the chance of `y`, as a share of that of the mode."""
    q, distance = 1 - p, abs(y - mode)
    variance = n * p * q
    if not 20 < distance < variance / 2 - 1:
        odds, share = p / q, np.float64(1)
        for i in range(min(y, mode) + 1, max(y, mode) + 1):
            step = odds * (n + 1) / i - odds
            share = share * step if y > mode else share / step
        return v <= share
    slack = distance / variance * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5)
    normal, height = -distance * distance / (2 * variance), log(v)
    if not normal - slack <= height <= normal + slack:
        return height < normal - slack
    hits, misses, usual_hits, usual_misses = y + 1.0, n - y + 1.0, mode + 1.0, n + 1.0 - mode
    exact = (mode + 0.5) * log(usual_hits / hits) + (n - mode + 0.5) * log(usual_misses / misses)
    exact += (y - mode) * log(misses * p / (hits * q))
    for x in usual_hits, usual_misses, hits, misses:  # Stirling's terms, with the paper's errors
        square = x * x
        exact += (
            (13680 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320
        )
    return height <= exact


def _hypergeometric(rng: Any, good: Any, bad: Any, count: Any) -> Any:
    fewer, total = min(good, bad), good + bad
    if count > 10:
        taken = min(count, total - count)
        drawn = _ratio_of_uniforms(rng, fewer, total, count, taken)
        drawn = taken - drawn if good > bad else drawn
        return good - drawn if taken < count else drawn
    left = fewer
    for step in range(count):
        if left <= 0:
            break
        left -= _whole(np.floor(_unit(rng) + left / (total - step)))
    return count - (fewer - left) if good > bad else fewer - left


def _ratio_of_uniforms(rng: Any, fewer: Any, total: Any, count: Any, taken: Any) -> Any:
    """Stadlober's method."""

    def log_of_ways(k: Any) -> Any:
        ways = np.float64(0)
        for n in k, fewer - k, taken - k, total - fewer - taken + k:
            ways += prim.c_call((float(n + 1),), "random_loggam", np.float64)
        return ways

    share = fewer / total
    middle = taken * share + 0.5
    spread = np.sqrt(np.float64(total - taken) * count * share * (1 - share) / (total - 1) + 0.5)
    width = 1.7155277699214135 * spread + 0.8989161620588988
    at_mode = log_of_ways(_whole(np.floor(np.float64(taken + 1) * (fewer + 1) / (total + 2))))
    end = min(min(taken, fewer) + 1.0, np.floor(middle + 16 * spread))
    while True:
        u = _unit(rng)
        x = middle + width * (_unit(rng) - 0.5) / u
        if 0 <= x < end:
            gap = at_mode - log_of_ways(_whole(x))
            if u * (4 - u) - 3 <= gap or (u * (u - gap) < 1 and 2 * log(u) <= gap):
                return _whole(x)


def _uniform(rng: Any, low: Any, width: Any) -> Any:
    return low + width * _unit(rng)


def _normal(rng: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * _gauss(rng)


def _lognormal(rng: Any, mean: Any, sigma: Any) -> Any:
    return exp(_normal(rng, mean, sigma))


def _exponential(rng: Any, scale: Any) -> Any:
    return scale * _decay(rng)


def _rayleigh(rng: Any, scale: Any) -> Any:
    return scale * np.sqrt(-2 * log1p(-_unit(rng)))


def _weibull(rng: Any, a: Any) -> Any:
    return np.float64(0) if a == 0 else power(_decay(rng), 1 / a)


def _pareto(rng: Any, a: Any) -> Any:
    return exp(_decay(rng) / a) - 1


def _power(rng: Any, a: Any) -> Any:
    return power(1 - exp(-_decay(rng)), 1 / a)


def _scaled_gamma(rng: Any, shape: Any, scale: Any) -> Any:
    return scale * _gamma(rng, shape)


def _cauchy(rng: Any) -> Any:
    return _gauss(rng) / _gauss(rng)


def _f(rng: Any, above: Any, below: Any) -> Any:
    return _chisquare(rng, above) * below / (_chisquare(rng, below) * above)


def _noncentral_f(rng: Any, above: Any, below: Any, shift: Any) -> Any:
    return _noncentral_chisquare(rng, above, shift) * below / (_chisquare(rng, below) * above)


def _negative_binomial(rng: Any, n: Any, p: Any) -> Any:
    return _numpys(rng, "random_poisson", _scaled_gamma(rng, n, (1 - p) / p))


# By the name of a Generator's sampler. `RandomState` shares those that are missing.
_SAMPLERS: dict[str, Callable[..., Any]] = {
    "beta": _beta,
    "binomial": binomial,
    "chisquare": _chisquare,
    "exponential": _exponential,
    "f": _f,
    "gamma": _scaled_gamma,
    "geometric": _geometric,
    "hypergeometric": _hypergeometric,
    "lognormal": _lognormal,
    "logseries": _logseries,
    "negative_binomial": _negative_binomial,
    "noncentral_chisquare": _noncentral_chisquare,
    "noncentral_f": _noncentral_f,
    "normal": _normal,
    "pareto": _pareto,
    "power": _power,
    "rayleigh": _rayleigh,
    "standard_cauchy": _cauchy,
    "standard_exponential": _decay,
    "standard_gamma": _gamma,
    "standard_normal": _gauss,
    "standard_t": _standard_t,
    "standard_uniform": _unit,
    "uniform": _uniform,
    "vonmises": _vonmises,
    "wald": _wald,
    "weibull": _weibull,
    "zipf": _zipf,
}


@compile_time
def frozen_sampler(name: str) -> Callable[..., Any] | None:
    if np.int64 != LONG and name in _NEED_64_BITS:
        raise CompileError(f"cannot compile `RandomState.{name}` where C's `long` has 32 bits")
    return _SAMPLERS.get(name)
