"""The example programs give CPython's results on both back ends, with nothing left to Python."""

import functools

import numpy as np
import pytest

import anfjit
from support.cases import load, strict_cases
from support.compare import assert_matches, assert_same_outcome
from support.rounding import must_be_exact
from support.sampling import is_drawn, slow_unless

CASES = strict_cases() | load("scientific")


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [
        pytest.param(name, pipeline, marks=slow_unless(pipeline == "vm" or is_drawn(name, 0.25)))
        for name in CASES
        for pipeline in ("vm", "native")
        if pipeline == "vm" or is_drawn(name, 0.45)
    ],
)
def test_case_matches_cpython(name, pipeline):
    assert_matches(*CASES[name], pipeline, exact=must_be_exact(*CASES[name]))


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (lambda x: np.sqrt(x**2 + 1) / x.max() + (x > 0).sum() + np.cumsum(x), True),
        (lambda x: np.exp(x), False),
        (lambda x: x**3, False),
        (lambda x: x.std(), False),
        (lambda x: x * 1j, False),
    ],
)
def test_only_what_the_semantics_name_earns_a_tolerance(function, exact):
    assert must_be_exact(function, lambda: (np.ones(20),)) == exact


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("name", load("fallback"))
def test_fallback_gives_cpythons_result_and_warns(name, pipeline):
    with pytest.warns(anfjit.FallbackWarning):
        assert_matches(*load("fallback")[name], pipeline, strict=False)


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("name", load("sharing"))
def test_python_may_see_and_change_what_compiled_code_uses(name, pipeline):
    function, make_args = load("sharing")[name]
    with pytest.warns(anfjit.FallbackWarning, match="runs in Python") as caught:
        jitted = assert_matches(function, make_args, pipeline, strict=False)
    assert len(caught) == 1
    with_callbacks = jitted.compile(*make_args()).results["output"]
    assert_same_outcome(function, with_callbacks, make_args)


LIGHT = load("more_speed") | load("speed_scientific")
WORKLOADS = load("speed") | LIGHT


@pytest.mark.parametrize("name", [name for name in load("speed") if is_drawn(name, 0.5)])
@pytest.mark.slow
def test_workload_matches_cpython_natively(name):
    assert_matches(*WORKLOADS[name], exact=must_be_exact(*WORKLOADS[name]))


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [(name, "vm") for name in WORKLOADS] + [(name, "native") for name in LIGHT],
)
def test_small_workload_matches_cpython(name, pipeline):
    function, make_args = WORKLOADS[name]
    small = functools.partial(make_args, 0.002 if pipeline == "vm" else 0.02)
    assert_matches(function, small, pipeline, exact=must_be_exact(function, small))
