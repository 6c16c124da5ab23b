"""What cannot work for its types raises only where it is reached."""

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])


def test_a_test_excludes_a_member_of_a_union(pipeline):
    def norms(x, orders):
        return [np.max(x) if p == "inf" or p is None else np.sum(x**p) for p in orders]

    assert_matches(norms, lambda: (np.arange(3.0), [1, 2.0, "inf", None]), pipeline)


def test_each_raises_cpythons_exception(pipeline):
    def attempt(x, which):
        match which:
            case 0:
                return np.power(x, "inf")
            case 1:
                return np.dot(x, None)
            case 2:
                return which @ which
            case 3:
                return x["field"]
            case 4:
                return x[0][1]
            case 5:
                return x(which)
            case 6:
                return "text".shape
        return x

    jitted = anfjit.jit(attempt, pipeline, strict=True)
    for which in range(8):
        assert_same_outcome(attempt, jitted, lambda: (np.ones(2), which))


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_an_empty_array_takes_any_operand(pipeline):
    assert_matches(lambda x: x * None, lambda: (np.ones(0),), pipeline, strict=False)


def test_a_list_is_spread_over_a_library_function(pipeline):
    def spread(x, limits):
        grid = np.meshgrid(*[x * k for k in range(2)])
        shared = set.intersection(*[{k, 1} for k in range(len(limits) + 1)])
        return grid, shared, np.linspace(*limits, 3), np.clip(x, *limits), np.hypot(*limits)

    assert_matches(spread, lambda: (np.arange(3.0), [0.5, 1.5]), pipeline, exact=False)


@pytest.mark.parametrize(
    "function",
    [lambda x: min(x, 2, default=0), lambda x: max([x], other=0), lambda x: max(x, 2, a=1)],
)
def test_min_and_max_refuse_other_keywords(function, pipeline):
    assert_matches(function, lambda: (1,), pipeline)
