"""The walk that the rewriting passes share."""

from __future__ import annotations

from collections.abc import Callable

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, all_graphs

# Returns the nodes that take the place of a node, and the value that stands for it; or None.
Rewriter = Callable[[CNode], tuple[list[CNode], Node] | None]


def forget_effect_edges(top: FuncGraph) -> None:
    """Passes keep effects in list order. `optimize` derives the edges again when it is done."""
    for graph in all_graphs(top):
        for node in graph.order:
            node.after = ()


def functions_of(top: FuncGraph) -> list[FuncGraph]:
    return [graph for graph in all_graphs(top) if not graph.is_region]


def is_differentiated(graph: FuncGraph) -> bool:
    """Whether a function still waits for the `autodiff` pass."""
    return any(node.callee is prim.differentiate for node in graph.order)


def rewrite(function: FuncGraph, rewriter: Rewriter) -> None:
    """Offer each node to `rewriter`, operands first. New nodes are offered in their turn."""
    replaced: dict[Node, Node] = {}

    def current(node: Node) -> Node:
        while node in replaced:
            node = replaced[node]
        return node

    def visit(graph: FuncGraph) -> None:
        pending, graph.order = graph.order[::-1], []
        while pending:
            node = pending.pop()
            node.graph, node.after = graph, ()
            node.inputs = [current(item) for item in node.inputs]
            if (found := rewriter(node)) is not None:
                pending.extend(reversed(found[0]))
                replaced[node] = found[1]
                continue
            for region in node.regions:
                visit(region)
            graph.order.append(node)
        graph.output = current(graph.output)

    visit(function)
