"""Time threaded workloads beside a process that keeps one core busy, against one thread.

The thread counts take turns, and each figure is the mean over all of its calls, stalls included.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict

from worker import workloads

import anfjit

WORKLOADS = ("heat", "eliminate", "life", "softmax", "option_prices", "attention", "gravity")
TURNS = 3


def mean_times(name: str, counts: list[int], seconds: float) -> list[float]:
    fn, make_args = workloads()[name]
    compiled, args = anfjit.jit(fn, strict=True), make_args()
    times: defaultdict[int, list[float]] = defaultdict(list)
    compiled(*make_args())
    for count in counts * TURNS:
        anfjit.set_num_threads(count)
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            fresh = [arg.copy() if hasattr(arg, "copy") else arg for arg in args]
            start = time.perf_counter()
            compiled(*fresh)
            times[count].append(time.perf_counter() - start)
    return [sum(times[count]) / len(times[count]) for count in counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--seconds", type=float, default=0.4, help="of each turn")
    parser.add_argument("--busy", type=int, default=1, help="how many busy processes")
    options = parser.parse_args()
    busy = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(options.busy)
    ]
    try:
        print("| Workload | One thread, ms |", *(f"{n} threads |" for n in options.threads))
        print("|---|--:|" + "--:|" * len(options.threads))
        for name in WORKLOADS:
            one, *others = mean_times(name, [1, *options.threads], options.seconds)
            print(f"| `{name}` | {one * 1e3:.3g} |", *(f"{own / one:.2f} |" for own in others))
    finally:
        for process in busy:
            process.kill()
            process.wait()


if __name__ == "__main__":
    main()
