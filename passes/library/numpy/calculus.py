"""Differences, integrals, interpolation and convolution of sampled functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.abstract import Array
from anfjit.passes.library.meta import all_axes, along, one_axis, typeof, unrolled, unsupported
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import (
    accumulator,
    common_dtype,
    in_threads,
    inexact,
    replaced,
    unwrapped,
)
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.reshaping import flat
from anfjit.passes.library.numpy.selection import spread_along
from anfjit.passes.library.registry import compile_time, implements

_TAPS = 8
_NEAR = 8  # knots
_BLOCK = 2048  # points that one thread works through


def _neighbours(a: Any, axis: int) -> Any:
    lead = along(one_axis(axis, a.ndim))
    return a[lead + (slice(1, None),)], a[lead + (slice(None, -1),)]


def _end_piece(given: Any, a: Any, axis: int) -> Any:
    if given is None:
        return ()
    return (np.asarray(given) if np.ndim(given) else np.full(replaced(a.shape, axis, 1), given),)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        return a
    a = np.asarray(a)
    if n < 0 or a.ndim == 0:
        raise ValueError("diff needs a non-negative order, and at least one dimension")
    axis = one_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        a = np.concatenate(_end_piece(prepend, a, axis) + (a,) + _end_piece(append, a, axis), axis)
    for _ in unrolled(n):
        later, earlier = _neighbours(a, axis)
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    a = flat(ary)
    pieces: Any = (a[1:] - a[:-1],)
    pieces = pieces if to_begin is None else (flat(to_begin),) + pieces
    return np.concatenate(pieces if to_end is None else pieces + (flat(to_end),), dtype=a.dtype)


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    if x is None:
        widths = dx
    elif np.ndim(x) == 1:
        widths = spread_along(diff(x), one_axis(axis, y.ndim), y.ndim)
    else:
        widths = diff(x, 1, axis)
    later, earlier = _neighbours(y, axis)
    return (widths * (later + earlier) / 2.0).sum(axis)


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = np.asarray(f) if np.asarray(f).dtype.kind == "b" else inexact(f)
    axes = all_axes(axis, f.ndim)
    spacings = varargs if varargs else (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    slopes: Any = ()
    for place in unrolled(len(axes)):
        result = np.empty_like(f)
        views = np.moveaxis(result, axes[place], -1), np.moveaxis(f, axes[place], -1)
        _differentiate(views[0], views[1], spacings[place], edge_order)
        slopes += (result,)
    return slopes[0] if len(slopes) == 1 else slopes


def _widths(places: Any) -> Any:
    if places.dtype.kind not in "iu" or not versions.gradient_subtracts_integers():
        return diff(inexact(places))
    rises = diff(places.astype(np.uint64))
    return np.where(places[1:] < places[:-1], -inexact(-rises), inexact(rises))


def _differentiate(result: Any, f: Any, spacing: Any, edge_order: int) -> None:
    """Along the last axis, from the slopes of the chords, and at the ends from their change."""
    if edge_order > 2 or f.shape[-1] < edge_order + 1:
        raise ValueError("edge_order must be 1 or 2, and less than the number of samples")
    if np.ndim(spacing) == 0:
        result[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
        chords, first, last = diff(f) / spacing, 0.5, 0.5
    else:
        if np.shape(spacing) != f.shape[-1:]:
            raise ValueError("distances must be numbers, or as long as their dimension")
        widths = _widths(np.asarray(spacing))
        chords, shares = diff(f) / widths, widths[:-1] / (widths[:-1] + widths[1:])
        result[..., 1:-1] = chords[..., :-1] * (1 - shares) + chords[..., 1:] * shares
        first, last = (0.5, 0.5) if edge_order == 1 else (shares[0], 1 - shares[-1])
    result[..., 0], result[..., -1] = chords[..., 0], chords[..., -1]
    if edge_order != 1:
        result[..., 0] -= (chords[..., 1] - chords[..., 0]) * first
        result[..., -1] += (chords[..., -1] - chords[..., -2]) * last


@implements(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if np.iscomplexobj(fp):
        unsupported("`interp` of complex values")
    if np.ndim(xp) != 1 or np.shape(xp) != np.shape(fp) or len(xp) == 0:
        raise ValueError("xp and fp must be vectors of one length, and not empty")
    points, knots, values = _doubles(x), _doubles(xp), _doubles(fp)
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        points, knots = points % abs(period), knots % abs(period)
        around = np.pad(np.argsort(knots), 1, "wrap")
        knots, values = knots[around], values[around]
        knots[0], knots[-1] = knots[0] - abs(period), knots[-1] + abs(period)
    result = np.empty(len(points))
    below, above = values[0] if left is None else left, values[-1] if right is None else right
    # Among knots that are out of order, what NumPy finds depends on the point before.
    is_sorted = len(points) > len(knots) // 16 and bool((knots[:-1] <= knots[1:]).all())
    size = _BLOCK if is_sorted else max(len(points), 1)
    for block in in_threads((len(points) + size - 1) // size):
        # Points that come in order mostly stay on one chord, or go on to the next.
        at, low, high, base, slope = 0, knots[0], knots[0], values[0], values[0]
        for place in range(block * size, min(block * size + size, len(points))):
            point = points[place]
            value = slope * (point - low) + base
            if is_sorted & (low < point) & (point < high) & (value == value):
                pass
            elif point > knots[-1]:
                value, at = np.float64(above), len(knots)
            elif point < knots[0]:
                value, at = np.float64(below), -1
            elif point != point and len(knots) > 1:
                value = point
            else:
                at = _chord_of(point, knots, at)
                value = values[at]
                if at + 1 < len(knots) and knots[at] != point:
                    low, high, base = knots[at], knots[at + 1], value
                    slope = (values[at + 1] - base) / (high - low)
                    value = _on_chord(point, low, high, base, values[at + 1], slope)
            result[place] = value
    return unwrapped(prim.reshape(result, *np.shape(x)))


def _doubles(x: Any) -> Any:
    return flat(x).astype(float, casting="safe", copy=False)


def _chord_of(point: Any, knots: Any, last: int) -> int:
    """Probes the knots in NumPy's order: around the last chord, near it, and then by halves."""
    count = len(knots)
    low, high = 0, count
    if count <= 4:
        low = 1
        while low < count and point >= knots[low]:
            low += 1
        return low - 1
    at = max(min(last, count - 3), 1)
    if point < knots[at]:
        if not point < knots[at - 1]:
            return at - 1
        high = at - 1
        if at > _NEAR and point >= knots[at - _NEAR]:
            low = at - _NEAR
    elif point < knots[at + 1] or point < knots[at + 2]:
        return at if point < knots[at + 1] else at + 1
    else:
        low = at + 2
        if at < count - _NEAR - 1 and point < knots[at + _NEAR]:
            high = at + _NEAR
    while low < high:
        middle = (low + high) >> 1
        is_after = point >= knots[middle]
        low, high = middle + 1 if is_after else low, high if is_after else middle
    return max(low - 1, 0)


def _on_chord(point: Any, low: Any, high: Any, first: Any, second: Any, slope: Any) -> Any:
    value = slope * (point - low) + first
    if value != value:  # one end is infinite, so the other may do better
        value = slope * (point - high) + second
    return first if value != value and first == second else value


def _slide(a: Any, kernel: Any, mode: str, later: int) -> Any:
    """Part of the full convolution. With `later`, the mode "same" rounds its start up."""
    if mode not in ("valid", "same", "full"):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    short, full = min(len(a), len(kernel)), len(a) + len(kernel) - 1
    start = 0 if mode == "full" else short - 1 if mode == "valid" else (short - 1 + later) // 2
    count = full - 2 * start if mode != "same" else full - short + 1
    result = np.zeros(count, accumulator(a.dtype))
    signal, kernel = cast(a, result.dtype), cast(kernel, result.dtype)
    wide, narrow = (signal, kernel) if len(a) >= len(kernel) else (kernel, signal)
    for group in range(0, short, _TAPS):  # each tap adds a shifted copy, which vectorises
        first = stop = 0
        if short >= _TAPS and group + _TAPS <= short:  # one pass, where all of the group reach
            first, stop = max(group + _TAPS - 1 - start, 0), min(len(wide) + group - start, count)
            total, size = result[first:stop], wide.itemsize
            layout = (first + start - group) * size, _TAPS, len(total), -size, size
            shifted = prim.restride(wide, wide.dtype, False, *layout)  # slices compile slowly
            for step in unrolled(_TAPS):
                total = total + shifted[step] * narrow[group + step]
            result[first:stop] = total
        for turn in range(2 * group, 2 * min(group + _TAPS, short)):  # before that, and after
            tap, (low, high) = turn // 2, (stop, count) if turn % 2 else (0, first)
            low, high = max(tap - start, low), min(len(wide) + tap - start, high)
            if low < high:
                result[low:high] += wide[low + start - tap : high + start - tap] * narrow[tap]
    return cast(result, a.dtype)


def _signals(a: Any, v: Any) -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or v.ndim != 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("both operands must be vectors that are not empty")
    dtype = common_dtype(a.dtype, v.dtype)
    return np.ascontiguousarray(a, dtype), cast(v, dtype)


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = _signals(np.atleast_1d(a), np.atleast_1d(v))
    return _slide(a, np.ascontiguousarray(v), mode, 0)


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = _signals(a, v)
    kernel = np.conjugate(v[::-1]) if v.dtype.kind == "c" else v[::-1].copy()
    return _slide(a, kernel, mode, int(len(a) < len(v)))


@implements(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    p = np.asarray(p)
    if (p * period).dtype.kind != "f":
        unsupported("`unwrap` of other than floats")
    if not versions.unwrap_is_a_ufunc():
        return _without_jumps(p, discont, axis, period)
    # It converts before it subtracts, and its result has the axis innermost.
    forth, back = _innermost(typeof(p), one_axis(axis, p.ndim))
    rows = p.transpose(forth).astype((p * period).dtype, "C")
    limit = cast(period / 2 if discont is None else discont, rows.dtype)
    return _without_jumps(rows, limit, -1, period).transpose(back)


@compile_time
def _innermost(array: Array, axis: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes in memory order but with `axis` last, and the permutation that undoes that."""
    order = (*(other for other in array.order if other != axis), axis)
    return order, tuple(map(order.index, range(array.ndim)))


def _without_jumps(p: Any, discont: Any, axis: int, period: Any) -> Any:
    steps, half = diff(p, 1, axis), period / 2
    wrapped = np.mod(steps + half, period) - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    small = np.abs(steps) < (half if discont is None else discont)
    result = p.astype(wrapped.dtype)
    later, _ = _neighbours(result, axis)
    later += np.where(small, 0, wrapped - steps).cumsum(axis)
    return result
