"""Decides which stretches of each graph become calls, and what is left to lower around them."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, dependencies, local_graphs, loop_parts
from anfjit.ir.types.abstract import has_memory
from anfjit.passes.lower.context import Plan, Unit
from anfjit.passes.lower.repeats.calls import Routine
from anfjit.passes.lower.repeats.pairing import Piece, merge_pairs
from anfjit.passes.lower.repeats.stretches import Steps, Stretch
from anfjit.passes.lower.repeats.weights import LEAST_SAVING, NEST, has_nest, may_repeat
from anfjit.passes.optimize.rewriting import functions_of


def plan_repeats(top: FuncGraph, unit: Unit) -> None:
    """Fills `unit.plans`, inner graphs first."""
    program = Steps(top, unit)
    graphs = [graph for function in functions_of(top) for graph in _serial_graphs(function)]
    for graph in filter(may_repeat, reversed(graphs)):
        if repeats := _repeats(program, graph):
            unit.plans[graph] = _plan(program, graph, repeats)


def _serial_graphs(graph: FuncGraph) -> Iterator[FuncGraph]:
    """A loop with a call in it gets no threads, so one that might get them is left alone."""
    yield graph
    for node in graph.order:
        if node.callee is not prim.for_range or _carries_arrays(node):
            for region in node.regions:
                yield from _serial_graphs(region)


def _carries_arrays(loop: CNode) -> bool:
    """In its variables, or by overwriting one that is the same in each iteration."""
    body, carried, _ = loop_parts(loop)
    graphs = local_graphs(body)
    targets = (n.inputs[1] for graph in graphs for n in graph.order if n.callee is prim.assign)
    return any(has_memory(own.type) for own in carried) or any(
        getattr(target, "graph", None) not in graphs for target in targets
    )


def _piece(stretch: Stretch) -> Piece:
    nests = sum(map(has_nest, stretch.inside))
    return Piece(1, len(stretch.inside) + NEST * nests, nests > 0)


def _repeats(program: Steps, graph: FuncGraph) -> list[list[Stretch]]:
    """The stretches that are worth a function, in groups of equal ones."""
    runs = program.runs(graph)
    known: dict[object, Piece] = {}
    pieces = []
    for run in runs:
        stretch = Stretch(program, run)
        if not program.can_move(stretch):
            pieces.append(Piece(1, 0, has_loops=False))  # which never recurs
        else:
            pieces.append(known.get(stretch.key) or known.setdefault(stretch.key, _piece(stretch)))
    rest = iter(runs)
    cuts: defaultdict[Piece, list[list[CNode]]] = defaultdict(list)
    for piece in merge_pairs(pieces):
        cuts[piece].append([step for run in itertools.islice(rest, piece.length) for step in run])
    # The same runs may still differ in how they are connected.
    groups: defaultdict[tuple[Piece, object], list[Stretch]] = defaultdict(list)
    for piece, occurrences in cuts.items():
        for steps in occurrences if _saving(piece, len(occurrences)) else ():
            stretch = Stretch(program, steps)
            groups[piece, stretch.key].append(stretch)
    savings = [(_saving(piece, len(group)), group) for (piece, _), group in groups.items()]
    is_worth_it = sum(saving for saving, _ in savings) >= LEAST_SAVING
    return [group for saving, group in savings if saving and is_worth_it]


def _saving(piece: Piece, count: int) -> int:
    return count * piece.cost - piece.total(count)


def _plan(program: Steps, graph: FuncGraph, repeats: list[list[Stretch]]) -> Plan:
    stretches = [stretch for group in repeats for stretch in group]
    moved = {step for stretch in stretches for step in stretch.steps}
    # What the graph's own code needs: the other steps, and the deferred nodes behind those.
    needed: set[Node] = {graph.output, *(x for stretch in stretches for x in stretch.inputs)}
    own: set[CNode] = set()
    for node in reversed(graph.order):
        is_step = node not in moved and program.is_step(node)
        if is_step or (node in program.deferred and node in needed):
            own.add(node)
            needed.update(dependencies(node))
    calls, wanted = {}, needed - program.deferred.keys()
    for group in repeats:
        routine = Routine(group, wanted)
        calls.update({one.steps[0]: functools.partial(routine.call, one) for one in group})
    # A call stands at its first step, so what was between its steps comes after all of them.
    plan: Plan = []
    for node in graph.order:
        plan += [calls[node]] if node in calls else []
        plan += [node] if node in own else []
    return plan
