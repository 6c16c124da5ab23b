"""Whether one node may run after another."""

from __future__ import annotations

from collections.abc import Collection

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, all_nodes


def may_follow(top: FuncGraph, first: Collection[CNode], then: Collection[CNode]) -> bool:
    """Whether a node of `then` may run after a node of `first`."""
    if not first or not then:
        return False
    known: dict[tuple[FuncGraph, bool], bool] = {}
    found = False

    def run(graph: FuncGraph, has_run: bool) -> bool:
        """Takes and gives whether one of `first` may have run."""
        nonlocal found
        if (key := (graph, has_run)) in known:
            return known[key]
        # A recursive call gets this answer, which holds whatever path it takes.
        known[key] = has_run or (not graph.is_region and any(n in first for n in all_nodes(graph)))
        for node in graph.order:
            found |= has_run and node in then
            if node.callee is prim.branch:
                has_run = max([run(region, has_run) for region in node.regions])
                continue
            repeats = node.callee is prim.for_range or node.callee is prim.while_loop
            for inner in node.graphs * (1 + repeats):
                has_run = run(inner, has_run)
            has_run |= node in first
        known[key] = has_run
        return has_run

    run(top, False)
    return found
