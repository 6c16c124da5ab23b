"""Every function of the NumPy library, against NumPy, over dtypes and layouts.

Every row of the tables runs the library's own code on `vm`, on one dtype. The seed picks more rows
for `vm` and for `native`, each with a dtype and a layout. `ANFJIT_TEST_EXHAUSTIVE=1` runs every
combination.
"""

import functools
import operator
import random

import numpy as np
import pytest

import anfjit
from anfjit.backends import vm
from anfjit.ir import verify
from anfjit.ir.graph import all_graphs
from anfjit.passes.library.numpy.listing import numpy_entries
from anfjit.passes.library.registry import RULES
from anfjit.passes.optimize.inline import inline
from support.compare import assert_same_outcome
from support.rounding import may_round_differently, must_be_exact
from support.sampling import EXHAUSTIVE, SEED, is_drawn
from support.tables import LAYOUTS, ROWS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHARES = {"vm": 0.1, "native": 0.15}
ENTRIES = [entry for entry in numpy_entries() if entry.rule.stands_alone]
# These do their arithmetic in another order than NumPy, in ways that the graph does not show.
REGROUPED = {"np.gradient", "np.histogram"}
# This calls a routine of the native runtime, so `vm` cannot run its body.
NATIVE_ONLY = "np.random.default_rng"
# These stand for operators, or for a method of numbers, and have no name of their own in the list.
UNLISTED = {operator.matmul: "a @ b.T", operator.imatmul: "y @= ", np.generic.copy: "v[0].copy()"}


def with_all_bits(array):
    """Keeps the ties and zeros, but a copy that went through a narrower dtype would show."""
    return array * array.dtype.type(1.1) if array.dtype.kind in "fc" else array


def assert_agrees(row, compiled, dtype, layout, rounds):
    exact = not rounds and row.spellings.isdisjoint(REGROUPED)
    for lay_out in LAYOUTS[layout]:
        make_args = functools.partial(row.arguments, dtype, lay_out)
        assert_same_outcome(row.function, compiled, make_args, exact)
    if exact:
        make_args = functools.partial(row.arguments, dtype, lambda x: lay_out(with_all_bits(x)))
        assert_same_outcome(row.function, compiled, make_args)


def check_on_vm(row, dtype, layout):
    """First with NumPy's own functions, which checks the inferred types, and then with ours."""
    arguments = row.arguments(dtype, LAYOUTS[layout][0])
    jitted = anfjit.jit(row.function, "vm", strict=True)
    graph = jitted.compile(*arguments).graph
    rounds = may_round_differently(graph)
    assert_agrees(row, jitted, dtype, layout, rounds)

    if not row.raises(dtype):
        called = {own.name for own in all_graphs(graph) if own.reference}
        wanted = {entry.target.__name__ for entry in ENTRIES if entry.spelling in row.calls}
        assert wanted <= called, "a call was dropped, so its code would not run"

    inline(graph)
    verify(graph, typed=True)
    assert not any(own.reference for own in all_graphs(graph))
    assert_agrees(row, vm.compile_graph(graph), dtype, layout, rounds)


def check_natively(row, dtype, layout):
    rounds = not must_be_exact(row.function, lambda: row.arguments(dtype))
    assert_agrees(row, anfjit.jit(row.function, strict=True), dtype, layout, rounds)


CHECKS = {"vm": check_on_vm, "native": check_natively}


def home_of(row):
    """The back end on which it always runs."""
    return "native" if NATIVE_ONLY in row.calls else "vm"


def variants(row, pipeline):
    every = [(dtype, layout) for dtype in row.dtypes for layout in row.layouts]
    if pipeline not in (home_of(row), "native"):
        return []
    if EXHAUSTIVE:
        return every
    chosen = [(row.main_dtype, "C")] if pipeline == home_of(row) else []
    if is_drawn(pipeline + row.code, SHARES[pipeline]):
        # Each kind is as likely as any other, however many sizes it has.
        weights = [1 / sum(d.kind == dtype.kind for d in row.dtypes) for dtype, _ in every]
        chosen += random.Random(pipeline + row.code + SEED).choices(every, weights)
    return dict.fromkeys(chosen)


@pytest.mark.parametrize(
    ("pipeline", "row", "dtype", "layout"),
    [
        pytest.param(pipeline, row, dtype, layout, id=f"{pipeline}-{dtype}-{layout}-{row.code}")
        for row in ROWS
        for pipeline in CHECKS
        for dtype, layout in variants(row, pipeline)
    ],
)
def test_matches_numpy(pipeline, row, dtype, layout):
    CHECKS[pipeline](row, dtype, layout)


def test_every_listed_name_is_in_a_row_that_runs_to_its_end():
    used = set().union(*(row.spellings for row in ROWS if not row.raises(row.main_dtype)))
    assert [entry.name for entry in numpy_entries() if entry.spelling not in used] == []


def test_every_function_under_implements_is_in_a_row():
    assert all(any(code in row.code for row in ROWS) for code in UNLISTED.values())
    listed = {entry.rule.function for entry in ENTRIES} | {RULES[x].function for x in UNLISTED}
    functions = {rule.function for rule in RULES.values() if rule.stands_alone}
    names = sorted(f"{f.__module__}.{f.__name__}" for f in functions - listed)
    assert [name for name in names if ".scipy." not in name] == []  # those have their own tests
