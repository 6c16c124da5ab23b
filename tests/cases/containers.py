"""Sets, dicts and lists under long runs of changes, in which their order is observed."""

from collections import deque

import numpy as np
from registry import case, ints


def script(length=3000, keys=200):
    """Rows of an operation and two operands."""
    return lambda: (np.stack([ints(n, length, seed=n) for n in (16, keys, keys + 1)], axis=1),)


@case(script())
def set_of_integers_keeps_pythons_order(steps):
    keys, seen = set(), []
    for operation, a, b in steps:
        key = (int(a) - 20) << (int(b) % 4 * 18)
        if operation < 8:
            keys.add(key)
        elif operation < 12:
            keys.discard(key)
        elif operation == 12 and keys:
            seen.append(keys.pop())
        elif operation == 13 and keys:
            seen.append(next(iter(keys)))
        elif operation == 14 and a < 10:
            seen.extend(keys)
    return seen, keys


@case(script(keys=12))
def set_of_tuples_keeps_pythons_order(steps):
    keys, seen = set(), []
    for operation, a, b in steps:
        if operation < 9:
            keys.add((int(a) - 2, int(b)))
        elif operation < 14:
            keys.discard((float(a), int(b)))
        elif keys:
            seen.append(keys.pop())
    return seen, list(keys), keys


@case(lambda: ([2**61 - 1, 2**61, -(2**61), -(2**63), 2**63 - 1, 0, 1, -1, -2, 2**62 - 2, 7],))
def set_of_extreme_integers(values):
    return list(set(values)), [float(v) in set(values) for v in values[:3]]


@case(script())
def set_of_strings_under_changes(steps):
    keys, sizes = set(), []
    for operation, a, _ in steps:
        if operation < 8:
            keys.add(chr(a + 40))
        elif operation < 14:
            keys.discard(chr(a + 40))
        elif keys:
            keys.add(keys.pop())
        sizes.append(sum(ord(key) for key in keys))
    return sizes, keys


@case(lambda: (5,))
def key_taken_out_and_put_back_in_a_loop(n):
    numbers, letters, seen = set(range(n)), set("abcdefg"[:n]), []
    for number in numbers:
        numbers.remove(number)
        seen.append(sum(numbers))
        numbers.add(number)
    for letter in letters:
        letters.remove(letter)
        seen.append(sum(map(ord, letters)))
        letters.add(letter)
    return sorted(seen)


@case(script())
def dict_as_a_queue_and_a_stack(steps):
    table, seen = {}, []
    for operation, a, b in steps:
        if operation < 7:
            table[a] = table.pop(a, 0) + b
        elif operation < 10:
            table.pop(a, None)
        elif operation == 10 and table:
            seen.append(table.popitem())
        elif operation == 11 and table:
            oldest = next(iter(table))
            seen.append((oldest, table.pop(oldest)))
        elif operation == 12 and table:
            seen.append(next(reversed(table.items())))
        elif operation == 13 and a < 10:
            seen.extend([(x, y) for x in table for y in table if x + y == b])
        elif operation == 14 and a < 10:
            seen.extend(reversed(table.items()))
    return seen, table


@case(lambda: (0,))
def pop_from_an_empty_set(n):
    return set(range(n)).pop()


@case(script(400, 30))
def set_operators_in_place(steps):
    keys, seen = set(), []
    for operation, a, b in steps:
        other = set(range(a, b))
        if operation < 5:
            keys |= other
        elif operation < 8:
            keys -= other
        elif operation < 13:
            keys ^= other
        else:
            keys &= other
        seen.append((sorted(keys), keys <= other, keys >= other, keys.isdisjoint(other)))
    return seen


@case(lambda: (4,))
def set_combined_with_itself(n):
    a, b, c = set(range(n)), set(range(n)), set(range(n))
    a -= a
    b ^= b
    c &= c
    c |= c
    return a, b, c, c.issubset([0, 1, 2, 3, 3]), c.issuperset([1, 1, 1, 1, 1, 2])


@case(lambda: (3,))
def intersection_takes_the_keys_of_the_smaller_set(n):
    whole, real = set(range(n)), {float(i) for i in range(2 * n)}
    return sorted(whole & real), sorted(real & whole), sorted(whole.intersection(list(real)))


@case(lambda: (3,))
def set_updated_by_a_list_with_an_operator(n):
    keys = {n}
    keys |= [1]


@case(script(600, 24))
def slices_assigned_and_deleted(steps):
    items, seen = [], []
    for operation, a, b in steps:
        start, stop = int(a) - 8, int(b) - 8
        if operation < 4:
            items.insert(start, [stop])
        elif operation < 9:
            items[start:stop] = [[i] for i in range(2 * operation - 8)]
        elif operation < 11:
            del items[start:stop]
        else:
            del items[start : stop : (operation - 13) * 2 + 1]
        seen.append([item[0] for item in items])
    return seen


@case(lambda: (6,))
def reversed_deque_and_views(n):
    table = {i: i * 0.5 for i in range(n)}
    del table[2]
    return list(reversed(deque(range(n)))), list(reversed(table)), list(reversed(table.values()))


@case(script(150, 9))
def sorting_is_stable_in_any_starting_order(steps):
    numbers, found = [int(a) for _, a, _ in steps], []
    for items in (numbers, sorted(numbers), list(range(40, 0, -1)), [*range(70), 3], numbers[:1]):
        pairs, zeros = list(enumerate(items)), [0.0 * (item - 4) for item in items]
        found.append((sorted(items), sorted(zeros, reverse=True)))
        found.append((sorted(pairs, key=lambda pair: pair[1], reverse=True), zeros))
    return found


@case(script(200, 30))
def deque_loses_items_at_any_place(steps):
    queue, seen = deque(), []
    for operation, a, _ in steps:
        if operation < 9:
            queue.append([a])
        elif [a] in queue:
            queue.remove([a])
        seen.append([item[0] for item in queue])
    return seen


@case(lambda: (3,))
def list_repeated_in_place(n):
    once, twice, never = [n], [n, 1], [n]
    aliases = once, twice, never
    once *= n
    twice *= n
    never *= -n
    return aliases


@case(lambda: (9,))
def set_updated_by_displays(n):
    keys = set()
    for i in range(n):
        kept = {i, 2 * i}
        keys ^= kept
        keys |= {i + n, float(i + n), (i, "a")}
        keys -= {i - 2, "b"}
        keys ^= {i, i}
    small = set(keys)
    small &= {1, 16, -1}
    return keys, kept, small
