"""Lowers what needs the interpreter: calls into Python, and raising and catching exceptions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from anfjit.ir import prim
from anfjit.ir.abi import failures
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, PTR, REF
from anfjit.ir.types.abstract import INT, NEVER, OBJECT, Abstract, Const, Tuple, parts_of, scalar_of
from anfjit.ir.types.values import known_value
from anfjit.passes.lower import locks, values
from anfjit.passes.lower.boundary import costs
from anfjit.passes.lower.context import (
    SITE,
    Lowering,
    lowers,
)
from anfjit.passes.lower.exceptions import holding_the_gil, record_python_error, take_exception
from anfjit.passes.lower.objects.boxing import Boxer, object_of
from anfjit.passes.lower.objects.unboxing import Unboxer, borrowed


def _call_python(
    c: Lowering, items: Sequence[Any], kinds: Sequence[Abstract], keywords: tuple[str, ...] = ()
) -> Expr:
    """Call the first item with the others."""
    b = c.b
    result, held = b.variable_of(ops.NULL), b.variable(REF)
    with holding_the_gil(b):
        locks.release_all(c)
        costs.charge(c, costs.CALL)
        with Boxer(c, copies=True).temporaries(items, kinds) as (function, *arguments):
            names = c.object(keywords) if keywords else ops.NULL
            given = b.words(arguments), len(arguments) - len(keywords), names
            b.set(result, b.call(PTR, "PyObject_Vectorcall", function, *given))
        obj = b.get(result)
        with b.nested() as failed:
            record_python_error(c)
        with b.nested() as succeeded:
            b.set(held, b.call(REF, "anfjit_hold", obj))
        b.branch(obj.eq(ops.NULL), failed, succeeded, rare=True)
    b.exit_if(obj.eq(ops.NULL), c.handler, rare=True)
    ref = b.get(held)
    b.set(held, ops.NO_REF)
    c.fail_if(ref.eq(ops.NO_REF), MemoryError())
    return ref


@lowers(prim.py_call)
def _py_call(c: Lowering, node: CNode, function: Any, _: Any, *arguments: Any) -> Expr:
    kinds = [operand.type for operand in node.operands]
    return _call_python(c, [function, *arguments], [kinds[0], *kinds[2:]], known_value(kinds[1]))


@lowers(*(own for own in prim.BY_NAME.values() if own.in_python))
@lowers(prim.new_generator, prim.generator_state)
def _evaluated_in_python(c: Lowering, node: CNode, *operands: Any) -> Any:
    """Only mpi4py knows the binary interface of the MPI that is installed."""
    kinds = [Const(node.callee.evaluate), *(operand.type for operand in node.operands)]
    return _unbox(c, node, _call_python(c, [None, *operands], kinds), None)


@lowers(prim.is_instance)
def _is_instance(c: Lowering, node: CNode, ref: Expr, _: Any) -> Expr:
    classes = c.object(known_value(node.inputs[2].type))
    with holding_the_gil(c.b):
        answer = c.b.call(I32, "PyObject_IsInstance", object_of(c, ref), classes)
        with c.b.when(answer < 0, rare=True):
            record_python_error(c)
    c.b.exit_if(answer < 0, c.handler, rare=True)
    return answer > 0


@lowers(prim.unbox)
def _unbox(c: Lowering, node: CNode, ref: Expr, _: None) -> Any:
    b = c.b
    variables, matched = c.variables(node.type), b.variable_of(ops.FALSE)
    with holding_the_gil(b), c.catching():
        value = Unboxer(c, c.handler).unbox(object_of(c, ref), node.type)
        c.assign(variables, values.flatten(value, node.type, node.type))
        b.set(matched, ops.TRUE)
    c.fail_if(~b.get(matched), LeavesNativeRange(f"Python gave a value that is not {node.type}"))
    return c.rebuild(list(map(c.take, variables)), node.type)


@lowers(prim.raise_)
def _raise(c: Lowering, node: CNode, error: Any) -> None:
    throw(c, error, node.inputs[1].type)


def throw(c: Lowering, error: Any, kind: Abstract) -> None:
    if isinstance(kind, Const):
        c.fail(kind.value)
        return
    leaves = [part for part in parts_of(kind) if not isinstance(part, Tuple | Const)]
    if len(leaves) > failures.MAX_PAYLOAD or any(scalar_of(leaf) != INT for leaf in leaves):
        thrower = borrowed(c.b, c.object_at(c.located(failures.Thrower)))
        _call_python(c, [thrower, error], [OBJECT, kind])
        c.b.exit(c.handler)
        return

    is_fatal = isinstance(kind, Tuple) and kind.label is LeavesNativeRange
    payload = values.flatten(error, kind, kind)
    c.fail_with(failures.Assembly(kind), payload, is_fatal)


@lowers(prim.try_except)
def _try_except(c: Lowering, node: CNode, *_: Any) -> Any:
    b, (body, handler) = c.b, node.regions
    variables = c.variables(node.type)

    def finish(region: Any, arguments: list[Expr]) -> None:
        result = c.run(region, arguments)
        if region.output.type != NEVER:
            c.assign(variables, values.flatten(result, region.output.type, node.type))

    with b.block() as done:
        with c.catching():
            finish(body, [])
            b.exit(done)
        b.exit_if((b.load(I64, c.field(SITE)) & 1).ne(0), c.handler)
        costs.charge(c, costs.EXCEPTION)
        with holding_the_gil(b):
            error = b.call(REF, "anfjit_hold", take_exception(c))
        c.fail_if(error.eq(ops.NO_REF), MemoryError())
        finish(handler, [error])
    return c.read(variables, node.type)
