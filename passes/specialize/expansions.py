"""Does a call of the library once for its operands' types, and reuses that for later calls.

A function is expanded from bare parameters, so the nodes hold for any operands of those types, and
are copied to each call. What asks for a site or for the round's notes belongs to its place in the
program, and is done there each time. All else lasts from one round of inference to the next.
"""

from __future__ import annotations

import types
from collections.abc import Callable

from anfjit.ir.cloning import splice
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph, Node, ValueNode
from anfjit.ir.types.abstract import NEVER, Abstract, Array, Const, Scalar, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.models import Model
from anfjit.ir.types.values import is_known, may_be_compiled_in
from anfjit.passes.emitter import constant_of
from anfjit.passes.library.interface import NeedsPlace
from anfjit.passes.library.numba.dialect import Dialect
from anfjit.passes.parse.source import is_library
from anfjit.passes.specialize.interpreter import Interpreter


def answer(s: Interpreter, operands: list[Node], evaluate: Callable[[], Node]) -> Node:
    """Most of the library's own calls, such as `x.ndim`, give a constant and write no node."""
    variables = [x for x in operands if type(x.abstract) is not Const and not is_known(x.type)]
    if variables[1:] or not all(map(_is_bare, variables)):  # two arrays may be said to be one
        return evaluate()
    key = s.strict, s.state(Dialect).key, *[node.abstract for node in operands]
    if (known := s.memo.answers.get(key)) is not None:
        return known
    order, asked = s.graph.order, s.local_questions
    written, result = len(order), evaluate()
    if type(result) is ValueNode and len(order) == written and s.local_questions == asked:
        if is_known(result.type):
            s.memo.answers[key] = result
    return result


def _is_bare(node: Node) -> bool:
    """Whether it is an array or a float of which no more is known than its type."""
    if type(node) is ValueNode and may_be_compiled_in(node.value):
        return False
    return type(node.abstract) is not Tuple and _tells_all(node.type)


def expand(s: Interpreter, source: FuncGraph, arguments: list[Node]) -> Node:
    """The value of a call, whose nodes are written in place."""
    signature = [node.type for node in arguments]
    if not all(map(_tells_all, signature)) or any(map(_is_users, signature)):
        return s.run(source, arguments, {})
    key, made = (source, s.strict, s.state(Dialect).key, *signature), s.memo.expansions
    if key not in made:
        made[key] = None  # which a recursion finds, and which stays if this one needs its place
        made[key] = _expansion(s, source, signature)
    if (expansion := made[key]) is None:
        return s.run(source, arguments, {})
    order, result = splice(expansion, _variables(s, arguments), s.graph, s.span)
    s.graph.order += order
    return result


def _tells_all(kind: Abstract) -> bool:
    """Of an integer or a record, the library also asks how it was made."""
    if type(kind) is Scalar:
        return kind.dtype.kind in "fc"
    if type(kind) is Tuple and kind.kind == Kind.TUPLE and kind.label is None:
        return all(map(_tells_all, kind.items))
    return type(kind) is Array or is_known(kind)


def _is_users(kind: Abstract) -> bool:
    """A cell or a function, which all but surely needs its place, after much work."""
    if type(kind) is not Const:
        return type(kind) is Tuple and any(map(_is_users, kind.items))
    is_function = type(kind.value) is types.FunctionType
    return not is_library(kind.value) if is_function else isinstance(kind.value, Model)


def _variables(s: Interpreter, nodes: list[Node]) -> list[Node]:
    """The arrays and floats among the nodes and in their tuples, which are an expansion's input."""
    found = []
    for node in nodes:
        if not is_known(node.type):
            found += _variables(s, s.items(node)) if type(node.abstract) is Tuple else [node]
    return found


def _expansion(s: Interpreter, source: FuncGraph, signature: list[Abstract]) -> FuncGraph | None:
    graph = FuncGraph(source.name)

    def argument(kind: Abstract) -> Node:
        if is_known(kind):
            return constant_of(kind)
        if type(kind) is Tuple:
            return s.pack(*map(argument, kind.items))
        return graph.add_parameter(None, kind)

    outer = s.span, s.has_place
    s.span, s.has_place = None, False
    try:
        result = s.fill(graph, lambda: s.run(source, list(map(argument, signature)), {}))
    except CompileError:
        return None  # in place, the error gets its line and its cause
    except NeedsPlace:
        if not outer[1]:
            raise
        return None
    finally:
        s.span, s.has_place = outer
    return None if result == NEVER else graph
