"""Convolution, as neural networks mean it."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim


def convolve(x: Any, w: Any, strides: Any, pads: Any, dilations: Any, groups: int) -> Any:
    """`x` is (batch, channels, *space), and `w` (outputs, channels / groups, *taps).

    `pads` has the zeros (before, after) for each axis. The result has its channels last in memory.
    """
    if x.ndim != w.ndim or x.ndim != len(strides) + 2:
        raise ValueError(
            f"the input of this convolution needs {len(strides) + 2} axes, not {x.ndim}"
        )
    if x.shape[1] != w.shape[1] * groups or w.shape[0] % groups != 0:
        raise ValueError(
            f"the convolution needs {w.shape[1] * groups} channels, but got {x.shape[1]}"
        )
    before: Any = ()
    extents: Any = ()
    for stride in strides:
        axis = len(before)
        pad, span = pads[axis], (w.shape[2 + axis] - 1) * dilations[axis] + 1
        room = x.shape[2 + axis] + (pad[0] + pad[1] - span)
        if room < 0:
            raise ValueError("the kernel of the convolution is larger than its padded input")
        before, extents = before + (pad[0],), extents + (room // stride + 1,)
    dtype = np.result_type(x.dtype, w.dtype, np.float32)
    image = _split(np.asarray(x, dtype), 1, groups)
    kernel = _split(np.asarray(w, dtype), 0, groups)
    result = prim.correlate(image, kernel, strides, dilations, *before, *extents)
    return result[:, 0] if groups == 1 else _joined(result)


def _split(a: Any, axis: int, groups: int) -> Any:
    """One axis as two, of which the first counts the groups."""
    if groups == 1:
        return np.expand_dims(a, axis)
    if axis == 0:
        return a.reshape(groups, a.shape[0] // groups, *a.shape[1:])
    last = np.ascontiguousarray(np.moveaxis(a, 1, -1))
    split = last.reshape(*last.shape[:-1], groups, a.shape[1] // groups)
    return np.moveaxis(split, (-2, -1), (1, 2))


def _joined(y: Any) -> Any:
    last = np.moveaxis(y, (1, 2), (-2, -1))
    return np.moveaxis(last.reshape(*last.shape[:-2], y.shape[1] * y.shape[2]), -1, 1)
