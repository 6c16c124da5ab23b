"""Programs of which a part, or all, must be left to Python."""

import collections
import contextlib
import copy
import pickle
import functools
import io
import statistics
from decimal import Decimal
from fractions import Fraction

import numpy as np
from registry import case, rand


@case(lambda: (np.ma.masked_array([1.0, 2.0, 3.0], [False, True, False]),))
def masked_argument(x):
    total = 0.0
    for i in range(len(x)):
        if not x.mask[i]:
            total += x[i]
    return total, float(x.mean())


@case(lambda: (rand(5),))
def result_from_python_is_stored(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = statistics.median([x[i], 0.5, 0.7]) + np.i0(x[i])
    return out


@case(lambda: (6,))
def fractions_in_a_loop(n):
    total = 0
    for k in range(1, n):
        total += Fraction(1, k)
    return total == Fraction(137, 60), float(total)


@case(lambda: ([1, 2, 2, 3],))
def counter_and_deque(items):
    counts, queue = collections.Counter(items), collections.deque(items) * 2
    queue.rotate(1)
    return counts.most_common(1), [item for item in queue]


@case(lambda: (5,))
def loop_over_a_python_iterable(n):
    total = 0
    for key, value in collections.ChainMap({"a": n}, {"b": 2}).items():
        total += value * len(key)
    return total


@case(lambda: (4,))
def python_shuffles_a_local_list(n):
    items = list(range(n))
    np.random.Generator(np.random.SFC64(1)).shuffle(items)
    return items


@case(lambda: (2**70,))
def huge_integer_argument(n):
    return n // 3, n > 5, -n


@case(lambda: (21,))
def overflow_is_redone(n):
    total = 1
    for k in range(1, n + 1):
        total *= k
    return total


@case(lambda: (-8.0,))
def power_turns_complex(x):
    return x**0.5


@case(lambda: (rand(2),))
def context_manager_from_python(x):
    with contextlib.redirect_stdout(io.StringIO()) as captured:
        print(len(x))
    with contextlib.suppress(IndexError):
        x[0] = -1.0
        x[5] = 0.0
    return captured.getvalue()


@functools.cache
def cached_row(n):
    return [0] * n


@case(lambda: (2,))
def cached_function_returns_a_list(n):
    cached_row.cache_clear()
    cached_row(n).append(1)
    return len(cached_row(n))


@case(lambda: ([[1.0], [2.0]],))
def pickled_copy_of_an_argument(rows):
    twin = pickle.loads(pickle.dumps(rows))
    twin[0].append(3.0)
    rows[1][0] = 5.0
    return twin


@case(lambda: ("3 4.5 x",))
def parsing_text(line):
    numbers = []
    for word in line.split():
        try:
            numbers.append(float(word))
        except ValueError as error:
            numbers.append(len(error.args))
    return numbers


@case(lambda: (np.array(["a", "bc"]), np.array([1, "x"], dtype=object)))
def arrays_of_text_and_objects(names, things):
    return [len(name) for name in names], things[0] + 1, np.char.upper(names).tolist()


@case(lambda: (1.5,))
def exception_from_python_is_caught(x):
    try:
        return float(Decimal(x) / Decimal(0))
    except ZeroDivisionError:
        return -1.0


@case(lambda: (3,))
def returns_a_generator(n):
    return list(reversed(collections.UserList(k * k for k in range(n))))


@case(lambda: (False,))
def undefined_name_in_a_branch_not_taken(flag):
    if flag:
        return not_defined_anywhere
    return 1


@case(lambda: (rand(3),))
def python_writes_to_a_local_array(x):
    y = x * 2
    before = y + 1
    np.random.Generator(np.random.SFC64(0)).shuffle(y)
    return before, y


def leaves(tree):
    if isinstance(tree, list):
        for branch in tree:
            yield from leaves(branch)
    else:
        yield tree


@case(lambda: ([1, [2, [3, 4]], 5],))
def lists_nested_to_any_depth(tree):
    return sum(leaves(tree))
