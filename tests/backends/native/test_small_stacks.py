"""Compiled code stays within its thread's stack. A crash would end the child process."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys, threading, warnings
from fractions import Fraction
import numpy as np, anfjit

warnings.simplefilter("ignore")
sys.setrecursionlimit(10**6)

def products(a):
    return a[:9, :9] @ a[:9, :9], (a.T @ a[:, :150])[:9, :9]

def ordered_sum(a):
    total, flat = 0.0, np.tile(a.ravel(), 10)
    for i in range(len(flat)):
        total += np.exp(flat[i])
    return total

def descend(n):
    row = np.empty(250)
    for i in range(250):
        row[i] = i * n
    return 0.0 if n == 0 else descend(n - 1) / 2 + row[n % 250]

def in_thread(function, argument):
    results = []
    thread = threading.Thread(target=lambda: results.append(function(argument)))
    thread.start(), thread.join()
    return results[0]

def through_python(n):
    return Fraction(1) + list(map(again, [n + 1]))[0]

def runs_away(n):
    try:
        again(n)
    except (RecursionError, OverflowError):
        return True

again, matrix = anfjit.jit(through_python), np.random.default_rng(0).random((300, 300))
threading.stack_size(int(sys.argv[1]) << 10)
for function, argument in (products, matrix), (ordered_sum, matrix), (descend, 20_000):
    compiled = anfjit.jit(function)
    for _ in range(3):
        assert np.allclose(in_thread(compiled, argument), function(argument))
assert in_thread(runs_away, 0)
"""


# Since 3.14, Python itself cannot import `logging` in a thread of 64 KB.
@pytest.mark.parametrize("kilobytes", [64 if sys.version_info < (3, 14) else 128, 2048])
def test_a_small_stack_gives_pythons_results(kilobytes, tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, script, str(kilobytes)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
