"""`explain` says what became of each line, and why."""

import inspect
import io
import re
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import anfjit


def notes_at(explanation, function, text):
    """By outcome, the reasons given at the one line of `function` that holds `text`."""
    lines, first = inspect.getsourcelines(function)
    (line,) = [number for number, source in enumerate(lines, first) if text in source]
    return {note.outcome: note.reason for note in explanation.notes if note.span.line == line}


def squared(x):
    return x * x


def lengths(x, y):
    total = squared(x) + squared(y)
    return np.sqrt(total)


def test_a_chain_fuses_across_a_callee_and_allocates_only_its_result():
    found = anfjit.jit(lengths).explain(np.ones(500_000), np.ones(500_000))
    last = lengths.__code__.co_firstlineno + 2
    assert notes_at(found, squared, "x * x") == {"fused": f"into line {last}"}
    assert notes_at(found, lengths, "total =") == {"fused": f"into line {last}"}
    result = notes_at(found, lengths, "np.sqrt")
    assert result.keys() == {"vectorised", "threaded", "allocates"}
    assert result["allocates"].startswith("4.0 MB: it is returned")
    assert "def squared(x):" in str(found) and "def notes_at" not in str(found)


def test_a_short_array_says_why_it_has_one_thread():
    found = anfjit.jit(lengths).explain(np.ones(500), np.ones(500))
    assert notes_at(found, lengths, "np.sqrt")["one thread"] == "it has too little work"


def test_an_array_that_is_not_fused_says_why():
    def spread(x, y):
        weights = np.exp(y)
        small = np.array([x[0, 0], 1.0]) * 2
        return x * weights, small.sum(), x @ x.T

    found = anfjit.jit(spread).explain(np.ones((50, 900)), np.ones(900))
    assert "broadcast" in notes_at(found, spread, "np.exp")["allocates"]
    assert notes_at(found, spread, "small =") == {"small": "in registers"}
    assert "BLAS" in notes_at(found, spread, "return")


def test_each_written_loop_gets_its_own_verdict():
    def decay(x):
        out = np.ones_like(x)
        for t in range(1, x.shape[0]):
            for k in range(x.shape[1]):
                out[t, k] = out[t - 1, k] * x[t, k]
        for j in range(x.shape[1]):
            if out[-1, j] < 0:
                break
        while x[0, 0] > 1:
            x[0, 0] /= 2
        return out, j

    found = anfjit.jit(decay).explain(np.ones((30, 400)))
    assert "another writes" in notes_at(found, decay, "for t")["serial"]
    assert "vectorised" in notes_at(found, decay, "for k")
    assert notes_at(found, decay, "for j") == {"serial": "it may end early"}
    assert notes_at(found, decay, "while").keys() == {"serial"}


def eighths(x):
    near = Fraction(x)
    return float(near.limit_denominator(8))


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.filterwarnings("error")
def test_lines_left_to_python_are_marked(pipeline):
    found = anfjit.jit(eighths, pipeline=pipeline).explain(0.3)
    assert "fractions.Fraction" in notes_at(found, eighths, "near =")["Python"]
    assert "Python" in notes_at(found, eighths, "return")
    with pytest.raises(anfjit.CompileError, match="Fraction"):
        anfjit.jit(eighths, pipeline=pipeline, strict=True).explain(0.3)


def smoothed(signal, bodies):
    total = float(Fraction(1, 2))
    for i in range(1, len(signal)):
        total += signal[i] * bodies[0]
    return total


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_split_function_shows_its_regions_and_what_crossing_costs():
    jitted, arguments = anfjit.jit(smoothed), (np.ones(9), [2.0])
    assert "reach" in notes_at(jitted.explain(*arguments), smoothed, "for i")["compiled"]
    jitted(*arguments)
    found = jitted.explain(*arguments)
    at_the_loop = notes_at(found, smoothed, "for i")
    assert "f64[9]" in at_the_loop["compiled"] and " ns " in at_the_loop["crosses"]
    assert "Python" in notes_at(found, smoothed, "return")
    assert "Python" not in notes_at(found, smoothed, "total +=")


def test_a_function_that_cannot_be_compiled_says_so():
    text = str(anfjit.jit(eval("lambda x: x")).explain(1))
    assert "all of it runs in Python" in text and "source" in text


def test_a_gradient_is_explained_at_the_lines_of_its_function():
    def loss(w, x):
        hidden = np.tanh(x @ w)
        return np.sum(hidden**2)

    found = anfjit.grad(loss).explain(np.ones((40, 40)), x=np.ones((500, 40)))
    assert {"BLAS", "vectorised"} <= notes_at(found, loss, "hidden =").keys()
    assert "fused" in notes_at(found, loss, "return")


def test_the_function_is_not_called():
    def clear(x):
        x[:] = 0

    x = np.ones(100)
    anfjit.jit(clear).explain(x)
    assert x.all()


def test_source_stays_text_under_rich_and_in_a_notebook():
    def größer(x):
        return ("é", x[x < 1])  # [bold]<script>

    found, printed = anfjit.jit(größer).explain(np.ones(100)), io.StringIO()
    Console(file=printed, width=300).print(found)
    assert printed.getvalue() == f"{found}\n"
    assert "[bold]<script>" in str(found) and "^ x[x < 1]: " in str(found)
    page = found._repr_html_()
    assert "&lt;script&gt;" in page and set(re.findall(r"</?(\w*)", page)) == {"pre", "span"}


def test_the_manual_shows_what_its_example_prints(tmp_path, capsys):
    page = (Path(__file__).parents[3] / "docs" / "explain.md").read_text()
    code, shown = re.findall(r"```\w+\n(.*?)```", page, re.S)
    (tmp_path / "example.py").write_text(code)
    runpy.run_path(str(tmp_path / "example.py"))
    assert capsys.readouterr().out == shown
