"""A `try` that is left half way has no backward pass. Where that would matter, it is an error."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, local_graphs
from anfjit.ir.types.abstract import INT, NEVER
from anfjit.passes.specialize.writer import Writer, refill

_HALF_DONE = NotImplementedError(
    "cannot differentiate past an exception that was caught after its `try` had already run a loop "
    "on, or stored, values that depend on the input"
)


def guard_handler(
    w: Writer, body: FuncGraph, handler: FuncGraph, effects: set[CNode]
) -> CNode | None:
    """Make the handler fail if one of `effects` has run. Returns the node that fails."""
    graphs = local_graphs(body)
    if handler.output.type == NEVER or all(effects.isdisjoint(graph.order) for graph in graphs):
        return None
    around = w.graph
    order = refill(around)
    start = next(position for position, node in enumerate(order) if body in node.regions)
    around.order = order[:start]
    begun = w.emit(prim.full, INT.dtype.type(0), ())
    around.order += order[start:]
    for graph in graphs:
        with w.writing(graph):
            for node in refill(graph):
                # A primitive raises before it has had its effect. A function may do so afterwards.
                is_call = isinstance(node.callee, FuncGraph)
                graph.order += [node] * (not is_call)
                if node in effects:
                    w.emit(prim.store, begun, INT.dtype.type(1))
                graph.order += [node] * is_call
    with w.writing(handler):
        w.when(w.emit(prim.as_python, w.emit(prim.load, begun), bool), lambda: w.fail(_HALF_DONE))
    return handler.order[-1]
