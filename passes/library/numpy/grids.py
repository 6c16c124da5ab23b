"""Evenly spaced points, grids of coordinates and of indices, and window functions."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numpy.lib import _function_base_impl

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import as_dtype, kind, typeof, unrolled, unsupported
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import dtype_from, each, inexact, operand
from anfjit.passes.library.numpy.creation import as_shape, cast
from anfjit.passes.library.numpy.joining import range_of
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.selection import spread_along
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import expands, implements, linearizes

# NumPy's own series for the Bessel function, below and above 8.
_BESSEL_NEAR, _BESSEL_FAR = (tuple(getattr(_function_base_impl, n)) for n in ("_i0A", "_i0B"))


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    count = as_index(num)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    working = dtype_from(np.linspace, typeof(operand(start)), typeof(operand(stop)))
    origin, end = cast(operand(start), working), cast(operand(stop), working)
    gaps, width = count - 1 if endpoint else count, end - origin
    if versions.linspace_spans_infinity():
        width = prim.where(end == origin, 0, width)
    places = prim.iota(count)[(slice(None),) + (None,) * width.ndim]
    steps, spacing = prim.astype(places, working), width / max(gaps, 1)
    underflows = (spacing == 0).any()
    points = prim.where(underflows, steps / max(gaps, 1) * width, steps * spacing) + origin
    points = np.moveaxis(prim.where((places == gaps) & (count > 1), end, points), 0, axis)
    target = as_dtype(dtype, working)
    points = cast(np.floor(points) if target.kind in "iu" else points, target)
    if retstep:
        return points, spacing if gaps > 0 else np.nan
    return points


@implements(np.logspace)
def _logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    if kind(base) != Kind.NUMBER:
        unsupported("`logspace` with several bases")
    return np.asarray(np.power(base, linspace(start, stop, num, endpoint)), dtype)


@implements(np.geomspace)
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Any:
    if (
        kind(start) != Kind.NUMBER
        or kind(stop) != Kind.NUMBER
        or dtype_from(np.geomspace, typeof(start + 0 * stop), typeof(1)) != np.float64
    ):
        unsupported("`geomspace` between {} and {}", start, stop)
    if start == 0 or stop == 0:
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(np.float64(start))
    points = _logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint) * sign
    points[:1] = start
    if endpoint and num > 1:
        points[-1] = stop
    return points


def _open_grid(vectors: Any) -> Any:
    grid: Any = ()
    for axis in unrolled(len(vectors)):
        grid += (spread_along(vectors[axis], axis, len(vectors)),)
    return grid


def _filled(part: Any, shape: Any) -> Any:
    return np.full(shape, part)


@implements(np.meshgrid)
def _meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    grid = _open_grid(each(flat, xi))
    if indexing == "xy" and len(grid) > 1:
        grid = each(np.swapaxes, grid, 0, 1)
    if sparse:
        return each(np.copy, grid)
    return each(_filled, grid, np.broadcast_shapes(*each(np.shape, grid)))


def _index_vector(items: Any) -> Any:
    if kind(items) != Kind.ARRAY and np.size(items) == 0:
        return np.empty(0, np.int64)
    vector = np.asarray(items)
    if vector.ndim != 1:
        raise ValueError("Cross index must be 1 dimensional")
    return np.flatnonzero(vector) if vector.dtype.kind == "b" else vector


@implements(np.ix_)
def _ix(*args: Any) -> Any:
    return _open_grid(each(_index_vector, args))


def _dense_grid(grid: Any, dtype: Any) -> Any:
    result = np.empty((len(grid),) + np.broadcast_shapes(*each(np.shape, grid)), dtype)
    for axis in unrolled(len(grid)):
        result[axis] = grid[axis]
    return result


@implements(np.indices)
def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grid = each(prim.astype, _open_grid(each(prim.iota, as_shape(dimensions))), as_dtype(dtype))
    return grid if sparse else _dense_grid(grid, dtype)


def _grid_axis(part: Any) -> Any:
    """Unlike `arange`, a grid multiplies the step as it is given."""
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if type(step) is not complex:
        return prim.iota(len(range_of(part))) * step + (start + 0 * part.stop)
    count = int(abs(step))
    return prim.iota(count) * ((part.stop - start) / max(count - 1, 1)) + start


@expands(inspect.getattr_static(np.mgrid, "__getitem__"))
def _grid_from_key(builder: Any, key: Any) -> Any:
    if kind(key) != Kind.TUPLE:
        return _grid_axis(key) if type(key.step) is complex else range_of(key)
    vectors = each(_grid_axis, key)
    dtype = dtype_from(np.result_type, *each(typeof, vectors))
    grid = _open_grid(each(cast, vectors, dtype))
    return grid if builder.sparse else _dense_grid(grid, dtype)


def _window_positions(count: Any) -> Any:
    """From -1 to 1, as a numerator and a denominator."""
    return np.arange(1 - as_index(count), count, 2).astype(float), count - 1


def _window(count: Any, values: Any) -> Any:
    return np.where(count == 1, 1.0, values)


@implements(np.hanning)
def _hanning(M: Any) -> Any:
    places, span = _window_positions(M)
    return _window(M, 0.5 + 0.5 * np.cos(np.pi * places / span))


@implements(np.hamming)
def _hamming(M: Any) -> Any:
    places, span = _window_positions(M)
    return _window(M, 0.54 + 0.46 * np.cos(np.pi * places / span))


@implements(np.blackman)
def _blackman(M: Any) -> Any:
    places, span = _window_positions(M)
    angles = np.pi * places / span
    return _window(M, 0.42 + 0.5 * np.cos(angles) + 0.08 * np.cos(2 * angles))


@implements(np.bartlett)
def _bartlett(M: Any) -> Any:
    places, span = _window_positions(M)
    return _window(M, 1 - np.abs(places) / span)


def _chebyshev_series(x: Any, coefficients: Any) -> Any:
    """Clenshaw's recurrence, at twice the argument and with the highest term first."""
    latest, previous, older = coefficients[0], 0.0, 0.0
    for place in unrolled(1, len(coefficients)):
        latest, previous, older = x * latest - previous + coefficients[place], latest, previous
    return 0.5 * (latest - older)


@implements(np.i0)
def i0(x: Any) -> Any:
    if np.iscomplexobj(x):
        raise TypeError("i0 not supported for complex values")
    x = np.abs(inexact(x))
    near = np.exp(x) * _chebyshev_series(x / 2.0 - 2, _BESSEL_NEAR)
    far = prim.where(x == np.inf, x, _far_i0(x)) if versions.i0_reaches_infinity() else _far_i0(x)
    return np.where(x <= 8.0, near, far)


def _far_i0(x: Any) -> Any:
    return np.exp(x) * _chebyshev_series(32.0 / x - 2.0, _BESSEL_FAR) / np.sqrt(x)


@linearizes(i0)
def _i0_rule(result: Any, operands: Any, changes: Any) -> Any:
    """The derivatives of the fit cancel near zero, and those of the power series do not."""
    x = inexact(changes[0])
    square, series = x * x, 1.0
    for k in unrolled(22, 0, -1):
        series = 1 + square * series * (0.25 / (k * k))
    return np.where(np.abs(x) <= 8.0, series, _far_i0(np.abs(x)))


@implements(np.kaiser)
def _kaiser(M: Any, beta: Any) -> Any:
    places, span = _window_positions(M)
    return _window(M, i0(float(beta) * np.sqrt(1 - (places / span) ** 2)) / i0(float(beta)))
