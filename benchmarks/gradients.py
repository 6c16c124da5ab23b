"""Time the gradients of speed_gradients.py under anfjit and JAX, and anfjit's own values.

Each pair of workload and contender runs alone in a fresh process. Every gradient is checked against
a finite difference of the plain function. The exit status is 1 if anfjit fails one.
"""

import argparse
import functools
import math
import resource
import statistics
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from peers import Anfjit, Contender, Function, Jax, rebind
from processes import Measurement, add_choice, add_limits, environment, measure
from report import duration
from rich import box
from rich.console import Console
from rich.table import Table
from worker import cases, summary, time_calls

LONG_RUN = 100_000  # steps of `conductivity_misfit`, for the peak memory


class AnfjitGradient(Anfjit):
    def compile(self, fn: Function, args: tuple) -> Function:
        import anfjit

        return super().compile(anfjit.grad(fn), args)


class JaxGradient(Jax):
    def compile(self, fn: Function, args: tuple) -> Function:
        return self.jit(self.jax.grad(rebind(fn, np=self.jax.numpy)), args)


class JaxScanGradient(Jax):
    def compile(self, fn: Function, args: tuple) -> Function:
        import scan_rewrites

        if (rewritten := getattr(scan_rewrites, fn.__name__, None)) is None:
            raise LookupError("it has no loop")
        if fn.__name__ == "pendulum_rest":
            rewritten = functools.partial(rewritten, steps=self.steps)
        return self.jit(self.jax.grad(rewritten), args)

    @functools.cached_property
    def steps(self) -> int:
        """Counted by a plain run of the pendulum, which calls `sin` once per step."""
        fn, make_args = workloads()["pendulum_rest"]
        angles: list[float] = []
        counting = argparse.Namespace(sin=lambda x: angles.append(x) or math.sin(x))
        rebind(fn, math=counting)(*make_args())
        return len(angles)


CONTENDERS: dict[str, type[Contender]] = {
    "value": Anfjit,
    "gradient": AnfjitGradient,
    "jax": JaxGradient,
    "jax-scan": JaxScanGradient,
}


def workloads() -> dict[str, tuple[Function, Function]]:
    return cases.load("speed_gradients")


def _is_gradient(found: Any, fn: Function, make_args: Function) -> bool:
    x, *rest = make_args()
    direction = x * np.random.default_rng(0).uniform(0, 1, x.shape)
    step = 1e-8 if fn.__name__ == "pendulum_rest" else 1e-5  # too short to change its step count
    slope = (fn(x + step * direction, *rest) - fn(x - step * direction, *rest)) / (2 * step)
    return bool(np.isclose(np.sum(found * direction), slope, rtol=1e-4, atol=0))


def work(workload: str, name: str, seconds: float, parent: Connection) -> None:
    fn, make_args = workloads()[workload]
    try:
        contender = CONTENDERS[name]()
        args = contender.arguments(make_args())
        parent.send("compiling")
        start = time.perf_counter()
        compiled = contender.compile(fn, args)
        compiled(*args)
        first_call = time.perf_counter() - start
        parent.send("timing")
        times = time_calls(compiled, lambda: contender.arguments(make_args()), seconds)
        parent.send("checking")
        found = np.asarray(compiled(*contender.arguments(make_args())))
        is_right = (
            np.isclose(found, fn(*make_args()))
            if name == "value"
            else _is_gradient(found, fn, make_args)
        )
        status = "ok" if is_right else "wrong"
        parent.send(Measurement(status, "", first_call, statistics.median(times), len(times)))
    except Exception as error:
        parent.send(Measurement("refused", summary(error)))


def long_run(workload: str, parent: Connection) -> None:
    fn, make_args = workloads()[workload]
    args = (*make_args()[:2], LONG_RUN)
    compiled = AnfjitGradient().compile(fn, args)
    start = time.perf_counter()
    compiled(*args)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    parent.send(Measurement("ok", f"{peak:.0f} MB at the peak", time.perf_counter() - start))


def _ratio(row: dict[str, Measurement], slow: str, fast: str) -> float | None:
    a, b = row.get(slow), row.get(fast)
    return (
        a.warm / b.warm if a and b and a.warm and b.warm and a.status == b.status == "ok" else None
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_choice(parser, "--workloads", list(workloads()))
    add_choice(parser, "--peers", list(CONTENDERS))
    add_limits(parser, seconds=1, compile_limit=60)
    parser.add_argument("--no-memory", action="store_true", help="leave out the long run")
    options = parser.parse_args()
    results = {
        w: {
            name: measure(work, (w, name, options.seconds), options.compile_limit)[0]
            for name in options.peers
        }
        for w in options.workloads
    }
    ratios = {
        "gradient / value": ("gradient", "value"),
        "jax / gradient": ("jax", "gradient"),
        "jax-scan / gradient": ("jax-scan", "gradient"),
    }
    table = Table("workload", *options.peers, *ratios, "first call", box=box.SIMPLE_HEAD)
    for workload, row in results.items():
        times = [
            duration(m.warm) if m.status == "ok" and m.warm else m.status for m in row.values()
        ]
        found = [_ratio(row, *pair) for pair in ratios.values()]
        first = row["gradient"].first_call if "gradient" in row else None
        table.add_row(
            workload,
            *times,
            *(f"{r:.2f}" if r else "" for r in found),
            duration(first) if first else "",
        )
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 150)
    console.print(", ".join(f"{key} {value}" for key, value in environment().items()), table)
    for label, pair in ratios.items():
        if known := [r for row in results.values() if (r := _ratio(row, *pair))]:
            console.print(
                f"{label}: {statistics.geometric_mean(known):.2f} (geometric mean of {len(known)})"
            )
    if not options.no_memory:
        run = measure(long_run, ("conductivity_misfit",))[0]
        console.print(
            f"conductivity_misfit, {LONG_RUN:,} steps: {run.reason}, {run.first_call or 0:.1f} s"
        )
    ours = [m for row in results.values() for name, m in row.items() if not name.startswith("jax")]
    return any(m.status != "ok" for m in ours)


if __name__ == "__main__":
    sys.exit(main())
