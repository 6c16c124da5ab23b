"""Whole programs match CPython in the engines, but for a list of those that are refused."""

import functools
import os
import re
import sys

import numpy as np
import pytest

import anfjit
from anfjit.ir import prim
from anfjit.passes.library.nn.convolution import convolve
from support.cases import load, strict_cases
from support.compare import (
    assert_matches,
    assert_same_outcome,
)
from support.refusals import REFUSED, REFUSED_GRADIENTS
from support.sampling import EXHAUSTIVE, all_in_ci, is_drawn, third_in_ci

both = pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
CASES = strict_cases()
WORKLOADS = dict(list(load("speed").items())[-13:])
WEIGHT = np.ones(3, np.float32)


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def narrowed(make_args):
    def narrow(x):
        return x.astype(np.float32) if isinstance(x, np.ndarray) and x.dtype == np.float64 else x

    return lambda: tuple(map(narrow, make_args()))


def assert_matches_unless_listed(reference, candidate, make_args, reason):
    """A listed program that converts fails too, so that the list only shrinks."""
    if reason is None:
        assert_same_outcome(reference, candidate, make_args, exact=False)
    else:
        with pytest.raises(anfjit.CompileError, match=re.escape(reason)) as caught:
            candidate(*make_args())
        assert caught.value.span is not None


@pytest.mark.parametrize("name", WORKLOADS)
def test_array_workload_matches_cpython(name):
    function, make_args = WORKLOADS[name]
    assert_matches(function, functools.partial(make_args, 0.002), "onnxruntime", exact=False)


@pytest.mark.parametrize("name", ["softmax", "attention", "life", "option_prices", "eliminate"])
def test_array_workload_matches_cpython_in_openvino(name):
    function, make_args = WORKLOADS[name]
    small = narrowed(functools.partial(make_args, 0.0005))
    assert_matches(function, small, "openvino", exact=False)


@pytest.mark.parametrize("name", third_in_ci(CASES, 0.08))
def test_case_converts_and_matches_cpython(name):
    function, make_args = CASES[name]
    compiled = anfjit.jit(function, "onnxruntime")
    assert_matches_unless_listed(function, compiled, make_args, REFUSED["onnxruntime"].get(name))


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in CASES
        if name not in REFUSED["onnxruntime"] and name != "signed_zero"  # it may lose that sign
        if is_drawn(f"openvino {name}", 0.06)
    ],
)
def test_case_converts_and_matches_cpython_in_openvino(name):
    function, make_args = CASES[name]
    compiled, reason = anfjit.jit(function, "openvino"), REFUSED["openvino"].get(name)
    assert_matches_unless_listed(function, compiled, narrowed(make_args), reason)


@pytest.mark.parametrize("name", all_in_ci(load("gradients"), 0.12))
def test_gradient_case_converts_and_matches_vm(name):
    function, make_args = load("gradients")[name]
    on_vm, in_engine = (anfjit.jit(anfjit.grad(function), own) for own in ("vm", "onnxruntime"))
    assert_matches_unless_listed(on_vm, in_engine, make_args, REFUSED_GRADIENTS.get(name))


def test_the_lists_of_refusals_name_only_programs_that_exist():
    assert REFUSED["onnxruntime"].keys() | REFUSED["openvino"].keys() <= CASES.keys()
    assert REFUSED_GRADIENTS.keys() <= load("gradients").keys()


def recurrence(w, x, steps):
    for _ in range(steps):
        x = np.tanh(w @ x) if x[0] > 0 else x * x
    return x.sum()


def dense(w, x):
    return np.maximum(x @ w, 0).mean()


def test_gradient_of_a_loop_keeps_its_tape():
    on_vm, in_engine = (anfjit.jit(anfjit.grad(recurrence), own) for own in ("vm", "onnxruntime"))
    for steps in 0, 5:
        assert_same_outcome(on_vm, in_engine, lambda: (floats(3, 3), floats(3), steps), False)


@both
def test_gradient_of_a_layer(engine):
    on_vm, in_engine = (anfjit.jit(anfjit.grad(dense), own) for own in ("vm", engine))
    assert_same_outcome(on_vm, in_engine, lambda: (floats(3, 2), floats(5, 3)), False)


@both
def test_zero_cotangent_annihilates_what_is_not_finite_in_a_product(engine):
    a = np.array([[0, 1], [2, 0], [-1, 1], [np.nan, 0]], np.float32)
    b = np.array([[np.inf, np.nan, 0, np.inf], [3, 1, 2, np.inf]], np.float32)
    graph = anfjit.ir.FuncGraph()
    operands = graph.add_parameter(), graph.add_parameter()
    graph.set_output(graph.new_cnode(prim.scaled_matmul, *operands))
    assert_same_outcome(prim.scaled_matmul, anfjit.jit(graph, engine), lambda: (a, b))


def through_views(a, i):
    a.T[i, ::-2] *= 2
    a.reshape(-1)[1:3] = a[-1, :2]
    np.fill_diagonal(a, 7)
    return a[1:, i], a


def swaps(a, b, steps):
    for _ in range(steps):
        b[1:] = a[:-1] + 1
        a, b = b, a
    return a


def shifts(target, source):
    target += source
    return source.sum()


def reads_strides(target, source):
    target.reshape(-1)[0] = 9
    return source + 0


def stops_halfway(x, n):
    for i in range(n):
        x[i] = i
    return x


def moves(x, k):
    parts = x[1:], np.roll(x, k, 0), np.pad(x, ((1, 2), (0, 0))), x[::-1][[0, -1]]
    windows = np.lib.stride_tricks.sliding_window_view(x, 2, 1).max(-1)
    return np.concatenate(parts), windows, (x + 1).T.reshape(-1), np.broadcast_to(x[0], x.shape) + 0


def layers(x, parameters):
    for layer in parameters:
        x = np.tanh(x @ layer["w"] + layer["b"])
    return x


@both
@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (through_views, lambda: [(floats(3, 4), -1), (floats(5, 3), 1), (floats(5, 3), 3)]),
        (swaps, lambda: [(floats(4), floats(4), steps) for steps in (0, 1, 4)]),
        (shifts, lambda: [(x := floats(4), x), ((y := floats(5))[1:], y[:-1]), (x, floats(3))]),
        (reads_strides, lambda: [(x := floats(2, 3)[::-1, ::-1], x)]),
        (lambda k: k - k, lambda: [(3,)]),
        (stops_halfway, lambda: [(floats(3), n) for n in (0, 3, 5)]),
        (moves, lambda: [(floats(3, 4), 1), (floats(5, 3), -7), (floats(2, 6), 0)]),
        (
            layers,
            lambda: [
                (
                    floats(2),
                    [{"w": floats(2, 3), "b": floats(3)}, {"w": floats(3, 1), "b": floats(1)}][:n],
                )
                for n in (2, 1)
            ],
        ),
        (lambda a, b: (a // b, a % b, a * b, a > b), lambda: [(-7, 2), (7, -2), (1, 0)]),
        (lambda x, i: x[i] if i % 2 else None, lambda: [(floats(3), i) for i in (-3, 2, 3)]),
        (lambda x: x.reshape(-1)[1:], lambda: [(floats(4, 6)[:, ::2],), (floats(4, 6)[:, :5],)]),
    ],
)
def test_one_function_over_several_calls(engine, function, calls):
    compiled = anfjit.jit(function, engine)
    for place in range(len(calls())):
        assert_same_outcome(function, compiled, lambda: calls()[place], exact=False)


@both
@pytest.mark.parametrize(
    "options", [((2, 1), ((1, 0), (2, 2)), (1, 2), 2), ((3, 3), ((0, 0),) * 2, (1, 1), 2)]
)
def test_convolution_and_its_gradient(engine, options):
    def loss(x, w):
        return (convolve(x, w, *options) ** 2).sum()

    gradient = anfjit.value_and_grad(loss, (0, 1))
    on_vm, in_engine = (anfjit.jit(gradient, own) for own in ("vm", engine))
    sizes = [("f4", 7), ("f4", 8), ("f8" if engine == "onnxruntime" else "f4", 5)]
    for dtype, side in sizes if EXHAUSTIVE else sizes[:1]:
        given = floats(2, 4, side, 6).astype(dtype), floats(6, 2, 3, 2).astype(dtype)
        assert_same_outcome(on_vm, in_engine, lambda: given, exact=False)


@both
def test_outside_array_is_read_and_written_at_each_call(engine, monkeypatch):
    def step(x):
        WEIGHT[1:] -= x
        return WEIGHT * 2

    monkeypatch.setattr(sys.modules[__name__], "WEIGHT", np.ones(3, np.float32))
    compiled = anfjit.jit(step, engine)
    assert compiled(0.5).tolist() == [2, 1, 1]
    WEIGHT[0] = 4
    assert compiled(0.5).tolist() == [8, 0, 0]
    assert WEIGHT.tolist() == [4, 0, 0]


@both
def test_new_sizes_compile_nothing(engine):
    compiled = anfjit.jit(dense, engine)
    for rows in 2, 3, 9:
        assert_same_outcome(dense, compiled, lambda: (floats(3, 2), floats(rows, 3)), False)
    assert len(compiled._executor.phases) == 2


def refused_line(x):
    y = x + 1
    return np.fft.rfft(y).real


def doubles(x):
    y = x + 1
    return y.astype(np.float64) / 3


def grows(x):
    x[0] = 5
    return x * 1_000_003


def picks_a_row(x):
    row = x[0] if x[0, 0] > 0 else x[1]
    row[0] = 1


def catches_in_a_short_loop(x):
    for i in range(3):
        try:
            x[0] += x[int(x[1] * 100)]
        except IndexError:
            x[0] = i


def collects(x):
    found = []
    for i in range(int(x[0] * 100)):
        found.append(i)
    return found


def test_list_grows_in_a_loop():
    for length in 0, 0.06:
        assert_matches(collects, lambda: (np.array([length]),), "onnxruntime")


def falls_back(x):
    y = x + 1
    return os.getpid() + y


@pytest.mark.parametrize(
    ("engine", "function", "given", "reason"),
    [
        ("onnxruntime", refused_line, floats(4), "ONNX Runtime cannot"),
        ("onnxruntime", picks_a_row, floats(2, 2), "cannot follow this write"),
        ("onnxruntime", catches_in_a_short_loop, floats(3), "catch exceptions"),
        ("onnxruntime", falls_back, floats(2), "getpid"),
        ("openvino", collects, floats(4), "changes its length"),
        ("openvino", doubles, floats(4), "float32 what is float64"),
        ("openvino", grows, np.array([1, 4000]), "integers beyond"),
    ],
)
def test_refusal_names_the_line_and_changes_nothing(engine, function, given, reason):
    before = given.copy()
    with pytest.raises(anfjit.CompileError, match=reason) as caught:
        anfjit.jit(function, engine)(given)
    assert caught.value.span.line == function.__code__.co_firstlineno + 2
    np.testing.assert_array_equal(given, before)


def test_openvino_refuses_a_large_integer_argument():
    compiled = anfjit.jit(lambda x: x[::-1].copy(), "openvino")
    assert compiled(np.array([1, 2**23])).tolist() == [2**23, 1]
    with pytest.raises(anfjit.CompileError, match="which `x` has"):
        compiled(np.array([1, 2**40]))


def test_python_int_does_not_wrap():
    with pytest.raises(OverflowError):
        anfjit.jit(lambda n: n * n, "onnxruntime")(2**32)


@pytest.mark.parametrize("last", [(2**63 - 1) // 15, -(2**63 // 15)])
def test_a_product_with_constants_goes_to_the_very_end_of_int64(last):
    compiled = anfjit.jit(lambda n: n * 3 * 5, "onnxruntime")
    assert compiled(last) == last * 15
    with pytest.raises(OverflowError):
        compiled(last + (1 if last > 0 else -1))
