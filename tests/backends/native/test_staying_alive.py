"""Compiled code fails with an exception, and never takes the process with it."""

import gc
import inspect
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anfjit
from anfjit.backends.native.runtime import live_allocations

BACKENDS = pytest.mark.parametrize("pipeline", ["vm", "native"])


def run_python(code, folder):
    command = [sys.executable, "-c", "import numpy as np, anfjit\n" + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def descend(n):
    return 0 if n == 0 else 1 + descend(n - 1)


@BACKENDS
def test_runaway_recursion_raises(pipeline):
    jitted = anfjit.jit(descend, pipeline, strict=True)
    assert jitted(50) == 50
    with pytest.raises(RecursionError):
        jitted(-1)


@BACKENDS
def test_an_impossible_allocation_raises(pipeline):
    with pytest.raises(MemoryError):
        anfjit.jit(lambda n: np.ones((n, n)), pipeline, strict=True)(2**27)


def spin(n):
    while n != 1:
        n = (n * 3) % 1_000_002
    return n


def count_up(n):
    total = 0.0
    for _ in range(n):
        total = total * 0.5 + 1
    return total


def branch_out(n):
    return 1.0 if n < 2 else branch_out(n - 1) * 0.5 + branch_out(n - 2)


def last_one_spins(n):
    """Threads share the outer loop, and the caller is done long before the last of them."""
    ends = np.zeros(n)
    for i in range(n):
        x = 2.0 if i == n - 1 > 0 else 0.0
        for _ in range(2**60 if x else 1000):
            x = x * 0.5 + 1
        ends[i] = x
    return ends


@pytest.mark.parametrize(
    "call", ["spin(0)", "count_up(2**60)", "branch_out(200)", "last_one_spins(9000)"]
)
def test_ctrl_c_stops_native_code(call, tmp_path):
    name = call.partition("(")[0]
    code = inspect.getsource(globals()[name]) + textwrap.dedent(f"""
    import signal, threading
    signal.signal(signal.SIGINT, signal.default_int_handler)
    {name} = anfjit.jit({name}, strict=True)
    {name}(1)
    try:
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        {call}
    except KeyboardInterrupt:
        print("stopped")
    """)
    assert run_python(code, tmp_path) == "stopped"


def test_first_calls_from_many_threads_agree():
    jitted = anfjit.jit(lambda x: (x * 2 + 1).max(), strict=True)
    sizes = [50_000 + n for n in range(24)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: jitted(np.arange(n)), sizes))
    assert results == [2 * n - 1 for n in sizes]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_child_forked_after_the_pool_ran_computes_too(tmp_path):
    code = """
    import os
    @anfjit.jit(strict=True)
    def total(x):
        return (x * 2).sum()
    x = np.ones(1_000_000)
    total(x)
    if (child := os.fork()) == 0:
        os._exit(0 if total(x) == 2e6 else 1)
    print(os.waitpid(child, 0)[1])
    """
    assert run_python(code, tmp_path) == "0"


def juggle(rows, table, fail):
    kept = {f"row{i}": row * 2 for i, row in enumerate(rows)}
    table["last"] = [part[1:] for part in kept.values()]
    if fail:
        raise ValueError(f"{len(kept)} rows, the first {rows[0, 0]}")
    return kept


def test_containers_and_exceptions_leak_nothing():
    jitted, rows = anfjit.jit(juggle, strict=True), np.ones((3, 40))

    def call_both_ways():
        jitted(rows, {}, False)
        with pytest.raises(ValueError, match="3 rows"):
            jitted(rows, {}, True)

    def census():
        gc.collect()
        return live_allocations(), sys.getrefcount(rows)

    call_both_ways()
    before = census()
    for _ in range(50):
        call_both_ways()
    assert census() == before


class Bead:
    def __init__(self, behind):
        self.behind, self.load = behind, [1.0]


def thread_beads(rounds, count, closed):
    total = 0.0
    for _ in range(rounds):
        first = last = Bead(None)
        for _ in range(count):
            last = Bead(last)
        if closed:
            first.behind = last
        total += last.behind.load[0]
    return total / closed if count == 3 else total


def test_long_chains_and_cycles_are_freed():
    jitted = anfjit.jit(thread_beads, strict=True)
    jitted(1, 1, False)
    gc.collect()  # or what earlier tests have left could go meanwhile
    before = live_allocations()
    assert jitted(2, 400_000, False) == jitted(2, 400_000, True) == 2
    assert jitted(1000, 5, False) == 1000
    with pytest.raises(ZeroDivisionError):
        jitted(2, 3, False)
    assert live_allocations() == before
