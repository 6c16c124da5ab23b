"""What the names in a MindIR file stand for, and which of its recursions are loops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from anfjit.ir.errors import FormatError

_REFERENCE = "REF::"


@dataclass(frozen=True)
class Tail:
    """The call that gives a graph's result: of one graph, or of one of two that `test` chooses."""

    call: Any
    targets: tuple[str, ...]
    arguments: tuple[tuple[str, ...], ...]
    test: str | None = None


class Program:
    def __init__(self, model: Any) -> None:
        self.graphs = {graph.name: graph for graph in (model.graph, *model.functions)}
        self.primitives = {primitive.name: primitive for primitive in model.primitives}
        self.nodes = {}
        self.tensors: dict[str, Any] = {}
        self.owners: dict[str, str] = {}  # the graph of each value that is not a constant
        for graph in self.graphs.values():
            self.owners.update((value.name, graph.name) for value in graph.inputs)
            self.tensors.update((value.name, value.tensors) for value in graph.inputs)
            for node in graph.nodes:
                if len(node.outputs) != 1:
                    raise FormatError("a node has no output, or several")
                self.nodes[node.outputs[0]] = node
                if node.operator != "Constant":
                    self.owners[node.outputs[0]] = graph.name

    def operator(self, node: Any) -> str | None:
        """None for a call of a graph or of a value."""
        if not node.operator.startswith(_REFERENCE):
            return node.operator
        if (name := callee_of(node)) in self.primitives:
            return self.primitives[name].operator
        if name not in self.graphs and name not in self.owners:
            raise FormatError(f"it calls `{name}`, which it lacks; is it cut short?")
        return None

    def attributes(self, node: Any) -> Any:
        primitive = self.primitives.get(callee_of(node))
        # A node's own attribute `shape` describes its result.
        return (
            primitive.attributes if primitive else [a for a in node.attributes if a.name != "shape"]
        )

    def operators(self) -> Iterator[str]:
        found = map(self.operator, self.nodes.values())
        return (name for name in found if name not in (None, "Constant"))  # type: ignore[misc]

    def element(self, name: str) -> int | None:
        """The element type of a tensor that a node gives, or that a graph takes."""
        node = self.nodes.get(name)
        described = [own.tensors for own in node.attributes] if node else [self.tensors.get(name)]
        return next((tensors[0].element for tensors in described if tensors), None)

    def _mentions(self, name: str) -> list[str]:
        graph = self.graphs[name]
        used = [own for node in graph.nodes for own in (callee_of(node), *node.inputs)]
        return used + [value.name for value in graph.outputs]

    def free_values(self, name: str) -> list[str]:
        """What a graph, or one that it reaches, uses of the graphs around it."""
        found: dict[str, None] = {}
        pending, seen = [(name, frozenset([name]))], {name}
        for own, inside in pending:
            for used in self._mentions(own):
                if used in self.graphs and used not in seen:
                    seen.add(used)
                    pending.append((used, inside | {used}))
                elif used in self.owners and self.owners[used] not in inside:
                    found[used] = None
        return list(found)

    def _maker(self, name: str, operator: str) -> Any:
        node = self.nodes.get(name)
        return node if node is not None and self.operator(node) == operator else None

    def tail(self, name: str) -> Tail | None:
        graph = self.graphs[name]
        result = graph.outputs[0].name
        for _ in graph.nodes:
            if (depend := self._maker(result, "Depend")) is not None:
                result = depend.inputs[0]
        call = self.nodes.get(result)
        if call is None or self.owners.get(result) != name or self.operator(call) is not None:
            return None
        for node in graph.nodes:
            if result in node.inputs and self.operator(node) not in ("Depend", "UpdateState"):
                return None
        switch = self._maker(callee_of(call), "Switch")
        targets, arguments = [], []
        for side in switch.inputs[1:] if switch else [callee_of(call)]:
            partial = self._maker(side, "Partial")
            target, *bound = partial.inputs if partial else [side]
            if target not in self.graphs:
                return None
            targets.append(target)
            arguments.append((*bound, *call.inputs))
        return Tail(call, tuple(targets), tuple(arguments), switch.inputs[0] if switch else None)

    def loop_side(self, header: str) -> int | None:
        """MindSpore writes `while` as a graph of which one side always ends by calling it again."""
        tail = self.tail(header)
        if tail is None or tail.test is None:
            return None
        sides = [self._ends_in(target, header) for target in tail.targets]
        if sides not in ([True, False], [False, True]):
            return None
        # The other side of an inner loop leads here too, but only through the outer one's header.
        return sides.index(True)

    def _ends_in(self, start: str, header: str) -> bool:
        pending = [start]
        for name in pending:
            if name != header:
                if (tail := self.tail(name)) is None:
                    return False
                pending += [target for target in tail.targets if target not in pending]
        return header in pending


def callee_of(node: Any) -> str:
    return node.operator.removeprefix(_REFERENCE)
