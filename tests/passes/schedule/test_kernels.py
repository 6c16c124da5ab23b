"""Kernels: their distances and schedules as text, and that a schedule changes no bit."""

import sys
import textwrap

import numpy as np
import pytest

import anfjit
from anfjit.ir.errors import PipelineError
from anfjit.ir.kernels import Fuse, Jam, Reorder, Tile, TimeTile, Wavefront
from anfjit.ir.kernels.text import from_text
from anfjit.ir.loops.hardware import Hardware
from anfjit.ir.text.tokens import TextError
from anfjit.passes.schedule.kernels.choosing import choose_schedule
from anfjit.passes.schedule.kernels.distances import IllegalSchedule, distances
from anfjit.passes.schedule.kernels.lowering import apply_schedule
from anfjit.pipeline import Pipeline
from support.cases import load
from support.compare import assert_same_outcome

HEADER = "def kernel(n: i64(0, 1000), a: f64[n, n], b: f64[n, n], c: f64[n, n], x: f64[n]):\n"


def nest(indices, *lines, schedule=()):
    loops = [f"for {name} in range(1, n - 1, is_user_loop=True):" for name in indices]
    body = [" " * depth + line for depth, line in enumerate(loops, 1)]
    body += [" " * (len(loops) + 1) + line for line in lines]
    kernel = from_text(HEADER + "\n".join(body))
    kernel.schedule = list(schedule)
    return kernel


def loops_of(kernel):
    """Its text, less the header, the buffers and the marks on the loops."""
    lines = [line for line in str(kernel).splitlines()[1:] if " = buffer(" not in line]
    return textwrap.dedent("\n".join(lines)).replace(", is_user_loop=True", "")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("a[i, j] = a[i - 1, j] + a[i, j - 1]", {(1, 0), (0, 1)}),
        ("a[i, j] = a[i + 1, j - 1]", {(1, -1)}),
        ("a[i, j] = b[j, i]", set()),
        ("a[i, j] = a[j, i]", {("+", "*"), (0, "+")}),
        ("x[j] = x[j] + a[i, j]", {("+", 0)}),
        ("a[i, 2 * j] = a[i, 2 * j + 1]", set()),
        ("a[i & 1, j] = a[(i + 1) & 1, j - 1]", {(1, 1), (1, -1), (2, 0)}),
    ],
)
def test_distances(statement, expected):
    assert distances(list(nest("ij", statement).loops.values())) == expected


@pytest.mark.parametrize(
    ("indices", "statement", "expected"),
    [
        ("ij", "a[i, j] = a[i - 1, j] + a[i, j - 1]", [Wavefront("i", skew=1, lanes=16)]),
        ("ij", "a[i, j] = a[i - 1, j + 1] + a[i, j - 1]", [Wavefront("i", skew=2)]),
        ("ji", "a[i, j] = 2.0 * b[i, j]", [Reorder(("i", "j"))]),
        ("ij", "a[i, j] = b[j, i]", [Tile({"i": 64, "j": 64})]),
        ("ij", "a[i, j] = a[i - 1, j] + b[i, j]", []),
        ("ij", "a[i, j] = a[j, i] + a[i, j - 1]", []),
        (
            "ijk",
            "c[i, j] = c[i, j] + a[i, k] * b[k, j]",
            [
                Reorder(("i", "k", "j")),
                Tile({"i": 32, "j": 512, "k": 64}),
                Jam("i", 2),
                Jam("k", 4),
            ],
        ),
    ],
)
def test_the_chosen_schedule(indices, statement, expected):
    assert choose_schedule(nest(indices, statement), Hardware()) == expected


def test_unroll_and_jam_keeps_a_sum_in_a_register():
    kernel = from_text(
        "@Jam('k', 2)\n"
        "def kernel(a: f64[4, 9], x: f64[9]):\n"
        " for k in range(0, 4):\n"
        "  for j in range(0, 9):\n"
        "   x[j] = x[j] + a[k, j]"
    )
    assert loops_of(apply_schedule(kernel)) == textwrap.dedent("""\
        for k in range(0, 2):
            for j in range(0, 9):
                x2 = b0[j]
                x3 = b1[2 * k, j]
                x4 = b1[2 * k + 1, j]
                b0[j] = x2 + x3 + x4""")


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (Reorder(("j", "i")), "would run before"),
        (Tile({"i": 8, "j": 8}), "a tile would run before"),
        (Jam("i", 2), "depend on each other"),
        (Wavefront("i", 1), "at least 2"),
        (TimeTile("i", 2), "a row may depend|differ"),
        (Jam("q", 2), "no loop `q`"),
        ("fast", "not a step"),
    ],
)
def test_an_illegal_step_is_refused(step, reason):
    with pytest.raises(IllegalSchedule, match=reason):
        apply_schedule(nest("ij", "a[i, j] = a[i - 1, j + 1]", schedule=[step]))


@pytest.mark.parametrize(
    "text", ["def kernel(:", "x = 1", HEADER + " a[0] = 1.0", HEADER + " __import__('os').abort()"]
)
def test_bad_text_is_refused(text):
    with pytest.raises(TextError, match="line"):
        from_text(text)


WORKLOADS = load("speed") | load("more_speed") | load("speed_kernels")


@pytest.mark.parametrize(
    ("name", "scale", "kind"),
    [
        ("edit_distance", 0.01, Wavefront),
        ("local_alignment", 0.01, Wavefront),
        ("cholesky", 0.03, Wavefront),
        ("longest_two_hops", 0.02, Tile),
        ("diffuse_out_of_cache", 0.1, TimeTile),
        ("heat", 0.5, TimeTile),
    ],
)
def test_a_workload_gets_a_schedule_that_parses_back_and_keeps_its_bits(name, scale, kind):
    fn, make_args = WORKLOADS[name]
    compiled = anfjit.jit(fn, strict=True)
    [kernel] = [
        k for k in compiled.compile(*make_args(scale)).results["loops"].kernels if k.schedule
    ]
    assert isinstance(kernel.schedule[0], kind)
    again = from_text(str(kernel))
    assert again.schedule == kernel.schedule and list(again.loops) == list(kernel.loops)
    assert str(from_text(str(again))) == str(again)
    assert_same_outcome(fn, compiled, lambda: make_args(scale))


def smooth(a):
    a[1:-1] = a[:-2] + a[2:]
    return a


def test_dumps_and_explain_show_the_schedule(tmp_path):
    compiled = anfjit.jit(smooth, strict=True, dump=tmp_path)
    assert "kernel (Fuse())" in str(compiled.explain(np.ones((500, 500))))
    [file] = tmp_path.glob("*/*.kernels")
    assert from_text(file.read_text()).schedule == [Fuse()]


def shift_down(a):
    for i in range(1, len(a)):
        for j in range(a.shape[1] - 1):
            a[i, j] = a[i - 1, j + 1] + 1


def skewed(kernel):
    kernel.schedule = [Wavefront("i", skew=2, lanes=4)]


def interchanged(kernel):
    kernel.schedule = [Reorder(tuple(kernel.loops)[::-1])]


def with_pass(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "my_passes", sys.modules[__name__])
    passes = ["fuse", "find_kernels", f"my_passes:{name}", "vectorize"]
    return anfjit.jit(
        shift_down, Pipeline.load("native").replace("task_emit", passes=passes), strict=True
    )


def test_a_users_pass_chooses_the_schedule(monkeypatch):
    compiled, table = with_pass("skewed", monkeypatch), np.arange(8100.0).reshape(90, 90)
    assert "lanes=4" in str(compiled.compile(table).results["loops"])
    assert_same_outcome(shift_down, compiled, lambda: (table.copy(),))


def test_a_users_illegal_schedule_is_an_error(monkeypatch):
    with pytest.raises(
        PipelineError, match=r"cannot apply Reorder.*test_kernels\.py:\d+: an iteration"
    ):
        with_pass("interchanged", monkeypatch)(np.ones((90, 90)))


@pytest.mark.parametrize(
    ("passes", "problem"),
    [
        (["schedule_kernels"], "`find_kernels` must come once"),
        (["find_kernels", "fuse"], "must come before `find_kernels`"),
        (["prune", "find_kernels"], "must come before the loop pass"),
    ],
)
def test_the_levels_come_in_order(passes, problem):
    with pytest.raises(PipelineError, match=problem):
        Pipeline.load("native").replace("task_emit", passes=passes)
