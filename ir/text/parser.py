"""Reads graphs from text."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from anfjit.ir.graph import CNode, FuncGraph, Node, Reference, ValueNode
from anfjit.ir.placement import parse_placement
from anfjit.ir.text.names import Placeholder, plain_signature
from anfjit.ir.text.reader import Reader
from anfjit.ir.text.tokens import Token, Tokens
from anfjit.ir.types.abstract import Abstract


def from_text(text: str, constants: Mapping[str, Any] | None = None) -> FuncGraph:
    """The first graph in `text`. Nothing is imported or run. Raises `TextError`.

    A `$name` is looked up in `constants`, then among the names of NumPy, `builtins`, `math` and
    `operator`. Otherwise it becomes a placeholder. A node keeps its comment as its `note`.
    """
    tokens = Tokens(text)
    try:
        return _Parser(tokens, Reader(tokens, constants or {})).functions()
    except RecursionError:
        raise tokens.error("nested too deeply", tokens.next) from None


class _Parser:
    def __init__(self, tokens: Tokens, reader: Reader) -> None:
        self.tokens = tokens
        self.reader = reader
        self.scope: dict[str, Node] = {}

    def functions(self) -> FuncGraph:
        tokens = self.tokens
        defined: dict[FuncGraph, None] = {}
        while not defined or tokens.next.kind != "end":
            tokens.expect("graph")
            name = tokens.take("name", "the name of the graph")
            graph = self.reader.graph(name)
            if graph in defined:
                raise tokens.error(f"the graph {name} is defined twice", name)
            defined[graph] = None
            self.graph(graph)
        for graph, mention in self.reader.graphs.values():
            if graph not in defined:
                raise tokens.error(f"the graph {mention} is not defined", mention)
        top, constants = next(iter(defined)), self.reader.constants
        top.placeholders = tuple(x for x in constants if isinstance(constants[x], Placeholder))
        return top

    def graph(self, graph: FuncGraph) -> None:
        tokens = self.tokens
        outer_names = len(self.scope)
        for name, abstract in tokens.listed(self.definition):
            self.define(name, graph.add_parameter(name.text[1:], abstract))
        graph.signature = None if graph.is_region else plain_signature(graph)
        while not tokens.accept("{"):
            self.attribute(graph)
        while not tokens.accept("return"):
            self.statement(graph)
            tokens.accept(";")
        graph.set_output(self.value())
        tokens.accept(";")
        tokens.expect("}")
        while len(self.scope) > outer_names:
            self.scope.popitem()

    def attribute(self, graph: FuncGraph) -> None:
        tokens, start = self.tokens, self.tokens.next
        if tokens.accept("ordered"):
            graph.explicit_effects = True
        elif tokens.accept("library"):
            graph.is_library = True
        elif tokens.accept("reference"):
            parts = tokens.listed(self.reader.constant)
            if not parts or not all(isinstance(keyword, str) for keyword in parts[1:]):
                raise tokens.error("`reference` takes a function and names of keywords", start)
            graph.reference = Reference(parts[0], tuple(parts[1:]))
        elif tokens.accept("signature"):
            entries = tokens.listed(self.signature_entry)
            try:
                graph.signature = _signature(entries)
            except ValueError as error:
                raise tokens.error(f"not a valid signature: {error}", start) from None
        else:
            raise tokens.expected("`{`")

    def signature_entry(self) -> tuple[str, str, Any]:
        """The stars or slash, the name, and the default."""
        tokens = self.tokens
        mark = next((mark for mark in ("/", "*", "**") if tokens.accept(mark)), "")
        bare = mark == "/" or (mark == "*" and tokens.next.kind != "name")
        name = "" if bare else tokens.take("name", "a parameter").text
        return mark, name, self.reader.constant() if tokens.accept("=") else inspect.Parameter.empty

    def statement(self, graph: FuncGraph) -> None:
        tokens = self.tokens
        if tokens.next.kind != "node":
            raise tokens.expected("`%name = ...` or `return`")
        name, abstract = self.definition()
        note = tokens.comments.pop(name.line, None)
        tokens.expect("=")
        node = graph.new_cnode(self.callee(), *tokens.listed(self.operand), abstract=abstract)
        node.name, node.note = name.text[1:], note
        if tokens.accept("after"):
            node.after = tuple(tokens.listed(lambda: self.earlier_node(graph)))
        if tokens.accept("in"):
            if not tokens.next.text.startswith(("'", '"')):
                raise tokens.expected("a placement in quotes")
            token, text = tokens.next, self.reader.constant()
            try:
                node.placement = parse_placement(text)
            except ValueError:
                raise tokens.error(f"unknown placement {text!r}", token) from None
        self.define(name, node)

    def definition(self) -> tuple[Token, Abstract | None]:
        name = self.tokens.take("node", "`%name`")
        return name, self.reader.type() if self.tokens.accept(":") else None

    def define(self, name: Token, node: Node) -> None:
        if self.scope.setdefault(name.text, node) is not node:
            raise self.tokens.error(f"{name} is defined twice", name)

    def callee(self) -> Node:
        if self.tokens.next.kind == "name":
            return ValueNode(self.reader.primitive())
        if self.tokens.next.kind in ("node", "graph", "opaque"):
            return self.value()
        if not self.tokens.accept("["):
            raise self.tokens.expected("a primitive or another callee")
        callee = self.value()
        self.tokens.expect("]")
        return callee

    def operand(self) -> Node:
        if not self.tokens.accept("region"):
            return self.value()
        region = FuncGraph(self.tokens.take("name", "the name of the region").text, is_region=True)
        self.graph(region)
        return ValueNode(region)

    def value(self) -> Node:
        tokens = self.tokens
        if tokens.next.kind == "node":
            name = tokens.take("node", "`%name`")
            if name.text not in self.scope:
                raise tokens.error(f"{name} is not defined here", name)
            return self.scope[name.text]
        node = ValueNode(self.reader.constant())
        if tokens.accept(":"):
            node.abstract = self.reader.type()
        return node

    def earlier_node(self, graph: FuncGraph) -> CNode:
        token, node = self.tokens.next, self.value()
        if not isinstance(node, CNode) or node.graph is not graph:
            raise self.tokens.error(f"{token} is not an earlier node of this graph", token)
        return node


def _signature(entries: list[tuple[str, str, Any]]) -> inspect.Signature:
    parameter = inspect.Parameter
    starred = {"*": parameter.VAR_POSITIONAL, "**": parameter.VAR_KEYWORD}
    has_slash = any(mark == "/" for mark, _, _ in entries)
    kind: Any = parameter.POSITIONAL_ONLY if has_slash else parameter.POSITIONAL_OR_KEYWORD
    parameters = []
    for mark, name, default in entries:
        if name:
            parameters.append(parameter(name, starred.get(mark, kind), default=default))
        if mark:
            kind = parameter.POSITIONAL_OR_KEYWORD if mark == "/" else parameter.KEYWORD_ONLY
    return inspect.Signature(parameters)
