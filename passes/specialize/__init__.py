"""The `abstract_specialize` action: an abstract interpreter that writes a typed graph.

It runs the untyped graph on abstract values. What is known now (constants, records, which
function is called, which branch is taken) is settled; the rest is written out as typed nodes.
"""

from __future__ import annotations

from collections.abc import Sequence

from anfjit.ir import prim
from anfjit.ir.abstract import OUTSIDE, Abstract, Container, Site, parts_of
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph, all_graphs, all_nodes
from anfjit.passes.resolve import Bindings
from anfjit.passes.specialize.fallback import hidden_record
from anfjit.passes.specialize.functions import instantiate
from anfjit.passes.specialize.interpreter import Interpreter

MAX_ROUNDS = 50


def specialize(
    source: FuncGraph, abstracts: Sequence[Abstract], bindings: Bindings, strict: bool
) -> tuple[FuncGraph, list[CompileError]]:
    """The typed graph, and the reason for each call in it that is left to Python."""
    if len(abstracts) != len(source.parameters):
        raise TypeError(
            f"{source.name} takes {len(source.parameters)} arguments, not {len(abstracts)}"
        )
    # What a list holds is learnt from stores that come after its creation. So the function is
    # interpreted again until no container has learnt anything new.
    sites: dict[object, Site] = {}
    for _ in range(MAX_ROUNDS):
        interpreter = Interpreter(bindings, strict, sites)
        try:
            graph = instantiate(interpreter, source, tuple(abstracts)).graph
        except RecursionError:
            raise CompileError(f"`{source.name}` is nested too deeply to compile") from None
        if all(site.item == item for site, item in interpreter.assumed_items.items()):
            break
    else:
        raise CompileError("cannot settle the types that the containers hold", source.span)
    if (kind := hidden_record(graph.output.type)) is not None:
        raise CompileError(f"cannot return a `{kind}` object from compiled code", source.span)
    calls = [node for node in all_nodes(graph) if node.callee is prim.py_call]
    reasons = [interpreter.reasons[node] for node in calls if node in interpreter.reasons]
    if reasons:
        _check_python_cannot_interfere(graph, bindings, reasons[0])
    return graph, reasons


def _check_python_cannot_interfere(top: FuncGraph, bindings: Bindings, why: CompileError) -> None:
    """Compiled code works on copies of lists and globals, which Python code could outdate."""
    values = [item for graph in all_graphs(top) for node in graph.order for item in node.inputs]
    for abstract in {value.type for value in (*top.parameters, *values)}:
        if any(isinstance(p, Container) and OUTSIDE in p.sites for p in parts_of(abstract)):
            reason = "Python code could then change a list that the compiled code is reading"
            raise CompileError(f"{why.reason}, and {reason}", why.span)
    for symbol in bindings.rebindable():
        raise CompileError(f"{why.reason}, and Python code could then rebind `{symbol}`", why.span)
