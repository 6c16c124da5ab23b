"""Keeps the tape of a long loop within a budget, by running stretches of the loop again.

The loop drops its tape whenever that is full, and now and then saves its state. The backward pass
uses up the tape that is left, runs the loop from the last state up to where that tape began, and
goes on so until it reaches the start.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.cloning import splice
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, local_graphs, loop_parts
from anfjit.ir.types.abstract import DEAD, INT, Array, Container, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.analysis.leaves import Path
from anfjit.passes.autodiff.loop_state import LoopState, Place
from anfjit.passes.library.autodiff import schedule
from anfjit.passes.lower.values import slots
from anfjit.passes.specialize.writer import Writer, refill

ARRAY_OVERHEAD = 128  # bytes
_Places = Sequence[tuple[Node, Place]]


def tape_bytes(node: CNode, stacks: list[CNode]) -> float:
    """The most that a node can put on these stacks, which is infinite if that is not known."""
    if _is_push(node, stacks):
        item: Any = node.inputs[2].type
        arrays = [x for x in item.items if isinstance(x, Array)]
        sizes = (np.inf if x.size is None else x.size * x.dtype.itemsize for x in arrays)
        return 8 * len(slots(item)) + sum(size + ARRAY_OVERHEAD for size in sizes)
    inside = sum(tape_bytes(inner, stacks) for region in node.regions for inner in region.order)
    if not node.traits.is_loop or not inside:
        return inside
    bounds = [bound.type for bound in node.inputs[1:4]]
    is_counted = node.callee is prim.for_range and all(map(is_known, bounds))
    return inside * max(len(range(*map(known_value, bounds))), 1) if is_counted else np.inf


def _is_push(node: CNode, stacks: list[CNode]) -> bool:
    return node.callee is prim.append and node.inputs[1] in stacks


class Checkpoints:
    """Of one loop. `step` is its parameter that numbers the iterations.

    `shadows` says, for each carried array that has one: which value it is in, its path there, and
    which carried value is its shadow.
    """

    def __init__(
        self,
        w: Writer,
        loop: CNode,
        state: LoopState,
        step: Node,
        shadows: list[tuple[int, Path, int]],
        budget: int,
    ) -> None:
        self.w, self.loop, self.state, self.budget = w, loop, state, budget
        self.body, self.carried, self.initial = loop_parts(loop)
        self.step, self.shadows = step, shadows
        self.places = [position for *_, position in shadows]

    def _places(self, carried: Sequence[Node]) -> _Places:
        return [*self.state.free, *((carried[i], place) for i, place in self.state.carried)]

    def _copies(self, places: _Places) -> list[Node]:
        return [place.visit(self.w, value, self.w.copy) for value, place in places]

    def _restore(self, places: _Places, copies: Sequence[Node]) -> None:
        for (value, place), copy in zip(places, copies, strict=True):
            place.visit(self.w, value, lambda array: self.w.emit(prim.assign, array, copy))  # noqa: B023

    def _size(self, values: Sequence[Node]) -> Node:
        """In bytes."""
        w = self.w
        terms: list[Node] = [ValueNode(np.int64(8 * sum(len(slots(x.type)) for x in values)))]
        for array in values:
            if isinstance(array.type, Array):
                size: Node = ValueNode(np.int64(array.type.dtype.itemsize))
                for extent in w.extents(array):
                    size = w.emit(prim.multiply, size, extent)
                terms += [size, ValueNode(ARRAY_OVERHEAD)]
        return w.add(terms)

    def _new_list(self, items: Sequence[Node]) -> Node:
        kind = Container(Kind.LIST, Tuple((INT, *(x.type for x in items))))
        return self.w.raw(kind, prim.new_container, kind)

    def prepare(self, stacks: list[CNode], first: Node) -> None:
        """Change the forward loop."""
        w, graph = self.w, self.loop.graph
        with w.writing(FuncGraph()):  # for their types
            copies = self._copies(self._places(self.carried))
        shadows = [self.carried[position] for position in self.places]
        order = refill(graph)
        graph.order = order[: order.index(self.loop)]
        with w.writing(graph):
            self.book = w.emit(prim.empty, INT.dtype, (0,), 4)
            self.states, self.start = (
                self._new_list([*self.carried, *copies]),
                self._new_list(shadows),
            )
            w.emit(
                prim.append,
                self.start,
                w.tuple_of([first, *(self.initial[i] for i in self.places)]),
            )
            w.call(schedule.start_run, self.book, self.states)
        graph.order += order[order.index(self.loop) :]
        for region in local_graphs(self.body):
            with w.writing(region):
                for node in refill(region):
                    region.order.append(node)
                    if _is_push(node, stacks):
                        w.call(schedule.note, self.book, self._size(w.parts(node.inputs[2])))

        def save() -> Node:
            copies = self._copies(self._places(self.carried))
            return w.emit(prim.append, self.states, w.tuple_of([self.step, *self.carried, *copies]))

        def drop_tape() -> Node:
            for stack in stacks:
                w.emit(prim.clear, stack)
            w.emit(prim.list_set, self.start, 0, w.tuple_of([self.step, *shadows]))
            whole = [x for x, place in self._places(self.carried) if len(place.paths[0]) == 1]
            size = self._size([*self.carried, *whole])
            return w.when(w.call(schedule.is_due, self.book, self.states, size, self.budget), save)

        own = refill(self.body)
        with w.writing(self.body):
            w.when(w.call(schedule.is_full, self.book, self.budget), drop_tape)
        self.body.order += own

    def reverse(
        self, first: Node, stop: Node, cotangents: list[Node], kind: Tuple, run: Callable[..., Node]
    ) -> list[Node]:
        """`run(first, stop, cotangents)` writes the backward loop over a stretch of iterations."""
        w = self.w
        ends = [*self._places(self.initial), *self._places(self._results())[len(self.state.free) :]]
        repeats = w.emit(prim.greater, w.part(w.emit(prim.list_get, self.start, 0), 0), first)
        final = w.choose(repeats, lambda: w.tuple_of(self._copies(ends)), lambda: ValueNode(DEAD))

        def stretch(end: Node, *given: Node) -> Node:
            begin, *shadows = w.parts(w.emit(prim.list_get, self.start, 0))
            found = w.parts(run(begin, end, list(given)))
            goes_on = w.call(schedule.has_earlier, self.states, begin)
            w.when(goes_on, lambda: self._repeat(begin, shadows))
            return w.tuple_of([goes_on, begin, *found])

        body = w.region("stretch", stretch, [("end", INT), *(("cotangent", x) for x in kind.items)])
        result = w.raw(Tuple((INT, *kind.items)), prim.while_loop, body, stop, *cotangents)
        w.when(repeats, lambda: self._restore(ends, w.parts(final)))
        return w.parts(result)[1:]

    def _results(self) -> list[Node]:
        with self.w.writing(self.loop.graph):
            return self.w.parts(self.loop)

    def _repeat(self, stop: Node, shadows: list[Node]) -> None:
        """Run up to `stop` again. Arrays made on the way take over the first run's cotangents."""
        w, count = self.w, len(self.carried)
        step, *saved = w.parts(w.emit(prim.list_pop, self.states, -1))
        self._restore(self._places(saved[:count]), saved[count:])
        w.call(schedule.start_run, self.book, self.states)

        def again(number: Node, *carried: Node) -> Node:
            index = [number] * (len(self.body.parameters) - count)
            if index and self.step is not self.body.parameters[0]:
                start, _, stride = self.loop.inputs[1:4]
                index = [w.add([start, w.emit(prim.multiply, number, stride)])]
            nodes, output = splice(self.body, [*index, *carried], w.graph, None)
            w.graph.order += nodes
            return w.tuple_of([True, *w.parts(output)[1:]])

        body = w.region(
            "again", again, [("index", INT), *(("state", x.type) for x in self.carried)]
        )
        found = w.parts(w.raw(self.loop.type, prim.for_range, step, stop, 1, body, *saved[:count]))
        for (owner, path, own), old in zip(self.shadows, shadows, strict=True):
            w.within(found[owner], path, lambda _: w.emit(prim.assign, found[own], old))  # noqa: B023
