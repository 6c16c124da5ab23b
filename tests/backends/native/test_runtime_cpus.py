"""The pool's default size follows the affinity, the quota and the launcher."""

import os

import pytest

from anfjit.backends.mpi import launch
from anfjit.backends.native.runtime.cpus import usable_cpus
from anfjit.ir.abi.system import cpus

SRUN = {
    "SLURM_STEP_NUM_TASKS": "14",
    "SLURM_STEP_TASKS_PER_NODE": "4(x3),2",
    "SLURM_PROCID": "9",
    "SLURM_NODEID": "2",
    "SLURM_CPUS_ON_NODE": "16",
}
HYDRA = {"PMI_RANK": "1", "PMI_SIZE": "8", "MPI_LOCALNRANKS": "4"}
OPEN_MPI = {f"OMPI_COMM_WORLD_{k}": v for k, v in dict(RANK="1", SIZE="8", LOCAL_SIZE="4").items()}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (None, 1, 1)),
        (HYDRA, (1, 8, 4)),
        (OPEN_MPI, (1, 8, 4)),
        ({name.replace("OMPI", "MV2"): value for name, value in OPEN_MPI.items()}, (1, 8, 4)),
        ({"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "3"}, (0, 1, 3)),
        (SRUN, (9, 14, 4)),
        (SRUN | {"SLURM_NODEID": "3", "PMIX_RANK": "13"}, (13, 14, 2)),
        (SRUN | HYDRA | {"SLURM_STEP_TASKS_PER_NODE": "1(x14)"}, (1, 8, 4)),
        (SRUN | {"SLURM_PTY_PORT": "4000"}, (None, 1, 1)),
        ({"SLURM_PROCID": "0", "SLURM_NODEID": "0", "SLURM_NTASKS": "4"}, (None, 1, 1)),
    ],
)
def test_launchers_are_recognised_but_no_batch_script_or_shell(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert (launch.rank(), launch.size(), launch.ranks_on_this_machine()) == expected


@pytest.mark.parametrize(
    ("variables", "own", "launchers", "quota", "expected"),
    [
        ({}, 8, 64, None, 8),
        ({}, 8, 64, 3, 3),
        (HYDRA, 8, 8, None, 2),
        (HYDRA, 8, 8, 32, 2),
        (HYDRA, 64, 64, 12, 3),
        (HYDRA, 2, 2, None, 1),
        (OPEN_MPI, 8, 32, None, 8),
        (OPEN_MPI, 1, 64, None, 1),
        (SRUN, 16, 64, None, 4),
        (SRUN, 4, 64, None, 4),
    ],
)
def test_ranks_divide_the_cpus_of_their_job(
    monkeypatch, tmp_path, variables, own, launchers, quota, expected
):
    """On a machine of 64 CPUs, process 10 launches the script 20, which runs Python."""
    files = {"self/stat": "30 (python) R 20 20 20", "20/stat": "20 (a (b) c) S 10 20 20"}
    write(tmp_path, files | {"self/cgroup": "0::/", "cpu.max": f"{quota or 'max'} 1"})
    affinities = {0: set(range(own)), 10: set(range(launchers))}
    monkeypatch.setattr(os, "sched_getaffinity", affinities.get, raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(cpus, "_PROCESSES", tmp_path)
    monkeypatch.setattr(cpus, "_CGROUPS", tmp_path)
    assert usable_cpus() == expected


def test_the_tightest_cgroup_quota_counts(tmp_path):
    files = {
        "a/cpu.max": "250000 100000",
        "a/b/cpu.max": "max 100000",
        "cpu,cpuacct/cpu.cfs_quota_us": "50000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "cpu/cpu.cfs_quota_us": "-1",
        "cpu/cpu.cfs_period_us": "100000",
        "cpu/c/cpu.cfs_quota_us": "200000",
        "cpu/c/cpu.cfs_period_us": "100000",
    }
    write(tmp_path, files)
    assert cpus.cgroup_quota(tmp_path, "0::/a/b\n") == 3
    assert cpus.cgroup_quota(tmp_path, "3:cpu,cpuacct:/elsewhere\n") == 1
    assert cpus.cgroup_quota(tmp_path, "3:cpuacct,cpu:/c\n") == 2
    assert cpus.cgroup_quota(tmp_path, "0::/\n4:memory:/a\n1:cpu:/\n") is None
