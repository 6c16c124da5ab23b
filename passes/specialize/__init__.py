"""The `abstract_specialize` action: an abstract interpreter that writes a typed graph.

It runs the untyped graph on abstract values. What is known now (constants, records, which
function is called, which branch is taken) is settled; the rest is written out as typed nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, all_graphs, all_nodes
from anfjit.ir.types.abstract import OUTSIDE, Abstract, Container, Site, parts_of
from anfjit.ir.types.contents import RecursiveType
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import HoldsItself
from anfjit.passes.analysis.passable import hidden_record
from anfjit.passes.library.autodiff.levels import Derivatives
from anfjit.passes.resolve.bindings import Bindings
from anfjit.passes.specialize import caching, sharing
from anfjit.passes.specialize.budget import Budget, OverBudget
from anfjit.passes.specialize.calls import RULES
from anfjit.passes.specialize.functions import instantiate
from anfjit.passes.specialize.heap import Heap
from anfjit.passes.specialize.int128 import use_128_bit_products
from anfjit.passes.specialize.interpreter import Interpreter, PythonCalls

MAX_ROUNDS = 50


def specialize(
    source: FuncGraph,
    abstracts: Sequence[Abstract],
    bindings: Bindings,
    strict: bool,
    whole: bool = False,
) -> tuple[FuncGraph, list[CompileError]]:
    """The typed graph, and the reason for each call in it that is left to Python.

    With `whole` there is no such call, but Python may redo the whole function.
    """
    if len(abstracts) != len(source.parameters):
        raise TypeError(
            f"{source.name} takes {len(source.parameters)} arguments, not {len(abstracts)}"
        )
    shared: dict[object, CompileError] = {}
    links: dict[object, RecursiveType] = {}
    while True:
        try:
            interpreter, graph = _settle(source, abstracts, bindings, strict, whole, shared, links)
        except OverBudget as found:
            raise found.error from None
        why = interpreter.state(PythonCalls).reasons
        kept: set[Any] = set(all_nodes(graph))
        calls: list[Any] = [node for node in why if node in kept]  # causes first
        if not (
            exposed := caching.impure(interpreter) or sharing.exposed(interpreter, graph, calls)
        ):
            break
        if exposed.keys() <= shared.keys():
            raise next(iter(exposed.values()))
        shared = shared | exposed
    bindings.check_assigned()
    bindings.containers = interpreter.heap.outside_containers()
    for link in links.values():
        link.contents = interpreter.site(*link.key).item if link.key[0] == Kind.INSTANCE else None
    for abstract in (graph.output.type, *_outside_containers(graph)):
        if (kind := hidden_record(abstract)) is not None:
            raise CompileError(f"cannot hand a {kind} from compiled code to Python", source.span)
    use_128_bit_products(graph)
    graph.omits_rules = interpreter.state(Derivatives).omits_rules
    reasons = [*shared.values(), *(why[node] for node in calls)]
    return graph, list({(x.reason, x.span): x for x in reasons}.values())


def _settle(
    source: FuncGraph,
    abstracts: Sequence[Abstract],
    bindings: Bindings,
    strict: bool,
    whole: bool,
    shared: dict[object, CompileError],
    links: dict[object, RecursiveType],
) -> tuple[Interpreter, FuncGraph]:
    """What a list holds is learnt from later stores, so interpret until nothing new is learnt."""
    sites: dict[object, Site] = {}
    budget = Budget()
    refusal = CompileError("cannot settle the types that the containers hold", source.span)
    with budget.fixed_point(MAX_ROUNDS, refusal) as rounds:
        for _ in rounds:
            heap = Heap(bindings, sites, shared, links)
            interpreter = Interpreter(RULES, bindings, heap, budget, strict or whole)
            interpreter.can_redo = whole
            try:
                graph = instantiate(interpreter, source, tuple(map(heap.adopt, abstracts))).graph
            except CompileError as error:
                if heap.is_settled:
                    if shared:  # what the user can mend is the call that started the sharing
                        raise next(iter(shared.values())) from None
                    error.wants_constant = frozenset(map(_position, error.wants_constant))
                    raise
            except HoldsItself as found:
                heap.break_cycle(found, source.span)
                return _settle(source, abstracts, bindings, strict, whole, shared, links)
            except RecursionError:
                raise CompileError(f"`{source.name}` is nested too deeply to compile") from None
            if heap.is_settled:
                return interpreter, graph
            rounds.observe((site, site.item) for site in sites.values())
    raise refusal


def _position(parameter: Any) -> int:
    return parameter.graph.parameters.index(parameter)


def _outside_containers(top: FuncGraph) -> list[Container]:
    values = [item for graph in all_graphs(top) for node in graph.order for item in node.inputs]
    inputs = {value.type for value in (*top.parameters, *values) if not isinstance(value, CNode)}
    parts = (part for abstract in inputs for part in parts_of(abstract))
    return [part for part in parts if isinstance(part, Container) and OUTSIDE in part.sites]
