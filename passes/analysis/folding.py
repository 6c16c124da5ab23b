"""Evaluates primitives whose operands are all known numbers, and arithmetic on extents."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises
from anfjit.ir.graph import CNode, Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import INT, Abstract, Const, extent_of, scalar_of

_MAX_EXPONENT = 4096  # beyond this, computing a Python int could take for ever
_LOOK_BACK = 6  # operations that are searched for the extents behind an integer
_BY_ONE = (prim.multiply, prim.floor_divide)
_SIGNS = {prim.add: 1, prim.subtract: -1}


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


def simplify_integers(primitive: Primitive, operands: Sequence[Node]) -> Node | None:
    """The result for two Python integers, if it is a constant or an earlier node.

    Code for any size asks at every turn whether an extent is negative, and takes off what it added.
    """
    if len(operands) != 2 or not isinstance(primitive, Elementwise):
        return None
    if any(scalar_of(node.type) != INT for node in operands):
        return None
    left, right = operands
    if primitive.compares:
        return _compare(primitive, left, right)
    if primitive in (prim.add, prim.multiply) and isinstance(left.type, Const):
        left, right = right, left
    if not isinstance(right.type, Const):
        return None
    if primitive in _SIGNS:
        base, offset = _shifted(left)
        return base if offset + _SIGNS[primitive] * right.type.value == 0 else None
    return left if primitive in _BY_ONE and right.type.value == 1 else None


def _compare(primitive: Primitive, left: Node, right: Node) -> Node | None:
    if left is right:
        return ValueNode(primitive(0, 0))
    (low, high), (least, most) = _range(left), _range(right)
    if high < least or low > most:
        return ValueNode(primitive(high, least) if high < least else primitive(low, most))
    if primitive in (prim.equal, prim.not_equal) or primitive(low, most) != primitive(high, least):
        return None
    return ValueNode(primitive(low, most))


def _range(node: Node, depth: int = _LOOK_BACK) -> tuple[float, float]:
    return _least(node, depth), node.type.value if isinstance(node.type, Const) else math.inf


def _shifted(node: Node) -> tuple[Node, int]:
    """As an earlier integer plus a constant."""
    offset = 0
    for _ in range(_LOOK_BACK):
        if not (isinstance(node, CNode) and node.traits in _SIGNS):
            break
        base, step = node.operands
        if not isinstance(step.type, Const) or {*map(scalar_of, node.operand_types)} != {INT}:
            break
        offset += _SIGNS[node.traits] * step.type.value
        node = base
    return node, offset


def _least(node: Node, depth: int) -> float:
    """A lower bound."""
    if scalar_of(kind := node.type) != INT:
        return -math.inf
    if isinstance(kind, Const):
        return kind.value  # type: ignore[no-any-return]
    if extent_of(kind) is not None or (isinstance(node, CNode) and node.callee is prim.extent):
        return 0
    if not (depth and isinstance(node, CNode) and node.traits in (*_SIGNS, *_BY_ONE)):
        return -math.inf
    left, right = node.operands
    least, step = _least(left, depth - 1), _range(right, depth - 1)
    if node.callee is prim.add or node.callee is prim.subtract:
        return least + step[0] if node.callee is prim.add else least - step[1]
    if least < 0 or step[0] < 0:
        return -math.inf
    return least * step[0] if node.callee is prim.multiply else 0
