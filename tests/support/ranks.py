"""Runs a script as a real job: on the `mpich` package, or on Debian's `openmpi-bin` under
`ANFJIT_TEST_OPEN_MPI=1`.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

OPEN_MPI = {
    "MPI4PY_LIBMPI": "libmpi.so.40",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_pml": "ob1",  # shared memory alone, so that it looks for no network
    "OMPI_MCA_btl": "self,vader",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def launch(script, *arguments, ranks=None, cwd=None, **variables):
    # The launcher that came with the `mpich` package, beside the library that mpi4py finds.
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    if os.environ.get("ANFJIT_TEST_OPEN_MPI"):
        mpiexec, variables = "mpiexec.openmpi", OPEN_MPI | variables
    launcher = [mpiexec, "-n", str(ranks)] if ranks else []
    options = {"env": os.environ | variables, "capture_output": True, "text": True}
    command = [*launcher, sys.executable, script, *arguments]
    return subprocess.run(command, cwd=cwd, timeout=300, **options)


def assert_succeeds(result):
    assert result.returncode == 0, (result.stdout + result.stderr)[-2500:]
