"""Zeros whose interior is then assigned become one expression, which fuses into its users."""

from __future__ import annotations

from collections import Counter

from anfjit.ir import prim
from anfjit.ir.graph import (
    CNode,
    FuncGraph,
    ValueNode,
    all_nodes,
    dependencies,
    is_call,
)
from anfjit.ir.prim.views import is_slice
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.analysis.alias import Aliases
from anfjit.passes.analysis.cache import analysis
from anfjit.passes.fusion.editing import emitter_at, replace_node, substitute
from anfjit.passes.optimize.rewriting import forget_effect_edges

MIN_ROW = 32  # elements; a shorter row would be mostly border


def embed_interiors(top: FuncGraph) -> bool:
    """Returns whether there were any."""
    found = {node: own for node in all_nodes(top) if (own := _interior_of_zeros(node))}
    if not found:
        return False
    forget_effect_edges(top)
    aliases, nodes = analysis(Aliases, top), list(all_nodes(top))
    writes = Counter(root for node in nodes for root in aliases.writes(node))
    uses = Counter(x for node in nodes for x in node.operands)
    for assign, (zeros, starts) in found.items():
        (view, values), order = assign.operands, assign.graph.order
        position = order.index(assign)
        earlier = [node for node in order[:position] if zeros in dependencies(node)]
        later = [node for node in order[position:] if zeros in dependencies(node)]
        is_private = writes[zeros] == uses[view] == 1 and zeros not in aliases.escaping
        is_fused = later and all(node.traits.is_fusible for node in later)
        if is_private and is_fused and earlier == [view] and zeros in order:
            e, shape = emitter_at(assign), zeros.type.shape  # type: ignore[attr-defined]
            whole = e.emit(prim.embed, values, starts, shape)
            substitute(assign.graph, position, {zeros: whole})
            replace_node(assign, ValueNode(None), e)
            order[:] = [node for node in order if node not in (zeros, view)]
    return True


def _interior_of_zeros(node: CNode) -> tuple[CNode, tuple[int, ...]] | None:
    """The zeros to which a node assigns an array of known shape, and where in them that starts."""
    if node.callee is not prim.assign or not is_call(view := node.inputs[1], prim.view):
        return None
    assert isinstance(view, CNode)
    (zeros, *key), values = view.operands, node.inputs[2].type
    if not (isinstance(zeros, CNode) and zeros.callee is prim.full and isinstance(values, Array)):
        return None
    kind, filling = zeros.type, zeros.inputs[1].type
    assert isinstance(kind, Array) and isinstance(view.type, Array)
    if not (kind.ndim and kind.size and values.size):
        return None
    if not is_known(filling) or any(known_value(filling).tobytes()):
        return None
    is_alike = (values.dtype, values.order, values.shape) == (
        kind.dtype,
        kind.order,
        view.type.shape,
    )
    if not is_alike or not all(is_slice(x.type) and is_known(x.type) for x in key):
        return None
    spans = [range(n)[known_value(x.type)] for n, x in zip(kind.shape, key, strict=True)]  # type: ignore[arg-type]
    is_block = all(span.step == 1 for span in spans) and len(spans[kind.order[-1]]) >= MIN_ROW
    return (zeros, tuple(span.start for span in spans)) if is_block else None
