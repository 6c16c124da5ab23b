"""`1e-3` is a number where one can be meant, and other words read as YAML 1.1 has them."""

from pathlib import Path

import pytest

import anfjit
from anfjit.ir.errors import PipelineError
from anfjit.pipeline import Pipeline


@pytest.fixture
def received(load, user):
    """What an action gets for an option, which a pipeline that is written back gives it too."""

    def received(text, annotation=None, default=None):
        def action(resource, x=default):
            seen.append(repr(x) if type(x) is not str else f"text {x}")

        seen, user.action = [], action
        action.__annotations__ = {"x": annotation} if annotation else {}
        first = load(f"actions:\n- user:action:\n    x: {text}\n- user:finish")
        second = load(first.to_yaml(), "second.yaml")
        for pipeline in (first, second):
            anfjit.jit(lambda: 0, pipeline)()
        assert first.key == second.key and seen[0] == seen[1]
        return seen[0]

    return received


@pytest.mark.parametrize("text", ["1e-3", "1E3", "-2e+2", "1.5e3", ".5e1", "-.5", "1.e2", "1.0e-3"])
def test_an_option_is_the_number(received, text):
    assert received(text) == repr(float(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'1e-3'", "text 1e-3"),
        ("!!str 1e3", "text 1e3"),
        ("12e4567", "text 12e4567"),
        ('"a\\Nb\\U0001F600"', "text a\x85b\U0001f600"),
        ("[yes, no, 010, 1_000, 1:30, 089, 1e]", "[True, False, 8, 1000, 90, '089', '1e']"),
        ("{1e3: [1e3, '1e3']}", "{'1e3': [1000.0, '1e3']}"),
    ],
)
def test_other_words_keep_their_meaning(received, text, expected):
    assert received(text) == expected


def test_an_action_that_asks_for_text_gets_it_as_written(received):
    for annotation in (str, "str | None", Path):
        assert received("1e3", annotation) == "text 1e3"
    assert received("1e3", default="none") == "text 1e3"
    assert received("[1e3]", list[str]) == "['1e3']"
    assert received("1e3", str | float) == "1000.0"
    assert received("{a: 1e3}", dict[str, object]) == "{'a': 1000.0}"


def test_names_stay_text(load):
    load("name: 1e3\nactions: [{a:f: {2e3: 1}}]", "1e-3")
    assert load("extends: 1e-3").key == load("actions: [{a:f: {'2e3': 1}}]").key
    named = load("name: 1e3\nextends: vm")
    assert named.name == load(named.to_yaml()).name == "1e3"


def test_options_given_in_code_are_written_as_what_they_are(load):
    pipeline = Pipeline.load("vm").insert("a:f", after="parse", rate=1e-7, label="1e-7")
    assert load(pipeline.to_yaml()).key == pipeline.key
    with pytest.raises(PipelineError, match="cannot hold the option 1j"):
        pipeline.replace("a:f", rate=1j).to_yaml()
