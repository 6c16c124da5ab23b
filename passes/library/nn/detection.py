"""Operators on the boxes that detectors find."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.nn.operands import like, number, one_of


def non_max_suppression(
    boxes: Any,
    scores: Any,
    limit: Any = None,
    overlap: Any = None,
    threshold: Any = None,
    center_point_box: int = 0,
) -> Any:
    """A row `(example, class, box)` for each box that is kept, the best of each class first."""
    limit = 0 if limit is None else number(limit)
    overlap = like(0 if overlap is None else overlap, boxes)
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        low, high = first - second / 2, first + second / 2
    else:
        low, high = np.minimum(first, second), np.maximum(first, second)
    found, count = np.empty((scores.size, 3), np.int64), 0
    for example in range(len(scores)):
        for label in range(scores.shape[1]):
            own, start = scores[example, label], count
            for box in np.argsort(-own, kind="stable"):
                if count - start >= limit or (
                    threshold is not None and own[box] <= number(threshold)
                ):
                    break
                for kept in found[start:count, 2]:
                    if _overlap(low[example], high[example], box, kept) > overlap:
                        break
                else:
                    found[count, 0], found[count, 1], found[count, 2] = example, label, box
                    count += 1
    return found[:count].copy()


def _overlap(low: Any, high: Any, a: int, b: int) -> Any:
    """The area of the intersection over that of the union."""
    sides = np.maximum(np.minimum(high[a], high[b]) - np.maximum(low[a], low[b]), 0)
    common = np.prod(sides)
    return common / (np.prod(high[a] - low[a]) + np.prod(high[b] - low[b]) - common)


def roi_align(
    x: Any,
    boxes: Any,
    examples: Any,
    coordinate_transformation_mode: str,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Any:
    one_of("alignment", coordinate_transformation_mode, "half_pixel", "output_half_pixel")
    shift = 0.5 if coordinate_transformation_mode == "half_pixel" else 0.0
    result = np.zeros((len(boxes), x.shape[1], output_height, output_width), x.dtype)
    for box in range(len(boxes)):
        left, top, right, bottom = boxes[box] * spatial_scale - shift
        rows, down = _samples(top, bottom, output_height, sampling_ratio, shift, x.shape[2])
        columns, across = _samples(left, right, output_width, sampling_ratio, shift, x.shape[3])
        if rows.size and columns.size:
            picked = x[examples[box]][:, rows[:, :, None, None], columns]
            terms = picked * (down[:, :, None, None] * across).astype(x.dtype)
            if one_of("pooling", mode, "avg", "max") == "max":
                result[box] = np.max(terms, (2, 4))
            else:
                result[box] = np.sum(terms, (2, 4)) * (4 / rows.shape[1] / columns.shape[1])
    return result


def _samples(start: Any, end: Any, bins: int, ratio: int, shift: float, length: int) -> Any:
    """For each bin, the two neighbours of each of its samples, and their weights."""
    width = (end - start if shift else np.maximum(end - start, 1)) / bins
    count = ratio if ratio > 0 else max(math.ceil(width), 0)
    points = start + (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count) * width
    is_inside = (points >= -1) & (points <= length)
    points = np.clip(points, 0, length - 1)
    below = prim.astype(points, np.dtype(np.int64))
    places = np.concatenate((below, np.minimum(below + 1, length - 1)), 1)
    share = points - below
    return places, np.concatenate(((1 - share) * is_inside, share * is_inside), 1)
