"""A Generator's distributions of vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import kind, unsupported
from anfjit.passes.library.numpy.creation import as_shape
from anfjit.passes.library.numpy.lapack import stacked
from anfjit.passes.library.numpy.random_draws import BINOMIAL_CACHE_WORDS, parameter, sample
from anfjit.passes.library.registry import implements

_SMALL_CONCENTRATION = 0.1  # below this, gamma variates could all be 0, and NumPy breaks a stick


def empty_vectors(size: Any, length: int, dtype: Any) -> Any:
    return np.zeros((() if size is None else as_shape(size)) + (length,), dtype)


@implements(Generator.multivariate_normal)
def _multivariate_normal(
    rng: Any, /, mean: Any, cov: Any, size: Any = None, *, method: str = "svd"
) -> Any:
    if np.iscomplexobj(mean) or np.iscomplexobj(cov):
        raise TypeError("mean and cov must not be complex")
    mean, cov = np.asarray(mean), np.asarray(cov, float)
    if method not in ("svd", "eigh", "cholesky"):
        raise ValueError("method must be one of {'eigh', 'svd', 'cholesky'}")
    if mean.ndim != 1 or cov.shape != (len(mean), len(mean)):
        raise ValueError("mean must be a vector, and cov a square matrix of its length")
    x = empty_vectors(size, len(mean), float)
    sample(rng, "standard_normal_fill", None, x.size, x)
    return (mean + x.reshape(-1, len(mean)) @ _factor(cov, method).T).reshape(x.shape)


def _factor(cov: Any, method: str) -> Any:
    if method == "cholesky":
        return np.linalg.cholesky(cov)
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
    else:
        vectors, values, _ = np.linalg.svd(cov)
    return vectors * np.sqrt(np.abs(values))


@implements(Generator.dirichlet)
def _dirichlet(rng: Any, /, alpha: Any, size: Any = None) -> Any:
    if np.ndim(alpha) != 1:
        unsupported("`dirichlet` with concentrations that are not a vector")
    alpha = parameter(alpha)
    if (alpha < 0).any():
        raise ValueError("alpha < 0")
    result, tails = empty_vectors(size, len(alpha), float), np.cumsum(alpha[::-1])[::-1]
    are_small = len(alpha) > 0 and alpha.max() < _SMALL_CONCENTRATION
    for row in stacked(result, 1):
        if not are_small:
            normalise_gammas(rng, row, alpha)
        elif tails[0] > 0:
            _break_stick(rng, row, alpha, tails)
    return result


def normalise_gammas(rng: Any, row: Any, alpha: Any) -> None:
    total = np.float64(0)
    for place in range(len(row)):
        row[place] = sample(rng, "standard_gamma", float, alpha[place])
        total += row[place]
    row *= 1 / total


def _break_stick(rng: Any, row: Any, alpha: Any, tails: Any) -> None:
    rest = 1.0
    for place in range(len(row) - 1):
        share = sample(rng, "beta", float, alpha[place], tails[place + 1])
        row[place], rest = rest * share, rest * (1 - share)
        if tails[place + 1] == 0:
            break
    row[-1] = rest


@implements(Generator.multinomial)
def _multinomial(rng: Any, /, n: Any, pvals: Any, size: Any = None) -> Any:
    if kind(n) != Kind.NUMBER or np.ndim(pvals) != 1:
        unsupported("`multinomial` with several counts, or with other than a vector of chances")
    count, chances = parameter(n, np.int64), np.copy(parameter(pvals))
    if len(chances) == 0 or not ((chances >= 0) & (chances <= 1)).all():
        raise ValueError("pvals is empty, or pvals < 0, pvals > 1 or pvals contains NaNs")
    if chances[:-1].sum() > 1 + 1e-12 or count < 0:
        raise ValueError("sum(pvals[:-1]) > 1.0, or n < 0")
    result, cache = empty_vectors(size, len(chances), np.int64), np.zeros(BINOMIAL_CACHE_WORDS)
    for row in stacked(result, 1):
        sample(rng, "multinomial", None, count, row, chances, len(chances), cache)
    return result
