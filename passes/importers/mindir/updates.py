"""MindSpore's in-place operators become pure ones, which is right if the old value is dead."""

from __future__ import annotations

from typing import Any

from anfjit.ir.errors import FormatError
from anfjit.passes.importers.mindir.program import Program, callee_of

_PASS_THE_FIRST = ("Contiguous", "Depend", "Load", "ListGetItem", "TupleGetItem")
_HOLD_ALL = (None, "MakeList", "MakeTuple", "make_list", "Partial", "Switch")


def check_updates(program: Program) -> None:
    pending = [
        (graph.name, node.inputs[0], position)
        for graph in program.graphs.values()
        for position, node in enumerate(graph.nodes)
        if str(program.operator(node)).startswith("Inplace")
    ]
    weights = {tensor.name for graph in program.graphs.values() for tensor in graph.weights}
    for _, name, _ in pending:
        if not weights.isdisjoint(_origins(program, name, through_calls=False)):
            raise FormatError("it updates a weight in place, which is not supported")
    for owner, name, position in pending:
        graph = program.graphs[owner]
        origins = _origins(program, name, through_calls=True) & program.owners.keys()
        if _is_read_later(program, graph, origins, position):
            problem = "it updates a tensor in place and then reads it by another name"
            raise FormatError(f"{problem}; write `x = x + y` for `x += y`")
        for place, value in enumerate(graph.inputs):
            if value.name in origins:
                pending += [own for own in _arguments(program, owner, place) if own not in pending]


def _shares_with(program: Program, node: Any) -> list[str]:
    """The inputs whose memory a node's result may have."""
    operator = program.operator(node)
    if operator in _HOLD_ALL:
        return [callee_of(node), *node.inputs]
    assert operator is not None
    is_alias = operator.startswith("Inplace") or operator.endswith("View")
    return node.inputs[:1] if is_alias or operator in _PASS_THE_FIRST else []


def _origins(program: Program, name: str, through_calls: bool) -> set[str]:
    found = [name]
    for own in found:
        node = program.nodes.get(own)
        if node is not None and (through_calls or program.operator(node) is not None):
            found += [source for source in _shares_with(program, node) if source not in found]
    return {own for own in found if not _is_monad(program, own)}


def _is_monad(program: Program, name: str) -> bool:
    return name in program.nodes and program.operator(program.nodes[name]) == "UpdateState"


def _is_read_later(program: Program, graph: Any, origins: set[str], position: int) -> bool:
    stale = set(origins)
    for own, node in enumerate(graph.nodes):
        if own != position and not stale.isdisjoint(_shares_with(program, node)):
            stale.add(node.outputs[0])
            if own > position and program.operator(node) is None:
                return True
        elif own > position and program.operator(node) != "UpdateState":
            if not stale.isdisjoint(node.inputs):
                return True
    return graph.outputs[0].name in stale


def _arguments(program: Program, callee: str, place: int) -> list[tuple[str, str, int]]:
    """For each call of a graph: the caller, what it passes in that place, and where it calls."""
    found = []
    for graph in program.graphs.values():
        bound: dict[str, list[list[str]]] = {callee: [[]]}
        for position, node in enumerate(graph.nodes):
            operator, inputs = program.operator(node), list(node.inputs)
            if operator == "Partial":
                bound[node.outputs[0]] = [own + inputs[1:] for own in bound.get(inputs[0], [])]
            elif operator == "Switch":
                bound[node.outputs[0]] = [own for side in inputs for own in bound.get(side, [])]
            elif operator is None:
                for given in (own + inputs for own in bound.get(callee_of(node), [])):
                    if given[place] in program.owners and given.count(given[place]) > 1:
                        raise FormatError("it updates a tensor in place that has two names")
                    found.append((graph.name, given[place], position))
    return found
