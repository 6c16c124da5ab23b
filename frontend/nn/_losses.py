"""Losses. Each is a mean, and refuses shapes that would only broadcast."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.nn._activations import log_softmax, softplus


def _check_alike(outputs: Any, targets: Any) -> None:
    if outputs.shape != targets.shape:
        raise ValueError(f"the outputs have the shape {outputs.shape}, the targets {targets.shape}")


def mse_loss(outputs: Any, targets: Any) -> Any:
    _check_alike(outputs, targets)
    return np.mean(np.square(outputs - targets))


def l1_loss(outputs: Any, targets: Any) -> Any:
    _check_alike(outputs, targets)
    return np.mean(np.abs(outputs - targets))


def binary_cross_entropy_with_logits(logits: Any, targets: Any) -> Any:
    _check_alike(logits, targets)
    return np.mean(softplus(logits) - logits * targets.astype(logits.dtype))


def cross_entropy(logits: Any, labels: Any) -> Any:
    """The classes run along the last axis. `labels` has their numbers, or their probabilities."""
    if labels.dtype.kind == "f":
        _check_alike(logits, labels)
        terms = np.where(labels == 0, 0, labels * log_softmax(logits))
        return -np.mean(np.sum(terms, -1))
    if logits.shape[:-1] != labels.shape:
        raise ValueError(f"logits of shape {logits.shape} do not go with labels of {labels.shape}")
    classes = logits.shape[-1]
    if np.any((labels < 0) | (labels >= classes)):
        raise IndexError(f"a label is not one of the {classes} classes")
    is_chosen = np.arange(classes, dtype=np.int32) == labels.astype(np.int32)[..., None]
    return -np.mean(np.sum(np.where(is_chosen, log_softmax(logits), 0), -1))
