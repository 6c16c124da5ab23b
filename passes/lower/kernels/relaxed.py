"""Lowers the user's own `+ - * /` on floats under `fastmath`. The library's steps stay exact."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import F32
from anfjit.ir.types.abstract import Array
from anfjit.passes.lower.array_values import ArrayValue
from anfjit.passes.lower.context import Lowering

_OPS = {prim.add: Op.ADD, prim.subtract: Op.SUB, prim.multiply: Op.MUL}


def relaxed_form(
    c: Lowering, node: CNode, operands: Sequence[Number | ArrayValue]
) -> Callable[..., Number] | None:
    """What to compute in place of the primitive's scalar form, if anything."""
    if not (c.unit.fastmath and node.is_users_operator):
        return None
    kind, op = node.callee.signature(node.operand_types).inputs[0].kind, _OPS.get(node.callee)
    if kind == "f" and node.callee is prim.divide:
        return _times_reciprocal if _is_reused(c, node, operands[1]) else None
    if op is None or not (kind == "f" or (kind == "c" and op is not Op.MUL)):
        return None
    return lambda a, b: numbers.from_parts(
        [ops.relaxed(op, *pair) for pair in zip(numbers.parts(a), numbers.parts(b), strict=True)]
    )


def _is_reused(c: Lowering, node: CNode, divisor: Number | ArrayValue) -> bool:
    """Whether the innermost loop divides by one number, so that it needs one reciprocal."""
    if not isinstance(node.type, Array):
        return isinstance(divisor, Expr) and (divisor.is_const or divisor.depth < c.loop_depth)
    if not isinstance(divisor, ArrayValue):
        return True
    inner = node.type.order[-1] - node.type.ndim
    is_spread = -inner > len(divisor.shape) or divisor.shape[inner] is ops.ONE
    return is_spread and node.type.shape[inner] != 1


def _times_reciprocal(a: Expr, b: Expr) -> Expr:
    """The reciprocal of a subnormal number may be infinite, so then both are scaled up first."""
    least = 2.0 ** (-126 if b.type is F32 else -1022)
    scale = ops.select((b < least) & (b > -least), ops.const(2.0**64, b.type), 1.0)
    return ops.relaxed(Op.MUL, a * scale, 1.0 / (b * scale))
