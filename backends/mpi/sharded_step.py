"""Calls what `sharded` has compiled. All the ranks enter a step, and leave it, together."""

from __future__ import annotations

import contextlib
import functools
import gc
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.backends.mpi import MpiJob, interrupts, shards
from anfjit.backends.mpi.channels import Disagreement
from anfjit.backends.privacy import is_private
from anfjit.ir.abi import collectives, system
from anfjit.ir.errors import describe_array
from anfjit.ir.types.models import Model, Weight

_WORTH_TRIMMING = 1 << 20  # bytes
_NOT_DATA = Model, type, types.ModuleType, types.FunctionType
_SAME_UPDATE = "all must take the optimiser's step, with the same settings and the same gradients"


@dataclass
class ShardedStep:
    function: Callable[..., Any]
    weights: Sequence[Weight]  # those that it takes shards of
    others: Sequence[Callable[[], Any]]  # these give whatever else it reads from outside
    messages: int  # a checksum of its collectives, in order
    compile_whole: Callable[[], Callable[..., Any]]  # for when the ranks' messages differ

    def __call__(self, *arguments: Any) -> Any:
        job = collectives.current_job()
        assert isinstance(job, MpiJob)
        with job.turn(), interrupts.deferred():
            others = [read() for read in self.others]  # no shard can be read once the step begins
            if np.ptp(job.gather(np.array(self.messages), "the order of a step's messages")):
                return self._whole(*arguments)
            watched = self._enter(job, [*arguments, *others])
            try:
                with _step(job):
                    return self.function(*arguments)
            finally:
                for weight, array in watched:
                    shards.of(weight).recall(weight, array)

    @functools.cached_property
    def _whole(self) -> Callable[..., Any]:
        return self.compile_whole()

    def _enter(self, job: MpiJob, inputs: list[Any]) -> list[tuple[Weight, Any]]:
        """Returns the weights whose arrays something else refers to, and so must be kept up."""
        at_home = {i: own for i, own in enumerate(self.weights) if not shards.is_sharded(own)}
        new = {i: own for i, own in at_home.items() if not shards.has_shard(own)}
        sums = {i: shards.checksum(own.value) for i, own in at_home.items() if i not in new}
        changed = {i: sums[i] for i in sums if sums[i] != shards.of(at_home[i]).checksum}
        watched = [(own, own.value) for own in at_home.values() if not _is_private(own)]
        if watched:
            _check_apart(watched, inputs)
        plan = "starts a step" + "".join(
            f", sharing {describe_array(x.value)}" for x in new.values()
        )
        words = "".join(f", having set {at_home[i]!r} to CRC {changed[i]:08x}" for i in changed)
        job.channels.agree(f"{plan}{changed}", plan + words)
        if new:
            shards.make(job, list(new.values()))
        for place, weight in at_home.items():
            if place in new:
                collectives.share(weight)
            shards.of(weight).take_over(weight)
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
    except BaseException as error:
        with contextlib.suppress(RuntimeError):  # the others say so
            _leave(job, f"raises {type(error).__name__}")
        raise
    else:
        try:
            _leave(job, f"ends a step whose update has CRC {job.noted:08x}")
        except Disagreement as error:
            error.add_note(f"hint: {_SAME_UPDATE}")
            raise
    finally:
        job.is_in_step = False


def _leave(job: MpiJob, plan: str) -> None:
    job.windows.publish()
    job.channels.agree(plan)


def _is_private(weight: Weight) -> bool:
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
