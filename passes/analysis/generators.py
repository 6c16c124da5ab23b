"""Leaves to Python the ways of ending a generator of which compiled ones know nothing."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode, FuncGraph, ValueNode, all_graphs, local_graphs
from anfjit.ir.types.abstract import Tuple
from anfjit.ir.types.values import known_value
from anfjit.passes.parse.generators import RESUME


def closing_handler(top: FuncGraph) -> CNode | None:
    """A `try` with a handler that Python would run on closing a generator."""
    generators = (graph for graph in all_graphs(top) if graph.name == RESUME)
    nodes = (node for own in generators for graph in local_graphs(own) for node in graph.order)
    return next((node for node in nodes if _catches(node, GeneratorExit)), None)


def escape_at_stray_stops(top: FuncGraph) -> None:
    """A `StopIteration` ends a `map`, and leaves a generator as a `RuntimeError`. Both may have
    become plain loops, so Python takes over wherever one is raised in a loop and not expected."""
    pending = [(top, False, False)]
    for graph, is_in_loop, is_expected in pending:
        if graph.name == RESUME:
            is_in_loop, is_expected = True, False
        for node in graph.order:
            if is_in_loop and not is_expected and _raises_stop(node):
                node.inputs[1] = ValueNode(LeavesNativeRange("an iterator has run out in a loop"))
            for position, inner in enumerate(node.graphs):
                is_caught = position == 0 and _catches(node, StopIteration)
                visit = inner, is_in_loop or node.traits.is_loop, is_expected or is_caught
                if visit not in pending:
                    pending.append(visit)


def _raises_stop(node: CNode) -> bool:
    raised = node.operands[0].type if node.callee is prim.raise_ else None
    return isinstance(raised, Tuple) and issubclass(raised.label, StopIteration)


def _catches(node: CNode, exception: type) -> bool:
    if node.callee is not prim.try_except:
        return False
    handler = node.regions[1]
    nodes = (x for graph in local_graphs(handler) for x in graph.order)
    uses = [x for x in nodes if x.operands and x.operands[0] is handler.parameters[0]]
    tests = tuple(known_value(x.operands[1].type) for x in uses if x.callee is prim.is_instance)
    is_bare = not tests or all(x.callee is not prim.raise_ for x in uses)
    return is_bare or issubclass(exception, tests)
