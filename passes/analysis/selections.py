"""Finds the *selections*: `x[mask]`, and elementwise functions of selections under one mask."""

from __future__ import annotations

from dataclasses import replace

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, all_nodes
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.abstract import NEVER, Array
from anfjit.passes.analysis.effects import Effects


def is_elementwise(node: CNode) -> bool:
    return isinstance(node.callee, Elementwise) or node.callee is prim.astype


def _masks(top: FuncGraph) -> dict[Node, Node]:
    """Of each selection. Operands come before their users."""
    masks: dict[Node, Node] = {}
    for node in all_nodes(top):
        if NEVER in node.operand_types:
            continue
        if node.callee is prim.select_masked:
            masks[node] = node.inputs[2]
        elif is_elementwise(node) and isinstance(node.type, Array):
            arrays = [x for x in node.operands if getattr(x.type, "shape", ()) not in ((), (1,))]
            own = {masks.get(x) for x in arrays}
            kinds = [
                replace(x, shape=(1,), order=(0,)) if isinstance(x, Array) else x
                for x in node.operand_types
            ]
            if len(own) == 1 and (mask := own.pop()) and not node.traits.may_raise(kinds):
                masks[node] = mask
    return masks


class Selections:
    def __init__(self, top: FuncGraph) -> None:
        self.effects, self.masks = Effects(top), _masks(top)
        self.owners = {region: node for node in all_nodes(top) for region in node.regions}

    def families(self) -> list[list[CNode]]:
        """Selections that are computed from one another are all packed, or none is."""
        families: dict[Node, list[CNode]] = {}
        for node in self.masks:
            assert isinstance(node, CNode)
            merged = [x for operand in self.parts(node) for x in families[operand]]
            family = list(dict.fromkeys([*merged, node]))
            families.update(dict.fromkeys(family, family))
        return list({id(family): family for family in families.values()}.values())

    def parts(self, node: CNode) -> list[CNode]:
        given = node.operands if node.callee is not prim.select_masked else []
        return [x for x in given if isinstance(x, CNode) and x in self.masks]

    def chain(self, selection: CNode) -> list[CNode]:
        """It and the selections that it is computed from."""
        found = [selection]
        for node in found:
            found += [x for x in dict.fromkeys(self.parts(node)) if x not in found]
        return found

    def holds_at(self, selection: CNode, place: CNode) -> bool:
        """Whether it would come out the same just before `place`, which runs at most as often."""
        for node in self.chain(selection):
            at, passed = place, []
            while at.graph is not node.graph:
                passed += at.graph.order[: at.graph.order.index(at)]
                at = self.owners[at.graph]
                if at.callee is not prim.branch:
                    return False
            passed += at.graph.order[at.graph.order.index(node) : at.graph.order.index(at)]
            if any(self.effects[node].reads & self.effects[other].writes for other in passed):
                return False
        return True

    def arm(self, selection: CNode, user: CNode) -> FuncGraph | None:
        """That of a branch beside the selection, in which the user stands."""
        graph = user.graph
        while graph is not selection.graph:
            owner = self.owners[graph]
            if owner.graph is selection.graph:
                return graph if owner.callee is prim.branch else None
            graph = owner.graph
        return None
