"""Files that the first release wrote still open whole, and give the right results."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import yaml

import anfjit
from anfjit.pipeline import Pipeline
from released import programs
from support.cases import load
from support.compare import assert_same_outcome
from support.derivatives import assert_close, numerical_gradient
from support.sampling import native_in_ci

SAMPLES = Path(__file__).with_name("samples")
with zipfile.ZipFile(SAMPLES / "examples.zip") as archive:
    EXAMPLES = {name: archive.read(name) for name in archive.namelist()}
both = pytest.mark.parametrize("pipeline", ["vm", "native"])


def loaded(name, pipeline):
    return anfjit.jit(anfjit.load(SAMPLES / f"{name}.anf"), pipeline, strict=True)


@both
@pytest.mark.parametrize(("count", "limit"), [(6, 5.0), (2, 0.0), (3, 1e9)])
def test_a_graph_with_control_flow(pipeline, count, limit):
    run = loaded("control_flow", pipeline)
    assert_same_outcome(programs.control_flow, run, lambda: (programs.rows(count), limit))


@both
def test_a_graph_of_a_gradient(pipeline):
    x = programs.rows(7)
    value, gradient = loaded("gradient", pipeline)(x)
    assert_close(value, programs.loss(x), 1e-12)
    assert_close(gradient, numerical_gradient(programs.loss, x))


@native_in_ci
def test_a_graph_with_library_calls_runs_and_has_a_gradient(pipeline):
    x, graph = programs.rows(5), anfjit.load(SAMPLES / "library_calls.anf")
    assert_close(anfjit.jit(graph, pipeline)(x), programs.library_calls(x), 1e-12)
    gradient = anfjit.jit(anfjit.grad(graph), pipeline, strict=True)(x)
    assert_close(gradient, numerical_gradient(programs.library_calls, x))


@both
@pytest.mark.parametrize("name", ["takes_objects", "makes_objects"])
def test_a_graph_with_objects_keeps_their_fields_apart(pipeline, name):
    function, make_args, _ = programs.GRAPHS[name]
    assert_same_outcome(function, loaded(name, pipeline), make_args)


@both
def test_a_graph_of_a_cell_has_its_weights(pipeline):
    net, make_args, _ = programs.GRAPHS["network"]
    assert_same_outcome(net.construct, loaded("network", pipeline), make_args, exact=False)


@native_in_ci
@pytest.mark.parametrize("name", EXAMPLES)
def test_primitives_still_take_the_same_operands(name, pipeline, tmp_path):
    module, case = name.removesuffix(".anf").split("/")
    function, make_args = load(module)[case]
    (tmp_path / "example.anf").write_bytes(EXAMPLES[name])
    run = anfjit.jit(anfjit.load(tmp_path / "example.anf"), pipeline, strict=True)
    assert_same_outcome(function, run, make_args, exact=False)


@both
def test_training_goes_on_from_a_checkpoint_as_it_did(pipeline, tmp_path):
    net, optimizer = programs.trainee(1)
    anfjit.checkpoint.load(SAMPLES / "after_3_steps.safetensors", net, optimizer)
    anfjit.checkpoint.save(tmp_path / "again", net, optimizer)
    stored = safetensors.numpy.load_file(SAMPLES / "after_3_steps.safetensors")
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "again"), stored)
    anfjit.jit(programs.train, pipeline, strict=True)(net, optimizer, 2)
    with np.load(SAMPLES / "after_5_steps.npz") as recorded:
        for weight, expected in zip(net.parameters(), recorded.values(), strict=True):
            assert_close(weight.value, expected, 1e-4)


@pytest.mark.parametrize("name", ["native", "vm", "data_parallel", "onnxruntime", "openvino"])
def test_a_written_pipeline_loads_whole_and_runs(name):
    path = SAMPLES / f"{name}.yaml"
    pipeline = Pipeline.from_yaml(path)
    assert yaml.safe_load(pipeline.to_yaml()) == yaml.safe_load(path.read_text())
    assert anfjit.jit(lambda x: (2 * x).sum(), pipeline)(np.arange(4, dtype=np.float32)) == 12


def test_a_pipeline_that_edits_another_loads():
    pipeline = Pipeline.load(str(SAMPLES / "every_key.yaml"))
    front = ["parse", "symbol_resolve", "inference_opt_prepare", "abstract_specialize"]
    back = ["optimize", "optimize", "validate", "task_emit", "execute"]
    assert (pipeline.name, pipeline.actions) == ("sample", ["builtins:repr", *front, *back])
    assert pipeline.has_user_actions
