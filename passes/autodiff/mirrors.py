"""What both modes share: values that run beside the function's own, through all its control flow.

Such a mirror is a tangent in forward mode. In reverse mode it is shadow memory, in which cotangents
are added up. A view of an array has the same view of its mirror, and a container has a mirror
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
from anfjit.ir.types.abstract import DEAD, NEVER, NONE, Abstract, Array, Container, Scalar, Tuple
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

_SAME_ON_MIRROR = (prim.clear, prim.dict_remove, prim.dict_compact, prim.list_rotate)
_COPIES = {prim.track: 2, prim.hold: 1, prim.with_derivative: 1}  # of which input


class Mirroring:
    """Rewrites a function in place. A subclass says what is mirrored, and how values compute."""

    def __init__(self, activity: Activity, essential: set[Node]) -> None:
        self.activity = activity
        self.w = Writer()
        self.mirrors: dict[Leaf, Node] = {}
        self.replaced: dict[Node, Node] = {}
        self.essential = essential  # the function's own nodes, which must stay if they may raise
        self._swept: set[FuncGraph] = set()

    def mirrors_array(self, group: Group) -> bool:
        """Of an active group."""
        raise NotImplementedError

    def mirrors_number(self, group: Group) -> bool:
        raise NotImplementedError

    def number_mirror_type(self, kind: Scalar) -> Scalar:
        raise NotImplementedError

    def into_container(self, leaf: Leaf) -> Node:
        """The mirror of an active number, as a container's mirror holds it."""
        raise NotImplementedError

    def out_of_container(self, leaf: Leaf, held: Node) -> None:
        raise NotImplementedError

    def compute(self, node: CNode) -> None:
        """Follow a node that has no regions, and does not work on a container."""
        raise NotImplementedError

    def is_mirrored(self, group: Group, kind: Abstract) -> bool:
        if isinstance(kind, Container):
            return self.activity.holds_active(group)
        if group not in self.activity.active:
            return False
        return self.mirrors_array(group) if isinstance(kind, Array) else self.mirrors_number(group)

    def mirrored(self, leaves: Leaves) -> Leaves:
        return {p: leaf for p, leaf in leaves.items() if self.is_mirrored(leaf.group, leaf.type)}

    def mirror_type(self, group: Group, kind: Any) -> Abstract:
        """A container's mirror holds tuples of mirrors. An instance's is a list of one."""
        if isinstance(kind, Array):
            return replace(kind, writeable=True)
        if not isinstance(kind, Container):
            return self.number_mirror_type(kind)
        inside = self.inside(group, kind).items()
        item = Tuple(tuple(self.mirror_type(group.content(path), own) for path, own in inside))
        if kind.kind == Kind.DICT:
            return Container(Kind.DICT, Tuple((compartments(kind)[KEY], item)))
        if kind.kind == Kind.DEQUE:
            return Container(Kind.DEQUE, item, label=kind.label)
        return Container(Kind.CELL if kind.kind == Kind.CELL else Kind.LIST, item)

    def inside(self, group: Group, kind: Container) -> dict[Path, Abstract]:
        contents = content_types(kind).items()
        return {path: own for path, own in contents if self.is_mirrored(group.content(path), own)}

    def absent(self, kind: Abstract) -> Node:
        if not isinstance(kind, Scalar):
            return ValueNode(DEAD)
        number = self.number_mirror_type(kind)
        return ValueNode(0 if number.python else number.dtype.type(0))

    def passed(self, source: Leaves, target: Leaves) -> list[Node]:
        """The mirrors that go with a value, where it flows into `target`."""
        return [
            self.mirrors.get(source[path]) or self.absent(leaf.type)
            if path in source
            else self.absent(leaf.type)
            for path, leaf in target.items()
        ]

    def blank(self, value: Node, group: Group) -> Node:
        """The mirror of an array or container that depends on no input."""
        w, kind = self.w, value.type
        if isinstance(kind, Array):
            has_gaps = Mark.RESTRIDED in group.marks and not kind.dense
            return w.call(zeros_with_strides_of, value) if has_gaps else w.filled(value, 0)
        assert isinstance(kind, Container)
        mirror = self.new_mirror(group, kind)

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
                w.emit(prim.dict_set, mirror, key, item(lambda _: held))
            else:
                w.emit(prim.append, mirror, item(lambda _: w.emit(prim.list_get, value, index)))

        if kind.kind == Kind.INSTANCE:
            w.emit(prim.append, mirror, item(lambda name: w.emit(prim.field_get, value, name)))
        else:
            if kind.kind == Kind.DICT:
                w.emit(prim.dict_compact, value)
            w.count(w.emit(prim.length, value), copy_item)
        return mirror

    def new_mirror(self, group: Group, kind: Container) -> Node:
        mirror_type = self.mirror_type(group, kind)
        return self.w.raw(mirror_type, prim.new_container, mirror_type)

    def give_blanks(self, node: Node) -> None:
        for path, leaf in self.mirrored(self.activity[node]).items():
            if leaf.has_memory:
                self.mirrors[leaf] = self.w.within(node, path, lambda x: self.blank(x, leaf.group))  # noqa: B023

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
                if container is not None and self.is_mirrored(container.group, container.type):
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
        if leaf is not None and source in self.mirrors:
            self.mirrors[leaf] = self.same_view(node, self.mirrors[source])

    def same_view(self, node: CNode, array: Node) -> Node:
        rest = node.inputs[2:]
        if node.callee is prim.restride:
            rest = [rest[0], ValueNode(True), *rest[2:]]
        return self.w.raw(replace(node.type, writeable=True), node.callee, array, *rest)  # type: ignore[type-var]

    def widen(self, node: CNode, kind: Abstract, *inputs: Any) -> CNode:
        """Write the twin of a node that gives more. The node itself is then cut out of that."""
        twin = self.w.raw(kind, *inputs)
        self.essential.add(twin)
        return twin

    def _with_extras(self, node: CNode, extras: Sequence[Abstract], *inputs: Any) -> list[Node]:
        w = self.w
        if not extras or node.type == NEVER:
            node.inputs = [as_node(item) for item in inputs]
            w.graph.order.append(node)
            return []
        twin = self.widen(node, Tuple((node.type, *extras)), *inputs)
        node.inputs = [ValueNode(prim.tuple_get), twin, ValueNode(0)]
        w.graph.order.append(node)
        return [w.part(twin, 1 + position) for position in range(len(extras))]

    def _types(self, leaves: Leaves) -> list[Abstract]:
        return [self.mirror_type(leaf.group, leaf.type) for leaf in leaves.values()]

    def _give_too(self, graph: FuncGraph, extras: Callable[[Leaves], list[Any]]) -> None:
        if graph.output.type != NEVER and (more := extras(self.activity[graph.output])):
            with self.w.writing(graph):
                graph.output = self.w.tuple_of([graph.output, *more])

    def branch(self, node: CNode, tells_side: bool = False) -> Node | None:
        """With `tells_side`, returns whether the first region ran to its end."""
        result = self.mirrored(self.activity[node])
        types = self._types(result) + [Scalar(np.dtype(bool), True)] * tells_side
        for position, region in enumerate(node.regions):
            self.sweep(region)
            side = [position == 0] * tells_side
            self._give_too(region, lambda own: self.passed(own, result) + side)  # noqa: B023
        extras = self._with_extras(node, types, *node.inputs)
        self.mirrors.update(zip(result.values(), extras))
        return extras[-1] if tells_side and extras else None

    def loop(
        self, node: CNode, counts: Callable[[], bool] = lambda: False
    ) -> tuple[CNode, Node | None]:
        """Returns the loop; and, if `counts()` once the body is swept, how many passes it made."""
        w, activity = self.w, self.activity
        body, carried, initial = loop_parts(node)
        groups = [self.mirrored(activity[parameter]) for parameter in carried]
        for leaves in groups:
            for leaf, kind in zip(leaves.values(), self._types(leaves), strict=True):
                self.mirrors[leaf] = body.add_parameter("mirror", kind)
        first = [m for x, leaves in zip(initial, groups) for m in self.passed(activity[x], leaves)]
        self.sweep(body)
        output, has_counter = body.output, counts()
        if has_counter:
            counter = body.add_parameter("passes", Scalar(np.dtype(np.int64), True))
            first.append(ValueNode(0))
        if not first:
            w.graph.order.append(node)
            return node, None
        if output.type != NEVER:
            with w.writing(body):
                more = [
                    mirror
                    for position, leaves in enumerate(groups, 1)
                    for mirror in self.passed(
                        under(activity[output], family(output.type), position), leaves
                    )
                ]
                more += [w.emit(prim.add, counter, 1)] if has_counter else []
                body.output = w.tuple_of(w.parts(output) + more)
        everything = body.parameters[node.callee is prim.for_range :]
        kind = NEVER if node.type == NEVER else Tuple(tuple(p.type for p in everything))
        twin = self.widen(node, kind, *node.inputs, *first)
        if kind == NEVER:
            raise Diverged
        results = w.parts(twin)
        node.inputs = [ValueNode(prim.make_tuple), *results[: len(carried)]]
        w.graph.order.append(node)
        extras = iter(results[len(carried) :])
        for position, leaves in enumerate(groups):
            for path in leaves:
                self.mirrors[activity[node][family(node.type), position, *path]] = next(extras)
        return twin, next(extras, None)

    def call(self, node: CNode) -> None:
        activity, callee = self.activity, node.callee
        operands, parameters = node.operands, callee.parameters[: len(node.operands)]
        groups = [self.mirrored(activity[parameter]) for parameter in parameters]
        result = self.mirrored(activity.result(callee))
        if callee not in self._swept:
            self._swept.add(callee)
            for leaves in groups:
                for leaf, kind in zip(leaves.values(), self._types(leaves), strict=True):
                    self.mirrors[leaf] = callee.add_parameter("mirror", kind)
            self.sweep(callee)
            self._give_too(callee, lambda own: self.passed(own, result))
        more = [m for x, leaves in zip(operands, groups) for m in self.passed(activity[x], leaves)]
        extras = dict(
            zip(result, self._with_extras(node, self._types(result), *node.inputs, *more))
        )
        for path, leaf in self.mirrored(activity[node]).items():
            self.mirrors[leaf] = extras.get(path) or self.absent(leaf.type)

    def _create(self, node: CNode, container: Leaf) -> None:
        mirror = self.mirrors[container] = self.new_mirror(container.group, container.type)
        if container.type.kind == Kind.INSTANCE:
            unset = map(self.absent, self.inside(container.group, container.type).values())
            self.w.emit(prim.append, mirror, self.w.tuple_of(list(unset)))

    def _store(self, node: CNode, container: Leaf) -> None:
        w, mirror, name = self.w, self.mirrors[container], compartment(node)
        value, inside = self.activity[node.inputs[-1]], self.inside(container.group, container.type)
        is_field = node.callee is prim.field_set
        items: list[Any] = w.parts(w.emit(prim.list_get, mirror, 0)) if is_field else [*inside]
        for position, (path, kind) in enumerate(inside.items()):
            if path[0] == name:
                leaf = value.get(path[1:])
                if leaf is None or (leaf.group not in self.activity.active and not leaf.has_memory):
                    items[position] = self.absent(kind)
                else:
                    items[position] = (
                        self.mirrors[leaf] if leaf.has_memory else self.into_container(leaf)
                    )
        if is_field:
            w.emit(prim.list_set, mirror, 0, w.tuple_of(items))
        else:
            w.emit(node.callee, mirror, *node.inputs[2:-1], w.tuple_of(items))

    def _read(self, node: CNode, container: Leaf) -> None:
        w, mirror, leaves = self.w, self.mirrors[container], self.activity[node]
        if node.callee is prim.field_get:
            held = w.emit(prim.list_get, mirror, 0)
        else:
            held = w.emit(node.callee, mirror, *node.inputs[2:])
        if node.callee is prim.dict_entry:
            held, leaves = w.part(held, 1), under(leaves, family(node.type), 1)
        for position, path in enumerate(self.inside(container.group, container.type)):
            leaf = leaves.get(path[1:]) if path[0] == compartment(node) else None
            if leaf is not None and leaf.has_memory:
                self.mirrors[leaf] = w.part(held, position)
            elif leaf is not None and leaf.group in self.activity.active:
                self.out_of_container(leaf, w.part(held, position))

    def _repeat(self, node: CNode, container: Leaf) -> None:
        self.essential.add(self.w.raw(NONE, node.callee, self.mirrors[container], *node.inputs[2:]))

    def _freeze(self, node: CNode, container: Leaf) -> None:
        for leaf in self.activity[node].values():
            self.mirrors[leaf] = self.mirrors[container]


def _container_rule(primitive: Primitive) -> Callable[[Mirroring, CNode, Leaf], None] | None:
    if primitive.stores_item or primitive.gives_item:
        return Mirroring._store if primitive.stores_item else Mirroring._read
    return _CONTAINER_RULES.get(primitive)


_CONTAINER_RULES: dict[Any, Callable[[Mirroring, CNode, Leaf], None]] = {
    prim.new_container: Mirroring._create,
    prim.freeze: Mirroring._freeze,
    **dict.fromkeys(_SAME_ON_MIRROR, Mirroring._repeat),
}
