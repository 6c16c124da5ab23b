"""`jit` as users meet it: options, signatures, guards, fallback and errors."""

import contextlib
import functools
import gc
import inspect
import math
import pickle
import textwrap
import warnings
import weakref
from fractions import Fraction

import numpy as np
import pytest

import anfjit
from anfjit.ir import FuncGraph, manage, prim
from support.cases import load
from support.compare import assert_matches, assert_same_outcome

BACKENDS = pytest.mark.parametrize("pipeline", ["vm", "native"])
GAIN = 2.0
TABLE = np.arange(3.0)


def compilations(jitted):
    return len(jitted._executor.phases)


def smooth(x, weight=0.5, *, shift=0.0):
    return weight * (x[1:] + x[:-1]) + shift


@anfjit.jit
def decorated(x):
    """Doubles."""
    return 2 * x


def test_a_jitted_function_keeps_its_name_and_original():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Doubles.")
    assert decorated.__wrapped__(4) == decorated(4) == 8


@BACKENDS
def test_keywords_and_defaults_bind_as_in_python(pipeline):
    jitted, x = anfjit.jit(smooth, pipeline, strict=True), np.arange(4.0)
    assert np.array_equal(jitted(x, shift=1.0), smooth(x, shift=1.0))
    assert np.array_equal(jitted(weight=2, x=x), smooth(x, 2))
    with pytest.raises(TypeError, match="x"):
        jitted()


@BACKENDS
def test_lambdas_on_one_line_are_told_apart(pipeline):
    pair = (lambda x: x + 1), (lambda x: x * 10)
    assert [anfjit.jit(f, pipeline, strict=True)(3) for f in pair] == [4, 30]


@BACKENDS
def test_a_method_sees_and_changes_its_instance(pipeline):
    class Counter:
        def __init__(self):
            self.total = 0

        @anfjit.jit(pipeline=pipeline, strict=True)
        def add(self, x):
            self.total += x
            return self.total

    counter = Counter()
    assert (counter.add(2), counter.add(0.5), counter.total) == (2, 2.5, 2.5)


@BACKENDS
def test_one_jitted_function_calls_another(pipeline):
    assert_matches(lambda x: decorated(x) + 1, lambda: (np.ones(2),), pipeline)


@BACKENDS
def test_a_hundred_lengths_compile_twice(pipeline):
    jitted = anfjit.jit(smooth, pipeline, strict=True)
    for length in (*range(2, 101), 0):
        assert_same_outcome(smooth, jitted, lambda: (np.arange(length) ** 2.0,))
    assert compilations(jitted) == 2


@pytest.mark.parametrize("name", ["heat", "eliminate", "life"])
def test_loops_run_natively_on_generalised_shapes(name):
    function, make_args = load("speed")[name]
    jitted, (first, *rest) = anfjit.jit(function, strict=True), make_args()
    for size in (20, 33, 7, 64):
        assert_same_outcome(function, jitted, lambda: (first[:size, :size].copy(), *rest))
    assert compilations(jitted) == 2


@BACKENDS
def test_extents_that_stop_being_equal_are_noticed(pipeline):
    def add(a, b):
        return a + b

    jitted = anfjit.jit(add, pipeline, strict=True)
    for n, m in ((3, 3), (4, 4), (5, 1), (5, 6), (6, 6)):
        assert_same_outcome(add, jitted, lambda: (np.arange(n), np.arange(m)))


@BACKENDS
def test_a_long_string_may_follow_a_short_one(pipeline):
    jitted = anfjit.jit(lambda text: text[::-1], pipeline, strict=True)
    for text in ("short", "long " * 20, "short"):
        assert jitted(text) == text[::-1]


@BACKENDS
def test_many_strings_compile_twice(pipeline):
    def vowels(word):
        return sum(letter in "aeiou" for letter in word)

    jitted = anfjit.jit(vowels, pipeline, strict=True)
    assert [jitted("ab" * n) for n in range(80)] == list(range(80))
    assert compilations(jitted) == 2


def test_static_arguments_are_compiled_in():
    jitted = anfjit.jit(lambda x, n: (x,) * n, strict=True, static="n")
    assert (jitted(1.5, 2), jitted(1.5, 3)) == ((1.5,) * 2, (1.5,) * 3)
    assert compilations(jitted) == 2
    with pytest.raises(TypeError, match="static argument `n`"):
        jitted(1.5, np.ones(2))
    with pytest.raises(ValueError, match="'m'"):
        anfjit.jit(smooth, static=["m"])


def test_specialisations_are_bounded(monkeypatch):
    monkeypatch.setattr("anfjit.pipeline.dispatch.executor.MAX_SPECIALIZATIONS", 3)
    lenient, strict = (anfjit.jit(lambda n: n + 1, "vm", s, static=0) for s in (False, True))
    assert [lenient(n) + strict(n) for n in range(3)] == [2, 4, 6]
    with pytest.warns(anfjit.FallbackWarning, match="compiled 3 times"):
        assert lenient(3) == 4
    with pytest.raises(anfjit.CompileError, match="compiled 3 times"):
        strict(3)


def helper(x):
    return x + 1


def uses_globals(x):
    return helper(x) * GAIN + TABLE


@BACKENDS
def test_rebound_globals_and_callees_are_noticed(pipeline, monkeypatch):
    jitted = anfjit.jit(uses_globals, pipeline, strict=True)
    changes = [("GAIN", 3.0), ("GAIN", 4), ("TABLE", np.ones((2, 1))), ("helper", math.sqrt)]
    assert_same_outcome(uses_globals, jitted, lambda: (4.0,))
    for name, value in changes:
        monkeypatch.setitem(globals(), name, value)
        assert_same_outcome(uses_globals, jitted, lambda: (4.0,))


@BACKENDS
def test_a_closure_variable_that_keeps_changing_is_read_at_run_time(pipeline):
    scale = 0.0
    jitted = anfjit.jit(lambda x: x * scale, pipeline, strict=True)
    for scale in map(float, range(100)):
        assert jitted(2.0) == 2 * scale


def half_in_python(x, log):
    total = 0.0
    for i in range(len(x)):
        x[i] *= 2
        log(i, x[i])
        total += float(Fraction(x[i]).limit_denominator(4))
    return total


class Log:
    def __delattr__(self, name):
        raise AttributeError(name)

    def __call__(self, *entry):
        self.__dict__.setdefault("entries", []).append(entry)
        if entry[1] > 100:
            raise LookupError("too large")


@BACKENDS
def test_a_loop_that_calls_python_runs_there_and_its_graph_calls_back(pipeline):
    jitted, x, log = anfjit.jit(half_in_python, pipeline), np.array([0.3, 1.1]), Log()
    with pytest.warns(anfjit.FallbackWarning, match="runs in Python") as caught:
        assert [jitted(x, log), jitted(x, log)] == [2 / 3 + 2.25, 1.25 + 13 / 3]
    assert len(caught) == 1 and "log(i, x[i])" in str(caught[0].message)
    assert log.entries == [(0, 0.6), (1, 2.2), (0, 1.2), (1, 4.4)]
    names = [getattr(node.callee, "name", "") for node in jitted.compile(x, log).manager.nodes]
    assert {"for_range", "py_call"} <= set(names)


@BACKENDS
@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_an_exception_from_python_leaves_the_earlier_writes(pipeline):
    x = np.array([1.0, 60.0, 3.0])
    with pytest.raises(LookupError, match="too large"):
        anfjit.jit(half_in_python, pipeline)(x, Log())
    assert x.tolist() == [2.0, 120.0, 3.0]


@BACKENDS
def test_a_loop_over_a_python_iterable_runs_in_python(pipeline):
    def total(items):
        result = 0.0
        for item in items:
            result += float(item)
        return result

    with pytest.warns(anfjit.FallbackWarning, match="a loop over .* that part runs in Python"):
        assert anfjit.jit(total, pipeline)(iter([1, Fraction(1, 2), "2"])) == 3.5


def test_strict_names_the_line_and_its_callers():
    def outer(x):
        return half_in_python(x, print)

    with pytest.raises(anfjit.CompileError) as caught:
        anfjit.jit(outer, strict=True)(np.ones(2))
    lines = str(caught.value).splitlines()
    assert lines[0] == "cannot compile a call to `fractions.Fraction`"
    assert "in half_in_python, called from outer (test_jit.py:" in lines[1]
    assert lines[2][lines[3].index("^") :][: lines[3].count("^")] == "Fraction(x[i])"


def test_a_function_without_source_runs_in_python():
    with pytest.warns(anfjit.FallbackWarning, match="source"):
        assert anfjit.jit(eval("lambda x: x + 1"))(1) == 2


def test_a_file_that_changed_since_import_is_not_compiled(tmp_path):
    path, namespace = tmp_path / "model.py", {}
    exec(compile("def f(x):\n    return x + 1\n", str(path), "exec"), namespace)
    path.write_text("def f(x):\n    return x + 2\n")
    with pytest.raises(anfjit.CompileError, match="not the code that Python loaded"):
        anfjit.jit(namespace["f"], strict=True)(1)


def test_a_run_time_error_names_the_users_line():
    def last(x, i):
        return x[i]

    with pytest.raises(IndexError, match="7 is out of bounds for axis 0 with size 3") as caught:
        anfjit.jit(last, strict=True)(np.ones(3), 7)
    assert "test_jit.py" in caught.value.__notes__[0] and "return x[i]" in caught.value.__notes__[0]


def power_tower(n):
    total = 1
    try:
        for _ in range(n):
            total *= 10
    except Exception:
        return -1
    return total


@BACKENDS
def test_an_int_beyond_64_bits_is_redone_in_python_or_refused(pipeline):
    with pytest.warns(anfjit.FallbackWarning, match="redone"):
        assert anfjit.jit(power_tower, pipeline)(30) == 10**30
    with pytest.raises(OverflowError, match="strict"):
        anfjit.jit(power_tower, pipeline, strict=True)(30)


@BACKENDS
def test_print_is_compiled(pipeline, capsys):
    def report(x):
        for i, value in enumerate(x):
            print(f"{i}: {value:.1f}", [i], x, sep="|")

    anfjit.jit(report, pipeline, strict=True)(np.array([0.25]))
    assert capsys.readouterr().out == "0: 0.2|[0]|[0.25]\n"


@BACKENDS
def test_a_graph_built_node_by_node_runs(pipeline):
    def plus(amount):
        graph = FuncGraph()
        graph.set_output(graph.new_cnode(prim.add, graph.add_parameter(), amount))
        return graph

    g = FuncGraph()
    x = g.add_parameter()
    arms = [g.new_cnode(prim.partial, plus(amount), x) for amount in (1, -1)]
    g.set_output(g.new_cnode(g.new_cnode(prim.switch, g.new_cnode(prim.greater, x, 1), *arms)))
    assert [anfjit.jit(g, pipeline)(x) for x in (5, 0)] == [6, -1]
    edited = plus(1)
    manage(edited).replace(edited.output, edited.new_cnode(prim.subtract, edited.parameters[0], 1))
    assert anfjit.jit(edited, pipeline)(np.ones(2)).tolist() == [0, 0]


@BACKENDS
def test_compiled_code_refuses_arguments_of_other_types(pipeline):
    output = anfjit.jit(lambda x: x[2], pipeline).compile(np.ones(3)).results["output"]
    assert output(np.arange(3.0)) == 2
    for wrong in ((np.ones(2),), (np.ones(3, int),), ("text",), ()):
        with pytest.raises(TypeError):
            output(*wrong)


def test_jitted_functions_pickle():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(anfjit.jit(helper, strict=True)))(1) == 2


def test_the_environment_chooses_the_pipeline_or_turns_jit_off(monkeypatch):
    monkeypatch.setenv("ANFJIT_PIPELINE", "vm")
    assert anfjit.jit(helper).compile(1).backend == "vm"
    monkeypatch.setenv("ANFJIT_DISABLE", "1")
    with warnings.catch_warnings(action="error"):
        assert anfjit.jit(lambda: Fraction(1, 2), strict=True)() == 0.5


def test_a_long_function_compiles(tmp_path):
    lines = [f"x = x * 0.5 + {i} if x < {i} else x - y[{i % 3}]" for i in range(400)]
    path, namespace = tmp_path / "long.py", {}
    path.write_text("def f(x, y):\n" + textwrap.indent("\n".join([*lines, "return x"]), "    "))
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    assert_matches(namespace["f"], lambda: (np.float64(1), np.arange(3.0)))


def test_jit_takes_static_and_class_methods_even_implicit_ones():
    class Grid:
        @anfjit.jit
        @staticmethod
        def half(x):
            return x / 2

        @anfjit.jit
        def __class_getitem__(cls, n):
            return n + 1

    assert (Grid().half(3), Grid[3]) == (1.5, 4)


def test_inspect_tells_what_kind_of_function_was_jitted():
    async def wait():
        pass

    assert inspect.iscoroutinefunction(anfjit.jit(wait))
    assert inspect.isgeneratorfunction(anfjit.jit(lambda: (yield)))
    assert not inspect.isgeneratorfunction(anfjit.jit(lambda: 1))


def test_jit_above_a_cache_says_where_it_belongs():
    with pytest.raises(TypeError, match="below the cache"):
        anfjit.jit(functools.cache(lambda n: 2 * n))


LONG_TEXT = "lorem ipsum " * 10


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_long_string_becomes_a_constant_where_strict_needs_one(pipeline, monkeypatch):
    def heading(text):
        return text.title(), LONG_TEXT.rsplit(" ", 1)

    jitted = anfjit.jit(heading, pipeline, strict=True)
    for text in (LONG_TEXT, "dolor " * 20):
        assert [jitted(text) for _ in range(4)] == [heading(text)] * 4
        monkeypatch.setitem(globals(), "LONG_TEXT", "sit amet " * 20)


def test_python_runs_a_function_on_which_the_compiler_fails(monkeypatch):
    monkeypatch.setenv("ANFJIT_VERIFY", "0")
    monkeypatch.setattr("anfjit.passes.analysis.effects.order_effects", None)
    with pytest.warns(anfjit.FallbackWarning, match="auto_monad(?s:.*)bug in anfjit"):
        assert anfjit.jit(lambda x: x + 1, "vm")(1) == 2


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_bool_is_no_axis_of_a_sum():
    with pytest.raises(TypeError):
        anfjit.jit(lambda x: x.sum(True))(np.ones((2, 3)))


def test_a_raised_exception_does_not_keep_the_arguments_alive():
    jitted, array = anfjit.jit(lambda a, key: {"1": a}[key], strict=True), np.ones(3)
    with contextlib.suppress(KeyError):
        jitted(np.ones(3), "2")
    gc.disable()
    with contextlib.suppress(KeyError):
        jitted(array, "2")
    watched, array = weakref.ref(array), None
    is_freed = watched() is None
    gc.enable()
    assert is_freed
