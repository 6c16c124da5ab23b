"""Evaluates primitives whose operands are all known numbers, and comparisons of named extents."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import INT, Abstract, Const, extent_of, scalar_of

_MAX_EXPONENT = 4096  # beyond this, computing a Python int could take for ever


def evaluate_constant(primitive: Primitive, operands: Sequence[Abstract]) -> Const | None:
    """The result, if it can be had now. Raises `AlwaysRaises` if computing it fails."""
    if not isinstance(primitive, Elementwise) and not primitive.is_cast:
        return None
    values = [operand.value for operand in operands if isinstance(operand, Const)]
    if len(values) != len(operands):
        return _compare_extents(primitive, operands)
    if not all(isinstance(value, int | float | complex | np.generic) for value in values[:1]):
        return None
    grows = primitive in (prim.power, prim.left_shift) and type(values[-1]) is int
    if grows and values[-1] > _MAX_EXPONENT:
        return None
    try:
        if all(type(value) is int for value in values):  # as most are, and they never warn
            return Const(primitive(*values))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return Const(primitive(*values))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise AlwaysRaises(error.with_traceback(None)) from None


def special_methods(function: Any) -> tuple[str, ...]:
    """Those that a builtin or an operator may call on its operands and their items."""
    name = (getattr(function, "operator", None) or function).__name__.strip("_")
    if name in ("format", "mod"):
        return "__format__", "__str__", "__repr__", "__mod__", "__rmod__"
    if name in ("bool", "not"):
        return "__bool__", "__len__"
    if name in ("eq", "ne", "contains"):
        return f"__{name}__", "__eq__", "__iter__"
    if name in ("lt", "le", "gt", "ge"):
        return "__eq__", "__lt__", "__le__", "__gt__", "__ge__"
    return f"__{name}__", f"__r{name}__", "__index__"


def _compare_extents(primitive: Primitive, operands: Sequence[Abstract]) -> Const | None:
    """A named extent equals itself, and is neither negative nor 1."""
    if not getattr(primitive, "compares", False) or any(scalar_of(x) != INT for x in operands):
        return None
    extents: list[Any] = [extent_of(operand) for operand in operands]
    if None in extents or len({n for n in extents if isinstance(n, str)}) != 1:
        return None
    near = {n + step for n in extents if isinstance(n, int) for step in (-1, 0, 1)}
    trials = {n for n in near | {0, 2} if n >= 0 and n != 1}
    found = {primitive(*(trial if isinstance(n, str) else n for n in extents)) for trial in trials}
    return Const(found.pop()) if len(found) == 1 else None
