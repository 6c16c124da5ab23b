"""A gradient is the same whatever the budget of its tape, and so is what the function leaves."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import pytest

import anfjit
from anfjit.ir.graph import all_graphs
from support.derivatives import assert_close, numerical_gradient


def in_place(rate, u, steps):
    for _ in range(steps):
        u[1:-1] += 0.1 * rate * (u[:-2] + u[2:] - 2 * u[1:-1] ** 2)
    return np.sum(u**2)


def new_array_each_pass(rate, u, steps):
    for step in range(steps, 0, -2):
        v = u * 0.99
        v[1:-1] += np.sin(rate * v[2:] + step) / 50
        u = v
    return v @ v


def swaps_two_buffers(rate, u, steps):
    v = u.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            v[i] = u[i] + 0.1 * rate[i - 1] * math.tanh(u[i + 1] - u[i])
        u, v = v, u
    return u.sum() * v[2]


def stops_by_itself(rate, u, steps):
    x, t = u[1:-1].copy(), 0.0
    while True:
        x = np.cos(x * rate)
        t += 1 + 0.01 * x[0]
        if t > steps:
            break
    return x.sum() * t


def source_changes_afterwards(rate, u, steps):
    x = rate.copy()
    for _ in range(steps):
        x = np.cos(x * u[1:-1] * rate)
    u *= 3
    return x.sum() * u[0]


@dataclass
class Field:
    values: np.ndarray

    def advance(self, rate):
        self.values[1:-1] *= 1 + np.sin(rate * self.values[2:]) / 99


def state_in_an_instance(rate, u, steps):
    field = Field(u)
    for _ in range(steps):
        field.advance(rate)
    return field.values.sum()


def logs_its_progress(rate, u, steps):
    history = [0.0]
    for _ in range(steps):
        history.append(math.cos(history[-1] * rate[0]) + u[0])
    return sum(history)


REPEATABLE = [
    in_place,
    new_array_each_pass,
    swaps_two_buffers,
    stops_by_itself,
    source_changes_afterwards,
    state_in_an_instance,
]


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("fn", [*REPEATABLE, logs_its_progress])
def test_a_small_budget_changes_nothing(fn, pipeline):
    rate, start = np.linspace(0.5, 0.9, 4), np.linspace(0.2, 1.0, 6)
    compiled = anfjit.jit(anfjit.grad(fn, tape_bytes=600), pipeline=pipeline, strict=True)
    for steps in (1, 2, 83):
        given, expected = copy.deepcopy((start, start))
        assert_close(compiled(rate, given, steps), numerical_gradient(fn, rate, start, steps))
        fn(rate, expected, steps)
        assert_close(given, expected, 1e-12)


@pytest.mark.parametrize("fn", REPEATABLE)
def test_these_loops_are_checkpointed(fn):
    graph = anfjit.jit(anfjit.grad(fn), pipeline="vm").compile(np.ones(4), np.ones(6), 9).graph
    assert "again" in [inner.name for inner in all_graphs(graph)]


def test_a_loop_that_is_known_to_be_short_is_not():
    compiled = anfjit.jit(anfjit.grad(in_place), pipeline="vm", static="steps")
    graph = compiled.compile(np.ones(4), np.ones(6), 9).graph
    assert "again" not in [inner.name for inner in all_graphs(graph)]
