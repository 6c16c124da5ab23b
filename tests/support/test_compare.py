"""The comparer catches each kind of difference, and only those."""

from dataclasses import dataclass

import numpy as np
import pytest

from support import cases
from support.compare import assert_same_outcome

EPS = 2.0**-52
TABLE = np.arange(3.0)


@dataclass
class Point:
    x: object


def frozen(array):
    array.flags.writeable = False
    return array


def compare_values(expected, actual, **options):
    values = iter([expected, actual])
    assert_same_outcome(values.__next__, values.__next__, tuple, **options)


@pytest.mark.parametrize("options", [{}, {"exact": False}, {"ulps": 4}], ids=str)
@pytest.mark.parametrize(
    ("expected", "actual", "complaint"),
    [
        (1.0, np.float64(1.0), "type"),
        (1, True, "type"),
        (np.float64(1), np.array(1.0), "type"),
        ((1, [2]), (1, (2,)), r"result\[1\]: type"),
        ([1], [1, 2], "contents"),
        ({"a": 1, "b": 1}, {"b": 1, "a": 1}, "keys"),
        ({1: 0}, {np.int64(1): 0}, "type"),
        ({"a": 1}, {"a": 2}, "value"),
        ({1}, {1.0}, "type"),
        ({1, 2}, {1, 3}, "value"),
        (Point(1), Point(1.0), r"result\.x: type"),
        ("a", "b", "value"),
        (np.zeros(2), np.zeros(2, np.float32), "dtype"),
        (np.zeros(2, "<f8"), np.zeros(2, ">f8"), "dtype"),
        (np.zeros((0, 2)), np.zeros((0, 3)), "shape"),
        (np.zeros(2), frozen(np.zeros(2)), "writeable"),
        (np.array([1, 2**62]), np.array([1, 2**62 + 1]), r"result\[1\]: value"),
        (np.array([True]), np.array([2], np.uint8).view(bool), "value"),
        (np.array([1.0, np.nan]), np.array([1.0, 1.0]), "value"),
        (np.array([np.inf, 1.0]), np.array([np.inf, 1.1]), "value"),
        (np.inf, -np.inf, "value"),
        (np.finfo(float).max, np.float64(np.inf), "value"),
        (np.finfo(float).max, np.float64(1), "value"),
        (1 + 2j, 1 + 2.001j, "value"),
        (np.float16(1), np.float16(1.01), "value"),
        (np.zeros(1, [("a", "f8")]), np.ones(1, [("a", "f8")]), "value"),
        (np.array([1], object), np.array([1.0], object), "type"),
        (np.random.default_rng(0), np.random.default_rng(1), "state"),
    ],
)
def test_different_results_are_caught_in_every_mode(expected, actual, complaint, options):
    with pytest.raises(AssertionError, match=complaint):
        compare_values(expected, actual, **options)


@pytest.mark.parametrize(
    ("expected", "actual"), [(0.0, -0.0), (0j, complex(0, -0.0)), (1.0, 1.0 + EPS)]
)
def test_exact_mode_sees_single_bits(expected, actual):
    with pytest.raises(AssertionError, match="value"):
        compare_values(expected, actual)
    compare_values(expected, actual, exact=False)


def test_any_nan_equals_any_nan():
    compare_values(np.array([np.nan]), -np.array([np.nan]))


def test_tolerance_is_relative_to_the_largest_element_but_ulps_are_not():
    expected, actual = np.array([1.0, 1e-9]), np.array([1.0, 1e-9 + EPS])
    compare_values(expected, actual, exact=False)
    with pytest.raises(AssertionError, match=r"result\[1\]"):
        compare_values(expected, actual, ulps=4)
    with pytest.raises(AssertionError, match=r"result\[1\]"):
        compare_values(expected, expected + [0, 1000 * EPS], exact=False)


def test_ulps_count_last_places_and_keep_the_sign_of_zero():
    compare_values(1.0, 1.0 + 4 * EPS, ulps=4)
    for expected, actual in [(1.0, 1.0 + 5 * EPS), (0.0, -0.0)]:
        with pytest.raises(AssertionError, match="value"):
            compare_values(expected, actual, ulps=4)


def fill_then_raise(x):
    x[0] = 9
    raise KeyError


def just_raise(x):
    raise KeyError


def replace_item(box):
    box[0] = box[0] + 0


def spoil_and_replace_item(box):
    old, box[0] = box[0], box[0] + 0
    old[0] = 9


def vector():
    return (np.arange(4.0),)


@pytest.mark.parametrize(
    ("reference", "candidate", "make_args", "complaint"),
    [
        (lambda x: x, lambda x: x[:], vector, "identity"),
        (lambda x: x.copy(), lambda x: x, vector, "identity"),
        (lambda x: x, lambda x: list(x), lambda: ([1],), "identity"),
        (lambda p: p, lambda p: Point(p.x), lambda: (Point(1),), "identity"),
        (lambda x: [x + 1] * 2, lambda x: [x + 1, x + 1], vector, "identity"),
        (lambda: TABLE, lambda: TABLE.copy(), tuple, "identity"),
        (lambda: TABLE[1:], lambda: TABLE[1:].copy(), tuple, "share memory"),
        (lambda x: x[1:], lambda x: x[1:].copy(), vector, "share memory"),
        (lambda x: x[1:].copy(), lambda x: x[1:], vector, "share memory"),
        (lambda box: box.pop(), lambda box: box.pop().copy(), lambda: ([*vector()],), "identity"),
        (replace_item, lambda box: None, lambda: ([*vector()],), "identity"),
        (replace_item, spoil_and_replace_item, lambda: ([*vector()],), "original args"),
        (lambda x: x.fill(1), lambda x: None, vector, r"args\[0\]\[0\]: value"),
        (lambda x: x[9], lambda x: None, vector, "expected IndexError"),
        (lambda x: None, lambda x: x[9], vector, "got IndexError"),
        (lambda x: x[9], just_raise, vector, "got KeyError"),
        (fill_then_raise, just_raise, vector, r"args\[0\]\[0\]: value"),
    ],
)
def test_different_behaviour_is_caught(reference, candidate, make_args, complaint):
    assert_same_outcome(reference, reference, make_args)
    with pytest.raises(AssertionError, match=complaint):
        assert_same_outcome(reference, candidate, make_args)


def test_a_list_that_holds_itself_is_compared():
    def make():
        items = [1]
        items.append(items)
        return items

    assert_same_outcome(make, make, tuple)
    with pytest.raises(AssertionError, match="identity"):
        assert_same_outcome(make, lambda: [1, make()], tuple)


@pytest.mark.filterwarnings("error")
def test_floating_point_warnings_are_silenced():
    assert_same_outcome(lambda: np.float64(1) / 0, lambda: np.float64(np.inf), tuple)


@pytest.mark.parametrize("module", ["language", "mutation", "edges"])
def test_every_case_matches_itself(module):
    assert cases.load(module)
    for fn, make_args in cases.load(module).values():
        assert_same_outcome(fn, fn, make_args)


def test_the_benchmark_workloads_load_as_cases():
    assert len(cases.load("speed")) == 20
