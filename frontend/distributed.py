"""The ranks of an MPI job. Each function means the same in Python and in compiled code.

Without `mpiexec` the job has one rank. Every rank must make the same collective calls, in order.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi import collectives

__all__ = ["all_gather", "all_reduce", "broadcast", "rank", "shard", "size"]

collectives.size()  # joins the job, so that the others learn of it if this rank ends early


def rank() -> int:
    """This process's number, from 0."""
    return prim.own_rank()


def size() -> int:
    """The number of ranks."""
    return prim.rank_count()


def _like(x: Any, result: Any) -> Any:
    return result if isinstance(x, np.ndarray) or result.ndim else result[()]


def all_reduce(x: Any, op: str = "sum") -> Any:
    """The "sum" or the "mean" of `x` over the ranks."""
    return _like(x, prim.all_reduce(np.asarray(x), op))


def all_gather(x: Any) -> Any:
    """The `x` of every rank, along a new first axis."""
    return prim.all_gather(np.asarray(x))


def broadcast(x: Any, root: int = 0) -> Any:
    """The `x` of rank `root`. The others give an array of the same shape and dtype."""
    return _like(x, prim.broadcast(np.asarray(x), root))


def shard(x: Any) -> Any:
    """This rank's equal share of the first axis, as a view."""
    ranks = size()
    if len(x) % ranks:
        raise ValueError(f"cannot share {len(x)} rows equally among {ranks} ranks")
    share = len(x) // ranks
    first = rank() * share
    return x[first : first + share]
