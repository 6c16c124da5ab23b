"""Time code with objects, text and calls of Python under a plain `jit`, against no `jit` at all.

Each workload runs in a fresh process, where the two take turns. The exit status is 1 if an answer
differs from CPython's.
"""

import argparse
import statistics
import sys
import time
import warnings
from multiprocessing.connection import Connection

from peers import Function
from processes import Measurement, add_choice, add_limits, environment, measure
from report import duration
from worker import cases, compare, summary, time_calls

SETS = ("speed_python", "speed_scripts")
TURNS = 9


def workloads() -> dict[str, tuple[Function, Function]]:
    return {name: case for module in SETS for name, case in cases.load(module).items()}


def work(workload: str, seconds: float, parent: Connection) -> None:
    """Sends CPython's measurement and anfjit's. Each keeps its own arguments from call to call."""
    import anfjit

    warnings.simplefilter("ignore", anfjit.FallbackWarning)
    fn, make_args = workloads()[workload]
    jitted, plain_args, own_args = anfjit.jit(fn), make_args(), make_args()
    parent.send("compiling")
    start = time.perf_counter()
    jitted(*own_args)
    first_call = time.perf_counter() - start
    parent.send("timing")
    try:
        outcomes = (compare.Outcome((), [], [], side(*make_args())) for side in (fn, jitted))
        compare.assert_outcomes_match(*outcomes, exact=False)
    except AssertionError as error:
        parent.send(Measurement("wrong", summary(error)))
        return
    plain, own = [], []
    for _ in range(TURNS):
        plain += time_calls(fn, lambda: plain_args, seconds / TURNS)
        own += time_calls(jitted, lambda: own_args, seconds / TURNS)
    parent.send(Measurement("ok", warm=statistics.median(plain)))
    parent.send(Measurement("ok", "", first_call, statistics.median(own)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_choice(parser, "--workloads", list(workloads()))
    add_limits(parser, seconds=0.5, compile_limit=20)
    options = parser.parse_args()
    print(environment())
    failed = False
    for module in SETS:
        print(f"\n| `{module}.py` | CPython | anfjit | Lead | First call |\n|---|--:|--:|--:|--:|")
        leads = []
        for name in (name for name in cases.load(module) if name in options.workloads):
            found = measure(work, (name, options.seconds), options.compile_limit)
            if found[-1].status != "ok":
                print(f"| `{name}` | | {found[-1].status}: {found[-1].reason} | | |")
                failed = True
                continue
            plain, own = found
            leads.append(plain.warm / own.warm)
            times = " | ".join(duration(side.warm) for side in found)
            print(f"| `{name}` | {times} | {leads[-1]:.3g} | {own.first_call:.2f} |", flush=True)
        if leads:
            print(f"| Geometric mean | | | {statistics.geometric_mean(leads):.3g} | |")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
