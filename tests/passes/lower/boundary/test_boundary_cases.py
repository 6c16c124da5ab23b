"""Small cases at the boundary with Python, each called often enough to go by a dispatch table."""

import math
import os

import pytest

from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])


def assert_always_matches(fn, make_args, pipeline, strict=True):
    compiled = assert_matches(fn, make_args, pipeline, strict=strict)
    for _ in range(2):
        assert_same_outcome(fn, compiled, make_args)


def test_a_popped_nan_leaves_the_callers_set(pipeline):
    def drain(members):
        while members:
            members.pop()
        members.add(0.5)

    assert_always_matches(drain, lambda: ({1.0, math.nan, 2.0},), pipeline)


class Link:
    def __init__(self, following):
        self.following = following


@pytest.mark.parametrize("steps", [2, 4])
def test_a_store_to_a_link_that_may_be_none_compiles(pipeline, steps):
    def reverse(head, steps):
        last = None
        for _ in range(steps):
            head.following, last, head = last, head, head and head.following
        return last

    assert_always_matches(reverse, lambda: (Link(Link(Link(None))), steps), pipeline)


def after_a_handler(n, items):
    total = 0
    for i in range(n):
        if total % 3 == 0:
            os.getpid()
        try:
            total += items[-1]
        except LookupError:
            total += 2
    return total


def shared_with_a_function(n, items):
    os.getpid()
    last = -1
    for i in range(n):
        last = items[0]
        items.append((lambda: last)())
    return last


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize("fn", [after_a_handler, shared_with_a_function])
@pytest.mark.parametrize("n", [0, 1, 4])
def test_a_region_hands_back_a_variable_that_it_never_assigned(pipeline, fn, n):
    assert_always_matches(fn, lambda: (n, [1]), pipeline, strict=False)
