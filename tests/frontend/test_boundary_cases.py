"""Small cases at the boundary with Python, each called often enough to go by a shortcut."""

import math

import pytest

from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])


def assert_always_matches(fn, make_args, pipeline):
    compiled = assert_matches(fn, make_args, pipeline)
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
