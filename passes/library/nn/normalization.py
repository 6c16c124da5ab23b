"""Normalisations and losses."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import one_axis, unrolled
from anfjit.passes.library.nn.activations import log_softmax
from anfjit.passes.library.nn.arithmetic import cast
from anfjit.passes.library.nn.indexing import gather_elements
from anfjit.passes.library.nn.operands import like, on_axis, one_of
from anfjit.passes.library.nn.reductions import reduce_l1, reduce_l2, reduce_mean
from anfjit.passes.library.nn.shapes import reshaped
from anfjit.passes.library.numpy.common import other_axes, product


def moments(x: Any, axes: Any, keepdims: bool = True) -> Any:
    """The mean, `x` less the mean, and the variance. Without `keepdims`, the axes must lead."""
    mean = np.mean(x, axes, keepdims=keepdims)
    centred = x - mean
    return mean, centred, np.mean(centred * centred, axes, keepdims=keepdims)


def standardized(x: Any, axes: Any, epsilon: float) -> Any:
    """The result, the mean, and the inverse of the standard deviation."""
    mean, centred, variance = moments(x, axes)
    inverse = 1 / np.sqrt(variance + epsilon)
    return centred * inverse, mean, inverse


def _affine(x: Any, scale: Any, bias: Any) -> Any:
    x = x if scale is None else x * scale
    return x if bias is None else x + bias


def _by_channel(vector: Any, x: Any) -> Any:
    return None if vector is None else on_axis(cast(vector, x.dtype), min(1, x.ndim - 1), x.ndim)


def batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    outputs: int = 1,
) -> Any:
    """In training mode, further outputs have the new running mean and variance."""
    if training_mode:
        own_mean, _, own_variance = moments(x, other_axes((1,), x.ndim))
        own_mean, own_variance = np.ravel(own_mean), np.ravel(own_variance)
        running = (
            cast(mean * momentum + own_mean * (1 - momentum), mean.dtype),
            cast(variance * momentum + own_variance * (1 - momentum), mean.dtype),
        )
        mean, variance = own_mean, own_variance
    else:
        one_of("number of outputs", outputs, 1)
        running = mean, variance
    factor = _affine(1 / np.sqrt(variance + epsilon), scale, None)
    result = _affine(x - _by_channel(mean, x), _by_channel(factor, x), _by_channel(bias, x))
    return result if outputs == 1 else (result,) + running


def batch_norm_by_element(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    epsilon: float = 1e-5,
    outputs: int = 1,
) -> Any:
    """Each element of a sample has statistics of its own, and not only each channel."""
    one_of("number of outputs", outputs, 1)
    return _affine(x - mean, scale / np.sqrt(variance + epsilon), bias)


def instance_norm(x: Any, scale: Any = None, bias: Any = None, epsilon: float = 1e-5) -> Any:
    found = standardized(x, unrolled(2, x.ndim), epsilon)[0]
    return _affine(found, _by_channel(scale, x), _by_channel(bias, x))


def group_norm(x: Any, scale: Any, bias: Any, num_groups: int, epsilon: float = 1e-5) -> Any:
    """`scale` and `bias` have an element for each channel, or else one for each group."""
    groups = reshaped(x, (len(x), num_groups, product(x.shape[1:]) // num_groups))
    found = reshaped(standardized(groups, (2,), epsilon)[0], x.shape)
    return _affine(found, _for_each_channel(scale, x), _for_each_channel(bias, x))


def _for_each_channel(vector: Any, x: Any) -> Any:
    if vector is not None and len(vector) != x.shape[1]:
        vector = np.repeat(vector, x.shape[1] // len(vector))
    return _by_channel(vector, x)


def layer_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    outputs: int = 1,
) -> Any:
    """Over the axes from `axis` on. Further outputs have the mean and the inverse deviation."""
    found, mean, inverse = standardized(x, unrolled(one_axis(axis, x.ndim), x.ndim), epsilon)
    found = _affine(found, scale, bias)
    if outputs == 1:
        return found
    return found, mean.astype(np.float32), inverse.astype(np.float32)


def rms_norm(x: Any, scale: Any, axis: int = -1, epsilon: float = 1e-5) -> Any:
    power = reduce_mean(x * x, unrolled(one_axis(axis, x.ndim), x.ndim))
    return cast(x * (1 / np.sqrt(power + epsilon)), scale.dtype) * scale


def mean_variance_norm(x: Any, axes: Any = (0, 2, 3), epsilon: float = 1e-9) -> Any:
    _, centred, variance = moments(x, axes or unrolled(x.ndim))
    return centred / (np.sqrt(variance) + epsilon)


def lp_norm(x: Any, axis: int = -1, p: int = 2) -> Any:
    norm = reduce_l1(x, (axis,)) if one_of("norm", p, 1, 2) == 1 else reduce_l2(x, (axis,))
    return x / prim.where(norm == 0, like(1, x), norm)


def negative_log_likelihood(
    x: Any, target: Any, weight: Any = None, ignore_index: Any = None, reduction: str = "mean"
) -> Any:
    counts = np.ones(target.shape, np.bool_) if ignore_index is None else target != ignore_index
    classes = prim.where(counts, target, like(0, target))
    if np.any(classes < 0):
        raise IndexError("a class is negative")
    shares = prim.where(counts, like(1, x) if weight is None else weight[classes], like(0, x))
    picked = gather_elements(x, classes[:, None], 1)[:, 0]
    losses = prim.where(counts, -picked * shares, like(0, x))
    if one_of("reduction", reduction, "none", "sum", "mean") == "none":
        return losses
    return np.sum(losses) if reduction == "sum" else np.sum(losses) / np.sum(shares)


def cross_entropy(
    scores: Any,
    labels: Any,
    weights: Any = None,
    ignore_index: Any = None,
    reduction: str = "mean",
    outputs: int = 1,
) -> Any:
    logs = log_softmax(scores, 1)
    loss = negative_log_likelihood(logs, labels, weights, ignore_index, reduction)
    return loss if outputs == 1 else (loss, logs)
