"""Dead code elimination. A node that may raise stays, although only its checks will run."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, all_graphs, all_nodes, is_call
from anfjit.ir.types.abstract import INT
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.optimize.copies import elide_copies
from anfjit.passes.optimize.rewriting import forget_effect_edges, functions_of


def dce(top: FuncGraph) -> None:
    forget_effect_edges(top)
    effects = Effects(top)
    used: set[Node] = set()
    unread = _stores_to_unread_sets(top)

    def sweep(graph: FuncGraph) -> None:
        used.add(graph.output)
        kept = []
        for node in reversed(graph.order):
            if node in used or not (effects[node].is_removable or node in unread or _counts(node)):
                kept.append(node)
                used.update(node.inputs)
                for region in node.regions:
                    sweep(region)
        graph.order = kept[::-1]

    for function in functions_of(top):
        sweep(function)
    elide_copies(top, effects.aliases)


def _counts(node: CNode) -> bool:
    """Such arithmetic fails only by outgrowing 64 bits, where Python would not."""
    return node.callee in (prim.add, prim.subtract, prim.multiply) and node.type == INT


def _stores_to_unread_sets(top: FuncGraph) -> set[CNode]:
    """Such as the display in `seen |= {a, b}`, whose keys go straight to `seen`."""
    stores = {
        node
        for node in all_nodes(top)
        if node.callee is prim.dict_set and is_call(node.inputs[1], prim.new_container)
    }
    if not stores:
        return stores
    read = {graph.output for graph in all_graphs(top)}
    for node in all_nodes(top):
        read.update(node.operands[node in stores :])
    return {node for node in stores if node.inputs[1] not in read}
