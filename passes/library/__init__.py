"""Python's builtins and NumPy, written on top of the primitives.

Most of it is ordinary Python, which anfjit compiles. A test on a type or a constant is settled
while compiling, so only the side that is taken needs to make sense.
"""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

import numpy as np

from anfjit.ir.graph import Node
from anfjit.ir.types.bit_sources import unbound
from anfjit.ir.types.markers import RECOGNISED, CustomRule, Transformation
from anfjit.ir.types.numba import helper_of, is_prange
from anfjit.ir.types.values import is_known
from anfjit.passes.library import autodiff, numba, numpy, python, scipy
from anfjit.passes.library.autodiff import custom
from anfjit.passes.library.meta import S
from anfjit.passes.library.numba.dialect import call_helper
from anfjit.passes.library.numpy import assertions, ufunc_loops
from anfjit.passes.library.numpy.callbacks import call_vectorized
from anfjit.passes.library.python import constructors
from anfjit.passes.library.python.object_operators import operate_on_objects
from anfjit.passes.library.registry import RULES, Rule
from anfjit.passes.loading import load_modules

load_modules(python, numba, numpy, autodiff)

_CORE = (builtins, operator, math, np, np.linalg, np.fft)
# The first release left these to plug-ins, so they stay open.
_OPEN = frozenset(
    [
        "frozenset",
        "datetime64",
        "timedelta64",
        "isnat",
        "float16",
        "ndarray",
        "frombuffer",
        "from_dlpack",
    ]
)

__all__ = [
    "call_other",
    "describe",
    "is_constant_string_method",
    "is_own",
    "is_replaceable",
    "operate_on_objects",
    "rule_for",
]


def rule_for(function: Any) -> Rule | None:
    """That of a generator's bound method takes the generator first."""
    if is_prange(function):
        return RULES[range]
    try:
        rule = RULES.get(unbound(function) or RECOGNISED.get(function, function))
    except TypeError:  # unhashable
        return None
    if rule is None and scipy.is_candidate(function):
        scipy.load_rules()
        return ufunc_loops.rule_for(function) if type(function) is np.ufunc else RULES.get(function)
    return rule or assertions.rule_for(function)


def is_replaceable(function: Any) -> bool:
    """Whether a plug-in may say how it compiles: unless we do, and it is of Python's core or of
    NumPy's. So a plug-in keeps working when the library learns another package."""
    name = getattr(function, "__name__", "")
    is_core = any(vars(module).get(name) is function for module in _CORE)
    return name in _OPEN or not (is_core and function in RULES)


def describe(function: Any) -> str:
    """A function's name as users know it."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    module = getattr(function, "__module__", None) or "builtins"
    public = [part for part in module.split(".") if not part.startswith("_") and part != "builtins"]
    return ".".join([*public, name]) if isinstance(name, str) else repr(function)


def is_own(function: Any) -> bool:
    """Whether a function is part of the library, and so means nothing to CPython."""
    home = str(getattr(function, "__module__", ""))
    return home.startswith((__name__, "anfjit.passes.importers."))


def call_other(s: S, target: Any, positional: list[Node], keywords: dict[str, Node]) -> Node | None:
    """A call of what has no rule: the user's class, a `vectorize`, or an object of ours."""
    if isinstance(target, Transformation):
        return custom.call_transformed(s, target, positional, keywords)
    if isinstance(target, CustomRule):
        return custom.call_with_rule(s, target, positional, keywords)
    if (helper := helper_of(target)) is not None:
        return call_helper(s, helper, positional, keywords)
    if isinstance(target, type):
        return constructors.construct(s, target, positional, keywords)
    if type(target) is np.vectorize and not keywords:
        return call_vectorized(s, target, positional)
    return None


def is_constant_string_method(target: Any, positional: list[Node]) -> bool:
    """Its result is a constant too, which may go on to decide a type."""
    return getattr(target, "__objclass__", None) is str and all(
        is_known(node.type) for node in positional
    )
