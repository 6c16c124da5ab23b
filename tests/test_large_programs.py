"""Programs that are long, deep or full of constants compile, and repetition adds little code."""

import collections
import gc
import itertools
import random
import subprocess
import sys
import threading

import numpy as np
import pytest

import anfjit
from anfjit import nn, optim
from anfjit.backends.native.runtime import live_allocations
from anfjit.ir.loops.statements import For, walk
from anfjit.passes.specialize import expansions
from anfjit.pipeline import Pipeline
from anfjit.pipeline.dispatch import signatures
from support.cases import strict_cases
from support.compare import assert_matches, assert_same_outcome
from support.large import as_if_large, function_from
from support.sampling import SEED

both = pytest.mark.parametrize("pipeline", ["vm", "native"])


def llvm_lines(fn, *args):
    return anfjit.jit(fn, strict=True).compile(*args).results["compiled"].llvm_ir().count("\n")


@both
def test_a_chain_of_200_calls_compiles(tmp_path, pipeline):
    helpers = [f"def h{k}(x): return h{k + 1}(x + {k}) - 1" for k in range(200)]
    fn = function_from(tmp_path, ["return h0(x)"], above=[*helpers, "def h200(x): return 2 * x"])
    limit, threads = sys.getrecursionlimit(), threading.active_count()
    assert_matches(fn, lambda: (1.5,), pipeline)
    assert sys.getrecursionlimit() == limit and threading.active_count() <= threads


@both
def test_a_chain_of_150_elifs_compiles(tmp_path, pipeline):
    arms = [line for k in range(1, 150) for line in (f"elif x == {k}:", f"    y = {k * k}")]
    fn = function_from(
        tmp_path, ["if x == 0:", "    y = 7", *arms, "else:", "    y = -1", "return y"]
    )
    jitted = anfjit.jit(fn, pipeline, strict=True)
    assert [jitted(x) for x in range(-1, 152)] == [fn(x) for x in range(-1, 152)]


def test_a_deep_program_is_exported(tmp_path):
    helpers = [f"def h{k}(x): return h{k + 1}(x + 1)" for k in range(100)]
    fn = function_from(tmp_path, ["return h0(x)"], above=[*helpers, "def h100(x): return x"])
    anfjit.export(fn, np.zeros(2), path=tmp_path / "deep.anf")
    assert anfjit.jit(anfjit.load(tmp_path / "deep.anf"))(np.ones(2)).tolist() == [101, 101]


def test_an_action_may_call_a_jitted_function_while_a_deep_program_compiles(tmp_path):
    helpers = [f"def h{k}(x): return h{k + 1}(x + 1)" for k in range(100)]
    fn = function_from(tmp_path, ["return h0(x)"], above=[*helpers, "def h100(x): return x"])
    seen = []

    def action(resource):
        seen.append(anfjit.jit(lambda x: x + 1, "vm")(1))

    pipeline = Pipeline.load("vm").insert(action, after="optimize")
    assert anfjit.jit(fn, pipeline, strict=True)(0) == 100 and seen == [2]


ITEMS = {
    "floats": lambda k: repr(k / 7 - 3),
    "wide integers": lambda k: repr((-3) ** (k % 39)),
    "text": lambda k: repr("é☃" * (k % 3) + "w" * (k % 4)),
    "mixed": lambda k: ("None", "True", f"{k}", f"{k}.5", f"'s{k}'", "-0.0")[k % 6],
    "pairs": lambda k: f"({k}, 'n{k}')",
    "rows": lambda k: repr([j / 2 for j in range(k % 4)]),
    "records": lambda k: repr({"name": f"n{k}", "mass": -k / 2, "tags": [k, k + 1]}),
    "sets": lambda k: repr({k, 2 * k + 1}),
    "computed": lambda k: f"{k} / 3" if k != 100 else "x / 2",
}


@both
@pytest.mark.parametrize("item", ITEMS.values(), ids=ITEMS)
def test_long_displays_are_made_anew_as_python_makes_them(tmp_path, item, pipeline):
    items = [item(k) for k in range(200)]
    entries = ", ".join(f"{k % 190}: {own}" for k, own in enumerate(items))
    fn = function_from(tmp_path, [f"return [{', '.join(items)}], {{{entries}}}"])
    jitted = assert_matches(fn, lambda: (3,), pipeline)
    for made in jitted(3):
        made.clear()
    assert_same_outcome(fn, jitted, lambda: (3,))


@both
def test_the_rows_of_a_long_display_are_separate_lists(tmp_path, pipeline):
    lines = [f"rows = {[[1, 2]] * 80}", "rows[x].append(0.5)", "rows[0][0] = 9", "return rows"]
    assert_matches(function_from(tmp_path, lines), lambda: (3,), pipeline)


@both
def test_a_long_constant_tuple_is_indexed_and_gathered(tmp_path, pipeline):
    above = [
        "import collections",
        "Pair = collections.namedtuple('Pair', 'name size')",
        "PAIRS = tuple(Pair(f'n{k}', k / 4) for k in range(300))",
        "ODD = tuple(range(1, 400, 2))",
    ]
    fn = function_from(tmp_path, ["return PAIRS[x], list(PAIRS), x in set(ODD)"], above=above)
    jitted = anfjit.jit(fn, pipeline, strict=True)
    for x in (0, 7, -300, 299, 300):
        assert_same_outcome(fn, jitted, lambda: (x,))


@both
def test_constants_are_searched_as_python_searches_them(tmp_path, pipeline):
    many = [k * 37 % 101 - 50 for k in range(70)]
    displays = {-1, 2}, {"b", "é"}, set(many), tuple(many), [f"s{k}" for k in many] + [""]
    tests = [*(f"x in {own}" for own in displays), f"(x or None) in {many}"]
    fn = function_from(tmp_path, [f"return {', '.join(tests)}"])
    jitted = anfjit.jit(fn, pipeline, strict=True)
    for x in (*range(-52, 53), *(f"s{k}" for k in range(-52, 53)), "", "é", 2.0):
        assert jitted(x) == fn(x), x


def test_a_set_that_is_only_searched_is_not_made():
    jitted = anfjit.jit(lambda x: x not in {-1, 2, 7}, strict=True)
    assert "new_container" not in jitted.compile(3).snapshots["optimize"]


@both
def test_a_long_array_display_is_made_anew_as_numpy_makes_it(tmp_path, pipeline):
    rows = [[k, k + 0.5, -k] for k in range(30)]
    lines = [f"a = np.array({rows})", "a[x] += 1", f"b = np.array({rows}, 'i1')", "if x:"]
    fn = function_from(tmp_path, [*lines, f"    np.array({[*range(-1, 70)]}, 'u1')", "return a, b"])
    jitted = anfjit.jit(fn, pipeline, strict=True)
    for x in (0, 0, 1):
        assert_same_outcome(fn, jitted, lambda: (x,))


@pytest.mark.parametrize("display", ["x in [{}]", "x in {{{}}}", "np.array([{}])"])
def test_the_code_that_searches_or_packs_constants_does_not_grow_with_them(tmp_path, display):
    def size(count):
        text = display.format(", ".join(map(str, range(count))))
        return llvm_lines(function_from(tmp_path, [f"return {text}"]), 0)

    assert size(1000) < 1.1 * size(300)


@pytest.mark.parametrize("display", ["[{}]", "{{{}}}"])
@pytest.mark.parametrize("item", ["{0}.5", "('k{0}', {0})"])
def test_the_code_of_a_display_does_not_grow_with_it(tmp_path, display, item):
    def size(count):
        text = display.format(", ".join(map(item.format, range(count))))
        return llvm_lines(function_from(tmp_path, [f"return {text}"]), 0)

    assert size(1000) < 1.1 * size(300)


def test_a_routine_that_many_lines_call_is_compiled_once_and_names_the_line_that_fails(tmp_path):
    def medians(count):
        lines = [f"total += np.percentile(x + {k}, q[{k}])" for k in range(count)]
        return function_from(tmp_path, ["total = 0.0", *lines, "return total"], "x, q")

    x, q = np.arange(30.0) % 7, np.linspace(0, 100, 24)
    assert llvm_lines(medians(24), x, q) < 3 * llvm_lines(medians(2), x, q)
    jitted = assert_matches(medians(24), lambda: (x, q), exact=False)
    q[17] = 101
    with pytest.raises(ValueError) as caught:
        jitted(x, q)
    assert "q[17]" in caught.value.__notes__[0]


class Residual(anfjit.Cell):
    def __init__(self):
        self.norm, self.dense = nn.LayerNorm(24), nn.Dense(24, 24)

    def construct(self, x):
        return x + nn.relu(self.dense(self.norm(x)))


def squares(net, x):
    return (net(x) ** 2).mean()


def step(net, optimizer, x):
    value, gradients = anfjit.value_and_grad(squares, None, net.parameters())(net, x)
    optimizer.step(gradients)
    return value


def training(pipeline, depth):
    nn.seed(0)
    net = nn.Sequential(*(Residual() for _ in range(depth)))
    x = np.sin(np.arange(96, dtype="f")).reshape(4, 24)
    return anfjit.jit(step, pipeline, strict=True), (net, optim.Adam(net.parameters(), 0.01), x)


def test_more_layers_of_one_structure_add_no_loops_and_train_as_on_vm():
    def loops(depth):
        jitted, given = training("native", depth)
        functions = jitted.compile(*given).results["loops"].functions
        count = sum(isinstance(s, For) for own in functions for s in walk(own.body))
        return count, [jitted(*given) for _ in range(4)]

    (few, _), (many, losses), (reference, given) = loops(6), loops(11), training("vm", 11)
    assert many < 1.2 * few
    np.testing.assert_allclose(losses, [reference(*given) for _ in range(4)], rtol=1e-3)


def test_a_warm_call_with_many_weights_runs_no_python_and_still_sees_a_change():
    net = nn.Sequential(*(nn.Dense(3, 3) for _ in range(60)))
    jitted, x, frames = anfjit.jit(squares, strict=True), np.ones((2, 3), "f"), []
    for _ in range(3):
        jitted(net, x)
    sys.setprofile(lambda frame, event, _: frames.append(frame) if event == "call" else None)
    try:
        jitted(net, x)
    finally:
        sys.setprofile(None)
    assert not frames
    net[59].weight.value, net[59].bias.value = np.zeros((3, 3), "f"), np.full(3, 2, "f")
    assert jitted(net, x) == 4


def stages(folder, count):
    lines = [
        line
        for k in range(count)
        for line in (f"x = np.sort(x * w[{k}] + 1, axis=1)", f"x[i[{k}]] -= x.sum(0) // 64")
    ]
    return function_from(folder, [*lines, "return x"], "x, w, i")


def test_code_that_lines_share_names_the_line_that_fails_and_frees_its_arrays(tmp_path):
    fn, x = stages(tmp_path, 12), np.arange(600).reshape(20, 30) % 7
    jitted, w = anfjit.jit(fn, strict=True), np.arange(360).reshape(12, 30) % 3
    assert "shared (it runs the code of" in str(jitted.explain(x, w, np.zeros(12, int)))
    gc.collect()
    before = live_allocations()
    for bad in (0, 5, 11, 12):
        assert_same_outcome(fn, jitted, lambda: (x.copy(), w, 25 * (np.arange(12) == bad)))
    for bad in (0, 5, 11):
        with pytest.raises(IndexError) as caught:
            jitted(x, w, 25 * (np.arange(12) == bad))
        assert f"x[i[{bad}]]" in caught.value.__notes__[0]
    gc.collect()
    assert live_allocations() == before


def test_shared_code_serves_any_size_and_arrays_that_overlap(tmp_path):
    names = [f"a{k}" for k in range(24)]
    lines = [f"{a}[1:] += {b}[:-1] * 2" for a, b in itertools.pairwise(names)]
    fn = function_from(tmp_path, lines, ", ".join(names))
    jitted = anfjit.jit(fn, strict=True)
    for size, period in ((90, 24), (2, 24), (0, 5), (130, 1), (77, 2)):

        def arguments():
            rows = [np.arange(size) % (k + 2) * 1.0 for k in range(period)]
            return tuple(rows[k % period] for k in range(24))

        assert_same_outcome(fn, jitted, arguments)
    assert any(own.is_shared for own in jitted.compile(*arguments()).results["loops"].functions)


def test_a_loop_that_gets_threads_keeps_them_however_repetitive_its_body(tmp_path):
    body = [f"    row = np.tanh(np.cumsum(row * w[{k}]))" for k in range(20)]
    lines = ["out = np.empty(len(x))", "for i in range(len(x)):", "    row = x[i]", *body]
    fn = function_from(tmp_path, [*lines, "    out[i] = row[-1]", "return out"], "x, w")
    explained = anfjit.jit(fn, strict=True).explain(np.ones((4000, 64)), np.ones((20, 64)))
    assert "threaded" in str(explained) and "shared" not in str(explained)


def test_a_large_graph_is_compiled_once_for_the_axes_that_it_leaves_open(tmp_path, monkeypatch):
    anfjit.export(
        lambda x: np.tanh(x) @ x.T, np.ones((5, 3)), path=tmp_path / "a.anf", dynamic={"x": 0}
    )
    for size, compilations in ((signatures.LARGE_GRAPH, 2), (1, 1)):
        monkeypatch.setattr(signatures, "LARGE_GRAPH", size)
        jitted = anfjit.jit(anfjit.load(tmp_path / "a.anf"), "vm")
        for x in (np.ones((4, 3)), np.ones((6, 3)), np.ones((7, 3))):
            np.testing.assert_allclose(jitted(x), np.tanh(x) @ x.T)
        assert len(jitted.compilations) == compilations


def test_open_axes_that_happen_to_be_equal_are_not_tied(tmp_path, monkeypatch):
    anfjit.export(lambda x: x + 1, np.ones((5, 3)), path=tmp_path / "a.anf", dynamic=True)
    monkeypatch.setattr(signatures, "LARGE_GRAPH", 1)
    jitted = anfjit.jit(anfjit.load(tmp_path / "a.anf"), "vm")
    assert [jitted(np.ones((4, n))).sum() for n in (4, 5)] == [32, 40]
    assert len(jitted.compilations) == 1


def test_a_library_function_is_expanded_once_for_all_its_calls_and_rounds(tmp_path, monkeypatch):
    made, expansion = collections.Counter(), expansions._expansion

    def counting(s, source, signature):
        made[source, *signature] += 1
        return expansion(s, source, signature)

    monkeypatch.setattr(expansions, "_expansion", counting)
    lines = ["x = x.mean(0) + x @ x.T"] * 6 + ["found = [1]", "found.append(x)", "return found"]
    assert_matches(function_from(tmp_path, lines), lambda: (np.eye(3) / 9,), "vm", exact=False)
    assert set(made.values()) == {1}


@both
def test_what_is_known_of_extents_settles_only_what_is_sure(tmp_path, pipeline):
    terms = ["n", "n - 1", "n + 2 - 2", "2 - n", "n * n", "n * k", "(n - 3) // 2", "n // 1 - k"]
    tests = [f"{x} {op} {y}" for x in terms for op in ("<", ">=", "==") for y in (-1, 0, "n")]
    fn = function_from(tmp_path, ["n = len(x)", f"return {', '.join(terms + tests)}"], "x, k")
    jitted = anfjit.jit(fn, pipeline, strict=True, dynamic=True)
    for n, k in itertools.product((0, 1, 2, 5), (-2, 0, 3)):
        assert_same_outcome(fn, jitted, lambda: (np.zeros(n), k))


def test_an_exception_among_many_live_arrays_frees_them_all(tmp_path):
    lines = [f"a{k} = np.sort(x + {k})" for k in range(30)]
    lines += [f"a{k}[i[{k}]] = 0" for k in range(30)]
    fn = function_from(
        tmp_path, [*lines, f"return {', '.join(f'a{k}' for k in range(30))}"], "x, i"
    )
    jitted, x = anfjit.jit(fn, strict=True), np.arange(500.0)
    assert "release_all" in jitted.compile(x, np.zeros(30, int)).results["compiled"].llvm_ir()
    gc.collect()
    before = live_allocations()
    for bad in (0, 13, 29, 30):
        assert_same_outcome(fn, jitted, lambda: (x, 500 * (np.arange(30) == bad)))
    gc.collect()
    assert live_allocations() == before


CASES = strict_cases()


@pytest.mark.parametrize("name", random.Random(SEED).sample(sorted(CASES), 8))
def test_an_example_means_the_same_when_it_is_compiled_as_a_large_program(name):
    with as_if_large():
        assert_matches(*CASES[name], exact=False)


BESIDE_A_RECURSION = """
import sys, threading
import anfjit
from anfjit.pipeline import Pipeline

class Endless:
    def __getattr__(self, name):
        return getattr(self, name)

def recurse():
    try:
        Endless().x
    except RecursionError:
        print("raised")

def meanwhile(resource):
    (thread := threading.Thread(target=recurse)).start()
    thread.join()

def late():
    threading.main_thread().join()
    print(anfjit.jit(h0, Pipeline.load("vm").insert(meanwhile, after="optimize"), strict=True)(0))

threading.Thread(target=late).start()
"""


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="no thread starts after the main one ends")
def test_a_deep_compilation_leaves_other_threads_their_limit_and_needs_no_main_thread(tmp_path):
    helpers = [f"def h{k}(x): return h{k + 1}(x + 1)" for k in range(100)]
    script = tmp_path / "script.py"
    script.write_text("\n".join([*helpers, "def h100(x): return x", BESIDE_A_RECURSION]))
    assert subprocess.check_output([sys.executable, script], text=True) == "raised\n100\n"


def test_any_number_of_long_displays_settle(tmp_path):
    lines = [f"total += len({[[k] * 33] * 2}[x])" for k in range(66)]
    fn = function_from(tmp_path, ["total = 0", *lines, "return total"])
    assert_matches(fn, lambda: (1,), "vm")


def test_a_kept_analysis_does_not_stop_a_chain_from_being_shared():
    def twice(d):
        return np.sqrt(d * d) + np.sqrt(d * d)

    assert anfjit.jit(twice).compile(np.ones(300)).snapshots["optimize"].count("= sqrt(") == 1
