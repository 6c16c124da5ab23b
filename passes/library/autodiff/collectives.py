"""The transposes of collectives, and the arithmetic that the distributed passes write.

The ranks' results are differentiated as one sum, so each rank gets what all the others owe it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim


def all_reduce(cotangent: Any, x: Any, operation: str) -> Any:
    return prim.all_reduce(np.asarray(cotangent), operation)


def all_gather(cotangent: Any, x: Any) -> Any:
    return prim.all_reduce(cotangent, "sum")[prim.own_rank(), ...]


def broadcast(cotangent: Any, x: Any, root: int) -> Any:
    return np.where(prim.own_rank() == root, prim.all_reduce(np.asarray(cotangent), "sum"), 0)


def average(gradients: Any) -> None:
    """In place, and in one message."""
    places: Any = ()
    size = 0
    for gradient in gradients:
        places, size = places + (slice(size, size + gradient.size),), size + gradient.size
    bucket = np.empty(size, gradients[0].dtype)
    for gradient, place in zip(gradients, places):
        bucket[place].reshape(gradient.shape)[...] = gradient
    mean = prim.all_reduce(bucket, "mean")
    for gradient, place in zip(gradients, places):
        gradient[...] = mean[place].reshape(gradient.shape)


def run_of(array: Any, shape: Any, start: int, stop: int) -> Any:
    """Some of the elements in C order, after broadcasting."""
    return np.ravel(np.broadcast_to(array, shape))[start:stop]


def sum_over_ranks(number: Any) -> Any:
    return prim.all_reduce(np.asarray(number), "sum")
