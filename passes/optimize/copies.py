"""An array that is allocated only to be filled from a temporary becomes that temporary."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, dependencies, is_call
from anfjit.passes.analysis.alias import Aliases
from anfjit.passes.optimize.rewriting import functions_of, rewrite


def elide_copies(top: FuncGraph, aliases: Aliases) -> None:
    found = {graph: fills for graph in all_graphs(top) if (fills := _first_fills(graph))}
    if not found:
        return
    replaced: dict[Node, Node] = {}
    for graph, fills in found.items():
        last_use: dict[object, CNode | None] = {}
        for node in graph.order:
            for item in dependencies(node):
                last_use.update(dict.fromkeys(aliases.roots(item), node))
        last_use.update(dict.fromkeys(aliases.roots(graph.output) | aliases.kept))
        for fill in fills:
            target, source = fill.operands
            owner = _owner(source)
            if (
                owner in graph.order
                and aliases.roots(source) == {owner}
                and last_use[owner] is fill
            ):
                replaced |= {target: source, fill: ValueNode(None)}
    for function in functions_of(top):
        rewrite(function, lambda node: ([], replaced[node]) if node in replaced else None)


def _first_fills(graph: FuncGraph) -> list[CNode]:
    """Assignments that are the first use of a new array, from one of the same known type."""
    unused: set[Node] = set()
    fills = []
    for node in graph.order:
        if is_call(node, prim.assign) and node.inputs[1] in unused:
            target, source = node.operands
            if target.type == source.type and None not in target.type.shape:  # type: ignore[attr-defined]
                fills.append(node)
        if unused:
            unused.difference_update(dependencies(node))
        if node.callee is prim.empty:
            unused.add(node)
    return fills


def _owner(array: Node) -> Node:
    """The array of which this one shows every element."""
    while isinstance(array, CNode) and array.traits.is_view and array.traits.selects:
        if array.type.size != array.inputs[1].type.size:  # type: ignore[attr-defined]
            break
        array = array.inputs[1]
    return array
