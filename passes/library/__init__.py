"""Python's builtins and NumPy, written on top of the primitives.

Most of it is ordinary Python, which anfjit compiles. A test on a type or a constant is settled
while compiling, so only the side that is taken needs to make sense.
"""

from __future__ import annotations

from typing import Any

from anfjit.passes.library import arrays, language
from anfjit.passes.library.language.containers import check_mutable, check_storable
from anfjit.passes.library.language.operators import operate_on_objects
from anfjit.passes.library.registry import RULES, Rule
from anfjit.passes.loading import load_modules

load_modules(language, arrays)

__all__ = ["check_mutable", "check_storable", "describe", "operate_on_objects", "rule_for"]


def rule_for(function: Any) -> Rule | None:
    try:
        return RULES.get(function)
    except TypeError:  # unhashable
        return None


def describe(function: Any) -> str:
    """A function's name as users know it."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    module = getattr(function, "__module__", None) or "builtins"
    public = [part for part in module.split(".") if not part.startswith("_") and part != "builtins"]
    return ".".join([*public, name]) if isinstance(name, str) else repr(function)
