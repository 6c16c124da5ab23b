"""`scipy.special`: which ufuncs have a vector form, and the functions that are not ufuncs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from anfjit.ir import prim
from anfjit.ir.abi.ufuncs import is_in
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    all_axes,
    dtype_of,
    is_python_number,
    kind,
    typeof,
    unsupported,
)
from anfjit.passes.library.numpy.common import dtype_from, flag, operand, reduced_shape, unwrapped
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.ufunc_loops import NEVER_RAISE, VECTOR_FORMS
from anfjit.passes.library.registry import implements, linearizes

hurwitz_zeta, _riemann_zeta = special._ufuncs._zeta, special._ufuncs._riemann_zeta
lambert = special._ufuncs._lambertw

VECTOR_FORMS.update(
    {
        special.expit: prim.sigmoid,
        special.erf: prim.erf,
        special.erfc: prim.special_erfc,
        special.ndtr: prim.special_ndtr,
        special.gammaln: prim.special_gammaln,
        special.logit: prim.special_logit,
        special.xlogy: prim.special_xlogy,
    }
)
# SciPy's plain C++ enters Python only as `seterr` asks. Its Cython and Boost code may warn.
NEVER_RAISE.update(VECTOR_FORMS)
NEVER_RAISE.update(
    own
    for own in vars(special._ufuncs).values()
    if isinstance(own, np.ufunc) and is_in("scipy.special._special_ufuncs", own)
)
NEVER_RAISE.update((special.entr, special.rel_entr, special.kl_div, special.ndtri, special.boxcox))


@implements(special.zeta)
def _zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    return _riemann_zeta(x, out=out) if q is None else hurwitz_zeta(x, q, out=out)


@implements(special.polygamma)
def _polygamma(n: Any, x: Any) -> Any:
    n, x = np.asarray(n), np.asarray(x)
    # The factors are steps in `n`, which is whole. At 0 the series has a pole, and is not used.
    factor = (-1.0) ** (n + 1) * special.gamma(n + 1.0)
    return np.where(n == 0, special.psi(x), factor * hurwitz_zeta(n + 1, x))


@implements(special.lambertw)
def _lambertw(z: Any, k: Any = 0, tol: Any = 1e-8) -> Any:
    return lambert(z, np.asarray(k, np.int64), tol)


@implements(special.comb)
def _comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    if flag(repetition):
        unsupported("`comb` with `repetition`")
    if flag(exact):
        if type(N) is not int or type(k) is not int:
            unsupported("an exact `comb` of {} and {}", N, k)
        return math.comb(N, k) if N >= 0 and k >= 0 else 0
    n, k = np.asarray(N), np.asarray(k)
    values = special.binom(n, k)
    if values.ndim == 0 and values.dtype != np.float64:
        unsupported("`comb` of float32 numbers")  # SciPy's zero is a float64
    return prim.where((k <= n) & (n >= 0) & (k >= 0), values, 0)


@implements(special.factorial)
def _factorial(n: Any, exact: bool = False) -> Any:
    n = operand(n)
    if flag(exact):
        if type(n) is not int:
            unsupported("an exact `factorial` of {}", n)
        return math.factorial(n) if n >= 0 else 0
    if dtype_of(n) not in (np.int64, np.int32, np.float64):
        unsupported("`factorial` of this dtype")
    if kind(n) == Kind.ARRAY and n.size == 0:
        return n
    values = prim.where(n < 0, 0.0, special.gamma(n + 1.0))
    return np.array(values, order="C") if kind(n) == Kind.ARRAY else values


@implements(special.multigammaln)
def _multigammaln(a: Any, d: Any) -> Any:
    a = np.asarray(a)
    if kind(d) != Kind.NUMBER or dtype_of(d).kind != "i" or a.dtype == np.float32:
        unsupported("`multigammaln` of float32, or with a dimension that is not an integer")
    if np.any(a <= 0.5 * (d - 1)):
        raise ValueError("the condition a > 0.5 * (d - 1) is not met")
    total = np.zeros(a.shape)
    for step in range(d):
        total += special.gammaln(a - step / 2)
    return unwrapped(total + d * (d - 1) * 0.25 * math.log(math.pi))


if hasattr(special, "softplus"):

    @implements(special.softplus)
    def _softplus(x: Any) -> Any:
        return np.logaddexp(0, x)


@implements(special.softmax)
def _softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    terms = np.exp(x - prim.stop_gradient(np.max(x, axis, keepdims=True)))
    return terms / np.sum(terms, axis, keepdims=True)


def _finite_peak(x: Any, axis: Any) -> Any:
    peak = prim.stop_gradient(np.max(x, axis, keepdims=True))
    return prim.where(np.isfinite(peak), peak, 0)


@implements(special.log_softmax)
def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    shifted = x - _finite_peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def _floating_type(a: Any, b: Any) -> Any:
    return np.result_type(a, 1.0) if b is None else np.result_type(a, b, 1.0)


@implements(special.logsumexp)
def _logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a, b = operand(a), None if b is None else operand(b)
    dtype = dtype_from(_floating_type, typeof(a), typeof(b))
    is_mixed = b is not None and not is_python_number(b) and dtype_of(a).kind != dtype_of(b).kind
    if dtype.kind == "c" or (is_mixed and np.float32 in (dtype_of(a), dtype_of(b))):
        unsupported("`logsumexp` of complex numbers, or of float32 with integers")
    a = np.atleast_1d(cast(a, dtype))
    if b is not None:
        a, b = np.broadcast_arrays(a, cast(b, dtype))
    if a.size != 0:
        total, sign = _log_of_sum(a, b, all_axes(axis, a.ndim))
    elif axis is None and a.ndim > 1:
        raise IndexError("too many indices for array")  # as SciPy does
    else:
        total = np.full(reduced_shape(a, axis, True), -np.inf, dtype)
        sign = np.sign(total)
    if not flag(return_sign):
        return _finished(total if b is None else _without_negatives(total, sign, a), axis, keepdims)
    return _finished(total, axis, keepdims), _finished(sign, axis, keepdims)


def _without_negatives(total: Any, sign: Any, a: Any) -> Any:
    return np.where((sign < 0) & (a.size != 0), np.nan, total)


def _finished(x: Any, axis: Any, keepdims: bool) -> Any:
    if flag(keepdims):
        return np.copy(x)
    return unwrapped(np.copy(np.squeeze(x, all_axes(axis, x.ndim))))


def _exponents(a: Any, b: Any) -> Any:
    return a if b is None else np.where(b == 0, -np.inf, a)


def _log_of_sum(a: Any, b: Any, axes: Any) -> Any:
    """The largest terms are kept apart, so that `log1p` gets the rest without a 1 added to it."""
    exponents = _exponents(a, b)
    peak = np.max(exponents, axes, keepdims=True)
    is_top, weights = exponents == peak, a.dtype.type(1) if b is None else b
    top = np.sum(np.where(is_top, weights, 0), axes, keepdims=True)
    terms = np.where(is_top, 0, weights * np.exp(exponents - peak))
    rest = np.sum(terms, axes, keepdims=True)
    ratio = np.where(rest == 0, rest, rest / top)
    total = np.log1p(np.where(ratio < -1, -ratio - 2, ratio)) + np.log(np.abs(top)) + peak
    sign = np.sign(ratio + 1) * np.sign(top)
    if not np.all(np.isfinite(total)):  # the plain formula then has the right infinity or NaN
        plain = np.sum(weights * np.exp(a), axes, keepdims=True)
        sign[...] = np.where(np.isfinite(total), sign, np.sign(plain))
        total[...] = np.where(np.isfinite(total), total, np.log(np.abs(plain)))
    return total, sign


@linearizes(_log_of_sum)
def _logsumexp_rule(result: Any, operands: Any, changes: Any) -> Any:
    a, b, axes = changes
    terms = np.exp(a - _finite_peak(_exponents(operands[0], operands[1]), axes))
    total = np.sum(terms if b is None else prim.scale(b, terms), axes, keepdims=True)
    return np.log(np.abs(total)), None
