"""Numba's signatures as constants, and what Numba's own objects stand for. It is never imported.

A *form* is a type as a tuple: `("number", dtype)`, `("array", dtype, ndim)`, `("tuple", *forms)`,
`("optional", form)`, `NOTHING` or `ANYTHING`. A signature has the forms of a result and arguments.
"""

from __future__ import annotations

import inspect
import sys
import types
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Form: TypeAlias = tuple[Any, ...]
NOTHING, ANYTHING = ("none",), ("any",)

_NUMBERS = ("Boolean", "Integer", "Float", "Complex")
_DECORATED = ("CPUDispatcher", "DUFunc")


class Helper(NamedTuple):
    """A function that `numba.jit` or `numba.vectorize` has wrapped."""

    function: Any
    is_ufunc: bool
    signatures: tuple[Form, ...]  # none if it takes any types
    checks_division: bool
    obstacle: str  # what only Numba can follow, if anything


def _class_name(value: Any) -> str:
    cls = type(value)
    return cls.__name__ if str(cls.__module__).startswith("numba.") else ""


def is_numbas(value: Any) -> bool:
    """Whether it is a helper or a type of numbers, which are compiled in."""
    return _class_name(value) in (*_DECORATED, *_NUMBERS)


def is_prange(value: Any) -> bool:
    is_class = type(value) is type
    return is_class and value.__name__ == "prange" and value.__module__.startswith("numba.")


def is_overloaded(value: Any) -> bool:
    """Whether `numba.extending.overload` gives a Python function another body, for Numba to run."""
    templates = sys.modules.get("numba.core.typing.templates")
    if templates is None or type(value) is not types.FunctionType:
        return False
    kinds = (kind for function, kind in templates.builtin_registry.globals if function is value)
    makers = (getattr(own, "_overload_func", own) for kind in kinds for own in kind.templates)
    return any(not str(maker.__module__).startswith("numba.") for maker in makers)


def dtype_for(value: Any) -> np.dtype[Any] | None:
    return np.dtype(value.name) if _class_name(value) in _NUMBERS else None


def helper_of(value: Any) -> Helper | None:
    if (name := _class_name(value)) not in _DECORATED:
        return None
    if name == "DUFunc":
        loops = (loop.split("->") for loop in value.types if value._frozen)
        forms = tuple(tuple(("number", np.dtype(c)) for c in out + given) for given, out in loops)
        inner = value._dispatcher
        return Helper(inner.py_func, True, forms, False, _obstacle(inner))
    given = () if value._can_compile else value.nopython_signatures
    forms = tuple(tuple(map(_form, (own.return_type, *own.args))) for own in given)
    options = value.targetoptions
    is_checked = options.get("error_model") != "numpy" and not options.get("parallel")
    return Helper(value.py_func, False, forms, is_checked, _obstacle(value))


def _obstacle(dispatcher: Any) -> str:
    if dispatcher.targetoptions.get("forceobj"):
        return "`forceobj`"
    if inspect.isgeneratorfunction(dispatcher.py_func):
        return "`yield`"
    return "`locals`" if dispatcher.locals else ""


def _form(kind: Any) -> Form:
    match _class_name(kind):
        case name if name in _NUMBERS:
            return "number", dtype_for(kind)
        case "Array" if (dtype := dtype_for(kind.dtype)) is not None:
            return "array", dtype, kind.ndim
        case "Tuple" | "UniTuple":
            return "tuple", *map(_form, kind.types)
        case "Optional":
            return "optional", _form(kind.type)
        case "NoneType":
            return NOTHING
    return ANYTHING
