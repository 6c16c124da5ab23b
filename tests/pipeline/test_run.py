"""Running a pipeline: users' actions, failures, and what the resource records."""

import numpy as np
import pytest

from anfjit.ir.errors import CompileError, PipelineError
from anfjit.ir.text import from_text
from anfjit.ir.types.values import abstract_of
from anfjit.pipeline import Pipeline, Resource

GRAPH = "graph f(%x) { %a = negative(%x); %b = negative(%a); return %b }"


def identity(x):
    return x


def set_graph(resource):
    resource.graph = from_text(GRAPH)


def test_actions_run_in_order_with_their_options(load, user):
    calls = []
    user.record = lambda resource, **options: calls.append((resource, options))
    resource = Resource(identity, ())
    load("actions: [user:record, {user:record: {limit: 3}}, user:finish]").run(resource)
    assert calls == [(resource, {}), (resource, {"limit": 3})]
    assert list(resource.timings) == ["user:record", "user:record#2", "user:finish"]
    assert resource.results["output"] is identity


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (lambda resource: False, "returned False"),
        (lambda resource: np.False_, "returned False"),
        (lambda resource: 1 / 0, "ZeroDivisionError"),
        (lambda resource: resource.graph, "no graph before the action `parse`"),
    ],
)
def test_a_failed_action_is_named_and_stops_the_pipeline(load, user, action, reason):
    user.bad = action
    resource = Resource(identity, ())
    with pytest.raises(PipelineError, match=rf"`user:bad` \(.*mine.yaml:2\) failed: .*{reason}"):
        load("actions:\n- user:bad\n- user:finish").run(resource)
    assert resource.results == {}


def test_a_compile_error_passes_through(load, user):
    error = CompileError("not today")

    def refuse(resource):
        raise error

    user.refuse = refuse
    with pytest.raises(CompileError) as caught:
        load("actions: [user:refuse]").run(Resource(identity, ()))
    assert caught.value is error


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("no_such_module:f", "No module named"),
        ("user:absent", "no attribute 'absent'"),
        ("user:__name__", "not callable"),
    ],
)
def test_a_bad_import_gives_its_line_before_anything_runs(load, user, action, reason):
    resource = Resource(identity, ())
    with pytest.raises(PipelineError, match=f"mine.yaml:3: .*{reason}"):
        load(f"actions:\n- user:finish\n- {action}").run(resource)
    assert resource.results == {}


def test_a_pipeline_must_leave_something_to_call(load):
    with pytest.raises(PipelineError, match="nothing to call"):
        load("actions: [builtins:repr]").run(Resource(identity, ()))


def test_the_verifier_blames_the_action_that_broke_the_graph(load, user, monkeypatch):
    user.graph, user.spoil = set_graph, lambda resource: resource.graph.order.reverse()
    pipeline = load("actions: [user:graph, user:spoil, user:finish]")
    with pytest.raises(PipelineError, match="`user:spoil`.*not defined before it"):
        pipeline.run(Resource(identity, ()))
    monkeypatch.delenv("ANFJIT_VERIFY")
    assert "output" in pipeline.run(Resource(identity, ())).results


def test_snapshots_are_taken_on_request_and_shown_as_a_table(load, user):
    def simplify(resource):
        resource.manager.replace(resource.graph.output, resource.graph.parameters[0])

    user.graph, user.simplify = set_graph, simplify
    pipeline = load("actions: [user:graph, user:simplify, user:finish]")
    assert pipeline.run(Resource(identity, ())).snapshots == {}

    resource = pipeline.run(Resource(identity, ("list[bold]",), keep_snapshots=True))
    assert [text.count("negative") for text in resource.snapshots.values()] == [2, 1, 1]
    title, *lines = str(resource).splitlines()
    assert title == "identity(list[bold])"
    rows = [line.replace("│", " ").split() for line in lines if "user:" in line]
    assert [(row[0], row[2], row[3]) for row in rows] == [
        ("user:graph", "ms", "2"),
        ("user:simplify", "ms", "1"),
        ("user:finish", "ms", "1"),
    ]


def running_total(x):
    total = 0.0
    for i in range(len(x)):
        x[i] += total
        total = x[i]
    return total


@pytest.mark.parametrize(
    "text",
    [
        "extends: native",
        "extends: vm",
        "actions: [parse, symbol_resolve, abstract_specialize, optimize, execute]",
        "actions: [parse, symbol_resolve, abstract_specialize, execute]",
    ],
)
def test_short_and_full_pipelines_compile_a_loop_with_stores(load, text):
    from support.compare import assert_matches

    assert_matches(running_total, lambda: (np.arange(5.0),), load(text))


def test_a_failed_pass_is_named(monkeypatch):
    from anfjit.passes import catalog

    monkeypatch.setattr(catalog, "GRAPH_PASSES", {**catalog.GRAPH_PASSES, "cse": lambda _: 1 / 0})
    with pytest.raises(PipelineError, match="`optimize` failed: pass `cse` failed: ZeroDivision"):
        Pipeline.load("vm").run(Resource(identity, (abstract_of(1.0),)))


def test_validate_names_a_primitive_that_the_back_end_lacks(monkeypatch):
    monkeypatch.setattr("anfjit.backends.vm.supports", lambda primitive: False)
    with pytest.raises(
        PipelineError, match="`validate` failed: the back end `vm` has no primitive"
    ):
        Pipeline.load("vm").run(Resource(running_total, (abstract_of(np.ones(2)),)))
