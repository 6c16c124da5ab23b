"""Copying graphs."""

from __future__ import annotations

from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, local_graphs
from anfjit.ir.source import Span


def clone(top: FuncGraph) -> FuncGraph:
    """A copy of `top` and of every graph that it reaches."""
    copies = {graph: _empty_copy(graph) for graph in all_graphs(top)}
    _fill(copies, {}, None)
    return copies[top]


def splice(
    body: FuncGraph, arguments: list[Node], into: FuncGraph, caller: Span | None
) -> tuple[list[CNode], Node]:
    """Copy the nodes of `body` for use in `into`. Returns them, and the copy of its output."""
    copies = {graph: _empty_copy(graph) for graph in local_graphs(body)}
    _fill(copies, dict(zip(body.parameters, arguments, strict=True)), caller, inlined=body)
    for node in copies[body].order:
        node.graph = into
    output = copies[body].output
    if caller and caller.variable and isinstance(output, CNode) and output.span is not caller:
        if output in copies[body].order:
            output.name = caller.variable
    return copies[body].order, copies[body].output


def _empty_copy(graph: FuncGraph) -> FuncGraph:
    new = FuncGraph.__new__(type(graph))
    vars(new).update(vars(graph), parameters=[], order=[])
    return new


def _fill(
    copies: dict[FuncGraph, FuncGraph],
    nodes: dict[Node, Node],
    caller: Span | None,
    inlined: FuncGraph | None = None,
) -> None:
    def mapped(node: Node) -> Node:
        if isinstance(node, ValueNode):
            graph = node.value
            if isinstance(graph, FuncGraph) and graph in copies and graph is not inlined:
                return ValueNode(copies[graph])
            return node
        return nodes.get(node, node)

    for graph, new in copies.items():
        for parameter in graph.parameters:
            if parameter not in nodes:
                nodes[parameter] = new.add_parameter(parameter.name, parameter.abstract)
        for node in graph.order:
            span = caller if node.span is None else node.span.called_from(caller)
            twin = CNode(new, node.inputs, node.abstract, span)
            twin.after, twin.placement = node.after, node.placement
            twin.is_users_operator, twin.name = node.is_users_operator, node.name
            nodes[node] = twin
            new.order.append(twin)
    for graph, new in copies.items():
        for twin in new.order:
            twin.inputs = [mapped(item) for item in twin.inputs]
            if twin.after:
                twin.after = tuple(n for n in map(mapped, twin.after) if isinstance(n, CNode))
        new.output = mapped(graph.output)
