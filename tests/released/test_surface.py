"""A program for the first release finds all that it names, and can call it as before."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit.pipeline import Pipeline
from released import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())
P = inspect.Parameter


@pytest.fixture(scope="module")
def today():
    return surface.describe()


def _parameters(text):
    return list(inspect.signature(eval(f"lambda {text[1:-1]}: None")).parameters.values())


def accepts_the_same_calls(old, new):
    """Whether each call that fits the signature `old` fits `new`, and means the same."""
    old, new = _parameters(old), _parameters(new)
    kept = []
    for place, own in enumerate(old):
        if own.kind in (P.VAR_POSITIONAL, P.VAR_KEYWORD):
            found = [x for x in new if x.kind == own.kind]
        elif own.kind == P.KEYWORD_ONLY:
            by_name = (P.POSITIONAL_OR_KEYWORD, P.KEYWORD_ONLY)
            found = [x for x in new if x.name == own.name and x.kind in by_name]
        else:
            found = [x for x in new[place : place + 1] if x.kind <= P.POSITIONAL_OR_KEYWORD]
            if own.kind == P.POSITIONAL_OR_KEYWORD:
                found = [x for x in found if (x.name, x.kind) == (own.name, own.kind)]
        if not found or own.default not in (P.empty, found[0].default):
            return False
        if own.kind == P.VAR_POSITIONAL and new.index(found[0]) != place:
            return False
        kept += found
    added = [x for x in new if x not in kept and x.kind not in (P.VAR_POSITIONAL, P.VAR_KEYWORD)]
    return all(x.default is not P.empty for x in added)


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("(a, /, b=1, *, c)", "(x, b=1, c=2, d=3, **more)", True),
        ("(a, b)", "(b, a)", False),
        ("(a, b)", "(a, *, b)", False),
        ("(a)", "(a, /)", False),
        ("(a)", "(a, b)", False),
        ("(a=1)", "(a=2)", False),
        ("(a=1)", "(a)", False),
        ("(*items)", "(a=1, *items)", False),
        ("(**options)", "()", False),
    ],
)
def test_a_changed_signature_is_noticed(old, new, is_kept):
    assert accepts_the_same_calls(old, new) == is_kept


def test_every_public_name_takes_the_same_arguments(today):
    old, new = RELEASED["signatures"], today["signatures"]
    assert sorted(old.keys() - new.keys()) == []
    assert [
        f"{name}{old[name]} is now {new[name]}"
        for name in old
        if old[name] and not (new[name] and accepts_the_same_calls(old[name], new[name]))
    ] == []


@pytest.mark.parametrize("kind", RELEASED["names"])
def test_no_name_is_gone(kind, today):
    assert sorted(set(RELEASED["names"][kind]) - set(today["names"][kind])) == []


def test_a_file_may_name_every_pass(tmp_path):
    """The names above come from the schema, which might list one that does not run."""
    last = ["fuse", "version_loops", "thread_loops", "widen_loops", "split_stages"]
    last += ["split_ranges", "prune", "parallelize", "vectorize"]
    first = [name for name in RELEASED["names"]["passes"] if name not in last]
    change = {"optimize": {"passes": first}, "task_emit": {"passes": last}}
    (tmp_path / "all.yaml").write_text(json.dumps({"extends": "native", "change": change}))
    compiled = anfjit.jit(lambda x: (2 * x).sum(), Pipeline.from_yaml(tmp_path / "all.yaml"))
    assert compiled(np.arange(4.0)) == 12


def test_a_resource_and_its_nodes_keep_their_documented_attributes():
    def double(x):
        return 2 * x

    resource = anfjit.jit(double, strict=True).compile(np.ones(3))
    assert (resource.source, list(map(str, resource.abstracts))) == (double, ["f64[3]"])
    assert (resource.strict, resource.fastmath, resource.backend) == (True, False, "native")
    assert resource.results.keys() >= {"output", "compiled", "loops"}
    assert resource.fallbacks == []
    for by_action in resource.timings, resource.snapshots, resource.node_counts:
        assert list(by_action) == Pipeline.load("native").actions
    [node] = resource.manager.find(anfjit.ir.prim.multiply)
    assert (node.graph, node.callee) == (resource.graph, anfjit.ir.prim.multiply)
    assert (node.operands[0].value, node.operands[1]) == (2, resource.graph.parameters[0])
    assert (str(node.abstract), node.span.line) == ("f64[3]", double.__code__.co_firstlineno + 1)
