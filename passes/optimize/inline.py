"""Replaces calls by the bodies of their callees. This is also what expands library calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from anfjit.ir.cloning import splice
from anfjit.ir.graph import CNode, FuncGraph, Node, all_nodes, local_graphs, recursive_graphs
from anfjit.passes.optimize.rewriting import forget_effect_edges, is_differentiated, rewrite

MAX_GROWTH = 4000  # nodes that the copies of one of the user's functions may add


def inline(top: FuncGraph, keep: Callable[[FuncGraph], bool] = is_differentiated) -> None:
    forget_effect_edges(top)
    recursive = recursive_graphs(top)
    calls = Counter(node.callee for node in all_nodes(top) if isinstance(node.callee, FuncGraph))
    sizes: dict[FuncGraph, int] = {}

    def finish(function: FuncGraph) -> None:
        """Callees come first, so that their final size decides."""
        sizes[function] = 0
        for graph in local_graphs(function):
            for node in graph.order:
                if isinstance(node.callee, FuncGraph) and node.callee not in sizes:
                    finish(node.callee)
        rewrite(function, expand)
        sizes[function] = sum(len(graph.order) for graph in local_graphs(function))

    def expand(node: CNode) -> tuple[list[CNode], Node] | None:
        callee = node.callee
        if not isinstance(callee, FuncGraph) or callee in recursive or keep(callee):
            return None
        if not callee.is_library and sizes[callee] * (calls[callee] - 1) > MAX_GROWTH:
            return None
        return splice(callee, node.operands, node.graph, node.span)

    finish(top)
