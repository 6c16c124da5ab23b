"""The `abstract_specialize` action: an abstract interpreter that writes a typed graph.

It runs the untyped graph on abstract values. What is known now (constants, records, which
function is called, which branch is taken) is settled; the rest is written out as typed nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from anfjit.ir.abstract import OUTSIDE, Abstract, Container, Site, parts_of
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, all_graphs, all_nodes
from anfjit.passes.resolve import Bindings
from anfjit.passes.specialize.fallback import hidden_record, only_reads
from anfjit.passes.specialize.functions import instantiate
from anfjit.passes.specialize.interpreter import Interpreter
from anfjit.passes.specialize.wide import widen_products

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
            graph = instantiate(interpreter, source, tuple(map(interpreter.adopt, abstracts))).graph
        except CompileError as error:
            if _is_settled(interpreter):
                error.wants_constant = frozenset(map(_position, error.wants_constant))
                raise
        except RecursionError:
            raise CompileError(f"`{source.name}` is nested too deeply to compile") from None
        if _is_settled(interpreter):
            break
    else:
        raise CompileError("cannot settle the types that the containers hold", source.span)
    outside = _outside_containers(graph)
    for abstract in (graph.output.type, *outside):
        if (kind := hidden_record(abstract)) is not None:
            raise CompileError(f"cannot hand a {kind} from compiled code to Python", source.span)
    widen_products(graph)
    kept: set[Any] = set(all_nodes(graph))
    calls: list[Any] = [node for node in interpreter.reasons if node in kept]  # first cause first
    reasons = [interpreter.reasons[node] for node in calls]
    for call, why in zip(calls, reasons, strict=True):
        if not only_reads(getattr(call.inputs[1], "value", None)):
            _check_python_cannot_interfere(outside, bindings, why)
            break
    return graph, reasons


def _position(parameter: Any) -> int:
    return parameter.graph.parameters.index(parameter)


def _is_settled(interpreter: Interpreter) -> bool:
    return all(site.item == item for site, item in interpreter.assumed_items.items())


def _outside_containers(top: FuncGraph) -> list[Container]:
    values = [item for graph in all_graphs(top) for node in graph.order for item in node.inputs]
    inputs = {value.type for value in (*top.parameters, *values) if not isinstance(value, CNode)}
    parts = (part for abstract in inputs for part in parts_of(abstract))
    return [part for part in parts if isinstance(part, Container) and OUTSIDE in part.sites]


def _check_python_cannot_interfere(
    outside: list[Container], bindings: Bindings, why: CompileError
) -> None:
    """Compiled code works on copies of containers and globals, which Python code could outdate."""
    for container in outside:
        reason = f"Python code could then change a {container.kind} that compiled code is using"
        raise CompileError(f"{why.reason}, and {reason}", why.span)
    for symbol in bindings.rebindable():
        raise CompileError(f"{why.reason}, and Python code could then rebind `{symbol}`", why.span)
