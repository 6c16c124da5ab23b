"""What can be known of CUDA without a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.devices import needs

HERE = Path(__file__).parent


@pytest.mark.slow
def test_the_driver_layer_works_through_nvidias_bindings(tmp_path):
    """A simulator takes the place of the driver and of cuBLAS, and g++ that of NVRTC."""
    needs(shutil.which("g++") and sys.platform == "linux", "g++ on Linux")
    build = "g++", "-O1", "-shared", "-fPIC", HERE / "simulator" / "driver.cpp"
    subprocess.run([*build, "-o", tmp_path / "libcuda.so.1"], check=True)
    for name in ("cublas", "cublasLt"):
        (tmp_path / f"lib{name}.so.13").symlink_to("libcuda.so.1")
    settings = {"ANFJIT_TEST_DEVICE": "cuda", "ANFJIT_TEST_SIMULATOR": str(tmp_path)}
    settings |= {"LD_LIBRARY_PATH": str(tmp_path), "LD_PRELOAD": str(tmp_path / "libcuda.so.1")}
    files = HERE / "on_cuda.py", HERE / "test_kernels.py", HERE / "test_meaning.py"
    chosen = "(on_cuda or products or softmax or full_device or out_of_range) and not hardware"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", chosen]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout[-4000:] + done.stderr
