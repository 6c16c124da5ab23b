"""Bounds on gradients, applied in place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def clip_grad_norm(gradients: Sequence[Any], limit: float) -> float:
    """Scale the gradients so that their joint norm is at most `limit`. Returns what it was."""
    if not limit > 0:
        raise ValueError("the limit of a norm must be positive")
    total = 0.0
    for gradient in gradients:
        total += float(np.sum(np.square(gradient.astype(np.float64))))
    norm = math.sqrt(total)
    if norm + 1e-6 > limit:
        for gradient in gradients:
            gradient *= limit / (norm + 1e-6)
    return norm


def clip_grad_value(gradients: Sequence[Any], limit: float) -> None:
    """Keep each element between `-limit` and `limit`."""
    if not limit > 0:
        raise ValueError("the limit of a gradient must be positive")
    for gradient in gradients:
        gradient[...] = np.clip(gradient, -limit, limit)
