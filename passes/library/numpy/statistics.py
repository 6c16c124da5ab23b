"""Order statistics, weighted means and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    dtype_of,
    is_python_number,
    kind,
    one_axis,
    typeof,
    unsupported,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    accumulator,
    common_dtype,
    deliver,
    dtype_from,
    one_or_several,
    operand,
    reduced_shape,
    unwrapped,
)
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.lapack import adjoint
from anfjit.passes.library.numpy.ranking import LONG, count_numbers, ranked, real_lanes, sorted_rows
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.selection import spread_along
from anfjit.passes.library.registry import compile_time, implements

# Hyndman and Fan's plotting positions: rank k of n stands at (k - alpha) / (n + 1 - alpha - beta).
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_FEW = 4  # quantiles, beyond which one sort is quicker than a selection for each
_PICKS = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
_METHODS = (*_PICKS, *_PLOTTING_POSITIONS, "linear", "midpoint", "averaged_inverted_cdf")


def _medians(a: Any, axis: Any, keepdims: bool, skips_nan: bool) -> Any:
    a = np.asarray(a)
    rows = real_lanes(a, axis)
    is_sorted = rows.shape[1] <= LONG
    rows = sorted_rows(rows) if is_sorted else rows
    result = np.full(len(rows), np.nan, dtype_of(a) if a.dtype.kind == "f" else float)
    for place in range(len(rows)):
        count = count_numbers(rows[place])
        if count and (skips_nan or count == rows.shape[1]):
            below, above = ranked(rows[place], (count - 1) // 2, count // 2, is_sorted)
            middle = cast(below, accumulator(result.dtype))
            result[place] = middle if count % 2 else (middle + above) / 2
    return unwrapped(prim.reshape(result, *reduced_shape(a, axis, keepdims)))


@implements(np.median)
def _median(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return deliver(_medians(a, axis, keepdims, False), out)


@implements(np.nanmedian)
def _nanmedian(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return deliver(_medians(a, axis, keepdims, True), out)


@compile_time
def _alpha_and_beta(method: str) -> tuple[float, float]:
    return _PLOTTING_POSITIONS[method]


def _position(count: int, fraction: Any, method: str) -> Any:
    """Where the quantile lies among the sorted values, which may be between two or beyond all."""
    if method in ("linear", "lower", "higher", "nearest", "midpoint"):
        return (count - 1) * fraction
    if method in ("inverted_cdf", "averaged_inverted_cdf", "closest_observation"):
        return count * fraction - 1 - (0.5 if method == "closest_observation" else 0)
    alpha, beta = _alpha_and_beta(method)
    return count * fraction + (alpha + fraction * (1 - alpha - beta)) - 1


def _pick(position: Any, method: str) -> int:
    if method in ("lower", "nearest"):
        return int(np.floor(position) if method == "lower" else np.rint(position))
    above = int(np.ceil(position))
    is_tie = method == "closest_observation" and above == position
    return above + int(is_tie and (above % 2 == 0) == versions.closest_is_even())


def _between(row: Any, is_sorted: bool, count: int, fraction: Any, method: str, weak: bool) -> Any:
    position = _position(count, fraction, method)
    if method in _PICKS:
        rank = min(max(_pick(position, method), 0), count - 1)
        return ranked(row, rank, rank, is_sorted)[0]
    low, share = int(np.floor(position)), position - np.floor(position)
    if method == "midpoint":
        share = 0.5 * int(share != 0) + 0 * share
    elif method == "averaged_inverted_cdf":
        share = (1.0 if share else 0.5) + 0 * share
    first, second = min(max(low, 0), count - 1), min(max(low + 1, 0), count - 1)
    below, above = ranked(row, first, second, is_sorted)
    weight = float(share) if weak else share
    gap = above - below
    return above - gap * (1 - weight) if weight >= 0.5 else below + gap * weight


def _quantiles(function: Any, a: Any, q: Any, axis: Any, method: str, keepdims: bool) -> Any:
    a, q = np.asarray(a), operand(q)
    if method not in _METHODS or dtype_of(q).kind not in "iuf":
        unsupported("a quantile by this method, or at {}", q)
    skips_nan = function is np.nanquantile or function is np.nanpercentile
    is_narrowed = a.dtype.kind == "f" and a.dtype.itemsize < 8 and versions.quantile_narrows()
    if function is np.percentile or function is np.nanpercentile:
        fractions = flat(q / (dtype_of(a).type(100) if is_narrowed else 100))
    else:
        fractions = flat(cast(q, dtype_of(a)) if is_narrowed and isinstance(q, (int, float)) else q)
    if fractions.dtype == np.float16 and versions.quantile_widens_halves():
        unsupported("a quantile at {}", q)
    if not ((fractions >= 0) & (fractions <= 1)).all():
        raise ValueError("a quantile must be from 0 to 1, and a percentile from 0 to 100")
    dtype = dtype_from(function, typeof(a), typeof(q), method=method)
    rows = real_lanes(a, axis)
    if rows.shape[1] == 0 and not (skips_nan and dtype.kind == "f"):
        raise IndexError("cannot take a quantile of no elements")
    if skips_nan and np.ndim(q) > 0 and a.size == 0:
        raise LeavesNativeRange("NumPy leaves out the axis of `q` for an empty array")
    if fractions.dtype.kind == "f" and fractions.dtype.itemsize < 8:
        if rows.shape[1] > (2**11 if fractions.dtype == np.float16 else 2**24):
            raise LeavesNativeRange("the dtype of `q` cannot count so many elements")
    result = np.full((len(fractions), len(rows)), np.nan if dtype.kind == "f" else 0, dtype)
    is_sorted = rows.shape[1] <= LONG or len(fractions) > _FEW
    weak = is_python_number(q) and not is_narrowed
    rows = sorted_rows(rows) if is_sorted else rows
    for place in range(len(rows)):
        count = count_numbers(rows[place])
        if count and (skips_nan or count == rows.shape[1]):
            for which in range(len(fractions)):
                found = _between(rows[place], is_sorted, count, fractions[which], method, weak)
                result[which, place] = found
    return unwrapped(prim.reshape(result, *np.shape(q), *reduced_shape(a, axis, keepdims)))


def _register_quantile(function: Any) -> None:
    @implements(function)
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        return deliver(_quantiles(function, a, q, axis, method, keepdims), out)


for _function in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile):
    _register_quantile(_function)


@implements(np.average)
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a, axis = np.asarray(a), one_or_several(axis)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        scale = cast(a.size / result.size, result.dtype) if returned else None
    else:
        w = _aligned_weights(a, np.asarray(weights), axis)
        dtype = common_dtype(a.dtype, w.dtype, float if a.dtype.kind in "biu" else a.dtype)
        scale = w.sum(axis, dtype, keepdims=keepdims)
        if (scale == 0).any():
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = (cast(a, dtype) * cast(w, dtype)).sum(axis, keepdims=keepdims) / scale
    return (result, unwrapped(np.full(result.shape, scale))) if returned else result


def _aligned_weights(a: Any, w: Any, axis: Any) -> Any:
    if axis is None:
        if w.shape != a.shape:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        return w
    if w.ndim != a.ndim and kind(axis) == Kind.TUPLE:
        unsupported("`average` with weights for some of the axes")
    if w.shape != (a.shape if w.ndim == a.ndim else (a.shape[one_axis(axis, a.ndim)],)):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    return w if w.ndim == a.ndim else spread_along(w, one_axis(axis, a.ndim), a.ndim)


def _variables(x: Any, rowvar: bool) -> Any:
    """A row for each variable."""
    x = np.asarray(x)
    if x.ndim > 2:
        raise ValueError("the observations have more than 2 dimensions")
    if x.ndim == 2 and not versions.cov_turns_one_row() and len(x) == 1:
        return x
    return x.T if x.ndim == 2 and not rowvar else np.atleast_2d(x)


def _observation_weights(given: Any, count: int) -> Any:
    if given is None:
        return np.ones(count)
    weights = np.asarray(given, float)
    if weights.shape != (count,):
        raise RuntimeError("the weights must be a vector with one for each observation")
    if (weights < 0).any():
        raise ValueError("weights cannot be negative")
    return weights


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
) -> Any:
    x = _variables(m, rowvar)
    if y is not None:
        other = _variables(y, rowvar)
        is_turned = versions.cov_turns_one_row() and not rowvar and np.ndim(y) == 2 and len(y) == 1
        x = np.concatenate((x, other.T if is_turned else other))
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    x = cast(x, common_dtype(x.dtype, float))
    lost = int(not bias) if ddof is None else int(ddof)
    if fweights is None and aweights is None:
        centred = weighted = x - x.mean(1, keepdims=True)
        freedom = np.float64(x.shape[1] - lost)
    else:
        if fweights is not None and (np.asarray(fweights, float) % 1 != 0).any():
            raise TypeError("fweights must be integer")
        counts = _observation_weights(fweights, x.shape[1])
        trust = _observation_weights(aweights, x.shape[1])
        weights = counts * trust
        centred = x - _average(x, 1, weights, keepdims=True)
        weighted = centred * weights
        freedom = weights.sum() - lost * ((weights * trust).sum() / weights.sum())
    result = np.matmul(centred, adjoint(weighted)) * (1 / np.maximum(freedom, 0))
    return result.reshape(()) if len(result) == 1 else result


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    return _normalised(cov(x, y, rowvar))


def _normalised(c: Any) -> Any:
    if c.ndim == 0:
        return c / c
    deviation = np.sqrt(np.diagonal(c).real)
    c = c / deviation[:, None] / deviation
    if c.dtype.kind != "c":
        return np.clip(c, -1, 1)
    return prim.from_parts(np.clip(prim.real(c), -1, 1), np.clip(prim.imag(c), -1, 1))
