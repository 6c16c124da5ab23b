"""Lowers calls of a ufunc's inner loop: on one element, or on chunks of flat arrays.

A loop that may raise runs without the GIL too. If it does raise, it is run again on the calling
thread, with the GIL, for the sake of the exception.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Call, Function
from anfjit.ir.loops.types import BOOL, I32, I64, PTR, U8, machine_type
from anfjit.ir.prim.elementwise import DType, element_type
from anfjit.ir.prim.ufunc_loops import Errors, loop_of
from anfjit.ir.types.abstract import Array, Tuple
from anfjit.ir.types.values import known_value
from anfjit.passes.lower import locks
from anfjit.passes.lower.array_values import ArrayValue, Memory, Nest, load_number
from anfjit.passes.lower.boundary import gil
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.exceptions import holding_the_gil, record_python_error
from anfjit.passes.lower.kernels.elementwise import broadcast, broadcast_shape
from anfjit.passes.lower.kernels.nests import allocate, fill

_CHUNK = 256  # elements, over which the fixed cost of a call vanishes
_LOOP, _LOOP_FAILS = "anfjit_ufunc_loop", "anfjit_ufunc_loop_fails"

Strand = tuple[Expr, Expr]  # the address of an operand's first element, and its stride


@lowers(prim.ufunc_loop)
def _ufunc_loop(c: Lowering, node: CNode, _ufunc: None, _errors: None, *given: Any) -> Any:
    ufunc, errors = map(known_value, node.operand_types[:2])
    position, outputs = loop_of(ufunc, node.operand_types[2:])
    with c.b.at_depth(0):  # a load inside a loop would look like a dependence
        loop = [c.object(ufunc), ops.const(position)]
    operands = [
        value if isinstance(value, ArrayValue) else c.number(operand)
        for operand, value in zip(node.operands[2:], given, strict=True)
    ]
    kinds = node.type.items if isinstance(node.type, Tuple) else (node.type,)
    if isinstance(kinds[0], Array):
        results = _on_arrays(c, node, loop, Errors(errors), operands, kinds)
    else:
        elements = [x.at(Nest(c.b), ()) if isinstance(x, ArrayValue) else x for x in operands]
        if errors == Errors.NEVER and len(outputs) == 1 and outputs[0].kind != "c":
            inputs = tuple(element_type(kind).dtype for kind in node.operand_types[2:])
            parts = [part for element in elements for part in numbers.parts(element)]
            return ops.apply(_pure_call(inputs, outputs[0]), *loop, *parts)
        results = _on_elements(
            c.b, elements, outputs, lambda strands: _run(c, loop, Errors(errors), strands, ops.ONE)
        )
    return tuple(results) if isinstance(node.type, Tuple) else results[0]


def _arguments(b: Builder, strands: Sequence[Strand], start: Expr, count: Expr) -> list[Expr]:
    pointers = [ops.offset(address, start * stride) for address, stride in strands]
    return [b.words(pointers), count, b.words([stride for _, stride in strands])]


def _cell(b: Builder, number: Any) -> Strand:
    address = b.stack(16)
    for position, part in enumerate(numbers.parts(number)):
        stored = ops.convert(part, U8) if part.type is BOOL else part
        b.store(ops.offset(address, position * stored.type.size), stored)
    return address, ops.ZERO


def _on_elements(
    b: Builder, elements: list[Any], outputs: Sequence[DType], run: Callable[[list[Strand]], None]
) -> list[Any]:
    results = [(b.stack(16), ops.ZERO) for _ in outputs]
    run([*(_cell(b, element) for element in elements), *results])
    return [load_number(b, address, dtype) for (address, _), dtype in zip(results, outputs)]


@functools.cache
def _pure_call(inputs: tuple[DType, ...], output: DType) -> Function:
    """As an expression, the call leaves the loop around it free to go to threads."""
    counts = [1 + (dtype.kind == "c") for dtype in inputs]
    kinds = [machine_type(dtype) for dtype, count in zip(inputs, counts) for _ in range(count)]
    b = Builder("ufunc_of_element", [PTR, I64, *kinds], machine_type(output))
    loop, parts = b.function.parameters[:2], iter(b.function.parameters[2:])
    elements = [numbers.from_parts([next(parts) for _ in range(count)]) for count in counts]

    def run(strands: list[Strand]) -> None:
        b.run(_LOOP, *loop, *_arguments(b, strands, ops.ZERO, ops.ONE))

    b.set(b.function.output, _on_elements(b, elements, [output], run)[0])
    return b.function


def _on_arrays(
    c: Lowering, node: CNode, loop: list[Expr], errors: Errors, operands: list[Any], kinds: Any
) -> list[Memory]:
    extents = [x.shape for x in operands if isinstance(x, ArrayValue)]
    shape = broadcast_shape(c, extents, kinds[0].shape)
    results = [allocate(c, kind, shape, node if len(kinds) == 1 else None) for kind in kinds]
    with c.b.block():
        strands = [_strand(c, x, results[0]) for x in (*operands, *results)]
        _run(c, loop, errors, strands, results[0].size)
    return results


def _strand(c: Lowering, x: Any, like: Memory) -> Strand:
    """The elements of `x` in the order of those of `like`. It is copied if they are not evenly
    spaced, and is kept to the end of the block."""
    if not isinstance(x, ArrayValue):
        return _cell(c.b, x)
    if x.size is ops.ONE:
        return _cell(c.b, x.at(Nest(c.b), [ops.ZERO] * len(x.shape)))
    is_alike = x.is_flat and list(x.shape) == list(like.shape) and x.type.order == like.type.order
    if not isinstance(x, Memory) or not (is_alike or like.type.ndim == 1):
        kind = Array.fresh(x.type.dtype, like.type.shape, like.type.order)
        source, x, is_alike = broadcast(x, kind, like.shape), allocate(c, kind, like.shape), True
        fill(Nest(c.b), x, source)
    if x.owner is not ops.NO_REF:
        c.b.variable_of(x.owner)
    if is_alike:
        return x.data, ops.const(x.type.dtype.itemsize)
    return x.data, ops.select(x.shape[0].eq(1), ops.ZERO, x.strides[0])


def _run(c: Lowering, loop: list[Expr], errors: Errors, strands: list[Strand], size: Expr) -> None:
    b = c.b
    if errors is Errors.BY_THREAD:
        return _run_with_the_gil(c, loop, strands, size)
    chunk = ops.const(_CHUNK)
    if errors is Errors.RARELY:
        failed = b.words([ops.ZERO])
        # A worker that wanted the GIL from this thread would wait for ever.
        chunk = ops.select(gil.is_held(c), ops.maximum(size, 1), chunk)

    def call(start: Expr, count: Expr) -> None:
        arguments, work = _arguments(b, strands, start, count), chunk * prim.ufunc_loop.cost
        if errors is Errors.NEVER:
            b.emit(Call(None, _LOOP, [*loop, *arguments], work))
        else:
            with b.when(b.call(I64, _LOOP_FAILS, *loop, *arguments, work=work).ne(0), rare=True):
                b.store(failed, ops.ONE)

    if size is ops.ONE:
        call(ops.ZERO, size)
    else:
        with b.count(0, ops.ceiling_quotient(size, chunk), independent=True) as number:
            call(number * chunk, ops.minimum(size - number * chunk, chunk))
    if errors is Errors.RARELY:
        with b.when(b.load(I64, failed).ne(0), rare=True):
            _run_with_the_gil(c, loop, strands, size)


def _run_with_the_gil(c: Lowering, loop: list[Expr], strands: list[Strand], size: Expr) -> None:
    b = c.b
    has_raised = b.variable(BOOL)
    with holding_the_gil(b):
        locks.release_all(c)
        b.call(I32, "feclearexcept", ops.const(-1, I32))  # SciPy reports the flags that it finds
        b.run(_LOOP, *loop, *_arguments(b, strands, ops.ZERO, size))
        b.set(has_raised, b.call(PTR, "PyErr_Occurred").ne(ops.NULL))
        with b.when(b.get(has_raised), rare=True):
            record_python_error(c)
    b.exit_if(b.get(has_raised), c.handler, rare=True)
