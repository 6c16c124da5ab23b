"""Calls what `sharded` has compiled. All the ranks enter a step, and leave it, together."""

from __future__ import annotations

import functools
import gc
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.backends.mpi import MpiJob, Notes, interrupts, residences
from anfjit.backends.mpi.channels import Disagreement
from anfjit.backends.privacy import is_private
from anfjit.ir.abi import collectives, system
from anfjit.ir.errors import describe_array
from anfjit.ir.types.models import Model, Weight

_WORTH_TRIMMING = 1 << 20  # bytes
_NOT_DATA = Model, type, types.ModuleType, types.FunctionType
_DIFFERENT_UPDATES = (
    "the ranks have updated the weights by different numbers. All must take the optimiser's step, "
    "with the same settings and the same gradients"
)


@dataclass
class ShardedStep:
    function: Callable[..., Any]
    weights: Sequence[Weight]  # those that it takes shards of
    updated: Sequence[Weight]  # those of them that it changes
    others: Sequence[Callable[[], Any]]  # these give whatever else it reads from outside
    messages: int  # a checksum of its collectives, in order
    compile_whole: Callable[[], Callable[..., Any]]  # for when the ranks' messages differ

    def __call__(self, *arguments: Any) -> Any:
        job = collectives.current_job()
        assert isinstance(job, MpiJob)
        with job.exclusive(), interrupts.deferred():
            others = [read() for read in self.others]  # no shard can be read once the step begins
            if np.ptp(job.gather(np.array(self.messages), "the order of a step's messages")):
                return self._whole(*arguments)
            watched = self._enter(job, [*arguments, *others])
            try:
                return self._run(job, arguments)
            finally:
                for weight, array in watched:
                    if not residences.of(weight).is_torn:
                        residences.of(weight).recall(weight, array)

    def _run(self, job: MpiJob, arguments: tuple[Any, ...]) -> Any:
        job.notes = notes = Notes()
        failure: BaseException | None = None
        try:
            result = self.function(*arguments)
        except BaseException as error:
            failure = error
        job.notes = None
        job.windows.publish()
        own = [failure is not None, notes.checksum, notes.at_last_store]
        has_raised, checksums, stores = _when_all_have_left(job, failure, own).T
        if failure is None and has_raised.any():
            failure = RuntimeError(
                f"rank {has_raised.argmax()} has raised an exception in the step"
            )
        if np.ptp(stores if has_raised.any() else checksums):
            failure = failure or RuntimeError(_DIFFERENT_UPDATES)
            failure.add_note(residences.TORN)
            for weight in self.updated:
                residences.of(weight).is_torn = True
        if failure is None:
            return result
        try:
            raise failure
        finally:
            del failure  # its traceback holds this frame

    @functools.cached_property
    def _whole(self) -> Callable[..., Any]:
        return self.compile_whole()

    def _enter(self, job: MpiJob, inputs: list[Any]) -> list[tuple[Weight, Any]]:
        """Returns the weights whose arrays something else refers to, and so must be kept up."""
        if any(residences.is_sharded(x) and residences.of(x).is_torn for x in self.weights):
            raise RuntimeError(residences.TORN)
        at_home = {i: own for i, own in enumerate(self.weights) if not residences.is_sharded(own)}
        new = {i: own for i, own in at_home.items() if not residences.has_shard(own)}
        sums = {i: residences.checksum(own.value) for i, own in at_home.items() if i not in new}
        changed = {i: sums[i] for i in sums if sums[i] != residences.of(at_home[i]).checksum}
        watched = [(own, own.value) for own in at_home.values() if not _is_private(own)]
        if watched:
            _check_apart(watched, inputs)
        plan = "starts a step" + "".join(
            f", sharing {describe_array(x.value)}" for x in new.values()
        )
        words = "".join(f", having set {at_home[i]!r} to CRC {changed[i]:08x}" for i in changed)
        job.channels.agree(f"{plan}{changed}", plan + words)
        if new:
            residences.make(job, list(new.values()))
        for place, weight in at_home.items():
            if place in new:
                collectives.share(weight)
            residences.of(weight).take_over(weight)
            if weight.for_type().nbytes >= _WORTH_TRIMMING:
                system.trim_heap()
        return watched


def _when_all_have_left(job: MpiJob, failure: BaseException | None, own: list[int]) -> Any:
    """Gathers `own`. A rank that is still in the step meets this as a disagreement, and leaves."""
    words = "ends a step" if failure is None else f"raises {type(failure).__name__}"
    while True:
        try:
            job.channels.agree("leaves a step", words)
            return job.gather(np.array(own, np.int64))
        except Disagreement:
            if job.channels.has_lost_a_rank:
                raise


def _is_private(weight: Weight) -> bool:
    """The other reference is the weight's own."""
    return is_private(types.SimpleNamespace(array=weight.value), others=1)


def _check_apart(watched: list[tuple[Weight, Any]], inputs: list[Any]) -> None:
    arrays = list(_arrays_in(inputs))
    for weight, array in watched:
        if any(np.shares_memory(array, other) for other in arrays):
            raise ValueError(
                f"{weight!r} cannot be sharded, since the step also reaches its memory by another "
                "name. Use the Parameter itself in both places"
            )
        arrays.append(array)


def _arrays_in(pending: list[Any]) -> Iterator[Any]:
    seen = set()
    while pending:
        if isinstance(value := pending.pop(), np.ndarray):
            yield value
        elif id(value) not in seen and not isinstance(value, _NOT_DATA):
            seen.add(id(value))
            pending += gc.get_referents(value)
