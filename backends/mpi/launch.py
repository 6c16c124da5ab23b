"""What a process that `mpiexec` has started knows and does without loading MPI."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import time

_RANKS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
_LOCAL_SIZES = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


def _number(names: tuple[str, ...]) -> int | None:
    texts = (os.environ.get(name, "") for name in names)
    return next((int(text) for text in texts if text.isdecimal()), None)


def rank() -> int | None:
    return _number(_RANKS)


def ranks_on_this_machine() -> int:
    return _number(_LOCAL_SIZES) or 1


def has_raised() -> bool:
    """Whether an exception is what ends the program."""
    return hasattr(sys, "last_value") and not hasattr(sys, "ps1")


def end_job_on_exception() -> None:
    """A launcher lets the others wait for a rank that has only exited, but not for one killed."""
    process = os.getpid()

    def leave() -> None:
        if has_raised() and os.getpid() == process:
            print(f"anfjit: rank {rank()} raised, which ends the job", file=sys.stderr, flush=True)
            sys.stdout.flush()
            time.sleep(0.2)  # the launcher drops the output that it has not yet passed on
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    if rank() is not None:
        atexit.register(leave)
