"""Layers that standardise their input."""

from __future__ import annotations

import math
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


class RMSNorm(Cell):
    """Along the last axis. `eps` is by default the spacing of the dtype at 1."""

    def __init__(self, width: int, eps: float | None = None, dtype: Any = np.float32) -> None:
        self.weight = Parameter(np.ones(count("width", width), dtype))
        self.eps = float(np.finfo(dtype).eps if eps is None else eps)

    def construct(self, x: Any) -> Any:
        if x.shape[-1] != len(self.weight):
            raise ValueError(f"the layer takes {len(self.weight)} inputs, not {x.shape[-1]}")
        return x * (1 / np.sqrt(np.mean(x * x, -1, keepdims=True) + self.eps)) * self.weight


def _check_channels(x: Any, channels: int) -> None:
    if x.ndim < 2 or x.shape[1] != channels:
        raise ValueError(f"the layer takes {channels} channels, not the shape {x.shape}")


class GroupNorm(Cell):
    """For each sample, over each group of the channels of axis 1."""

    def __init__(
        self, groups: int, channels: int, eps: float = 1e-5, dtype: Any = np.float32
    ) -> None:
        self.groups, self.eps = count("groups", groups), float(eps)
        if count("channels", channels) % groups:
            raise ValueError(f"{groups} groups do not divide {channels} channels")
        self.weight = Parameter(np.ones(channels, dtype))
        self.bias = Parameter(np.zeros(channels, dtype))

    def construct(self, x: Any) -> Any:
        _check_channels(x, len(self.weight))
        shape = len(x), self.groups, math.prod(x.shape[1:]) // self.groups
        found = standardized(np.ascontiguousarray(x).reshape(shape), -1, self.eps)[0]
        channels = np.moveaxis(found.reshape(x.shape), 1, -1)
        return np.moveaxis(channels * self.weight + self.bias, -1, 1)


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
        _check_channels(x, len(self.weight))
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

    def _from_pytorch(self, state: dict[str, Any]) -> dict[str, Any]:
        return {name: array for name, array in state.items() if name != "num_batches_tracked"}

    def _follow(self, average: Any, value: Any) -> None:
        average += self.momentum * (prim.stop_gradient(value) - average)
