"""The distributions of `Generator` and `RandomState`: their parameters, checks and shapes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import as_dtype, kind, unsupported
from anfjit.passes.library.numpy import libm
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.numpy.lapack import stacked
from anfjit.passes.library.numpy.random_legacy import LARGEST_LONG, LONG, frozen_sampler
from anfjit.passes.library.registry import compile_time, implements

_LARGEST_INT = float(np.iinfo(np.int64).max)
_LARGEST_POISSON_MEAN = _LARGEST_INT - 10 * _LARGEST_INT**0.5
_LARGEST_LEGACY_MEAN = LARGEST_LONG - 10 * LARGEST_LONG**0.5
BINOMIAL_CACHE_WORDS = 32  # room for a `binomial_t`


def sample(rng: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call the sampler `name`: NumPy's own in C, unless `RandomState` has a frozen one."""
    if type(rng) is RandomState and (frozen := frozen_sampler(name)) is not None:
        return result(frozen(rng, *arguments))
    source = prim.tuple_get(rng, 0)
    # The samplers' own last step, done here so that it can be differentiated.
    if name in ("normal", "uniform"):
        unit = prim.c_call((source, 0.0, 1.0), _symbol(name), result)
        return float(arguments[0] + arguments[1] * unit)
    if name == "lognormal":
        return float(libm.exp(arguments[0] + arguments[1] * sample(rng, "standard_normal", float)))
    if name == "exponential":
        return float(arguments[0] * prim.c_call((source, 1.0), _symbol(name), result))
    return prim.c_call((source,) + arguments, _symbol(name), result)


@compile_time
def _symbol(name: str) -> str:
    return f"random_{name}"


def shape_for(size: Any) -> Any:
    if kind(size) not in (Kind.NUMBER, Kind.TUPLE):
        unsupported("a `size` that is {}", size)
    return size


def parameter(x: Any, dtype: Any = np.float64) -> Any:
    """A number, or else an array that has a dimension."""
    if type(x) is float and dtype is np.float64:
        return np.float64(x)
    x = np.asarray(x)
    if not _is_safe(x.dtype, dtype):
        raise TypeError("a parameter of the distribution has the wrong type")
    return prim.astype(x[()] if x.ndim == 0 else x, as_dtype(dtype))


@compile_time
def _is_safe(source: np.dtype[Any], target: Any) -> bool:
    return bool(np.can_cast(source, target))


def integer_dtype(rng: Any) -> Any:
    return LONG if type(rng) is RandomState else np.dtype(np.int64)


def require_long(rng: Any, count: Any) -> None:
    if integer_dtype(rng) != np.int64 and np.any(count > LARGEST_LONG):
        raise LeavesNativeRange("the count does not fit C's `long`")


def count_parameter(n: Any) -> Any:
    return parameter(int(n) if kind(n) == Kind.NUMBER else n, np.int64)


def output_for(size: Any, dtype: Any, parameters: Any) -> Any:
    """An array for one draw per element of `size`, or of the parameters broadcast together."""
    together: Any = np.int8(0)
    for x in parameters:
        if kind(x) == Kind.ARRAY:
            together = together + np.zeros(x.shape, np.int8)
    out = np.empty(together.shape if size is None else shape_for(size), dtype)
    if together.ndim > out.ndim:
        raise ValueError("size is not compatible with the shapes of the parameters")
    return out


def spread(parameters: Any, shape: Any) -> Any:
    """Each array among the parameters, broadcast to `shape` and flattened."""
    flat: Any = ()
    for x in parameters:
        if kind(x) == Kind.ARRAY:
            copy = np.empty(shape, x.dtype)
            copy[...] = x
            flat += (stacked(copy, 0),)
        else:
            flat += (x,)
    return flat


def at(parameters: Any, position: Any) -> Any:
    picked: Any = ()
    for x in parameters:
        picked += (x[position] if kind(x) == Kind.ARRAY else x,)
    return picked


def draw(rng: Any, name: str, result: Any, size: Any, parameters: Any, rest: Any = ()) -> Any:
    if size is None and Kind.ARRAY not in each(kind, parameters):
        return sample(rng, name, result, *parameters, *rest)
    out = output_for(size, integer_dtype(rng) if result is int else result, parameters)
    flat, given = stacked(out, 0), spread(parameters, out.shape)
    for position in range(len(flat)):
        flat[position] = sample(rng, name, result, *at(given, position), *rest)
    return out


def require(holds: Any, complaint: str) -> None:
    if not (holds if kind(holds) == Kind.NUMBER else np.all(holds)):
        raise ValueError(complaint)


def _non_negative(x: Any, complaint: str) -> Any:
    """NaN passes, and negative zero does not."""
    x = parameter(x)
    require((x != x) | (np.copysign(1.0, x) > 0), complaint)
    return x


def _positive(x: Any, complaint: str) -> Any:
    x = parameter(x)
    require(~(x <= 0), complaint)
    return x


@compile_time
def _filler(name: str, dtype: np.dtype[Any]) -> str:
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"Unsupported dtype {dtype!r} for {name}")
    return f"{name}_fill" if dtype == np.float64 else f"{name}_fill_f"


def _standard(rng: Any, name: str, size: Any, dtype: Any) -> Any:
    filler = _filler(name, as_dtype(dtype))
    if size is None and as_dtype(dtype) == np.float64 and name != "standard_exponential_inv":
        return sample(rng, name, float)
    out = np.empty(() if size is None else shape_for(size), dtype)
    sample(rng, filler, None, out.size, out)
    return float(out[()]) if size is None else out


@implements(Generator.random)
def random(rng: Any, /, size: Any = None, dtype: Any = np.float64) -> Any:
    return _standard(rng, "standard_uniform", size, dtype)


@implements(Generator.standard_normal)
def _standard_normal(rng: Any, /, size: Any = None, dtype: Any = np.float64) -> Any:
    return _standard(rng, "standard_normal", size, dtype)


@implements(Generator.standard_exponential)
def _standard_exponential(rng: Any, /, size: Any = None, dtype: Any = np.float64) -> Any:
    return _standard(rng, "standard_exponential", size, dtype)


@implements(Generator.uniform, RandomState.uniform)
def _uniform(rng: Any, /, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low = parameter(low)
    width = parameter(high) - low
    if not np.all(np.isfinite(width)):
        raise OverflowError("high - low range exceeds valid bounds")
    if type(rng) is Generator:
        width = _non_negative(width, "high - low < 0")
    return draw(rng, "uniform", float, size, (low, width))


def _located(rng: Any, name: str, loc: Any, scale: Any, size: Any) -> Any:
    return draw(rng, name, float, size, (parameter(loc), _non_negative(scale, "scale < 0")))


@implements(Generator.normal, RandomState.normal)
def _normal(rng: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _located(rng, "normal", loc, scale, size)


@implements(Generator.laplace, RandomState.laplace)
def _laplace(rng: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _located(rng, "laplace", loc, scale, size)


@implements(Generator.logistic, RandomState.logistic)
def _logistic(rng: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _located(rng, "logistic", loc, scale, size)


@implements(Generator.gumbel, RandomState.gumbel)
def _gumbel(rng: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _located(rng, "gumbel", loc, scale, size)


@implements(Generator.lognormal, RandomState.lognormal)
def _lognormal(rng: Any, /, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return _located(rng, "lognormal", mean, sigma, size)


@implements(Generator.exponential, RandomState.exponential)
def _exponential(rng: Any, /, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "exponential", float, size, (_non_negative(scale, "scale < 0"),))


@implements(Generator.rayleigh, RandomState.rayleigh)
def _rayleigh(rng: Any, /, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "rayleigh", float, size, (_non_negative(scale, "scale < 0"),))


@implements(Generator.weibull, RandomState.weibull)
def _weibull(rng: Any, /, a: Any, size: Any = None) -> Any:
    return draw(rng, "weibull", float, size, (_non_negative(a, "a < 0"),))


@implements(Generator.standard_gamma, RandomState.standard_gamma)
def _standard_gamma(rng: Any, /, shape: Any, size: Any = None) -> Any:
    return draw(rng, "standard_gamma", float, size, (_non_negative(shape, "shape < 0"),))


@implements(Generator.gamma, RandomState.gamma)
def _gamma(rng: Any, /, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    parameters = _non_negative(shape, "shape < 0"), _non_negative(scale, "scale < 0")
    return draw(rng, "gamma", float, size, parameters)


@implements(Generator.beta, RandomState.beta)
def _beta(rng: Any, /, a: Any, b: Any, size: Any = None) -> Any:
    return draw(rng, "beta", float, size, (_positive(a, "a <= 0"), _positive(b, "b <= 0")))


@implements(Generator.chisquare, RandomState.chisquare)
def _chisquare(rng: Any, /, df: Any, size: Any = None) -> Any:
    return draw(rng, "chisquare", float, size, (_positive(df, "df <= 0"),))


@implements(Generator.standard_t, RandomState.standard_t)
def _standard_t(rng: Any, /, df: Any, size: Any = None) -> Any:
    return draw(rng, "standard_t", float, size, (_positive(df, "df <= 0"),))


@implements(Generator.pareto, RandomState.pareto)
def _pareto(rng: Any, /, a: Any, size: Any = None) -> Any:
    return draw(rng, "pareto", float, size, (_positive(a, "a <= 0"),))


@implements(Generator.standard_cauchy, RandomState.standard_cauchy)
def _standard_cauchy(rng: Any, /, size: Any = None) -> Any:
    return draw(rng, "standard_cauchy", float, size, ())


@implements(Generator.poisson, RandomState.poisson)
def _poisson(rng: Any, /, lam: Any = 1.0, size: Any = None) -> Any:
    lam = parameter(lam)
    largest = _LARGEST_LEGACY_MEAN if type(rng) is RandomState else _LARGEST_POISSON_MEAN
    require((lam >= 0) & (lam <= largest), "lam is negative, NaN or too large")
    return draw(rng, "poisson", int, size, (lam,))


@implements(Generator.geometric, RandomState.geometric)
def _geometric(rng: Any, /, p: Any, size: Any = None) -> Any:
    p = parameter(p)
    require((p > 0) & (p <= 1), "p <= 0, p > 1 or p is NaN")
    return draw(rng, "geometric", int, size, (p,))


@implements(Generator.binomial, RandomState.binomial)
def _binomial(rng: Any, /, n: Any, p: Any, size: Any = None) -> Any:
    n, p = count_parameter(n), parameter(p)
    require((p >= 0) & (p <= 1), "p < 0, p > 1 or p is NaN")
    require(n >= 0, "n < 0")
    require_long(rng, n)
    cache = (np.zeros(BINOMIAL_CACHE_WORDS),) if type(rng) is Generator else ()
    return draw(rng, "binomial", int, size, (p, n), cache)


@implements(Generator.negative_binomial, RandomState.negative_binomial)
def _negative_binomial(rng: Any, /, n: Any, p: Any, size: Any = None) -> Any:
    n, p = parameter(n), parameter(p)
    require(~(n <= 0) & (p >= 0) & (p <= 1), "n <= 0, p < 0, p > 1 or p is NaN")
    if type(rng) is Generator:
        require((n > 0) & (p > 0), "n is NaN, or p is 0")
        require(~((1 - p) / p * (n + 10 * np.sqrt(n)) > _LARGEST_POISSON_MEAN), "n too large for p")
    return draw(rng, "negative_binomial", int, size, (n, p))


@implements(Generator.zipf, RandomState.zipf)
def _zipf(rng: Any, /, a: Any, size: Any = None) -> Any:
    a = parameter(a)
    require(a > 1, "a <= 1 or a is NaN")
    return draw(rng, "zipf", int, size, (a,))


@implements(Generator.f, RandomState.f)
def _f(rng: Any, /, dfnum: Any, dfden: Any, size: Any = None) -> Any:
    parameters = _positive(dfnum, "dfnum <= 0"), _positive(dfden, "dfden <= 0")
    return draw(rng, "f", float, size, parameters)


@implements(Generator.noncentral_chisquare, RandomState.noncentral_chisquare)
def _noncentral_chisquare(rng: Any, /, df: Any, nonc: Any, size: Any = None) -> Any:
    parameters = _positive(df, "df <= 0"), _non_negative(nonc, "nonc < 0")
    return draw(rng, "noncentral_chisquare", float, size, parameters)


@implements(Generator.noncentral_f, RandomState.noncentral_f)
def _noncentral_f(rng: Any, /, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
    freedom = _positive(dfnum, "dfnum <= 0"), _positive(dfden, "dfden <= 0")
    return draw(rng, "noncentral_f", float, size, freedom + (_non_negative(nonc, "nonc < 0"),))


@implements(Generator.logseries, RandomState.logseries)
def _logseries(rng: Any, /, p: Any, size: Any = None) -> Any:
    p = parameter(p)
    require((p >= 0) & (p < 1), "p < 0, p >= 1 or p is NaN")
    return draw(rng, "logseries", int, size, (p,))


@implements(Generator.power, RandomState.power)
def _power(rng: Any, /, a: Any, size: Any = None) -> Any:
    return draw(rng, "power", float, size, (_positive(a, "a <= 0"),))


@implements(Generator.vonmises, RandomState.vonmises)
def _vonmises(rng: Any, /, mu: Any, kappa: Any, size: Any = None) -> Any:
    return _located(rng, "vonmises", mu, kappa, size)


@implements(Generator.wald, RandomState.wald)
def _wald(rng: Any, /, mean: Any, scale: Any, size: Any = None) -> Any:
    parameters = _positive(mean, "mean <= 0"), _positive(scale, "scale <= 0")
    return draw(rng, "wald", float, size, parameters)


@implements(Generator.triangular, RandomState.triangular)
def _triangular(rng: Any, /, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    left, mode, right = parameter(left), parameter(mode), parameter(right)
    require(~((left > mode) | (mode > right) | (left == right)), "not left <= mode <= right")
    return draw(rng, "triangular", float, size, (left, mode, right))
