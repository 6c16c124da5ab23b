"""What both modes share: values that run beside the function's own, through all its control flow.

Such a shadow is a tangent in forward mode. In reverse mode it is memory, in which cotangents
are added up. A view of an array has the same view of its shadow, and a container has a shadow
that undergoes the same operations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, as_node, loop_parts
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import (
    DEAD,
    NEVER,
    NONE,
    Abstract,
    Array,
    Container,
    Scalar,
    Tuple,
    native,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family, is_subtype
from anfjit.passes.analysis.leaves import (
    KEY,
    Group,
    Leaf,
    Leaves,
    Mark,
    Path,
    compartments,
    content_types,
    under,
)
from anfjit.passes.autodiff.activity import (
    RECORD_OPERATIONS,
    Activity,
    compartment,
    is_opaque,
)
from anfjit.passes.autodiff.overlaps import check_overlaps
from anfjit.passes.emitter import Diverged
from anfjit.passes.library.autodiff.transposes import zeros_with_strides_of
from anfjit.passes.specialize.writer import Writer, refill

_SAME_ON_SHADOW = (prim.clear, prim.dict_remove, prim.dict_compact, prim.list_rotate)
_COPIES = {prim.track: 2, prim.hold: 1, prim.with_derivative: 1}  # of which input


class Shadowing:
    """Rewrites a function in place. A subclass says what is shadowed, and how values compute."""

    def __init__(self, activity: Activity, essential: set[Node]) -> None:
        self.activity = activity
        self.w = Writer()
        self.shadows: dict[Leaf, Node] = {}
        self.replaced: dict[Node, Node] = {}
        self.essential = essential  # the function's own nodes, which must stay if they may raise
        self._swept: set[FuncGraph] = set()

    def shadows_array(self, group: Group) -> bool:
        """Of an active group."""
        raise NotImplementedError

    def shadows_number(self, group: Group) -> bool:
        raise NotImplementedError

    def number_shadow_type(self, kind: Scalar) -> Scalar:
        raise NotImplementedError

    def into_container(self, leaf: Leaf) -> Node:
        """The shadow of an active number, as a container's shadow holds it."""
        raise NotImplementedError

    def out_of_container(self, leaf: Leaf, held: Node) -> None:
        raise NotImplementedError

    def compute(self, node: CNode) -> None:
        """Follow a node that has no regions, and does not work on a container."""
        raise NotImplementedError

    def is_shadowed(self, group: Group, kind: Abstract) -> bool:
        if isinstance(kind, Container):
            return self.activity.holds_active(group)
        if group not in self.activity.active:
            return False
        return self.shadows_array(group) if isinstance(kind, Array) else self.shadows_number(group)

    def shadowed(self, leaves: Leaves) -> Leaves:
        return {p: leaf for p, leaf in leaves.items() if self.is_shadowed(leaf.group, leaf.type)}

    def shadow_type(self, group: Group, kind: Any) -> Abstract:
        """A container's shadow holds tuples of shadows. An instance's is a list of one."""
        if isinstance(kind, Array):
            return _as_shadow(kind)
        if not isinstance(kind, Container):
            return self.number_shadow_type(kind)
        inside = self.inside(group, kind).items()
        item = Tuple(tuple(self.shadow_type(group.content(path), own) for path, own in inside))
        if kind.kind == Kind.DICT:
            return Container(Kind.DICT, Tuple((compartments(kind)[KEY], item)))
        if kind.kind == Kind.DEQUE:
            return Container(Kind.DEQUE, item, label=kind.label)
        return Container(Kind.CELL if kind.kind == Kind.CELL else Kind.LIST, item)

    def inside(self, group: Group, kind: Container) -> dict[Path, Abstract]:
        contents = content_types(kind).items()
        return {path: own for path, own in contents if self.is_shadowed(group.content(path), own)}

    def absent(self, kind: Abstract) -> Node:
        if not isinstance(kind, Scalar):
            return ValueNode(DEAD)
        number = self.number_shadow_type(kind)
        return ValueNode(0 if number.python else number.dtype.type(0))

    def passed(self, source: Leaves, target: Leaves) -> list[Node]:
        """The shadows that go with a value, where it flows into `target`."""
        return [
            self.shadows.get(source[path]) or self.absent(leaf.type)
            if path in source
            else self.absent(leaf.type)
            for path, leaf in target.items()
        ]

    def blank(self, value: Node, group: Group) -> Node:
        """The shadow of an array or container that depends on no input."""
        w, kind = self.w, value.type
        if isinstance(kind, Array):
            has_gaps = Mark.RESTRIDED in group.marks and not kind.dense
            return w.call(zeros_with_strides_of, value) if has_gaps else w.filled(value, 0)
        assert isinstance(kind, Container)
        shadow = self.new_shadow(group, kind)

        def item(read: Callable[[Any], Node]) -> Node:
            def part(path: Path, own: Abstract) -> Node:
                if isinstance(own, Scalar):
                    return self.absent(own)
                return w.within(
                    read(path[0]), path[1:], lambda x: self.blank(x, group.content(path))
                )

            return w.tuple_of([part(*pair) for pair in self.inside(group, kind).items()])

        def copy_item(index: Node) -> None:
            if kind.kind == Kind.DICT:
                key, held = w.parts(w.emit(prim.dict_entry, value, index))
                w.emit(prim.dict_set, shadow, key, item(lambda _: held))
            else:
                w.emit(prim.append, shadow, item(lambda _: w.emit(prim.list_get, value, index)))

        if kind.kind == Kind.INSTANCE:
            w.emit(prim.append, shadow, item(lambda name: w.emit(prim.field_get, value, name)))
        else:
            if kind.kind == Kind.DICT:
                w.emit(prim.dict_compact, value)
            w.count(w.emit(prim.length, value), copy_item)
        return shadow

    def new_shadow(self, group: Group, kind: Container) -> Node:
        shadow_type = self.shadow_type(group, kind)
        return self.w.raw(shadow_type, prim.new_container, shadow_type)

    def give_blanks(self, node: Node) -> None:
        for path, leaf in self.shadowed(self.activity[node]).items():
            if leaf.has_memory:
                self.shadows[leaf] = self.w.within(node, path, lambda x: self.blank(x, leaf.group))  # noqa: B023

    def run(self) -> None:
        def prologue() -> None:
            self.essential.update(check_overlaps(self.w, self.activity))
            for node in self.activity.outside:
                self.give_blanks(node)

        self.sweep(self.activity.top, prologue)

    def sweep(self, graph: FuncGraph, prologue: Callable[[], None] = lambda: None) -> None:
        w, span = self.w, self.w.span
        order = refill(graph)
        with w.writing(graph):
            try:
                prologue()
                for node in order:
                    w.span = node.span or span
                    self._follow(node)
            except Diverged:
                self.essential.add(graph.order[-1])
                graph.output = ValueNode(DEAD)
        w.span = span

    def _follow(self, node: CNode) -> None:
        callee = node.callee
        if isinstance(callee, FuncGraph) and not is_opaque(callee):
            self.call(node)
        elif node.traits.is_loop:
            self.loop(node)
        elif callee in (prim.branch, prim.try_except):
            self.branch(node)
        else:
            self.w.graph.order.append(node)
            if node.traits.is_view:
                self.view(node)
            elif callee in RECORD_OPERATIONS:
                self.unpack(node)
            elif rule := _container_rule(node.traits):
                container = self.activity.leaf(
                    node if callee is prim.new_container else node.inputs[1]
                )
                if container is not None and self.is_shadowed(container.group, container.type):
                    rule(self, node, container)
                else:
                    self.give_blanks(node)
            else:
                if callee in _COPIES:
                    self._make_copy(node, _COPIES[callee])
                self.compute(node)

    def without_marker(self, node: CNode) -> tuple[list[CNode], Node] | None:
        if node in self.replaced:
            return [], self.replaced[node]
        return ([], node.inputs[_COPIES[node.callee]]) if node.callee in _COPIES else None

    def tidy(self, graph: FuncGraph) -> None:
        """Drop what we wrote and nothing uses. It cannot raise, whatever its types leave open."""
        used: set[Node] = set()

        def matters(node: CNode) -> bool:
            callee = node.callee
            if node in self.essential or callee is prim.raise_:
                return node in self.essential
            if isinstance(callee, FuncGraph):
                return not is_opaque(callee)
            writes = callee.writes or callee is prim.dict_compact
            return writes or any(matters(x) for r in node.regions for x in r.order)

        def visit(graph: FuncGraph) -> None:
            used.add(graph.output)
            for node in reversed(refill(graph)):
                if (
                    node in used
                    or (node.type == NEVER and graph.output.type == NEVER)
                    or matters(node)
                ):
                    graph.order.append(node)
                    used.update(node.inputs)
                    for region in node.regions:
                        visit(region)
            graph.order.reverse()

        visit(graph)

    def unpack(self, node: CNode) -> None:
        """Leaves pass through records as they are."""

    def _make_copy(self, node: CNode, position: int) -> None:
        """The marker then stands for that input. No copy is made unless something could tell."""
        changes, source = self.activity.changes_after, node.inputs[position]
        is_needed = changes(source, node) or changes(node, node)
        if is_needed or not is_subtype(source.type, node.type):
            node.inputs[position] = self.w.copy(source)
            self.w.graph.order[-2:] = self.w.graph.order[:-3:-1]

    def view(self, node: CNode) -> None:
        source, leaf = self.activity.leaf(node.inputs[1]), self.activity.leaf(node)
        if leaf is not None and source in self.shadows:
            self.shadows[leaf] = self.same_view(node, self.shadows[source])

    def same_view(self, node: CNode, array: Node) -> Node:
        rest = node.inputs[2:]
        if node.callee is prim.restride:
            rest = [rest[0], ValueNode(True), *rest[2:]]
        return self.w.raw(_as_shadow(node.type), node.callee, array, *rest)

    def extend(self, node: CNode, kind: Abstract, *inputs: Any) -> CNode:
        """Write a copy of a node that gives more. The node itself is then cut out of that."""
        copy = self.w.raw(kind, *inputs)
        self.essential.add(copy)
        return copy

    def _with_extras(self, node: CNode, extras: Sequence[Abstract], *inputs: Any) -> list[Node]:
        w = self.w
        if not extras or node.type == NEVER:
            node.inputs = [as_node(item) for item in inputs]
            w.graph.order.append(node)
            return []
        copy = self.extend(node, Tuple((node.type, *extras)), *inputs)
        node.inputs = [ValueNode(prim.tuple_get), copy, ValueNode(0)]
        w.graph.order.append(node)
        return [w.part(copy, 1 + position) for position in range(len(extras))]

    def _types(self, leaves: Leaves) -> list[Abstract]:
        return [self.shadow_type(leaf.group, leaf.type) for leaf in leaves.values()]

    def _give_too(self, graph: FuncGraph, extras: Callable[[Leaves], list[Any]]) -> None:
        if graph.output.type != NEVER and (more := extras(self.activity[graph.output])):
            with self.w.writing(graph):
                graph.output = self.w.tuple_of([graph.output, *more])

    def branch(self, node: CNode, tells_side: bool = False) -> Node | None:
        """With `tells_side`, returns whether the first region ran to its end."""
        result = self.shadowed(self.activity[node])
        types = self._types(result) + [Scalar(np.dtype(bool), True)] * tells_side
        for position, region in enumerate(node.regions):
            self.sweep(region)
            side = [position == 0] * tells_side
            self._give_too(region, lambda own: self.passed(own, result) + side)  # noqa: B023
        extras = self._with_extras(node, types, *node.inputs)
        self.shadows.update(zip(result.values(), extras))
        return extras[-1] if tells_side and extras else None

    def loop(
        self, node: CNode, counts: Callable[[], bool] = lambda: False
    ) -> tuple[CNode, Node | None]:
        """Returns the loop; and, if `counts()` once the body is swept, its number of iterations."""
        w, activity = self.w, self.activity
        body, carried, initial = loop_parts(node)
        groups = [self.shadowed(activity[parameter]) for parameter in carried]
        for leaves in groups:
            for leaf, kind in zip(leaves.values(), self._types(leaves), strict=True):
                self.shadows[leaf] = body.add_parameter("shadow", kind)
        first = [m for x, leaves in zip(initial, groups) for m in self.passed(activity[x], leaves)]
        self.sweep(body)
        output, has_counter = body.output, counts()
        if has_counter:
            counter = body.add_parameter("iterations", Scalar(np.dtype(np.int64), True))
            first.append(ValueNode(0))
        if not first:
            w.graph.order.append(node)
            return node, None
        if output.type != NEVER:
            with w.writing(body):
                more = [
                    shadow
                    for position, leaves in enumerate(groups, 1)
                    for shadow in self.passed(
                        under(activity[output], family(output.type), position), leaves
                    )
                ]
                more += [w.emit(prim.add, counter, 1)] if has_counter else []
                body.output = w.tuple_of(w.parts(output) + more)
        everything = body.parameters[node.callee is prim.for_range :]
        kind = NEVER if node.type == NEVER else Tuple(tuple(p.type for p in everything))
        copy = self.extend(node, kind, *node.inputs, *first)
        if kind == NEVER:
            raise Diverged
        results = w.parts(copy)
        node.inputs = [ValueNode(prim.make_tuple), *results[: len(carried)]]
        w.graph.order.append(node)
        extras = iter(results[len(carried) :])
        for position, leaves in enumerate(groups):
            for path in leaves:
                self.shadows[activity[node][family(node.type), position, *path]] = next(extras)
        return copy, next(extras, None)

    def call(self, node: CNode) -> None:
        activity, callee = self.activity, node.callee
        operands, parameters = node.operands, callee.parameters[: len(node.operands)]
        groups = [self.shadowed(activity[parameter]) for parameter in parameters]
        result = self.shadowed(activity.result(callee))
        if callee not in self._swept:
            self._swept.add(callee)
            for leaves in groups:
                for leaf, kind in zip(leaves.values(), self._types(leaves), strict=True):
                    self.shadows[leaf] = callee.add_parameter("shadow", kind)
            self.sweep(callee)
            self._give_too(callee, lambda own: self.passed(own, result))
        more = [m for x, leaves in zip(operands, groups) for m in self.passed(activity[x], leaves)]
        extras = dict(
            zip(result, self._with_extras(node, self._types(result), *node.inputs, *more))
        )
        for path, leaf in self.shadowed(activity[node]).items():
            self.shadows[leaf] = extras.get(path) or self.absent(leaf.type)

    def _create(self, node: CNode, container: Leaf) -> None:
        shadow = self.shadows[container] = self.new_shadow(container.group, container.type)
        if container.type.kind == Kind.INSTANCE:
            unset = map(self.absent, self.inside(container.group, container.type).values())
            self.w.emit(prim.append, shadow, self.w.tuple_of(list(unset)))

    def _store(self, node: CNode, container: Leaf) -> None:
        w, shadow, name = self.w, self.shadows[container], compartment(node)
        value, inside = self.activity[node.inputs[-1]], self.inside(container.group, container.type)
        is_field = node.callee is prim.field_set
        items: list[Any] = w.parts(w.emit(prim.list_get, shadow, 0)) if is_field else [*inside]
        for position, (path, kind) in enumerate(inside.items()):
            if path[0] == name:
                leaf = value.get(path[1:])
                if leaf is None or (leaf.group not in self.activity.active and not leaf.has_memory):
                    items[position] = self.absent(kind)
                else:
                    items[position] = (
                        self.shadows[leaf] if leaf.has_memory else self.into_container(leaf)
                    )
        if is_field:
            w.emit(prim.list_set, shadow, 0, w.tuple_of(items))
        else:
            w.emit(node.callee, shadow, *node.inputs[2:-1], w.tuple_of(items))

    def _read(self, node: CNode, container: Leaf) -> None:
        w, shadow, leaves = self.w, self.shadows[container], self.activity[node]
        if node.callee is prim.field_get:
            held = w.emit(prim.list_get, shadow, 0)
        else:
            held = w.emit(node.callee, shadow, *node.inputs[2:])
        if node.callee is prim.dict_entry:
            held, leaves = w.part(held, 1), under(leaves, family(node.type), 1)
        for position, path in enumerate(self.inside(container.group, container.type)):
            leaf = leaves.get(path[1:]) if path[0] == compartment(node) else None
            if leaf is not None and leaf.has_memory:
                self.shadows[leaf] = w.part(held, position)
            elif leaf is not None and leaf.group in self.activity.active:
                self.out_of_container(leaf, w.part(held, position))

    def _repeat(self, node: CNode, container: Leaf) -> None:
        self.essential.add(self.w.raw(NONE, node.callee, self.shadows[container], *node.inputs[2:]))

    def _freeze(self, node: CNode, container: Leaf) -> None:
        for leaf in self.activity[node].values():
            self.shadows[leaf] = self.shadows[container]


def _as_shadow(kind: Any) -> Array:
    return replace(kind, dtype=native(kind.dtype), writeable=True)


def _container_rule(primitive: Primitive) -> Callable[[Shadowing, CNode, Leaf], None] | None:
    if primitive.stores_item or primitive.gives_item:
        return Shadowing._store if primitive.stores_item else Shadowing._read
    return _CONTAINER_RULES.get(primitive)


_CONTAINER_RULES: dict[Any, Callable[[Shadowing, CNode, Leaf], None]] = {
    prim.new_container: Shadowing._create,
    prim.freeze: Shadowing._freeze,
    **dict.fromkeys(_SAME_ON_SHADOW, Shadowing._repeat),
}
