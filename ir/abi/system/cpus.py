"""The CPUs that the system lets a process use. Only Linux has these files; others set no limit."""

import contextlib
import math
import os
from pathlib import Path

_PROCESSES, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def quota() -> int | None:
    return cgroup_quota(_CGROUPS, _read(_PROCESSES / "self/cgroup"))


def affinity(process: int) -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(process)
    return set(range(os.cpu_count() or 1))


def launchers_affinity() -> set[int]:
    """A launcher starts each rank as a process group, which takes in any script that wraps it."""
    with contextlib.suppress(OSError, IndexError):
        group = _status("self")[2]
        return affinity(int(_status(group)[1]))
    return set()


def _status(process: str) -> list[str]:
    """The state of a process, its parent, its group and more."""
    return _read(_PROCESSES / process / "stat").rpartition(")")[2].split()


def cgroup_quota(root: Path, membership: str) -> int | None:
    """Return the tightest CPU quota, rounded up, on this process's cgroups and their ancestors."""
    quotas = []
    for line in membership.splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            mounts, files = {root}, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mounts = {root / "cpu", root / controllers}
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (mount / level for mount in mounts for level in (own, *own.parents)):
            match " ".join(_read(folder / name) for name in files).split():
                case [quota, period] if quota.isdecimal() and period.isdecimal():
                    quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
