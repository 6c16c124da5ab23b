"""What the collectives mean. A back end supplies the job that carries them out."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np


class Job:
    """A job of one process. The methods get dense arrays of their own, and may write them."""

    rank, size = 0, 1

    def reduce(self, x: Any, operation: str) -> None:
        """Replace `x` by the "sum" or the "mean" over the ranks."""

    def gather(self, x: Any, what: str | None = None) -> Any:
        """The ranks must agree on `what` it is, which by default is its dtype and shape."""
        return x[None]

    def scatter_mean(self, rows: Any, what: str) -> Any:
        """There is a row for each rank. Gives the mean over the ranks of this one's."""
        return rows[0]

    def broadcast(self, x: Any, root: int) -> None:
        self._check_rank(root)

    def note(self, data: Any, is_store: bool) -> None:
        """Bytes that must be the same on all the ranks, which is checked when the step ends."""

    def _check_rank(self, root: int) -> None:
        if not 0 <= root < self.size:
            raise ValueError(f"there is no rank {root} in a job of {self.size}")


current_job: Callable[[], Job] = Job  # importing `anfjit` puts MPI's here

_shared: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def rank() -> int:
    return current_job().rank


def size() -> int:
    return current_job().size


def check_reduction(dtype: np.dtype[Any], operation: str) -> None:
    if operation not in ("sum", "mean"):
        raise ValueError(f'all_reduce takes the "sum" or the "mean", not {operation!r}')
    if dtype.kind not in ("iufc" if operation == "sum" else "fc"):
        raise TypeError(f"all_reduce cannot take the {operation} of {dtype}")


def all_reduce(x: Any, operation: str) -> Any:
    result = np.array(x, order="C")
    check_reduction(result.dtype, operation)
    current_job().reduce(result, operation)
    return result


def all_gather(x: Any) -> Any:
    return current_job().gather(np.array(x, order="C"))


def broadcast(x: Any, root: int) -> Any:
    result = np.array(x, order="C")
    current_job().broadcast(result, root)
    return result


def share_once(weights: tuple[Any, ...]) -> None:
    """Share each parameter the first time that it is met."""
    for weight in weights if size() > 1 else ():
        if id(weight) not in _shared:
            share(weight)


def share(weight: Any) -> None:
    """Give a parameter the values that it has on rank 0."""
    array, first = weight.value, broadcast(weight.value, 0)
    if array.flags.writeable:
        array[...] = first
    elif all_reduce(int(not np.array_equal(array, first, equal_nan=True)), "sum"):
        raise ValueError(f"{weight!r} is read-only, and is not the same on all the ranks")
    _shared[id(weight)] = weight
