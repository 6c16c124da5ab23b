"""The `abstract_specialize` action: an abstract interpreter that writes a typed graph.

It runs the untyped graph on abstract values. What is known now (constants, records, which
function is called, which branch is taken) is settled; the rest is written out as typed nodes.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, all_graphs, all_nodes
from anfjit.ir.types.abstract import OUTSIDE, Abstract, Container, Site, parts_of
from anfjit.ir.types.classes import NeedsField
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import HoldsItself
from anfjit.ir.types.typed_dicts import NeedsPlainDicts
from anfjit.passes.analysis.passable import hidden_record
from anfjit.passes.library.autodiff.levels import Derivatives
from anfjit.passes.library.python.wide_integers import Masked
from anfjit.passes.resolve.bindings import Bindings
from anfjit.passes.specialize import caching, sharing
from anfjit.passes.specialize.budget import Budget, OverBudget
from anfjit.passes.specialize.calls import RULES
from anfjit.passes.specialize.functions import instantiate
from anfjit.passes.specialize.heap import Choices, Heap
from anfjit.passes.specialize.int128 import drop_masked, use_128_bit_products
from anfjit.passes.specialize.interpreter import Interpreter, Memo, PythonCalls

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
    first = Choices(has_typed_dicts=not bindings.prefers_plain_dicts)
    attempt = functools.partial(_specialize, source, abstracts, bindings, strict, whole)
    try:
        result = attempt(first)
    except CompileError as error:
        if not error.wants_constant:
            for other in first.alternatives():
                with contextlib.suppress(CompileError):
                    return attempt(other)
        raise
    if first.aliased_dicts:
        with contextlib.suppress(CompileError):
            return attempt(Choices(True, first.plain_dicts | first.aliased_dicts))
    return result


def _specialize(
    source: FuncGraph,
    abstracts: Sequence[Abstract],
    bindings: Bindings,
    strict: bool,
    whole: bool,
    choices: Choices,
) -> tuple[FuncGraph, list[CompileError]]:
    shared, links = choices.shared, choices.links
    while True:
        try:
            interpreter, graph = _settle(source, abstracts, bindings, strict, whole, choices)
        except OverBudget as found:
            raise found.error from None
        except NeedsPlainDicts as found:
            if choices.plain_dicts.issuperset(found.keys):  # a saved graph makes it
                raise CompileError("cannot compile this use of a dict", source.span) from None
            choices.plain_dicts.update(found.keys)
            continue
        except NeedsField as found:
            if found.name in (added := choices.added_fields.get(found.cls, ())):
                reason = f"cannot compile a new attribute `{found.name}` of `{found.cls.__name__}`"
                raise CompileError(reason, source.span) from None
            choices.added_fields[found.cls] = (*added, found.name)
            continue
        why = interpreter.state(PythonCalls).reasons
        kept: set[Any] = set(all_nodes(graph))
        calls: list[Any] = [node for node in why if node in kept]  # causes first
        if not (
            exposed := caching.impure(interpreter) or sharing.exposed(interpreter, graph, calls)
        ):
            break
        if exposed.keys() <= shared.keys():
            raise next(iter(exposed.values()))
        shared |= exposed
    bindings.check_assigned()
    bindings.containers = interpreter.heap.outside_containers()
    for link in links.values():
        link.contents = interpreter.site(*link.key).item if link.key[0] == Kind.INSTANCE else None
    for abstract in (graph.output.type, *_outside_containers(graph)):
        if (kind := hidden_record(abstract)) is not None:
            raise CompileError(f"cannot hand a {kind} from compiled code to Python", source.span)
    choices.aliased_dicts = interpreter.heap.aliased_dicts(graph)
    drop_masked(graph, interpreter.state(Masked))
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
    choices: Choices,
) -> tuple[Interpreter, FuncGraph]:
    """What a list holds is learnt from later stores, so interpret until nothing new is learnt."""
    sites: dict[object, Site] = {}
    budget, memo = Budget(), Memo()
    refusal = CompileError("cannot settle the types that the containers hold", source.span)
    with budget.fixed_point(MAX_ROUNDS, refusal) as rounds:
        for _ in rounds:
            heap = Heap(bindings, sites, choices)
            interpreter = Interpreter(RULES, bindings, heap, budget, memo, strict or whole)
            interpreter.can_redo = whole
            try:
                graph = instantiate(interpreter, source, tuple(map(heap.adopt, abstracts))).graph
            except CompileError as error:
                if heap.is_settled:
                    if choices.shared:  # the user can mend the call that started the sharing
                        raise next(iter(choices.shared.values())) from None
                    error.wants_constant = frozenset(map(_position, error.wants_constant))
                    raise
            except HoldsItself as found:
                heap.break_cycle(found, source.span)
                return _settle(source, abstracts, bindings, strict, whole, choices)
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
