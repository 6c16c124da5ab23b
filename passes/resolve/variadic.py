"""The `inference_opt_prepare` action: calls of known graphs get plain positional arguments."""

from __future__ import annotations

import inspect

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, is_call
from anfjit.ir.types.kinds import Kind
from anfjit.passes.emitter import drop_unused
from anfjit.passes.resolve.arguments import bind_arguments
from anfjit.passes.resolve.frozen_lists import makes_tuple


def unpack_calls(top: FuncGraph) -> None:
    """Spread `*` over tuples that are spelled out, and put keywords and defaults in position.

    What depends on types is left to the specialiser, and so is every call that would fail.
    """
    for graph in reversed(all_graphs(top)):
        for node in graph.order:
            node.inputs[1:] = [item for operand in node.operands for item in _spread(operand)]
            if isinstance(node.callee, FuncGraph) and node.callee.signature is not None:
                _bind(node, node.callee.signature)
        drop_unused(graph)


def _record_label(node: Node, kind: Kind) -> tuple[object, Node] | None:
    if not is_call(node, prim.make_record):
        return None
    assert isinstance(node, CNode)
    found, label, *items = node.operands
    if isinstance(found, ValueNode) and isinstance(label, ValueNode) and found.value == kind:
        return label.value, items[0]
    return None


def _spread(argument: Node) -> list[Node]:
    if (starred := _record_label(argument, Kind.STARRED)) is None:
        return [argument]
    items = starred[1]
    while makes_tuple(items) and len(items.operands) == 1:
        items = items.operands[0]
    if isinstance(items, CNode) and items.callee is prim.make_tuple:
        return [item for operand in items.operands for item in _spread(operand)]
    if isinstance(items, ValueNode) and type(items.value) is tuple:
        return [ValueNode(item) for item in items.value]
    return [argument]


def _bind(call: CNode, signature: inspect.Signature) -> None:
    parameters = signature.parameters.values()
    plain = all(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)
    if not plain or any(
        _record_label(x, kind) for x in call.operands for kind in (Kind.STARRED, Kind.KEYWORDS)
    ):
        return
    keywords = {
        str(found[0]): found[1]
        for operand in call.operands
        if (found := _record_label(operand, Kind.KEYWORD))
    }
    positional = call.operands[: len(call.operands) - len(keywords)]
    try:
        call.inputs[1:] = bind_arguments(signature, positional, keywords, ValueNode)
    except TypeError:
        return
