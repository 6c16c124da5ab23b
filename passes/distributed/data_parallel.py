"""The `data_parallel` pass: ranks start from the same weights, and average their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi import collectives
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.models import Weight
from anfjit.ir.types.values import known_value
from anfjit.passes.distributed.placement import symbol_of
from anfjit.passes.library.autodiff.collectives import average
from anfjit.passes.optimize.rewriting import forget_effect_edges, functions_of, rewrite
from anfjit.passes.specialize.writer import Writer

BUCKET_BYTES = 4 << 20  # a message is large enough to hide its latency, and a copy stays cheap


def data_parallel(top: FuncGraph, bucket_bytes: int | None = None) -> list[Weight]:
    """Returns the weights by which gradients are taken.

    Code with none is left alone, so one rank may call it by itself.
    """
    marks = [node for node in all_nodes(top) if node.callee is prim.weight_gradients]
    if not marks:
        return []
    forget_effect_edges(top)
    w, limit = Writer(), BUCKET_BYTES if bucket_bytes is None else bucket_bytes

    def averaged(mark: CNode) -> tuple[list[CNode], Node] | None:
        if mark.callee is not prim.weight_gradients:
            return None
        w.span = mark.span
        with w.writing(scratch := FuncGraph()):
            gradients = w.items(mark.inputs[1])
            means = {gradient: gradient for gradient in gradients}
            for bucket in _buckets(gradients, limit):
                if len(bucket) > 1:
                    w.call(average, w.pack(*bucket))
                else:
                    mean = w.emit(prim.all_reduce, bucket[0], "mean")
                    means[bucket[0]] = w.laid_out(mean, mean, bucket[0].type)
            result = w.tuple_of([means[gradient] for gradient in gradients])
        return scratch.order, result

    trained = {id(x): x for mark in marks for x in known_value(mark.inputs[2].type)}
    symbols = (symbol_of(x) for node in all_nodes(top) for x in node.inputs)
    weights = trained | {id(x.owner): x.owner for x in symbols if x}  # such as an optimiser's state
    for function in functions_of(top):
        rewrite(function, averaged)
    with w.writing(top):
        w.python(collectives.share_once, ValueNode(tuple(weights.values())))
    top.order.insert(0, top.order.pop())
    return list(trained.values())


def _buckets(gradients: list[Node], limit: int) -> list[list[Node]]:
    buckets: list[list[Node]] = []
    filling: dict[np.dtype[Any], tuple[list[Node], int]] = {}
    for gradient in gradients:
        kind = gradient.type
        assert isinstance(kind, Array)
        size = (kind.size or 0) * kind.dtype.itemsize
        bucket, used = filling.get(kind.dtype, ([], 0))
        if not bucket or used + size > limit:
            buckets.append(bucket := [])
            used = 0
        bucket.append(gradient)
        filling[kind.dtype] = bucket, used + size
    return buckets
