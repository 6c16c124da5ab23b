"""Does part of a loop's work for a block of iterations at once, at the first of them.

The results wait in a buffer, and the loop keeps its order. Products of rows with one matrix become
a matrix product, columns are reduced together, and independent systems or products go to the
threads.
"""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, all_nodes, is_call
from anfjit.ir.types.abstract import Const, Tuple
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.fusion.lookahead.columns import reduce_columns_together
from anfjit.passes.fusion.lookahead.independent import share_among_threads
from anfjit.passes.fusion.lookahead.rows import stack_row_products
from anfjit.passes.optimize.rewriting import forget_effect_edges


def compute_ahead(top: FuncGraph, loops: list[CNode]) -> bool:
    """Returns whether any of the loops, of which outer ones come first, has changed."""
    effects, has_changed = Effects(top), False
    has_handlers = any(node.callee is prim.try_except for node in all_nodes(top))
    for loop in filter(_runs_through, reversed(loops)):
        if (
            stack_row_products(loop, effects)
            or reduce_columns_together(loop, effects)
            or (not has_handlers and share_among_threads(loop, effects))
        ):
            forget_effect_edges(top)
            effects, has_changed = Effects(top), True
    return has_changed


def _runs_through(loop: CNode) -> bool:
    """Whether it counts up by one with no `break`, and is not a `prange` already."""
    result = loop.regions[0].output.type
    never_breaks = isinstance(result, Tuple) and result.items[0] == Const(True)
    is_prange = is_call(loop.inputs[2], prim.parallel)
    return never_breaks and not is_prange and loop.inputs[3].type == Const(1)
