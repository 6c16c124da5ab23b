"""The processes of an MPI job. Without a launcher there is one, and MPI is never loaded.

Before each collective the ranks compare what they are about to do, and a rank that ends says so in
the same way. So a disagreement is an error on every rank, where MPI alone would hang or corrupt.
"""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import sys
import threading
import weakref
from typing import Any

import numpy as np

from anfjit.ir import launch
from anfjit.ir.errors import describe_array

_ENDED = "has ended"

_lock = threading.RLock()
_shared: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _Job:
    def __init__(self, mpi: Any) -> None:
        self.mpi, self.ranks = mpi, mpi.COMM_WORLD.Dup()
        self.is_broken, self.process = False, os.getpid()
        atexit.register(self._leave)

    def agree(self, plan: str) -> None:
        if self.is_broken or os.getpid() != self.process:
            why = "a rank has ended" if self.is_broken else "this is a child of a rank"
            raise RuntimeError(f"no collective can run, since {why}")
        digest = int.from_bytes(hashlib.blake2b(plan.encode(), digest_size=7).digest())
        bounds = np.array([digest, -digest], np.int64)
        self.ranks.Allreduce(self.mpi.IN_PLACE, bounds, self.mpi.MAX)
        if bounds[0] != -bounds[1]:
            plans = self._everyones(plan)
            self.is_broken = _ENDED in plans
            first = {own: plans.index(own) for own in plans}
            said = "; ".join(f"rank {rank} {own}" for own, rank in first.items())
            if plan != _ENDED:
                raise RuntimeError(f"the ranks disagree: {said}")

    def _everyones(self, text: str, size: int = 256) -> list[str]:
        texts = np.zeros(self.ranks.size, f"S{size}")
        self.ranks.Allgather(text.encode()[:size].ljust(size, b"\0"), texts.view(np.uint8))
        return [own.decode(errors="replace") for own in texts]

    def _leave(self) -> None:
        is_over = self.is_broken or self.mpi.Is_finalized() or launch.has_raised()
        if not is_over and os.getpid() == self.process:
            self.agree(_ENDED)


@functools.cache
def _job() -> _Job | None:
    if "mpi4py.MPI" not in sys.modules and launch.rank() is None:
        return None
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError(
            'a job under mpiexec needs mpi4py: run `pip install ".[mpi]"` in anfjit\'s folder'
        ) from error
    launched = int(os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE") or 1)
    if launched > MPI.COMM_WORLD.size:
        raise RuntimeError("this mpiexec belongs to another MPI than the one that mpi4py loads")
    return _Job(MPI) if MPI.COMM_WORLD.size > 1 else None


def rank() -> int:
    return job.ranks.rank if (job := _job()) else 0


def size() -> int:
    return job.ranks.size if (job := _job()) else 1


def _bytes(x: Any) -> Any:
    return x.reshape(-1).view(np.uint8)


def check_reduction(dtype: np.dtype[Any], operation: str) -> None:
    if operation not in ("sum", "mean"):
        raise ValueError(f'all_reduce takes the "sum" or the "mean", not {operation!r}')
    if dtype.kind not in ("iufc" if operation == "sum" else "fc"):
        raise TypeError(f"all_reduce cannot take the {operation} of {dtype}")


def all_reduce(x: Any, operation: str) -> Any:
    result = np.array(x, order="C")
    check_reduction(result.dtype, operation)
    if job := _job():
        with _lock:
            job.agree(f"takes the {operation} of {describe_array(result)}")
            job.ranks.Allreduce(job.mpi.IN_PLACE, result.reshape(-1), job.mpi.SUM)
        if operation == "mean":
            result /= job.ranks.size
    return result


def all_gather(x: Any) -> Any:
    own = np.array(x, order="C")
    if not (job := _job()):
        return own[None]
    with _lock:
        job.agree(f"gathers {describe_array(own)}")
        result = np.empty((job.ranks.size, *own.shape), own.dtype)
        job.ranks.Allgather(_bytes(own), _bytes(result))
    return result


def broadcast(x: Any, root: int) -> Any:
    result = np.array(x, order="C")
    with _lock:
        if job := _job():
            job.agree(f"broadcasts {describe_array(result)} from rank {root}")
        if not 0 <= root < size():
            raise ValueError(f"there is no rank {root} in a job of {size()}")
        if job:
            job.ranks.Bcast(_bytes(result), root)
    return result


def share_once(weights: tuple[Any, ...]) -> None:
    """Give each parameter the values that it has on rank 0, the first time that it is met."""
    for weight in weights if _job() else ():
        if id(weight) not in _shared:
            weight.value[...] = broadcast(weight.value, 0)
            _shared[id(weight)] = weight
