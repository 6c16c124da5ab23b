"""Strings made by compiled code match CPython's, and the usual formats do not enter Python."""

import pytest

import anfjit
from anfjit.ir import prim
from anfjit.ir.graph import all_nodes
from support.cases import load
from support.compare import assert_matches
from support.sampling import native_in_ci

CASES = load("text")


@native_in_ci
@pytest.mark.parametrize("name", CASES)
def test_matches_cpython(name, pipeline):
    assert_matches(*CASES[name], pipeline)


@pytest.mark.parametrize(
    "name",
    ["integers_formatted", "precision_and_width_known_at_run_time", "templates_of_every_kind"],
)
def test_formatting_does_not_enter_python(name):
    function, make_args = CASES[name]
    graph = anfjit.jit(function, strict=True).compile(*make_args()).graph
    assert prim.py_call not in {node.callee for node in all_nodes(graph)}
