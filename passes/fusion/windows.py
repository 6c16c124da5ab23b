"""Whether an array that is read at shifted rows can be computed in a window that slides down it."""

from __future__ import annotations

from collections.abc import Iterator

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, all_nodes
from anfjit.ir.placement import Window
from anfjit.ir.prim.views import is_index
from anfjit.ir.types.abstract import NONE, Array, Tuple
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.fusion.axes import count_along, is_at_most, moving_axes
from anfjit.passes.fusion.demands import Demand, Shift, outer_loop, reduced_axes

MAX_ROWS = 17
MIN_ROW, MAX_ROW_BYTES = 32, 1 << 20  # elements, and bytes
CACHED = 1 << 18  # bytes that may as well be stored whole


def time_steps(top: FuncGraph) -> Iterator[FuncGraph]:
    """The bodies of the loops that only update arrays in place, element by element."""
    for loop in all_nodes(top):
        if loop.callee is prim.for_range and all(map(_is_local, loop.regions[0].order)):
            body = loop.regions[0]
            carried = body.output.operands if isinstance(body.output, CNode) else []
            if all(node in body.parameters for node in carried if isinstance(node.type, Array)):
                yield body


def _is_local(node: CNode) -> bool:
    traits = node.traits
    is_elementwise = (
        traits.is_fusible and reduced_axes(node) is None and node.callee is not prim.rotate
    )
    is_access = node.callee in (prim.assign, prim.load, prim.store, prim.extent)
    return (
        is_elementwise
        or is_access
        or traits.is_view
        or (isinstance(node.type, Tuple) and not node.regions)
    )


def window_for(kind: Array, demands: set[Demand]) -> Window | None:
    axes, roots = moving_axes(kind), {demand.root for demand in demands}
    if len(axes) < 2 or len(roots) != 1 or is_at_most(kind, CACHED):
        return None
    row, [root] = count_along(kind, axes[1:]), roots
    if row is not None and not MIN_ROW <= row <= MAX_ROW_BYTES // kind.dtype.itemsize:
        return None
    is_filled = root.traits.is_fusible and reduced_axes(root) is None
    if not is_filled and root.callee is not prim.assign:
        return None
    rows = 1
    for demand in demands:
        subscript = demand.index[axes[0]]
        if subscript is None or subscript[0] != outer_loop(root):
            return None
        rows = max(rows, 1 + sum(map(_rows_cut, subscript[1])))
    return Window(rows) if 1 < rows <= MAX_ROWS else None


def _rows_cut(shift: Shift) -> int:
    """How many rows a slice takes off the two ends. Any other shift counts as too many."""
    node, axis = shift
    if isinstance(node.placement, Window):
        return node.placement.rows - 1
    return _cut_by_slice(node, axis) if node.callee is prim.view else MAX_ROWS


def _cut_by_slice(view: CNode, axis: int) -> int:
    source, *key = view.operand_types
    part = [own for own in key if own != NONE][axis]
    if not isinstance(source, Array) or is_index(part) or not is_known(part):
        return MAX_ROWS
    bounds, extent = known_value(part), source.shape[axis]
    if bounds.step not in (None, 1):
        return MAX_ROWS
    if isinstance(extent, int):
        return extent - len(range(extent)[bounds])
    start, stop = bounds.start or 0, bounds.stop
    return start - (stop or 0) if start >= 0 and (stop is None or stop < 0) else MAX_ROWS
