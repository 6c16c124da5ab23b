"""Leaves one call to Python, with compiled code around it."""

from __future__ import annotations

import operator
from typing import Any

from anfjit.ir import prim, records
from anfjit.ir.abstract import (
    BOOL,
    INT,
    OBJECT,
    SCALAR_TYPES,
    UNBOUND,
    Abstract,
    Const,
    Container,
    Tuple,
    parts_of,
)
from anfjit.ir.elementwise import Elementwise
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph, Node, ValueNode
from anfjit.ir.primitive import Primitive
from anfjit.passes.specialize.interpreter import Interpreter

# Functions whose result has one type whatever they are given, so compiled code can go on with it.
_RESULTS: list[tuple[Any, Abstract]] = [
    *((f, BOOL) for f in (operator.truth, operator.not_, operator.is_, operator.contains)),
    *((kind, SCALAR_TYPES[kind]) for kind in (bool, int, float, complex)),
    (isinstance, BOOL),
    (len, INT),
]


def leave_to_python(
    s: Interpreter,
    callee: Node,
    positional: list[Node],
    keywords: dict[str, Node],
    reason: CompileError,
) -> Node:
    """Write a `py_call`, or raise `reason` if the call cannot be handed over."""
    while isinstance(callee.type, Tuple) and callee.type.kind == "partial":
        callee, *bound = s.items(callee)
        positional = bound + positional
    function = callee.type.value if isinstance(callee.type, Const) else None
    if isinstance(function, FuncGraph):
        function = next(
            (f for f, graph in s.bindings.graphs.items() if graph is function), function
        )
    elif isinstance(function, Elementwise):
        function = function.evaluate
    if isinstance(function, FuncGraph | Primitive):
        raise reason
    if function is not None:
        callee = ValueNode(function)
    arguments = [*positional, *keywords.values()]
    try:
        check_passable([callee, *arguments])
    except CompileError:
        raise reason from None
    result = s.emit(prim.py_call, callee, tuple(keywords), *arguments)
    s.reasons[result] = reason
    known = next((abstract for target, abstract in _RESULTS if target is function), None)
    return result if known is None else s.emit(prim.unbox, result, known)


def hidden_record(abstract: Abstract) -> str | None:
    """The kind of a record in `abstract` that Python would not see as compiled code does."""
    kinds = (part.kind for part in parts_of(abstract) if isinstance(part, Tuple))
    return next((kind for kind in kinds if kind not in records.VISIBLE), None)


def check_passable(nodes: list[Node]) -> None:
    """Python would get a copy of a list or dict, and its changes to that would be lost."""
    for node in nodes:
        kinds = [part.kind for part in parts_of(node.type) if isinstance(part, Container)]
        if kind := hidden_record(node.type) or next(iter(kinds), None):
            raise CompileError(f"cannot pass a `{kind}` from compiled code to Python")
        if Const(UNBOUND) in parts_of(node.type):
            raise CompileError("cannot pass a variable that may be unbound to Python")


def as_exception(s: Interpreter, raised: Node) -> Node:
    """The operand of `raise`, checked."""
    match raised.type:
        case Const(value=type() as cls) if issubclass(cls, BaseException):
            return s.record("exception", cls)
        case Const(value=BaseException()) | Tuple(kind="exception"):
            return raised
    if raised.type != OBJECT:
        s.fail(TypeError("exceptions must derive from BaseException"))
    return raised
