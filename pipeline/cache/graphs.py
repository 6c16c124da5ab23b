"""The structure of a graph, as the disk cache compares it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs
from anfjit.ir.source import Span


def structure_of(
    top: FuncGraph, describe: Callable[[Any], Any], describe_file: Callable[[str], Any]
) -> list[Any]:
    """Plain data. Nodes and graphs go by their numbers, and all other values to `describe`.

    The top graph's name is left out, since an imported model is named after its file.
    """
    graphs = all_graphs(top)
    own = (item for graph in graphs for item in (graph, *graph.parameters, *graph.order))
    numbers: dict[object, int] = {item: number for number, item in enumerate(own)}

    def operand(node: Node) -> Any:
        if not isinstance(node, ValueNode):
            return numbers[node]
        if type(node.value) is FuncGraph:
            return numbers[node.value]
        return describe(node.value), describe(node.abstract)

    def place(span: Span | None) -> Any:
        if span is None:
            return None
        stretch = span.line, span.column, span.end_line, span.end_column, span.function
        return describe_file(span.file), stretch, place(span.caller)

    def application(node: CNode) -> Any:
        inputs, after = list(map(operand, node.inputs)), [numbers[x] for x in node.after]
        marks = node.is_users_operator, repr(node.placement)
        return inputs, after, describe(node.abstract), place(node.span), marks

    return [
        (
            graph is top or graph.name,
            (graph.is_region, graph.is_library, graph.omits_rules, graph.explicit_effects),
            describe((graph.origin, graph.derivative, _parameters(graph.signature))),
            graph.reference and describe((graph.reference.function, graph.reference.keywords)),
            place(graph.span),
            [(parameter.name, describe(parameter.abstract)) for parameter in graph.parameters],
            list(map(application, graph.order)),
            operand(graph.output),
        )
        for graph in graphs
    ]


def _parameters(signature: inspect.Signature | None) -> Any:
    given = signature.parameters.values() if signature else ()
    return signature and tuple((own.name, int(own.kind), own.default) for own in given)
