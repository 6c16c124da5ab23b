"""Finds the nodes whose effects a caller can see. A call that has run none can be redone."""

from __future__ import annotations

from anfjit.ir.abstract import OUTSIDE, Array, Container, Object, parts_of
from anfjit.ir.graph import CNode, FuncGraph, ValueNode, all_nodes
from anfjit.passes.alias import CALLER, Aliases


def outside_effects(top: FuncGraph, aliases: Aliases | None = None) -> frozenset[CNode]:
    """The nodes that run Python code, or that may write to the caller's memory."""
    aliases, nodes = aliases or Aliases(top), list(all_nodes(top))
    constants = (item for node in nodes for item in node.inputs if isinstance(item, ValueNode))
    inputs = {node.type for node in (*top.parameters, *constants)}
    has_arrays = any(isinstance(part, Array | Object) for x in inputs for part in parts_of(x))

    def shows(node: CNode) -> bool:
        if CALLER not in aliases.writes(node):
            return False
        if node.callee.opaque:
            return True
        target = node.inputs[1].type
        return OUTSIDE in target.sites if isinstance(target, Container) else has_arrays

    found = set(filter(shows, nodes))
    # A back end may run the real function in place of a library graph.
    calls = [n for n in nodes if isinstance(n.callee, FuncGraph) and n.callee.reference is not None]
    return frozenset(found.union(n for n in calls if not found.isdisjoint(all_nodes(n.callee))))
