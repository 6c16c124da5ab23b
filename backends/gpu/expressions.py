"""Spells one operation of the loop IR in C, whose signed integers may not wrap as ours do."""

from __future__ import annotations

import math

import numpy as np

from anfjit.backends.gpu.spellings import Spellings
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.ops import c_name
from anfjit.ir.loops.types import BOOL, I64, Type

_INFIX = {
    Op.ADD: "+",
    Op.SUB: "-",
    Op.MUL: "*",
    Op.DIV: "/",
    Op.QUOT: "/",
    Op.REM: "%",
    Op.AND: "&",
    Op.OR: "|",
    Op.XOR: "^",
    Op.SHL: "<<",
    Op.SHR: ">>",
    Op.LT: "<",
    Op.LE: "<=",
    Op.EQ: "==",
}
_EXACT = {op: str(op) for op in (Op.SQRT, Op.FLOOR, Op.CEIL, Op.TRUNC, Op.RINT, Op.COPYSIGN)}
_EXACT[Op.ABS] = "fabs"
# The functions that C lacks, or in which NumPy differs from it. `T` is the type.
_FORMULAS = {
    "tanh_slope": "exp(fabs({0}) * -2) * ((fabs({1}) + 1) * (fabs({1}) + 1))",
    "ndtr": "erfc({0} * ({T})-0.70710678118654752) / 2",
    "gammaln": "isinf({0}) ? {0} : lgamma({0})",
}


def literal(expr: Expr, spellings: Spellings) -> str:
    kind, value = expr.type, expr.value
    if kind is BOOL:
        return "true" if value else "false"
    if kind.kind != "f":
        return f"({kind}){value}" if abs(value) < 2**31 else f"({kind}){value % 2**64:#x}UL"
    if math.isfinite(value):
        return f"({value!r}{'f' * (kind.size == 4)})"
    bits = np.array(value, f"f{kind.size}").view(f"u{kind.size}")
    return _reinterpreted(f"{int(bits):#x}UL", f"i{kind.bits}", kind.name, spellings)


def _reinterpreted(operand: str, source: str, target: str, spellings: Spellings) -> str:
    signed = [name.replace("u", "i") for name in (source, target)]
    return f"({target}){spellings.reinterpret[signed[0], signed[1]]}(({signed[0]}){operand})"


def _wrapping(kind: Type, symbol: str, *operands: str) -> str:
    wide = "u64" if kind.size == 8 else "u32"
    return f"({kind})({f' {symbol} '.join(f'({wide}){x}' for x in operands)})"


def operation(expr: Expr, operands: list[str], spellings: Spellings) -> str:
    """The operands are names or literals."""
    op, kind, listed = expr.op, expr.type, ", ".join(operands)
    if op in (Op.QUOT, Op.REM):
        return _division(expr, *operands)
    if op in (Op.ADD, Op.SUB, Op.MUL, Op.SHL) and kind.is_integer:
        return _wrapping(kind, _INFIX[op], *operands)
    if op in _INFIX:
        return f" {_INFIX[op]} ".join(operands)
    if op in _EXACT:
        return f"{_EXACT[op]}({listed})"
    match op, *operands:
        case Op.SUM, *_:
            factors, constant = expr.value
            terms = [f"(u64){x}{_times(k)}" for x, k in zip(operands, factors, strict=True)]
            return f"(i64)({' + '.join(terms + [_unsigned(constant)] * bool(constant))})"
        case Op.NEG, x:
            return f"-{x}"
        case Op.NOT, x:
            return f"!{x}" if kind is BOOL else f"~{x}"
        case Op.MIN | Op.MAX, a, b:
            return f"{a} {'<' if op is Op.MIN else '>'} {b} ? {a} : {b}"
        case Op.SELECT, test, a, b:
            return f"{test} ? {a} : {b}"
        case Op.OVERFLOWS, a, b:
            return _overflows(expr.value, expr.args[0].type, a, b, spellings)
        case Op.CONVERT, x:
            return f"({kind}){x}"
        case Op.REINTERPRET, x:
            return _reinterpreted(x, expr.args[0].type.name, kind.name, spellings)
        case Op.MATH | Op.PYTHON_MATH, *_:
            formula = _FORMULAS.get(expr.value)
            return (
                formula.format(*operands, T=kind) if formula else f"{c_name(expr.value)}({listed})"
            )
        case Op.OFFSET, pointer, amount:
            return f"{pointer} + {amount}"
        case Op.ASSUME, x:
            return x
    raise AssertionError(f"no device code for `{op}`")


def _unsigned(number: int) -> str:
    return f"(u64){number}" if abs(number) < 2**31 else f"{number % 2**64:#x}UL"


def _times(factor: int) -> str:
    return "" if factor == 1 else f" * {_unsigned(factor)}"


def _division(expr: Expr, a: str, b: str) -> str:
    """A divisor that could trap counts as 1. A device divides 32 bits several times as fast."""
    is_short = expr.type is I64 and all(x.lo >= 0 and x.hi < 2**32 for x in expr.args)
    kind = "u32" if is_short else expr.type.name
    traps = f"({kind}){b} == 0" + f" || {b} == -1" * (kind[0] == "i")
    return f"({kind}){a} {_INFIX[expr.op]} ({kind})({traps} ? 1 : {b})"


def _overflows(op: Op, kind: Type, a: str, b: str, spellings: Spellings) -> str:
    result = _wrapping(kind, _INFIX[op], a, b)
    if kind.size < 8:
        return f"(i64){a} {_INFIX[op]} {b} != {result}"
    if op == Op.MUL:
        return f"{spellings.high_product}({a}, {b}) != {result} >> 63"
    return f"(({a} ^ {result}) & {'~' * (op == Op.ADD)}({a} ^ {b})) < 0"
