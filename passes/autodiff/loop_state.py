"""The memory that must be put back for a loop to run a second time with the same results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, dependencies, loop_parts
from anfjit.ir.types.abstract import Array, Container
from anfjit.ir.types.kinds import Kind
from anfjit.passes.analysis.leaves import Group, Mark, Path, content_types
from anfjit.passes.autodiff.activity import Activity, is_opaque
from anfjit.passes.specialize.writer import Writer

_UNREPEATABLE = (prim.c_call, prim.track, prim.seed)


@dataclass(frozen=True)
class Place:
    """An array in a value: a path to a leaf, and then one into each instance or cell on the way."""

    paths: tuple[Path, ...]

    def visit(self, w: Writer, value: Node, then: Callable[[Node], Node]) -> Node:
        def onward(container: Node, rest: tuple[Path, ...]) -> Node:
            if not rest:
                return then(container)
            if container.type.kind == Kind.CELL:  # type: ignore[attr-defined]
                held = w.emit(prim.list_get, container, 0)
            else:
                held = w.emit(prim.field_get, container, rest[0][0])
            return w.within(held, rest[0][1:], lambda inner: onward(inner, rest[1:]))

        return w.within(value, self.paths[0], lambda leaf: onward(leaf, self.paths[1:]))


@dataclass(frozen=True)
class LoopState:
    """The arrays that change: in values from around the loop, and by position in carried ones."""

    free: list[tuple[Node, Place]]
    carried: list[tuple[int, Place]]


class _Unrepeatable(Exception):
    pass


def loop_state(activity: Activity, loop: CNode) -> LoopState | None:
    """None if the loop has effects that cannot be undone, or may itself be run repeatedly."""
    inside = activity.nodes_in(loop)
    if activity.is_repeated(loop) or not all(_can_repeat(activity, node) for node in inside[1:]):
        return None
    _, carried, _ = loop_parts(loop)
    around = dict.fromkeys([*dependencies(loop)[len(loop.inputs) :], *_constants(inside)])
    try:
        for leaf in (leaf for parameter in carried for leaf in activity[parameter].values()):
            group = leaf.group
            is_shadowed = activity.holds_active(group)
            may_be_dead = isinstance(leaf.type, Array) and Mark.DEAD in group.marks
            if (may_be_dead and (is_shadowed or group.writers)) or (
                is_shadowed and isinstance(leaf.type, Container)
            ):
                raise _Unrepeatable
        return LoopState(
            [(x, place) for x in around for place in _places(activity, loop, x)],
            [(i, place) for i, x in enumerate(carried) for place in _places(activity, loop, x)],
        )
    except _Unrepeatable:
        return None


def _constants(nodes: list[CNode]) -> list[Node]:
    return [x for node in nodes for x in node.operands if not hasattr(x, "graph")]


def _can_repeat(activity: Activity, node: CNode) -> bool:
    callee = node.callee
    if isinstance(callee, FuncGraph):
        return is_opaque(callee)
    if callee.stores_item:  # a number that is stored takes a slot, which outlives the iteration
        leaves = activity[node.inputs[-1]].values()
        return not any(x.group in activity.active for x in leaves if not x.has_memory)
    return callee not in _UNREPEATABLE and not (callee.is_irreversible or callee.draws)


def _places(activity: Activity, loop: CNode, value: Node) -> list[Place]:
    def walk(group: Group, kind: Any, paths: tuple[Path, ...], is_fixed: bool) -> list[Place]:
        changes = activity.is_written_from(group, kind, loop)
        if isinstance(kind, Array):
            if changes and not (is_fixed and kind.writeable):
                raise _Unrepeatable
            return [Place(paths)] * changes
        if not isinstance(kind, Container):
            return []
        if changes:
            raise _Unrepeatable
        is_fixed &= kind.kind in (Kind.INSTANCE, Kind.CELL)
        return [
            place
            for path, inner in content_types(kind).items()
            for place in walk(group.content(path), inner, (*paths, path), is_fixed)
        ]

    leaves = activity[value].items()
    return [place for path, leaf in leaves for place in walk(leaf.group, leaf.type, (path,), True)]
