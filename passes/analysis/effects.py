"""What each node may read, write and raise; and the `auto_monad` action, which orders by it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, all_graphs, all_nodes, recursive_graphs
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import Abstract
from anfjit.passes.analysis.alias import NO_ROOTS, Aliases, Roots
from anfjit.passes.analysis.cache import analysis, cached_by_type


@dataclass(frozen=True, slots=True)
class Effect:
    """`raises` also stands for a loop or a recursion that might never end."""

    reads: Roots = NO_ROOTS
    writes: Roots = NO_ROOTS
    raises: bool = False

    def __or__(self, other: Effect) -> Effect:
        return Effect(
            self.reads | other.reads, self.writes | other.writes, self.raises or other.raises
        )

    @property
    def is_removable(self) -> bool:
        return not self.writes and not self.raises


class Effects:
    """The effect of a node takes in those of its regions and callees.

    It is that of the node as it stands when first asked about, so each pass makes its own.
    """

    def __init__(self, top: FuncGraph) -> None:
        self.aliases = analysis(Aliases, top)
        self._recursive = recursive_graphs(top)
        self._of_node: dict[CNode, Effect] = {}
        self._of_graph: dict[FuncGraph, Effect] = {}

    def __getitem__(self, node: CNode) -> Effect:
        effect = self._of_node.get(node)
        if effect is None:
            effect = self._own(node)
            for graph in node.graphs:
                effect |= self.of_graph(graph)
            self._of_node[node] = effect
        return effect

    def of_graph(self, graph: FuncGraph) -> Effect:
        if graph not in self._of_graph:
            if graph in self._recursive:
                found = [Effect(raises=True), *map(self._own, all_nodes(graph))]
            else:
                found = [self[node] for node in graph.order]
            self._of_graph[graph] = Effect(
                NO_ROOTS.union(*(effect.reads for effect in found)),
                NO_ROOTS.union(*(effect.writes for effect in found)),
                any(effect.raises for effect in found),
            )
        return self._of_graph[graph]

    def _own(self, node: CNode) -> Effect:
        if isinstance(node.callee, FuncGraph):
            return Effect()
        raises = node.callee is prim.while_loop or may_raise(node)
        return Effect(self.aliases.reads(node), self.aliases.writes(node), raises)


def may_raise(node: CNode) -> bool:
    """Of its own primitive."""
    raises = node.traits.raises
    return raises if isinstance(raises, bool) else _may_raise(node.traits, *node.operand_types)


@cached_by_type
def _may_raise(primitive: Primitive, *operands: Abstract) -> bool:
    return primitive.may_raise(list(operands))


def order_effects(top: FuncGraph) -> None:
    """Give each node an edge to the earlier nodes that it must not overtake."""
    effects = Effects(top)
    # After an exception, only a handler can see the function's own arrays.
    has_handler = any(node.callee is prim.try_except for node in all_nodes(top))
    visible = effects.aliases.written if has_handler else effects.aliases.kept
    for graph in all_graphs(top):
        _order(graph, effects, visible)
        graph.explicit_effects = True


def _order(graph: FuncGraph, effects: Effects, visible: Roots) -> None:
    position = {node: index for index, node in enumerate(graph.order)}
    writer: dict[object, CNode] = {}
    readers: defaultdict[object, list[CNode]] = defaultdict(list)
    last_raise: list[CNode] = []
    stores_since: list[CNode] = []
    for node in graph.order:
        effect = effects[node]
        shows = not effect.writes.isdisjoint(visible)
        edges = {writer[root] for root in effect.reads | effect.writes if root in writer}
        for root in effect.writes:
            edges.update(readers.pop(root, ()))
            writer[root] = node
        for root in (effect.reads - effect.writes) & effects.aliases.written:
            readers[root].append(node)
        if effect.raises or shows:
            edges.update(last_raise)
        if effect.raises:
            edges.update(stores_since)
            last_raise, stores_since = [node], []
        elif shows:
            stores_since.append(node)
        node.after = tuple(sorted(edges.difference(node.inputs), key=position.__getitem__))
