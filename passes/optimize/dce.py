"""Dead code elimination. A node that may raise stays, although only its checks will run."""

from __future__ import annotations

from anfjit.ir.graph import FuncGraph, Node
from anfjit.passes.effects import Effects
from anfjit.passes.optimize.copies import elide_copies
from anfjit.passes.optimize.rewriting import forget_effect_edges, functions_of


def dce(top: FuncGraph) -> None:
    forget_effect_edges(top)
    effects = Effects(top)
    used: set[Node] = set()

    def sweep(graph: FuncGraph) -> None:
        used.add(graph.output)
        kept = []
        for node in reversed(graph.order):
            if node in used or not effects[node].is_removable:
                kept.append(node)
                used.update(node.inputs)
                for region in node.regions:
                    sweep(region)
        graph.order = kept[::-1]

    for function in functions_of(top):
        sweep(function)
    elide_copies(top, effects.aliases)
