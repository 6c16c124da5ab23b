"""`.onnx` files, the choice of hardware, missing extras and telemetry."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import anfjit
from anfjit.backends.onnx import model
from anfjit.backends.onnx.installation import imported
from anfjit.ir.errors import PipelineError
from anfjit.passes.library.nn.convolution import convolve

WEIGHTS = np.linspace(-1, 1, 1200).reshape(3, 400)


def network(x, steps):
    for _ in range(steps):
        x = x * 2 if x.sum() < 4 else x - 1
    return np.tanh(x @ WEIGHTS), x[1]


def exported(tmp_path, function, *args, **options):
    anfjit.export(function, *args, path=(path := tmp_path / "m.onnx"), **options)
    onnx.checker.check_model(path, full_check=True)
    session = imported("onnxruntime", "onnx").InferenceSession(path)
    return onnx.load(path), lambda **feeds: session.run(None, feeds)


def operators(graph):
    inner = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return [node.op_type for node in graph.node] + [name for g in inner for name in operators(g)]


def test_file_has_control_flow_weights_and_open_axes(tmp_path):
    proto, run = exported(tmp_path, network, np.ones((2, 3)), 1, dynamic={"x": 0})
    assert {"If", "Loop"} <= set(operators(proto.graph))
    assert [own.name for own in proto.graph.input] == ["x", "steps"]
    assert proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "x_0"
    for rows, steps in (2, 0), (5, 4):
        x = np.full((rows, 3), 0.1)
        for actual, expected in zip(
            run(x=x, steps=np.array(steps)), network(x, steps), strict=True
        ):
            np.testing.assert_allclose(actual, expected, atol=1e-14, strict=True)
    with pytest.raises(Exception, match="out of data bounds"):
        run(x=np.ones((1, 3)), steps=np.array(1))


def test_file_loads_again(tmp_path):
    exported(tmp_path, network, x := np.full((2, 3), 0.1), 3)
    again = anfjit.jit(anfjit.load(tmp_path / "m.onnx"), strict=True)
    np.testing.assert_allclose(again(x, np.array(3))[0], network(x, 3)[0], atol=1e-14)


def test_gradient_with_a_tape(tmp_path):
    gradient = anfjit.grad(lambda x, steps: network(x, steps)[0][0, 0])
    _, run = exported(tmp_path, gradient, x := np.full((2, 3), 0.1), 4)
    np.testing.assert_allclose(run(x=x, steps=np.array(4))[0], gradient(x, 4), atol=1e-14)


def test_written_argument_becomes_an_output(tmp_path):
    def update(pair):
        pair[0][1:] += pair[1]

    proto, run = exported(tmp_path, update, [np.ones(3), np.ones(2)])
    assert [own.name for own in proto.graph.output] == ["pair.0_updated"]
    assert run(**{"pair.0": np.ones(3), "pair.1": np.ones(2)})[0].tolist() == [1, 2, 2]


def test_convolution_and_concatenation_are_one_operator_each(tmp_path):
    def function(x, w):
        y = convolve(x, w, (2, 2), ((1, 1), (1, 1)), (1, 1), 2)
        return np.concatenate([y, -y, y], 1)

    given = np.ones((1, 4, 8, 8), np.float32), np.ones((2, 2, 3, 3), np.float32)
    proto, _ = exported(tmp_path, function, *given)
    assert operators(proto.graph) == ["Conv", "Neg", "Concat", "Identity"]


def test_weights_beyond_the_limit_of_protobuf_lie_outside(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "MAX_BYTES", 5000)
    _, run = exported(tmp_path, lambda x: x @ WEIGHTS, np.ones(3))
    assert (tmp_path / "m.onnx.data").stat().st_size == WEIGHTS.nbytes
    np.testing.assert_allclose(run(x=np.ones(3))[0], WEIGHTS.sum(0), atol=1e-14)
    frozen = np.array(WEIGHTS, np.float32)
    frozen.flags.writeable = False
    graph = anfjit.ir.FuncGraph()
    graph.set_output(graph.new_cnode(np.add, graph.add_parameter(), frozen))
    for engine in "onnxruntime", "openvino":
        np.testing.assert_array_equal(anfjit.jit(graph, engine)(np.float32(1)), frozen + 1)


def test_refused_export_leaves_the_old_file(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(anfjit.CompileError, match="ONNX cannot compute with complex"):
        anfjit.export(lambda x: x * 1j, np.ones(2), path=path)
    assert [own.read_bytes() for own in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("engine", "option", "problem"),
    [
        ("onnxruntime", "provider: CPUExecutionProvider", None),
        ("openvino", "device: CPU", None),
        ("onnxruntime", "provider: Abacus", "no provider `Abacus`.*CPUExecutionProvider"),
        ("openvino", "device: Abacus", "no device `Abacus`.*CPU"),
        ("onnxruntime", "device: CPU", "mine.yaml:2: only .* `backend: openvino` takes `device`"),
    ],
)
def test_hardware_is_chosen_in_yaml(tmp_path, engine, option, problem):
    (path := tmp_path / "mine.yaml").write_text(
        f"extends: {engine}\nchange: {{task_emit: {{{option}}}}}"
    )
    if problem is None:
        assert anfjit.jit(lambda x: x + 1, path)(np.float32(1)) == 2
    else:
        with pytest.raises(PipelineError, match=problem):
            anfjit.jit(lambda x: x + 1, path)(np.float32(1))


@pytest.mark.parametrize(("engine", "extra"), [("onnxruntime", "onnx"), ("openvino", "openvino")])
def test_missing_extra_names_its_command(monkeypatch, engine, extra):
    monkeypatch.setitem(sys.modules, engine, None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        anfjit.jit(lambda x: x + 1, engine)(1)


SCRIPT = """
import os, sys, anfjit
for engine in "onnxruntime", "openvino":
    assert anfjit.jit(lambda n: n + 1, engine)(1) == 2
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not [name for name in sys.modules if "telemetry" in name or ".ovc" in name]
"""


def test_telemetry_is_never_loaded_and_nothing_is_written(tmp_path):
    (home := tmp_path / "home").mkdir()
    # It stands in for the real package, so that a failure of this test sends nothing either.
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry was imported')")
    (script := tmp_path / "script.py").write_text(SCRIPT)
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    subprocess.run([sys.executable, script], env=kept | {"HOME": str(home)}, check=True)
    assert list(home.iterdir()) == []


def test_each_written_array_is_an_output_though_they_have_one_name(tmp_path):
    first, second = (anfjit.Parameter(np.full(2, n, np.float32)) for n in (1, 2))

    def accumulate(x):
        first.value[...] += x
        second.value[...] += x

    anfjit.export(accumulate, x := np.ones(2, np.float32), path=tmp_path / "m.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})
    assert [own.tolist() for own in found] == [[2, 2], [3, 3]]
