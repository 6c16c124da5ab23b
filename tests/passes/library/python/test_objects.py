"""Identity, copies, and the attributes that a program adds to objects."""

import copy
import dataclasses
import enum
import itertools
import time
from collections import OrderedDict, defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])


def test_arrays_have_identities(pipeline):
    def compare(a, same, view):
        row, twice = a[:], a * 2
        rows = [a[:] for _ in range(len(a))] + [row, twice]
        pairs = (a, same), (a, view), (row, a[:]), (twice, a * 2), (a, a * 1), (a, np.asarray(a))
        return [x is y for x, y in pairs], [[x is y for x in rows] for y in rows]

    def arguments():
        a = np.arange(2.0)
        return a, a, a[:]

    assert_matches(compare, arguments, pipeline)


@dataclasses.dataclass
class Particle:
    at: np.ndarray
    history: list
    mass: float = 1.0


def test_a_deep_copy_shares_what_the_original_shares(pipeline):
    def copied(state):
        new, shallow = copy.deepcopy(state), copy.copy(state["swarm"][0])
        new["swarm"][0].at += 1
        new["swarm"][1].history.append(2)
        return new, shallow

    def arguments():
        at, history = np.zeros(2), [1]
        swarm = [Particle(at, history), Particle(np.ones(2), history)]
        seen = defaultdict(list, {1: history})
        return ({"swarm": swarm, "best": (swarm[0], at), "seen": seen, "tags": {1, 2}},)

    assert_matches(copied, arguments, pipeline)


class Copier:
    def __deepcopy__(self, memo):
        return 7


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_class_has_its_say_in_a_copy(pipeline):
    assert_matches(lambda x: copy.deepcopy([x]), lambda: (Copier(),), pipeline, strict=False)


class Base:
    calls = 10

    def scaled(self, x):
        return 2 * x


class Derived(Base):
    def scaled(self, x):
        return super(Derived, self).scaled(x) + 1  # noqa: UP008


def test_a_function_gives_an_instance_new_attributes(pipeline):
    def prepare(given, x):
        made, had = Derived(), hasattr(given, "result")
        given.calls += 1
        given.result = made.result = given.scaled(x)
        return made, had, made.calls

    assert_matches(prepare, lambda: (Derived(), np.ones(2)), pipeline)


Wide = dataclasses.make_dataclass("Wide", [f"m{i}" for i in range(70)])
Wide.__module__ = __name__


def test_an_instance_has_many_arrays(pipeline):
    def last(given):
        made = copy.copy(given)
        made.m69 = made.m0 @ made.m68
        return made

    assert_matches(last, lambda: (Wide(*(np.eye(2) * i for i in range(70))),), pipeline)


class Axis(enum.IntEnum):
    X = 0
    Y = 1


def by_enums(a):
    a[Axis.X, Axis.Y] = Axis.Y
    return [a[axis, Axis.X] for axis in Axis], (4, 5)[Axis.Y], [6, 7][Axis.X], a[Axis.Y :]


def reshaped(a):
    made = alias = np.ndarray((2, a.size), a.dtype)
    made[:] = a.ravel()
    made.shape = -1
    counted = np.arange(6)
    counted.shape = 2, 3
    return made, alias.shape, counted


def subsets(a):
    found = [pick for r in range(int(a.sum())) for pick in itertools.combinations("abc", r)]
    return found, list(itertools.product((0, 1), repeat=int(a[1, 0])))


def frozen(a):
    edges = {frozenset((i, (i + 1) % 3)): i for i in range(len(a) + 3)}
    both = first = frozenset({1, 2})
    both |= {3}
    return edges, edges[frozenset([2, 1])], both - {1}, {1} | first, first <= both, first == {1, 2}


@pytest.mark.parametrize("function", [by_enums, reshaped, subsets, frozen])
def test_common_idioms(function, pipeline):
    assert_matches(function, lambda: (np.arange(4.0).reshape(2, 2),), pipeline)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_shape_is_assigned_for_all_who_hold_the_array(pipeline):
    def held(a):
        box = [made := a + 1]
        made.shape = 2, 2
        return box

    assert_matches(held, lambda: (np.ones(4),), pipeline, strict=False)


def test_an_ordered_dict_from_python_keeps_its_own_order(pipeline):
    def use(cache, allowed):
        for key in (2, 9, 3, 8):
            if key in cache:
                cache.move_to_end(key)
            elif key in allowed:
                cache[key] = cache.popitem(last=False)[1]
        return list(cache), cache == OrderedDict(reversed(cache.items())), cache.copy()

    def arguments():
        cache = OrderedDict.fromkeys(range(4), 0.5)
        cache.move_to_end(0)
        return cache, frozenset({8, 9})

    assert_matches(use, arguments, pipeline)


@pytest.mark.parametrize(("held", "given"), [(1, True), (0.0, -0.0)])
def test_a_key_that_moves_stays_the_one_that_was_stored(held, given, pipeline):
    def move(key):
        cache = OrderedDict([(held, "a"), (type(held)(2), "b")])
        cache.move_to_end(key)
        return [repr(own) for own in cache]

    with pytest.warns(anfjit.FallbackWarning, match="move_to_end"):
        assert_matches(move, lambda: (given,), pipeline, strict=False)


def test_the_clocks_are_pythons(pipeline):
    def read():
        start = time.perf_counter()
        while (now := time.perf_counter()) == start:
            pass
        return now, time.time(), time.monotonic_ns()

    jitted = anfjit.jit(read, pipeline, strict=True)
    for before, found, after in zip(read(), jitted(), read()):
        assert type(found) is type(before) and before <= found <= after


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize(
    "function", [lambda x: copy.copy(x), lambda x: copy.deepcopy([x]), lambda x: repr(x)]
)
def test_a_warm_call_misses_no_new_attribute(function, pipeline):
    jitted = anfjit.jit(function, pipeline)
    for more in ({}, {}, {}, {"b": 2}):
        assert_same_outcome(function, jitted, lambda: (SimpleNamespace(a=1, **more),))


def test_a_list_of_extents_is_spread(pipeline):
    def shaped(extents):
        return np.arange(6).reshape(*extents)

    jitted = anfjit.jit(shaped, pipeline, strict=True)
    for extents in ([2, 3], [6], [1, -1, 2], [4, 2]):
        assert_same_outcome(shaped, jitted, lambda: (list(extents),))
