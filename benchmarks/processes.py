"""Runs a measuring function in a process of its own, within time limits."""

import argparse
import importlib.metadata
import multiprocessing
import os
import platform
import signal
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

# The first two slow NumPy's BLAS down; the others would change what anfjit does.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "ANFJIT_VERIFY", "ANFJIT_DUMP", "ANFJIT_DISABLE")
STAGE_LIMIT = 300.0  # seconds for any stage but compiling


@dataclass
class Measurement:
    # ok, refused, wrong, memoised, skipped, timeout, crashed or missing; only ok is counted
    status: str
    reason: str = ""
    first_call: float | None = None  # seconds, compiling included
    warm: float | None = None  # median seconds
    calls: int = 0
    peak: int | None = None  # bytes beyond those in use before the call


def measure(
    work: Callable[..., None],
    arguments: tuple[Any, ...],
    compile_limit: float = STAGE_LIMIT,
    preload: Sequence[str] = (),
) -> list[Measurement]:
    """What `work(*arguments, parent)` sends. It also sends the name of each stage that it begins.

    The process starts afresh, with an empty disk cache; or, to save the time that they take to
    load, from one that has imported the modules in `preload` and done nothing else.
    """
    for variable in UNSET:  # the worker inherits this environment
        os.environ.pop(variable, None)
    context: Any = multiprocessing.get_context("forkserver" if preload else "spawn")
    if preload:
        context.set_forkserver_preload(list(preload))
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(work, arguments, sender))
    found, stage = [], "starting"
    with tempfile.TemporaryDirectory() as os.environ["ANFJIT_CACHE_DIR"], receiver:
        process.start()
        sender.close()
        try:
            while stage != "done":
                limit = compile_limit if stage == "compiling" else STAGE_LIMIT
                if not receiver.poll(limit):
                    return [*found, Measurement("timeout", f"still {stage} after {limit:g} s")]
                if isinstance(message := receiver.recv(), Measurement):
                    found.append(message)
                else:
                    stage = message
        except EOFError:
            process.join()
            found.append(Measurement("crashed", f"exit status {process.exitcode} while {stage}"))
        finally:
            _kill(process)
    return found


def _serve(work: Callable[..., None], arguments: tuple[Any, ...], parent: Connection) -> None:
    os.setpgid(0, 0)  # so that a C++ compiler that it starts ends with it
    work(*arguments, parent)
    parent.send("done")


def _kill(process: Any) -> None:
    try:
        os.killpg(process.pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        process.kill()
    process.join()


def environment() -> dict[str, object]:
    installed = {d.name.lower(): d.version for d in importlib.metadata.distributions()}
    packages = ("anfjit", "numpy", "llvmlite", "numba", "jax", "torch")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "machine": platform.machine(),
        "cores": cores,
        "python": platform.python_version(),
        **{name: installed[name] for name in packages if name in installed},
    }


def add_choice(parser: argparse.ArgumentParser, flag: str, names: Sequence[str]) -> None:
    text = f"any of {', '.join(names)} (default: all)"
    parser.add_argument(flag, nargs="+", choices=names, default=names, metavar="NAME", help=text)


def add_limits(parser: argparse.ArgumentParser, seconds: float, compile_limit: float) -> None:
    for flag, default, text in (
        ("--seconds", seconds, "time spent on the warm calls of each measurement"),
        ("--compile-limit", compile_limit, "seconds for a first call"),
    ):
        parser.add_argument(flag, type=float, default=default, help=f"{text} (default {default:g})")
