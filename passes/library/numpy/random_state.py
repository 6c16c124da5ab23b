"""What `RandomState`, and so `np.random`, has that a Generator lacks or spells differently."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import RandomState

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.types.bit_sources import NUMPY_GLOBAL
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import kind, unsupported
from anfjit.passes.library.numpy import random_legacy, random_picks
from anfjit.passes.library.numpy.lapack import stacked
from anfjit.passes.library.numpy.random_draws import (
    count_parameter,
    draw,
    parameter,
    require,
    require_long,
)
from anfjit.passes.library.numpy.random_legacy import LARGEST_LONG, LONG
from anfjit.passes.library.numpy.random_vectors import empty_vectors, normalise_gammas
from anfjit.passes.library.registry import compile_time, expands, implements


def _as_seed(seed: Any) -> Any:
    if kind(seed) in (Kind.NONE, Kind.NUMBER, Kind.ARRAY):
        return seed
    if kind(seed) not in (Kind.TUPLE, Kind.LIST, Kind.SEQUENCE, Kind.RANGE):
        unsupported("a seed that is {}", seed)
    return np.array(seed).tolist()


@expands(RandomState)
def _random_state(seed: Any = None) -> Any:
    return prim.new_generator(RandomState, _as_seed(seed))


@expands(RandomState.seed)
def _seed(rng: Any, /, seed: Any = None) -> None:
    prim.generator_state(rng, "seed", _as_seed(seed))


@expands(np.random.seed)
def _seed_global(seed: Any = None) -> None:
    prim.generator_state(NUMPY_GLOBAL, "seed_global", _as_seed(seed))


@expands(RandomState.get_state)
def _get_state(rng: Any, /) -> Any:
    state = prim.generator_state(rng, "get_state")
    if not state[0]:
        raise LeavesNativeRange("the state of this bit generator is a dict")
    return ("MT19937",) + state[1:]


@expands(RandomState.set_state)
def _set_state(rng: Any, /, state: Any) -> None:
    if kind(state) != Kind.TUPLE or len(state) < 2 or kind(state[1]) != Kind.ARRAY:
        unsupported("`set_state` with other than a tuple from `get_state`")
    prim.generator_state(rng, "set_state", state)


@implements(RandomState.random_sample, RandomState.random)
def _random_sample(rng: Any, /, size: Any = None) -> Any:
    return draw(rng, "standard_uniform", float, size, ())


@expands(np.random.ranf, np.random.sample)
def _sample_global(size: Any = None) -> Any:
    return _random_sample(NUMPY_GLOBAL, size)


@implements(RandomState.rand)
def _rand(rng: Any, /, *shape: Any) -> Any:
    return _random_sample(rng, shape if shape else None)


@implements(RandomState.standard_normal)
def _standard_normal(rng: Any, /, size: Any = None) -> Any:
    return draw(rng, "standard_normal", float, size, ())


@implements(RandomState.randn)
def _randn(rng: Any, /, *shape: Any) -> Any:
    return _standard_normal(rng, shape if shape else None)


@implements(RandomState.standard_exponential)
def _standard_exponential(rng: Any, /, size: Any = None) -> Any:
    return draw(rng, "standard_exponential", float, size, ())


@implements(RandomState.hypergeometric)
def _hypergeometric(rng: Any, /, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    good, bad, count = count_parameter(ngood), count_parameter(nbad), count_parameter(nsample)
    require((good >= 0) & (bad >= 0) & (count >= 1), "ngood < 0, nbad < 0 or nsample < 1")
    require(good + bad >= count, "ngood + nbad < nsample")
    return draw(rng, "hypergeometric", int, size, (good, bad, count))


@implements(RandomState.randint)
def _randint(rng: Any, /, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    if dtype is int and size is None and kind(low) == Kind.NUMBER:
        if high is None:
            return _one_integer(rng, 0, int(low))
        if kind(high) == Kind.NUMBER:
            return _one_integer(rng, int(low), int(high))
    return random_picks.integers(rng, low, high, size, dtype)


def _one_integer(rng: Any, low: int, high: int) -> int:
    if low >= high:
        raise ValueError("low >= high")
    if np.int64 != LONG and (low < -LARGEST_LONG - 1 or high - 1 > LARGEST_LONG):
        raise ValueError("low or high is out of bounds for int32")
    return prim.draw_between(rng, low, high, False)


@implements(RandomState.shuffle, changes_lists=True)
def _shuffle(rng: Any, /, x: Any) -> None:
    random_picks.shuffle(rng, x)


@implements(RandomState.permutation)
def _permutation(rng: Any, /, x: Any) -> Any:
    if not isinstance(x, (int, np.integer)) and np.ndim(x) == 0:
        raise IndexError("x must be an integer or at least 1-dimensional")
    return random_picks.permutation(rng, x)


@implements(RandomState.choice)
def _choice(rng: Any, /, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    a = np.asarray(a)
    if a.ndim > 1:
        raise ValueError("a must be 1-dimensional")
    if size is None and p is None and a.ndim == 1:
        if replace:
            return a[_one_integer(rng, 0, len(a))]
    return random_picks.choice(rng, a, size, replace, p)


@implements(RandomState.multivariate_normal)
def _multivariate_normal(
    rng: Any, /, mean: Any, cov: Any, size: Any = None, check_valid: str = "warn", tol: Any = 1e-8
) -> Any:
    if np.iscomplexobj(mean) or np.iscomplexobj(cov):
        unsupported("`multivariate_normal` of complex numbers")
    mean, cov = np.asarray(mean), np.asarray(cov, float)
    if mean.ndim != 1 or cov.shape != (len(mean), len(mean)):
        raise ValueError("mean must be a vector, and cov a square matrix of its length")
    x = _standard_normal(rng, empty_vectors(size, len(mean), float).shape)
    rows = x.reshape(-1, len(mean))
    _, values, vectors = np.linalg.svd(cov)
    if check_valid not in ("ignore", "warn", "raise"):
        raise ValueError("check_valid must equal 'warn', 'raise', or 'ignore'")
    if check_valid == "raise" and not np.allclose(vectors.T * values @ vectors, cov, tol, tol):
        raise ValueError("covariance is not symmetric positive-semidefinite.")
    return (rows @ (np.sqrt(values)[:, None] * vectors) + mean).reshape(x.shape)


@implements(RandomState.dirichlet)
def _dirichlet(rng: Any, /, alpha: Any, size: Any = None) -> Any:
    if np.ndim(alpha) != 1:
        unsupported("`dirichlet` with concentrations that are not a vector")
    alpha = parameter(alpha)
    require(~(alpha <= 0), "alpha <= 0")
    result = empty_vectors(size, len(alpha), float)
    for row in stacked(result, 1):
        normalise_gammas(rng, row, alpha)
    return result


@compile_time
def _draws_for_no_chance() -> bool:
    """Whether `multinomial` spends a draw on a count that must be 0. NumPy's versions differ."""
    rng = RandomState(0)
    rng.multinomial(1, [0.0, 1.0])
    return rng.random() != RandomState(0).random()


@implements(RandomState.multinomial)
def _multinomial(rng: Any, /, n: Any, pvals: Any, size: Any = None) -> Any:
    if kind(n) != Kind.NUMBER or np.ndim(pvals) != 1:
        unsupported("`multinomial` with several counts, or with other than a vector of chances")
    count, chances = np.int64(int(n)), parameter(pvals)
    require((chances >= 0) & (chances <= 1), "pvals < 0, pvals > 1 or pvals contains NaNs")
    if chances[:-1].sum() > 1 + 1e-12 or count < 0:
        raise ValueError("sum(pvals[:-1]) > 1.0, or n < 0")
    require_long(rng, count)
    result = empty_vectors(size, len(chances), LONG)
    for row in stacked(result, 1)[: result.size]:
        left, rest = count, np.float64(1)
        for place in range(len(row) - 1):
            if _draws_for_no_chance() or (left != 0 and chances[place] / rest != 0):
                row[place] = random_legacy.binomial(rng, chances[place] / rest, left)
            left, rest = left - row[place], rest - chances[place]
            if left <= 0:
                break
        row[-1] = max(left, np.int64(0))
    return result
