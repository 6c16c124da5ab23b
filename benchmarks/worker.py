"""Times one workload under one contender, in a process of its own."""

import gc
import statistics
import sys
import time
import warnings
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from peers import CONTENDERS, Contender, Function

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from support import cases, compare

MIN_CALLS = 3


@dataclass
class Measurement:
    status: str  # ok, refused, wrong, memoised, timeout, crashed or missing; only ok is counted
    reason: str = ""
    first_call: float | None = None  # seconds, compiling included
    warm: float | None = None  # median seconds
    calls: int = 0


def workloads() -> dict[str, tuple[Function, Function]]:
    return cases.load("speed")


def work(workload: str, name: str, seconds: float, parent: Connection) -> None:
    """Send the name of each stage as it begins, and then the Measurement."""
    warnings.simplefilter("ignore")  # Numba's advice on speed would break up the progress bar
    try:
        contender = CONTENDERS[name]()
    except ImportError as error:
        parent.send(Measurement("missing", f'{error}; run pip install ".[bench]"'))
        return
    try:
        parent.send(_measure(*workloads()[workload], name, contender, seconds, parent))
    except Exception as error:
        parent.send(Measurement("refused", summary(error)))


def _measure(
    fn: Function,
    make_args: Function,
    name: str,
    contender: Contender,
    seconds: float,
    parent: Connection,
) -> Measurement:
    args = contender.arguments(make_args())
    parent.send("compiling")
    start = time.perf_counter()
    compiled = contender.compile(fn, args)
    first = compare.observe(compiled, args)
    first_call = time.perf_counter() - start
    if first.error is not None:
        raise first.error

    parent.send("timing")
    times = time_calls(compiled, lambda: contender.arguments(make_args()), seconds)
    measurement = Measurement("ok", "", first_call, statistics.median(times), len(times))

    # The reference runs last, so that NumPy's BLAS threads do not spin beside the timed calls.
    parent.send("checking")
    warm = compare.observe(compiled, contender.arguments(make_args()))
    expected = compare.observe(fn, make_args())
    try:
        for actual in (first, warm):
            if name == "anfjit":
                compare.assert_outcomes_match(expected, actual, exact=False)
            else:
                _assert_similar_values(expected.result, actual.result)
    except AssertionError as error:
        measurement.status, measurement.reason = "wrong", summary(error)
        return measurement
    if contender.memoises(args):
        measurement.status = "memoised"
        measurement.reason = "every argument is static, so warm calls return a stored answer"
    return measurement


def time_calls(compiled: Function, make_args: Function, seconds: float) -> list[float]:
    times: list[float] = []
    gc.collect()
    gc.disable()
    deadline = time.perf_counter() + seconds
    while len(times) < MIN_CALLS or time.perf_counter() < deadline:
        args = make_args()
        start = time.perf_counter()
        result = compiled(*args)
        times.append(time.perf_counter() - start)
        del result  # outside the timer
    gc.enable()
    return times


def _assert_similar_values(expected: Any, actual: Any) -> None:
    """A peer need not keep types or aliasing, and need only get half of the digits right."""
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple) and len(actual) == len(expected), "not the same tuple"
        for pair in zip(expected, actual):
            _assert_similar_values(*pair)
        return
    expected, actual = np.asarray(expected), np.asarray(actual)
    assert expected.shape == actual.shape, f"shape {actual.shape}, not {expected.shape}"
    slack = 0.0
    if expected.dtype.kind in "fc":
        slack = np.finfo(expected.dtype).eps ** 0.5 * np.abs(expected[np.isfinite(expected)]).max()
    wrong = ~np.isclose(actual, expected, rtol=0, atol=slack, equal_nan=True)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} values differ from NumPy's"


def summary(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    # Numba opens with lines that are the same for every failure.
    telling = [
        line for line in lines if line and not line.startswith(("Failed in", "- Resolution"))
    ]
    return f"{type(error).__name__}: {' '.join(telling[:2])}"[:200]
