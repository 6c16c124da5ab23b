"""Users add primitives, functions, rules, passes, actions and back ends without forking."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
import types
from importlib import resources
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import scipy.special
import yaml

import anfjit
from anfjit import extend
from anfjit.extend import X
from anfjit.ir import manage, prim
from anfjit.ir.errors import DerivativeError, FormatError, PipelineError
from anfjit.ir.types import markers
from anfjit.passes.catalog import PASS_NAMES
from anfjit.pipeline import Pipeline
from anfjit.pipeline.actions import ACTIONS
from anfjit.pipeline.config import schema
from anfjit.pipeline.config.builtin import builtin_paths
from support.compare import assert_matches

ROOT = Path(__file__).resolve().parents[2]
both = pytest.mark.parametrize("pipeline", ["vm", "native"])
POINTS = np.linspace(-3, 3, 37)


@pytest.fixture
def user(monkeypatch):
    """A module to name as `user:...`."""
    monkeypatch.setitem(sys.modules, "user", module := types.ModuleType("user"))
    return module


def leaky():
    slopes = (lambda x, a, y: np.where(x > 0, 1, a), lambda x, a, y: np.where(x > 0, 0, x))
    return extend.elementwise("leaky", lambda x, a: np.where(x > 0, x, a * x), slopes)


@both
def test_a_primitive_broadcasts_and_promotes_like_a_ufunc(pipeline):
    own = leaky()
    narrow = POINTS.astype(np.float32)
    assert own(narrow, 0.1).dtype == np.float32 and own(-2, 0.5) == -1
    assert_matches(
        lambda x, y, n: (own(x, 0.1), own(y[:, None], x) + 1, own(n, 3), own(-2, 0.25)),
        lambda: (narrow, POINTS[:3], -4),
        pipeline,
    )


@both
def test_a_primitive_has_derivatives_of_any_order(pipeline):
    own = leaky()
    loss = anfjit.jit(lambda a: (own(POINTS, a) ** 2).sum(), pipeline, strict=True)
    curvature = 2 * (POINTS[POINTS < 0] ** 2).sum()
    assert anfjit.grad(loss)(0.25) == pytest.approx(0.25 * curvature)
    assert anfjit.grad(anfjit.grad(loss))(0.25) == pytest.approx(curvature)


def test_a_bad_primitive_is_refused():
    for name, formula, message in [
        ("add", lambda x: x, "taken"),
        ("own", lambda x: x if x > 0 else 0, "cannot branch"),
        ("own", lambda x: np.cumsum(x), "`cumsum`"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            extend.elementwise(name, formula)
    bare = extend.elementwise("bare", lambda x: x * x)
    with pytest.raises(DerivativeError, match="`bare`"):
        anfjit.grad(lambda x: bare(x))(2.0)


def test_a_saved_graph_asks_for_the_plug_in_that_it_needs(tmp_path):
    own = leaky()
    anfjit.export(lambda x: own(x, 0.5), POINTS, path=tmp_path / "f.anf")
    markers.PRIMITIVES.clear()
    with pytest.raises(FormatError, match="`leaky`; first import the plug-in"):
        anfjit.load(tmp_path / "f.anf")
    leaky()
    assert anfjit.jit(anfjit.load(tmp_path / "f.anf"))(POINTS)[0] == -1.5


@both
def test_an_implemented_function_compiles_and_differentiates(pipeline):
    extend.implements(scipy.special.expit)(lambda x: 1 / (1 + np.exp(-x)))
    f = assert_matches(lambda x: scipy.special.expit(x), lambda: (0.5,), pipeline, ulps=4)
    assert anfjit.grad(f)(0.0) == 0.25
    with pytest.raises(ValueError, match="already compiles"):
        extend.implements(np.sum)


@pytest.mark.parametrize("target", [np.random.rand, random.random, time.time])
def test_an_implementation_counts_above_the_librarys(target):
    extend.implements(target)(lambda: -1.0)
    assert anfjit.jit(lambda: target(), "vm", strict=True)() == -1


def with_pass(pipeline, name):
    return Pipeline.load(pipeline).replace("optimize", passes=["inline", name, "dce"])


@both
def test_a_rule_rewrites_values_but_not_memory_that_changes(pipeline, user):
    user.rule = extend.rewrite((prim.log, (prim.add, 1, X)))(lambda node, x: (prim.log1p, x))

    def changing(x):
        y = 1 + x
        x[0] = 5
        return np.log(y)

    own = with_pass(pipeline, "user:rule")
    assert anfjit.jit(lambda x: np.log(1 + x), own, strict=True)(np.full(3, 1e-30))[0] == 1e-30
    assert anfjit.jit(changing, own, strict=True)(np.zeros(3))[0] == 0


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda n, x: (prim.less, x, 0), "the rule gives bool"),
        (lambda n, x: (prim.negative, x), "over"),
    ],
)
def test_a_wrong_rule_is_blamed(user, rule, message):
    user.rule = extend.rewrite((prim.negative, X))(rule)
    with pytest.raises(PipelineError, match=f"pass `user:rule` failed: .*{message}"):
        anfjit.jit(lambda x: -x, with_pass("vm", "user:rule"))(1.0)


@both
def test_a_pass_may_bring_in_any_function_that_compiles(pipeline, user):
    user.sort = lambda graph: manage(graph).insert_after(graph.output, np.sort)
    found = anfjit.jit(lambda x: -x, with_pass(pipeline, "user:sort"), strict=True)(POINTS)
    np.testing.assert_array_equal(found, np.sort(-POINTS))


def test_a_back_end_gets_the_graph(user):
    user.count = lambda resource: lambda *args: (len(resource.graph.order), *args)
    own = Pipeline.load("native").replace("task_emit", backend="user:count", passes=[])
    assert anfjit.jit(lambda x: x * 3.0 + 2.0, own)(7.0) == (2, 7.0)
    user.count = lambda resource: None
    with pytest.raises(PipelineError, match="must return a callable"):
        anfjit.jit(lambda x: x, own)(7.0)


def test_pipelines_are_edited_in_code(tmp_path):
    seen, base = [], Pipeline.load("vm")

    def note(resource, word):
        seen.append((word, list(resource.timings)[-1]))

    edited = base.insert(note, after="parse", word="a").replace("validate", note, word="b")
    edited = edited.remove("auto_monad").replace("note", word="c")
    assert anfjit.jit(lambda x: x + 1, edited)(1) == 2
    assert seen == [("c", "parse"), ("b", "optimize")]
    assert "auto_monad" in base.actions and "auto_monad" not in edited.actions
    (tmp_path / "p.yaml").write_text(base.insert("optimize", before="validate").to_yaml())
    assert Pipeline.load(tmp_path / "p.yaml").actions.count("optimize") == 2
    for edit, message in [
        (lambda: base.remove("parse"), "needs `parse`"),
        (lambda: base.until("optimise"), "did you mean `optimize`"),
        (lambda: base.replace("optimize", passes=["inlin"]), "did you mean `inline`"),
        (lambda: base.insert("validate"), "exactly one"),
        (edited.to_yaml, "given as a function"),
    ]:
        with pytest.raises(PipelineError, match=message):
            edit()


@pytest.mark.parametrize("action", Pipeline.load("vm").actions[:-1])
def test_a_pipeline_stops_after_any_action(action):
    f = anfjit.jit(lambda x: x + 1, Pipeline.load("vm").until(action))
    assert list(f.compile(1).snapshots)[-1] == action
    with pytest.raises(PipelineError, match=f"stops after `{action}`"):
        f(1)


SCRIPT = """
import sys, numpy as np, anfjit
from anfjit.pipeline import Pipeline
pipeline = Pipeline.load("plugin/swish.yaml")
assert "anfjit_swish" not in sys.modules
total = anfjit.jit(lambda x: (x / (1 + np.exp(-x))).sum(), pipeline, strict=True)
x = np.array([-800.0, 0.0, 2.0])
assert "$swish(" in str(total.compile(x).graph)
print(total(x), *anfjit.grad(total)(x))
"""


def test_the_example_plug_in_works_once_installed(tmp_path):
    shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "plugin")
    (tmp_path / "script.py").write_text(SCRIPT)
    install = [
        "pip",
        "install",
        "-q",
        "--no-build-isolation",
        "--no-index",
        "-t",
        "site",
        "./plugin",
    ]
    subprocess.run([sys.executable, "-m", *install], cwd=tmp_path, check=True)
    path = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))
    printed = subprocess.check_output(
        [sys.executable, "script.py"], cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}
    )
    s = scipy.special.expit(2.0)
    assert list(map(float, printed.split())) == pytest.approx([2 * s, 0, 0.5, s + 2 * s * (1 - s)])


SCHEMA = json.loads((resources.files("anfjit.configs") / "pipeline.schema.json").read_text())


def test_the_json_schema_knows_every_key_action_and_pass():
    definitions = SCHEMA["$defs"]
    assert SCHEMA["properties"].keys() == schema.PipelineFile.model_fields.keys()
    assert definitions["name"]["examples"] == list(ACTIONS)
    assert definitions["passes"]["items"]["examples"] == list(PASS_NAMES)
    for action, own in definitions["options"]["properties"].items():
        assert own["properties"].keys() == schema.MODELS[action].model_fields.keys()


def test_the_json_schema_takes_good_files_and_no_bad_ones():
    files = [*builtin_paths().values(), *ROOT.glob("[et]*/*/*.yaml")]
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for text in [*(f.read_text() for f in files), *re.findall(r"```yaml\n(.*?)```", pages, re.S)]:
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
    for text in [
        "{action: [parse]}",
        "{actions: [parse], drop: [parse]}",
        "{extends: vm, change: {optimize: {pass: []}}}",
        "{extends: vm, insert: [{action: validate}]}",
    ]:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(text), SCHEMA)
