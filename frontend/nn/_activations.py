"""Activations. Each keeps the dtype of its floats."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim

_GELU_SCALE = 2 * math.sqrt(2 / math.pi)


def relu(x: Any) -> Any:
    """Its derivative at zero is zero, where that of `np.maximum` is a half."""
    return np.where(x <= 0, 0, x)


def leaky_relu(x: Any, slope: float = 0.01) -> Any:
    return np.where(x <= 0, x * slope, x)


def tanh(x: Any) -> Any:
    return np.tanh(x)


def sigmoid(x: Any) -> Any:
    return prim.sigmoid(np.asarray(x))


def silu(x: Any) -> Any:
    return x * sigmoid(x)


def gelu(x: Any, approximate: bool = False) -> Any:
    """approximate: take the usual formula with `tanh` for the normal distribution's integral"""
    if not approximate:
        return x * (0.5 + 0.5 * prim.erf(x * math.sqrt(0.5)))
    return x * sigmoid(x * (_GELU_SCALE + _GELU_SCALE * 0.044715 * (x * x)))


def softplus(x: Any) -> Any:
    return np.logaddexp(x, 0)


def _shifted(x: Any, axis: int) -> Any:
    return x - prim.stop_gradient(np.max(x, axis, keepdims=True))


def softmax(x: Any, axis: int = -1) -> Any:
    powers = np.exp(_shifted(x, axis))
    return powers * (1 / np.sum(powers, axis, keepdims=True))


def log_softmax(x: Any, axis: int = -1) -> Any:
    shifted = _shifted(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
