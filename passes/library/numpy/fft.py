"""`np.fft`, by the routines that NumPy uses."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import dtype_of, kind, one_axis, typeof, unrolled, unsupported
from anfjit.passes.library.numpy.common import product
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.registry import compile_time, implements


@compile_time
def _scaling(norm: Any, inverse: bool) -> str:
    """What the result is divided by."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return "root" if norm == "ortho" else "length" if (norm == "forward") != inverse else "one"


@compile_time
def _result_dtype(dtype: np.dtype[Any], is_real: bool) -> np.dtype[Any]:
    if dtype == np.float16:
        raise CompileError("cannot compile a Fourier transform of float16")
    result = np.result_type(dtype, 1j)
    return np.finfo(result).dtype if is_real else result


@compile_time
def _indexed_axis(axis: int, ndim: int) -> int:
    return range(ndim)[axis]


def _length(a: Any, n: Any, axis: int) -> Any:
    if n is not None and dtype_of(n).kind not in "iu":
        raise TypeError("the length of a transform must be an integer")
    length = a.shape[_indexed_axis(axis, a.ndim)] if n is None else int(n)
    if length < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    return length


def _transformed(name: str, a: Any, n: Any, axis: int, scaling: str) -> Any:
    """The result has the layout and the precision of `a`."""
    moved = np.moveaxis(a, one_axis(axis, a.ndim), -1)
    rows = moved.reshape(product(moved.shape[:-1]), moved.shape[-1])
    length = _result_dtype(a.dtype, True).type(n)
    factor = 1 / (np.sqrt(length) if scaling == "root" else length if scaling == "length" else 1)
    found = prim.fourier(cast(rows, _result_dtype(a.dtype, name == "rfft")), name, n, factor)
    found = np.moveaxis(prim.reshape(found, *moved.shape[:-1], found.shape[1]), -1, axis)
    if typeof(found).order == typeof(a).order:
        return found
    result = np.empty_like(a, found.dtype, shape=found.shape)
    prim.assign(result, found)
    return result


@implements(np.fft.fft)
def _fft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    return _transformed("fft", a, _length(a, n, axis), axis, _scaling(norm, False))


@implements(np.fft.ifft)
def _ifft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    return _transformed("ifft", a, _length(a, n, axis), axis, _scaling(norm, True))


def _from_real(a: Any, n: Any, axis: int, scaling: str) -> Any:
    n = _length(a, n, axis)
    if a.dtype.kind == "c":
        raise TypeError("a real transform cannot take complex input")
    return _transformed("rfft", a, n, axis, scaling)


def _to_real(a: Any, n: Any, axis: int, scaling: str) -> Any:
    n = _length(a, 2 * (a.shape[_indexed_axis(axis, a.ndim)] - 1) if n is None else n, axis)
    return _transformed("irfft", a, n, axis, scaling)


@implements(np.fft.rfft)
def _rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _from_real(np.asarray(a), n, axis, _scaling(norm, False))


@implements(np.fft.irfft)
def _irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _to_real(np.asarray(a), n, axis, _scaling(norm, True))


@implements(np.fft.hfft)
def _hfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    return _to_real(np.conjugate(a) if a.dtype.kind == "c" else a, n, axis, _scaling(norm, False))


@implements(np.fft.ihfft)
def _ihfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return np.conjugate(_from_real(np.asarray(a), n, axis, _scaling(norm, True)))


@compile_time
def _axes(axes: Any, ndim: int, count: int | None) -> tuple[int, ...]:
    if axes is None:
        axes = range(-(ndim if count is None else count), 0)
    if count is not None and count != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    return tuple(range(ndim)[axis] for axis in axes)


def _plan(a: Any, s: Any, axes: Any) -> Any:
    """The axes, and the length of the transform along each."""
    if s is not None and kind(s) != Kind.TUPLE and axes is None:
        unsupported("a transform whose `s` is {}, without `axes`", s)
    axes = _axes(axes, a.ndim, len(s) if kind(s) == Kind.TUPLE else None)
    if s is not None and len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    lengths: Any = ()
    for i in unrolled(len(axes)):
        lengths += (a.shape[axes[i]] if s is None or s[i] == -1 else s[i],)
    return axes, lengths


def _along_each(function: Any, a: Any, axes: Any, lengths: Any, norm: Any) -> Any:
    for i in unrolled(len(axes) - 1, -1, -1):
        a = function(a, lengths[i], axes[i], norm)
    return a


@implements(np.fft.fftn)
def _fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    a = np.asarray(a)
    axes, lengths = _plan(a, s, axes)
    return _along_each(_fft, a, axes, lengths, norm)


@implements(np.fft.ifftn)
def _ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    a = np.asarray(a)
    axes, lengths = _plan(a, s, axes)
    return _along_each(_ifft, a, axes, lengths, norm)


@implements(np.fft.rfftn)
def _rfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    a = np.asarray(a)
    axes, lengths = _plan(a, s, axes)
    return _along_each(_fft, _rfft(a, lengths[-1], axes[-1], norm), axes[:-1], lengths[:-1], norm)


@implements(np.fft.irfftn)
def _irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    a = np.asarray(a)
    axes, lengths = _plan(a, s, axes)
    last = 2 * (lengths[-1] - 1) if s is None else lengths[-1]
    a = _along_each(_ifft, a, axes[:-1][::-1], lengths[:-1][::-1], norm)
    return _irfft(a, last, axes[-1], norm)


@implements(np.fft.fft2)
def _fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _fftn(a, s, axes, norm)


@implements(np.fft.ifft2)
def _ifft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _ifftn(a, s, axes, norm)


@implements(np.fft.rfft2)
def _rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _rfftn(a, s, axes, norm)


@implements(np.fft.irfft2)
def _irfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _irfftn(a, s, axes, norm)


def _frequency_step(n: Any, d: Any) -> Any:
    if dtype_of(n).kind not in "iu":
        raise ValueError("n should be an integer")
    return 1.0 / (n * d)


@implements(np.fft.fftfreq)
def _fftfreq(n: Any, d: Any = 1.0) -> Any:
    if kind(n) == Kind.NUMBER and dtype_of(n).kind == "u":  # NumPy negates it, and it wraps
        unsupported("`fftfreq` of {}", n)
    step, k = _frequency_step(n, d), prim.iota(int(n))
    return np.where(k < (int(n) + 1) // 2, k, k - int(n)) * step


@implements(np.fft.rfftfreq)
def _rfftfreq(n: Any, d: Any = 1.0) -> Any:
    step = _frequency_step(n, d)
    return np.arange(int(n) // 2 + 1) * step


def _shifted(x: Any, axes: Any, direction: int) -> Any:
    x = np.asarray(x)
    axes = _axes((axes,) if kind(axes) == Kind.NUMBER else axes, x.ndim, None)
    if len(axes) == 0:
        unsupported("a shift along no axis")
    for axis in axes:
        x = np.roll(x, direction * (x.shape[axis] // 2), axis)
    return x


@implements(np.fft.fftshift)
def _fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def _ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)
