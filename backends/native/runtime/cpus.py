"""How many CPUs this process should keep busy: its affinity, its quota and its share of a job."""

from anfjit.backends.mpi import launch
from anfjit.ir.abi.system import cpus


def usable_cpus() -> int:
    own, ranks = cpus.affinity(0), launch.ranks_on_this_machine()
    shared = len(own)
    if ranks > 1:
        # A rank that is bound to cores of its own has its share already. Its launcher has them all.
        shared = launch.allotted_cpus() or len(own | cpus.launchers_affinity())
    return max(min(len(own), min(shared, cpus.quota() or shared) // ranks), 1)
