"""Measures one workload under one contender, and checks the answers."""

import ctypes
import gc
import pickle
import re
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
from processes import Measurement

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from support import cases, compare

SETS = ("speed", "more_speed", "speed_kernels", "speed_calls", "speed_scientific")
LARGE, SMALL, TINY = 10, 0.3, 0.002  # factors on a workload's usual amount of work
MIN_CALLS = 3
# A call this long is timed once: by plain NumPy, which has nothing to warm up, or by a peer that is
# this far from contention.
SLOW, FAR = 0.2, 10
SETTLING = 4  # times the first call, after which the calls of one shape have their own code


@dataclass
class Job:
    workload: str
    contender: str
    variants: list[str]
    seconds: float
    answers: Path  # a private folder, where the first worker leaves its answer for the others
    contention: float  # a contender that takes longer than this does not go on to the large size
    keeps_general_code: bool = False


def workloads() -> dict[str, tuple[Function, Function]]:
    return {name: case for module in SETS for name, case in cases.load(module).items()}


def work(job: Job, parent: Connection) -> None:
    """Send a Measurement for each variant, until one fails or shows that it cannot be fastest."""
    warnings.simplefilter("ignore")  # the peers' advice on speed
    try:
        trial = _Trial(job, CONTENDERS[job.contender](), parent)
    except ImportError as error:
        parent.send(Measurement("missing", f'{error}; run pip install ".[bench]"'))
        return
    for variant in job.variants:
        try:
            measurement = getattr(trial, variant)()
        except AssertionError as error:
            measurement = Measurement("wrong", summary(error))
        except Exception as error:
            measurement = Measurement("refused", summary(error))
        parent.send(measurement)
        if variant == "usual" and (measurement.status != "ok" or measurement.warm > job.contention):
            return


class _Trial:
    """Each public method is a variant."""

    def __init__(self, job: Job, contender: Contender, parent: Connection) -> None:
        self.job, self.contender, self.parent = job, contender, parent
        self.fn, self.make_args = workloads()[job.workload]

    def usual(self) -> Measurement:
        return self._time(1)

    def large(self) -> Measurement:
        return self._time(LARGE)

    def general(self) -> Measurement:
        """The usual size, after a call with other extents, and once it has stayed hot."""
        small, usual = self.make_args(SMALL), self.make_args()
        if list(map(np.shape, small)) == list(map(np.shape, usual)):
            return Measurement("skipped", "no argument has an extent that varies")
        compiled = self.contender.compile(self.fn, small)
        compiled(*self.contender.arguments(small))
        if self.job.keeps_general_code:
            compiled._executor.max_hot_shapes = 0
        return self._time(1, compiled, 0 if self.job.keeps_general_code else SETTLING)

    def memory(self) -> Measurement:
        """The first call of its size in the process, so that no pool holds its buffers yet."""
        for scale in (TINY, 1):  # the first pays for what a process sets up once
            args = self.make_args(scale)
            try:
                peak = _peak_of(self.contender.ready(self.fn, args), args)
            except OSError as error:
                return Measurement("skipped", f"it needs Linux and glibc: {error}")
        return Measurement("ok", peak=peak)

    def _time(
        self, scale: float, compiled: Function | None = None, settling: float = 0
    ) -> Measurement:
        original = self.make_args(scale)

        def fresh() -> tuple:
            copies = (arg.copy() if isinstance(arg, np.ndarray) else arg for arg in original)
            return self.contender.arguments(tuple(copies))

        args, is_plain = fresh(), self.job.contender == "numpy"
        self.parent.send("running" if is_plain else "compiling")
        start = time.perf_counter()
        compiled = compiled or self.contender.compile(self.fn, args)
        results = [compiled(*args)]
        times = [first_call := time.perf_counter() - start]
        if not (is_plain and first_call > SLOW):
            self.parent.send("timing")
            spent = 0.0
            while spent < settling * first_call:
                spent += sum(time_calls(compiled, fresh, 0))
            args, start = fresh(), time.perf_counter()
            results.append(compiled(*args))
            times = [time.perf_counter() - start]
            if scale == LARGE or times[0] < max(SLOW, FAR * self.job.contention):
                times = time_calls(compiled, fresh, self.job.seconds)
        self.parent.send("checking")
        self._check(results, scale)
        if self.contender.memoises(args):
            return Measurement("memoised", "every argument is static, so the answer is stored")
        return Measurement("ok", "", first_call, statistics.median(times), len(times))

    def _check(self, results: list[Any], scale: float) -> None:
        """Against NumPy; or, at the large size, against the first peer that got that far."""
        path, is_ours = self.job.answers / str(scale), self.job.contender == "anfjit"
        if path.exists():
            expected = pickle.loads(path.read_bytes())
        else:
            is_trusted = self.job.contender == "numpy" or (scale == LARGE and not is_ours)
            expected = results[0] if is_trusted else self.fn(*self.make_args(scale))
            path.write_bytes(pickle.dumps(expected))
        for actual in results:
            if is_ours and scale != LARGE:
                outcomes = (compare.Outcome((), [], [], result) for result in (expected, actual))
                compare.assert_outcomes_match(*outcomes, exact=False)
            else:
                assert_similar_values(expected, actual)


def time_calls(compiled: Function, make_args: Function, seconds: float) -> list[float]:
    times: list[float] = []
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


def _peak_of(function: Function, args: tuple) -> int:
    """How far the call raises the resident memory of the process, in bytes."""

    def resident(field: str) -> int:
        status = Path("/proc/self/status").read_text()
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])

    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # or the call would reuse free pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = resident("VmRSS")
    result = function(*args)
    peak = resident("VmHWM")
    del result
    return max(peak - before, 0)


def assert_similar_values(expected: Any, actual: Any) -> None:
    """A peer need not keep types or aliasing, and need only get half of the digits right."""
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple) and len(actual) == len(expected), "not the same tuple"
        for pair in zip(expected, actual):
            assert_similar_values(*pair)
        return
    expected, actual = np.asarray(expected), np.asarray(actual)
    assert expected.shape == actual.shape, f"shape {actual.shape}, not {expected.shape}"
    wrong = actual != expected
    if expected.dtype.kind in "fc":
        slack = np.finfo(expected.dtype).eps ** 0.5 * np.abs(expected[np.isfinite(expected)]).max()
        wrong = ~np.isclose(actual, expected, rtol=0, atol=slack, equal_nan=True)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} values differ"


def summary(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    # Numba opens with lines that are the same for every failure.
    telling = [
        line for line in lines if line and not line.startswith(("Failed in", "- Resolution"))
    ]
    return f"{type(error).__name__}: {' '.join(telling[:2])}"[:200]
