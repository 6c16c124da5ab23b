"""Parallel loops cover their range once, whoever calls them and however many threads there are."""

import ctypes
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from anfjit.backends.native import runtime
from anfjit.backends.native.engine import compile_module, runtime_address
from anfjit.backends.native.runtime.settings import unthrottled

I64 = ctypes.c_int64
Body = ctypes.CFUNCTYPE(I64, I64, I64, I64)

INCREMENT = """
define i64 @increment(ptr %counts, i64 %lo, i64 %hi) {
entry:
  br label %loop
loop:
  %i = phi i64 [%lo, %entry], [%next, %loop]
  %at = getelementptr i64, ptr %counts, i64 %i
  atomicrmw add ptr %at, i64 1 monotonic
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %hi
  br i1 %more, label %loop, label %done
done:
  ret i64 0
}"""


def parallel_for(body, count, grain, env=0):
    prototype = ctypes.CFUNCTYPE(I64, ctypes.c_void_p, I64, I64, I64)
    native = Body(lambda _, lo, hi: body(lo, hi) or 0) if callable(body) else body
    return prototype(runtime_address("anfjit_parallel_for"))(native, env, count, grain)


def chunks_of(count, grain):
    chunks = []
    assert parallel_for(lambda lo, hi: chunks.append((lo, hi)), count, grain) == 0
    return sorted(chunks)


def two_threads_meet():
    unthrottled.value = True
    barrier, met = threading.Barrier(2, timeout=30), []
    parallel_for(lambda lo, hi: met.append(barrier.wait()), 2, 1)
    return sorted(met) == [0, 1]


def run_python(source, **environment):
    command = [sys.executable, "-c", source]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


@pytest.fixture(autouse=True)
def four_threads():
    before = runtime.get_num_threads()
    runtime.set_num_threads(4)
    yield
    runtime.set_num_threads(before)


@pytest.mark.parametrize("threads", [2, 7])
@pytest.mark.parametrize(("count", "grain"), [(2, 1), (1000, 7), (9, 8), (2**63 - 1, 1000)])
def test_chunks_tile_the_range_in_multiples_of_the_grain(threads, count, grain):
    runtime.set_num_threads(threads)
    starts, stops = zip(*chunks_of(count, grain))
    assert len(starts) > 1
    assert (*starts, count) == (0, *stops)
    assert all(start % grain == 0 and start < stop for start, stop in zip(starts, stops))


def test_small_lone_and_nested_loops_run_in_one_piece():
    assert chunks_of(0, 1) == []
    assert chunks_of(8, 8) == [(0, 8)]
    nested = []
    parallel_for(lambda lo, hi: nested.append(chunks_of(100, 1)), 2, 1)
    assert nested == [[(0, 100)]] * 2
    runtime.set_num_threads(1)
    assert chunks_of(100, 1) == [(0, 100)]


def test_workers_take_part_again_after_sleeping():
    for _ in range(3):
        assert two_threads_meet()
        threading.Event().wait(0.01)


def test_after_a_worker_has_stalled_the_caller_works_alone_for_a_while(monkeypatch):
    caller, barrier = threading.get_ident(), threading.Barrier(2, timeout=30)

    def stall_a_worker(lo, hi):
        barrier.wait()
        if threading.get_ident() != caller:
            monkeypatch.setattr(unthrottled, "value", False)
            threading.Event().wait(0.3)

    runtime.set_num_threads(2)
    parallel_for(stall_a_worker, 2, 1)
    assert chunks_of(100, 1) == [(0, 100)]
    threading.Event().wait(1.1)
    assert len(chunks_of(100, 1)) > 1


def test_the_earliest_failure_is_reported():
    for _ in range(20):
        assert parallel_for(lambda lo, hi: -lo if lo >= 13 else 0, 64, 1) == -13


def test_competing_callers_each_cover_their_range_exactly():
    code = compile_module(INCREMENT)

    def repeat(size):
        counts = np.zeros(size, np.int64)
        for step in range(2000):
            runtime.set_num_threads(2 + step % 4)
            parallel_for(code.address("increment"), size, 3, counts.ctypes.data)
        return set(counts.tolist())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(repeat, [10, 257, 3000])) == [{2000}] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_has_workers_and_both_processes_exit_cleanly():
    result = run_python(
        f"import os, runpy, sys; meet = runpy.run_path({__file__!r})['two_threads_meet']\n"
        "assert meet()\n"
        "child = os.fork()\n"
        "assert meet()\n"
        "sys.exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))",
        ANFJIT_NUM_THREADS="2",
    )
    assert result.returncode == 0, result.stderr


def test_the_environment_sets_the_default_without_building_anything():
    source = (
        "import sys; from anfjit.backends.native.runtime import get_num_threads\n"
        "print(get_num_threads(), 'llvmlite.ir' in sys.modules)"
    )
    assert run_python(source, ANFJIT_NUM_THREADS="3").stdout == "3 False\n"
    assert "ValueError: ANFJIT_NUM_THREADS" in run_python(source, ANFJIT_NUM_THREADS="lots").stderr


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (10**6, ValueError), (2.0, TypeError)])
def test_a_bad_thread_count_is_refused(n, error):
    with pytest.raises(error, match="number of threads"):
        runtime.set_num_threads(n)
    assert runtime.get_num_threads() == 4
