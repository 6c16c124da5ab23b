"""`scipy.fft`, through the routines behind `np.fft`. Its results are always in C order."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import fft

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import dtype_of, kind, unrolled, unsupported
from anfjit.passes.library.numpy.common import flag, inexact, product
from anfjit.passes.library.registry import compile_time, expands, implements


def _input(x: Any, overwrite_x: Any, workers: Any, in_place: str) -> Any:
    """SciPy works in place, where that is allowed, on the kinds of dtype in `in_place`."""
    if flag(overwrite_x) and kind(x) == Kind.ARRAY and x.dtype.kind in in_place:
        unsupported("`overwrite_x` on an array that SciPy would overwrite")
    if workers is not None and workers == 0:
        raise ValueError("workers must not be zero")
    return inexact(x)


def _along_one(name: str, in_place: str = "") -> None:
    transform = getattr(np.fft, name)

    @implements(getattr(fft, name))
    def apply(
        x: Any,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        x = _input(x, overwrite_x, workers, in_place)
        if name == "fft" and x.dtype.kind == "f":
            return _of_real(x, n, axis, norm)
        return np.ascontiguousarray(transform(x, n, axis, norm))


def _of_real(x: Any, n: Any, axis: int, norm: Any) -> Any:
    """Half of the transform is the mirror image of the other."""
    half, length = np.fft.rfft(x, n, axis, norm), x.shape[axis] if n is None else int(n)
    half = np.moveaxis(half, axis, 0)
    shape = np.moveaxis(np.broadcast_to(half[:1], (length,) + half.shape[1:]), 0, axis).shape
    result = np.empty(shape, half.dtype)
    whole = np.moveaxis(result, axis, 0)
    whole[: len(half)] = half
    whole[len(half) :] = np.conjugate(half[1 : length - len(half) + 1][::-1])
    return result


@compile_time
def _axes(axes: Any, ndim: int, count: int | None) -> tuple[int, ...]:
    if axes is None:
        if (count or 0) > ndim:
            raise ValueError("shape requires more axes than are present")
        return tuple(range(ndim))[0 if count is None else ndim - count :]
    listed = [axes] if isinstance(axes, int) else list(axes)
    if not all(-ndim <= axis < ndim for axis in listed):
        raise ValueError("axes exceeds dimensionality of input")
    if len({axis % ndim for axis in listed}) != len(listed):
        raise ValueError("all axes must be unique")
    return tuple(axis % ndim for axis in listed)


def _planned(x: Any, s: Any, axes: Any) -> Any:
    s = (s,) if kind(s) == Kind.NUMBER else s
    if s is not None and kind(s) != Kind.TUPLE:
        unsupported("a transform whose `s` is {}", s)
    axes = _axes(axes, x.ndim, None if s is None else len(s))
    if len(axes) == 0:
        unsupported("a transform along no axis")
    if s is not None and len(s) != len(axes):
        raise ValueError("when given, axes and shape arguments have to be of the same length")
    return s, axes


def _along_several(name: str, in_place: str = "") -> None:
    transform = getattr(np.fft, f"{name}n")

    @implements(getattr(fft, f"{name}n"))
    def apply(
        x: Any,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        x = _input(x, overwrite_x, workers, in_place)
        s, axes = _planned(x, s, axes)
        if name == "irfft" and s is None and x.shape[axes[-1]] == 1:
            raise LeavesNativeRange("SciPy has a rule of its own for a transform of no points")
        return np.ascontiguousarray(transform(x, s, axes, norm))

    @implements(getattr(fft, f"{name}2"))
    def apply_to_two(
        x: Any,
        s: Any = None,
        axes: Any = (-2, -1),
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return apply(x, s, axes, norm, overwrite_x, workers)


for _name in ("fft", "ifft", "rfft", "irfft"):
    _along_one(_name, "" if "r" in _name else "c")
    _along_several(_name, "" if "r" in _name else "c")
_along_one("hfft")
_along_one("ihfft")


def _as_numpy(name: str) -> None:
    function = getattr(np.fft, name)

    @implements(getattr(fft, name))
    def apply(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **options)


for _name in ("fftfreq", "rfftfreq", "fftshift", "ifftshift"):
    if getattr(fft, _name) is not getattr(np.fft, _name):
        _as_numpy(_name)


@expands(fft.next_fast_len)
def _next_fast_len(target: Any, real: Any = False) -> int:
    if dtype_of(target).kind not in "iu":
        unsupported("`next_fast_len` of {}", target)
    if target < 0:
        raise ValueError("Target length must be positive")
    target, best = int(target), 2 * int(target)
    products = [1]
    for prime in (3, 5, 7, 11):
        for place in range(len(products) if prime < 7 or not real else 0):
            odd = products[place] * prime
            while odd < best:
                products.append(odd)
                odd *= prime
    for length in products:
        while length < target:
            length *= 2
        best = min(best, length)
    return best


# The cosine and sine transforms of types 2 and 3, along rows, by Makhoul's reordering.


def _twiddles(n: Any, dtype: Any) -> Any:
    """As products from two short tables, which is quicker than a sine and a cosine for each."""
    angle, count = -0.5 * np.pi / n, n // 2 + 1
    fine, coarse = np.arange(min(count, 64)) * angle, np.arange(0, count, 64) * angle
    turns = _turn(coarse)[:, None] * _turn(fine)
    return prim.astype(turns, np.result_type(dtype, 1j)).reshape(-1)[:count]


def _turn(angles: Any) -> Any:
    return prim.from_parts(np.cos(angles), np.sin(angles))


def _cosine_2(rows: Any, scale: float, first: float) -> Any:
    """`first` scales the first term of the result once more."""
    n, result = rows.shape[1], np.empty(rows.shape, rows.dtype)
    result[:, : (n + 1) // 2], result[:, (n + 1) // 2 :] = rows[:, ::2], rows[:, 1::2][:, ::-1]
    half = np.fft.rfft(result)
    half *= _twiddles(n, rows.dtype)
    result[:, : n // 2 + 1] = half.real * (2 * scale)
    result[:, n // 2 + 1 :] = half.imag[:, 1 : (n + 1) // 2][:, ::-1] * (-2 * scale)
    result[:, 0] *= first
    return result


def _cosine_3(rows: Any, scale: float, first: float) -> Any:
    """`first` scales the first term of the operand."""
    n = rows.shape[1]
    half = np.empty((len(rows), n // 2 + 1), np.result_type(rows.dtype, 1j))
    half[:, 0] = rows[:, 0] * first
    terms = prim.from_parts(rows[:, 1 : n // 2 + 1], -rows[:, n - n // 2 :][:, ::-1])
    half[:, 1:] = terms * np.conjugate(_twiddles(n, rows.dtype)[1:])
    folded, result = np.fft.irfft(half, n, norm="forward"), np.empty(rows.shape, rows.dtype)
    result[:, ::2] = folded[:, : (n + 1) // 2] * scale
    result[:, 1::2] = folded[:, (n + 1) // 2 :][:, ::-1] * scale
    return result


def _alternated(rows: Any) -> Any:
    return np.where(np.arange(rows.shape[1]) & 1, -rows, rows)


@compile_time
def _power_of_length(norm: Any, is_inverse: bool) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return -0.5 if norm == "ortho" else -1.0 if (norm == "forward") != is_inverse else 0.0


def _real_transform(x: Any, type: Any, n: Any, axis: int, norm: Any, name: str) -> Any:
    if x.dtype.kind == "c" or flag(type not in (2, 3)):
        unsupported("a cosine or sine transform of complex numbers, or of type 1 or 4")
    is_inverse, is_sine = name in ("idct", "idst"), name in ("dst", "idst")
    length = x.shape[axis] if n is None else int(n)
    if length < 1:
        raise ValueError(f"invalid number of data points ({length}) specified")
    lines = np.moveaxis(x, axis, -1)
    if n is not None:
        given, lines = lines[..., :length], np.zeros(lines.shape[:-1] + (length,), x.dtype)
        lines[..., : given.shape[-1]] = given
    rows = lines.reshape(product(lines.shape[:-1]), length)
    scale = (2.0 * length) ** _power_of_length(norm, is_inverse)
    if flag(type == 2) != is_inverse:
        first = 0.5**0.5 if norm == "ortho" else 1.0
        found = _cosine_2(_alternated(rows) if is_sine else rows, scale, first)
        found = found[:, ::-1] if is_sine else found
    else:
        first = 2.0**0.5 if norm == "ortho" else 1.0
        found = _cosine_3(rows[:, ::-1] if is_sine else rows, scale, first)
        found = _alternated(found) if is_sine else found
    return np.ascontiguousarray(np.moveaxis(found.reshape(lines.shape), -1, axis))


def _real_to_real(name: str) -> None:
    @implements(getattr(fft, name))
    def apply(
        x: Any,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return _real_transform(_input(x, overwrite_x, workers, "fc"), type, n, axis, norm, name)

    @implements(getattr(fft, f"{name}n"))
    def apply_to_several(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        x = _input(x, overwrite_x, workers, "fc")
        s, axes = _planned(x, s, axes)
        for i in unrolled(len(axes)):
            n = None if s is None else x.shape[axes[i]] if s[i] == -1 else s[i]
            x = _real_transform(x, type, n, axes[i], norm, name)
        return x


for _name in ("dct", "idct", "dst", "idst"):
    _real_to_real(_name)
