"""Loop-invariant code motion."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.abstract import has_memory
from anfjit.ir.graph import CNode, FuncGraph, Node, all_graphs, dependencies
from anfjit.passes.effects import Effects
from anfjit.passes.optimize.rewriting import forget_effect_edges


def licm(top: FuncGraph) -> None:
    forget_effect_edges(top)
    effects = Effects(top)
    for graph in reversed(all_graphs(top)):  # inner loops first, so a node can rise several levels
        order = []
        for node in graph.order:
            if node.callee is prim.for_range or node.callee is prim.while_loop:
                order += _hoist(node, effects)
            order.append(node)
        graph.order = order


def _hoist(loop: CNode, effects: Effects) -> list[CNode]:
    """The loop may run no pass at all, so only what cannot raise may leave it."""
    body, written = loop.regions[0], effects[loop].writes
    varying: set[Node] = set(body.parameters)
    hoisted = []
    for node in body.order:
        effect = effects[node]
        allocates = has_memory(node.type) and getattr(node.callee, "result", "fresh") == "fresh"
        if (
            effect.is_removable
            and not node.graphs
            and effect.reads.isdisjoint(written)
            and varying.isdisjoint(dependencies(node))
            and (not allocates or effects.aliases.is_value(node))
        ):
            node.graph = loop.graph
            hoisted.append(node)
        else:
            varying.add(node)
    body.order = [node for node in body.order if node in varying]
    return hoisted
