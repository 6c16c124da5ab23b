"""The corners of each feature of the language and its standard library."""

import abc
import bisect
import enum
import functools
import heapq
import itertools
import math
import operator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from registry import case, rand

TABLE = {"low": 0.1, "high": 2.5}
WEIGHTS = [0.2, 0.3, 0.5]

# Control flow


@case(lambda: (27,))
def collatz_while_true(n):
    steps = 0
    while True:
        if n == 1:
            return steps
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1


@case(lambda: (rand(4, 4), 0.5))
def nested_else_and_continue(grid, level):
    rows = []
    for i in range(len(grid) - 1, -1, -1):
        for value in grid[i]:
            if value < level / 4:
                break
        else:
            rows.append(i)
            continue
        rows.append(-i)
    return rows


@case(lambda: ([1.0, 0.0, 4.0],))
def finally_runs_on_return_and_continue(values):
    log = []
    for value in values:
        try:
            if value > 2:
                return log, 1 / value
            1 / value
            continue
        except ZeroDivisionError as error:
            log.append(-1)
        finally:
            log.append(len(log))
    return log, 0.0


class Diverged(RuntimeError):
    pass


@case(lambda: (3.0, 50))
def own_exception_with_message_raises(x, limit):
    for step in range(limit):
        x = x * x
        if x > 1e6:
            raise Diverged(f"step {step}: {x:.3e}")
    return x


@case(lambda: ([3, 0], 7))
def reraise_from_nested_handlers(divisors, n):
    total = 0
    for d in divisors:
        try:
            try:
                total += n // d
            except (KeyError, ZeroDivisionError):
                total += 100
                raise
        except ArithmeticError:
            total += 1000
    return total


@case(lambda: (np.array([0.0, 2.0]),))
def errstate_block(x):
    with np.errstate(divide="ignore"):
        y = 1 / x
    return y


@case(lambda: (2.0,))
def import_inside_function(x):
    import math as m
    from math import floor

    return floor(m.sqrt(x) * 10)


class Point(NamedTuple):
    x: float
    y: float


@case(lambda: ([Point(0.0, 0.0), Point(0.0, 2.0), Point(1.0, 1.0), Point(3.0, 1.0)],))
def match_class_patterns(points):
    kinds = []
    for point in points:
        match point:
            case Point(0, 0):
                kinds.append("origin")
            case Point(x=0, y=y) | Point(x=y, y=0):
                kinds.append(f"axis {y}")
            case Point(x, y) if x == y:
                kinds.append("diagonal")
            case _:
                kinds.append("other")
    return kinds


@case(lambda: ([1, 2, 3, 4], {"size": 3, "rate": 2}))
def match_star_and_mapping(items, options):
    match items:
        case []:
            return None
        case [first, *middle, last]:
            match options:
                case {"size": size, **rest}:
                    return first + last, middle, size, rest


# Functions


@case(lambda: (12,))
def memoised_inner_recursion(n):
    known = {}

    def fib(k):
        if k < 2:
            return k
        if k not in known:
            known[k] = fib(k - 1) + fib(k - 2)
        return known[k]

    return fib(n), len(known)


def make_counter(step=1):
    count = 0

    def advance(times=1):
        nonlocal count
        count += step * times
        return count

    return advance


@case(lambda: (3,))
def counters_keep_their_own_state(step):
    a, b = make_counter(), make_counter(step)
    return a(), b(), a(times=5), b(2)


def twice(function):
    def wrapper(*args, **kwargs):
        return function(function(*args, **kwargs), **kwargs)

    return wrapper


@twice
def damp(x, rate=0.5):
    return x * rate


@case(lambda: (rand(3),))
def decorated_helper(x):
    return damp(x, rate=0.25)


@case(lambda: (0.3, 2))
def function_chosen_at_run_time(x, which):
    choices = (math.sin, math.cos, lambda t: t * t)
    return choices[which](x), [f(x) for f in choices]


def describe(**options):
    return sum(options.values()) + options.get("missing", 10), "b" in options, len(options)


@case(lambda: (1.5,))
def keyword_options_are_a_mapping(x):
    return describe(a=x, b=2)


@case(lambda: (rand(3, 4), 1, True))
def axis_argument_becomes_static(x, axis, keep):
    return x.sum(axis=axis, keepdims=keep)


# Generators


def fibonacci():
    a, b = 0, 1
    while True:
        yield a
        a, b = b, a + b


@case(lambda: (10,))
def endless_generator_is_lazy(n):
    small = list(itertools.takewhile(lambda v: v < 4 * n, fibonacci()))
    return small, list(itertools.islice(fibonacci(), 2, n, 3))


def noisy(log, name, count):
    for i in range(count):
        log.append(name * 10 + i)
        yield i


@case(lambda: (3,))
def zipped_generators_interleave(n):
    log = []
    pairs = list(zip(noisy(log, 1, n + 1), noisy(log, 2, n)))
    return pairs, log


@case(lambda: ([5, 6, 7, 8, 9],))
def iterator_keeps_its_place(items):
    numbered = enumerate(items)
    first = next(numbered)
    for _, item in numbered:
        if item == 7:
            break
    return first, list(numbered), next(numbered, None)


def flattened(rows):
    for row in rows:
        if not row:
            return
        yield from row
        yield -1


@case(lambda: ([[1, 2], [3], [], [4]],))
def yield_from_and_early_return(rows):
    return list(flattened(rows))


@case(lambda: ([1, 2, 3], [0.5, 1.5]))
def itertools_combinatorics(a, b):
    return (
        list(itertools.product(a, b)),
        list(itertools.permutations(a, 2)),
        list(itertools.permutations(a)),
        list(itertools.combinations_with_replacement(a, 2)),
        list(itertools.combinations(a, 4)),
    )


@case(lambda: ([1, 2, 3, 4], [0.5, 1.5]))
def itertools_streams(a, b):
    return (
        list(itertools.chain(a, b)),
        list(itertools.pairwise(a)),
        list(itertools.zip_longest(a, b)),
        list(itertools.accumulate(a, operator.mul, initial=2)),
        list(map(operator.sub, a, itertools.cycle(b))),
        list(filter(lambda v: v % 2, itertools.dropwhile(lambda v: v < 2, a))),
        functools.reduce(max, a),
    )


@case(lambda: ([1, 2, 3], [1, 2]))
def strict_zip_raises(a, b):
    return [x + y for x, y in zip(a, b, strict=True)]


@case(lambda: (rand(2, 3),))
def tuple_of_a_generator(x):
    return np.zeros(tuple(n + 1 for n in x.shape)), tuple(v for v in x[0] if v > 0.3)


# Containers


@case(lambda: (list(range(10)),))
def list_slices_assigned_and_deleted(items):
    items[2:5] = [0]
    items[::3] = [7, 8, 9]
    del items[1::4]
    items.remove(8)
    items *= 2
    return items.index(7), items.count(9), items[::-2]


@case(lambda: ([(2, "b"), (1, "z"), (2, "a"), (1, "z")] * 5,))
def stable_sorting_both_ways(pairs):
    by_first = operator.itemgetter(0)
    return sorted(pairs), sorted(pairs, key=by_first, reverse=True), min(pairs), max(pairs)


@case(lambda: (200,))
def dict_with_removals_keeps_order(n):
    table = {k: k * k for k in range(n)}
    for k in range(0, n, 3):
        del table[k]
    for k in range(0, n, 6):
        table[k] = -k
    return table, table.pop(4), table.pop(-1, None), len(table)


@case(lambda: ())
def equal_numbers_are_one_key():
    table = {1: "int", 2.5: "float", None: "none"}
    table[1.0] = "again"
    table[np.int64(2)] = "numpy"
    return table, table[True], 2.0 in table, 3 in table


@case(lambda: ({"a": 1}, "b"))
def missing_key_raises(table, key):
    return table[key]


@case(lambda: ({1: 1, 2: 2},))
def growing_a_dict_while_iterating_raises(table):
    for key in table:
        table[key + 10] = 0


@case(lambda: ([40, 3, 17, -5, 1000, 3, 8, 64, 9, 23, 77],))
def set_is_visited_in_pythons_order(values):
    return list(set(values)), [pair for pair in {(v % 5, v % 3) for v in values}]


@case(lambda: ({1, 2, 3}, {3, 4}))
def set_algebra_and_mutation(a, b):
    results = a | b, a & b, a - b, a ^ b, a <= b, {3} < b, a == {3, 2, 1}
    a -= b
    b.discard(4)
    b.add(9)
    return results


def one_list_twice():
    items = [1.0]
    return items, items, [items, items]


@case(one_list_twice)
def one_list_reached_three_ways(a, b, nested):
    a.append(2)
    nested[0].append(3.0)
    return len(b), nested[1] is a, b


@case(lambda: ([[0] * 3 for _ in range(2)], []))
def nested_list_argument_and_late_error(grid, log):
    for i in range(3):
        log.append(i)
        grid[i][i] = 0.5


@case(lambda: (rand(3),))
def global_containers(x):
    return sum(w * v for w, v in zip(WEIGHTS, x)) * TABLE["high"]


@case(lambda: ([5.0, 1.0, 4.0, 2.0, 3.0, 0.5],))
def heap_and_bisection(values):
    heapq.heapify(values)
    heapq.heappushpop(values, 2.5)
    ordered = []
    for value in values:
        bisect.insort(ordered, value)
    return ordered, heapq.nlargest(2, values), bisect.bisect_right(ordered, 2.5)


# Strings


@case(lambda: (["kitten", "sitting", "", "naïve ✓"],))
def strings_as_data(words):
    lengths = {word[::-1]: len(word) for word in words}
    shifted = "".join(chr(ord(c) + 1) for c in words[0])
    tests = "itt" in words[1], words[0].startswith("kit"), words[0] < words[1], words[1].count("t")
    return lengths, shifted + "-" * 3, tests, sorted(words), ", ".join(words)


@case(lambda: (3, 0.5))
def formatted_keys(n, x):
    table = {f"w{i}": i * x for i in range(n)}
    return table, table["w" + str(n - 1)], "%d items" % n, f"{x!r:>6}|{n:03d}"


# Classes


class Shape(abc.ABC):
    sides = 0

    def __init__(self, scale):
        self.scale = scale

    @abc.abstractmethod
    def area(self): ...

    def __lt__(self, other):
        return self.area() < other.area()

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def half(x):
        return x / 2


class Square(Shape):
    sides = 4

    def area(self):
        return self.scale**2


class Triangle(Shape):
    sides = 3

    def __init__(self, scale, height=2.0):
        super().__init__(scale)
        self.height = height

    def area(self):
        return self.half(self.scale * self.height)


@case(lambda: (3.0,))
def inheritance_and_dispatch(scale):
    shapes = [Square(scale), Triangle(scale), Square.unit(), Triangle.unit()]
    return [(s.sides, s.area(), isinstance(s, Square)) for s in sorted(shapes)]


class Window:
    __slots__ = ("_size", "items")

    def __init__(self, size):
        self.items = []
        self.size = size

    @property
    def size(self):
        return self._size

    @size.setter
    def size(self, value):
        self._size = max(value, 1)

    def __call__(self, x):
        self.items = (self.items + [x])[-self.size :]
        return sum(self.items) / len(self)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]

    def __iter__(self):
        yield from reversed(self.items)


@case(lambda: (rand(5), 3))
def class_with_slots_and_protocols(samples, size):
    window = Window(size)
    return bool(window), [window(x) for x in samples], window[0], list(window)


@dataclass(order=True)
class Job:
    cost: float
    name: str = field(default="job", compare=False)
    history: list = field(default_factory=list, compare=False)

    def __post_init__(self):
        self.history.append(self.cost)


@case(lambda: (2.0,))
def dataclass_features(cost):
    a, b = Job(cost), Job(cost / 2, "small")
    return min(a, b), a == Job(cost, "other"), replace(a, cost=9.0).history


@dataclass(frozen=True)
class Settings:
    rate: float
    method: str


@case(lambda: (Settings(0.1, "euler"),))
def frozen_dataclass_raises(settings):
    if settings.method == "euler":
        settings.rate = 0.2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 3


@case(lambda: (3,))
def enum_lookup_and_iteration(value):
    level = Level(value)
    return level, level.name, level > Level.LOW, {member: member * 2.0 for member in Level}


# Numbers


@case(lambda: (2**40 + 1, 1000))
def wide_hashes(seed, n):
    state = small = seed
    for _ in range(n):
        state = (state * 6364136223846793005 + 1442695040888963407) % (2**61 - 1)
        small = (small * 6364136223846793005 + 1) & 0xFFFFFFFFFFFF
    return state, small, pow(seed, n, 2**61 - 1), -seed * seed % -1000003


@case(lambda: (360, 84))
def integer_mathematics(a, b):
    roots = math.isqrt(a), math.isqrt(2**62 - 1)
    counts = math.comb(60, 30), math.perm(9, 3), math.factorial(15), a.bit_length()
    return math.gcd(a, b), math.lcm(a, b), roots, counts, round(1250, -2), round(1350, -2)


@case(lambda: ([0.1] * 10 + [1e100, 1.0, -1e100],))
def float_mathematics(values):
    special = math.erf(0.5), math.gamma(4.5), math.modf(-2.5), math.isclose(0.1 + 0.2, 0.3)
    rounded = [round(v, 2) for v in (0.125, 0.375, 2.675, 1.005, -0.001)]
    return math.fsum(values), sum(values), math.prod(values[:3]), special, rounded


# Context managers and builtins


class Tally:
    def __init__(self):
        self.events = []

    def __enter__(self):
        self.events.append(1)
        return self

    def __exit__(self, kind, error, traceback):
        self.events.append(2 if error is None else 3)
        return error is not None


@case(lambda: (rand(2),))
def own_context_manager_suppresses(x):
    tally = Tally()
    for i in range(3):
        with tally as seen:
            seen.events.append(x[i])
    return tally.events


@case(lambda: (2.5, [3, 1, 2]))
def assorted_builtins(x, items):
    tally = Tally()
    setattr(tally, "events", items[slice(1, None)])
    texts = format(x, ".2f"), repr(x), str(items)
    flags = callable(abs), hasattr(tally, "other"), isinstance(x, (int, float)), type(x) is float
    return getattr(tally, "events"), getattr(tally, "other", 0), texts, flags, divmod(x, -2)


@case(lambda: ([[1, 2], [3]], [0.5]))
def lists_of_two_types_meet_in_a_loop(a, b):
    for items in (a[0], b):
        items.append(len(items))
    return max([], default=-1), min(a, key=len), list(itertools.chain(a[1], b))


def guarded_ratio(n, log):
    try:
        return 6 // n
    finally:
        log.append(n)
        if n <= 1:
            return -1


@case(lambda: ([0, 1, 2, 3, 4, 5, 6],))
def finally_that_leaves_overrides(values):
    log, total = [], 0
    for n in values:
        try:
            total += guarded_ratio(n, log)
            total += 100 // (n - 3)
            if n == 4:
                continue
            total += 1000
        finally:
            log.append(-n)
            if n == 3:
                continue
            if n == 5:
                break
        total += 10_000
    return total, log
