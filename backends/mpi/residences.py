"""This rank's shard of a weight, which stands in for the whole between the steps of `sharded`.

Whoever asks the weight for its array gets the whole of it, read from the other ranks' windows. They
need not take part, so one rank can evaluate or save by itself. That is safe since shards change
only within a step.
"""

from __future__ import annotations

import itertools
import mmap
import weakref
import zlib
from typing import Any

import numpy as np

from anfjit.backends.mpi import MpiJob, bytes_of, chunks
from anfjit.backends.mpi.windows import Window
from anfjit.ir.abi import shards
from anfjit.ir.types.models import AWAY, Weight

TORN = (
    "the ranks' shards of the weights no longer belong together, since a step did not update them "
    "all alike; load a checkpoint on every rank"
)
_ALIGNMENT = 64


class Shard:
    """A weight's residence. `array` has its type, but no numbers, and takes no memory."""

    def __init__(self, job: MpiJob, window: Window, start: int, like: Any, blank: Any) -> None:
        self._job, self._window, self._start = job, window, start
        stop = start + shards.length(like.size) * like.itemsize
        self.own = window.memory[start:stop].view(like.dtype)
        self._blank, self.checksum, self.is_torn = blank, 0, False
        self.array: Any = np.ndarray(like.shape, like.dtype, blank)
        window.users.add(self)

    def fits(self, array: Any) -> bool:
        return (array.shape, array.dtype) == (self.array.shape, self.array.dtype)

    def take_over(self, weight: Weight) -> None:
        """Keep this rank's part of the weight's array, which is dense, in place of the whole."""
        whole = vars(weight).pop("value")
        self.own[...] = whole.reshape(-1)[slice(*shards.bounds(whole.size))]
        self.array = np.ndarray(whole.shape, whole.dtype, self._blank, 0, whole.strides)
        self.array.flags.writeable = whole.flags.writeable
        vars(weight)[AWAY], self.is_torn = self, False

    def numbers(self) -> Any:
        """The whole array, in C order."""
        if self.is_torn:
            raise RuntimeError(TORN)
        whole = np.empty(self.array.shape, self.array.dtype)
        job, flat = self._job, whole.reshape(-1)
        if job.is_child:
            raise RuntimeError("a forked process cannot read a sharded weight; read it beforehand")
        with job.exclusive():
            if job.notes is not None or job.has_left:
                when = "once MPI has finished" if job.has_left else "in the middle of a step"
                raise RuntimeError(f"a sharded weight cannot be read {when}")
            parts = (flat[slice(*shards.bounds(flat.size, rank))] for rank in range(job.size))
            job.windows.read(self._window, self._start, [chunks(bytes_of(x)) for x in parts])
        return whole

    def recall(self, weight: Weight, into: Any = None) -> None:
        if self.is_torn and "value" in vars(weight):  # it has been given a new array
            self.checksum = -1
            del vars(weight)[AWAY]
            return
        whole = self.numbers()
        self.checksum = checksum(whole)
        if into is None:
            into = whole if self.array.flags.c_contiguous else np.empty_like(self.array)
        if into is not whole and into.flags.writeable:
            into[...] = whole
        if not self.array.flags.writeable:
            into.flags.writeable = False
        vars(weight).setdefault("value", into)
        vars(weight).pop(AWAY, None)


_SHARDS: dict[int, Shard] = {}  # by the ids of their weights, at home or not


def of(weight: Weight) -> Shard:
    return _SHARDS[id(weight)]


def is_sharded(weight: Weight) -> bool:
    return "value" not in vars(weight) and isinstance(vars(weight).get(AWAY), Shard)


def has_shard(weight: Weight) -> bool:
    """It brings the weight home, so that its shard has the checksum of the whole."""
    array = weight.at_home()
    return id(weight) in _SHARDS and of(weight).fits(array)


def checksum(array: Any) -> int:
    return zlib.crc32(bytes_of(np.ascontiguousarray(array)))


def make(job: MpiJob, weights: list[Weight]) -> None:
    sizes = [shards.longest(own.value.size) * own.value.itemsize for own in weights]
    *starts, total = itertools.accumulate((n + -n % _ALIGNMENT for n in sizes), initial=0)
    window = job.windows.add(total)
    blank = mmap.mmap(-1, max(own.value.nbytes for own in weights))
    for weight, start in zip(weights, starts):
        _SHARDS[id(weight)] = Shard(job, window, start, weight.value, blank)
        weakref.finalize(weight, _SHARDS.pop, id(weight), None).atexit = False
