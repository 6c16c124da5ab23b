"""The checks of `np.testing`. That module is slow to import, so they are found by name."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from anfjit.passes.library.registry import Rule, RuleKind


def rule_for(function: Any) -> Rule | None:
    testing = sys.modules.get("numpy.testing")
    for own in (assert_allclose, assert_array_equal) if testing is not None else ():
        if getattr(testing, own.__name__, None) is function:
            return Rule(own, RuleKind.PYTHON)
    return None


def _have_one_shape(a: Any, b: Any) -> bool:
    return a.ndim == 0 or b.ndim == 0 or a.shape == b.shape


def assert_allclose(
    actual: Any,
    desired: Any,
    rtol: Any = 1e-7,
    atol: Any = 0,
    equal_nan: bool = True,
    err_msg: str = "",
    verbose: bool = True,
) -> None:
    a, b = np.asarray(actual), np.asarray(desired)
    if not (_have_one_shape(a, b) and np.allclose(a, b, rtol, atol, equal_nan)):
        raise AssertionError(f"Not equal to tolerance\n{err_msg}")


def assert_array_equal(actual: Any, desired: Any, err_msg: str = "", verbose: bool = True) -> None:
    a, b = np.asarray(actual), np.asarray(desired)
    if not (_have_one_shape(a, b) and np.all((a == b) | (np.isnan(a) & np.isnan(b)))):
        raise AssertionError(f"Arrays are not equal\n{err_msg}")
