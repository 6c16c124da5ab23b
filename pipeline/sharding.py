"""The `sharded` action: runs the pass, and puts what its code needs around the call."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from anfjit.backends.mpi.sharded_step import ShardedStep
from anfjit.ir.abi import collectives
from anfjit.ir.errors import FallbackWarning, PipelineError
from anfjit.passes.distributed.sharded import sharded
from anfjit.pipeline.resource import Resource


def shard(resource: Resource) -> None:
    guards, name, compile_without = resource.bindings, resource.name, resource.compile_without
    outcome = sharded(resource.graph, resource.results["trained_weights"], guards)

    def compile_whole() -> Callable[..., Any]:
        why = "the ranks have compiled different code, as other shapes or constants may give"
        if compile_without is None:
            raise PipelineError(f"`{name}` cannot run on shards, since {why}")
        _warn(f"a call of `{name}` makes all the weights whole on every rank, since {why}")
        return compile_without("sharded")

    if outcome.whole:
        _warn(outcome.warning(name))
    if outcome.sharded:
        others = [x.read for symbol, x in guards.externals.items() if symbol not in outcome.sharded]
        weights = list(outcome.sharded.values())
        parts = weights, outcome.updated, others, outcome.messages, compile_whole
        resource.wrappers.append(lambda function: ShardedStep(function, *parts))


def _warn(message: str) -> None:
    if collectives.rank() == 0:
        warnings.warn(message, FallbackWarning, stacklevel=1)
