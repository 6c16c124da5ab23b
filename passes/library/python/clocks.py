"""The clocks of the `time` module."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi.system import clocks
from anfjit.ir.graph import Node
from anfjit.ir.types.abstract import STR
from anfjit.passes.library.meta import S
from anfjit.passes.library.registry import expands, macro

_SECOND = 10**9


def _register(in_seconds: Any, in_nanoseconds: Any, clock: int) -> None:
    @expands(in_nanoseconds)
    def nanoseconds() -> int:
        reading = np.empty(2, np.int64)
        prim.c_call((np.int32(clock), reading), "clock_gettime", None)
        return int(reading[0] * _SECOND + reading[1])

    expands(in_seconds)(lambda: float(nanoseconds()) / _SECOND)


_register(time.perf_counter, time.perf_counter_ns, clocks.MONOTONIC)
_register(time.monotonic, time.monotonic_ns, clocks.OF_TIME_MONOTONIC)
_register(time.time, time.time_ns, clocks.REALTIME)
_register(time.process_time, time.process_time_ns, clocks.PROCESS_TIME)


@macro(time.strftime)
def _strftime(s: S, template: Node) -> Node:
    return s.python(time.strftime, template, result=STR)


@macro(time.ctime, time.asctime)
def _ctime(s: S) -> Node:
    return s.python(time.ctime, result=STR)
