"""An error names the value, its origin and the fix."""

import dataclasses
import fractions

import numpy as np
import pytest

import anfjit
from anfjit import CompileError, FallbackWarning

LONG = np.ones(3, np.longdouble)
THIRD = fractions.Fraction(1, 3)


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def total(rows):
    found = 0
    for row in rows:
        found += row
    return found


def through_a_helper(start, items):
    return start + total(items)


def of_a_global(x):
    return x + np.sum(LONG)


def of_a_field(pair):
    return pair.second * 2


def length(node):
    count = 0
    while node is not None:
        count, node = count + 1, node.second
    return count


@pytest.mark.parametrize(
    ("f", "args", "value", "origin"),
    [
        (through_a_helper, (1, iter([2])), "a `list_iterator`", "the parameter `items`"),
        (of_a_global, (1.0,), "a float128 array", "the global `LONG`"),
        (of_a_field, (Pair(LONG, THIRD),), "a `fractions.Fraction`", "`pair.second`"),
        (total, ([THIRD],), "a `fractions.Fraction`", r"`rows\[0\]`"),
    ],
)
def test_an_opaque_value_is_named_by_class_and_origin(f, args, value, origin):
    pattern = f"(?s){value}.*it comes from.*{origin}.*hint: "
    with pytest.raises(CompileError, match=pattern):
        anfjit.jit(f, strict=True)(*args)
    with pytest.warns(FallbackWarning, match=pattern):
        anfjit.jit(f)(*args)


def test_shared_code_names_the_class_of_each_call():
    compiled = anfjit.jit(lambda x: x * 2, strict=True)
    for value, name in [(LONG, "float128"), (THIRD, "Fraction"), (2**70, "64 bits")]:
        with pytest.raises(CompileError, match=name):
            compiled(value)


def test_a_gradient_names_an_opaque_input():
    with pytest.raises(CompileError, match="(?s)float128 array.*parameter `weights`"):
        anfjit.grad(lambda weights: weights.sum())(LONG)


def test_export_refuses_a_linked_argument(tmp_path):
    with pytest.raises(CompileError, match="`Pair`, which holds its own kind"):
        anfjit.export(length, Pair(1.0, Pair(2.0, None)), path=tmp_path / "length.anf")
