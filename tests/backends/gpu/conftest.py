import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.devices import device, eager  # noqa: F401

SIMULATOR = Path(__file__).parent / "simulator"


@pytest.fixture(autouse=True)
def _launch_everything():
    with eager():
        yield


def _compile_for_the_simulator(self, source):
    folder = Path(tempfile.mkdtemp(dir=os.environ["ANFJIT_TEST_SIMULATOR"]))
    launchers = (f"LAUNCHER({name})\n" for name in re.findall(r"(kernel_\d+)\(", source))
    (folder / "kernels.cpp").write_text(source + "".join(launchers))
    flags = "-w", "-shared", "-fPIC", "-ffp-contract=off", "-include", SIMULATOR / "kernels.h"
    subprocess.run(["g++", *flags, "kernels.cpp", "-o", "kernels.so"], cwd=folder, check=True)
    return bytes(folder / "kernels.so") + b"\0"


if "ANFJIT_TEST_SIMULATOR" in os.environ:  # see test_cuda.py
    from anfjit.backends.gpu import cuda

    cuda.Cuda.compile = _compile_for_the_simulator
