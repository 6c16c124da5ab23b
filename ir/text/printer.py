"""Writes graphs as text."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, region_of
from anfjit.ir.source import Span
from anfjit.ir.text.names import clean, plain_signature
from anfjit.ir.text.naming import node_names
from anfjit.ir.text.notation import Notation


def to_text(graph: FuncGraph, constants: dict[str, Any] | None = None) -> str:
    """The text of `graph` and of all that it reaches.

    Constants without a literal form are added to `constants`, which `from_text` takes back.
    """
    return "\n".join(listing(graph, Notation(constants)).lines) + "\n"


@dataclass
class Listing:
    """A text, and where in it each value is defined, and each graph begins and returns."""

    functions: list[FuncGraph]
    lines: list[str] = field(default_factory=list)
    line_of: dict[Node | FuncGraph, int] = field(default_factory=dict)
    head_of: dict[FuncGraph, int] = field(default_factory=dict)
    names: dict[Node, str] = field(default_factory=dict)


def listing(
    graph: FuncGraph,
    notation: Notation | None = None,
    names: Callable[[FuncGraph], dict[Node, str]] = node_names,
) -> Listing:
    notation = notation or Notation()
    notation.begin(graph)
    found = Listing(notation.graphs)
    for function in found.functions:  # printing a graph appends its callees
        found.lines += ["", ""] if found.lines else [""]
        _Printer(function, notation, found, names(function)).run()
    return found


def printable(text: str) -> str:
    """One line, with control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _quote(span: Span) -> str:
    """An imported model has no lines of text, but its operators have names."""
    return span.text.strip() or span.operator


class _Printer:
    """Prints one function. It prints broken graphs too, since dumps of those matter most."""

    def __init__(
        self, function: FuncGraph, notation: Notation, into: Listing, names: dict[Node, str]
    ) -> None:
        self.function = function
        self.notation = notation
        self.names, self.lines = names, into.lines
        into.names |= names
        self.line_of, self.head_of = into.line_of, into.head_of
        self.comment = ""  # goes at the end of the line being written
        self.source_line: tuple[str, int] | None = None
        self.printed = {function}

    def run(self) -> None:
        self.graph(self.function, f"graph {self.notation.graph_name(self.function)}", 0)

    def write(self, text: str) -> None:
        self.lines[-1] += text

    def new_line(self, depth: int) -> None:
        if self.comment:
            self.write(f"  # {self.comment}")
        self.comment = ""
        self.lines.append("  " * depth)

    def graph(self, graph: FuncGraph, head: str, depth: int) -> None:
        self.head_of[graph] = len(self.lines) - 1
        parameters = ", ".join(map(self.definition, graph.parameters))
        self.write(" ".join([f"{head}({parameters})", *self.attributes(graph), "{"]))
        for node in graph.order:
            self.new_line(depth + 1)
            self.statement(node, depth + 1)
        self.new_line(depth + 1)
        self.line_of[graph] = len(self.lines) - 1
        self.write(f"return {self.use(graph.output)}")
        self.new_line(depth)
        self.write("}")

    def attributes(self, graph: FuncGraph) -> Iterator[str]:
        if graph.explicit_effects:
            yield "ordered"
        if graph.is_library:
            yield "library"
        if graph.reference is not None:
            parts = graph.reference.function, *graph.reference.keywords
            yield f"reference({', '.join(map(self.notation.constant, parts))})"
        if graph.signature is not None and not graph.is_region:
            text, plain = self.signature(graph.signature), plain_signature(graph)
            if plain is None or text != self.signature(plain):
                yield f"signature{text}"

    def signature(self, signature: inspect.Signature) -> str:
        parameters = [
            p.replace(annotation=p.empty, default=self.default(p.default))
            for p in signature.parameters.values()
        ]
        return str(inspect.Signature(parameters))

    def default(self, value: Any) -> Any:
        empty = value is inspect.Parameter.empty
        return value if empty else _Verbatim(self.notation.constant(value))

    def statement(self, node: CNode, depth: int) -> None:
        self.comment = self.remark(node)
        head = node.inputs[0]
        target = self.definition(node)
        callee = self.notation.callee(head) if isinstance(head, ValueNode) else self.use(head)
        self.write(f"{target} = {callee}(")
        for position, operand in enumerate(node.operands):
            self.write(", " if position else "")
            region = region_of(operand)
            if region is None or region in self.printed:
                self.write(self.use(operand))
            else:
                self.printed.add(region)
                self.graph(region, f"region {clean(region.name)}", depth)
        self.write(")")
        if node.after:
            self.write(f" after({', '.join(map(self.use, node.after))})")
        if node.placement is not None:
            self.write(f" in '{node.placement}'")

    def remark(self, node: CNode) -> str:
        parts = []
        if (span := node.span) is not None:
            quoted = "" if (span.file, span.line) == self.source_line else _quote(span)
            self.source_line = span.file, span.line
            place = f"{span}{' backward' * span.is_backward}"
            parts.append(f"{place}: {quoted}" if quoted else place)
        if node.note:
            parts.append(node.note)
        return printable("  # ".join(parts)).strip()

    def definition(self, node: Node) -> str:
        name, self.line_of[node] = self.use(node), len(self.lines) - 1
        return name if node.abstract is None else f"{name}: {self.notation.type(node.abstract)}"

    def use(self, node: Node) -> str:
        if isinstance(node, ValueNode):
            return self.notation.operand(node)
        return self.names.get(node, "%?")


class _Verbatim(str):
    """Text that `inspect.Signature` shows as it is."""

    def __repr__(self) -> str:
        return str(self)
