"""Loop-invariant code motion."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, all_nodes, dependencies
from anfjit.ir.primitive import Result
from anfjit.ir.types.abstract import BOOL, Array, Const, Tuple, has_memory
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.analysis.identity import views_handed_out
from anfjit.passes.optimize.rewriting import forget_effect_edges

_SMALL = 256  # elements, up to which needless work on an array does not matter


def licm(top: FuncGraph) -> None:
    forget_effect_edges(top)
    if not any(node.traits.is_loop for node in all_nodes(top)):
        return
    effects, distinct = Effects(top), views_handed_out(top)
    for graph in reversed(all_graphs(top)):  # inner loops first, so a node can rise several levels
        order = []
        for node in graph.order:
            if node.traits.is_loop:
                order += _hoist(node, effects, distinct)
            order.append(node)
        graph.order = order


def _hoist(loop: CNode, effects: Effects, distinct: frozenset[Node]) -> list[CNode]:
    """The nodes that go before the loop. It may not run at all, so none of them may raise.

    Work on whole arrays stays behind a test that the loop runs. A `while_loop` always does.
    """
    body, written = loop.regions[0], effects[loop].writes
    must_run = loop.callee is prim.while_loop or _has_iterations(loop)
    can_test = must_run or isinstance(loop.operands[2].type, Const)
    varying: set[Node] = set(body.parameters)
    free: list[CNode] = []
    guarded: dict[CNode, None] = {}
    for node in body.order:
        effect = effects[node]
        allocates = has_memory(node.type) and node.traits.result is Result.FRESH
        if not (
            effect.is_removable
            and not node.graphs
            and node not in distinct
            and effect.reads.isdisjoint(written)
            and varying.isdisjoint(dependencies(node))
            and (not allocates or effects.aliases.is_value(node))
        ):
            varying.add(node)
        elif must_run or not (_is_costly(node) or guarded.keys() & dependencies(node)):
            node.graph = loop.graph
            free.append(node)
        elif can_test:
            guarded[node] = None
        else:
            varying.add(node)
    body.order = [node for node in body.order if node in varying]
    return [*free, _guard(loop, list(guarded))] if guarded else free


def _has_iterations(loop: CNode) -> bool:
    bounds = [bound.type for bound in loop.operands[:3]]
    return all(map(is_known, bounds)) and bool(range(*map(known_value, bounds)))


def _is_costly(node: CNode) -> bool:
    """Whether its time or memory grows with an array that may be large."""
    callee = node.callee
    if callee.result is not Result.FRESH or callee is prim.load:
        return False
    kinds = [node.type, *(x.type for x in node.operands if callee.reads)]
    return any(isinstance(x, Array) and (x.size is None or x.size > _SMALL) for x in kinds)


def _guard(loop: CNode, hoisted: list[CNode]) -> CNode:
    """Turn the node into a branch around `hoisted` and the loop. Returns the test."""
    start, stop, step, _, *initial = loop.operands
    compare = prim.less if known_value(step.type) > 0 else prim.greater
    test = CNode(loop.graph, [ValueNode(compare), start, stop], BOOL, loop.span)
    runs, skips = FuncGraph("then", is_region=True), FuncGraph("else", is_region=True)
    for node in hoisted:
        node.graph = runs
    runs.order = hoisted
    runs.output = runs.new_cnode(*loop.inputs, abstract=loop.type, span=loop.span)
    unchanged = Tuple(tuple(value.type for value in initial))
    skips.output = skips.new_cnode(prim.make_tuple, *initial, abstract=unchanged, span=loop.span)
    loop.inputs = [ValueNode(prim.branch), test, ValueNode(runs), ValueNode(skips)]
    return test
