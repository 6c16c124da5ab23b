"""The transposes of `correlate`, which are correlations too."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.registry import compile_time


def by_kernel(cotangent: Any, x: Any, w: Any, strides: Any, dilations: Any, *sizes: int) -> Any:
    """The batch takes the place of the channels, and the cotangent that of the kernel."""
    image, kernel = np.swapaxes(x, 0, 2), np.moveaxis(cotangent, 0, 2)
    found = prim.correlate(image, kernel, dilations, strides, *sizes[: len(strides)], *w.shape[3:])
    return np.moveaxis(found, 0, 2)


def by_image(cotangent: Any, x: Any, w: Any, strides: Any, dilations: Any, *sizes: int) -> Any:
    """The positions that leave one remainder by the stride meet the same taps, in reverse."""
    kernel, ones = np.swapaxes(w, 1, 2), (1,) * len(strides)
    phases = _phases(strides, dilations)
    if strides != ones:
        last = np.zeros(x.shape[:1] + x.shape[3:] + x.shape[1:3], x.dtype)
        result = np.moveaxis(last, (-2, -1), (1, 2))
    for phase in phases:
        chosen: Any = (slice(None),) * 3
        places: Any = chosen
        apart: Any = ()
        before: Any = ()
        extents: Any = ()
        for (first, step, gap), stride, dilation, pad, length, taps in zip(
            phase, strides, dilations, sizes, x.shape[3:], w.shape[3:]
        ):
            start = (first * dilation - pad) % stride
            count = max(taps - first + step - 1, 0) // step
            chosen += (slice(first, None, step),)
            places += (slice(start, None, stride),)
            apart += (gap,)
            before += ((count - 1) * gap - (start + pad - first * dilation) // stride,)
            extents += (max(length - start + stride - 1, 0) // stride,)
        backwards = kernel[chosen][(slice(None),) * 3 + (slice(None, None, -1),) * len(strides)]
        found = prim.correlate(cotangent, backwards, ones, apart, *before, *extents)
        if strides == ones:
            return found
        result[places] = found
    return result


@compile_time
def _phases(strides: tuple[int, ...], dilations: tuple[int, ...]) -> Any:
    """For each axis: the first tap, the step to the next, and how far apart their outputs are."""
    phases: Any = ((),)
    for stride, dilation in zip(strides, dilations, strict=True):
        shared = math.gcd(stride, dilation)
        step, gap = stride // shared, dilation // shared
        phases = tuple((*own, (first, step, gap)) for own in phases for first in range(step))
    return phases
