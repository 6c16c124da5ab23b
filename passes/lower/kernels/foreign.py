"""Lowers calls of C and Fortran routines."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi.libraries import LARGE_MATRIX, MAX_EXTENT
from anfjit.ir.graph import CNode
from anfjit.ir.loops import gamma, numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Call
from anfjit.ir.loops.types import F64, I32, I64, U8, machine_type
from anfjit.ir.prim.foreign import TOO_LARGE, fourier_symbols, lapack_symbol
from anfjit.ir.types.abstract import Abstract, Array, Const, Tuple, scalar_of
from anfjit.ir.types.values import known_value
from anfjit.passes.lower import locks, values
from anfjit.passes.lower.array_values import Memory
from anfjit.passes.lower.context import Lowering, calls_sampler, lowers
from anfjit.passes.lower.kernels.nests import allocate, checked_extents

_ROWS_PER_CALL = 32  # each call works out its twiddle factors anew
_LONG_ROW = 1 << 16
# The runtime has these, with the same arguments.
_THREADED = ("dgetrf", "zgetrf", "dpotrf", "zpotrf", "dsyevd")
_WORK = 20  # operations per point


def _kinds(node: CNode) -> tuple[Abstract, ...]:
    arguments = node.inputs[1].type
    assert isinstance(arguments, Tuple)
    return arguments.items


def _is_letter(kind: Abstract) -> bool:
    return isinstance(kind, Const) and isinstance(kind.value, str)


def _by_value(value: Any, kind: Abstract) -> Expr:
    if isinstance(value, Memory):
        return value.data
    scalar = scalar_of(kind)
    assert scalar is not None, kind
    number = values.number(value, kind, scalar)
    assert isinstance(number, Expr)
    return number


def _by_reference(c: Lowering, value: Any, kind: Abstract) -> Expr:
    if isinstance(value, Memory):
        return value.data
    number = ops.const(ord(known_value(kind)), U8) if _is_letter(kind) else _by_value(value, kind)
    if number.type is I64:  # a little-endian word serves routines of either integer width
        c.fail_if(number > MAX_EXTENT, MemoryError(TOO_LARGE))
    return c.b.words([number])


@lowers(prim.c_math)
def _c_math(c: Lowering, node: CNode, *_: Any) -> Expr:
    name, x = known_value(node.inputs[1].type), c.number(node.inputs[2])
    assert isinstance(x, Expr)
    if name in ("gamma", "lgamma"):
        return ops.apply(gamma.gamma() if name == "gamma" else gamma.lgamma(), x)
    return c.b.call(F64, name, x)


@lowers(prim.c_call)
def _c_call(c: Lowering, node: CNode, arguments: tuple[Any, ...], *_: Any) -> Expr | None:
    name, given = known_value(node.inputs[2].type), map(_by_value, arguments, _kinds(node))
    if calls_sampler(node):
        locks.hold(c, arguments[0].data)
    if (result := scalar_of(node.type)) is not None:
        return c.b.call(machine_type(result.dtype), name, *given)
    c.b.run(name, *given)
    return None


@lowers(prim.lapack)
def _lapack(c: Lowering, node: CNode, arguments: tuple[Any, ...], _: Any) -> Expr:
    kinds, info = _kinds(node), c.b.words([ops.ZERO])
    given = [_by_reference(c, value, kind) for value, kind in zip(arguments, kinds, strict=True)]
    lengths = [1 for kind in kinds if _is_letter(kind)]  # Fortran's hidden arguments
    name, symbol = known_value(node.inputs[2].type), None
    sizes = [value.size.hi for value in arguments if isinstance(value, Memory)]
    if name in _THREADED and max(sizes, default=0) >= LARGE_MATRIX**2:
        symbol = f"anfjit_{name[1:]}_{name[0]}"
    c.b.run(symbol or lapack_symbol(name), *given, info, *lengths)
    return ops.convert(c.b.load(I32, info), I64)


@lowers(prim.fourier)
def _fourier(c: Lowering, node: CNode, rows: Memory, *_: Any) -> Memory:
    b, name, kind = c.b, known_value(node.inputs[2].type), node.type
    assert isinstance(kind, Array)
    (count, given), [length] = rows.shape, checked_extents(c, [c.integer(node.inputs[3])])
    result = allocate(c, kind, [count, (length >> 1) + 1 if name == "rfft" else length], node)
    factor = numbers.parts(numbers.cast(c.number(node.inputs[4]), np.finfo(kind.dtype).dtype))
    symbols, is_odd = fourier_symbols(name, kind.dtype), (length & 1).ne(0)
    # A routine that runs out of memory can report that only on the calling thread.
    batch = ops.select(length > _LONG_ROW, ops.maximum(count, 1), _ROWS_PER_CALL)
    with b.count(0, ops.ceiling_quotient(count, batch), independent=True) as chunk:
        first, own = [chunk * batch, ops.ZERO], ops.minimum(count - chunk * batch, batch)
        pointers = b.words([rows.address(first), b.words(factor), result.address(first)])
        sizes = b.words([own, given, result.shape[1]])
        steps = [rows.strides[0], ops.ZERO, result.strides[0], rows.strides[1], result.strides[1]]
        arguments = [pointers, sizes, b.words(steps), b.words([ops.const(name == "fft")])]
        calls = [[Call(None, symbol, arguments, batch * length * _WORK)] for symbol in symbols]
        b.branch(is_odd if name == "rfft" else ops.FALSE, [*calls[-1]], [*calls[0]])
    return result
