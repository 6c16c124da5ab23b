"""`random.Random`, and so the functions of `random`. They spend its bits just as CPython does."""

from __future__ import annotations

import bisect
import itertools
import math
import sys
from random import Random
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import dtype_of, is_python_number, kind, unsupported
from anfjit.passes.library.numpy import libm
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import expands

_KINDERMAN_MONAHAN = 4 * math.exp(-0.5) / math.sqrt(2)
_LOG_4, _CHENG = math.log(4), 1 + math.log(4.5)
_HAS_DEFAULT_RATE = sys.version_info >= (3, 12)
_ADDS_ONE = "randrange" in Random.randint.__code__.co_names  # until Python 3.14


def _as_seed(seed: Any) -> Any:
    if kind(seed) not in (Kind.NONE, Kind.NUMBER) and not isinstance(seed, (str, bytes)):
        unsupported("a seed that is {}", seed)
    return seed


@expands(Random)
def _new(x: Any = None) -> Any:
    return prim.new_generator(Random, _as_seed(x))


@expands(Random.seed)
def _seed(rng: Any, /, a: Any = None) -> None:
    prim.generator_state(rng, "seed", _as_seed(a))


@expands(Random.getstate)
def _getstate(rng: Any, /) -> Any:
    words, gauss = prim.generator_state(rng, "getstate")
    return 3, tuple(words.tolist()), gauss


@expands(Random.setstate)
def _setstate(rng: Any, /, state: Any) -> None:
    if kind(state) != Kind.TUPLE or len(state) != 3 or kind(state[1]) != Kind.SEQUENCE:
        unsupported("`setstate` with other than a tuple from `getstate`")
    prim.generator_state(rng, "setstate", state[0], np.array(state[1]), state[2])


@expands(Random.random)
def _unit(rng: Any, /) -> float:
    return prim.draw_uniform(rng)


# Integers and sequences


@expands(Random.getrandbits)
def _getrandbits(rng: Any, k: Any, /) -> int:
    count = as_index(k)
    if count < 0:
        raise ValueError("number of bits must be non-negative")
    if count > 63:
        raise LeavesNativeRange("a Python int does not fit in 64 bits")
    return prim.draw_bits(rng, count)


def _bound(x: Any) -> int:
    if not isinstance(x, (int, np.integer)):  # Python's versions differ on floats
        unsupported("a random integer with a bound that is {}", x)
    return int(x)


def _below(rng: Any, count: int) -> int:
    return prim.draw_between(rng, 0, count, False)


@expands(Random.randint)
def _randint(rng: Any, /, a: Any, b: Any) -> int:
    if _ADDS_ONE and not is_python_number(b):  # the sum has its dtype, and may wrap
        return _randrange(rng, a, b + 1)
    low, high = _bound(a), _bound(b)
    if low > high:
        raise ValueError("empty range for randint()")
    return prim.draw_between(rng, low, high, True)


@expands(Random.randrange)
def _randrange(rng: Any, /, start: Any, stop: Any = None, step: Any = 1) -> int:
    low, high = (0, _bound(start)) if stop is None else (_bound(start), _bound(stop))
    if stop is None and (type(step) is not int or step != 1):
        raise TypeError("Missing a non-None stop argument")
    if _bound(step) == 1:
        if low >= high:
            raise ValueError("empty range for randrange()")
        return prim.draw_between(rng, low, high, False)
    if not (choices := range(low, high, int(step))):
        raise ValueError("empty range for randrange()")
    return choices[_below(rng, len(choices))]


@expands(Random.choice)
def _choice(rng: Any, /, seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return seq[_below(rng, len(seq))]


@expands(Random.shuffle)
def _shuffle(rng: Any, /, x: Any) -> None:
    for last in range(len(x) - 1, 0, -1):
        other = prim.draw_between(rng, 0, last, True)
        x[last], x[other] = x[other], x[last]


@expands(Random.sample)
def _sample(rng: Any, /, population: Any, k: Any) -> Any:
    if kind(population) in (Kind.ARRAY, Kind.SET, Kind.DICT, Kind.DICT_KEYS, Kind.DICT_VALUES):
        raise TypeError("Population must be a sequence.  For dicts or sets, use sorted(d).")
    if kind(population) not in (Kind.LIST, Kind.TUPLE, Kind.SEQUENCE, Kind.RANGE, Kind.DEQUE):
        if not isinstance(population, str):
            unsupported("`sample` of {}", population)
    if not 0 <= k <= len(population):
        raise ValueError("Sample larger than population or is negative")
    return [population[place] for place in _distinct(rng, len(population), as_index(k))]


def _distinct(rng: Any, size: int, count: int) -> Any:
    """CPython draws from a shrinking pool if that would take less memory than a set."""
    table, places = 0, []
    while count > 5 and table // 3 < count:
        table = max(table << 2 & sys.maxsize, 1)
    if size - 21 <= table:
        pool = np.arange(size)
        for left in range(size, size - count, -1):
            drawn = _below(rng, left)
            places.append(int(pool[drawn]))
            pool[drawn] = pool[left - 1]
        return places
    taken = set()
    while len(places) < count:
        if (drawn := _below(rng, size)) not in taken:
            taken.add(drawn)
            places.append(drawn)
    return places


@expands(Random.choices)
def _choices(
    rng: Any, /, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1
) -> Any:
    size = len(population)
    if weights is None and cum_weights is None:
        return [population[int(_unit(rng) * size)] for _ in range(k)]
    if weights is not None and cum_weights is not None:
        raise TypeError("Cannot specify both weights and cumulative weights")
    edges = list(itertools.accumulate(weights)) if cum_weights is None else cum_weights
    if len(edges) != size:
        raise ValueError("The number of weights does not match the population")
    total = edges[-1] + 0.0
    if not 0 < total < math.inf:
        raise ValueError("Total of weights must be finite, and greater than zero")
    return [population[bisect.bisect(edges, _unit(rng) * total, 0, size - 1)] for _ in range(k)]


# Real numbers. Their arithmetic is Python's, so a parameter may be any number, or even an array.


def _log(x: Any) -> float:
    if x <= 0:
        raise ValueError("math domain error")
    return float(libm.log(x))


def _exp(x: Any) -> float:
    result = float(libm.exp(float(x)))
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result


def _power(base: Any, exponent: Any) -> Any:
    """`**` of floats, of which the first is not negative."""
    for x in base, exponent:
        if kind(x) != Kind.NUMBER or dtype_of(x) != np.float64:
            unsupported("this distribution with a parameter that is {}", x)
    result = libm.power(base, exponent)
    if not (is_python_number(base) and is_python_number(exponent)):
        return result
    if math.isinf(result) and math.isfinite(base) and math.isfinite(exponent):
        if base == 0:
            raise ZeroDivisionError("0.0 cannot be raised to a negative power")
        raise OverflowError("Numerical result out of range")
    return float(result)


def _decay(rng: Any) -> float:
    return -float(libm.log(1.0 - _unit(rng)))


@expands(Random.uniform)
def _uniform(rng: Any, /, a: Any, b: Any) -> Any:
    return a + (b - a) * _unit(rng)


@expands(Random.triangular)
def _triangular(rng: Any, /, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
    u, peak = _unit(rng), 0.5
    if mode is not None:
        rise, width = mode - low, high - low
        if is_python_number(rise) and is_python_number(width) and width == 0:
            return low
        peak = rise / width
    if u > peak:
        return high + (low - high) * math.sqrt((1.0 - u) * (1.0 - peak))
    return low + (high - low) * math.sqrt(u * peak)


@expands(Random.gauss)
def _gauss(rng: Any, /, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return mu + prim.draw_gauss(rng) * sigma


@expands(Random.normalvariate)
def _normalvariate(rng: Any, /, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return mu + _ratio_of_uniforms(rng) * sigma


def _ratio_of_uniforms(rng: Any) -> float:
    while True:
        above, below = _unit(rng) - 0.5, 1.0 - _unit(rng)
        ratio = _KINDERMAN_MONAHAN * above / below
        if ratio * ratio / 4 <= -libm.log(below):
            return ratio


@expands(Random.lognormvariate)
def _lognormvariate(rng: Any, /, mu: Any, sigma: Any) -> float:
    return _exp(_normalvariate(rng, mu, sigma))


@expands(Random.expovariate)
def _expovariate(rng: Any, /, lambd: Any = ...) -> Any:
    if lambd is not ...:
        return _decay(rng) / lambd
    if not _HAS_DEFAULT_RATE:
        raise TypeError("expovariate() missing 1 required positional argument: 'lambd'")
    return _decay(rng)


@expands(Random.paretovariate)
def _paretovariate(rng: Any, /, alpha: Any) -> Any:
    return _power(1.0 - _unit(rng), -1.0 / alpha)


@expands(Random.weibullvariate)
def _weibullvariate(rng: Any, /, alpha: Any, beta: Any) -> Any:
    return alpha * _power(_decay(rng), 1.0 / beta)


@expands(Random.vonmisesvariate)
def _vonmisesvariate(rng: Any, /, mu: Any, kappa: Any) -> Any:
    if kappa <= 1e-6:
        return math.tau * _unit(rng)
    half = 0.5 / kappa
    r = half + math.sqrt(1.0 + half * half)
    while True:
        z, u = float(libm.cos(math.pi * _unit(rng))), _unit(rng)
        share = z / (r + z)
        if u < 1.0 - share * share or u <= (1.0 - share) * _exp(share):
            cosine = (1.0 / r + z) / (1.0 + 1.0 / r * z)
            turn = float(libm.acos(cosine))
            return (mu + turn if _unit(rng) > 0.5 else mu - turn) % math.tau


@expands(Random.gammavariate)
def _gammavariate(rng: Any, /, alpha: Any, beta: Any) -> Any:
    if alpha <= 0.0 or beta <= 0.0:
        raise ValueError("gammavariate: alpha and beta must be > 0.0")
    if alpha > 1.0:
        return _cheng(rng, alpha) * beta
    return (_decay(rng) if alpha == 1.0 else _ahrens_dieter(rng, alpha)) * beta


def _cheng(rng: Any, shape: Any) -> Any:
    width = math.sqrt(2.0 * shape - 1.0)
    while True:
        if 1e-7 < (u := _unit(rng)) < 0.9999999:
            level, logit = u * u * (1.0 - _unit(rng)), _log(u / (1.0 - u)) / width
            x = shape * _exp(logit)
            height = shape - _LOG_4 + (shape + width) * logit - x
            if height + _CHENG - 4.5 * level >= 0.0 or height >= _log(level):
                return x


def _ahrens_dieter(rng: Any, shape: Any) -> Any:
    area = (math.e + shape) / math.e
    while True:
        if (place := area * _unit(rng)) <= 1.0:
            x = _power(place, 1.0 / shape)
            if _unit(rng) <= _exp(-x):
                return x
        else:
            tail = -_log((area - place) / shape)
            if _unit(rng) <= _power(tail, shape - 1.0):
                return tail


@expands(Random.betavariate)
def _betavariate(rng: Any, /, alpha: Any, beta: Any) -> Any:
    first = _gammavariate(rng, alpha, 1.0)
    return first / (first + _gammavariate(rng, beta, 1.0)) if first else 0.0
