"""Resampling on a grid: resizing one axis after another, and sampling at given points."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import all_axes, is_constant, unrolled
from anfjit.passes.library.nn.arithmetic import cast
from anfjit.passes.library.nn.operands import is_same, like, numbers, on_axis, one_of

_ALIGNMENTS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
_TIE = 1e-6  # a point this near to the middle of two elements counts as on it, as in ONNX Runtime


def resize(
    x: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    antialias: int = 0,
    extrapolation_value: float = 0.0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
    exact_sizes: bool = False,
) -> Any:
    """Which element is nearest, and what lies outside a crop, is decided in float32.

    Scales are stored so, and ONNX Runtime computes so: 1 / float32(1 / 3) is 3 only in float32.
    With `exact_sizes`, the quotient of a given size and the old one is not rounded like that.
    """
    alignment = one_of("alignment", coordinate_transformation_mode, *_ALIGNMENTS)
    crops = alignment == "tf_crop_and_resize"
    axes, roi = all_axes(axes, x.ndim), numbers(roi) if crops else None
    targets = _targets(x.shape, axes, numbers(scales), numbers(sizes), keep_aspect_ratio_policy)
    is_nearest = one_of("interpolation", mode, "nearest", "linear", "cubic") == "nearest"
    result = x if is_nearest or x.dtype.kind == "f" else x.astype(np.float64)
    is_outside: Any = False
    for place in unrolled(len(axes) - 1, -1, -1):
        axis, (count, ratio) = axes[place], targets[place]
        length = x.shape[axis]
        if crops or not is_same(count, length) or not is_same(ratio[0], ratio[1]):
            window = (roi[place], roi[place + len(axes)]) if roi else (0.0, 1.0)
            real = np.float64 if exact_sizes and sizes is not None else np.float32
            coarse = _sources(length, count, ratio, window, alignment, real)
            if is_nearest:
                nearest = _rounded(coarse, nearest_mode, ratio[0] < ratio[1]).astype(np.int64)
                result = np.take(result, np.clip(nearest, 0, length - 1), axis)
            else:
                points = _sources(length, count, ratio, window, alignment, np.float64)
                scale = min(ratio[0] / ratio[1], 1.0) if antialias else 1.0
                options = mode == "cubic", cubic_coeff_a, exclude_outside, antialias
                result = _filtered(result, axis, points, scale, *options)
            if crops:
                is_outside = is_outside | on_axis(
                    (coarse < 0) | (coarse > length - 1), axis, x.ndim
                )
    if crops:
        result = prim.where(is_outside, like(extrapolation_value, result), result)
    if result.dtype == x.dtype:
        return result
    return cast(np.clip(np.rint(result), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max), x.dtype)


def _targets(shape: Any, axes: Any, scales: Any, sizes: Any, policy: str) -> Any:
    """For each axis its new length, and the scale as a numerator and a denominator."""
    if len(sizes if sizes else scales if scales else ()) != len(axes):
        raise ValueError("a resize needs a size or a scale for each axis")
    found: Any = ()
    if sizes and one_of("policy", policy, "stretch", "not_larger", "not_smaller") != "stretch":
        common = np.float32(sizes[0]) / np.float32(shape[axes[0]])
        for place in unrolled(1, len(axes)):
            own = np.float32(sizes[place]) / np.float32(shape[axes[place]])
            common = min(common, own) if policy == "not_larger" else max(common, own)
        for axis in axes:
            found += ((int(float(common * np.float32(shape[axis])) + 0.5), (float(common), 1.0)),)
        return found
    for place in unrolled(len(axes)):
        length = shape[axes[place]]
        if sizes:
            found += ((sizes[place], (sizes[place], length)),)
        elif is_constant(scales[place]) and scales[place] == 1:
            found += ((length, (1, 1)),)
        else:
            count = int(np.float32(scales[place]) * np.float32(length))
            found += ((count, (scales[place], 1.0)),)
    return found


def _sources(length: int, count: int, ratio: Any, window: Any, alignment: str, real: Any) -> Any:
    """Where in the operand each element of the result lies, computed in the type `real`."""
    steps, last = np.arange(count).astype(real), real(length - 1)
    if alignment == "align_corners":
        return steps * last / real(max(count - 1, 1))
    if alignment == "tf_crop_and_resize":
        start, end = real(window[0]), real(window[1])
        if count == 1:
            return steps + (start + end) * last / 2
        return steps * (end - start) * last / real(count - 1) + start * last
    above, below = real(ratio[0]), real(ratio[1])
    if real is np.float32:
        above, below = above / below, real(1)
    if alignment == "asymmetric":
        return steps * below / above
    if alignment == "half_pixel_symmetric":
        offset = real(length) / 2 * (1 - real(count) * below / (above * real(length)))
        return (offset + (steps.astype(np.float64) + 0.5) * below / above - 0.5).astype(real)
    centres = (steps + 0.5) * below / above
    if alignment == "tf_half_pixel_for_nn":
        return steps if above == below else centres
    return (centres - 0.5) * float(count > 1 or alignment == "half_pixel")


def _rounded(points: Any, mode: str, shrinks: bool) -> Any:
    one_of("rounding", mode, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "simple")
    below = np.floor(points)
    if mode == "round_prefer_floor":
        return below + (points - below - 0.5 > _TIE)
    if mode == "round_prefer_ceil":
        return below + (points - below - 0.5 >= -_TIE)
    return np.ceil(points) if mode == "ceil" or (mode == "simple" and shrinks) else below


def _weight(distance: Any, is_cubic: bool, a: float) -> Any:
    d = np.absolute(distance)
    if not is_cubic:
        return np.maximum(1 - d, 0)
    far = prim.where(d < 2, a * (((d - 5) * d + 8) * d - 4), like(0, d))
    return prim.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, far)


def _filtered(
    x: Any,
    axis: int,
    points: Any,
    scale: float,
    is_cubic: bool,
    a: float,
    exclude_outside: int,
    antialias: int,
) -> Any:
    length, radius = x.shape[axis], 2 if is_cubic else 1
    reach = math.ceil(radius / scale) if antialias else radius
    places = np.floor(points).astype(np.int64) + (np.arange(2 * reach) + 1 - reach)[:, None]
    weights = _weight((places - points) * scale, is_cubic, a)
    if exclude_outside:
        weights = weights * ((places >= 0) & (places < length))
    if exclude_outside or antialias:
        weights = weights / np.sum(weights, 0)
    places, weights = np.clip(places, 0, length - 1), weights.astype(x.dtype)
    result = np.take(x, places[0], axis) * on_axis(weights[0], axis, x.ndim)
    for tap in range(1, 2 * reach) if antialias else unrolled(1, 2 * radius):
        result = result + np.take(x, places[tap], axis) * on_axis(weights[tap], axis, x.ndim)
    return result


def upsample(x: Any, scales: Any, mode: str = "nearest") -> Any:
    """Before opset 11, the nearest element is the one below, or above if the axis shrinks."""
    return resize(x, None, scales, None, mode, "asymmetric", "simple")


def affine_grid(theta: Any, size: Any, align_corners: int = 0) -> Any:
    extents = numbers(size)[2:]
    count = len(extents)
    lead = (slice(None),) + (None,) * count
    grid = theta[lead + (slice(None), count)]
    for axis in unrolled(count):
        steps, length = np.arange(extents[axis]), extents[axis]
        points = 2 * steps / max(length - 1, 1) if align_corners else (2 * steps + 1) / length
        points = on_axis((points - 1).astype(theta.dtype), axis + 1, count + 2)
        grid = grid + points * theta[lead + (slice(None), count - 1 - axis)]
    return grid


def _folded(points: Any, length: int, padding_mode: str, align_corners: int) -> Any:
    """The points inside the image whose values those outside it have."""
    if padding_mode == "reflection":
        low, width = (0.0, length - 1) if align_corners else (-0.5, length)
        points = low + width - np.absolute((points - low) % max(2 * width, 1) - width)
    return np.clip(points, 0, length - 1)


def grid_sample(
    x: Any, grid: Any, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Any:
    one_of("interpolation", mode, "nearest", "linear", "bilinear", "cubic", "bicubic")
    one_of("padding mode", padding_mode, "zeros", "border", "reflection")
    count, is_cubic = x.ndim - 2, mode in ("cubic", "bicubic")
    taps = 1 if mode == "nearest" else 4 if is_cubic else 2
    coordinates: Any = ()
    for axis in unrolled(count):
        length, points = x.shape[axis + 2], grid[..., count - 1 - axis] + 1
        points = points * ((length - 1) / 2) if align_corners else (points * length - 1) / 2
        if padding_mode != "zeros" and not is_cubic:
            points = _folded(points, length, padding_mode, align_corners)
        coordinates += (points,)
    pixels = np.moveaxis(x, 1, -1)
    result = np.zeros(
        grid.shape[:-1] + x.shape[1:2], x.dtype if x.dtype.kind == "f" else grid.dtype
    )
    for corner in range(taps**count):
        key: Any = (on_axis(np.arange(len(x)), 0, count + 1),)
        weight = np.ones(grid.shape[:-1], grid.dtype)
        for axis in unrolled(count):
            length, points = x.shape[axis + 2], coordinates[axis]
            if mode == "nearest":
                places = np.rint(points)
            else:
                places = np.floor(points) + (corner // taps**axis % taps + 1 - taps // 2)
                weight = weight * _weight(places - points, is_cubic, -0.75)
            if padding_mode == "zeros":
                weight = prim.where((places >= 0) & (places < length), weight, like(0, grid))
            places = _folded(np.nan_to_num(places), length, padding_mode, align_corners)
            key += (places.astype(np.int64),)
        result += prim.where(weight[..., None] == 0, 0, pixels[key] * weight[..., None])
    return cast(np.moveaxis(result, -1, 1), x.dtype)
