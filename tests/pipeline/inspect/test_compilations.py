"""No compilation comes as a surprise."""

import io
import pickle
import sys
import threading
import warnings

import numpy as np
import pytest

import anfjit
from anfjit import nn, optim
from anfjit.pipeline import Pipeline
from anfjit.pipeline.inspect import compilations
from support.compare import assert_same_outcome

both = pytest.mark.parametrize("pipeline", ["vm", "native"])
SCALE = 2.0


def scaled(x, y):
    return SCALE * x + y


def reasons(f):
    return [own.reason for own in f.compilations]


@both
def test_each_compilation_is_listed_with_its_reason(pipeline, monkeypatch):
    f = anfjit.jit(scaled, pipeline, strict=True)
    for x in (np.ones(3), np.ones(3), np.ones(4), np.ones(5)):
        f(x, 1)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    f(np.ones(6), 1)
    f(np.ones(6), 1.5)
    assert reasons(f) == [
        "the first call",
        "argument 1 is f64[n0], and was f64[3]",
        "`SCALE` has changed",
        "argument 1 is f64[6], and was f64[n0]; argument 2 is float, and was int",
    ]
    first = f.compilations[0]
    assert (first.function, first.signature, first.from_cache) == ("scaled", "f64[3], int", False)
    assert first.seconds > 0


def test_code_from_the_disk_cache_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ANFJIT_CACHE_DIR", str(tmp_path))
    first, second = anfjit.jit(scaled), anfjit.jit(scaled)
    first(1.0, 2)
    assert not capsys.readouterr().err
    monkeypatch.setenv("ANFJIT_LOG", "1")
    second(1.0, 2)
    assert [f.compilations[0].from_cache for f in (first, second)] == [False, True]
    assert capsys.readouterr().err == f"anfjit: {second.compilations[0]}\n"
    assert str(second.compilations[0]).startswith("scaled(float, int) loaded from the disk cache")


def test_the_parts_of_a_split_function_are_listed_with_it():
    def partly(n):
        total = 0.0
        pickle.dumps(n)
        for i in range(n):
            total += i
        return total

    f = anfjit.jit(partly)
    with warnings.catch_warnings(action="ignore"):
        assert f(100_000) == partly(100_000)
    assert len(f.compilations) >= 2


@both
@pytest.mark.parametrize("dynamic", [{"x": 0, "y": -2}, {0: [0], 1: True}, True])
def test_dynamic_axes_are_run_time_values_from_the_first_call(pipeline, dynamic):
    f = anfjit.jit(scaled, pipeline, strict=True, dynamic=dynamic)
    for rows, others in [(4, 4), (7, 7), (0, 0), (2, 3)]:
        assert_same_outcome(scaled, f, lambda: (np.ones((rows, 3)), np.ones((others, 3))))
    assert len(f.compilations) == 1
    assert_same_outcome(scaled, f, lambda: (np.ones((1, 3)), np.ones((5, 3))))


def test_dynamic_reaches_gradients_cells_and_copies():
    slope = anfjit.grad(anfjit.jit(lambda x: (x * x).sum(), "vm", dynamic={"x": 0}))
    cell = anfjit.jit(nn.Dense(3, 2), "vm", dynamic={"x": 0})
    twin = pickle.loads(pickle.dumps(cell))
    for rows in (4, 5):
        x = np.ones((rows, 3), "f")
        assert (slope(x) == 2).all() and (cell(x) == twin(x)).all()
    assert [len(f.compilations) for f in (slope, cell, twin)] == [1, 1, 1]


def test_a_function_that_needs_its_sizes_gets_them_in_spite_of_dynamic():
    def rank(x):
        return np.zeros((1,) * len(x)).ndim

    f = anfjit.jit(rank, "vm", strict=True, dynamic=True)
    assert_same_outcome(rank, f, lambda: (np.ones((3, 2)),))


@pytest.mark.parametrize(
    ("dynamic", "error", "message"),
    [
        ({"x": "0"}, TypeError, "the axes in `dynamic` are integers, not '0'"),
        ({"z": 0}, ValueError, "`dynamic` names 'z'"),
        ({"x": 2}, ValueError, "axis 2 of `x`"),
        (["x"], TypeError, "maps parameters to axes"),
        ({"x": 0.5}, TypeError, "integer"),
    ],
)
def test_a_wrong_dynamic_is_named(dynamic, error, message):
    with pytest.raises(error, match=message):
        anfjit.jit(scaled, "vm", dynamic=dynamic)(np.ones(3), 1)
    with pytest.raises(error, match=message.partition(" of ")[0]):
        anfjit.jit(anfjit.grad(scaled), "vm", dynamic=dynamic)(np.ones(3), 1)


@both
def test_a_new_learning_rate_compiles_nothing(pipeline):
    weight = anfjit.Parameter(np.zeros(2))
    optimizer = anfjit.jit(optim.SGD([weight], 1.0), pipeline, strict=True)
    for rate in (1.0, 1.0, 1.0, 0.25, 0.5):
        optimizer.lr = rate
        optimizer.step((np.ones(2),))
    assert weight.value.tolist() == [-3.75] * 2 and len(optimizer.compilations) == 1
    optimizer.lr = optim.StepDecay(8.0, 5, 0.5)
    optimizer.step((np.ones(2),))
    assert weight.value.tolist() == [-7.75] * 2
    assert reasons(optimizer)[1] == "the type of `SGD.lr` has changed"


@both
def test_a_schedule_of_momentum_or_betas_compiles_nothing(pipeline):
    def trained(make, name, values, pipeline):
        weight = anfjit.Parameter(np.zeros(2))
        optimizer = anfjit.jit(make([weight]), pipeline, strict=True)
        for value in values:
            setattr(optimizer, name, value)
            (optimizer.step if pipeline else optimizer.construct)((np.array([1.0, -3.0]),))
        return weight.value, len(optimizer.compilations)

    for schedule in (
        (lambda weights: optim.SGD(weights, 0.1, 0.9), "momentum", [0.9, 0.9, 0.9, 0.5, 0.0]),
        (optim.Adam, "betas", [(0.9, 0.999)] * 3 + [(0.8, 0.9), (0.0, 0.5)]),
    ):
        found, count = trained(*schedule, pipeline)
        np.testing.assert_allclose(found, trained(*schedule, None)[0], rtol=1e-14)
        assert count == 1


def test_a_rate_that_numpy_computes_costs_one_compilation():
    weight = anfjit.Parameter(np.zeros(2))
    optimizer = anfjit.jit(optim.SGD([weight], 1.0), "vm", strict=True)
    for optimizer.lr in (1.0, *np.linspace(0.75, 0.25, 3)):
        optimizer.step((np.ones(2),))
    assert weight.value.tolist() == [-2.5] * 2
    assert reasons(optimizer)[1:] == ["the type of `SGD.lr` has changed"]


def test_a_mode_that_has_its_code_is_not_blamed_for_another_change():
    class Scaling(anfjit.Cell):
        def construct(self, x):
            return x * self.scale if self.training else x

    cell = anfjit.jit(Scaling(), "vm", strict=True)
    cell.scale = 2
    assert (cell.train()(1), cell.eval()(1)) == (2, 1)
    cell.scale = 3
    assert cell.train()(1) == 3
    assert reasons(cell)[1:] == ["`Scaling.training` has changed", "`Scaling.scale` has changed"]


def test_a_cell_may_have_an_attribute_called_compilations():
    class Counting(anfjit.Cell):
        def __init__(self):
            self.compilations = 3

        def construct(self, x):
            return x * self.compilations

    assert anfjit.jit(Counting(), "vm", strict=True)(2) == 6


class Terminal(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.has_line = lambda: is_terminal, threading.Event()

    def write(self, text):
        if "compiling" in text:
            self.has_line.set()
        return super().write(text)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compilation_shows_its_progress_only_on_a_terminal(monkeypatch, is_terminal):
    monkeypatch.setattr(compilations, "_PATIENCE", 0)
    monkeypatch.setattr(sys, "stderr", screen := Terminal(is_terminal))
    monkeypatch.setenv("TERM", "xterm")

    def slow(resource):
        screen.has_line.wait(20 if is_terminal else 0.3)

    pipeline = Pipeline.load("vm").insert(slow, before="parse")
    assert anfjit.jit(scaled, pipeline)(1.0, 1) == 3.0
    assert ("anfjit: compiling scaled: slow (1 of" in screen.getvalue()) == is_terminal
