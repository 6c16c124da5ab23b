"""The `anfjit` command does what it says, and its exit status tells."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit._cli import main

MODEL = """\
import numpy as np

def scale(x, k=2.0):
    return np.exp(x) * k, x.shape

def double(x):
    return 2 * x

def parsed(text):
    return np.loadtxt([text])

def norms(d, e):
    n1 = np.sqrt(d * d)
    n2 = np.sqrt(d * d)
    n3 = np.sqrt(e * e)
    return n1 + n2 + n3

@__import__("dataclasses").dataclass
class Point:
    x: float

def boxed(x):
    return Point(x[0]).x
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder that has `model.py`. Gives the status, and what was printed."""
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "broken.py").write_text("1 / 0")
    (tmp_path / "bad.anf").write_bytes(b"\x89ANF")
    (tmp_path / "bad.yaml").write_text("extends: natvie")
    (tmp_path / "bad.ir").write_text("graph f(%x: int) { %y = ad(%x); return %y }")
    (tmp_path / "f.ir").write_text(
        "graph f(%x: f64[3]) { %a = exp(%x); %b = exp(%x); %c = add(%a, %b); return %c }",
        encoding="utf-16",
    )
    np.save(tmp_path / "x.npy", np.arange(3.0))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return command


@pytest.mark.parametrize(
    ("line", "status", "printed"),
    [
        ("--help", 0, "exit status"),
        ("run --help", 0, "f32[128,64]"),
        ("run model.py:scale f32[128,64] -1.5 --strict", 0, "dtype=float32), (128, 64))"),
        ("run model.py:double -p vm x.npy", 0, "array([0., 2., 4.])"),
        ("run model.py:double '[bold]:smile:'", 0, "[bold]:smile:[bold]:smile:"),
        ("run f.ir x.npy -p vm", 0, "14.778"),
        ("explain model.py:scale f64[9000]", 0, "vectorised"),
        ("profile model.py:scale f64[9000]", 0, "100% compiled"),
        ("profile model.py:double 1 -o stages", 0, "index.html"),
        ("dump model.py:parsed '1' --strict", 1, "index.html"),
        ("opt 07_task_emit.loops", 2, "is no graph"),
        ("diff f.ir", 2, "give two files"),
        ("pipelines list", 0, "Machine code"),
        ("pipelines show vm", 0, "backend: vm"),
        ("pipelines check native", 0, "ok: native"),
        ("pipelines check bad.yaml vm", 1, "bad.yaml:1: unknown pipeline `natvie`"),
        ("run model.py:parsed '1' --strict", 1, "model.py:10"),
        ("run model.py:scale None -p vm --strict", 1, "error: "),
        ("run model.py:scale", 1, "missing a required argument: 'x'"),
        ("run f.ir f64[4] -p vm", 1, "`x` takes f64[3]"),
        ("run broken.py:f", 1, "ZeroDivisionError"),
        ("run bad.anf", 1, "cut short"),
        ("opt bad.ir", 1, "bad.ir: line 1, column 25: unknown primitive"),
        ("", 2, "COMMAND"),
        ("run model.py:double 1 --strikt", 2, "unrecognized arguments: --strikt"),
        ("run model.py", 2, "say which function"),
        ("run absent.py:f", 2, "cannot find absent.py"),
        ("run model.py:scal 1", 2, "did you mean `scale`"),
        ("run model.py:scale f31[2]", 2, "unknown dtype"),
        ("run model.py:scale f32[-2]", 2, "cannot make"),
        ("run model.py:scale print(1)", 2, "no Python literal"),
        ("run model.py:scale objects.npy", 2, "allow_pickle"),
        ("run model.py:scale x.npy -p vm -o y.npy", 2, "cannot hold this result"),
        ("opt f.ir --passes cs", 2, "did you mean `cse`"),
        ("diff f.ir absent.ir", 2, "cannot read absent.ir"),
    ],
)
def test_status_and_message(command, line, status, printed):
    found, text = command(line)
    assert found == status and printed in text and "Traceback" not in text


def test_a_saved_graph_runs_into_a_file(command):
    anfjit.export(lambda x: (x + 1, x.sum()), np.ones(5), path="m.anf", dynamic=True)
    assert command("run m.anf x.npy -o y.npz")[0] == 0
    assert [part.tolist() for part in np.load("y.npz").values()] == [[1, 2, 3], 3]


def test_stages_are_dumped_compared_and_optimised(command):
    status, text = command("dump f.ir f64[3] -p vm -o stages")
    assert status == 0 and Path(text.splitlines()[-1]).is_file()
    status, text = command("diff -d stages abstract_specialize optimize")
    assert status == 1 and text.count("exp(") == 2 and "\n-  %" in text
    assert command("diff -d stages optimize 06") == (0, "")
    assert command("opt f.ir --passes cse,dce -o small.ir") == (0, "")
    assert Path("small.ir").read_text().count("exp(") == 1
    assert command("opt small.ir --passes=") == (0, Path("small.ir").read_text())


def test_a_pass_is_compared_by_the_identity_of_its_nodes(command):
    assert command("dump model.py:norms x.npy x.npy -o stages")[0] == 0
    status, text = command("diff -d stages optimize.cse")
    removed = [line.split()[1] for line in text.splitlines() if line.startswith("- ")]
    assert status == 1 and "%n2:" in removed and "%n3:" not in removed
    assert command("diff -d stages constant_fold cse") == (status, text)
    assert command("diff -d stages licm") == (0, "")
    assert "+++ " in command("diff -d stages count_references")[1]
    assert "%n2" in command("diff -d stages optimize")[1]
    assert "did you mean `cse`" in command("diff -d stages cs")[1]


def test_every_stage_reads_back_or_says_what_it_lacks(command):
    command("dump model.py:boxed x.npy -o stages")
    for file in Path("stages").glob("*/0[0135]*.ir"):
        for line in (f"opt {file}", f"run {file} x.npy -p vm"):
            status, text = command(line)
            assert status == 0 or "need types" in text or "needs their values" in text
            assert "bug in anfjit" not in text


def test_the_schema_is_printed_as_json(command):
    assert "extends" in json.loads(command("pipelines schema")[1])["properties"]


def test_the_installed_command_fills_and_clears_the_cache(command, tmp_path, monkeypatch):
    monkeypatch.setenv("ANFJIT_CACHE_DIR", str(tmp_path))
    assert "entries: 0" in command("cache info")[1]
    script = Path(sysconfig.get_path("scripts"), "anfjit")
    assert subprocess.check_output([script, "run", "model.py:double", "21"]) == b"42\n"
    assert "entries: 0" not in command("cache info")[1]
    assert command("cache clear")[0] == 0
    assert "entries: 0" in command("cache info")[1] and (tmp_path / "model.py").exists()
