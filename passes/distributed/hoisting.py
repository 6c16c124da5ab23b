"""Moves the averaging of a gradient up to where it is complete, so that it can be freed early."""

from __future__ import annotations

from collections.abc import Mapping

from anfjit.ir import prim
from anfjit.ir.graph import CNode, dependencies
from anfjit.passes.analysis.alias import CALLER, RANKS
from anfjit.passes.analysis.effects import Effect


def hoist(order: list[CNode], mean: CNode, effects: Mapping[CNode, Effect]) -> None:
    """The views, sums and copies that lead to it go along."""
    stop = start = order.index(mean)
    moved, needed = {mean}, set(mean.inputs)
    reads, writes = set(effects[mean].reads - {RANKS}), set[object]()
    while start:
        node, effect = order[start - 1], effects[order[start - 1]]
        is_ahead = not (
            reads.isdisjoint(effect.writes) and writes.isdisjoint(effect.reads | effect.writes)
        )
        if node in needed or is_ahead:
            if not _is_light(node, effect):
                break
            moved.add(node)
            needed.update(dependencies(node))
            reads |= effect.reads
            writes |= effect.writes
        elif node.traits.opaque:
            break
        start -= 1
    order[start : stop + 1] = sorted(order[start : stop + 1], key=lambda node: node not in moved)


def _is_light(node: CNode, effect: Effect) -> bool:
    if effect.raises or CALLER in effect.writes or node.callee is prim.reduce:
        return False
    return node.traits.is_view or node.traits.is_fusible or node.callee in (prim.empty, prim.assign)
