"""Models that MindSpore exported give what MindSpore gave.

`tools/export_mindir_samples.py` writes the samples. Each runs on `vm`, and the models and a seeded
share of the operators on `native`; `ANFJIT_TEST_EXHAUSTIVE=1` runs all on both.
"""

import functools
import os
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit.ir import manage, prim
from anfjit.ir.errors import FormatError
from anfjit.ir.graph import recursive_graphs

FOLDER = Path(__file__).with_name("mindir")
NAMES = sorted(path.stem for path in FOLDER.glob("*.mindir") if path.stem != "aliased")
MODELS = ["lenet", "residual", "branch", "while", "break", "recursion", "dynamic_shape"]


@functools.cache
def recorded():
    """By sample, then by call: its "in" and its "out"."""
    found = {}
    for key, array in np.load(FOLDER / "recorded.npz").items():
        name, call, side, _ = key.split("/")
        found.setdefault(name, {}).setdefault(call, {}).setdefault(side, []).append(array)
    return {name: list(calls.values()) for name, calls in found.items()}


def load(name):
    return anfjit.load(FOLDER / f"{name}.mindir")


def check(name, graph, pipeline):
    run = anfjit.jit(graph, pipeline, strict=True)
    for call in recorded()[name]:
        found = run(*call["in"])
        for actual, expected in zip(
            found if isinstance(found, tuple) else [found], call["out"], strict=True
        ):
            assert type(actual) is np.ndarray
            np.testing.assert_allclose(actual, expected, 2e-5, 2e-6, strict=True)


def is_run_natively(name):
    is_drawn = zlib.crc32(name.encode()) % 8 == 0
    return is_drawn or name in MODELS or os.environ.get("ANFJIT_TEST_EXHAUSTIVE")


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [(name, "vm") for name in NAMES]
    + [(name, "native") for name in filter(is_run_natively, NAMES)],
)
def test_a_sample_gives_what_mindspore_gave(name, pipeline):
    check(name, load(name), pipeline)


def test_every_recording_has_its_sample_and_none_names_a_folder():
    assert sorted(recorded()) == sorted([*NAMES, "aliased"]) and set(MODELS) < set(NAMES)
    for path in FOLDER.glob("*.mindir"):
        assert not re.search(rb"\.py\b|/(home|tmp|root|usr|Users)/", path.read_bytes()), path


def test_subgraphs_stay_graphs_and_a_while_becomes_a_loop():
    branch = manage(load("branch"))
    assert len(branch.find(prim.switch)) == 1 and len(branch.find(prim.partial)) == 2
    for name, count in ("while", 1), ("nested_while", 2), ("branch_in_while", 1):
        graph = load(name)
        assert len(manage(graph).find(prim.while_loop)) == count and not recursive_graphs(graph)


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_the_gradient_passes_through_a_loop(pipeline):
    graph, call = load("while"), recorded()["while"][0]
    graph.set_output(graph.new_cnode(np.sum, graph.new_cnode(prim.tuple_get, graph.output, 0)))
    slope = anfjit.jit(anfjit.grad(graph), pipeline, strict=True)(*call["in"])
    assert np.array_equal(slope, np.full((3, 4), 0.5 ** call["out"][1]))


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("name", ["lenet", "branch", "while"])
def test_a_model_runs_on_the_engines(name, engine):
    check(name, load(name), engine)


@pytest.mark.parametrize("suffix", ["anf", "onnx"])
def test_a_model_can_be_saved(tmp_path, suffix):
    anfjit.export(load("while"), path=tmp_path / f"m.{suffix}")
    check("while", anfjit.load(tmp_path / f"m.{suffix}"), "vm")


def test_an_update_in_place_that_another_name_would_see_is_refused():
    with pytest.raises(FormatError, match="in place and then reads it by another name"):
        load("aliased")


def test_a_model_is_recognised_without_its_suffix(tmp_path):
    check("dense", anfjit.load(shutil.copy(FOLDER / "dense.mindir", tmp_path / "net.bin")), "vm")


def test_all_unsupported_operators_are_listed(tmp_path):
    data = (FOLDER / "dense.mindir").read_bytes()
    changed = data.replace(b"MatMul", b"MatMix").replace(b"BiasAdd", b"BiasSub")
    (tmp_path / "m.mindir").write_bytes(changed)
    with pytest.raises(FormatError, match="not supported: BiasSub, MatMix$"):
        anfjit.load(tmp_path / "m.mindir")


def test_external_weights_must_be_there_and_inside_the_folder(tmp_path):
    path = Path(shutil.copy(FOLDER / "external_graph.mindir", tmp_path))
    with pytest.raises(FormatError, match="external_variables/data_0' are missing"):
        anfjit.load(path)
    path.write_bytes(path.read_bytes().replace(b"external_variables", b"../ernal_variables"))
    with pytest.raises(FormatError, match="outside the model's folder"):
        anfjit.load(path)


def test_a_damaged_file_loads_or_is_refused(tmp_path):
    data, path = (FOLDER / "nested_while.mindir").read_bytes(), tmp_path / "m.mindir"
    rng, refused = np.random.default_rng(0), 0
    for _ in range(150):
        place = rng.integers(len(data))
        rest = data[place + 1 :] if rng.random() < 0.8 else b""
        path.write_bytes(data[:place] + rng.bytes(1) + rest)
        try:
            anfjit.load(path)
        except FormatError as error:
            refused += str(path) in str(error)
    assert refused > 50
