"""Pools, whose axes are (batch, channels, *space)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from anfjit._cell import Cell
from anfjit.nn._checks import sizes
from anfjit.passes.library.nn.pooling import (
    larger,
    pool_windows,
)

_Sizes = int | tuple[int, int]


class _Pool(Cell):
    def __init__(self, size: _Sizes, stride: _Sizes | None = None, padding: _Sizes = 0) -> None:
        self.size, self.padding = sizes("size", size, 2), sizes("padding", padding, 2, 0)
        self.stride = self.size if stride is None else sizes("stride", stride, 2)
        if any(2 * n > window for n, window in zip(self.padding, self.size)):
            raise ValueError("the padding of a pool can be at most half of its size")

    def _pool(self, combine: Any, x: Any, filler: float) -> Any:
        if x.ndim != 4:
            raise ValueError(f"the input of a pool needs 4 axes, not {x.ndim}")
        top, left = self.padding
        if self.padding != (0, 0):
            shape = len(x), x.shape[2] + 2 * top, x.shape[3] + 2 * left, x.shape[1]
            padded = np.full(shape, filler, x.dtype).transpose(0, 3, 1, 2)
            padded[:, :, top : top + x.shape[2], left : left + x.shape[3]] = x
            x = padded
        axes = zip(x.shape[2:], self.size, self.stride)
        plan = tuple((size, stride, 1, (n - size) // stride + 1) for n, size, stride in axes)
        if plan[0][3] < 1 or plan[1][3] < 1:
            raise ValueError("the window of the pool is larger than its padded input")
        return pool_windows(combine, x, plan)


class MaxPool2d(_Pool):
    """The stride is the size unless it is given. The first of equal maxima gets the gradient."""

    def construct(self, x: Any) -> Any:
        return self._pool(larger, x, -np.inf)


class AvgPool2d(_Pool):
    """The stride is the size unless it is given. Padding counts as zeros."""

    def construct(self, x: Any) -> Any:
        return self._pool(np.add, x, 0.0) / (self.size[0] * self.size[1])


class _AdaptivePool(Cell):
    _rank: ClassVar[int]

    def __init__(self, size: _Sizes) -> None:
        self.size = sizes("size", size, self._rank)

    def _pool(self, reduction: Any, x: Any) -> Any:
        """Window `i` of `n` covers the elements from `i / n` of the axis to `(i + 1) / n`."""
        if x.ndim != len(self.size) + 2 or 0 in x.shape[2:]:
            raise ValueError(f"the pool takes {len(self.size) + 2} axes with data, not {x.shape}")
        for count in self.size:  # each turn takes the first axis of space, and makes it the last
            length = x.shape[2]
            result = np.empty(x.shape[:2] + x.shape[3:] + (count,), x.dtype)
            for window in range(count):
                start, stop = window * length // count, -(-(window + 1) * length // count)
                result[..., window] = reduction(x[:, :, start:stop], 2)
            x = result
        return x


class _AdaptiveAverage(_AdaptivePool):
    def construct(self, x: Any) -> Any:
        return self._pool(np.mean, np.asarray(x, np.result_type(x.dtype, np.float32)))


class _AdaptiveMaximum(_AdaptivePool):
    def construct(self, x: Any) -> Any:
        return self._pool(np.max, x)


class AdaptiveAvgPool1d(_AdaptiveAverage):
    """The result has the length `size`, whatever the input's."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAverage):
    """The result has the height and width `size`, whatever the input's."""

    _rank = 2


class AdaptiveMaxPool1d(_AdaptiveMaximum):
    """The result has the length `size`. Equal maxima share the gradient."""

    _rank = 1


class AdaptiveMaxPool2d(_AdaptiveMaximum):
    """The result has the height and width `size`. Equal maxima share the gradient."""

    _rank = 2
