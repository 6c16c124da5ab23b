"""What nodes cost to compile, in units of a scalar operation."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph
from anfjit.ir.placement import Placement
from anfjit.ir.types.abstract import Array
from anfjit.passes.fusion.demands import is_fused, iteration_space

NEST = 30
LEAST_SAVING = 16 * NEST  # below this a graph stays whole, for the passes that look across nests
LEAST_ELEMENTS = 64  # in a nest beside which a call takes no time


def has_nest(node: CNode) -> bool:
    if node.traits.is_view or is_fused(node) or node.placement is Placement.REGISTERS:
        return False
    space = iteration_space(node) if node.traits.reads or node.callee is prim.assign else None
    return isinstance(space, Array) and (space.size is None or space.size >= LEAST_ELEMENTS)


def may_repeat(graph: FuncGraph) -> bool:
    """A quick test, which spares most programs the search."""
    return len(graph.order) + NEST * sum(map(has_nest, graph.order)) > LEAST_SAVING and any(
        map(has_nest, graph.order)
    )
