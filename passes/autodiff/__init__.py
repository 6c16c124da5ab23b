"""The `autodiff` pass: turns each function that is marked `differentiate` into plain code."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.cloning import clone
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, all_nodes, local_graphs
from anfjit.ir.types.values import known_value
from anfjit.passes.autodiff import weights
from anfjit.passes.autodiff.forward import Forward
from anfjit.passes.autodiff.reverse import Reverse
from anfjit.passes.autodiff.rewrites import (
    apply_rules,
    check_differentiable,
    check_leaves_no_trace,
    prepare_for_outer_derivative,
)
from anfjit.passes.autodiff.shadows import Shadowing
from anfjit.passes.optimize.constant_fold import constant_fold
from anfjit.passes.optimize.cse import cse
from anfjit.passes.optimize.dce import dce
from anfjit.passes.optimize.inline import expand_calls
from anfjit.passes.optimize.licm import licm
from anfjit.passes.optimize.rewriting import (
    forget_effect_edges,
    functions_of,
    is_differentiated,
    rewrite,
)
from anfjit.passes.optimize.simplify import simplify


def expand_derivatives(top: FuncGraph) -> None:
    forget_effect_edges(top)
    for function in functions_of(top):
        rewrite(
            function, lambda n: ([], n.inputs[1]) if n.callee is prim.weight_gradients else None
        )
    _expand_within(top, is_outermost=True)
    for function in functions_of(top):
        rewrite(function, lambda n: ([], n.inputs[2]) if n.callee is prim.custom_rule else None)


def _expand_within(top: FuncGraph, is_outermost: bool) -> None:
    """Inner derivatives come first, so each sees plain code, and no marker but its own."""
    done: dict[FuncGraph, FuncGraph] = {}
    graphs = [top]
    for graph in graphs:
        for node in graph.order:
            if isinstance(callee := node.callee, FuncGraph) and is_differentiated(callee):
                if callee not in done:
                    done[callee] = _expand(clone(callee), is_outermost)
                node.inputs[0] = ValueNode(done[callee])
            else:
                graphs += [inner for inner in node.graphs if inner not in graphs]


def _expand(top: FuncGraph, is_outermost: bool) -> FuncGraph:
    marker = next(node for node in top.order if node.callee is prim.differentiate)
    top.order.remove(marker)
    mode, runs_again, budget = (known_value(operand.type) for operand in marker.operands)
    _expand_within(top, is_outermost=False)
    expand_calls(top, keep=lambda graph: graph.derivative is not None)
    if tracks := weights.track_weights(top):
        _pass_shared_values(top)
        weights.write_back(top, tracks)
    for run in (constant_fold, cse, simplify, licm, dce):
        run(top)
    if not is_outermost:
        prepare_for_outer_derivative(top)
    essential: set[Node] = set(all_nodes(top))
    activity = apply_rules(top, essential)
    check_differentiable(activity)
    if runs_again:
        check_leaves_no_trace(activity)
    sweep: Shadowing
    if mode == "forward":
        sweep = Forward(activity, essential)
    else:
        sweep = Reverse(activity, essential, budget if is_outermost else None)
    sweep.run()
    for function in functions_of(top):
        rewrite(function, sweep.without_marker)
    _pass_shared_values(top)
    for function in functions_of(top):
        sweep.tidy(function)
    return top


def _pass_shared_values(top: FuncGraph) -> None:
    """Weights, tapes and the shadows of globals are handed to the functions that use them."""
    uses: dict[FuncGraph, list[Node]] = {}
    for function in functions_of(top)[1:]:
        inputs = [item for node in all_nodes(function) for item in node.inputs]
        inputs += [graph.output for graph in all_graphs(function)]
        uses[function] = [
            *dict.fromkeys(x for x in inputs if isinstance(x, CNode) and x.graph is top)
        ]
    for function in functions_of(top):
        own: dict[Node, Node] = {
            x: function.add_parameter("shared", x.type) for x in uses.get(function, ())
        }
        for graph in local_graphs(function):
            for node in graph.order:
                node.inputs = [own.get(x, x) for x in (*node.inputs, *uses.get(node.callee, ()))]
            graph.output = own.get(graph.output, graph.output)
