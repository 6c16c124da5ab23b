"""Makes weights into inputs of a derivative: every read of one gets what `track_weight` gives."""

from __future__ import annotations

from collections.abc import Hashable

from anfjit.ir import prim
from anfjit.ir.errors import DerivativeError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, is_call
from anfjit.ir.types.values import External
from anfjit.passes.analysis.alias import Aliases
from anfjit.passes.analysis.cache import analysis
from anfjit.passes.specialize.writer import Writer


def _place(node: Node) -> Hashable:
    """A weight is an external, or the field of one if the call assigns it."""
    if isinstance(node, CNode) and is_call(node, prim.field_get):
        return (holder := _place(node.inputs[1])) and (holder, "field")
    value = node.value if isinstance(node, ValueNode) else None
    return value.read if isinstance(value, External) else None


def track_weights(top: FuncGraph) -> list[CNode]:
    """Returns the nodes that track. What the function does to a weight is written back."""
    tracks = [node for node in top.order if node.callee is prim.track_weight]
    if not tracks:
        return []
    by_place: dict[Hashable, CNode] = {}
    for node in tracks:
        node.inputs[0] = ValueNode(prim.track)
        if (place := _place(node.inputs[2])) is None or place in by_place:
            raise DerivativeError("cannot tell the weights of this gradient apart", node.span)
        by_place[place] = node
    for graph in all_graphs(top):
        for node in graph.order:
            if node.callee is prim.field_set and (_place(node.inputs[1]), "field") in by_place:
                raise DerivativeError(
                    "the function gives a new array to a weight that it is differentiated by",
                    node.span,
                    "change the array in place, or make the parameter with trainable=False",
                )
            if node not in tracks:
                node.inputs = [by_place.get(_place(x), x) for x in node.inputs]
        graph.output = by_place.get(_place(graph.output), graph.output)
    return tracks


def write_back(top: FuncGraph, tracks: list[CNode]) -> None:
    written, w = analysis(Aliases, top).written, Writer()
    with w.writing(top):
        for node in tracks:
            if node in written:
                w.emit(prim.assign, node.inputs[2], w.emit(prim.stop_gradient, node))
