"""Activations. Each keeps the dtype of its floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.passes.library.nn import activations


def relu(x: Any) -> Any:
    return activations.relu(x)


def leaky_relu(x: Any, slope: float = 0.01) -> Any:
    return activations.leaky_relu(x, slope)


def tanh(x: Any) -> Any:
    return np.tanh(x)


def sigmoid(x: Any) -> Any:
    return activations.sigmoid(x)


def silu(x: Any) -> Any:
    return activations.swish(x)


def gelu(x: Any, approximate: bool = False) -> Any:
    """approximate: take the usual formula with `tanh` for the normal distribution's integral"""
    return activations.tanh_gelu(x) if approximate else activations.exact_gelu(x)


def softplus(x: Any) -> Any:
    return activations.softplus(x)


def softmax(x: Any, axis: int = -1) -> Any:
    return activations.normalized_exp(x, axis)


def log_softmax(x: Any, axis: int = -1) -> Any:
    # The importers' form keeps the digits of a result near zero, at the cost of a second sum.
    shifted = activations.below_peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
