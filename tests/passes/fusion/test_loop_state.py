"""A small array that a loop makes anew is carried as numbers, and nothing can tell."""

import numpy as np
import pytest

import anfjit
from anfjit.ir.loops import statements as st
from support.compare import assert_same_outcome


def spring(x, out, steps):
    v, turn = np.zeros(3), np.eye(2, dtype=complex)
    for _ in range(steps):
        x, v, turn = x + 0.5 * v, v - 0.25 * x[::-1], turn * 1j + 1
    return x, v, turn


def nested(x, out, steps):
    for i in range(steps):
        for j in range(3):
            x = x * 0.5 + x[j]
        for _ in range(i):
            x = x - 1
    return x


def writes_to_the_first(x, out, steps):
    for i in range(steps):
        out[0] = 7.0 + i
        x = x + 1
    return x


def writes_to_the_state(x, out, steps):
    for _ in range(steps):
        x[1:] = 5.0
        x = x * 2
    return x


def keeps_the_last(x, out, steps):
    before, both = out, out
    for _ in range(steps):
        before, x = x, x + 1
        both = x
    return before, x, both


def lists_each(x, out, steps):
    seen = []
    for _ in range(steps):
        x = x + 1
        seen.append((True, x))
    return seen, x


def leaves_early(x, out, steps):
    track = np.zeros((5, 3))
    for i in range(steps):
        x = x * x + 1
        track[i] = x
        if x[0] > 4:
            break
    return x, track


@pytest.mark.parametrize(
    "function",
    [
        spring,
        nested,
        writes_to_the_first,
        writes_to_the_state,
        keeps_the_last,
        lists_each,
        leaves_early,
    ],
)
def test_values_and_identities_stay(function):
    compiled = anfjit.jit(function, strict=True)
    for steps in (0, 1, 4):
        assert_same_outcome(function, compiled, lambda n=steps: (x := np.arange(3.0), x, n))


def test_the_loop_allocates_nothing():
    module = anfjit.jit(spring, strict=True).compile(np.ones(3), np.ones(3), 5).results["loops"]
    loops = [s for s in st.walk(module.functions[0].body) if getattr(s, "is_user_loop", False)]
    calls = [s.callee for loop in loops for s in st.walk(loop.body) if isinstance(s, st.Call)]
    assert loops and "anfjit_buffer" not in calls
