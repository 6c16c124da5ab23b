"""Turns `v @ m[:, j]` and other reductions of a column into one reduction of a block of columns.

That reads the matrix along its rows, in lanes. The loop may store to elements of the same arrays:
a test at run time then shows that those lie elsewhere, or each column is reduced alone as before.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, local_graphs
from anfjit.ir.prim.views import is_slice
from anfjit.ir.types.abstract import INT, Array, Scalar, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.analysis.selections import is_elementwise
from anfjit.passes.emitter import Emitter
from anfjit.passes.fusion.editing import emitter_at, replace_node, write_before
from anfjit.passes.fusion.lookahead.blocks import at_first_of_block, has_fewer_iterations

COLUMNS, MIN_EXTENT = 256, 12


def reduce_columns_together(loop: CNode, effects: Effects) -> bool:
    if has_fewer_iterations(loop, MIN_EXTENT):
        return False
    for node in loop.regions[0].order:
        if node.callee is prim.reduce and isinstance(node.type, Scalar):
            terms = _Terms(loop, node, effects)
            if terms.columns and terms.is_all_the_work() and terms.can_wait():
                terms.rewrite()
                return True
    return False


class _Terms:
    """The operand of a reduction, as a function of columns and of vectors that stay the same."""

    def __init__(self, loop: CNode, total: CNode, effects: Effects) -> None:
        self.loop, self.total, self.effects, self.body = loop, total, effects, loop.regions[0]
        self.index = self.body.parameters[0]
        self.varying: set[Node] = set(self.body.parameters)
        for node in self.body.order:
            is_changed = effects[node].reads & effects[loop].writes
            is_new = node.graphs or (node in effects[loop].writes) or effects[node].writes
            if is_changed or is_new or not self.varying.isdisjoint(node.operands):
                self.varying.add(node)
        self.steps: dict[CNode, None] = {}
        self.columns: dict[CNode, None] = {}
        self.vectors: dict[Node, None] = {}
        if known_value(total.inputs[3].type) != (0,) or not self._add(total.inputs[2]):
            self.columns.clear()

    def _add(self, node: Node) -> bool:
        kind = node.type
        if isinstance(kind, Array) and (kind.ndim != 1 or (kind.size or MIN_EXTENT) < MIN_EXTENT):
            return False
        if node not in self.varying:
            self.vectors.update({node: None} if isinstance(kind, Array) else {})
            return True
        if not (isinstance(node, CNode) and isinstance(kind, Array)):
            return False
        if node in self.steps or self._is_column(node):
            self.columns.update({} if node in self.steps else {node: None})
            return True
        if not is_elementwise(node) or not all(map(self._add, node.operands)):
            return False
        self.steps[node] = None
        return True

    def _is_column(self, node: CNode) -> bool:
        if node.callee is not prim.view or len(node.operands) != 3:
            return False
        matrix, *key = node.operands
        assert isinstance(matrix.type, Array)
        if matrix.type.ndim != 2:
            return False
        rows, column = (key[axis] for axis in matrix.type.order)
        is_fixed = self.varying.isdisjoint((matrix, rows))
        return column is self.index and is_slice(rows.type) and is_fixed

    def _stores(self) -> list[CNode]:
        """The writes that may reach what the terms read."""
        read = frozenset().union(*map(self.effects.aliases.roots, (*self.columns, *self.vectors)))
        return [node for node in self.body.order if self.effects[node].writes & read]

    def is_all_the_work(self) -> bool:
        """The loop will be serial, so all else in it must be work on numbers."""
        own = {self.total, *self.steps}
        nodes = [x for graph in local_graphs(self.body) for x in graph.order if x not in own]
        for node in nodes:
            makes_array = isinstance(node.type, Array) and not node.traits.is_view
            is_long = node.traits.is_loop or node.traits in (prim.reduce, prim.assign)
            if makes_array or is_long or isinstance(node.callee, FuncGraph):
                return False
        return all(map(self._is_plain_store, self._stores()))

    def can_wait(self) -> bool:
        """Whether the terms would come out the same if all were computed at the reduction."""
        order, roots = self.body.order, self.effects.aliases.roots
        for step in self.steps:
            used = roots(step).union(*map(roots, step.operands))
            between = order[order.index(step) : order.index(self.total)]
            if any(self.effects[node].writes & used for node in between):
                return False
        return True

    def _is_plain_store(self, node: CNode) -> bool:
        if node.callee is not prim.store:
            return False
        target, _, *key = node.operands
        places = [target, *(x for x in key if x is not self.index)]
        is_outside = all(getattr(x, "graph", None) is not self.body for x in places)
        return is_outside and all(scalar_of(x.type) == INT for x in key)

    def _block(self, e: Emitter, column: CNode, first: Node, stop: Node) -> Node:
        """The columns from `first` to `stop`, as the rows of a view."""
        span = e.record(Kind.SLICE, None, first, stop, None)
        block = e.emit(prim.view, *(span if x is self.index else x for x in column.operands))
        return block if column.inputs[2] is self.index else e.emit(prim.transpose, block, (1, 0))

    def _may_look_ahead(self, e: Emitter) -> Node:
        """It comes out the same in every iteration. Slices stand in, as they never raise."""
        start, stop = self.loop.operands[:2]
        blocks = [self._block(e, column, start, stop) for column in self.columns]
        lengths = [e.emit(prim.extent, x, 0) for x in (*self.columns, *self.vectors)]
        tests = [e.emit(prim.greater_equal, start, 0)]
        tests += [e.emit(prim.equal, lengths[0], other) for other in lengths[1:]]
        tests += [e.emit(prim.less_equal, stop, self._width(e, x)) for x in self.columns]
        for store in self._stores():
            target, _, *key = store.operands
            tests += [e.emit(prim.greater_equal, x, 0) for x in key if x is not self.index]
            ends = [(start, stop) if x is self.index else (x, _after(e, x)) for x in key]
            written = e.emit(
                prim.view, target, *(e.record(Kind.SLICE, None, *x, None) for x in ends)
            )
            clashes = (e.emit(prim.may_overlap, written, x) for x in (*blocks, *self.vectors))
            tests += [e.emit(prim.not_, clash) for clash in clashes]
        holds = reduce(lambda a, b: e.emit(prim.bitwise_and, a, b), tests)
        return e.emit(prim.as_python, holds, bool)

    def _width(self, e: Emitter, column: CNode) -> Node:
        return e.emit(prim.extent, column.inputs[1], column.inputs[2:].index(self.index))

    def _terms(self, e: Emitter, values: dict[Node, Node]) -> Node:
        for step in self.steps:
            values[step] = e.emit(step.callee, *(values.get(x, x) for x in step.operands))
        return values.get(self.total.inputs[2], self.total.inputs[2])

    def rewrite(self) -> None:
        ahead, e, operation = emitter_at(self.total), emitter_at(self.total), self.total.inputs[1]
        assert isinstance(self.total.type, Scalar)
        buffer = ahead.emit(prim.empty, self.total.type.dtype, (0,), COLUMNS)

        def fill(length: Node) -> None:
            stop = e.emit(prim.add, self.index, length)
            blocks: dict[Node, Node] = {
                x: self._block(e, x, self.index, stop) for x in self.columns
            }
            found = e.emit(prim.reduce, operation, self._terms(e, blocks), (1,))
            filled = e.record(Kind.SLICE, None, None, length, None)
            e.emit(prim.assign, e.emit(prim.view, buffer, filled), found)

        def together() -> Node:
            return e.emit(prim.load, buffer, at_first_of_block(e, self.loop, COLUMNS, fill))

        def alone() -> Node:
            return e.emit(prim.reduce, operation, self._terms(e, {}), (0,))

        value = e.branch(self._may_look_ahead(e), together, alone)
        write_before(self.loop.graph, self.loop.graph.order.index(self.loop), ahead)
        replace_node(self.total, value, e)


def _after(e: Emitter, index: Node) -> Node:
    """NumPy's integer, which needs no check for overflow."""
    return e.emit(prim.add, index, np.int64(1))
