"""The example programs give CPython's results after `export` and `load`.

Each runs on `vm`, and a seeded share on `native` too; `ANFJIT_TEST_EXHAUSTIVE=1` runs all on both.
"""

import zlib

import numpy as np
import pytest

import anfjit
from support.cases import load
from support.compare import assert_same_outcome
from support.rounding import must_be_exact
from support.sampling import EXHAUSTIVE, third_in_ci

MODULES = ("language", "mutation", "edges", "arrays", "gradients")
NEED_KNOWN_LENGTHS = {"triangle_normals", "size_one_dimensions_broadcast"}  # cross, squeeze
CASES = {name: case for module in MODULES for name, case in load(module).items()}
CASES |= {
    name: (function, lambda make_args=make_args: make_args(0.002))
    for name, (function, make_args) in load("speed").items()
}
OTHERS = load("language_corners") | load("everyday")
CASES |= {name: OTHERS[name] for name in ("search_tree", "nested_functions_apart_call_each_other")}


def takes_plain_arguments(name):
    kinds = np.ndarray, np.generic, int, float, complex, str, type(None)
    return all(isinstance(argument, kinds) for argument in CASES[name][1]())


def pipelines_of(name):
    is_chosen = EXHAUSTIVE or zlib.crc32(name.encode()) % 4 == 0
    return ["vm", "native"] if is_chosen else ["vm"]


@pytest.mark.parametrize(
    "name",
    third_in_ci(
        [n for n in CASES if takes_plain_arguments(n)],
        0.25,
    ),
)
def test_case_matches_cpython_after_export(name, tmp_path):
    function, make_args = CASES[name]
    exact = must_be_exact(function, make_args)
    for pipeline in pipelines_of(name):
        dynamic = (len(name) + len(pipeline) // 4) % 2 == 0 and name not in NEED_KNOWN_LENGTHS
        anfjit.export(function, *make_args(), path=tmp_path / "case.anf", dynamic=dynamic)
        loaded = anfjit.jit(anfjit.load(tmp_path / "case.anf"), pipeline)
        assert_same_outcome(function, loaded, make_args, exact)
