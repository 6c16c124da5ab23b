"""Layers that standardise their input."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit._cell import Cell
from anfjit._parameter import Parameter
from anfjit.ir import prim
from anfjit.nn._checks import count
from anfjit.passes.library.nn.normalization import moments, standardized


class LayerNorm(Cell):
    """Along the last axis."""

    def __init__(self, width: int, eps: float = 1e-5, dtype: Any = np.float32) -> None:
        self.eps = float(eps)
        self.weight = Parameter(np.ones(count("width", width), dtype))
        self.bias = Parameter(np.zeros(width, dtype))

    def construct(self, x: Any) -> Any:
        if x.shape[-1] != len(self.weight):
            raise ValueError(f"the layer takes {len(self.weight)} inputs, not {x.shape[-1]}")
        return standardized(x, -1, self.eps)[0] * self.weight + self.bias


class BatchNorm(Cell):
    """For each channel of axis 1: by the batch in training, and by running averages after it."""

    def __init__(
        self, channels: int, eps: float = 1e-5, momentum: float = 0.1, dtype: Any = np.float32
    ) -> None:
        self.eps, self.momentum = float(eps), float(momentum)
        self.weight = Parameter(np.ones(count("channels", channels), dtype))
        self.bias = Parameter(np.zeros(channels, dtype))
        self.running_mean = Parameter(np.zeros(channels, dtype), trainable=False)
        self.running_var = Parameter(np.ones(channels, dtype), trainable=False)

    def construct(self, x: Any) -> Any:
        if x.ndim < 2 or x.shape[1] != len(self.weight):
            raise ValueError(
                f"the layer takes {len(self.weight)} channels, not the shape {x.shape}"
            )
        x = np.moveaxis(x, 1, -1)
        if self.training:
            axes, values = tuple(range(x.ndim - 1)), x.size // x.shape[-1]
            if values < 2:
                raise ValueError("batch norm needs two values or more per channel in training")
            mean, centred, variance = moments(x, axes, False)
            self._follow(self.running_mean.value, mean)
            self._follow(self.running_var.value, variance * (values / (values - 1)))
        else:
            centred, variance = x - self.running_mean, self.running_var.value
        return np.moveaxis(
            centred * (self.weight / np.sqrt(variance + self.eps)) + self.bias, -1, 1
        )

    def _follow(self, average: Any, value: Any) -> None:
        average += self.momentum * (prim.stop_gradient(value) - average)
