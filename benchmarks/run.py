"""Time the workloads of speed.py, unchanged, under NumPy, Numba, JAX and anfjit.

Each pair of workload and contender runs alone in a fresh process, and its answer is checked.
The exit status is 1 if anfjit refuses a workload or gets one wrong.
"""

import argparse
import dataclasses
import importlib.metadata
import json
import multiprocessing
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path

from peers import CONTENDERS
from report import Results, geometric_means, print_report
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from worker import Measurement, work, workloads

# The first two slow NumPy's BLAS down; the others would change what anfjit does.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "ANFJIT_VERIFY", "ANFJIT_DUMP", "ANFJIT_DISABLE")
STAGE_LIMIT = 300.0  # seconds for any stage but compiling


def measure(
    work: Callable[..., None],
    workload: str,
    name: str,
    options: argparse.Namespace,
    on_stage: Callable[[str], None] = lambda _: None,
) -> Measurement:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(workload, name, options.seconds, sender))
    process.start()
    sender.close()
    stage = "starting"
    try:
        while True:
            on_stage(stage)
            limit = (
                options.compile_limit if stage == "compiling" and name != "numpy" else STAGE_LIMIT
            )
            if not receiver.poll(limit):
                return Measurement("timeout", f"still {stage} after {limit:g} s")
            message = receiver.recv()
            if isinstance(message, Measurement):
                return message
            stage = message
    except EOFError:
        process.join()
        return Measurement("crashed", f"exit status {process.exitcode} while {stage}")
    finally:
        process.kill()
        process.join()
        receiver.close()


def measure_all(options: argparse.Namespace) -> Results:
    results: Results = {workload: {} for workload in options.workloads}
    pairs = [(workload, name) for workload in results for name in dict.fromkeys(options.peers)]
    console = Console(stderr=True, markup=False, highlight=False)
    columns = MofNCompleteColumn(), TimeElapsedColumn(), "{task.description} {task.fields[stage]}"
    # No refresh thread: it would take time from the process being measured.
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as progress:
        task = progress.add_task("", total=len(pairs), stage="")
        for done, (workload, name) in enumerate(pairs):
            progress.update(task, completed=done, description=f"{workload}, {name}:")
            result = results[workload][name] = measure(
                work,
                workload,
                name,
                options,
                lambda now: progress.update(task, stage=now, refresh=True),
            )
            if not console.is_terminal:
                console.print(f"{done + 1}/{len(pairs)} {workload}, {name}: {result.status}")
    return results


def environment() -> dict[str, object]:
    installed = {d.name.lower(): d.version for d in importlib.metadata.distributions()}
    packages = ("anfjit", "numpy", "llvmlite", "numba", "jax")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "machine": platform.machine(),
        "cores": cores,
        "python": platform.python_version(),
        **{name: installed[name] for name in packages if name in installed},
    }


def prepare_environment() -> None:
    for variable in UNSET:  # the workers inherit this environment
        os.environ.pop(variable, None)


def add_timing_options(
    parser: argparse.ArgumentParser, programs: list[str], peers: list[str]
) -> None:
    for flag, names in (("--workloads", programs), ("--peers", peers)):
        text = f"any of {', '.join(names)} (default: all)"
        parser.add_argument(
            flag, nargs="+", choices=names, default=names, metavar="NAME", help=text
        )
    parser.add_argument(
        "--seconds",
        type=float,
        default=1.0,
        help="time spent on each pair's warm calls (default 1)",
    )
    parser.add_argument(
        "--compile-limit", type=float, default=60.0, help="seconds for a first call (default 60)"
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_timing_options(parser, list(workloads()), list(CONTENDERS))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"cannot write to {options.json}")
    return options


def main() -> int:
    options = parse_options()
    prepare_environment()
    results = measure_all(options)

    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 110)
    console.print(", ".join(f"{key} {value}" for key, value in environment().items()), end="\n\n")
    print_report(results, console)
    if options.json:
        summary = {"environment": environment(), "means": geometric_means(results)}
        text = json.dumps({**summary, "results": results}, indent=2, default=dataclasses.asdict)
        options.json.write_text(text + "\n", encoding="utf-8")
    return any(row["anfjit"].status != "ok" for row in results.values() if "anfjit" in row)


if __name__ == "__main__":
    sys.exit(main())
