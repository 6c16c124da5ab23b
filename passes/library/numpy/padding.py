"""`np.pad`."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.passes.library.meta import along, is_constant, typeof, unrolled, unsupported
from anfjit.passes.library.numpy.common import replaced
from anfjit.passes.library.numpy.creation import fortran_or_c
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import compile_time, implements

_STATISTICS = ("maximum", "minimum", "mean", "median")
_MIRRORS = ("reflect", "symmetric")


@compile_time
def _constant_pairs(given: Any, ndim: int) -> Any:
    return tuple(map(tuple, np.broadcast_to(given, (ndim, 2)).tolist()))


def _pairs(given: Any, ndim: int) -> Any:
    """A value for before and one for after, on each axis."""
    return _constant_pairs(given, ndim) if is_constant(given) else np.broadcast_to(given, (ndim, 2))


def _option(given: Any, applies: bool, otherwise: Any) -> Any:
    if given is not None and not applies:
        raise ValueError("a keyword of `pad` does not go with this mode")
    return otherwise if given is None else given


@implements(np.pad)
def _pad(
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = None,
    end_values: Any = None,
    stat_length: Any = None,
    reflect_type: Any = None,
) -> Any:
    a = np.asarray(array)
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    option = _option(stat_length, mode in _STATISTICS, None if mode in _STATISTICS else 0)
    option = _option(end_values, mode == "linear_ramp", option)
    options = _pairs(_option(constant_values, mode == "constant", option), a.ndim)
    is_odd = _option(reflect_type, mode in _MIRRORS, "even") == "odd"
    widths, shape = _pairs(pad_width, a.ndim), a.shape
    inside: Any = ()
    for axis in unrolled(a.ndim):
        before, after = as_index(widths[axis][0]), as_index(widths[axis][1])
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
        if mode not in ("constant", "empty") and a.shape[axis] == 0 and before + after:
            raise ValueError(f"can't extend empty axis {axis} in a mode other than 'constant'")
        inside += (slice(before, before + a.shape[axis]),)
        shape = replaced(shape, axis, before + a.shape[axis] + after)
    result = np.empty(shape, a.dtype, fortran_or_c(typeof(a)))
    result[inside] = a
    if mode != "empty" and (mode == "constant" or a.size):
        for axis in unrolled(a.ndim):
            # Earlier axes are complete by now, and later ones will copy what is written here.
            band = np.moveaxis(result[along(axis + 1) + inside[axis + 1 :]], axis, 0)
            _fill_margins(band, inside[axis].start, inside[axis].stop, mode, options[axis], is_odd)
    return result


def _fill_margins(band: Any, start: int, stop: int, mode: str, option: Any, is_odd: bool) -> None:
    if mode == "constant":
        band[:start], band[stop:] = option[0], option[1]
    elif mode == "linear_ramp":
        _ramp(band[:start], option[0], band[start])
        _ramp(band[stop:][::-1], option[1], band[stop - 1])
    elif mode in _STATISTICS:
        band[:start] = _statistic(band[start:stop], option[0], mode)
        band[stop:] = _statistic(band[start:stop][::-1], option[1], mode)
    elif is_odd and stop - start > 1:
        _reflect_oddly(band, start, stop, int(mode == "reflect"))
    else:
        for margin in range(len(band) - (stop - start)):
            place = margin if margin < start else margin + stop - start
            band[place] = band[start + _source(place - start, stop - start, mode)]


def _ramp(margin: Any, end: Any, edge: Any) -> None:
    margin[...] = np.linspace(np.asarray(end), edge, len(margin), False, dtype=margin.dtype)


def _statistic(part: Any, length: Any, mode: str) -> Any:
    if length is not None:
        if length < 0:
            raise ValueError("index can't contain negative values")
        part = part[: int(np.rint(length + 0.0))]
    if mode in ("maximum", "minimum"):
        return part.max(0) if mode == "maximum" else part.min(0)
    middle = part.mean(0) if mode == "mean" else np.median(part, 0)
    return np.rint(middle) if part.dtype.kind in "iu" else middle


def _reflect_oddly(band: Any, start: int, stop: int, gap: int) -> None:
    """Through the outermost element, in rounds that mirror a whole number of periods."""
    period = stop - start - gap
    while start > 0 or stop < len(band):
        reach = (stop - start - gap) // period * period
        before, after = min(reach, start), min(reach, len(band) - stop)
        band[start - before : start] = 2 * band[start] - band[start + gap :][:before][::-1]
        band[stop : stop + after] = 2 * band[stop - 1] - band[: stop - gap][::-1][:after]
        start, stop = start - before, stop + after


def _source(place: int, length: int, mode: str) -> int:
    if mode == "edge":
        return 0 if place < 0 else length - 1
    if mode == "wrap":
        return place % length
    if mode not in _MIRRORS:
        unsupported("`pad` in this mode")
    turn = 2 * length - 2 if mode == "reflect" else 2 * length - 1
    place %= max(turn, 1) if mode == "reflect" else turn + 1
    return place if place < length else turn - place
