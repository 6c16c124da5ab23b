"""Does part of a loop's work for a block of iterations at once, at the first of them.

The results wait in a buffer, and the loop keeps its order. Products of rows with one matrix become
a matrix product, and independent systems or products go to the threads.
"""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, all_nodes, is_call
from anfjit.ir.types.abstract import Const, Tuple
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.fusion.lookahead.independent import share_among_threads
from anfjit.passes.fusion.lookahead.rows import stack_row_products
from anfjit.passes.optimize.rewriting import forget_effect_edges

_ALGEBRA = (prim.matmul, prim.scaled_matmul, prim.solve)


def compute_ahead(top: FuncGraph) -> bool:
    """Returns whether any loop was looked at."""
    nodes = list(all_nodes(top))
    loops = [node for node in nodes if _runs_through(node)]
    if not loops:
        return False
    forget_effect_edges(top)
    effects = Effects(top)
    has_handlers = any(node.callee is prim.try_except for node in nodes)
    for loop in reversed(loops):
        is_stacked = stack_row_products(loop, effects)
        if is_stacked or (not has_handlers and share_among_threads(loop, effects)):
            effects = Effects(top)
    return True


def _runs_through(loop: CNode) -> bool:
    """Whether it counts up by one with no `break`, around algebra, and is not `prange` already."""
    if loop.callee is not prim.for_range or is_call(loop.inputs[2], prim.parallel):
        return False
    body = loop.regions[0]
    never_breaks = isinstance(body.output.type, Tuple) and body.output.type.items[0] == Const(True)
    has_algebra = any(node.traits in _ALGEBRA for node in body.order)
    return has_algebra and never_breaks and loop.inputs[3].type == Const(1)
