"""Common subexpression elimination, across regions and up to the next conflicting write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types.abstract import has_memory
from anfjit.ir.types.values import is_known
from anfjit.passes.analysis.alias import Roots
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.analysis.identity import views_handed_out
from anfjit.passes.optimize.rewriting import forget_effect_edges, functions_of


def cse(top: FuncGraph) -> None:
    forget_effect_edges(top)
    effects = Effects(top)
    distinct = views_handed_out(top)
    for function in functions_of(top):
        _Eliminator(effects, distinct).visit(function)


class _Eliminator:
    def __init__(self, effects: Effects, distinct: frozenset[Node]) -> None:
        self.effects = effects
        self.distinct = distinct
        self.available: dict[Hashable, CNode] = {}
        self.replaced: dict[Node, Node] = {}
        self.writes: defaultdict[object, int] = defaultdict(int)  # how many so far, by root

    def visit(self, graph: FuncGraph) -> None:
        kept, own_keys = [], []
        for node in graph.order:
            node.inputs = [self.replaced.get(item, item) for item in node.inputs]
            effect = self.effects[node]
            if node.callee is not prim.branch:
                self._count(effect.writes)  # a loop's writes come before its next iteration
            for region in node.regions:
                self.visit(region)
            if self._can_share(node):
                versions = frozenset((root, self.writes[root]) for root in effect.reads)
                key = *map(_operand_key, node.inputs), versions
                if key in self.available:
                    self.replaced[node] = self.available[key]
                    self.available[key].is_users_operator &= node.is_users_operator
                    continue
                self.available[key] = node
                own_keys.append(key)
            kept.append(node)
        graph.order = kept
        graph.output = self.replaced.get(graph.output, graph.output)
        for key in own_keys:
            del self.available[key]

    def _count(self, roots: Roots) -> None:
        for root in roots:
            self.writes[root] += 1

    def _can_share(self, node: CNode) -> bool:
        callee = node.callee
        if not isinstance(callee, Primitive) or node.regions or callee.writes or callee.keeps:
            return False
        if not has_memory(node.type):
            return True
        if callee.result is Result.FRESH:
            return self.effects.aliases.is_value(node)
        return node not in self.distinct


def _operand_key(node: Node) -> Hashable:
    if not isinstance(node, ValueNode):
        return node
    return node.type if is_known(node.type) else id(node.value)
