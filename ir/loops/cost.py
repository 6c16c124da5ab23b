"""A rough count of the instructions that code takes."""

from __future__ import annotations

from collections.abc import Iterable

from anfjit.ir.loops.node import Expr

_COSTS = {"const": 0, "temp": 0, "sum": 0, "offset": 0, "anchor": 0, "assume": 0}
_COSTS |= {"math": 25, "apply": 40, "libm": 60, "div": 6, "sqrt": 8, "quot": 15, "rem": 15}


def cost_of(exprs: Iterable[Expr]) -> int:
    """Address arithmetic is taken to be free."""
    return sum(_COSTS.get(expr.op, 1) for expr in exprs)
