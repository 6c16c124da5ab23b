"""Inference that does not settle is given up after a bounded amount of work."""

import numpy as np
import pytest

import anfjit
from anfjit.passes.specialize.budget import Budget


def shrink(cover, gain):
    try:
        rest = np.eye(len(cover)) - gain
    except Exception:
        rest = np.array([1 - gain])
    return np.dot(np.dot(rest, cover), rest.T)


def in_a_loop(x, n):
    for _ in range(n):
        x = shrink(x, x * 0.1)
    return x


def in_a_list(x, n):
    found = [x]
    for _ in range(n):
        found.append(np.dot(found[-1], np.array([found[0]])))
    return found


class Holder:
    def __init__(self, x):
        self.x = x


def in_a_field(x, n):
    holder = Holder(x)
    for _ in range(n):
        holder.x = shrink(holder.x, x)
    return holder.x


def in_a_result(x, n):
    return x if n == 0 else shrink(in_a_result(x, n - 1), x)


def in_an_argument(x, n):
    return x if n == 0 else in_an_argument(shrink(x, x), n - 1)


def in_a_tuple(x, n):
    for _ in range(n):
        x = x, x
    return x


@pytest.mark.parametrize(
    "function", [in_a_loop, in_a_list, in_a_field, in_a_result, in_an_argument, in_a_tuple]
)
def test_types_that_grow_for_ever_are_refused(function, monkeypatch):
    spend = Budget.spend

    def bounded(budget):
        assert budget.spent < 60_000
        spend(budget)

    monkeypatch.setattr(Budget, "spend", bounded)
    with pytest.raises(anfjit.CompileError):
        anfjit.jit(function, strict=True)(np.eye(2), 3)
