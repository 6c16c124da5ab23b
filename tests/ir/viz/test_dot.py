"""DOT drawings show a graph's structure, and keep users' text as text."""

import re

from anfjit.ir import FuncGraph, prim
from anfjit.ir.text import from_text
from anfjit.ir.viz.dot import to_dot

QUOTED = r'"(?:[^"\\\n]|\\.)*"'  # a string, as the DOT grammar defines it


def edges(dot):
    """Each edge as (tail, head, style), its ends named by the first line of their labels."""
    labels = dict(re.findall(r'^(n\d+) \[.*label="([^"\\]*)', dot, re.MULTILINE))
    found = re.findall(r"^(n\d+) -> (n\d+)(?: \[style=(\w+)\])?;$", dot, re.MULTILINE)
    return {(labels[tail], labels[head], style) for tail, head, style in found}


def test_values_effects_regions_and_calls_are_drawn():
    dot = to_dot(
        from_text("""
            graph f(%x: f64[3]) {
              %0 = negative(1)
              %1 = branch(True, region then() { return %x }) after(%0)
              %2 = @f(%1)
              return %2
            }
        """)
    )
    branch = "%1 = branch(True, then)"
    assert edges(dot) == {
        ("%x", "return %x", ""),
        ("return %x", branch, "dotted"),
        ("%0 = negative(1)", branch, "dashed"),
        (branch, "%2 = @f(%1)", ""),
        ("return %2", "%2 = @f(%1)", "dotted"),
        ("%2 = @f(%1)", "return %2", ""),
    }
    assert "f64[3]" in dot and dot.count("subgraph cluster") == 2


def test_users_text_cannot_change_the_structure():
    def drawing(text):
        graph, region = FuncGraph(text), FuncGraph(text, is_region=True)
        graph.new_cnode(prim.branch, graph.add_parameter(text), text, region).note = text
        return to_dot(graph)

    awkward = drawing('"]; evil -> x; } \n \\N &lt; \\')
    assert re.sub(QUOTED, "", awkward) == re.sub(QUOTED, "", drawing("plain"))
    assert r"\\N &amp;lt; \\" in awkward
