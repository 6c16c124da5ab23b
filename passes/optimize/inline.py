"""Replaces calls by the bodies of their callees. This is also what expands library calls."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

from anfjit.ir import prim
from anfjit.ir.cloning import splice
from anfjit.ir.graph import CNode, FuncGraph, Node, all_nodes, local_graphs, recursive_graphs
from anfjit.passes.optimize.rewriting import forget_effect_edges, is_differentiated, rewrite

MAX_GROWTH = 4000  # nodes that the copies of one of the user's functions may add
MAX_LIBRARY_GROWTH = 1000  # and those of a library routine that has loops, and so would not fuse
_ROUTINE = 24  # nodes


def inline(top: FuncGraph) -> None:
    """The pass. A routine that many places call is compiled once, and called."""
    expand_calls(top, is_differentiated, MAX_LIBRARY_GROWTH)


def expand_calls(
    top: FuncGraph, keep: Callable[[FuncGraph], bool], library_growth: float = math.inf
) -> None:
    forget_effect_edges(top)
    recursive = recursive_graphs(top)
    calls = Counter(node.callee for node in all_nodes(top) if isinstance(node.callee, FuncGraph))
    sizes: dict[FuncGraph, int] = {}

    def finish(function: FuncGraph) -> None:
        """Callees come first, so that their final size decides."""
        sizes[function] = 0
        for graph in local_graphs(function):
            for node in graph.order:
                if isinstance(node.callee, FuncGraph) and node.callee not in sizes:
                    finish(node.callee)
        rewrite(function, expand)
        sizes[function] = sum(len(graph.order) for graph in local_graphs(function))

    def expand(node: CNode) -> tuple[list[CNode], Node] | None:
        callee = node.callee
        if not isinstance(callee, FuncGraph) or callee in recursive or keep(callee):
            return None
        growth = sizes[callee] * (calls[callee] - 1)
        if not callee.is_library and growth > MAX_GROWTH:
            return None
        if callee.is_library and growth > library_growth and _is_routine(callee, sizes[callee]):
            return None
        return splice(callee, node.operands, node.graph, node.span)

    finish(top)


def _is_routine(function: FuncGraph, size: int) -> bool:
    nodes = (node for graph in local_graphs(function) for node in graph.order)
    return size >= _ROUTINE and any(
        node.traits.is_loop or node.callee is prim.c_call for node in nodes
    )
