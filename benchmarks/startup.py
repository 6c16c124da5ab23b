"""What anfjit costs before any work is done: `python benchmarks/startup.py`.

Prints two ratios from one run: a warm call against Numba's, and a new process whose first call
comes from the disk cache against one that only imports NumPy.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import anfjit

CALLS = 100_000
PROGRAM = """
import numpy as np
import anfjit

def length(x):
    return np.sqrt((x * x).sum())

@anfjit.jit(strict=True)
def normalised(x):
    return x / length(x)

assert normalised(np.ones(100))[0] == 0.1
"""


def first_element(x):
    return x[0]


def doubled(x):
    return 2.0 * x


def warm_calls(function, rounds: int) -> tuple[float, float]:
    """Seconds per call under anfjit and Numba. They take turns, so that noise hits both alike."""
    from numba import njit

    x, timers = np.arange(8.0), []
    for compiled in (anfjit.jit(function, strict=True, cache=False), njit(function)):
        assert all(np.array_equal(compiled(x), function(x)) for _ in range(3))
        timers.append(timeit.Timer("f(x)", globals={"f": compiled, "x": x}))
    times = [[timer.timeit(CALLS) / CALLS for timer in timers] for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*times))
    return ours, theirs


def new_processes(rounds: int) -> tuple[float, float]:
    """Seconds for a process with a cached call, and for one that imports NumPy alone."""
    with tempfile.TemporaryDirectory() as folder:
        scripts = Path(folder, "cached.py"), Path(folder, "bare.py")
        scripts[0].write_text(PROGRAM)
        scripts[1].write_text("import numpy")
        # Both get bytecode, as installed packages have, whatever this environment says.
        environment = os.environ | {
            "ANFJIT_CACHE_DIR": folder,
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(Path(folder, "bytecode")),
        }

        def run(script: Path) -> float:
            start = time.perf_counter()
            subprocess.run([sys.executable, script], env=environment, check=True)
            return time.perf_counter() - start

        run(scripts[0])  # fills both caches
        times = [list(map(run, scripts)) for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*times))
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="timings per median")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    print("| Measure | anfjit | Peer | Ratio |\n|---|--:|--:|--:|")
    ours, theirs = new_processes(rounds)
    label = "New process with a cached first call, against `import numpy`"
    print(f"| {label} | {ours * 1e3:.0f} ms | {theirs * 1e3:.0f} ms | {ours / theirs:.2f} |")
    for function in (first_element, doubled):
        try:
            ours, theirs = warm_calls(function, rounds)
        except ImportError as error:
            sys.exit(f'{error}; run pip install ".[bench]"')
        label = f"Warm call of `{function.__name__}`, against Numba"
        print(f"| {label} | {ours * 1e9:.0f} ns | {theirs * 1e9:.0f} ns | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
