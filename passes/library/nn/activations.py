"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import is_constant, one_axis, unsupported
from anfjit.passes.library.nn.arithmetic import cast
from anfjit.passes.library.nn.operands import is_same, like, number, on_axis, one_of
from anfjit.passes.library.nn.shapes import flatten, reshaped

_GELU_SCALE = 2 * math.sqrt(2 / math.pi)


def relu(x: Any) -> Any:
    """Its derivative at zero is zero, where that of `np.maximum` is a half."""
    return np.where(x <= 0, 0, x)


def leaky_relu(x: Any, alpha: Any = 0.01) -> Any:
    """`alpha` may be a tensor. It is also the derivative at zero."""
    return np.where(x <= 0, x * alpha, x)


def thresholded_relu(x: Any, alpha: float = 1.0, value: float = 0.0) -> Any:
    return prim.where(x > alpha, x, like(value, x))


def elu(x: Any, alpha: float = 1.0) -> Any:
    return prim.where(x < 0, alpha * np.expm1(x), x)


def celu(x: Any, alpha: float = 1.0) -> Any:
    return np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)


def selu(x: Any, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Any:
    return gamma * elu(x, alpha)


def sigmoid(x: Any) -> Any:
    return prim.sigmoid(np.asarray(x))


def hard_sigmoid(x: Any, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return np.minimum(np.maximum(alpha * x + beta, 0), 1)


def swish(x: Any, alpha: float = 1.0) -> Any:
    return x * sigmoid(x if alpha == 1 else alpha * x)


def hard_swish(x: Any) -> Any:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


def softplus(x: Any) -> Any:
    return np.logaddexp(x, 0)


def softsign(x: Any) -> Any:
    return x / (1 + np.absolute(x))


def mish(x: Any) -> Any:
    return x * np.tanh(softplus(x))


def exact_gelu(x: Any) -> Any:
    return x * (0.5 + 0.5 * prim.erf(x * math.sqrt(0.5)))


def tanh_gelu(x: Any) -> Any:
    """The usual formula, in which `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`."""
    return x * sigmoid(x * (_GELU_SCALE + _GELU_SCALE * 0.044715 * (x * x)))


def gelu(x: Any, approximate: str = "none") -> Any:
    is_exact = one_of("approximation", approximate, "none", "tanh") == "none"
    return exact_gelu(x) if is_exact else tanh_gelu(x)


def geglu(gate: Any, x: Any, approximate: str = "none") -> Any:
    return gelu(gate, approximate) * x


def swiglu(gate: Any, x: Any, alpha: float = 1.0) -> Any:
    return swish(gate, alpha) * x


def shrink(x: Any, bias: float = 0.0, lambd: float = 0.5) -> Any:
    return cast(prim.where(x < -lambd, x + bias, prim.where(x > lambd, x - bias, 0)), x.dtype)


def below_peak(x: Any, axis: Any) -> Any:
    return x - prim.stop_gradient(np.max(x, axis, keepdims=True))


def normalized_exp(x: Any, axis: int) -> Any:
    """The softmax along an axis that is not empty."""
    weights = np.exp(below_peak(x, axis))
    return weights * (1 / np.sum(weights, axis, keepdims=True))


def softmax(x: Any, axis: int = -1) -> Any:
    return x if is_same(x.shape[axis], 0) else normalized_exp(x, axis)


def log_softmax(x: Any, axis: int = -1) -> Any:
    shifted = x if is_same(x.shape[axis], 0) else below_peak(x, axis)
    # The peak's own 1 is left out of the sum, where it would swallow the small terms.
    is_peak = cast(shifted == 0, x.dtype)
    ties = np.sum(is_peak, axis, keepdims=True) - 1
    return shifted - np.log1p(np.sum(np.exp(shifted) - is_peak, axis, keepdims=True) + ties)


def hardmax(x: Any, axis: int = -1) -> Any:
    places = on_axis(np.arange(x.shape[axis]), one_axis(axis, x.ndim), x.ndim)
    return cast(places == np.argmax(x, axis, keepdims=True), x.dtype)


def on_last_axes(function: Any, x: Any, axis: int = 1) -> Any:
    """`function` along the axes from `axis` on, taken as one."""
    if one_axis(axis, x.ndim) == x.ndim - 1:
        return function(x, -1)
    return reshaped(function(flatten(x, axis), -1), x.shape)


def dropout(x: Any, ratio: Any = None, training_mode: Any = None, outputs: int = 1) -> Any:
    """As in inference."""
    if training_mode is not None and number(training_mode):
        if ratio is None or number(ratio) != 0:
            if is_constant(number(training_mode)):
                unsupported("a dropout in training mode")
            raise NotImplementedError("a dropout in training mode is not supported")
    return x if outputs == 1 else (x, np.ones(x.shape, np.bool_))
