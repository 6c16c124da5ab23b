"""Keeps the masks of a vector loop as integers that are as wide as its data.

Without mask registers, LLVM packs a vector of bits wherever it crosses a branch, and unpacks it for
each use. That costs more than the arithmetic that the mask selects.
"""

from __future__ import annotations

from anfjit.ir.loops import ops
from anfjit.ir.loops.lanes import Lanes
from anfjit.ir.loops.node import Expr, make, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, Type

_LOGIC = (Op.AND, Op.OR, Op.XOR, Op.NOT)


class WideTests:
    def __init__(self, kind: Type, lanes: Lanes) -> None:
        self.kind, self.lanes = kind, lanes
        self._wide: dict[Expr, Expr] = {}

    def wide(self, test: Expr) -> Expr:
        """All ones where the test holds, and else zero."""
        for expr in postorder([test], self._wide):
            if expr.type is not BOOL:
                self._wide[expr] = expr
            elif self._is_logic(expr):
                self._wide[expr] = make(
                    expr.op, self.kind, tuple(map(self._wide.__getitem__, expr.args))
                )
            else:
                self._wide[expr] = make(Op.SPREAD, self.kind, (expr,))
        return self._wide[test]

    def _is_logic(self, expr: Expr) -> bool:
        return expr.type is BOOL and expr.op in _LOGIC and self.lanes.varies(expr)

    def in_place_of(self, expr: Expr, width: int) -> Expr | None:
        if expr.op is Op.ANY and expr.args[0].type is BOOL and self.lanes.varies(expr.args[0]):
            return make(Op.ANY, BOOL, (self.wide(expr.args[0]),))
        if width > 1 and self._is_logic(expr):
            return make(Op.LT, BOOL, (self.wide(expr), ops.const(0, self.kind)))
        return None
