"""The loop IR's text parses back to code that does the same."""

import pytest

import anfjit
from anfjit.backends import native
from anfjit.ir.loops.parser import functions_from_text
from anfjit.ir.loops.verify import verify
from support.cases import load
from support.compare import assert_same_outcome

WORKLOADS = load("speed") | load("more_speed")
SCALES = {"escape_counts": 0.002, "commonest_label": 0.01, "softmax": 0.01, "edit_distance": 0.01}


@pytest.mark.parametrize("name", SCALES)
def test_code_from_the_text_gives_the_same_result(name, monkeypatch):
    compile_loops, texts = native.compile_loops, []

    def through_text(module):
        texts.append(str(module))
        module.functions = functions_from_text(texts[0])
        verify(module)
        return compile_loops(module)

    monkeypatch.setattr(native, "compile_loops", through_text)
    fn, make_args = WORKLOADS[name]
    compiled = anfjit.jit(fn, strict=True)
    assert_same_outcome(fn, compiled, lambda: make_args(SCALES[name]), exact=name != "softmax")
    assert "for " in texts[0]


def test_a_pass_is_tested_from_text_to_text():
    from anfjit.ir.loops.statements import Module
    from anfjit.passes.schedule.prune import prune

    header = "@function('f')\ndef f0(x0: ptr) -> f64:\n"
    body = "    x1: f64 = load(x0)\n    unused: f64 = load(offset(x0, 8))\n    result = 2.0 * x1\n"
    module = Module(functions_from_text(header + body), [], [])
    prune(module)
    assert str(module) == header + "    x1: f64 = load(x0)\n    result = 2.0 * x1\n"
