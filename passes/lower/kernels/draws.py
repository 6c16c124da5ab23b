"""Lowers draws from a `RandomState` and a `random.Random`, with the Mersenne twister inline.

The state stays in the Python object. NumPy guards it with a lock, and Python with the GIL.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import F64, I32, I64, PTR, U32, U64, Type
from anfjit.ir.types import bit_sources
from anfjit.ir.types.bit_sources import GAUSS, HAS_GAUSS, TWISTER_WORDS
from anfjit.passes.lower import locks
from anfjit.passes.lower.boundary import gil
from anfjit.passes.lower.context import RANDOM_SCOPE, Lowering, lowers


@dataclass(frozen=True)
class _Source:
    """A generator that the call has to itself. NumPy's has null `words` unless it is a twister."""

    c: Lowering
    is_python: bool
    address: Expr
    words: Expr

    def call(self, result: Type, write: Callable[..., Expr], *operands: Expr) -> Expr:
        """`write(source, *operands)`, as a function that the module has once."""
        c, key, given = self.c, (write, self.is_python), [self.address, self.words, *operands]
        if key not in c.unit.functions:
            b = Builder(write.__name__, [PTR, *(x.type for x in given)], result)
            c.unit.functions[key], b.function.draws = b.function, True
            record, address, words, *rest = b.function.parameters
            inner = _Source(Lowering(c.unit, b, record, ops.ZERO), self.is_python, address, words)
            b.set(b.function.output, write(inner, *rest))
        return c.b.call(result, c.unit.functions[key], c.record, *given)

    def word(self) -> Expr:
        """The twister's next 32 bits."""
        return self.call(U64, _next_word)

    def if_twister(self, inline: Callable[[], Expr], sampler: str, *operands: Expr) -> Expr:
        """NumPy's own sampler serves its other bit generators."""
        if self.is_python:
            return inline()
        b = self.c.b
        with b.nested() as usual:
            drawn = inline()
        result = b.variable(drawn.type)
        with b.nested(usual):
            b.set(result, drawn)
        with b.nested() as other:
            b.set(result, b.call(drawn.type, sampler, self.address, *operands))
        b.branch(self.words.eq(ops.NULL), other, usual, rare=True)
        return b.get(result)


def _source(c: Lowering, node: CNode, generator: Any) -> _Source:
    address = generator[0].data
    if getattr(node.inputs[1].type, "label", None) is random.Random:
        gil.acquire(c)
        return _Source(c, True, address, ops.offset(address, bit_sources.PYTHON_WORDS))
    locks.hold(c, address)
    return _Source(c, False, address, locks.twister(c))


def _next_word(s: _Source) -> Expr:
    b = s.c.b
    place = s.address if s.is_python else ops.offset(s.words, bit_sources.NUMPY_POSITION)
    position = b.variable_of(b.load(U32, place, RANDOM_SCOPE))
    with b.when(b.get(position) >= TWISTER_WORDS, rare=True):
        b.run("anfjit_twist", s.words)
        b.set(position, 0)
    at = b.get(position)
    b.store(place, at + 1, RANDOM_SCOPE)
    word = b.load(U32, ops.offset(s.words, ops.convert(at, I64) * 4), RANDOM_SCOPE)
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return ops.convert(word ^ (word >> 18), U64)


def _uniform(s: _Source) -> Expr:
    def inline() -> Expr:
        high, low = s.word() >> 5, s.word() >> 6
        return ops.convert(ops.convert((high << 26) | low, I64), F64) * 2.0**-53

    return s.if_twister(inline, "random_standard_uniform")


def _numpy_gauss(s: _Source) -> Expr:
    """Marsaglia's polar method."""
    b, has_spare, spare = s.c.b, ops.offset(s.address, HAS_GAUSS), ops.offset(s.address, GAUSS)
    result = b.variable_of(b.load(F64, spare, RANDOM_SCOPE))
    is_empty = b.load(I32, has_spare, RANDOM_SCOPE).eq(0)
    b.store(has_spare, ops.convert(is_empty, I32), RANDOM_SCOPE)
    b.store(spare, ops.const(0.0, F64), RANDOM_SCOPE)
    with b.when(is_empty), b.loop() as done:
        x, y = (s.call(F64, _uniform) * 2.0 - 1.0 for _ in range(2))
        square = x * x + y * y
        with b.when((square < 1.0) & square.ne(0.0)):
            scale = ops.float_op(Op.SQRT, b.call(F64, "libm_log", square) * -2.0 / square)
            b.store(spare, scale * x, RANDOM_SCOPE)
            b.set(result, scale * y)
            b.exit(done)
    return b.get(result)


def _python_gauss(s: _Source) -> Expr:
    """The method of Box and Muller. The spare is an attribute, which is None or a float."""
    c, b, name = s.c, s.c.b, s.c.name("gauss_next")
    generator = ops.offset(s.address, -(bit_sources.source_offset(random.Random) or 0))
    spare, result = b.call(PTR, "PyObject_GetAttr", generator, name), b.variable(F64)
    with b.nested() as take:
        b.set(result, b.call(F64, "PyFloat_AsDouble", spare))
        b.call(I32, "PyObject_SetAttr", generator, name, c.object(None))
    with b.nested() as make:
        angle = s.call(F64, _uniform) * math.tau
        radius = ops.float_op(Op.SQRT, b.call(F64, "libm_log", 1.0 - s.call(F64, _uniform)) * -2.0)
        b.set(result, b.call(F64, "libm_cos", angle) * radius)
        boxed = b.call(PTR, "PyFloat_FromDouble", b.call(F64, "libm_sin", angle) * radius)
        with b.when(boxed.ne(ops.NULL)):
            b.call(I32, "PyObject_SetAttr", generator, name, boxed)
        b.run("Py_DecRef", boxed)
    b.branch(spare.eq(c.object(None)) | spare.eq(ops.NULL), make, take)
    b.run("Py_DecRef", spare)
    return b.get(result)


def _leading_zeros(b: Builder, x: Expr) -> Expr:
    return b.call(U64, "llvm.ctlz.i64", x, ops.FALSE)


def _numpy_up_to(s: _Source, last: Expr) -> Expr:
    """Masks the bits that `last` has no use for, and draws again while the rest is too large."""
    b = s.c.b

    def inline() -> Expr:
        drawn = b.variable_of(ops.const(0, U64))
        mask = ops.const(U64.highest, U64) >> _leading_zeros(b, last)
        with b.when(last.ne(0)), b.loop() as done:
            b.set(drawn, s.word())
            with b.when(last > U32.highest):
                b.set(drawn, (b.get(drawn) << 32) | s.word())
            b.set(drawn, masked := b.get(drawn) & mask)
            b.exit_if(masked <= last, done)
        return b.get(drawn)

    return s.if_twister(inline, "random_interval", last)


def _bits(s: _Source, count: Expr) -> Expr:
    """Up to 64. The low word comes first, and the last word gives its top bits."""
    b, drawn = s.c.b, s.c.b.variable_of(ops.const(0, U64))
    with b.when(count.ne(0)):
        first = s.word()
        b.set(drawn, first >> (ops.const(32, U64) - count))
        with b.when(count > 32):
            b.set(drawn, first | ((s.word() >> (ops.const(64, U64) - count)) << 32))
    return b.get(drawn)


def _python_up_to(s: _Source, last: Expr) -> Expr:
    """Draws as many bits as the number of choices has: 65 if every word is one."""
    b, is_any = s.c.b, last.eq(U64.highest)
    count = ops.const(64, U64) - _leading_zeros(b, ops.select(is_any, last, last + 1))
    drawn = b.variable(U64)
    with b.loop() as done:
        b.set(drawn, bits := s.call(U64, _bits, count))
        with b.when(is_any, rare=True):
            b.exit_if((s.word() >> 31).eq(0), done)
        b.exit_if((bits <= last) & ~is_any, done)
    return b.get(drawn)


@lowers(prim.draw_uniform)
def _draw_uniform(c: Lowering, node: CNode, generator: Any) -> Expr:
    return _source(c, node, generator).call(F64, _uniform)


@lowers(prim.draw_gauss)
def _draw_gauss(c: Lowering, node: CNode, generator: Any) -> Expr:
    source = _source(c, node, generator)
    return source.call(F64, _python_gauss if source.is_python else _numpy_gauss)


@lowers(prim.draw_between)
def _draw_between(c: Lowering, node: CNode, generator: Any, *_: Any) -> Expr:
    low, high, endpoint = (ops.convert(c.integer(x), U64) for x in node.operands[1:])
    source = _source(c, node, generator)
    up_to = _python_up_to if source.is_python else _numpy_up_to
    return ops.convert(low + source.call(U64, up_to, high - low + endpoint - 1), I64)


@lowers(prim.draw_bits)
def _draw_bits(c: Lowering, node: CNode, generator: Any, _: Any) -> Expr:
    count = ops.convert(c.integer(node.operands[1]), U64)
    return ops.convert(_source(c, node, generator).call(U64, _bits, count), I64)
