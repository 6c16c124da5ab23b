"""Gets the values of a region to its adjoint region: by computing them again, or on a tape."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, Parameter, local_graphs
from anfjit.ir.types.abstract import Abstract, Container, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.passes.lower.values import slots
from anfjit.passes.specialize.writer import Writer, refill

MAX_WORDS = 60  # per item of a list


class Tapes:
    """Each region has stacks of its own, so that each has items of one type."""

    def __init__(self, w: Writer, top: FuncGraph) -> None:
        self.w, self.top = w, top
        self.stacks: list[CNode] = []
        self.repeatable: set[Node] = set()  # cheap, and would give the same in the backward pass

    def new_stack(self, item: Abstract) -> CNode:
        kind = Container(Kind.LIST, item)
        with self.w.writing(self.top):
            self.stacks.append(self.w.raw(kind, prim.new_container, kind))
        self.top.order.insert(0, self.top.order.pop())
        return self.stacks[-1]

    def connect(self, forward: FuncGraph, backward: FuncGraph, known: dict[Node, Node]) -> None:
        """Make `backward` independent of the nodes of `forward`, of which it has the `known`."""
        w, graphs = self.w, local_graphs(backward)
        self._move_extents(forward, graphs)
        needed = {item for graph in graphs for node in graph.order for item in node.inputs}
        needed.update(graph.output for graph in graphs)
        saved, repeated = self._choose(forward, needed, known)
        own = refill(backward)
        with w.writing(backward):
            for batch in _batches(saved):
                stack = self.new_stack(Tuple(tuple(node.type for node in batch)))
                with w.writing(forward):
                    w.emit(prim.append, stack, w.tuple_of(batch))
                item = w.raw(stack.type.item, prim.list_pop, stack, -1)  # type: ignore[attr-defined]
                known.update(zip(batch, w.parts(item), strict=True))
            for node in repeated:
                known[node] = copy = w.raw(node.type, *(known.get(x, x) for x in node.inputs))
                copy.span = node.span
                self.repeatable.add(copy)
        backward.order += own
        for graph in graphs:
            graph.output = known.get(graph.output, graph.output)
            for node in graph.order:
                node.inputs = [known.get(item, item) for item in node.inputs]

    def _move_extents(self, forward: FuncGraph, graphs: list[FuncGraph]) -> None:
        """An array is not kept for the sake of its shape."""
        for graph in graphs:
            for node in refill(graph):
                moves = (
                    node.callee is prim.extent and getattr(node.inputs[1], "graph", None) is forward
                )
                node.graph = forward if moves else graph
                node.graph.order.append(node)
                if moves:
                    self.repeatable.add(node)

    def _choose(
        self, forward: FuncGraph, needed: set[Node], known: dict[Node, Node]
    ) -> tuple[list[Node], list[CNode]]:
        """What is saved, and what is computed again from that and from the regions around."""
        saved: list[Node] = []
        lost: set[Node] = set()
        values: list[Parameter | CNode] = [*forward.parameters, *forward.order]
        for node in values:
            can_repeat = (
                isinstance(node, CNode) and node in self.repeatable and lost.isdisjoint(node.inputs)
            )
            if not can_repeat and node not in known:
                saved.append(node) if node in needed else lost.add(node)
        repeated, kept = [], set(saved)
        for node in reversed(forward.order):
            if node in needed and node not in kept and node not in known:
                repeated.append(node)
                needed.update(node.inputs)
        return saved, repeated[::-1]


def _batches(nodes: list[Node]) -> list[list[Node]]:
    batches: list[list[Node]] = []
    words = MAX_WORDS + 1
    for node in nodes:
        words += len(slots(node.type))
        if words > MAX_WORDS:
            batches.append([])
            words = len(slots(node.type))
        batches[-1].append(node)
    return batches
