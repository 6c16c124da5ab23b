"""Choosing a device, what is said if there is none, the disk cache, dumps, and races."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit.backends.gpu import opening
from anfjit.ir.errors import DeviceError
from support.devices import needs
from support.sampling import EXHAUSTIVE

pytestmark = pytest.mark.usefixtures("device")
HERE = Path(__file__).parent


def normalised(x):
    ordered = np.sort(x * 2)
    return ordered / ordered.sum(axis=1, keepdims=True)


def on(folder, device):
    (folder / "mine.yaml").write_text(
        f"extends: opencl\nchange: {{task_emit: {{device: {device}}}}}"
    )
    return anfjit.jit(lambda x: x + 1, folder / "mine.yaml")


def test_a_device_is_chosen_by_its_number_or_its_name(tmp_path, device):
    for name in (0, repr(device.driver.name[:6].upper())):
        assert on(tmp_path, name)(1) == 2
    for name in (99, "abacus"):
        with pytest.raises(DeviceError, match=rf"no device `{name}`.*\n  0: "):
            on(tmp_path, name)(1)


@pytest.mark.parametrize(
    ("pipeline", "module"), [("opencl", "pyopencl"), ("cuda", "cuda.bindings")]
)
def test_a_missing_extra_is_an_error_that_names_it(pipeline, module, monkeypatch):
    monkeypatch.setattr(opening, "_devices", {})
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"anfjit.backends.gpu.{pipeline}", raising=False)
    with pytest.raises(DeviceError, match=rf'pip install "\.\[{pipeline}\]"'):
        anfjit.jit(lambda: 1, pipeline)()


def test_no_driver_and_no_device_are_errors_that_say_what_to_do(tmp_path):
    code = """if True:
        import anfjit
        for pipeline in ("cuda", "opencl"):
            try:
                anfjit.jit(lambda: 1, pipeline)()
            except RuntimeError as error:
                print(error)"""
    (tmp_path / "main.py").write_text(code)
    hidden = {"CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": str(tmp_path)}
    text = subprocess.check_output([sys.executable, tmp_path / "main.py"], env=os.environ | hidden)
    assert b"there is no CUDA" in text and b"no OpenCL device" in text and text.count(b"hint") == 2


def test_a_device_without_float64_takes_only_float32(device, monkeypatch):
    monkeypatch.setattr(device.driver, "has_float64", False)
    compiled = anfjit.jit(lambda x: x * 1.5, "opencl")
    assert compiled(np.ones(99, np.float32))[0] == 1.5
    with pytest.raises(DeviceError, match="no float64"):
        compiled(np.ones(99))


def test_a_forked_process_is_refused_and_does_not_hang(device, monkeypatch):
    monkeypatch.setattr(device, "process", os.getppid())
    with pytest.raises(DeviceError, match="spawn"):
        anfjit.jit(lambda: 1, "opencl")()


def test_explain_and_the_dump_show_kernels_and_transfers(tmp_path):
    text = str(anfjit.jit(normalised, "opencl", dump=tmp_path).explain(np.ones((30, 50))))
    assert "x * 2: device (kernel_0: an item for each iteration)" in text
    assert "a group of 32 items" in text and "transfer (its arrays come back)" in text
    [source] = tmp_path.glob("*/*.cl")
    assert source.read_text().count("__kernel") == text.count("device (")


CACHED = """
import sys
import numpy as np
import anfjit
from anfjit.backends.gpu import open_device, opencl

class Scale(anfjit.Cell):
    def __init__(self):
        self.by = anfjit.Parameter(np.full(200_000, 2.0))
    def construct(self, x):
        return x * self.by

if sys.argv[1] == "again":
    opencl.OpenCL.compile = None
cell = anfjit.jit(Scale(), "opencl")
assert cell(cell(np.ones(200_000))).sum() == 800_000
print(dict(+open_device("opencl", None).mirrors.counts), "anfjit.passes.lower" in sys.modules)
"""


@pytest.mark.slow
def test_a_later_process_finds_the_hosts_code_and_the_devices_in_the_disk_cache(tmp_path):
    (tmp_path / "main.py").write_text(CACHED)
    settings = os.environ | {"ANFJIT_CACHE_DIR": str(tmp_path / "cache")}
    for turn in ("first", "again"):
        text = subprocess.check_output([sys.executable, tmp_path / "main.py", turn], env=settings)
        counts = {"uploads": 3, "launches": 2, "downloads": 2}
        assert text.decode() == f"{counts} {turn == 'first'}\n"


def under_oclgrind(tmp_path, *arguments):
    needs(shutil.which("oclgrind"), "oclgrind")
    command = ["oclgrind", "--data-races", "--log", tmp_path / "log", sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return (tmp_path / "log").read_text()


@pytest.mark.slow
def test_kernels_have_no_race_and_stay_in_bounds(tmp_path):
    chosen = "scatter or triangle or stores_to_what or float32_products or argmax or in_a_group"
    chosen += " or endless"
    files = HERE / "test_kernels.py", HERE / "test_meaning.py"
    if EXHAUSTIVE:  # oclgrind lacks `llvm.abs`, and runs out of memory with another message
        chosen = "not (loses_few_digits or wraps_wide or a_full_device)"
    assert under_oclgrind(tmp_path, "-m", "pytest", "-q", *files, "-k", chosen) == ""


@pytest.mark.slow
def test_oclgrind_would_see_a_missing_barrier(tmp_path):
    (tmp_path / "main.py").write_text("""if True:
        import dataclasses, numpy as np, anfjit
        from anfjit.backends.gpu.spellings import SPELLINGS
        SPELLINGS["opencl"] = dataclasses.replace(SPELLINGS["opencl"], barrier="")
        anfjit.jit(lambda x: np.exp(x).sum(1), "opencl")(np.ones((20, 200)))""")
    assert "data race" in under_oclgrind(tmp_path, tmp_path / "main.py")
