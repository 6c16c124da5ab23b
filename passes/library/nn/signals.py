"""Fourier transforms and windows. A last axis holds the real part and, if any, the imaginary."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.nn.operands import for_axes, is_same, number


def _cosines(
    size: Any, periodic: int, dtype: Any, first: float, second: float, third: float
) -> Any:
    count = number(size)
    angles = np.arange(count) * (2 * math.pi) / (count if periodic else count - 1)
    window = first - second * np.cos(angles) + third * np.cos(2 * angles)
    return prim.astype(window, np.dtype(np.float32) if dtype is None else dtype)


def hann_window(size: Any, periodic: int = 1, output_datatype: Any = None) -> Any:
    return _cosines(size, periodic, output_datatype, 0.5, 0.5, 0.0)


def hamming_window(
    size: Any, alpha: float, beta: float, periodic: int = 1, output_datatype: Any = None
) -> Any:
    return _cosines(size, periodic, output_datatype, alpha, beta, 0.0)


def blackman_window(size: Any, periodic: int = 1, output_datatype: Any = None) -> Any:
    return _cosines(size, periodic, output_datatype, 0.42, 0.5, 0.08)


def _joined(x: Any) -> Any:
    if x.shape[-1] not in (1, 2):
        raise ValueError("the last axis of a signal has one part or two")
    if is_same(x.shape[-1], 2):
        return prim.from_parts(x[..., 0], x[..., 1])
    parts = x.astype(np.float64)
    return prim.from_parts(parts[..., 0], np.sum(parts[..., 1:], -1))


def _transform(axes: Any, z: Any, length: Any, inverse: int, onesided: int, dtype: Any) -> Any:
    if inverse and onesided:
        return np.fft.irfft(z, length, axes[0])[..., None].astype(dtype)
    if onesided:
        z = np.fft.rfft(z.real, length, axes[0])
    else:
        z = np.fft.ifft(z, length, axes[0]) if inverse else np.fft.fft(z, length, axes[0])
    return np.stack((z.real, z.imag), -1).astype(dtype)


def dft(x: Any, length: Any = None, axis: Any = -2, inverse: int = 0, onesided: int = 0) -> Any:
    axis = number(axis)
    if axis == -1:
        raise ValueError("the last axis of a signal cannot be transformed")
    options = number(length), inverse, onesided, x.dtype
    return for_axes((axis + (axis < 0),), x.ndim - 1, _transform, _joined(x), *options)


def stft(x: Any, step: Any, window: Any = None, length: Any = None, onesided: int = 1) -> Any:
    z, step = _joined(x if x.ndim == 3 else x[..., None]), number(step)
    length = (z.shape[1] if window is None else len(window)) if length is None else number(length)
    starts = np.arange((z.shape[1] - length) // step + 1) * step
    frames = z[:, starts[:, None] + np.arange(length)]
    return _transform(
        (2,), frames if window is None else frames * window, None, 0, onesided, x.dtype
    )
