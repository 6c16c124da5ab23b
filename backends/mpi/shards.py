"""Keeps only this rank's shard of each weight between the steps of a `sharded` function.

Whoever asks a weight for its array gets the whole of it, read from the other ranks' windows. They
need not take part, so one rank can evaluate or save by itself. Shards change only within a step,
which all the ranks enter together and leave together.
"""

from __future__ import annotations

import contextlib
import itertools
import mmap
import types
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfjit.backends.mpi import MpiJob, bytes_of, chunks
from anfjit.backends.mpi.channels import Disagreement
from anfjit.backends.mpi.windows import Window
from anfjit.backends.privacy import is_private
from anfjit.ir.abi import collectives, shards, system
from anfjit.ir.errors import describe_array
from anfjit.ir.types.models import AWAY, Weight

_ALIGNMENT = 64
_WORTH_TRIMMING = 1 << 20  # bytes


class Shard:
    """A weight's residence. `array` has its type, but no numbers, and takes no memory."""

    def __init__(self, job: MpiJob, window: Window, start: int, like: Any, blank: Any) -> None:
        self._job, self._window, self._start = job, window, start
        self.own = window.memory[start:][: shards.length(like.size) * like.itemsize].view(
            like.dtype
        )
        self._blank, self.checksum = blank, 0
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
        vars(weight)[AWAY] = self

    def numbers(self) -> Any:
        """The whole array, in C order."""
        whole = np.empty(self.array.shape, self.array.dtype)
        with self._job.turn():
            if self._job.is_in_step:
                raise RuntimeError("a sharded weight cannot be read in the middle of a step")
            if why := self._job.channels.why_closed:
                raise RuntimeError(f"the other ranks' shards cannot be read, since {why}")
            for rank in range(self._job.size):
                part = whole.reshape(-1)[slice(*shards.bounds(whole.size, rank))]
                self._window.read(rank, self._start, chunks(bytes_of(part)))
        return whole

    def recall(self, weight: Weight, into: Any = None) -> None:
        whole = self.numbers()
        self.checksum = _checksum(whole)
        if into is None:
            into = whole if self.array.flags.c_contiguous else np.empty_like(self.array)
        if into is not whole and into.flags.writeable:
            into[...] = whole
        if not self.array.flags.writeable:
            into.flags.writeable = False
        vars(weight).setdefault("value", into)
        vars(weight).pop(AWAY, None)


_SHARDS: dict[int, Shard] = {}  # by the ids of their weights, at home or not


def _checksum(array: Any) -> int:
    return zlib.crc32(bytes_of(np.ascontiguousarray(array)))


class ShardedStep:
    """A compiled function that works on the shards of `weights`.

    `others` gives the arrays that it reads from outside, apart from those and its arguments.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        weights: Sequence[Weight],
        others: Sequence[Callable[[], Any]],
    ) -> None:
        self._function, self._weights, self._others = function, weights, others

    def __call__(self, *arguments: Any) -> Any:
        job = collectives.current_job()
        assert isinstance(job, MpiJob)
        with job.turn():
            watched = self._enter(job, arguments)
            try:
                with _step(job):
                    return self._function(*arguments)
            finally:
                for weight, array in watched if not job.channels.why_closed else ():
                    _SHARDS[id(weight)].recall(weight, array)

    def _enter(self, job: MpiJob, arguments: tuple[Any, ...]) -> list[tuple[Weight, Any]]:
        """Returns the weights whose arrays something else refers to, and so must be kept up."""
        at_home = [own for own in self._weights if not _is_sharded(own)]
        new = {id(own): own for own in at_home if not _has_shard(own)}
        changed = {
            own: (place, found)
            for place, own in enumerate(self._weights)
            if not _is_sharded(own) and id(own) not in new
            if (found := _checksum(own.value)) != _SHARDS[id(own)].checksum
        }
        watched = [(own, own.value) for own in at_home if not _is_private(own)]
        if watched:
            _check_apart(watched, [*arguments, *(read() for read in self._others)])
        plan = ", sharing ".join(
            ["starts a step", *(describe_array(x.value) for x in new.values())]
        )
        words = (f"{own!r} to numbers with CRC {found:08x}" for own, (_, found) in changed.items())
        job.channels.agree(
            f"{plan}{list(changed.values())}", ", having changed ".join([plan, *words])
        )
        if new:
            _make_shards(job, list(new.values()))
        for weight in at_home:
            if id(weight) in new:
                collectives.share(weight)
            _SHARDS[id(weight)].take_over(weight)
            if weight.for_type().nbytes >= _WORTH_TRIMMING:
                system.trim_heap()
        return watched


@contextlib.contextmanager
def _step(job: MpiJob) -> Iterator[None]:
    job.is_in_step, job.noted = True, 0
    try:
        yield
    except Disagreement:
        raise
    except Exception as error:
        with contextlib.suppress(RuntimeError):  # the others say so
            _leave(job, f"raises {type(error).__name__}")
        raise
    except BaseException:
        job.channels.why_closed = "a step was interrupted"
        raise
    else:
        _leave(job, f"ends a step, having updated the weights by numbers with CRC {job.noted:08x}")
    finally:
        job.is_in_step = False


def _leave(job: MpiJob, plan: str) -> None:
    for window in job.windows:
        window.publish()
    job.channels.agree(plan)


def _is_sharded(weight: Weight) -> bool:
    return "value" not in vars(weight) and isinstance(vars(weight).get(AWAY), Shard)


def _has_shard(weight: Weight) -> bool:
    """After `at_home`, its checksum is that of the ranks' shards."""
    array = weight.at_home()
    return id(weight) in _SHARDS and _SHARDS[id(weight)].fits(array)


def _is_private(weight: Weight) -> bool:
    return is_private(types.SimpleNamespace(array=weight.value), others=1)


def _check_apart(watched: list[tuple[Weight, Any]], others: list[Any]) -> None:
    arrays = list(_arrays_in(others))
    for weight, array in watched:
        if any(np.shares_memory(array, other) for other in arrays):
            raise ValueError(
                f"{weight!r} cannot be sharded, since the step also reaches its memory by another "
                "name. To tie weights, use one Parameter in both places"
            )
        arrays.append(array)


def _arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(item)


def _make_shards(job: MpiJob, weights: list[Weight]) -> None:
    sizes = [shards.longest(own.value.size) * own.value.itemsize for own in weights]
    *starts, total = itertools.accumulate((n + -n % _ALIGNMENT for n in sizes), initial=0)
    window = job.new_window(total)
    blank = mmap.mmap(-1, max(own.value.nbytes for own in weights))
    for weight, start in zip(weights, starts):
        _SHARDS[id(weight)] = Shard(job, window, start, weight.value, blank)
        weakref.finalize(weight, _SHARDS.pop, id(weight), None).atexit = False
