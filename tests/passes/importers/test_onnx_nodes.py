"""ONNX's own node tests: a seeded share, or all of them under `ANFJIT_TEST_EXHAUSTIVE=1`."""

import os
import random

import numpy as np
import pytest

from support.onnx_backend import node_tests, outcome, with_constants


@pytest.mark.slow
def test_most_node_tests_pass_on_both_back_ends_and_none_is_wrong():
    names = sorted(node_tests())
    if not os.environ.get("ANFJIT_TEST_EXHAUSTIVE"):
        names = random.Random("0").sample(names, 50)
    cases = [node_tests()[name] for name in names]
    constant = [with_constants(case, place % 2) for place, case in enumerate(cases[::2])]
    for pipeline, chosen in ("vm", cases), ("native", cases), ("vm", constant):
        with np.errstate(all="ignore"):
            results = {case.name: outcome(case, pipeline) for case in chosen}
        assert {name: end for name, end in results.items() if end[0] in ("wrong", "crashed")} == {}
        assert sum(result == "passed" for result, _ in results.values()) >= 0.85 * len(chosen)
