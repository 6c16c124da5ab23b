"""Pins a failure on the action or pass that caused it."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any

from anfjit.ir.errors import CompileError, DeviceError, PipelineError
from anfjit.pipeline.resource import Resource


def verifying() -> bool:
    """Whether to verify the IR after every action and pass."""
    return os.environ.get("ANFJIT_VERIFY", "") not in ("", "0")


def verify_graph(resource: Resource) -> None:
    if verifying() and resource.has_graph:
        from anfjit.ir import verify

        verify(resource.graph, typed="abstract_specialize" in resource.timings)


def verify_loops(module: Any) -> None:
    if verifying():
        from anfjit.ir.loops.verify import verify

        verify(module)


@contextlib.contextmanager
def running_pass(resource: Resource, name: str) -> Iterator[None]:
    with blame(f"pass `{name}`"):
        start = time.perf_counter()
        yield
    if resource.after_pass is not None:
        resource.after_pass(name, time.perf_counter() - start)


@contextlib.contextmanager
def blame(culprit: str, hint: str = "") -> Iterator[None]:
    """Turn any exception into ours, unless it is about the user's program or their machine."""
    try:
        yield
    except (CompileError, DeviceError):
        raise
    except Exception as error:
        reason = str(error)
        if type(error) is not PipelineError:
            reason = f"{type(error).__name__}: {reason}"
        message = f"{culprit} failed: {reason}" + (f"\n  hint: {hint}" if hint else "")
        raise PipelineError(message) from error
