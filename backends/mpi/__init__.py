"""The processes of an MPI job. Without a launcher there is one, and MPI is never loaded.

Before each collective the ranks compare what they are about to do, and a rank that ends says so in
the same way. So a disagreement is an error on every rank, where MPI alone would hang or corrupt.
"""

from __future__ import annotations

import atexit
import functools
import hashlib
import math
import os
import sys
import threading
from typing import Any

import numpy as np

from anfjit.backends.mpi import launch
from anfjit.ir.abi.collectives import Job
from anfjit.ir.errors import describe_array

_ENDED = "has ended"
# What one call of MPI moves at most. Before version 4, which Open MPI lacks, counts are C `int`s.
CHUNK_BYTES = 1 << 28


class _MpiJob(Job):
    def __init__(self, mpi: Any) -> None:
        self._mpi, self._ranks = mpi, mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._ranks.rank, self._ranks.size
        self._is_broken, self._process = False, os.getpid()
        self._lock = threading.RLock()
        atexit.register(self._leave)

    def reduce(self, x: Any, operation: str) -> None:
        with self._lock:
            self._agree(f"takes the {operation} of {describe_array(x)}")
            for chunk in _chunks(x.reshape(-1)):
                self._ranks.Allreduce(self._mpi.IN_PLACE, chunk, self._mpi.SUM)
        if operation == "mean":
            x /= self.size

    def gather(self, x: Any) -> Any:
        with self._lock:
            self._agree(f"gathers {describe_array(x)}")
            result = np.empty((self.size, *x.shape), x.dtype)
            rows = _bytes(result).reshape(self.size, x.nbytes)
            rows[self.rank] = _bytes(x)
            for columns in _chunks(rows):
                dense = np.ascontiguousarray(columns)
                self._ranks.Allgather(self._mpi.IN_PLACE, dense)
                if dense is not columns:
                    columns[...] = dense
        return result

    def broadcast(self, x: Any, root: int) -> None:
        with self._lock:
            self._agree(f"broadcasts {describe_array(x)} from rank {root}")
            self._check_rank(root)
            for chunk in _chunks(_bytes(x)):
                self._ranks.Bcast(chunk, root)

    def _agree(self, plan: str) -> None:
        if self._is_broken or os.getpid() != self._process:
            why = "a rank has ended" if self._is_broken else "this is a child of a rank"
            raise RuntimeError(f"no collective can run, since {why}")
        digest = int.from_bytes(hashlib.blake2b(plan.encode(), digest_size=7).digest())
        bounds = np.array([digest, -digest], np.int64)
        self._ranks.Allreduce(self._mpi.IN_PLACE, bounds, self._mpi.MAX)
        if bounds[0] != -bounds[1]:
            plans = self._everyones(plan)
            self._is_broken = _ENDED in plans
            first = {own: plans.index(own) for own in plans}
            said = "; ".join(f"rank {rank} {own}" for own, rank in first.items())
            if plan != _ENDED:
                raise RuntimeError(f"the ranks disagree: {said}")

    def _everyones(self, text: str, size: int = 256) -> list[str]:
        texts = np.zeros(self.size, f"S{size}")
        self._ranks.Allgather(text.encode()[:size].ljust(size, b"\0"), texts.view(np.uint8))
        return [own.decode(errors="replace") for own in texts]

    def _leave(self) -> None:
        is_over = self._is_broken or self._mpi.Is_finalized() or launch.has_raised()
        if not is_over and os.getpid() == self._process:
            self._agree(_ENDED)


def _bytes(x: Any) -> Any:
    return x.reshape(-1).view(np.uint8)


def _chunks(x: Any) -> list[Any]:
    """Views that cut the last axis, so that none is larger than `CHUNK_BYTES`."""
    step = max(CHUNK_BYTES // (x.itemsize * math.prod(x.shape[:-1])), 1)
    return [x[..., start : start + step] for start in range(0, x.shape[-1], step)]


@functools.cache
def join() -> Job:
    if "mpi4py.MPI" not in sys.modules and launch.rank() is None:
        return Job()
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError(
            'a job of several ranks needs mpi4py: run `pip install ".[mpi]"` in anfjit\'s folder'
        ) from error
    if launch.size() > MPI.COMM_WORLD.size:
        raise RuntimeError(
            f"{launch.size()} ranks were started, but MPI sees {MPI.COMM_WORLD.size}: the launcher "
            "belongs to another MPI than the one that mpi4py loads; `srun` may need `--mpi=pmix` "
            "or `--mpi=pmi2`"
        )
    return _MpiJob(MPI) if MPI.COMM_WORLD.size > 1 else Job()
