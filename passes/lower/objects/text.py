"""Lowers the primitives on strings to calls of the runtime."""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.abi import layout
from anfjit.ir.abi.layout import POINT
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import F64, I32, I64, PTR, REF, machine_type
from anfjit.ir.prim.text import CODES
from anfjit.passes.lower.array_values import EXTENT_BOUNDS, Memory
from anfjit.passes.lower.context import Lowering, lowers

_NO_MEMORY = MemoryError("cannot allocate a string")
_MAX_PRECISION = 2**31 - 1024
_PARSER_SLACK, _SHORT = 32, 96  # bytes


def _operands(c: Lowering, node: CNode) -> list[Expr]:
    """A string is its address and its length."""
    given = ((x, c.value(x)) for x in node.operands)
    groups = ([v.data, v.shape[0]] if isinstance(v, Memory) else [c.integer(x)] for x, v in given)
    return [part for group in groups for part in group]


def _text(owner: Expr, data: Expr, length: Expr) -> Memory:
    shape = [ops.assume(length, *EXTENT_BOUNDS)]
    return Memory(CODES, shape, data, [ops.const(POINT)], owner, ops.FALSE)


def _new_text(c: Lowering, routine: str, *arguments: Expr) -> Memory:
    owner = c.b.call(REF, routine, *arguments)
    c.fail_if(owner.eq(ops.NO_REF), _NO_MEMORY)
    end = c.b.load(I64, ops.offset(owner, layout.BUFFER_TEXT_END))
    data = ops.offset(owner, layout.BUFFER_DATA)
    return _text(owner, data, (end - c.b.load(I64, c.b.words([data]))) >> 2)


@lowers(prim.text_join)
def _join(c: Lowering, node: CNode, *given: Any) -> Memory:
    b = c.b
    pieces = [v if isinstance(v, Memory) else c.integer(x) for x, v in zip(node.operands, given)]
    lengths = [
        x.shape[0] if isinstance(x, Memory) else b.call(I64, "anfjit_decimal_length", x)
        for x in pieces
    ]
    keeps_first = isinstance(pieces[0], Memory)
    first: Any = pieces[0] if keeps_first else _text(ops.NO_REF, ops.NULL, ops.ZERO)
    total, done = sum(lengths, ops.ZERO), first.shape[0]
    owner = b.call(REF, "anfjit_extend_text", first.owner, first.data, done, total)
    c.fail_if(owner.eq(ops.NO_REF), _NO_MEMORY)
    start = b.variable_of(ops.offset(owner, layout.BUFFER_DATA))
    with b.when(owner.eq(first.owner)):
        b.set(start, first.data)
    data = ops.anchor(b.get(start), owner)
    for piece, length in list(zip(pieces, lengths))[keeps_first:]:
        if isinstance(piece, Memory):
            b.call(PTR, "memcpy", ops.offset(data, done * POINT), piece.data, length * POINT)
        else:
            b.run("anfjit_write_decimal", ops.offset(data, (done + length) * POINT), piece)
        done += length
    return _text(owner, data, total)


@lowers(prim.text_equal)
def _equal(c: Lowering, node: CNode, left: Memory, right: Memory) -> Expr:
    return same_text(c.b, left, right)


def same_text(b: Builder, left: Memory, right: Memory) -> Expr:
    """Most strings are told apart, and single characters compared, without a call."""
    length = left.shape[0] if right.shape[0].constant is None else right.shape[0]
    same = b.variable_of(left.shape[0].eq(right.shape[0]))
    with b.when(b.get(same) & (length > 0)):
        unit = machine_type(left.type.dtype)
        first, second = (b.load(unit, text.data, text.alias_scope) for text in (left, right))
        b.set(same, first.eq(second))
        with b.when(first.eq(second) & (length > 1) & left.data.ne(right.data)):
            b.set(same, b.call(I32, "memcmp", left.data, right.data, length * unit.size).eq(0))
    return b.get(same)


@lowers(prim.text_compare)
def _compare(c: Lowering, node: CNode, left: Memory, right: Memory) -> Expr:
    b, m, n = c.b, left.shape[0], right.shape[0]
    order, shared = b.variable_of(ops.ZERO), ops.minimum(m, n)
    with b.when(shared > 0):
        first, second = (
            ops.convert(b.load(I32, x.data, x.alias_scope), I64) for x in (left, right)
        )
        b.set(order, first - second)
        with b.when(first.eq(second) & (shared > 1)):
            b.set(order, ops.convert(b.call(I32, "wmemcmp", left.data, right.data, shared), I64))
    return ops.maximum(ops.minimum(ops.select(b.get(order).eq(0), m - n, b.get(order)), 1), -1)


@lowers(prim.text_find, prim.text_rfind, prim.text_count)
def _search(c: Lowering, node: CNode, *_: Any) -> Expr:
    found = c.b.call(I64, f"anfjit_{node.callee.name}", *_operands(c, node))
    return ops.assume(found, -1, EXTENT_BOUNDS[1] + 1)


@lowers(prim.text_replace)
def _replace(c: Lowering, node: CNode, *_: Any) -> Memory:
    return _new_text(c, "anfjit_text_replace", *_operands(c, node))


@lowers(prim.text_of_float)
def _of_float(c: Lowering, node: CNode, *_: Any) -> Memory:
    number, (style, precision) = c.number(node.inputs[1]), map(c.integer, node.inputs[2:])
    assert isinstance(number, Expr)
    is_invalid = (precision < 0) | (precision > _MAX_PRECISION)
    c.fail_if(is_invalid, ValueError("the precision is out of range"))
    bits = c.b.load(I64, c.b.words([number]))
    return _new_text(c, "anfjit_text_of_float", bits, style, precision)


@lowers(prim.text_to_float)
def _to_float(c: Lowering, node: CNode, text: Memory) -> Expr:
    b, size = c.b, text.shape[0] + _PARSER_SLACK
    buffer = b.variable(REF)
    with b.when(size > _SHORT, rare=True):
        b.set(buffer, b.call(REF, "anfjit_buffer", size, 0))
        c.fail_if(b.get(buffer).eq(ops.NO_REF), _NO_MEMORY)
    scratch = ops.select(
        size > _SHORT, ops.offset(b.get(buffer), layout.BUFFER_DATA), b.stack(_SHORT)
    )
    bits = b.call(I64, "anfjit_float_of_text", text.data, text.shape[0], scratch)
    return b.load(F64, b.words([bits]))
