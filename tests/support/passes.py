"""Tests a graph pass from text to text."""

import difflib

from anfjit.ir import prim, verify
from anfjit.ir.graph import FuncGraph, all_graphs
from anfjit.ir.text import from_text, to_text
from anfjit.ir.types.abstract import INT, Tuple
from anfjit.ir.types.lattice import join_all


def check_pass(pass_fn, before, after, constants=None):
    """Check that `pass_fn` turns `before` into `after`, whatever nodes and graphs are called.

    The pass edits the graph or returns another. Effect edges and placements count; comments do not.
    """
    graph, expected = parse_typed(before, constants), parse_typed(after, constants)
    result = pass_fn(graph)
    graph = result if isinstance(result, FuncGraph) else graph
    verify(graph, typed=_is_typed(expected))
    wanted, found = _canonical(expected, constants), _canonical(graph, constants)
    if wanted != found:
        difference = "\n".join(difflib.ndiff(wanted.splitlines(), found.splitlines()))
        raise AssertionError(f"the pass gave another graph (- expected, + found):\n{difference}")


def parse_typed(text, constants=None):
    """Parse and verify a graph. If its parameters have types, infer those that are left out.

    A recursive call needs its type written, and so does a carried value that widens in its loop.
    """
    graph = from_text(text, constants)
    if _is_typed(graph):
        _infer_graph(graph, [], set())
    verify(graph, typed=_is_typed(graph))
    return graph


def _is_typed(graph):
    return all(parameter.abstract is not None for parameter in graph.parameters)


def _infer_graph(graph, arguments, entered):
    """The type of the graph's output; None while a recursive call has not reached it."""
    if graph not in entered:
        entered.add(graph)
        for parameter, argument in zip(graph.parameters, arguments):
            parameter.abstract = parameter.abstract or argument
        for node in graph.order:
            node.abstract = _infer_node(node, entered)
            assert node.abstract is not None, f"write the type of {node!r}"
    return graph.output.abstract


def _infer_node(node, entered):
    callee, types = node.callee, [operand.type for operand in node.operands]
    if isinstance(callee, FuncGraph):
        found = _infer_graph(callee, types, entered)
    elif callee in (prim.while_loop, prim.for_range):
        [body] = node.regions
        counter = [INT] if callee is prim.for_range else []
        _infer_graph(body, counter + types[3 * len(counter) + 1 :], entered)
        found = Tuple(tuple(parameter.type for parameter in body.parameters[len(counter) :]))
    elif node.regions:
        found = join_all([_infer_graph(region, [], entered) for region in node.regions])
    else:
        found = node.abstract or callee.infer(*types)
    return node.abstract or found


def _canonical(top, constants):
    for graph in all_graphs(top):
        graph.name, graph.signature = "g", None
        for parameter in graph.parameters:
            parameter.name = "x"
        for node in graph.order:
            node.span = node.note = node.name = None
            node.after = tuple(sorted(node.after, key=graph.order.index))
    return to_text(top, dict(constants or {}))
