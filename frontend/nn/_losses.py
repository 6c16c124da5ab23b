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


def cross_entropy(logits: Any, labels: Any, ignore_index: int | None = None) -> Any:
    """The classes run along the last axis. `labels` has their numbers, or their probabilities.

    The mean leaves out the labels that equal `ignore_index`.
    """
    if labels.dtype.kind == "f":
        if ignore_index is not None:
            raise TypeError("`ignore_index` needs labels that are the numbers of classes")
        _check_alike(logits, labels)
        terms = np.where(labels == 0, 0, labels * log_softmax(logits))
        return -np.mean(np.sum(terms, -1))
    if logits.shape[:-1] != labels.shape:
        raise ValueError(f"logits of shape {logits.shape} do not go with labels of {labels.shape}")
    classes = logits.shape[-1]
    is_wrong = (labels < 0) | (labels >= classes)
    is_chosen = np.arange(classes, dtype=np.int32) == labels.astype(np.int32)[..., None]
    if ignore_index is not None:
        counts = labels != ignore_index
        is_wrong, is_chosen = is_wrong & counts, is_chosen & counts[..., None]
    if np.any(is_wrong):
        raise IndexError(f"a label is not one of the {classes} classes")
    terms = np.sum(np.where(is_chosen, log_softmax(logits), 0), -1)
    if ignore_index is None:
        return -np.mean(terms)
    return -np.sum(terms) / np.sum(counts.astype(terms.dtype))
