"""Reductions that leave NaNs out."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import as_dtype, dtype_of
from anfjit.passes.library.numpy.common import deliver
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.reductions import squared_magnitude
from anfjit.passes.library.registry import implements


def _without_nan(a: Any, value: Any) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


@implements(np.nansum)
def _nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return np.sum(_without_nan(a, 0), axis, dtype, out, keepdims, initial, where)


@implements(np.nanprod)
def _nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return np.prod(_without_nan(a, 1), axis, dtype, out, keepdims, initial, where)


@implements(np.nancumsum)
def _nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(_without_nan(a, 0), axis, dtype, out)


@implements(np.nancumprod)
def _nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(_without_nan(a, 1), axis, dtype, out)


def _register_extreme(function: Any, ufunc: Any, skipping: Any, worst: float) -> None:
    @implements(function)
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        a = np.asarray(a)
        if a.dtype.kind not in "fc":
            return ufunc.reduce(a, axis, None, out, keepdims, initial, where)
        if where is not True:
            if initial is None:
                raise ValueError("a reduction that has no identity needs `initial` with `where`")
            a = np.where(np.broadcast_to(where, a.shape), a, np.nan)
        if a.dtype.kind == "c" or initial is not None:
            return deliver(skipping.reduce(a, axis, None, None, keepdims, initial), out)
        best = ufunc.reduce(_without_nan(a, worst), axis, keepdims=keepdims)
        return deliver(prim.where(np.isnan(a).all(axis, keepdims=keepdims), np.nan, best), out)


_register_extreme(np.nanmax, np.maximum, np.fmax, -np.inf)
_register_extreme(np.nanmin, np.minimum, np.fmin, np.inf)


def _check_some_number(a: Any, axis: Any) -> None:
    if np.size(a) and np.all(np.isnan(a), axis).any():
        raise ValueError("All-NaN slice encountered")


@implements(np.nanargmax)
def _nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    _check_some_number(a, axis)
    return np.argmax(_without_nan(a, -np.inf), axis, out, keepdims=keepdims)


@implements(np.nanargmin)
def _nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    _check_some_number(a, axis)
    return np.argmin(_without_nan(a, np.inf), axis, out, keepdims=keepdims)


@implements(np.nanmean)
def _nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, dtype, out, keepdims, where=where)
    if as_dtype(dtype, a.dtype).kind not in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")
    return np.mean(a, axis, dtype, out, keepdims, where=~np.isnan(a) & where)


@implements(np.nanvar)
def _nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, dtype, out, ddof, keepdims)
    present = ~np.isnan(a)
    centred = cast(a - _nanmean(a, axis, dtype, None, True), a.dtype)
    sums = np.sum(squared_magnitude(centred), axis, dtype, keepdims=keepdims, where=present)
    freedom = np.sum(present, axis, keepdims=keepdims) - ddof
    return deliver(cast(prim.where(freedom > 0, sums / freedom, np.nan), dtype_of(sums)), out)


@implements(np.nanstd)
def _nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Any:
    return deliver(np.sqrt(_nanvar(a, axis, dtype, None, ddof, keepdims)), out)
