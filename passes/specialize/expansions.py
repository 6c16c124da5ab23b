"""Expands a library function once for its operands' types, and copies that for later calls.

Such an expansion is made from bare parameters, so it holds for any operands of their types. One
that asks for a site or for the round's notes belongs to its place in the program, and is not kept.
"""

from __future__ import annotations

from anfjit.ir.cloning import splice
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph, Node
from anfjit.ir.types.abstract import NEVER, Abstract, Array, Scalar
from anfjit.ir.types.values import is_known
from anfjit.passes.library.autodiff.levels import Derivatives
from anfjit.passes.library.interface import Global
from anfjit.passes.library.numba.dialect import Dialect
from anfjit.passes.specialize.interpreter import Interpreter


class Expansions(Global):
    def __init__(self) -> None:
        self.met: set[object] = set()
        self.made: dict[object, FuncGraph | None] = {}


def expand(s: Interpreter, source: FuncGraph, arguments: list[Node]) -> Node:
    """The first call is expanded in place, since most are the only one of their kind."""
    signature = [node.type for node in arguments]
    if not all(map(_tells_all, signature)):
        return s.run(source, arguments, {})
    setting = s.strict, s.state(Derivatives).levels, s.state(Dialect).key
    key, known = (source, *setting, *signature), s.state(Expansions)
    if key not in known.met:
        known.met.add(key)
        return s.run(source, arguments, {})
    if key not in known.made:
        known.made[key] = None  # which a recursion finds
        known.made[key] = _expansion(s, source, signature)
    if (expansion := known.made[key]) is None:
        return s.run(source, arguments, {})
    order, result = splice(expansion, arguments, s.graph, s.span)
    s.graph.order += order
    return result


def _tells_all(kind: Abstract) -> bool:
    """Of an integer or a record, the library also asks how it was made."""
    if type(kind) is Scalar:
        return kind.dtype.kind in "fc"
    return type(kind) is Array or is_known(kind)


def _expansion(s: Interpreter, source: FuncGraph, signature: list[Abstract]) -> FuncGraph | None:
    graph = FuncGraph(source.name)
    for kind in signature:
        graph.add_parameter(None, kind)
    asked, span, s.span = s.local_questions, s.span, None
    try:
        result = s.fill(graph, lambda *given: s.run(source, given, {}))
    except CompileError:
        return None  # in place, the error gets its line and its cause
    finally:
        s.span = span
    return graph if result != NEVER and s.local_questions == asked else None
