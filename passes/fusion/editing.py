"""Small edits in the middle of a block, for the rewrites that prepare fusion."""

from __future__ import annotations

from anfjit.ir.graph import CNode, FuncGraph, Node, local_graphs
from anfjit.ir.types.abstract import Array
from anfjit.passes.emitter import Emitter


def array_type(node: Node) -> Array:
    assert isinstance(node.type, Array)
    return node.type


def substitute(graph: FuncGraph, first: int, changes: dict[Node, Node]) -> None:
    """In the nodes from position `first` on."""
    inner = [own for node in graph.order[first:] for x in node.regions for own in local_graphs(x)]
    for node in (*graph.order[first:], *(node for own in inner for node in own.order)):
        node.inputs = [changes.get(x, x) for x in node.inputs]
    for own in (graph, *inner):
        own.output = changes.get(own.output, own.output)


def write_before(graph: FuncGraph, position: int, e: Emitter) -> None:
    for node in e.graph.order:
        node.graph = graph
    graph.order[position:position] = e.graph.order


def emitter_at(at: CNode) -> Emitter:
    e = Emitter()
    e.span = at.span
    return e


def replace_node(node: CNode, value: Node, e: Emitter) -> None:
    """By what `e` has written, which computes `value`."""
    graph, position = node.graph, node.graph.order.index(node)
    del graph.order[position]
    substitute(graph, position, {node: value})
    write_before(graph, position, e)
