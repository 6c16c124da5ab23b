"""A function that cannot be compiled whole runs in CPython, with its loops compiled."""

import contextlib
import functools
import gc
import sys
import traceback
import types
import warnings
import weakref
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg

import anfjit
from anfjit.ir import prim
from anfjit.pipeline import Pipeline
from anfjit.pipeline.dispatch.arbiter import Arbiter
from support.boundary import BACKENDS, compiled_parts, without_arbiter
from support.cases import load
from support.compare import assert_matches, assert_same_outcome

pytestmark = [
    pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning"),
    pytest.mark.usefixtures(without_arbiter.__name__),
]
CASES = load("boundary")
config = types.ModuleType("config")


@BACKENDS
@pytest.mark.parametrize("name", CASES)
def test_case_matches_cpython_cold_and_warm(name, pipeline):
    function, make_args = CASES[name]
    jitted = anfjit.jit(function, pipeline)
    for _ in range(3):
        assert_same_outcome(function, jitted, make_args, exact=False)


def quadratic_form(make, x):
    matrix, total = make(x), 0
    for i in range(len(x)):
        for j in range(len(x)):
            total += matrix[i][j] * x[i] * x[j]
    return total


@BACKENDS
def test_a_loop_after_a_library_call_is_compiled_for_each_type_that_it_gives(pipeline):
    makers = [
        scipy.linalg.hankel,
        eval("lambda x: [[__import__('fractions').Fraction(1, 3)] * 3] * 3"),
        eval("lambda x: __import__('numpy').eye(3, dtype='i4')"),
    ]
    jitted = anfjit.jit(quadratic_form, pipeline)
    for make in makers:
        assert_same_outcome(quadratic_form, jitted, lambda: (make, np.arange(3)))
    outer = compiled_parts(jitted)["for i in range(len(x)):"]
    assert [any(dtype in signature for signature in outer) for dtype in ("i64[3,3", "i32[3,3")] == [
        True,
        True,
    ]


def report_now_and_then(n, log):
    x, seen = 0.0, None
    for i in range(2, n, 3):
        x = 0.5 * x + i
        if i % 4 == 0:
            x += 1
            seen = Fraction(i, 8)
            log.append(x)
            if i > 20:
                break
            if i == 8:
                continue
        x -= 0.25
    while x > 1:
        x /= 2
        if 2 < x < 4:
            log.append(Fraction(x))
    return x, i, seen


@BACKENDS
@pytest.mark.parametrize("n", [0, 3, 9, 21, 60])
def test_a_loop_is_left_for_a_rare_call_and_entered_again(n, pipeline):
    jitted = assert_matches(report_now_and_then, lambda: (n, []), pipeline, strict=False)
    assert "for i in range(2, n, 3):" in compiled_parts(jitted)


def sum_until_it_fails(x, places):
    total, last = Fraction(0).numerator, None
    try:
        for place in places:
            total, last = total + x[place], place
    except IndexError as error:
        return total, last, type(error)
    finally:
        x[0] = total
    with contextlib.suppress(ZeroDivisionError):
        for place in places:
            total += 6 // (place - 1)
    return total


@BACKENDS
@pytest.mark.parametrize("places", [[0, 2, 9, 1], [0, 2, 1, 2]])
def test_a_handler_sees_the_variables_as_a_compiled_loop_left_them(places, pipeline):
    jitted = assert_matches(
        sum_until_it_fails, lambda: (np.arange(1, 4), places), pipeline, strict=False
    )
    assert "for place in places:" in compiled_parts(jitted)


def last_positive(x):
    Fraction(1)
    for value in x:
        if value > 0:
            found = value
        elif value < -5:
            found += 1
    return found


@BACKENDS
@pytest.mark.parametrize("x", [[1.0, -7.0], [-1.0], [-7.0], []])
def test_a_variable_with_no_value_has_none_in_a_region_or_after_it(x, pipeline):
    assert compiled_parts(
        assert_matches(last_positive, lambda: (np.array(x),), pipeline, strict=False)
    )


def with_nested_functions(n):
    scale, calls = Fraction(3).numerator, 0

    def scaled(k):
        nonlocal calls
        calls += 1
        return scale * k

    total = watched = 0
    for k in range(n):
        total += scaled(k)
    peekers = [lambda: watched]
    for k in range(n):
        watched = k + peekers[0]()
    return total, calls, watched


@BACKENDS
def test_a_nested_function_is_compiled_once_and_never_sees_a_stale_variable(pipeline):
    jitted = anfjit.jit(with_nested_functions, pipeline)
    assert [jitted(n) for n in range(5)] == list(map(with_nested_functions, range(5)))
    assert len(compiled_parts(jitted)["for k in range(n):"]) == 1


class Base:
    def gain(self):
        return 2


class Rod(Base):
    def __init__(self):
        self.__heat = np.arange(5.0)

    def relax(self):
        for i in range(1, 5):
            self.__heat[i] += self.__heat[i - 1]

    def run(self, rounds):
        for _ in range(rounds):
            self.relax()
            self.__heat *= float(Fraction(1, super().gain()))
        return self.__heat


@BACKENDS
def test_a_helper_method_is_compiled_and_private_names_and_super_work(pipeline):
    jitted = assert_matches(Rod.run, lambda: (Rod(), 3), pipeline, strict=False)
    assert list(compiled_parts(jitted)) == ["def relax(self):"]


@BACKENDS
def test_an_attribute_of_a_module_counts_up(pipeline):
    def count(n):
        for _ in range(n):
            config.step += 1

    config.step = 0
    anfjit.jit(count, pipeline)(10)
    assert config.step == 10


def stop_and_look(n):
    total = 0
    for i in range(n):
        total += i
    breakpoint()
    raise LookupError(Fraction(n))


@BACKENDS
def test_a_debugger_and_a_traceback_find_the_real_frame(pipeline, monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.append(dict(sys._getframe(1).f_locals)))
    jitted = anfjit.jit(stop_and_look, pipeline)
    with pytest.raises(LookupError) as caught:
        jitted(4)
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.name, last.line) == ("stop_and_look", "raise LookupError(Fraction(n))")
    assert seen == [{"n": 4, "total": 6, "i": 3}] and compiled_parts(jitted)


@BACKENDS
def test_a_generator_has_its_inner_loop_compiled(pipeline):
    def partial_sums(n):
        for i in range(n):
            total = 0
            for k in range(i):
                total += k
            yield total

    jitted = anfjit.jit(partial_sums, pipeline)
    assert list(jitted(5)) == [0, 0, 1, 3, 6]
    assert list(compiled_parts(jitted)) == ["for k in range(i):"]


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@BACKENDS
@pytest.mark.filterwarnings("error")
def test_a_cached_function_keeps_pythons_cache(pipeline):
    fibonacci.cache_clear()
    assert anfjit.jit(lambda n: fibonacci(n) + 1, pipeline)(100) == 354224848179261915076
    assert fibonacci.cache_info().currsize == 101


@anfjit.jit
def halves(n):
    return Fraction(0) if n == 0 else halves(n - 1) + Fraction(1, 2)


def test_a_recursion_in_python_goes_as_deep_as_without_jit():
    depth = sys.getrecursionlimit() - len(traceback.extract_stack()) - 150
    assert [halves(depth) for _ in range(3)] == [Fraction(depth, 2)] * 3


@BACKENDS
def test_cells_stay_compiled_around_a_call_of_python(pipeline):
    net = anfjit.nn.Dense(3, 2)

    def predict(x):
        return net(scipy.linalg.hankel(x).astype(np.float32))

    assert_matches(predict, lambda: (np.arange(3.0),), pipeline, strict=False)
    assert net._compiled()._executor.phases


@BACKENDS
def test_an_edit_of_the_graph_holds_around_a_call_of_python(pipeline):
    def subtract_instead(resource):
        for node in resource.manager.find(prim.add):
            resource.manager.replace(node, node.graph.new_cnode(prim.subtract, *node.operands))

    def f(x):
        Fraction(1, 3)
        return x[0] + x[1]

    edited = Pipeline.load(pipeline).insert(subtract_instead, before="abstract_specialize")
    f = anfjit.jit(f, pipeline=edited)
    with np.errstate(all="raise"):
        assert {f([5.0, 2.0]) for _ in range(8)} == {3.0}


def test_floating_point_errors_that_were_asked_for_are_raised_in_warm_calls_too():
    jitted, x = anfjit.jit(lambda x: x * 10), np.array([1e308])
    assert [jitted(x)[0] for _ in range(3)] == [np.inf] * 3
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        jitted(x)
    with np.errstate(over="ignore"):
        assert jitted(x)[0] == np.inf


def test_a_call_that_is_left_to_python_does_not_look_into_its_arguments(monkeypatch):
    jitted, items = anfjit.jit(lambda items: Fraction(items[0])), [1, 2]
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert jitted(items) == 1
        monkeypatch.setattr("anfjit._arguments.abstract_of", None)
        assert jitted(items) == 1
    assert len(caught) == 1


def test_python_gets_the_calls_while_it_is_faster_and_the_arguments_are_no_larger(monkeypatch):
    monkeypatch.undo()
    clock, counter, ran = [0], types.SimpleNamespace(value=0), []
    monkeypatch.setattr("anfjit.pipeline.dispatch.arbiter.now", lambda: clock[0])
    monkeypatch.setattr("anfjit.pipeline.dispatch.arbiter.crossing", counter)

    def side(name, fixed, per_item):
        def run(count):
            ran.append(name)
            clock[0] += fixed + per_item * count
            counter.value += fixed

        return run

    arbiter = Arbiter(side("compiled", 10**6, 1), side("python", 0, 10**4))
    for count in (10, 10, 10, 10**8, 10**8):
        arbiter.call(count)
    assert ran == ["compiled", "python", "python", "compiled", "compiled"]


def closed_early(log):
    def items():
        try:
            yield 1
        except GeneratorExit:
            log.append(0)
            raise

    for item in items():
        return item


def runs_dry(log):
    source = iter(log)
    try:
        return sum(next(source) for _ in range(3))
    except RuntimeError:
        return -1


def ends_a_map(log):
    return list(map(lambda row: next(iter(row)), [log, log[1:], log]))


@BACKENDS
@pytest.mark.parametrize("f", [closed_early, runs_dry, ends_a_map])
def test_a_generator_ends_as_in_cpython(f, pipeline):
    assert_matches(f, lambda: ([5],), pipeline, strict=False)


def test_a_refusal_keeps_no_variable_of_its_callers_alive():
    def caller():
        local = np.ones(1)
        halves(3)
        return weakref.ref(local)

    halves = anfjit.jit(lambda n: [Fraction(i, 2) for i in range(n)], cache=False)
    reference = caller()
    gc.collect()
    assert reference() is None


def peeks_after_a_loop(n):
    total = 0
    for i in range(n):
        total += i
    return peek("TOTAL".lower())


def peek(name):
    return sys._getframe(1).f_locals[name]


@BACKENDS
def test_what_looks_into_the_frame_finds_no_stale_variable(pipeline):
    jitted = anfjit.jit(peeks_after_a_loop, pipeline)
    assert [jitted(5000) for _ in range(4)] == [peeks_after_a_loop(5000)] * 4


def calls_a_hook(holders, n):
    for i in range(n):
        last = 2 * i
    return next(iter(holders)).hook("LAST".lower())


@pytest.mark.parametrize("hide", [lambda: None, gc.freeze], ids=["seen", "frozen"])
def test_a_hook_in_an_attribute_finds_the_frames_variables(hide):
    jitted, holders = anfjit.jit(calls_a_hook), [types.SimpleNamespace(hook=peek)]
    hide()
    try:
        assert [jitted(holders, 5000) for _ in range(3)] == [9998] * 3
    finally:
        gc.unfreeze()


def peek_at_all(names):
    found = []
    for name in names:
        found.append(sys._getframe(1).f_locals.get(name))
    return found


def peek_in_a_generator(names):
    frame = sys._getframe(1)
    return list(frame.f_locals.get(name) for name in names)


def peek_above(name):
    return sys._getframe(2).f_locals.get(name)


config.look_up = peek_above


def peek_through_a_module(names):
    return config.look_up(names[0])


def peek_through_a_default(names, reader=peek_above):
    return reader(names[0])


def name_the_caller(names):
    frame = sys._getframe()
    for _ in names:
        frame = frame.f_back
    return frame.f_code.co_name


@BACKENDS
@pytest.mark.parametrize(
    "reader",
    [
        peek_at_all,
        peek_in_a_generator,
        peek_through_a_module,
        peek_through_a_default,
        name_the_caller,
    ],
)
def test_a_helper_finds_its_callers_frame_just_above_its_own(reader, pipeline):
    def peeks(n):
        total = Fraction(0)
        for i in range(n):
            last = 2 * i
        return reader(["last"]), total

    jitted = anfjit.jit(peeks, pipeline)
    assert [jitted(5000) for _ in range(4)] == [peeks(5000)] * 4
