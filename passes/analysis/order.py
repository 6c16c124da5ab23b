"""Which nodes may run before which."""

from __future__ import annotations

from collections.abc import Collection

from anfjit.ir.graph import CNode, FuncGraph, all_nodes


def preceding(top: FuncGraph, first: Collection[CNode], then: Collection[CNode]) -> set[CNode]:
    """The nodes of `first` after which a node of `then` may run.

    The two sides of a branch count as one after the other, so whatever may run before a node of
    the answer is in the answer too.
    """
    seen: set[CNode] = set()
    found: set[CNode] = set()
    open_graphs: set[FuncGraph] = set()
    visited: dict[FuncGraph, int] = {}  # how many had been seen at the start of the last visit

    def visit(graph: FuncGraph) -> None:
        if graph in open_graphs:  # a recursion, in which any node may follow any other
            inside = list(all_nodes(graph))
            seen.update(node for node in inside if node in first)
            found.update(seen if any(node in then for node in inside) else ())
            return
        if visited.get(graph) == len(seen):
            return
        visited[graph] = len(seen)
        open_graphs.add(graph)
        for node in graph.order:
            if node in then and len(found) < len(seen):
                found.update(seen)
            repeats = node.traits.is_loop
            for inner in node.graphs * (1 + repeats):
                visit(inner)
            if node in first:
                seen.add(node)
        open_graphs.remove(graph)

    if first and then:
        visit(top)
    return found
