"""Programs in the idioms of everyday scripts."""

import itertools
import math
from dataclasses import dataclass

from registry import case, rand

EVALUATIONS = 0
BEST = None


@case(lambda: (7,))
def nested_functions_call_each_other(n):
    steps = [0]

    def down(k, by=1):
        steps[0] += 1
        return up(k - by) if k > 0 else n

    def up(k):
        return down(k // 2, 2) + 0.5

    return down(n), up(n), steps


@case(lambda: ("2*(3+4)+5",))
def recursive_descent(text):
    at = 0

    def factor():
        nonlocal at
        at += 1
        if text[at - 1] != "(":
            return ord(text[at - 1]) - ord("0")
        value = expression()
        at += 1
        return value

    def term():
        nonlocal at
        value = factor()
        while at < len(text) and text[at] == "*":
            at += 1
            value *= factor()
        return value

    def expression():
        nonlocal at
        value = term()
        while at < len(text) and text[at] == "+":
            at += 1
            value += term()
        return value

    return expression()


def counted(x):
    global EVALUATIONS, BEST
    EVALUATIONS += 1
    if BEST is None or x < BEST:
        BEST = x
    return x * x


@case(lambda: (rand(4),))
def helper_assigns_globals(x):
    global BEST
    before, BEST = EVALUATIONS, None
    total = sum(counted(v) for v in x)
    return total, EVALUATIONS - before, BEST


def line(x, slope, offset=1.0, power=1):
    return slope * x**power + offset


@case(lambda: ([2.0], [2.0, 3.0], [1.0, 2.0, 3.0, 4.0]))
def star_on_lists(one, two, too_many):
    found = [line(2.0, *one), line(2.0, *two), line(*two, power=2), line(*one, *two)]
    try:
        line(2.0, *too_many)
    except TypeError:
        found.append(-1.0)
    return found, math.copysign(*two)


@dataclass
class Spring:
    stiffness: float
    rest: float = 1.0


@case(lambda: ({"slope": 2.0, "power": 2.0}, {"stiffness": 3.0}))
def double_star_on_dicts(options, config):
    errors = 0
    for wrong in ({"offset": 1.0}, {"slope": 1.0, "x": 2.0}, {"slope": 1.0, "tilt": 2.0}):
        try:
            line(1.0, **wrong)
        except TypeError:
            errors += 1
    return line(3.0, **options), Spring(**config, rest=2.0), Spring(*config.values()), errors


@case(lambda: ([[1, 2, 3], [4, 5]], [("a", 1.5), ("b", 2.5)]))
def star_on_builtins(rows, pairs):
    names, values = zip(*pairs)
    joined = list(itertools.chain(*rows))
    grid = list(itertools.product(*rows))
    extremes = max(*joined), min(9, *joined, key=lambda v: -v)
    return [list(column) for column in zip(*rows)], names, sum(values), grid, extremes
