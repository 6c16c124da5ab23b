"""Programs in which Python code sees or changes what the compiled code around it uses."""

import copy
import functools
import json
from collections import deque
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from registry import case, rand

LOG = []
STEP = 1


def in_python(function):
    """Its result has no source, so it can only be called in Python."""
    return eval("lambda f: lambda *args, **named: f(*args, **named)")(function)


@in_python
def grow(items, item):
    items.append(item)


@in_python
def apply(function, *args, **named):
    return function(*args, **named)


@in_python
def note(entry):
    LOG.append(entry)


@in_python
def restep(value):
    global STEP
    STEP = value


@dataclass
class Body:
    mass: float
    trail: list

    def kick(self, amount):
        self.mass += amount
        return self.mass


@case(lambda: (4,))
def python_adds_items_of_a_new_type(n):
    items, total = [1], 0
    for i in range(n):
        grow(items, "ab" * i if i % 2 else 0.5)
        items.append(i)
        total += len(items)
    return items, total


@case(lambda: ([3, 1, 2], rand(3)))
def python_changes_an_argument(items, x):
    for i in range(len(x)):
        np.random.Generator(np.random.SFC64(i)).shuffle(items)
        x[i] *= items[0]
    return items


@case(lambda: (3,))
def python_keeps_a_list_and_sees_later_changes(n):
    keeper, items = apply(list), [0]
    keeper.append(items)
    for i in range(n):
        items.append(apply(len, keeper[0]) + i)
    return keeper, keeper[0] is items, items


@case(lambda: (3,))
def nested_containers_keep_their_identity(n):
    row = [apply(abs, -k) for k in range(n)]
    table = {"a": row, "b": row, "c": {1, 2}}
    twin = copy.deepcopy(table)
    grow(row, None)
    return table, twin, json.dumps(table["a"])


@case(lambda: (2,))
def python_reaches_a_global_list(n):
    LOG.clear()
    sizes = 0
    for i in range(n):
        LOG.append(i)
        note("seen")
        sizes += len(LOG)
    return sizes, list(LOG)


@case(lambda: (3,))
def python_rebinds_a_global(n):
    global STEP
    STEP, seen = 1, []
    for i in range(n):
        seen.append(STEP)
        restep(STEP + 0.5)
        STEP += i
    return seen, STEP


@case(lambda: (Body(1.0, []),))
def python_changes_instances(given):
    own = Body(2.0, [1])
    for _ in range(2):
        apply(own.kick, 0.5)
        apply(setattr, given, "mass", given.kick(own.mass))
        grow(own.trail, given)
    return own


@case(lambda: (rand(3),))
def callback_captures_values(x):
    scale = x.max()

    def shifted(v, by=len(x), *, sign=-1):
        return sign * v / scale + by + x[0]

    return np.vectorize(lambda v: v / scale)(x), apply(shifted, 2.0), shifted(1.0, sign=2)


@case(lambda: (4,))
def callback_shares_variables(n):
    calls, history = 0, []

    def record(value):
        nonlocal calls
        calls += 1
        history.append(value + k)

    for k in range(n):
        apply(record, 0.5)
        calls *= 2
    return calls, history


@case(lambda: (5,))
def callbacks_call_each_other(n):
    def even(k):
        return k == 0 or odd(k - 1)

    def odd(k, stop=0):
        return k != stop and even(k - 1)

    pair = (lambda: even(n)), (lambda: odd(n))
    return apply(pair[0]), apply(pair[1]), apply(functools.partial(odd, stop=2), n)


def _push(row, found):
    found.append(float(row[0]))
    return row[0]


@case(lambda: (rand(3, 2),))
def numpy_passes_a_list_on_to_a_callback(table):
    found = []
    np.apply_over_axes(lambda a, axis: a.sum(axis, keepdims=True), table, 0)
    np.piecewise(table[:, 0], [table[:, 0] > 0], [_push], found)
    return found


@case(lambda: ([1, 2],))
def an_exception_leaves_what_python_did(items):
    for i in range(3):
        items.append(i)
        grow(items, apply(Fraction, 1, 1 - i))


@case(lambda: ([3, 4], {"b": 1, "a": 2}))
def stars_in_a_call_to_python(parts, named):
    return Fraction(*parts), apply(dict, z=0, **named, c=3)


@case(lambda: (np.random.default_rng(1),))
def numpy_shuffles_a_deque(rng):
    queue = deque(range(6))
    rng.shuffle(queue)
    return queue
