"""Python's objects are never rebuilt: a call fetches what it touches, and writes what it stored."""

import collections
import ctypes
import gc
import sys
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import anfjit
from anfjit.backends.native.runtime import live_allocations
from anfjit.ir.abi import layout
from support.boundary import BACKENDS, without_arbiter
from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.usefixtures(without_arbiter.__name__)


@dataclass
class Body:
    mass: float
    name: str = "body"

    def weight(self):
        return 10 * self.mass


class Node:
    def __init__(self, key, left=None, right=None):
        self.key, self.left, self.right = key, left, right


def chain(length):
    head = None
    for key in range(length):
        head = Node(key, None, head)
    return head


def check_warm(function, pipeline, *makers, strict=True):
    """Each maker after the first meets the code that those before it have left."""
    jitted = anfjit.jit(function, pipeline, strict=strict)
    for make_args in (makers[0], *makers):
        assert_same_outcome(function, jitted, make_args)
    return jitted


def copy_one(source, target, key):
    target[key] = source[key]


@BACKENDS
def test_a_loop_over_a_dict_that_a_call_only_reads_skips_no_key(pipeline):
    source, target = {i: i for i in range(30)}, {-1: 0}
    del source[0], source[1]
    jitted = anfjit.jit(copy_one, pipeline, strict=True)
    for key in source:
        jitted(source, target, key)
    assert list(target) == [-1, *range(2, 30)]


def work_then_store(out, i, n):
    total = 1.0
    for k in range(n):
        total = total * 0.5 + k
    out[i] = total


def take_all(queue, taken):
    while queue:
        taken.append(queue.pop())


def run_threads(function, *arguments):
    threads = [threading.Thread(target=function, args=own) for own in arguments]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_threads_lose_no_store_and_take_no_item_twice():
    store, take = (anfjit.jit(f, strict=True) for f in (work_then_store, take_all))
    out, queue, taken = [0.0] * 8, list(range(50_000)), []
    store([0.0], 0, 1), take([1], [2])
    run_threads(store, *((out, i, 3_000_000) for i in range(8)))
    run_threads(take, *[(queue, taken)] * 4)
    assert all(out) and sorted(taken) == list(range(50_000))


@BACKENDS
def test_what_was_not_stored_keeps_its_identity(pipeline):
    def change(values, table, body):
        values[1] += values[0]
        values.append(table["a"])
        table["b"] += 1.0
        body.mass += 1.0

    values, table, body = [0.5, 1.5, 2.5], {"a": 3.5, "b": 4.5}, Body(1.0, "a" * 100)
    before = values[0], values[2], table["a"], body.name
    anfjit.jit(change, pipeline, strict=True)(values, table, body)
    assert all(a is b for a, b in zip(before, (values[0], values[2], table["a"], body.name)))
    assert (values, table, body.mass) == ([0.5, 2.0, 2.5, 3.5], {"a": 3.5, "b": 5.5}, 2.0)


def test_a_warm_call_looks_only_at_what_it_touches():
    jitted = anfjit.jit(
        lambda bodies, table, root: bodies[0].mass + table[7] + root.key, strict=True
    )
    bodies, table, root = [Body(1.0) for _ in range(99)], dict.fromkeys(range(99), 2.0), chain(99)
    assert jitted(bodies, table, root) == 101
    bodies[50] = table[50] = root.right.right.key = object()
    assert jitted(bodies, table, root) == 101 and len(jitted._executor.phases) == 1


@BACKENDS
def test_an_instance_is_not_given_a_dict(pipeline):
    body = Body(1.0)
    assert anfjit.jit(lambda b: b.weight(), pipeline, strict=True)(body) == 10
    assert not any(type(part) is dict for part in gc.get_referents(body))


def total_weight(bodies, log):
    total = 0.0
    for body in bodies:
        log.append(total)
        total += body.weight()
    return total


def bodies_with(**attributes):
    bodies = [Body(1.0) for _ in range(40)]
    vars(bodies[30]).update(attributes)
    return bodies, []


@BACKENDS
def test_an_item_of_another_type_is_noticed_and_no_store_is_repeated(pipeline):
    check_warm(
        total_weight,
        pipeline,
        bodies_with,
        lambda: bodies_with(mass=3),
        lambda: bodies_with(weight=float),
    )


def edit_table(table, keys):
    for key in keys:
        if key in table:
            value = table.pop(key)
            if key % 2:
                table[key] = value + 1
        else:
            table[key] = len(table)
    return len(table)


@BACKENDS
@pytest.mark.parametrize("size", [0, 5, 40, 400])
def test_a_table_ends_with_cpythons_keys_in_cpythons_order(size, pipeline):
    keys = np.random.default_rng(size).integers(0, 60, 90).tolist()
    check_warm(edit_table, pipeline, lambda: ({k: k for k in range(size)}, keys))


def edit_list(items, queue, seen):
    items[-1] = items[2]
    items.insert(len(items) - 3, items.pop() + 1)
    del items[-6:-4]
    items.extend([7, 8])
    queue.append(queue.popleft())
    seen.discard(3)
    seen.add(items[1] + 100)
    return items[len(items)]


@BACKENDS
def test_an_exception_leaves_the_stores_before_it(pipeline):
    check_warm(
        edit_list, pipeline, lambda: (list(range(200)), collections.deque([1, 2]), set(range(50)))
    )


def insert(root, key):
    if root is None:
        return Node(key)
    if key < root.key:
        root.left = insert(root.left, key)
    else:
        root.right = insert(root.right, key)
    return root


def reverse(head):
    previous = None
    while head is not None:
        head.right, previous, head = previous, head, head.right
    return previous


def graft(head, last):
    for key in range(2):
        last = Node(key, None, last)
    head.right.right = last
    return head.right.right.right.key


def ring():
    head = chain(3)
    head.right.right.left = head
    return (head,)


@BACKENDS
def test_trees_and_linked_lists_go_in_and_out(pipeline):
    check_warm(insert, pipeline, lambda: (Node(5, Node(2), Node(8)), 3), lambda: (Node(1), 0))
    check_warm(reverse, pipeline, lambda: (chain(5),), ring)
    check_warm(chain, pipeline, lambda: (4,))
    check_warm(graft, pipeline, lambda: (chain(2), Node(3)))


def test_a_long_chain_needs_no_recursion_and_leaks_nothing():
    build, turn = (anfjit.jit(f, strict=True) for f in (chain, reverse))
    turn(build(3))
    gc.collect()  # or what earlier tests have left could go meanwhile
    before, probe = live_allocations(), build(100_000)
    count = sys.getrefcount(probe)
    assert turn(turn(probe)) is probe and probe.right.key == 99_998
    assert (live_allocations(), sys.getrefcount(probe)) == (before, count)


def grow(counts, log, rng, body, n):
    product = 1
    for k in range(1, n):
        counts[k % 3] += rng.integers(10)
        log.append(k)
        body.mass += 1
        product *= k
    return product


@BACKENDS
def test_a_call_whose_integer_outgrows_64_bits_has_each_effect_once(pipeline):
    def arguments(n):
        return lambda: (np.zeros(3), [0], np.random.default_rng(1), Body(0.0), n)

    with pytest.warns(anfjit.FallbackWarning, match="redone"):
        check_warm(grow, pipeline, arguments(5), arguments(30), arguments(30), strict=False)


@BACKENDS
@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_large_argument_or_an_overlap_is_undone_too(pipeline):
    def shift(target, source, n):
        target[0] = source[0] + 1
        return n + n

    def same_twice(n):
        return lambda: (x := np.zeros(2), x, n)

    check_warm(shift, pipeline, same_twice(1), same_twice(2**62), strict=False)


def one_past_a_sentinel(counts):
    counts[0] += 1
    best = sys.maxsize if counts[0] < 9 else 0
    return best + 1


def product_out_of_a_tuple(counts):
    counts[0] += 1
    large = tuple([1 << 62 for _ in counts])
    return large[0] * 4


@pytest.mark.parametrize("fn", [one_past_a_sentinel, product_out_of_a_tuple])
def test_a_large_constant_is_followed_to_the_overflow_after_a_store(fn):
    with pytest.warns(anfjit.FallbackWarning, match="redone"):
        check_warm(fn, "native", lambda: (np.zeros(3),), strict=False)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_undoing_a_call_wipes_out_nothing_of_another_threads():
    def count_then_grow(counts, i, n):
        for _ in range(n):
            counts[i] = counts[i] * 1.0 + 1.0
        return int(counts[i]) ** 9

    jitted, counts = anfjit.jit(count_then_grow), np.zeros(4)
    jitted(np.zeros(4), 0, 1), jitted(np.zeros(4), 0, 1)
    run_threads(jitted, *((counts, i, 100_000) for i in range(4)))
    assert counts.tolist() == [100_000] * 4


@BACKENDS
@pytest.mark.filterwarnings("error")
def test_a_line_is_printed_once_however_large_the_integers_get(pipeline, capsys):
    def powers(base, n):
        value = 1
        for k in range(n):
            value *= base
            if k % 10 == 0:
                print(k, value)

    powers(7, 31)
    expected = capsys.readouterr().out
    assert_matches(powers, lambda: (7, 31), pipeline, strict=False)
    assert capsys.readouterr().out == 2 * expected


def test_a_recursion_that_outgrows_its_threads_stack_is_redone():
    def visit(seen, i):
        seen[i] += 1
        return 1 + (visit(seen, i + 1) if i + 1 < len(seen) else 0)

    jitted, seen, found = anfjit.jit(visit), np.zeros(30_000), []
    jitted(np.zeros(30_000), 29_999)
    limit, size = sys.getrecursionlimit(), threading.stack_size(256 << 10)
    sys.setrecursionlimit(10**5)
    try:
        with pytest.warns(anfjit.FallbackWarning, match="redone"):
            run_threads(lambda: found.append(jitted(seen, 0)), ())
    finally:
        sys.setrecursionlimit(limit), threading.stack_size(size)
    assert found == [30_000] and (seen == 1).all()


def through_both(body, other, table):
    body.mass += 1.0
    other.mass += 2.0
    table["mass"] += 4.0
    return body.mass, other.mass, table["mass"]


@BACKENDS
@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize("shares", ["nothing", "instance", "table"])
def test_a_store_is_seen_through_a_shared_dict_of_attributes(shares, pipeline):
    def arguments():
        body, other = SimpleNamespace(mass=1.0), Body(1.0)
        if shares == "instance":
            other.__dict__ = vars(body)
        return body, other, vars(other) if shares == "table" else {"mass": 1.0}

    jitted = anfjit.jit(through_both, pipeline, strict=shares == "nothing")
    for _ in range(3):
        assert jitted(*arguments()) == through_both(*arguments())


def test_an_empty_list_is_committed_whatever_its_proxys_memory_held():
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    append = anfjit.jit(lambda items: items.append(1.5), strict=True)
    for _ in range(50):
        for block in [libc.malloc(160) for _ in range(16)]:  # of a proxy's size
            ctypes.c_int64.from_address(block + layout.PROXY_LOW).value = -4096
            ctypes.c_int64.from_address(block + layout.PROXY_HIGH).value = 0
            libc.free(block)
        append(items := [])
        assert items == [1.5]
