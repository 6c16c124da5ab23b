"""A key that is looked up again takes no second search, unless the table may have changed."""

from collections import defaultdict

import pytest

import anfjit
from anfjit.passes.lower.objects.lookups import repeated_lookups
from support.compare import assert_matches


def counts(n):
    table = {}
    for i in range(n):
        key = i * i % 37
        if key in table:
            table[key] += 1
        else:
            table[key] = 1
    return table


def through_gaps_and_growth(n):
    table, seen, total = defaultdict(int), set(), 0
    for i in range(n):
        key = i * 7 % 101
        table[key] += i  # the store of the default may close the gaps
        total += table[key]
        if key not in seen:
            seen.add(key)
        total += key in seen
        if i % 3 == 0:
            total += table.pop(key)
            seen.discard(key)
        total += (key in table) + (key in seen)
    return total, table, seen


def changed_in_between(n):
    def drop(table, key, depth):
        return drop(table, key, depth - 1) if depth else table.pop(key, 0)

    first, second, found = {0: 0}, {0: 0}, []
    for i in range(n):
        key, other = i % 11, i * 5 % 11
        alias = first if i % 4 else second
        found.append(key in first)
        alias[other] = i
        found.append(key in first)
        if i % 3 == 0:
            alias.pop(other)
        found.append(key in first)
        for _ in range(2):
            found.append(key in first)
            first[key] = i
        found.append(key in first)
        drop(alias, key, 2)
        found.append(key in first)
        if i % 17 == 0:
            alias.clear()
        found.append(key in first)
    return found, first, second


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("function", [counts, through_gaps_and_growth, changed_in_between])
def test_look_ups_see_every_change(function, pipeline):
    assert_matches(function, lambda: (400,), pipeline)


def test_a_count_searches_once():
    graph = anfjit.jit(counts, strict=True).compile(5).graph
    repeated = repeated_lookups(graph)
    assert sorted(node.callee.name for node in repeated) == ["dict_get", "dict_set", "dict_set"]
    assert len(set(repeated.values())) == 1
