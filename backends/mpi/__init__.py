"""The processes of an MPI job. Without a launcher there is one, and MPI is never loaded."""

from __future__ import annotations

import atexit
import contextlib
import functools
import math
import os
import sys
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.backends.mpi import launch
from anfjit.backends.mpi.channels import Channels
from anfjit.backends.mpi.windows import Windows
from anfjit.ir.abi.collectives import Job

# What one call of MPI moves at most. Before version 4, which Open MPI lacks, counts are C `int`s.
CHUNK_BYTES = 1 << 28
_LARGE = 1 << 15  # bytes, beside which a barrier costs little


@dataclass
class Notes:
    """Checksums of what must be the same on all the ranks in a step."""

    checksum: int = 0
    at_last_store: int = 0  # to a parameter, which is what matters if the step is cut short


class MpiJob(Job):
    def __init__(self, mpi: Any) -> None:
        self.mpi, self.channels = mpi, Channels(mpi.COMM_WORLD)
        self.rank, self.size = mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
        self._process, self._lock = os.getpid(), threading.RLock()
        self.notes: Notes | None = None  # during a step of a sharded function
        self.has_left = False
        # MPI deletes this attribute first, if the program itself finalizes it.
        mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: self.leave()), None)

    @property
    def is_child(self) -> bool:
        return os.getpid() != self._process

    @functools.cached_property
    def windows(self) -> Windows:
        """All the ranks first ask for them together."""
        return Windows(self.mpi, self.channels.agree("makes room for shards"))

    def note(self, data: Any, is_store: bool) -> None:
        """The count of collectives so far tells the iterations of a loop apart."""
        if (notes := self.notes) is not None:
            when = zlib.crc32(b"%d" % self.channels.turn, notes.checksum)
            notes.checksum = zlib.crc32(data, when)
            notes.at_last_store = notes.checksum if is_store else notes.at_last_store

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """One thread at a time uses MPI."""
        if self.is_child:
            raise RuntimeError("no collective can run, since this is a child of a rank")
        with self._lock:
            yield

    def reduce(self, x: Any, operation: str) -> None:
        with self.exclusive():
            ranks = self._open(f"takes the {operation} of {_describe(x)}", x)
            for chunk in chunks(x.reshape(-1)):
                self._run(ranks, "Allreduce", self.mpi.IN_PLACE, chunk)
        if operation == "mean":
            x /= self.size

    def gather(self, x: Any, what: str | None = None) -> Any:
        with self.exclusive():
            ranks = self._open(f"gathers {what or _describe(x)}", x)
            result = np.empty((self.size, *x.shape), x.dtype)
            rows = bytes_of(result).reshape(self.size, x.nbytes)
            rows[self.rank] = bytes_of(x)
            for columns in chunks(rows):
                dense = np.ascontiguousarray(columns)
                self._run(ranks, "Allgather", self.mpi.IN_PLACE, dense)
                if dense is not columns:
                    columns[...] = dense
        return result

    def scatter_mean(self, rows: Any, what: str) -> Any:
        with self.exclusive():
            ranks = self._open(f"averages {what}", rows)
            own, done = np.empty(rows.shape[1], rows.dtype), 0
            for columns in chunks(rows):
                target = own[done : done + columns.shape[1]]
                self._run(ranks, "Reduce_scatter_block", np.ascontiguousarray(columns), target)
                done += columns.shape[1]
        own /= self.size
        return own

    def broadcast(self, x: Any, root: int) -> None:
        """The root need not wait for the others, so the plan is compared each time."""
        with self.exclusive():
            ranks = self.channels.agree(f"broadcasts {_describe(x)} from rank {root}")
            self._check_rank(root)
            for chunk in chunks(bytes_of(x)):
                ranks.Bcast(chunk, root)

    def _run(self, ranks: Any, name: str, source: Any, target: Any) -> None:
        """No call blocks until all are known to make it. Open MPI's that do are twice as fast."""
        if target.nbytes < _LARGE:
            self.channels.finish(getattr(ranks, f"I{name.lower()}")(source, target), source, target)
        else:
            self.channels.finish(ranks.Ibarrier())
            getattr(ranks, name)(source, target)

    def _open(self, plan: str, x: Any) -> Any:
        return self.channels.open(plan) if x.size else self.channels.agree(plan)

    def leave(self) -> None:
        """Stay until all have ended, since the others may still read this rank's shards."""
        if self.has_left or self.is_child or launch.has_raised():
            return
        with self._lock:
            self.has_left = True
            self.channels.end()
            if "windows" in vars(self):
                self.windows.close()


def _describe(x: Any) -> str:
    return _description(x.dtype, x.shape)


@functools.lru_cache(maxsize=1024)
def _description(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    """Cached, since NumPy takes longer over the name of a dtype than MPI over a small message."""
    return f"{dtype.name}{list(shape)}"


def bytes_of(x: Any) -> Any:
    return x.reshape(-1).view(np.uint8)


def chunks(x: Any) -> list[Any]:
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
    return MpiJob(MPI) if MPI.COMM_WORLD.size > 1 else Job()


def leave_at_exit() -> None:
    """Called on import, so that the program's own handlers run while the job lasts."""

    def leave() -> None:
        if join.cache_info().currsize and isinstance(job := join(), MpiJob):
            job.leave()

    launch.end_job_on_exception()
    atexit.register(leave)
