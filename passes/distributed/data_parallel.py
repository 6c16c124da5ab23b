"""The `data_parallel` pass: ranks start from the same weights, and average their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi import collectives
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.models import Weight
from anfjit.ir.types.values import External, known_value
from anfjit.passes.library.autodiff.collectives import average
from anfjit.passes.optimize.rewriting import forget_effect_edges, functions_of, rewrite
from anfjit.passes.specialize.writer import Writer

BUCKET_BYTES = 4 << 20  # a message is large enough to hide its latency, and a copy stays cheap


def data_parallel(top: FuncGraph) -> None:
    """Code that takes no gradient by weights is left alone, so one rank may call it by itself."""
    marks = [node for node in all_nodes(top) if node.callee is prim.weight_gradients]
    if not marks:
        return
    forget_effect_edges(top)
    w = Writer()

    def averaged(mark: CNode) -> tuple[list[CNode], Node] | None:
        if mark.callee is not prim.weight_gradients:
            return None
        w.span = mark.span
        with w.writing(scratch := FuncGraph()):
            for bucket in _buckets(w.items(mark.inputs[1])):
                w.call(average, w.pack(*bucket))
        return scratch.order, ValueNode(None)

    weights = [weight for mark in marks for weight in known_value(mark.inputs[2].type)]
    weights += [
        owner for node in all_nodes(top) for x in node.inputs if (owner := _owner(x)) is not None
    ]
    for function in functions_of(top):
        rewrite(function, averaged)
    with w.writing(top):
        w.python(
            collectives.share_once, ValueNode(tuple({id(own): own for own in weights}.values()))
        )
    top.order.insert(0, top.order.pop())


def _owner(node: Node) -> Weight | None:
    """The parameter whose array a node is, such as an optimiser's state."""
    value = getattr(node, "value", None)
    symbol = getattr(value.read, "__self__", None) if isinstance(value, External) else None
    return owner if isinstance(owner := getattr(symbol, "owner", None), Weight) else None


def _buckets(gradients: list[Node]) -> list[list[Node]]:
    buckets: list[list[Node]] = []
    filling: dict[np.dtype[Any], tuple[list[Node], int]] = {}
    for gradient in gradients:
        kind = gradient.type
        assert isinstance(kind, Array)
        size = (kind.size or 0) * kind.dtype.itemsize
        bucket, used = filling.get(kind.dtype, ([], 0))
        if not bucket or used + size > BUCKET_BYTES:
            buckets.append(bucket := [])
            used = 0
        bucket.append(gradient)
        filling[kind.dtype] = bucket, used + size
    return buckets
