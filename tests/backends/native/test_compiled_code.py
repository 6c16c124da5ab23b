"""What machine code must do beyond giving the answer: not trap, not leak, not lose accuracy."""

import itertools
import math
import operator
import re
import sys

import numpy as np
import pytest

import anfjit
from anfjit.backends.native import runtime
from support import cases
from support.compare import assert_matches, assert_same_outcome


def compiled_workload(name):
    fn, make_args = cases.load("speed")[name]
    return anfjit.jit(fn, strict=True).compile(*make_args()).results


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_an_element_of_a_broadcast_view_is_read_after_the_assignment(pipeline):
    def centre(a):
        first = a[0]
        a -= first
        return first[1]

    assert_matches(centre, lambda: (np.arange(600.0).reshape(20, 30),), pipeline)


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_divisor_may_be_zero_in_a_masked_lane(pipeline):
    def divide(a):
        return a // (len(a) - np.arange(len(a)))

    assert_matches(divide, lambda: (np.arange(21),), pipeline)


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_division_hoisted_above_the_check_of_its_divisor_does_not_trap(pipeline):
    def total(size, count):
        found = 0
        for _ in range(count):
            found += count % (len(np.zeros(size)) + 1)
        return found

    assert_matches(total, lambda: (-1, 3), pipeline)


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_one_column_of_a_row_fused_array_is_read_after_its_row_is_filled(pipeline):
    def column(a, k):
        ratio = np.sqrt(a) / 3
        return (ratio - ratio.max(axis=-1, keepdims=True))[:, k] + 1

    assert_matches(column, lambda: (np.arange(6000.0).reshape(60, 100), 7), pipeline)


def test_an_exception_leaks_no_buffer_and_no_reference():
    def fail_late(a, position):
        kept = [a * 2]
        for _ in range(3):
            kept.append(np.cumsum(kept[-1]))
        return kept[-1][position]

    compiled, a = anfjit.jit(fail_late, strict=True), np.ones(1000)
    assert compiled(a, 0) == 2
    before = runtime.live_allocations(), sys.getrefcount(a)
    for _ in range(50):
        with pytest.raises(IndexError):
            compiled(a, 1000)
    assert runtime.live_allocations() <= before[0]
    assert sys.getrefcount(a) == before[1]


def test_sums_do_not_depend_on_the_thread_count():
    def sums(a):
        return a.sum(), a.sum(axis=0), a.sum(axis=1)

    compiled, a = anfjit.jit(sums, strict=True), np.random.default_rng(0).normal(size=(3001, 211))
    original = runtime.get_num_threads()
    try:
        anfjit.set_num_threads(1)
        serial = compiled(a)
        for count in (2, 3, 7):
            anfjit.set_num_threads(count)
            assert_same_outcome(lambda: serial, lambda: compiled(a), tuple)
    finally:
        anfjit.set_num_threads(original)


def test_a_long_sum_is_within_the_bound_of_pairwise_summation():
    def total(a):
        return a.sum()

    a = np.full(2**20 + 3, 0.1, np.float32)
    exact = float(a[0]) * a.size
    error = abs(float(anfjit.jit(total, strict=True)(a)) - exact)
    assert error <= math.log2(a.size) * np.finfo(np.float32).eps / 2 * exact


def test_softmax_is_vector_code_without_libm():
    assembly = compiled_workload("softmax")["compiled"].assembly()
    assert re.search(r"mulps|fmul\S*\s+v\d+", assembly)
    assert not re.search(r"\b_?expf?(@|\s*$)", assembly, re.MULTILINE)


def test_option_prices_runs_on_the_pool():
    assert (
        "call i64 @anfjit_watched_for" in compiled_workload("option_prices")["compiled"].llvm_ir()
    )


INTS = [0, 1, -1, 3, -7, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.5, -7.0, 2.0**53, 2.0**63, 5e-324, math.inf, math.nan]
OPERATORS = {
    operator.add: lambda a, b: a + b,
    operator.mul: lambda a, b: a * b,
    operator.truediv: lambda a, b: a / b,
    operator.floordiv: lambda a, b: a // b,
    operator.mod: lambda a, b: a % b,
    operator.lt: lambda a, b: a < b,
    operator.eq: lambda a, b: a == b,
}


@pytest.mark.parametrize("operation", OPERATORS, ids=lambda operation: operation.__name__)
def test_python_numbers_match_cpython_at_the_edges(operation):
    def checked(a, b):
        result = operation(a, b)
        if type(result) is int and not -(2**63) <= result < 2**63:
            raise OverflowError
        return result

    compiled = anfjit.jit(OPERATORS[operation], strict=True)
    for pair in itertools.product(INTS + FLOATS, repeat=2):
        assert_same_outcome(checked, compiled, lambda: pair)
