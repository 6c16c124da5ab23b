"""What a process that a launcher has started knows and does without loading MPI."""

from __future__ import annotations

import atexit
import os
import re
import signal
import sys
import time

# The variables of Open MPI, of MPICH and Intel MPI, of MVAPICH and of Cray's launchers. They come
# before Slurm's, which under `mpiexec` describe its helper processes and not the ranks.
_RANKS = (
    *("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"),
    *("MV2_COMM_WORLD_RANK", "PALS_RANKID", "ALPS_APP_PE"),
)
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
_LOCAL_SIZES = (
    *("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"),
    *("MV2_COMM_WORLD_LOCAL_SIZE", "PALS_LOCAL_SIZE"),
)


def _number(*names: str) -> int | None:
    texts = (os.environ.get(name, "") for name in names)
    return next((int(text) for text in texts if text.isdecimal()), None)


def _from_srun(name: str) -> tuple[str, ...]:
    """The name, in one of several tasks of `srun`. A batch script or `--pty` shell is no rank."""
    is_task = (_number("SLURM_STEP_NUM_TASKS") or 1) > 1 and "SLURM_PTY_PORT" not in os.environ
    return (name,) if is_task else ()


def rank() -> int | None:
    return _number(*_RANKS, *_from_srun("SLURM_PROCID"))


def size() -> int:
    return _number(*_SIZES, *_from_srun("SLURM_STEP_NUM_TASKS")) or 1


def ranks_on_this_machine() -> int:
    return _number(*_LOCAL_SIZES) or _tasks_on_this_node() or 1


def _tasks_on_this_node() -> int | None:
    """Slurm lists them for all nodes: `2(x3),1` is two on each of three, and one on the last."""
    node = _number(*_from_srun("SLURM_NODEID"))
    if node is None:
        return None
    listed = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", listed):
        node -= int(nodes or 1)
        if node < 0:
            return int(tasks)
    return None


def allotted_cpus() -> int | None:
    """How many CPUs of this machine a scheduler has given to all the ranks on it."""
    return _number(*_from_srun("SLURM_CPUS_ON_NODE"))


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
