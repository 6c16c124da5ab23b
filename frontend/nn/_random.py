"""The random numbers of layers: first weights, and dropout."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit._cell import Cell
from anfjit._parameter import Parameter

_generator = np.random.default_rng()


def seed(value: int) -> None:
    """Make the layers that are built from now on start the same way in every run."""
    global _generator
    _generator = np.random.default_rng(value)


def _floats(values: Any, dtype: Any) -> Parameter:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"a layer's dtype must be float32 or float64, not {np.dtype(dtype)}")
    return Parameter(values.astype(dtype))


def uniform(shape: tuple[int, ...], inputs: float, dtype: Any) -> Parameter:
    """Within one over the root of the number of inputs."""
    bound = 1 / math.sqrt(inputs)
    return _floats(_generator.uniform(-bound, bound, shape), dtype)


def normal(shape: tuple[int, ...], dtype: Any) -> Parameter:
    return _floats(_generator.standard_normal(shape), dtype)


def _scrambled(bits: Any) -> Any:
    """A bijection of 32-bit words, in which each bit of the input changes half of the result."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits ^ (bits >> 16)


class Dropout(Cell):
    """In training, zeroes each element with probability `rate`, and scales up the others.

    A mask is a hash of the layer's state and of each position. So it is drawn inside the loops
    that use it, and a checkpoint resumes the same stream.
    """

    def __init__(self, rate: float = 0.5) -> None:
        if not 0 <= rate < 1:
            raise ValueError(f"the rate of dropout must be at least 0 and below 1, not {rate}")
        self.rate = float(rate)
        self.state = Parameter(_generator.integers(2**32, size=2, dtype=np.uint32))

    def _from_pytorch(self, state: dict[str, Any]) -> dict[str, Any]:
        """PyTorch's has no state, so this one may keep its own."""
        return self.state_dict() | state

    def construct(self, x: Any) -> Any:
        if not self.training or self.rate == 0:
            return x
        keys = _scrambled(self.state.value)
        self.state.value[...] += np.uint32(0x9E3779B9)
        place: Any = np.zeros(1, np.uint32)
        for length in x.shape:
            place = place[..., None] * np.uint32(length) + np.arange(length, dtype=np.uint32)
        bits = _scrambled(_scrambled(place ^ keys[0]) + keys[1])[0]
        return np.where(bits < np.uint32(int(self.rate * 2**32)), 0, x * (1 / (1 - self.rate)))
