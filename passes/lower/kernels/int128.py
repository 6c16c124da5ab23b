"""Lowers arithmetic that goes through more than 64 bits."""

from __future__ import annotations

import functools
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.statements import Function
from anfjit.ir.loops.types import I64, U64
from anfjit.passes.lower.context import Lowering, lowers


def _wraps(a: Expr, b: Expr, term: Expr) -> Expr:
    return ops.overflows(Op.MUL, a, b) | ops.overflows(Op.ADD, a * b, term)


@lowers(prim.product_and)
def _product_and(c: Lowering, node: CNode, *_: Any) -> Expr:
    a, b, term, mask = map(c.integer, node.operands)
    c.fail_if(
        (mask < 0) & _wraps(a, b, term), LeavesNativeRange("a Python int does not fit in 64 bits")
    )
    return (a * b + term) & mask


@lowers(prim.product_remainder)
def _product_remainder(c: Lowering, node: CNode, *_: Any) -> Expr:
    a, b, term, modulus = map(c.integer, node.operands)
    c.fail_if(modulus.eq(0), ZeroDivisionError("integer modulo by zero"))
    narrow = numbers.floor_divmod(a * b + term, modulus)[1]
    if (wraps := _wraps(a, b, term)) is ops.FALSE:
        return narrow
    result = c.b.variable(I64, (narrow.lo, narrow.hi))
    with c.b.nested() as wide:
        c.b.set(result, c.b.call(I64, _wide_remainder(), a, b, term, modulus))
    with c.b.nested() as usual:
        c.b.set(result, narrow)
    c.b.branch(wraps, wide, usual)
    return c.b.get(result)


@functools.cache
def _wide_remainder() -> Function:
    b = Builder("wide_remainder", [I64] * 4, I64)
    x, y, term, modulus = b.function.parameters
    size = ops.convert(numbers.absolute(modulus), U64)

    def reduced(value: Expr) -> Expr:
        rest = ops.remainder(ops.convert(numbers.absolute(value), U64), size)
        return ops.select((value < 0) & rest.ne(0), size - rest, rest)

    total = ops.product_remainder(reduced(x), reduced(y), size) + reduced(term)
    total = ops.select(total >= size, total - size, total)
    b.set(
        b.function.output,
        ops.convert(ops.select((modulus < 0) & total.ne(0), total - size, total), I64),
    )
    return b.function
