"""Python's protocols, where a plain loop over values would give another answer."""

import dataclasses
import heapq
import itertools
import sys
import types
from collections import deque, namedtuple

import numpy as np
import pytest

import anfjit
from support.boundary import BACKENDS, without_arbiter
from support.compare import assert_matches

pytestmark = [
    BACKENDS,
    pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning"),
    pytest.mark.usefixtures(without_arbiter.__name__),
]


@dataclasses.dataclass
class Body:
    name: str
    place: np.ndarray


class Base:
    def __add__(self, other):
        return 1

    def __radd__(self, other):
        return 2

    def __len__(self):
        return -1


class Derived(Base):
    def __radd__(self, other):
        return 3

    def __str__(self):
        return 4


def pairs(items):
    it = iter(items)
    return list(zip(it, it))


def strict_triples(items):
    it = iter(items)
    return list(zip(it, it, it, strict=True))


def padded_pairs(items):
    it = (item * 2 for item in items)
    return list(itertools.zip_longest(it, it, fillvalue=0))


def skips_bad_records(items):
    numbers, total = map(lambda item: 12 // (item - 2), items), 0
    for _ in items:
        try:
            total += next(numbers)
        except ZeroDivisionError:
            pass
    return total


def formats_in_order(items):
    return f"{items} -> {items.pop()} of {len(items)}"


def adds_an_array_in_place(items):
    alias = items
    items += np.ones(5)
    return items, alias


def compares_with_a_numpy_number(items):
    return items == np.int64(2)


def removes_by_identity(items):
    bodies = [Body("a", np.ones(2)), Body("b", np.ones(2))]
    bodies.remove(bodies[1])
    return len(bodies)


def asks_the_subclass_first(items):
    return Base() + Derived(), Derived() + Base()


def has_a_negative_length(items):
    return len(Base())


def pushes_on_a_deque(items):
    heapq.heappush(deque(items), 1)


def stops_inside_a_map(items):
    try:
        return list(map(lambda n: next(iter(range(3 - n))), items))
    except StopIteration:
        return [-1]


def stops_inside_a_sum(items):
    it = iter(items)
    try:
        return sum(next(it) for _ in range(9))
    except StopIteration:
        return -1


def stops_inside_a_generator(items):
    def forever(it):
        while True:
            yield next(it)

    return list(forever(iter(items)))


def pads_a_map_that_stopped(items):
    return list(itertools.zip_longest(map(lambda n: next(iter(range(n % 2))), items), range(4)))


def asks_itself_for_an_item(items):
    def numbers():
        yield 1
        yield next(it, -1)

    it = numbers()
    return list(it)


def takes_turns(items):
    waiting, found = deque(iter(items[n:]) for n in range(3)), []
    while waiting:
        try:
            found.append(next(waiting[0]))
            waiting.rotate(-1)
        except StopIteration:
            waiting.popleft()
    return found


def counts_during_a_sort(items):
    items.append(1)
    items.sort(key=lambda x: items.count(x))


def appends_during_a_sort(items):
    items.sort(key=lambda x: items.append(x) or -x)


def reads_a_deleted_free_variable(items):
    def read():
        return items  # noqa: F821

    del items
    return read()


def compares_text_with_a_numpy_number(items):
    return np.int64(items[0]) == "a", np.float64(items[0]) != "a"


def shows_a_number(items):
    return str(Derived())


@pytest.mark.parametrize(
    "f",
    [
        *(stops_inside_a_map, stops_inside_a_sum, stops_inside_a_generator, shows_a_number),
        *(counts_during_a_sort, appends_during_a_sort, reads_a_deleted_free_variable),
        asks_itself_for_an_item,
        *(compares_text_with_a_numpy_number, pads_a_map_that_stopped, takes_turns),
        *(pairs, strict_triples, padded_pairs, skips_bad_records, formats_in_order),
        *(adds_an_array_in_place, compares_with_a_numpy_number, removes_by_identity),
        *(asks_the_subclass_first, has_a_negative_length, pushes_on_a_deque),
    ],
)
def test_it_matches_cpython(f, pipeline):
    assert_matches(f, lambda: ([1, 2, 3, 4, 5],), pipeline)


@pytest.mark.parametrize("adapter", [filter, itertools.takewhile, itertools.dropwhile])
def test_an_adapter_goes_on_after_its_function_has_raised(adapter, pipeline):
    def total(items):
        it, found = adapter(lambda x: 1 // x, items), 0
        while True:
            try:
                found += next(it)
            except ZeroDivisionError:
                pass
            except StopIteration:
                return found

    assert_matches(total, lambda: ([1, 0, 1, 2],), pipeline, strict=False)


def test_an_adapter_goes_on_after_the_one_inside_it_has_stopped(pipeline):
    def totals(items):
        it = itertools.accumulate(map(lambda n: next(iter(range(n, 9))), items))
        return [next(it, None) for _ in items]

    assert_matches(totals, lambda: ([1, 9, 2],), pipeline, strict=False)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_a_loop_may_replace_the_keys_of_its_dict(size, pipeline):
    def renew(table):
        for _ in table:
            table[0] = table.pop(0)

    assert_matches(renew, lambda: (dict.fromkeys(range(size), 1),), pipeline, strict=False)


def test_a_view_is_one_object_and_an_equal_one_is_another(pipeline):
    def keep(a, kept):
        view = a[1:]
        kept += [view, a[1:]]
        for _ in range(len(a)):
            kept.append(a[:1])
        return view if len(a) else a, kept[1]

    assert_matches(keep, lambda: (np.arange(3.0), [np.ones(2)]), pipeline)


def test_a_named_tuple_may_get_an_iterator_of_its_own(pipeline):
    Pair = namedtuple("Pair", "a b")
    jitted = anfjit.jit(lambda pair: [x for x in pair], pipeline)
    assert [jitted(Pair(1, 2)) for _ in range(4)] == [[1, 2]] * 4
    Pair.__iter__ = lambda _: iter([7])
    assert jitted(Pair(1, 2)) == [7]


LEVEL = 1


def test_a_global_may_be_assigned_through_the_modules_dict(pipeline, monkeypatch):
    def assign(table):
        table["LEVEL"] = 5
        return LEVEL

    monkeypatch.setitem(globals(), "LEVEL", 1)
    jitted = anfjit.jit(assign, pipeline)
    assert [jitted({"LEVEL": 0}) for _ in range(4)] == [1] * 4
    assert jitted(globals()) == 5


def variable_of_the_caller(name):
    return sys._getframe(1).f_locals[name.lower()]


class Inspector:
    def find(self, name):
        return sys._getframe(1).f_locals[name.lower()]


def test_a_helper_finds_a_loops_variable_in_the_frame(pipeline):
    def by_a_function(a):
        for x in a:
            y = 2 * x
        return variable_of_the_caller("Y")

    def by_a_method(a):
        for x in a:
            y = 2 * x
        return Inspector().find("Y")

    hooks = [variable_of_the_caller]
    holders = [types.SimpleNamespace(hook=variable_of_the_caller)]

    def by_an_item(a):
        for x in a:
            y = 2 * x
        return hooks[0]("Y")

    def by_an_attribute(a):
        for x in a:
            y = 2 * x
        return holders[0].hook("Y")

    for last in by_a_function, by_a_method, by_an_item, by_an_attribute:
        assert_matches(last, lambda: (np.arange(50.0),), pipeline, strict=False)


def test_an_array_is_found_by_identity(pipeline):
    row = np.ones(2)
    assert anfjit.jit(lambda rows, row: row in rows, pipeline)([row], row) is True


def test_an_import_follows_sys_modules(pipeline, monkeypatch):
    def read():
        import settings_of_a_test

        return settings_of_a_test.size

    jitted = anfjit.jit(read, pipeline, strict=True)
    for size in (1, 50):
        monkeypatch.setitem(sys.modules, "settings_of_a_test", module := types.ModuleType("m"))
        module.size = size
        assert [jitted() for _ in range(4)] == [size] * 4


def test_an_instance_whose_type_alone_gave_the_answer_is_still_checked(pipeline):
    options = types.SimpleNamespace(limit=None)

    def is_open(given):
        return given.limit is None

    jitted = anfjit.jit(lambda: is_open(options), pipeline, strict=True)
    assert all(jitted() for _ in range(4))
    options.limit = 3
    assert not jitted()


def test_a_helpers_default_may_change_its_type(pipeline):
    grid, items = np.ones((2, 3)), [1]

    def helper(grid=grid, *, items=items):
        return len(grid), isinstance(items[0], int)

    jitted = anfjit.jit(lambda: helper(), pipeline, strict=True)
    assert {jitted() for _ in range(4)} == {(2, True)}
    items[0] = 1.5
    assert {jitted() for _ in range(4)} == {(2, False)}
    grid.shape = 3, 2
    assert jitted() == (3, False)


class Node:
    weight = 1

    def __init__(self, *kids):
        self.kids = list(kids)


@pytest.mark.parametrize("name", ["weight", "mark"])
def test_a_node_of_a_tree_may_gain_an_attribute(name, pipeline):
    def look(tree):
        return [(kid.weight, hasattr(kid, "mark")) for kid in tree.kids]

    jitted, tree = anfjit.jit(look, pipeline), Node(Node(Node(), Node()))
    assert [jitted(tree) for _ in range(4)] == [[(1, False)]] * 4
    setattr(tree.kids[0], name, 7)
    assert jitted(tree) == look(tree)
