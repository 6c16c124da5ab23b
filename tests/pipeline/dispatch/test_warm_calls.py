"""Warm calls run no Python, and still notice whatever would make them differ."""

import gc
import sys
import types
import warnings
import weakref

import numpy as np
import pytest

import anfjit
from anfjit.pipeline import Pipeline
from support.compare import assert_same_outcome

GAIN = 2.0
TABLE = np.arange(3.0)
settings = types.ModuleType("settings")
settings.offset = 1


def python_frames(call, *args, **kwargs):
    """The Python functions that run in a call, once it is warm."""
    for _ in range(3):
        call(*args, **kwargs)
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call(*args, **kwargs)
    finally:
        sys.setprofile(None)
    return names


def check_warm(plain, jitted, *args):
    for _ in range(3):
        assert_same_outcome(plain, jitted, lambda: args)


def helper(x, power=2, *, sign=1):
    return sign * x**power


def first(x, scale=2.0, *, shift=0):
    return x[0] * scale + shift


def test_each_form_of_call_and_each_type_gets_a_table():
    jitted, x = anfjit.jit(first, strict=True), np.arange(1.0, 5.0)
    calls = [
        ((x,), {}),
        ((x, 3.0), {}),
        ((x,), {"shift": 4}),
        ((x,), {"shift": 4, "scale": 3.0}),
        ((), {"scale": 5.0, "shift": 7, "x": x}),
        (((1.5, None),), {}),
    ]
    for args, kwargs in calls:
        assert python_frames(jitted, *args, **kwargs) == []
    for args, kwargs in calls:
        assert jitted(*args, **kwargs) == first(*args, **kwargs)
    for args, kwargs in [((), {}), ((x,), {"shaft": 4}), ((x, 1.0, 1), {})]:
        with pytest.raises(TypeError):
            jitted(*args, **kwargs)


def test_a_table_takes_no_array_that_differs_in_what_was_compiled_in():
    def add(a, b):
        return a + b

    jitted, grid = anfjit.jit(add), np.arange(36.0).reshape(6, 6)
    for size in (2, 3):
        assert python_frames(jitted, grid[:size, :size].copy(), grid[0, :size]) == []
    count = len(jitted._executor.phases)
    check_warm(add, jitted, grid, grid[0])
    assert len(jitted._executor.phases) == count
    check_warm(add, jitted, grid.T, grid[0])
    check_warm(add, jitted, grid, grid[0, :1])
    check_warm(add, jitted, grid, grid[0, :5])
    check_warm(add, jitted, grid.view(np.int64), grid[0])
    with warnings.catch_warnings(action="ignore"):
        check_warm(add, jitted, grid.astype(">f8"), grid[0])
        assert type(jitted(grid.view(np.matrix), grid[0])) is np.matrix


def test_warm_calls_notice_globals_cells_modules_and_builtins(monkeypatch):
    bias = 1

    def model(i):
        return abs(GAIN * TABLE[i]) + bias + settings.offset

    jitted = anfjit.jit(model, strict=True)
    assert python_frames(jitted, 1) == []
    for name, value in [("GAIN", 3.0), ("GAIN", -4.0), ("TABLE", TABLE + 1), ("abs", float)]:
        monkeypatch.setitem(globals(), name, value)
        check_warm(model, jitted, 1)
    bias = 5
    check_warm(model, jitted, 1)
    monkeypatch.setattr(settings, "offset", 7)
    check_warm(model, jitted, 1)
    assert python_frames(jitted, 1) == []
    monkeypatch.delitem(globals(), "TABLE")
    with pytest.raises(anfjit.CompileError, match="TABLE"):
        jitted(1)


def test_warm_calls_notice_code_and_defaults_that_change_in_place(monkeypatch):
    def outer(x, *, extra=1):
        return helper(x) + extra

    def other(x, power=2, *, sign=1):
        return sign * x * power + 1

    jitted = anfjit.jit(outer, strict=True)
    assert python_frames(jitted, 5) == []
    for change in (
        lambda: monkeypatch.setattr(helper, "__defaults__", (3,)),
        lambda: monkeypatch.setitem(helper.__kwdefaults__, "sign", -1),
        lambda: monkeypatch.setattr(helper, "__code__", other.__code__),
        lambda: setattr(outer, "__kwdefaults__", {"extra": 9}),
    ):
        change()
        check_warm(outer, jitted, 5)


def test_warm_methods_notice_fields_and_members():
    class Spring:
        def __init__(self):
            self.stiffness = 2

        def force(self, x):
            return self.stiffness * x

        @anfjit.jit(strict=True)
        def energy(self, x):
            return self.force(x) * x

    spring = Spring()
    assert "_run" not in python_frames(spring.energy, 3)
    spring.stiffness = 0.5
    assert [spring.energy(3) for _ in range(3)] == [4.5] * 3
    Spring.force = lambda self, x: x
    assert spring.energy(3) == 9


def test_static_values_each_have_their_table():
    jitted = anfjit.jit(lambda x, k: x / k, strict=True, static="k")
    for k in (0.0, -0.0, 1000, 2000):
        assert python_frames(jitted, np.float64(1), k) == []
    found = [jitted(np.float64(1), k) for k in (0.0, -0.0, int("1000"), 2000)]
    assert found == [np.inf, -np.inf, 1e-3, 5e-4]


@pytest.mark.parametrize("backend", ["vm", "native"])
def test_an_overflow_is_redone_in_a_pipeline_with_an_action_of_the_users(backend):
    def count_and_raise(calls, n):
        calls[0] += 1
        return n**4

    pipeline = Pipeline.load(backend).insert(lambda resource: None, after="optimize")
    calls = np.zeros(1)
    with pytest.warns(anfjit.FallbackWarning, match="redone in Python"):
        assert anfjit.jit(count_and_raise, pipeline)(calls, 10**6) == 10**24
    assert calls[0] == 1


def test_a_warm_call_that_overflows_is_redone_in_python():
    jitted = anfjit.jit(lambda a, b: a * b)
    assert python_frames(jitted, 2, b=3) == []
    with pytest.warns(anfjit.FallbackWarning, match="redone") as caught:
        assert jitted(2**40, b=2**40) == 2**80
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="ignore"):
        assert jitted(2**70, b=2) == 2**71


def test_gradients_get_tables_too():
    slope = anfjit.grad(helper)
    assert python_frames(slope, 3.0) == python_frames(slope, 3.0, sign=-1) == []
    assert (slope(4.0), slope(4.0, sign=-2)) == (8.0, -16.0)


def test_tables_keep_neither_arguments_nor_their_function_alive():
    jitted, x = anfjit.jit(first), np.ones(2)
    before = sys.getrefcount(x)
    assert python_frames(jitted, x) == []
    assert sys.getrefcount(x) == before
    gone = weakref.ref(jitted)
    del jitted
    gc.collect()
    assert gone() is None


def test_each_call_gathers_its_own_keywords():
    jitted = anfjit.jit(lambda x, **rest: rest)
    assert [jitted(0, k=i) for i in range(5)] == [{"k": i} for i in range(5)]
