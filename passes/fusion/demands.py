"""How a loop nest indexes an array that it reads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.placement import Placement, Row, Window
from anfjit.ir.primitive import IndexMap
from anfjit.ir.types.abstract import Array
from anfjit.passes.fusion.axes import moving_axes

# A node and an axis of its result; or -1 - axis, for an axis of its operand that it reduces.
Loop: TypeAlias = tuple[CNode, int]
Shift: TypeAlias = tuple[CNode, int]  # a node, and the axis of its operand along which it shifts
# The loop that runs an axis, and what shifts it; None where the index is fixed.
Subscript: TypeAlias = tuple[Loop, tuple[Shift, ...]] | None


@dataclass(frozen=True)
class Demand:
    """The nest of `root` reads an array at `index`, inside `loops`."""

    root: CNode
    loops: tuple[Loop, ...]
    index: tuple[Subscript, ...]
    joined: int = 0  # so many outer loops are really one, so nothing is hoisted out of only some

    @property
    def used(self) -> set[Loop]:
        return {part[0] for part in self.index if part is not None}

    @property
    def repeats(self) -> bool:
        """Whether an element is read more than once, even if the read is hoisted."""
        used = self.used
        return used != set(self.loops[: len(used)]) or 0 < len(used) < self.joined

    @property
    def repeats_by_block(self) -> bool:
        """Whether each block of rows reads it again, as in a reduction down the first axis."""
        loop = outer_loop(self.root)
        return loop is not None and loop[1] < 0 and bool(self.used) and loop not in self.used

    def follows_outer_loop(self, axis: int) -> bool:
        return self.index[axis] == (outer_loop(self.root), ())


def iteration_space(root: CNode) -> Array | None:
    """The array over which the nest of a reduction, an assignment or a stored array runs."""
    given = {prim.reduce: 2, prim.assign: 1}.get(root.traits)
    kind = root.type if given is None else root.inputs[given].type
    return kind if isinstance(kind, Array) else None


def outer_loop(root: CNode) -> Loop | None:
    """The one that goes through the rows of the iteration space."""
    space = iteration_space(root)
    if space is None or not (axes := moving_axes(space)):
        return None
    reduced = reduced_axes(root) or ()
    return root, -1 - axes[0] if axes[0] in reduced else axes[0] - sum(a < axes[0] for a in reduced)


def is_fused(node: CNode) -> bool:
    """Whether it is computed in the loops of its users."""
    placement = node.placement
    return placement in (Placement.INLINE, Placement.RUNNING) or isinstance(placement, Row | Window)


def runs_a_scan(root: CNode) -> bool:
    """Whether its loop has to be serial, because a scan is computed in it."""
    found = [root]
    for node in found:
        found += {x for x in node.operands if isinstance(x, CNode) and has_no_loop(x)} - {*found}
    return any(node.placement is Placement.RUNNING for node in found[1:])


def has_no_loop(node: CNode) -> bool:
    return is_fused(node) or only_maps_indices(node)


def only_maps_indices(node: CNode) -> bool:
    """Such a view needs no memory to look at."""
    return node.traits.is_view and node.traits.index_map is not None


def index_map(node: CNode) -> IndexMap | None:
    return node.traits.index_map and node.traits.index_map(*node.operand_types)


def reduced_axes(node: CNode) -> tuple[int, ...] | None:
    return None if (mapping := index_map(node)) is None else mapping.reduced
