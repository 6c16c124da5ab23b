"""Layers for images, whose axes are (batch, channels, height, width)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit._cell import Cell
from anfjit.nn._checks import count, pair
from anfjit.nn._random import uniform
from anfjit.passes.library.nn.convolution import convolve
from anfjit.passes.library.nn.pooling import larger, pool_windows

_Sizes = int | tuple[int, int]


class Conv2d(Cell):
    """`padding` is the zeros on each side, or "same" to keep the size at a stride of 1."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: _Sizes | str = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        taps = pair("kernel_size", kernel_size)
        self.stride, self.dilation = pair("stride", stride), pair("dilation", dilation)
        self.groups = count("groups", groups)
        if count("inputs", inputs) % groups or count("outputs", outputs) % groups:
            raise ValueError(f"{groups} groups do not divide {inputs} inputs and {outputs} outputs")
        if padding == "same":
            reach = [(k - 1) * d for k, d in zip(taps, self.dilation)]
            self.padding = tuple((n // 2, n - n // 2) for n in reach)
        else:
            self.padding = tuple((n, n) for n in pair("padding", padding, 0))
        shape = outputs, inputs // groups, *taps
        self.weight = uniform(shape, math.prod(shape[1:]), dtype)
        self.bias = uniform(shape[:1], math.prod(shape[1:]), dtype) if bias else None

    def construct(self, x: Any) -> Any:
        y = convolve(x, self.weight.value, self.stride, self.padding, self.dilation, self.groups)
        return y if self.bias is None else y + self.bias[:, None, None]


class _Pool(Cell):
    def __init__(self, size: _Sizes, stride: _Sizes | None = None, padding: _Sizes = 0) -> None:
        self.size, self.padding = pair("size", size), pair("padding", padding, 0)
        self.stride = self.size if stride is None else pair("stride", stride)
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
