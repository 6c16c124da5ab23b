"""Moves each computation down to its first user, as far as the effect edges allow.

Arrays then live for less time. Without `auto_monad` there are no edges, and nothing moves.
"""

from __future__ import annotations

from anfjit.ir.graph import CNode, FuncGraph, all_graphs, dependencies
from anfjit.ir.manager import sort_nodes
from anfjit.passes.analysis.effects import order_effects


def schedule(top: FuncGraph) -> None:
    if not top.explicit_effects:
        return
    order_effects(top)  # earlier passes may have changed what they must be
    for graph in all_graphs(top):
        needed = {item for node in graph.order for item in (*dependencies(node), *node.after)}
        last: list[CNode] = [node for node in graph.order if node not in needed]
        sort_nodes(graph, last)
