"""The adjoint regions of branches, loops and functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes, local_graphs, loop_parts
from anfjit.ir.types.abstract import INT, NEVER, Const, Tuple
from anfjit.ir.types.lattice import family
from anfjit.passes.analysis.leaves import Leaf, Leaves, Path
from anfjit.passes.autodiff.checkpoints import Checkpoints, tape_bytes
from anfjit.passes.autodiff.cotangents import Cotangents, Scope
from anfjit.passes.autodiff.handlers import guard_handler
from anfjit.passes.autodiff.loop_state import loop_state
from anfjit.passes.autodiff.shadows import Shadowing
from anfjit.passes.autodiff.tape import Tapes
from anfjit.passes.emitter import Diverged
from anfjit.passes.specialize.writer import derivative_type

Step: TypeAlias = Callable[[], None] | None


class Control:
    def __init__(self, sweep: Shadowing, ct: Cotangents, tapes: Tapes, budget: int | None) -> None:
        self.sweep, self.w, self.activity = sweep, sweep.w, sweep.activity
        self.ct, self.tapes, self.budget = ct, tapes, budget
        self._outputs = {
            graph: self.activity[graph.output]
            for node in self.activity.nodes
            for graph in node.graphs
        }
        self._involved = {f for f in self.activity.functions if self._is_involved(f)}
        self._reversed: set[FuncGraph] = set()

    def _is_involved(self, function: FuncGraph) -> bool:
        values = [*function.parameters, *(x for n in all_nodes(function) for x in (n, *n.inputs))]
        leaves = (leaf for value in values for leaf in self.activity[value].values())
        return any(self.activity.holds_active(leaf.group) for leaf in leaves)

    def _values(self, leaves: Leaves) -> Leaves:
        return {path: leaf for path, leaf in leaves.items() if self.ct.is_value(leaf)}

    def run_steps(self, scope: Scope) -> None:
        span = self.w.span
        for forward, step in reversed(scope.steps):
            self.w.span = forward and forward.backward()
            step()
        self.w.span = span

    def _reverse(
        self, scope: Scope, seeds: Iterable[tuple[Leaf | None, Node]], own: list[Leaf]
    ) -> list[Node] | None:
        """Fill a backward graph. Returns the cotangents of `own`, or None if it never runs."""
        if scope.forward.output.type == NEVER:
            return None
        with self.ct.entering(scope):
            try:
                for leaf, cotangent in seeds:
                    self.ct.add(leaf, cotangent)
                self.run_steps(scope)
                return [self.ct.take_as_own_type(leaf) for leaf in own]
            except Diverged:
                self.sweep.essential.add(scope.backward.order[-1])
                return None

    def _finish(
        self, scope: Scope, output: list[Any], known: dict[Node, Node] | None = None
    ) -> None:
        with self.w.writing(scope.backward):
            scope.backward.output = self.w.tuple_of(output)
        self.sweep.tidy(scope.backward)
        self.tapes.connect(scope.forward, scope.backward, known or {})

    def _from_outside(self, scopes: list[Scope]) -> list[Leaf]:
        """The numbers around some regions that get a contribution from inside."""
        return [
            *dict.fromkeys(
                leaf
                for scope in scopes
                for leaf in scope.sums
                if getattr(leaf.node, "graph", None) is not scope.forward
            )
        ]

    def branch(self, node: CNode, follow: Callable[..., Node | None]) -> Step:
        w, ct = self.w, self.ct
        regions, is_try, test = node.regions, node.callee is prim.try_except, node.inputs[1]
        test = follow(node, is_try) or test
        scopes = [ct.scope_of(region) for region in regions]
        result = self._values(self.activity[node])
        if node.type == NEVER or not (result or any(scope.steps for scope in scopes)):
            return None

        def step() -> None:
            given = {path: c for path, leaf in result.items() if (c := ct.take(leaf)) is not None}
            for scope in scopes:
                output = self._outputs[scope.forward]
                self._reverse(scope, [(output.get(path), c) for path, c in given.items()], [])
            if is_try:
                self._guard(node.graph, regions)
            outside = self._from_outside(scopes)
            for scope in scopes:
                self._finish(scope, [scope.sums.get(leaf) or ct.zero(leaf) for leaf in outside])
            kind = Tuple(tuple(derivative_type(leaf.type) for leaf in outside))
            found = w.raw(kind, prim.branch, test, *(scope.backward for scope in scopes))
            for leaf, cotangent in zip(outside, w.parts(found), strict=True):
                ct.add(leaf, cotangent)

        return step

    def _has_active_effect(self, node: CNode) -> bool:
        """A change of a container is not one in itself, as its shadow keeps up."""
        if node.callee is prim.append:
            return node.inputs[1] in self.tapes.stacks
        if node.callee in (prim.store, prim.assign):
            return self.activity.is_active(node.inputs[1])
        return node.callee in self._involved

    def _guard(self, around: FuncGraph, regions: list[FuncGraph]) -> None:
        nodes = (node for graph in local_graphs(regions[0]) for node in graph.order)
        effects = set(filter(self._has_active_effect, nodes))
        with self.w.writing(around):
            if (check := guard_handler(self.w, regions[0], regions[1], effects)) is not None:
                self.sweep.essential.add(check)

    def _places(self, parameters: Sequence[Node]) -> list[tuple[int, Path, Leaf]]:
        leaves = (self._values(self.activity[parameter]) for parameter in parameters)
        return [(i, path, leaf) for i, own in enumerate(leaves) for path, leaf in own.items()]

    def loop(self, node: CNode, follow: Callable[..., tuple[CNode, Node | None]]) -> Step:
        w, ct, activity = self.w, self.ct, self.activity
        body, carried, initial = loop_parts(node)
        scope, bounds = ct.scope_of(body), node.inputs[1:4] if node.callee is prim.for_range else []
        places, result_family = self._places(carried), family(body.output.type)
        runs_through = isinstance(body.output.type, Tuple) and body.output.type.items[0] == Const(
            True
        )
        # The index of a plain loop numbers its iterations. Any other has them counted.
        is_plain = bool(bounds) and runs_through and bounds[2].type == Const(1)
        state = loop_state(activity, node) if self.budget else None
        loop, iterations = follow(node, lambda: bool(places or scope.steps) and not is_plain)
        if node.type == NEVER or not (places or scope.steps):
            return None

        def step() -> None:
            older = len(self.tapes.stacks)
            last = [
                ct.take_as_own_type(activity[node][family(node.type), i, *p]) for i, p, _ in places
            ]
            outputs = [self._outputs[body].get((result_family, i + 1, *p)) for i, p, _ in places]
            outside = self._reverse_body(scope, outputs, [x for *_, x in places], bounds, is_plain)
            kind = Tuple(tuple(parameter.type for parameter in scope.backward.parameters[1:]))

            def run(first: Any, stop: Any, start: list[Node]) -> Node:
                ends = [w.emit(prim.subtract, end, 1) for end in (stop, first)]
                return w.raw(kind, prim.for_range, *ends, -1, scope.backward, *start)

            first, stop = bounds[:2] if iterations is None else (ValueNode(0), iterations)
            start, stacks = [*last, *map(ct.zero, outside)], self.tapes.stacks[older:]
            if self.budget and state is not None and tape_bytes(loop, stacks) > self.budget:
                shadows = [
                    (i, path, body.parameters.index(self.sweep.shadows[leaf]) - bool(bounds))  # type: ignore[arg-type]
                    for i, parameter in enumerate(carried)
                    for path, leaf in self.sweep.shadowed(activity[parameter]).items()
                ]
                number = body.parameters[0 if is_plain else -1]
                checkpoints = Checkpoints(w, loop, state, number, shadows, self.budget)
                checkpoints.prepare(stacks, first)
                found = checkpoints.reverse(first, stop, start, kind, run)
            else:
                found = w.parts(run(first, stop, start))
            targets = [activity[initial[i]].get(path) for i, path, _ in places]
            for leaf, cotangent in zip([*targets, *outside], found, strict=True):
                ct.add(leaf, cotangent)

        return step

    def _reverse_body(
        self,
        scope: Scope,
        outputs: list[Leaf | None],
        carried: list[Leaf],
        bounds: list[Node],
        is_plain: bool,
    ) -> list[Leaf]:
        """It carries the cotangents of `carried`, and sums for the numbers that this returns."""
        w, backward = self.w, scope.backward
        index: Node = backward.add_parameter("index", INT)
        given = self._cotangent_parameters(backward, carried)
        earlier = self._reverse(scope, zip(outputs, given), carried)
        outside = self._from_outside([scope])
        with w.writing(backward):
            sums = zip(self._cotangent_parameters(backward, outside), outside, strict=True)
            totals = [w.add([total, scope.sums[leaf]]) for total, leaf in sums]
        with w.writing(prologue := FuncGraph()):
            if bounds and not is_plain:
                index = w.add([bounds[0], w.emit(prim.multiply, index, bounds[2])])
        known: dict[Node, Node] = {scope.forward.parameters[0]: index} if bounds else {}
        self._finish(scope, [True, *(earlier or given), *totals], known)
        backward.order[:0] = prologue.order
        for node in prologue.order:
            node.graph = backward
        return outside

    def _cotangent_parameters(self, graph: FuncGraph, leaves: Iterable[Leaf]) -> list[Node]:
        return [graph.add_parameter("cotangent", derivative_type(leaf.type)) for leaf in leaves]

    def call(self, node: CNode, follow: Callable[[CNode], None]) -> Step:
        w, ct, activity = self.w, self.ct, self.activity
        callee, operands = node.callee, node.operands
        follow(node)
        if callee not in self._involved or node.type == NEVER:
            return None
        scope, result = ct.scope_of(callee), self._values(activity.result(callee))
        places = self._places(callee.parameters[: len(operands)])

        def step() -> None:
            backward = scope.backward
            if callee not in self._reversed:
                self._reversed.add(callee)
                given = self._cotangent_parameters(backward, result.values())
                seeds = zip(map(self._outputs[callee].get, result), given)
                found = self._reverse(scope, seeds, [leaf for *_, leaf in places])
                self._finish(scope, found or [ct.zero(leaf) for *_, leaf in places])
            cotangents = [
                ct.take(own) or ct.zero(leaf)
                if (own := activity[node].get(path))
                else ct.zero(leaf)
                for path, leaf in result.items()
            ]
            kind = Tuple(tuple(derivative_type(leaf.type) for *_, leaf in places))
            for (position, path, _), cotangent in zip(
                places, w.parts(w.raw(kind, backward, *cotangents))
            ):
                ct.add(activity[operands[position]].get(path), cotangent)

        return step
