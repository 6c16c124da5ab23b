"""Graphs as those of NetworkX."""

from __future__ import annotations

from typing import Any

from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs


def to_networkx(graph: FuncGraph) -> Any:
    """A `MultiDiGraph` of the nodes of `graph` and of all that it reaches.

    An edge leads from an input to its user, and its key is the input's position. The output of a
    region or a callee has an edge to the constant that names it, with the key "output". Effect
    edges have the key "after". Each node has the attributes `label`, `type` and `graph`.
    """
    import networkx

    network: Any = networkx.MultiDiGraph(name=graph.name, output=graph.output)

    def add(node: Node) -> Node:
        home = getattr(node, "graph", None)
        kind = "" if node.abstract is None else str(node.abstract)
        network.add_node(node, label=label_of(node), type=kind, graph=home.name if home else "")
        return node

    for inner in all_graphs(graph):
        for value in (*inner.parameters, *inner.order, inner.output):
            add(value)
        for node in inner.order:
            for position, item in enumerate(node.inputs):
                is_graph = isinstance(item, ValueNode) and isinstance(item.value, FuncGraph)
                if position or is_graph or not isinstance(item, ValueNode):
                    network.add_edge(add(item), node, position)
                if is_graph:
                    network.add_edge(add(item.value.output), item, "output")  # type: ignore[attr-defined]
            for earlier in node.after:
                network.add_edge(earlier, node, "after")
    return network


def label_of(node: Node) -> str:
    """A parameter's name, what a node applies, or what a constant is."""
    named: Any = node.callee if isinstance(node, CNode) else getattr(node, "value", node)
    if isinstance(node, ValueNode) and isinstance(named, int | float | complex | str | None):
        return repr(named)
    names = (getattr(named, attribute, None) for attribute in ("__name__", "name", "key"))
    otherwise = "call" if isinstance(node, CNode) else type(named).__name__
    return next((name for name in names if isinstance(name, str)), otherwise)
