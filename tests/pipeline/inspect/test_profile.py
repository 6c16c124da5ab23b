"""A profile says where a call's time went. How much is a matter for `benchmarks/`."""

import cProfile
import json
import os
import pstats
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit import nn
from support.devices import device  # noqa: F401

SIZES = {"native": 400_000, "vm": 1_000}


def costly(v):
    return np.sinh(v) ** 1.7 + np.cosh(v) ** 0.3 + np.tan(v)


def chain(x, out):
    level = np.float64(0)
    for i in range(len(x)):
        level = costly(x[i] + 0.01 * level)
        if level > 2:
            out[i] = level
    out[0] = 7
    return level


def line_with(profile, text):
    return next(line for line in profile.lines if text in line.text)


@pytest.mark.parametrize("pipeline", ["native", "vm"])
def test_the_call_happens_once_and_its_slow_line_is_found(pipeline):
    x = np.linspace(0.1, 1, SIZES[pipeline])
    out, expected = np.zeros_like(x), np.zeros_like(x)
    f = anfjit.jit(chain, pipeline, strict=True)
    profile = f.profile(x, out)
    assert profile.result == anfjit.jit(chain, pipeline, strict=True)(x, expected)
    assert np.array_equal(out, expected) and not f.compilations
    assert line_with(profile, "np.sinh").file == __file__
    assert profile.seconds == pytest.approx(sum(line.seconds for line in profile.lines))
    assert "# level: f64" in str(profile) and "<pre>" in profile._repr_html_()
    assert ("serial (" in str(profile)) == (pipeline == "native")


def test_the_lines_of_a_threaded_loop_are_told_apart():
    def rows(x, out):
        for i in range(len(x)):
            light = heavy = np.float64(0)
            for j in range(4):
                light = np.sqrt(light + x[i, j])
            for j in range(100_000):  # long enough for a sample, however busy the machine is
                heavy = np.sqrt(heavy + x[i, j % 4])
            out[i] = light + heavy

    x, out = np.ones((2000, 4)), np.zeros(2000)
    profile = anfjit.jit(rows, strict=True).profile(x, out)
    assert "threaded" in str(profile) and line_with(profile, "heavy = np.sqrt").seconds > 0
    rows(x[:1], expected := np.zeros(1))
    assert set(out) == {expected[0]}


def test_a_recursion_and_an_exception_leave_nothing_running():
    def fib(n):
        if n < 0:
            raise ValueError("negative")
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    f, interval = anfjit.jit(fib, strict=True), sys.getswitchinterval()
    assert f.profile(20).result == 6765
    with pytest.raises(ValueError, match="negative"):
        f.profile(-1)
    assert sys.getswitchinterval() == interval


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize("pipeline", ["native", "vm"])
def test_time_in_python_shows_as_such(pipeline):
    def partly(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i]
        with open(os.devnull, "w") as file:
            time.sleep(0.05)
            json.dump(total, file)
        return total

    profile = anfjit.jit(partly, pipeline).profile(np.ones(2000))
    asleep = line_with(profile, "time.sleep")
    assert profile.result == 2000 and asleep.in_python == asleep.seconds > 0
    assert any(line.seconds > line.in_python for line in profile.lines)
    assert "^ Python: " in str(profile)


def test_an_engine_gives_the_time_of_the_whole_call():
    profile = anfjit.jit(lambda x: x + 1, "onnxruntime").profile(np.ones(3, "f"))
    assert profile.result.tolist() == [2, 2, 2] and profile.seconds > profile.lines[0].in_python


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_the_first_call_of_another_compiled_function_counts_at_its_line():
    def outer(x):
        with open(os.devnull):
            return inner(x, x)

    inner = anfjit.jit(chain, "vm", strict=True)
    inner.compile(x := np.full(2000, 0.01), x)
    assert "inner(x, x)" in anfjit.jit(outer, "vm").profile(x).lines[0].text


def test_profiles_that_overlap_restore_the_switch_interval():
    from anfjit._profiling import _switching_often

    interval, first, second = sys.getswitchinterval(), _switching_often(), _switching_often()
    for step in (first.__enter__, second.__enter__):
        step()
    for own in (first, second):
        assert sys.getswitchinterval() < interval
        own.__exit__(None, None, None)
    assert sys.getswitchinterval() == interval


def test_a_call_of_python_from_compiled_code_shows_as_python(capsys):
    def loud(x):
        print(x)
        return x + 1

    profile = anfjit.jit(loud).profile(np.ones(900))
    assert line_with(profile, "print(").in_python > 0 and capsys.readouterr().out.count("[") == 1


def test_a_device_and_its_transfers_show_as_such(device):  # noqa: F811
    profile = anfjit.jit(lambda x: np.sqrt(x * x + 1), "opencl").profile(np.ones(500_000))
    assert sum(x.on_device for x in profile.lines) > 0 < sum(x.in_transfers for x in profile.lines)
    assert "transfer: " in str(profile) and "device: " in str(profile)


def test_gradients_and_cells_have_profiles():
    x = np.ones((4, 3), np.float32)
    assert anfjit.grad(lambda x: (x * x).sum()).profile(x).result.tolist() == (2 * x).tolist()
    cell = nn.Dense(3, 2)
    assert np.array_equal((profile := cell.profile(x)).result, cell(x)) and profile.lines


def test_an_imported_model_has_a_line_for_each_operator(tmp_path):
    from onnx import TensorProto, helper, save

    nodes = [
        helper.make_node("MatMul", ["x", "x"], ["p"], name="product"),
        helper.make_node("Relu", ["p"], ["y"], name="rectify"),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [400, 400]) for name in "xy")
    model = helper.make_model(
        helper.make_graph(nodes, "net", [x], [y]), opset_imports=[helper.make_opsetid("", 17)]
    )
    save(model, tmp_path / "net.onnx")
    profile = anfjit.jit(anfjit.load(tmp_path / "net.onnx")).profile(np.ones((400, 400), "f"))
    assert line_with(profile, "product").seconds > 0
    assert str(profile).count("net.onnx") == 1 and "rectify" in str(profile)
    whole = anfjit.jit(anfjit.load(tmp_path / "net.onnx"), "onnxruntime").profile(profile.result)
    assert [line.text for line in whole.lines] == ["the model as a whole"]


def test_cprofile_counts_warm_calls_under_the_functions_name():
    def doubled(x):
        return 2 * x

    f = anfjit.jit(doubled)
    assert [f(i) for i in range(5)] == [0, 2, 4, 6, 8]
    with cProfile.Profile() as profiler:
        assert [f(i) for i in range(20)] == list(range(0, 40, 2))
    place = __file__, doubled.__code__.co_firstlineno, "doubled"
    assert pstats.Stats(profiler).stats[place][0] == 20


@pytest.mark.skipif(sys.platform != "linux", reason="`perf` is Linux's")
def test_perf_gets_names_and_cprofile_may_be_imported_late(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import os
import anfjit

def tripled(x):
    return 3 * x

f = anfjit.jit(tripled)
[f(i) for i in range(5)]
class Last:
    def __del__(self, f=f):
        assert f(2) == 6
anfjit.ir.last = Last()
import cProfile, pstats
with cProfile.Profile() as profiler:
    [f(i) for i in range(7)]
[calls] = [own[0] for place, own in pstats.Stats(profiler).stats.items() if "tripled" in place]
print(os.getpid(), calls, f"{f._tables[0][0].results['output'].address:x}")
""")
    for _ in ("compiled", "from the disk cache"):
        environment = os.environ | {"PERF_BUILDID_DIR": str(tmp_path)}
        printed = subprocess.check_output(
            [sys.executable, script], env=environment, text=True, stderr=subprocess.STDOUT
        )
        pid, calls, address = printed.split()
        lines = (file := Path(f"/tmp/perf-{pid}.map")).read_text().splitlines()
        file.unlink()
        names = {start: name for start, _, name in map(str.split, lines)}
        assert (calls, names[address]) == ("7", "anfjit:tripled")
        assert "anfjit:runtime:anfjit_dispatch" in names.values()
