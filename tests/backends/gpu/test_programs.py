"""The example programs, their gradients and the benchmark's workloads match CPython on a device."""

import functools

import pytest

import anfjit
from anfjit.backends.gpu.launching import Launch
from support.cases import load, strict_cases
from support.compare import assert_same_outcome
from support.derivatives import assert_gradient
from support.devices import PIPELINE, assert_matches_on_device, assert_nvrtc_compiles, counting
from support.rounding import must_be_exact
from support.sampling import is_drawn

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.slow]
CASES, GRADIENTS, WORKLOADS = strict_cases(), load("gradients"), load("speed")

# Of each workload, words on the lines that must become kernels.
HOT_LINES = {
    "escape_counts": ["for row in"],
    "sparse_matvec": ["for row in"],
    "gravity": ["for i in"],
    "blur": ["for i in"],
    "option_prices": ["return spot"],
    "great_circle": ["return 12742"],
    "softmax": ["return shifted"],
    "standardize_columns": ["return (table"],
    "nearest_centre": ["np.argmin"],
    "attention": ["q @ k", "return shifted"],
    "worst_drawdown": ["np.cumsum", "np.maximum.accumulate"],
    "heat": ["+= 0.2"],
    "life": ["around == 3"],
    "eliminate": ["/= a[k, k]", "np.outer"],
    "best_path_score": ["+ moves"],
}


def drawn(names, share):
    """At least one."""
    return [name for name in names if is_drawn(f"{name} on a device", share)] or [*names][:1]


@pytest.mark.parametrize("name", drawn(CASES, 0.02))
def test_case_matches_cpython(name):
    assert_matches_on_device(*CASES[name], exact=must_be_exact(*CASES[name]))


@pytest.mark.parametrize("name", drawn(GRADIENTS, 0.04))
def test_gradient_agrees_with_finite_differences(name):
    function, make_args = GRADIENTS[name]
    assert_gradient(function, make_args(), PIPELINE)


@pytest.mark.parametrize("name", HOT_LINES)
def test_a_workloads_hot_loops_run_as_kernels_that_spill_no_register(name, device, monkeypatch):
    function, make_args = WORKLOADS[name]
    small = functools.partial(make_args, 0.2 if name == "best_path_score" else 0.1)
    compiled, ran = anfjit.jit(function, PIPELINE, strict=True), set()
    resource = compiled.compile(*small())
    run = Launch.run
    monkeypatch.setattr(Launch, "run", lambda *x: ran.add(x[0].signature.name) or run(*x))
    with counting() as counts:
        exact = name != "worst_drawdown" and must_be_exact(function, small)
        assert_same_outcome(function, compiled, small, exact)
    kernels = resource.results["loops"].device.kernels
    lines = "".join(own.span.text for own in kernels if own.signature.name in ran)
    assert [words for words in HOT_LINES[name] if words not in lines] == []
    assert not counts["failures"] and counts["uploads"] <= 4
    assert_nvrtc_compiles(resource, may_spill=False)
