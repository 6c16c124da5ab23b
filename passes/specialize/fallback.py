"""Leaves one call to Python, with compiled code around it."""

from __future__ import annotations

import operator
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph, Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import (
    BOOL,
    INT,
    OBJECT,
    SCALAR_TYPES,
    STR,
    Abstract,
    Const,
    Tuple,
)
from anfjit.ir.types.kinds import Kind
from anfjit.passes import library
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.intrinsics import Step
from anfjit.passes.specialize import sharing, spreading
from anfjit.passes.specialize.functions import unbind
from anfjit.passes.specialize.interpreter import Interpreter

_TEXT_METHODS = ("lower", "upper", "strip", "lstrip", "rstrip", "replace", "title", "zfill", "join")
# Functions whose result has one type whatever they are given, so compiled code can go on with it.
_RESULTS: list[tuple[Any, Abstract]] = [
    *((f, BOOL) for f in (operator.truth, operator.not_, operator.is_, operator.contains)),
    *((kind, SCALAR_TYPES[kind]) for kind in (bool, int, float, complex)),
    (isinstance, BOOL),
    (intrinsics.in_set_display, BOOL),
    (len, INT),
    *((f, BOOL) for f in (hasattr, callable, intrinsics.is_sequence, intrinsics.is_mapping)),
    *((getattr(str, name), STR) for name in _TEXT_METHODS),
]


def leave_to_python(
    s: Interpreter,
    callee: Node,
    positional: list[Node],
    keywords: dict[str, Node],
    reason: CompileError,
) -> Node:
    """Write a `py_call`, or raise `reason` if the call cannot be handed over."""
    while isinstance(callee.type, Tuple) and callee.type.kind == Kind.PARTIAL:
        callee, positional, keywords = unbind(s, callee, positional, keywords)
    function = callee.type.value if isinstance(callee.type, Const) else None
    if isinstance(function, FuncGraph):
        function = next(
            (f for f, graph in s.bindings.graphs.items() if graph is function), function
        )
    elif isinstance(function, Elementwise):
        function = function.evaluate
    if isinstance(function, FuncGraph | Primitive | Step) or library.is_own(function):
        raise reason
    if function is not None:
        callee = ValueNode(function)
    if any(map(spreading.mark, positional)):
        callee, *positional = spreading.for_python(s, callee, positional)
    arguments = [*positional, *keywords.values()]
    if not all(sharing.can_hand_over(node.type) for node in (callee, *arguments)):
        raise reason
    known = next((abstract for target, abstract in _RESULTS if target is function), None)
    return s.hand_over(callee, *arguments, reason=reason, keywords=tuple(keywords), result=known)


def as_exception(s: Interpreter, raised: Node) -> Node:
    """The operand of `raise`, checked."""
    match raised.type:
        case Const(value=type() as cls) if issubclass(cls, BaseException):
            return s.record(Kind.EXCEPTION, cls)
        case Const(value=BaseException()) | Tuple(kind=Kind.EXCEPTION):
            return raised
    if raised.type != OBJECT:
        s.fail(TypeError("exceptions must derive from BaseException"))
    return raised
