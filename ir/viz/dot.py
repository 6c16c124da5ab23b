"""Draws graphs in the DOT language of Graphviz."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, region_of
from anfjit.ir.text.naming import node_names
from anfjit.ir.text.notation import Notation
from anfjit.ir.text.printer import printable

MAX_LABEL_WIDTH = 100

_Names = Callable[[FuncGraph], dict[Node, str]]


def to_dot(graph: FuncGraph, names: _Names = node_names) -> str:
    """One box per graph. Solid edges are values, dashed ones effects, dotted ones calls."""
    drawing = _Drawing()
    drawing.notation.begin(graph)
    for function in drawing.notation.graphs:  # drawing a graph appends its callees
        drawing.function(function, names(function))
    style = 'node [shape=box, fontname="monospace"];'
    return "\n".join(["digraph anfjit {", style, *drawing.boxes, *drawing.edges, "}\n"])


def _label(*lines: str) -> str:
    """A label in which every character of `lines` is drawn as itself."""
    shortened = (
        line if len(line) <= MAX_LABEL_WIDTH else line[:MAX_LABEL_WIDTH] + "..."
        for line in map(printable, lines)
    )
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return 'label="' + "\\n".join(line.translate(escapes) for line in shortened if line) + '"'


class _Drawing:
    """Identifiers are numbers, so the user's text is only ever in labels."""

    def __init__(self) -> None:
        self.notation = Notation()
        self.boxes: list[str] = []
        self.edges: list[str] = []  # apart: an edge inside a cluster would pull its ends into it
        self.ids: dict[Node | FuncGraph, str] = {}
        self.names: dict[Node, str] = {}

    def id(self, item: Node | FuncGraph) -> str:
        return self.ids.setdefault(item, f"n{len(self.ids)}")

    def function(self, function: FuncGraph, names: dict[Node, str]) -> None:
        self.names = names
        drawn: set[FuncGraph] = set()
        pending: list[FuncGraph | None] = [function]  # None closes a cluster
        while pending:
            graph = pending.pop()
            if graph is None:
                self.boxes.append("}")
            elif graph not in drawn:
                drawn.add(graph)
                self.open_cluster(graph)
                pending += [None, *(region for node in graph.order for region in node.regions)]

    def open_cluster(self, graph: FuncGraph) -> None:
        title = f"region {graph.name}" if graph.is_region else self.notation.graph_name(graph)
        self.boxes += [f"subgraph cluster_{self.id(graph)} {{", f"{_label(title)};"]
        for parameter in graph.parameters:
            label = _label(self.text(parameter), self.type(parameter))
            self.boxes.append(f"{self.id(parameter)} [shape=ellipse, {label}];")
        for node in graph.order:
            self.boxes.append(f"{self.id(node)} [{_label(*self.describe(node))}];")
            for item in dict.fromkeys(node.inputs):
                self.connect(item, node)
            self.edges += [f"{self.id(n)} -> {self.id(node)} [style=dashed];" for n in node.after]
        label = _label(f"return {self.text(graph.output)}")
        self.boxes.append(f"{self.id(graph)} [shape=ellipse, peripheries=2, {label}];")
        self.connect(graph.output, graph)

    def connect(self, item: Node, user: CNode | FuncGraph) -> None:
        if not isinstance(item, ValueNode):
            self.edges.append(f"{self.id(item)} -> {self.id(user)};")
        elif isinstance(item.value, FuncGraph):
            self.edges.append(f"{self.id(item.value)} -> {self.id(user)} [style=dotted];")

    def describe(self, node: CNode) -> Iterator[str]:
        head = node.inputs[0]
        callee = self.notation.callee(head) if isinstance(head, ValueNode) else self.text(head)
        yield f"{self.text(node)} = {callee}({', '.join(map(self.text, node.operands))})"
        yield self.type(node) + (f" in {node.placement}" if node.placement else "")
        yield f"{node.span}: {node.span.text.strip()}" if node.span else ""
        yield node.note or ""

    def text(self, node: Node) -> str:
        if region := region_of(node):
            return region.name
        if isinstance(node, ValueNode):
            return self.notation.constant(node.value)
        return self.names.get(node, "%?")

    def type(self, node: Node) -> str:
        return "" if node.abstract is None else self.notation.type(node.abstract)
