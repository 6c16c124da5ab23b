"""Edits of one pass, in a file and in code, and where a user's passes are found."""

import os
import subprocess
import sys

import numpy as np
import pytest
import yaml

import anfjit
from anfjit.ir.errors import PipelineError
from anfjit.ir.text import from_text
from anfjit.passes.catalog import DEFAULT_LOWERING, DEFAULT_PASSES, DEVICE_LOWERING
from anfjit.pipeline import Pipeline

SCALING = """
from anfjit.ir.text import from_text

def scale(graph, by={default}):
    return from_text(f"graph f(%x: f64[3]) {{{{ %y = multiply(%x, {{by!r}}); return %y }}}}")
"""
X = np.arange(3.0)


def passes(pipeline, action="optimize"):
    entries = yaml.safe_load(pipeline.to_yaml())["actions"]
    return next(x[action]["passes"] for x in entries if isinstance(x, dict) and action in x)


def without(names, name):
    return [own for own in names if own != name]


def applied(pipeline):
    return anfjit.jit(lambda x: x + 0.5, pipeline, strict=True)(X).tolist()


def test_a_file_and_code_make_the_same_edits(load):
    in_file = load("""
        extends: native
        drop: [optimize.cse, task_emit.parallelize]
        insert:
          - {pass: dce, after: optimize.inline}
          - {pass: simplify, before: task_emit.fuse}
    """)
    in_code = Pipeline.load("native").remove("optimize.cse").remove("task_emit.parallelize")
    in_code = in_code.insert("dce", after="optimize.inline")
    in_code = in_code.insert("simplify", before="task_emit.fuse")
    for pipeline in (in_file, in_code):
        assert passes(pipeline) == [
            "autodiff",
            "inline",
            "dce",
            *without(DEFAULT_PASSES[2:], "cse"),
        ]
        assert passes(pipeline, "task_emit") == [
            "simplify",
            *without(DEFAULT_LOWERING, "parallelize"),
        ]
        assert not pipeline.has_user_actions
        assert applied(pipeline) == [0.5, 1.5, 2.5]


def test_a_dropped_pass_does_not_run(load):
    def twice(x):
        return np.exp(x) + np.exp(x)

    def count(pipeline):
        return anfjit.jit(twice, pipeline).compile(X).snapshots["optimize"].count("= exp(")

    assert (count("native"), count(load("extends: native\ndrop: [optimize.cse]"))) == (1, 2)


def test_a_pass_takes_the_place_of_a_dropped_one_among_the_default_passes(load, tmp_path):
    (tmp_path / "short.yaml").write_text(
        "actions: [parse, symbol_resolve, abstract_specialize, optimize, execute]"
    )
    pipeline = load("""
        extends: short.yaml
        drop: [optimize.cse]
        insert: [{pass: alias, after: optimize.cse}]
    """)
    assert passes(pipeline) == [name.replace("cse", "alias") for name in DEFAULT_PASSES]


def test_until_stops_after_a_pass():
    assert passes(Pipeline.load("native").until("optimize.inline")) == ["autodiff", "inline"]


@pytest.mark.parametrize("base", ["native", "vm"])
def test_a_pass_beside_the_file_gets_its_options_and_its_graph_is_used(load, tmp_path, base):
    (tmp_path / "beside.py").write_text(SCALING.format(default=2.0))
    (tmp_path / "base.yaml").write_text(
        f'extends: {base}\ninsert: [{{pass: {{"beside:scale": {{by: 1e1}}}}, after: optimize.dce}}]'
    )
    assert applied(load("extends: base.yaml")) == [0, 10, 20]
    changed = load('extends: base.yaml\nchange: {"optimize.beside:scale": {by: 3.0}}')
    assert applied(changed) == [0, 3, 6]
    assert applied(changed.replace("optimize.beside:scale", by=4.0)) == [0, 4, 8]
    assert {"beside:scale": {"by": 3.0}} in passes(changed)
    assert str(tmp_path) not in sys.path


def test_modules_of_one_name_beside_two_files_are_kept_apart(tmp_path, monkeypatch):
    pipelines = []
    for factor in (2.0, 3.0):
        (folder := tmp_path / str(factor)).mkdir()
        (folder / "twin.py").write_text(SCALING.format(default=factor))
        (folder / "p.yaml").write_text(
            'extends: vm\ninsert: [{pass: "twin:scale", after: optimize.dce}]'
        )
        monkeypatch.chdir(folder)
        pipelines.append(Pipeline.load("p.yaml"))

    def one(x):
        return x

    assert [anfjit.jit(one, own)(X)[1] for own in pipelines] == [2, 3]


def test_actions_back_ends_and_plug_ins_are_found_beside_the_file(load, tmp_path):
    (tmp_path / "neighbour_of_kit.py").write_text("ANSWER = 42")
    (tmp_path / "kit.py").write_text(
        "from neighbour_of_kit import ANSWER\n"
        "def note(resource): resource.results['note'] = ANSWER\n"
        "def make(resource): return lambda x: resource.results['note']\n"
    )
    pipeline = load("""
        extends: native
        plugins: [kit]
        change: {task_emit: {backend: "kit:make"}}
        insert: [{action: "kit:note", after: parse}]
    """)
    assert anfjit.jit(lambda x: x, pipeline)(1) == 42


def test_a_function_is_a_pass_that_may_return_a_graph():
    def negated(_):
        return from_text("graph f(%x: f64[3]) { %y = negative(%x); return %y }")

    native = Pipeline.load("native")
    assert applied(native.insert(negated, after="optimize.dce")) == [0, -1, -2]
    assert applied(native.replace("optimize.dce", negated)) == [0, -1, -2]
    assert applied(native.insert(lambda graph: True, after="optimize.dce")) == [0.5, 1.5, 2.5]
    with pytest.raises(PipelineError, match="`negated` was given as a function"):
        native.insert(negated, after="optimize.dce").to_yaml()


def test_a_returned_graph_must_take_the_same_arguments():
    def constant(_):
        return from_text("graph f() { return 1 }")

    with pytest.raises(
        PipelineError, match="pass `constant` failed: .*0 parameters, in place of 1"
    ):
        applied(Pipeline.load("vm").insert(constant, after="optimize.dce"))


def test_a_returned_graph_must_take_the_arguments_types():
    wider = from_text("graph f(%x: f64[n]) { %y: f64[n] = add(%x, %x); return %y }")
    assert applied(Pipeline.load("vm").insert(lambda _: wider, after="optimize.cse")) == [0, 2, 4]
    other = from_text("graph f(%x: i8[3]) { %y: i8[3] = add(%x, %x); return %y }")
    with pytest.raises(PipelineError, match=r"takes i8\[3\], in place of f64\[3\]"):
        applied(Pipeline.load("vm").insert(lambda _: other, after="optimize.cse"))


def test_a_pass_may_be_dropped_that_the_new_back_end_lacks(load):
    edits = "{extends: native, drop: [task_emit.vectorize], change: {task_emit: {backend: vm}}}"
    assert applied(load(edits)) == [0.5, 1.5, 2.5]


def test_changing_only_the_back_end_brings_its_passes(load):
    def changed(base, backend):
        return load(f"extends: {base}\nchange: {{task_emit: {{backend: {backend}}}}}")

    assert applied(changed("native", "vm")) == [0.5, 1.5, 2.5]
    assert passes(changed("vm", "native"), "task_emit") == list(DEFAULT_LOWERING)
    assert passes(changed("native", "cuda"), "task_emit") == list(DEVICE_LOWERING)
    mine = Pipeline.load("native").insert("cse", before="task_emit.fuse")
    assert passes(mine.replace("task_emit", backend="vm"), "task_emit") == ["cse", "fuse"]


def test_a_name_is_printed_under_any_locale(tmp_path):
    (file := tmp_path / "p.yaml").write_text("name: Zoë\nextends: vm", encoding="utf-8")
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "anfjit", "pipelines", "show", str(file)]
    shown = subprocess.run(command, env=os.environ | plain, capture_output=True, check=True).stdout
    assert yaml.safe_load(shown)["name"] == "Zoë"
