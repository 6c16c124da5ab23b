"""Calls into Python under a derivative: results come back in, and nothing goes stale."""

import functools
import itertools
import statistics
import struct

import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.sparse
import scipy.special
import scipy.stats

import anfjit
from anfjit import CompileError

pytestmark = pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
both = pytest.mark.parametrize("pipeline", ["vm", "native"])
X = np.array([0.3, 0.2, 0.9])
COUNTS = np.array([1.0, 4.0, 2.0])
SPARSE = scipy.sparse.coo_matrix(np.triu(np.ones((3, 3))))
CURVE = scipy.interpolate.CubicSpline([0, 1, 2, 5], [1, 3, 2, 7])


def grad(f, pipeline):
    return anfjit.jit(anfjit.grad(f), pipeline=pipeline)


def differences(f, x, *rest):
    steps = np.eye(len(x)) * 1e-6
    return np.array([(f(x + h, *rest) - f(x - h, *rest)) / 2e-6 for h in steps]).T


def likelihood(rate):
    return np.sum(COUNTS * np.log(rate) - rate - np.log(scipy.special.factorial2([1, 4, 2])))


def noisy_path(params):
    rng = np.random.Generator(np.random.SFC64(0))
    x = 1.0
    for _ in range(20):
        x += params[0] * x * 0.05 + params[1] * rng.normal() * 0.2
    return x


def opaque_globals(x):
    return np.sum((SPARSE @ COUNTS) * x**2 + CURVE(COUNTS) * x)


def written_result(x):
    sums = scipy.linalg.hilbert(3)[0]
    sums += x
    sine, _ = scipy.stats.norm.interval(0.5)
    return np.sum(sums**2) * sine


def written_operands(x):
    row, square = np.ones(3), np.array([[4.0, 1.0], [1.0, 3.0]]).T
    total = np.sum(x * row) + np.sum(square * x[1])
    scipy.special.softplus(COUNTS, out=row)
    scipy.linalg.qr(square, overwrite_a=True)
    return total + np.sum(x * row) + square[0, 0] * x[2]


@both
@pytest.mark.parametrize(
    "f", [likelihood, noisy_path, opaque_globals, written_result, written_operands]
)
def test_a_result_from_python_is_a_constant(f, pipeline):
    gradient = grad(f, pipeline)
    for x in (X, X * 2):
        np.testing.assert_allclose(gradient(x), differences(f, x), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("f", [likelihood, noisy_path, opaque_globals])
def test_other_derivatives_take_it_for_a_constant(f):
    def derivative(maker, *args):
        return anfjit.jit(maker(f), pipeline="vm")(*args)

    expected = differences(f, X)
    value, gradient = derivative(anfjit.value_and_grad, X)
    np.testing.assert_allclose([value, *gradient], [f(X), *expected], rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(derivative(anfjit.jacobian, X), expected, rtol=1e-5, atol=1e-8)
    second = differences(grad(f, "vm"), X)
    np.testing.assert_allclose(derivative(anfjit.hessian, X), second, rtol=1e-4, atol=1e-7)


class Source:
    """Only Python can run it."""

    def __init__(self, *values):
        self.values, self.buffer = list(values), np.zeros(3)

    def __getattr__(self, name):
        raise AttributeError(name)

    def take(self):
        return self.values.pop(0)

    def refill(self):
        self.buffer += 1
        return self.buffer

    def double(self, array):
        array *= 2


@both
def test_a_new_type_repeats_no_effect(pipeline, capsys):
    def f(x, source, visits):
        total = 0.0
        for _ in range(2):
            visits[0] += 1
            print("step")
            source.double(visits)
            total += np.sum(x * source.take()) * visits[0]
        return total

    gradient = grad(f, pipeline)
    for values in [(2.0, 3.0), (2, COUNTS), (np.float32(0.5), 3.0)]:
        source, visits = Source(*values, "left"), np.zeros(1)
        found = gradient(X, source, visits)
        np.testing.assert_allclose(found, np.ones(3) * 2 * values[0] + 6 * values[1])
        assert (source.values, visits[0], capsys.readouterr().out) == (["left"], 6, "step\n" * 2)


@both
def test_a_buffer_that_python_reuses_counts_as_it_was(pipeline):
    def f(x, source):
        first = source.refill()
        total = np.sum(x * first)
        for _ in range(2):
            total += np.sum(x * source.refill())
        return total + np.sum(x * first) * source.take()

    np.testing.assert_allclose(grad(f, pipeline)(X, Source(10.0)), [1 + 2 + 3 + 30] * 3)


@both
def test_weights_may_lie_in_a_dict(pipeline):
    def f(weights, curve):
        np.random.seed(1)
        return np.sum(weights["w"] * curve(COUNTS)) * np.random.rand()

    found = grad(f, pipeline)({"w": X}, CURVE)["w"]
    np.testing.assert_allclose(found, CURVE(COUNTS) * np.random.RandomState(1).rand())


class Settings:
    dt = 1.0


def halve_the_step():
    Settings.dt /= 2


def class_attribute(x, a):
    total = 0.0
    for _ in range(3):
        total += Settings.dt * x
        halve_the_step()
    return total


def shape(x, a):
    held = [b := a * 2]
    b.shape = (-1, 1)
    return np.sum(held[0] - a) * x


def resize(x, a):
    a.resize((5,), refcheck=False)
    return a.sum() * x


def overflow(x, a):
    try:
        with np.errstate(over="raise"):
            return np.sum(a * 1e308 * 10) * x
    except FloatingPointError:
        return x


@both
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (class_attribute, "assigns `.*dt`"),
        (shape, "changes the shape"),
        (resize, "changes the shape"),
        (overflow, "floating-point errors"),
    ],
)
def test_a_change_that_compiled_code_cannot_follow_is_an_error(f, message, pipeline):
    before = np.geterr()
    with pytest.raises(CompileError, match=message):
        grad(f, pipeline)(1.0, np.ones(10**5))
    with pytest.raises(CompileError, match=message):
        a = np.ones(1000)
        anfjit.jit(f, pipeline=pipeline).compile(1.0, a).results["output"](1.0, a)
    assert np.geterr() == before


def overwrites_for_a_result(x):
    square = np.array([[4.0, 1.0], [1.0, 3.0]]).T
    total = np.sum(square * x)
    return total * scipy.linalg.qr(square, True)[1][0, 0]


def overwrites_for_nothing(x):
    row = np.array([3.0, 1.0, 2.0])
    total = np.sum(row * x)
    np.percentile(row, 30, None, None, True)
    return total + row[0] * x


@pytest.mark.parametrize("f", [overwrites_for_a_result, overwrites_for_nothing])
def test_an_operand_that_is_overwritten_unannounced_is_an_error(f):
    with pytest.raises(CompileError, match="overwrites an array"):
        grad(f, "vm")(1.0)


def test_a_jacobian_refuses_fresh_noise_for_each_row():
    with pytest.raises(CompileError, match="outside random generator"):
        anfjit.jacobian(lambda x: x * np.random.randn())(X)


def test_the_call_that_needs_a_derivative_is_blamed():
    def f(x):
        y = scipy.special.spherical_jn(1, x)
        return np.sum(y * 2)

    with pytest.raises(CompileError, match="custom_vjp.*stop_gradient") as caught:
        grad(f, "vm")(X)
    assert caught.value.span.code == "scipy.special.spherical_jn(1, x)"


def test_a_hessian_refuses_a_call_whose_result_changes_from_row_to_row():
    draw = itertools.count(1.0).__next__
    with pytest.raises(CompileError, match="another result each time"):
        anfjit.hessian(lambda x: np.sum(x * x) * draw())(X)


def test_an_input_that_python_reads_under_another_name_is_an_error():
    buffer = np.zeros(1)
    total = functools.partial(np.sum, buffer).__call__

    def f(x):
        buffer[0] = x
        return 3.0 * total()

    with pytest.raises(CompileError, match="cannot differentiate"):
        grad(f, "vm")(0.25)


def test_what_python_writes_to_a_memmap_outlasts_a_restart(tmp_path):
    def f(x, table):
        table[1] += 1
        struct.pack_into("d", table, 0, 4.0)
        return x * statistics.fmean((1.0, 2.0)) * float(table[0])

    table = np.memmap(tmp_path / "table", float, "w+", shape=2)
    assert anfjit.grad(f)(1.0, table) == 6 and table.tolist() == [4, 1]
