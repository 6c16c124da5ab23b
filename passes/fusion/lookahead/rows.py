"""Turns `x[i] @ y[:, :i]` and its relatives, for a block of `i`, into one matrix product."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, Node, ValueNode, record_items
from anfjit.ir.prim.views import is_index, is_slice, is_whole_slice
from anfjit.ir.types.abstract import INT, NONE, Array, Const
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.fusion.editing import array_type, emitter_at, replace_node, write_before
from anfjit.passes.fusion.lookahead.blocks import BLOCK, at_first_of_block, has_fewer_iterations

MIN_EXTENT, MIN_MATRIX = 8, 2048  # elements
_WHOLE = slice(None)


@dataclass
class _Matrix:
    """A part of an array that the loop leaves alone. Its axis `across` is not summed over."""

    whole: Node
    across: int
    part: Node  # a slice of that axis
    stop: Node | None = None  # of the slice, if it grows with the index


def stack_row_products(loop: CNode, effects: Effects) -> bool:
    start = loop.inputs[1].type
    if not isinstance(start, Const) or start.value < 0 or has_fewer_iterations(loop, MIN_EXTENT):
        return False
    stacker = _Stacker(loop, effects)
    products = [x for x in stacker.body.order if x.traits in (prim.matmul, prim.scaled_matmul)]
    return sum(map(stacker.stack, products)) > 0


class _Stacker:
    def __init__(self, loop: CNode, effects: Effects) -> None:
        self.loop, self.body = loop, loop.regions[0]
        self.index, self.effects = self.body.parameters[0], effects

    def _is_fixed(self, node: Node) -> bool:
        is_outside = getattr(node, "graph", None) is not self.body
        written = self.effects[self.loop].writes
        return is_outside and self.effects.aliases.roots(node).isdisjoint(written)

    def _follows_index(self, node: Node) -> bool:
        """Whether it is the index plus a constant, and never negative."""
        if not (isinstance(node, CNode) and node.callee is prim.add and node.type == INT):
            return node is self.index
        others = [x.type for x in node.operands if x is not self.index]
        return len(others) == 1 and isinstance(others[0], Const) and others[0].value >= 0

    def _row(self, vector: Node) -> CNode | None:
        """The view by which a fixed array gives the vector, which has since got a second axis."""
        if not (isinstance(vector, CNode) and vector.callee is prim.view):
            return None
        row, *key = vector.operands
        if not all(x.type == NONE or is_whole_slice(x.type) for x in key):
            return None
        if not (isinstance(row, CNode) and row.callee is prim.view and array_type(row).ndim == 1):
            return None
        others = [x for x in row.operands if x is not self.index]
        is_plain = len(others) == len(row.operands) - 1 and NONE not in row.operand_types
        return row if is_plain and all(map(self._is_fixed, others)) else None

    def _matrix(self, node: Node, across: int) -> _Matrix | None:
        if self._is_fixed(node):
            return _Matrix(node, across, ValueNode(_WHOLE))
        if not isinstance(node, CNode):
            return None
        if node.callee is prim.transpose:
            return self._matrix(node.inputs[1], known_value(node.inputs[2].type)[across])
        whole, *key = node.operands
        if node.callee is not prim.view or len(key) != 2 or not self._is_fixed(whole):
            return None
        part, bounds = key[across], record_items(key[across])
        if not is_whole_slice(key[1 - across].type) or not is_slice(part.type) or not bounds:
            return None
        start, stop, step = bounds
        if step.type == NONE and self._follows_index(start) and self._is_fixed(stop):
            return _Matrix(whole, across, part)
        if step.type == NONE and self._is_fixed(start) and self._follows_index(stop):
            return _Matrix(whole, across, part, stop)
        return None

    def stack(self, product: CNode) -> bool:
        if not all(isinstance(x, Array) and x.ndim == 2 for x in product.operand_types):
            return False
        for side in (0, 1):
            vector, other = product.operands[side], product.operands[1 - side]
            row, matrix = self._row(vector), self._matrix(other, 1 - side)
            if (
                row
                and matrix
                and array_type(vector).shape[side] == 1
                and _is_large(array_type(matrix.whole))
            ):
                return self._rewrite(product, side, row, matrix)
        return False

    def _rewrite(self, product: CNode, side: int, row: CNode, matrix: _Matrix) -> bool:
        ahead, e, dtype = emitter_at(product), emitter_at(product), array_type(product).dtype
        width = ahead.emit(prim.extent, matrix.whole, matrix.across)
        buffer = ahead.emit(prim.empty, dtype, (0, 1), BLOCK, width)

        def multiply(length: Node) -> None:
            span = e.record(
                Kind.SLICE, None, self.index, e.emit(prim.add, self.index, length), None
            )
            rows = e.emit(prim.view, *(span if x is self.index else x for x in row.operands))
            axes = [x for x in row.inputs[2:] if x is self.index or not is_index(x.type)]
            rows = rows if axes[0] is self.index else e.emit(prim.transpose, rows, (1, 0))
            right = e.emit(prim.transpose, matrix.whole, (1 - matrix.across, matrix.across))
            part = matrix.part
            if matrix.stop is not None:
                last = e.emit(prim.add, matrix.stop, length)
                part = e.record(Kind.SLICE, None, e.item(part, 0), last, None)
            found = e.emit(product.callee, rows, e.emit(prim.view, right, _WHOLE, part))
            filled = e.record(Kind.SLICE, None, None, e.emit(prim.extent, rows, 0), None)
            e.emit(prim.assign, e.emit(prim.view, buffer, filled, part), found)

        place = at_first_of_block(e, self.loop, BLOCK, multiply)
        own = e.emit(prim.astype, e.emit(prim.view, buffer, place, matrix.part), dtype)
        key: Any = (_WHOLE, None) if side else (None, _WHOLE)
        if (result := e.emit(prim.view, own, *key)).type != product.type:
            return False
        write_before(self.loop.graph, self.loop.graph.order.index(self.loop), ahead)
        replace_node(product, result, e)
        return True


def _is_large(matrix: Array) -> bool:
    is_thin = any(isinstance(n, int) and n < MIN_EXTENT for n in matrix.shape)
    return not is_thin and (matrix.size is None or matrix.size >= MIN_MATRIX)
