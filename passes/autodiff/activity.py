"""Which leaves of a function need a derivative, and which memory changes under them.

A leaf is active if it depends on an input and an output depends on it. Memory is grouped by
unification, so all the arrays of a group are active or not together.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi.python_calls import called, site_of
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, loop_parts
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import NEVER, Array, Container, Object, Tuple
from anfjit.ir.types.lattice import family
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.leaves import (
    ITEM,
    KEY,
    Group,
    Leaf,
    Leaves,
    Mark,
    content_types,
    is_certain,
    is_inexact,
    leaf_types,
    under,
)
from anfjit.passes.specialize.sharing import only_reads

RECORD_OPERATIONS = (prim.make_tuple, prim.make_record, prim.tuple_get, prim.narrow)
SMALL = 64  # elements, up to which touching a whole array counts as constant time


def is_opaque(callee: Any) -> bool:
    return isinstance(callee, FuncGraph) and callee.derivative is not None


def compartment(node: CNode) -> Hashable:
    """The one that a store or a read works on."""
    is_field = node.callee in (prim.field_get, prim.field_set)
    return known_value(node.inputs[2].type) if is_field else ITEM


class Activity:
    def __init__(self, top: FuncGraph) -> None:
        self.top = top
        self.outside: list[Node] = [*top.parameters]  # and the constants that have memory
        self.nodes: list[CNode] = []  # in the order in which they start
        self.position: dict[CNode, int] = {}
        self.functions: list[FuncGraph] = []
        self._leaves: dict[object, Leaves] = {}
        self._results: dict[FuncGraph, Leaves] = {}
        self._edges: list[tuple[Group, Group]] = []
        self._inputs: list[Group] = []
        self._outputs: list[Group] = []
        self._around: list[CNode | None] = []  # the loops around this node; None for a call
        self._loops_around: dict[Node, list[CNode | None]] = {}
        self._end: dict[CNode, int] = {}
        self._python = Group()
        self.linked: dict[Hashable, tuple[CNode, Group]] = {}  # what holds its own kind, by family
        self.obstacles: list[tuple[CNode, list[Group], list[Group]]] = []  # what it takes and gives
        for parameter in top.parameters:
            self._come_in(parameter, parameter)
        self._visit(top)
        self._show_to_python()
        self.varied = self._reach(self._inputs, self._edges)
        self.active = self.varied & self._reach(self._outputs, [(b, a) for a, b in self._edges])
        self.outside_groups = {
            group: kind for node in self.outside for group, kind in self.groups_in(node)
        }
        self._outside_writers: defaultdict[object, list[CNode]] = defaultdict(list)
        for group, kind in self.outside_groups.items():
            self._outside_writers[_outside_kind(kind)] += group.writers
        self._expose_to_python()

    def _show_to_python(self) -> None:
        """A call may read what was stored in the caller's memory, under another name."""
        inputs = {group.root for group in self._inputs}
        for node in self.outside:
            for group, _ in self.groups_in(node):
                if group.root not in inputs and group.root.writers:
                    self._edges.append((group, self._python))

    def _expose_to_python(self) -> None:
        """A call may write to an array that an earlier one gave, or to the caller's."""
        calls = [node for node in self.nodes if site_of(node)]
        for call in calls:
            if (site := site_of(call)) and _only_reads(call):
                site.only_reads = True
            else:
                self._outside_writers[Array].append(call)
        for node in self.nodes if calls else ():
            for group, kind in self.groups_in(node) if node.callee is prim.unbox else ():
                if isinstance(kind, Array):
                    group.writers.extend(calls)
                    group.marks.add(Mark.PASSED)

    def __getitem__(self, node: Node) -> Leaves:
        if not isinstance(node, ValueNode):
            return self._leaves.get(node, {})
        if id(node.value) not in self._leaves and leaf_types(node.type):
            self.outside.append(node)
            self._come_in(node, id(node.value))
        return self._leaves.get(id(node.value), {})

    def leaf(self, node: Node) -> Leaf | None:
        """The leaf of a plain number, array or container."""
        return self[node].get((family(node.type),))

    def result(self, function: FuncGraph) -> Leaves:
        return self._results[function]

    def is_active(self, node: Node) -> bool:
        return any(leaf.group in self.active for leaf in self[node].values())

    def holds_active(self, group: Group) -> bool:
        return not self.active.isdisjoint(group.with_contents())

    def needs_shadow(self, group: Group) -> bool:
        """Whether cotangents must be added up in memory that goes wherever the array goes."""
        marks = group.marks
        in_place = not marks.isdisjoint(
            (Mark.STORED, Mark.OPTIONAL, Mark.DEAD, Mark.PASSED, Mark.RESTRIDED)
        )
        return in_place or bool(group.writers) or {Mark.JOINED, Mark.INDEXED} <= marks

    def outside_writers(self, kind: Any) -> list[CNode]:
        """Arrays from outside may overlap, so a write to one counts for all, of any dtype."""
        return self._outside_writers[_outside_kind(kind)]

    def changes_after(self, array: Node, node: CNode) -> bool:
        """Whether the elements of an array may be overwritten once `node` has run."""
        if (leaf := self.leaf(array)) is None or not isinstance(leaf.type, Array):
            return False
        group = leaf.group
        writers = self.outside_writers(leaf.type) if group in self.outside_groups else group.writers
        local = len(group.origins) == 1 and group.marks.isdisjoint(
            (Mark.JOINED, Mark.STORED, Mark.PASSED)
        )
        born = self._loops_around.get(group.origins[0], []) if local else []
        if writers and None in self._loops_around[node][len(born) :]:
            return True
        for writer in writers:
            repeats = self._loops_around[writer][len(born) :] or [writer]
            if repeats[0] is None or self._end[repeats[0]] > self.position[node]:
                return True
        return False

    def is_written_from(self, group: Group, kind: Any, node: CNode) -> bool:
        """Whether memory may change once a node that runs only once has begun."""
        writers = self.outside_writers(kind) if group in self.outside_groups else group.writers
        start = self.position[node]
        return any(self.position[x] >= start or None in self._loops_around[x] for x in writers)

    def is_repeated(self, node: CNode) -> bool:
        return bool(self._loops_around[node])

    def nodes_in(self, node: CNode) -> list[CNode]:
        return self.nodes[self.position[node] : self._end[node] + 1]

    def groups_in(self, node: Node) -> list[tuple[Group, Any]]:
        """The groups of a value's leaves, and of all that its containers hold."""
        found = {leaf.group: leaf.type for leaf in self[node].values()}
        pending = list(found.items())
        for group, kind in pending:
            for path, inner in content_types(kind).items() if isinstance(kind, Container) else ():
                if (content := group.content(path)) not in found:
                    found[content] = inner
                    pending.append((content, inner))
        return pending

    @staticmethod
    def _reach(start: list[Group], edges: Iterable[tuple[Group, Group]]) -> set[Group]:
        onward = defaultdict(list)
        for source, target in edges:
            onward[source.root].append(target.root)
        found = {group.root for group in start}
        pending = list(found)
        for group in pending:
            fresh = set(onward[group]) - found
            found |= fresh
            pending += fresh
        return found

    def _new(self, node: Node, key: object = None) -> Leaves:
        leaves = {path: Leaf(node, path, kind) for path, kind in leaf_types(node.type).items()}
        self._leaves[node if key is None else key] = leaves
        return leaves

    def _come_in(self, node: Node, key: object = None) -> None:
        for leaf in self._new(node, key).values():
            leaf.group.origins.append(node)

    def _flow(self, source: Leaves, target: Leaves, mark: Mark = Mark.JOINED) -> None:
        for path, leaf in target.items():
            if path in source:
                self._link(source[path].group, leaf.group, leaf.has_memory)
            leaf.group.marks.add(mark)
            if not is_certain(leaf.node.type, leaf.path):
                leaf.group.marks.add(Mark.OPTIONAL)
            elif path not in source:
                leaf.group.marks.add(Mark.DEAD)

    def _link(self, source: Group, target: Group, has_memory: bool) -> None:
        target.merge(source) if has_memory else self._edges.append((source, target))

    def _depend(self, sources: Iterable[Node], target: Node) -> None:
        for leaf in self[target].values():
            for source in sources if is_inexact(leaf.type) else ():
                self._edges += [(own.group, leaf.group) for own in self[source].values()]

    def _visit(self, graph: FuncGraph) -> Leaves:
        for node in graph.order:
            self.position[node] = len(self.nodes)
            self.nodes.append(node)
            self._loops_around[node] = list(self._around)
            for operand in node.operands:
                self[operand]
            callee = node.callee
            if isinstance(callee, FuncGraph) and not is_opaque(callee):
                self._call(node)
            else:
                _rule_for(node.traits)(self, node)
            self._end[node] = len(self.nodes) - 1
        return self[graph.output]

    def _compute(self, node: CNode) -> None:
        self._come_in(node)
        callee, operands = node.callee, node.operands
        if isinstance(callee, Elementwise) and callee.derivative is not None:
            is_complex_sign = callee is prim.sign and node.type.dtype.kind == "c"  # type: ignore[attr-defined]
            pairs = zip(operands, callee.derivative)
            operands = [x for x, partial in pairs if partial is not None or is_complex_sign]
        elif callee in (prim.hold, prim.tangent):
            operands = []
        elif callee is prim.with_derivative:
            operands = operands[1:]
        if node.traits.writes:
            for leaf in self[node.inputs[1]].values():
                leaf.group.writers.append(node)
        if callee in (prim.store, prim.assign):
            self._depend(operands[1:2], operands[0])
        if callee in (prim.load, prim.gather):
            self._note_indexing(operands[0])
        if callee in (prim.seed, prim.tangent):
            self._outputs += [leaf.group for leaf in self[node.inputs[1]].values()]
        self._depend(operands, node)

    def _note_indexing(self, array: Node) -> None:
        leaf = self.leaf(array)
        if leaf is not None and self._around and (leaf.type.size or math.inf) > SMALL:
            leaf.group.marks.add(Mark.INDEXED)

    def _track(self, node: CNode) -> None:
        self._come_in(node)
        self._inputs += [leaf.group for leaf in self[node].values()]

    def _view(self, node: CNode) -> None:
        self._new(node)
        source, view = self.leaf(node.inputs[1]), self.leaf(node)
        if source is None or view is None:
            return
        source.group.merge(view.group)
        if node.callee is prim.view and view.type.size != (source.type.size or -1):
            self._note_indexing(node.inputs[1])
        if node.callee is prim.restride:
            view.group.marks.add(Mark.RESTRIDED)
            if _memory_kind(source.type) != _memory_kind(view.type):
                self._outputs.append(view.group)  # what integers then do with it cannot be followed
                self.obstacles.append((node, [view.group], [view.group]))

    def _record(self, node: CNode) -> None:
        callee, operands = node.callee, node.operands
        if callee is prim.narrow:
            leaves = self[operands[0]]
        elif callee is prim.tuple_get:
            leaves = under(
                self[operands[0]], family(operands[0].type), known_value(operands[1].type)
            )
        else:
            items = operands[callee.first_item :]
            leaves = {
                (family(node.type), position, *path): leaf
                for position, item in enumerate(items)
                for path, leaf in self[item].items()
            }
        self._leaves[node] = {p: leaf for p, leaf in leaves.items() if p in leaf_types(node.type)}

    def _branch(self, node: CNode) -> None:
        result = self._new(node)
        for region in node.regions:
            for error in region.parameters:
                self._new(error)
            leaves = self._visit(region)
            if region.output.type != NEVER:
                self._flow(leaves, result)

    def _loop(self, node: CNode) -> None:
        body, carried, initial = loop_parts(node)
        for parameter, value in zip(carried, initial, strict=True):
            self._flow(self[value], self._new(parameter))
        self._around.append(node)
        output = self._visit(body)
        self._around.pop()
        result = self._new(node)
        for position, parameter in enumerate(carried):
            self._flow(under(output, family(body.output.type), position + 1), self[parameter])
            self._flow(self[parameter], under(result, family(node.type), position))

    def _call(self, node: CNode) -> None:
        callee = node.callee
        if callee not in self._results:
            self.functions.append(callee)
            for parameter in callee.parameters:
                self._new(parameter)
            self._results[callee] = self._new(callee.output, callee)
            around, self._around = self._around, [None]
            self._flow(self._visit(callee), self._results[callee], Mark.PASSED)
            self._around = around
        for operand, parameter in zip(node.operands, callee.parameters, strict=True):
            self._flow(self[operand], self[parameter], Mark.PASSED)
        self._flow(self._results[callee], self._new(node), Mark.PASSED)

    def _container_store(self, node: CNode) -> None:
        if (container := self.leaf(node.inputs[1])) is None:
            return
        container.group.writers.append(node)
        stored = {compartment(node): node.inputs[-1]}
        if node.callee is prim.dict_set:
            stored = dict(zip((KEY, ITEM), node.inputs[2:]))
        for name, value in stored.items():
            for path, leaf in self[value].items():
                content = container.group.content((name, *path))
                self._link(leaf.group, content, leaf.has_memory)
                if name == KEY:
                    self.obstacles.append((node, [leaf.group], [content]))

    def _container_read(self, node: CNode) -> None:
        result = self._new(node)
        if (container := self.leaf(node.inputs[1])) is None:
            return
        if node.callee is prim.list_pop:
            container.group.writers.append(node)
        for path, leaf in result.items():
            is_entry = node.callee is prim.dict_entry
            place = ((KEY, ITEM)[path[1]], *path[2:]) if is_entry else (compartment(node), *path)  # type: ignore[call-overload]
            self._link(container.group.content(place), leaf.group, leaf.has_memory)

    def _freeze(self, node: CNode) -> None:
        for leaf, source in zip(self._new(node).values(), self[node.inputs[1]].values()):
            source.group.merge(leaf.group)

    def _link_up(self, node: CNode) -> None:
        for leaf in (*self._new(node).values(), *self[node.inputs[1]].values()):
            self.linked.setdefault(family(leaf.type), (node, leaf.group))[1].merge(leaf.group)

    def _custom_rule(self, node: CNode) -> None:
        self._come_in(node)
        self._depend(node.inputs[3:], node)

    def _foreign(self, node: CNode) -> None:
        """It may compute anything from anything, and write to whatever it is given."""
        self._come_in(node)
        given = [pair for operand in node.operands for pair in self.groups_in(operand)]
        sources, targets = [group for group, _ in given], [g for g, _ in self.groups_in(node)]
        in_python = node.callee is prim.py_call
        if node.callee.writes or (in_python and not _only_reads(node)):
            changed = [group for group, kind in given if not isinstance(kind, Object)]
            memory = [group for group, kind in given if isinstance(kind, Array | Container)]
            for group in memory:
                group.writers.append(node)
            targets += memory + [g for g in changed if Mark.STORED in g.marks]
            if in_python:  # it may keep what it sees for a later call
                sources.append(self._python)
                targets.append(self._python)
        hub = Group()
        self._edges += [(group, hub) for group in sources] + [(hub, group) for group in targets]
        self.obstacles.append((node, sources, targets))


def _only_reads(call: CNode) -> bool:
    """Whether it leaves its arrays alone. That is checked when it runs."""
    function, given = called(call)
    keywords = known_value(call.operands[1].type)
    if any(name.startswith(("out", "overwrite")) for name in keywords):
        return False
    if isinstance(function, np.ufunc) and len(given) - 1 - len(keywords) > function.nin:
        return False
    return only_reads(function, [operand.type for operand in given])


def _outside_kind(kind: Any) -> object:
    return Array if isinstance(kind, Array) else _memory_kind(kind)


def _memory_kind(kind: Any) -> object:
    if isinstance(kind, Array):
        return np.finfo(kind.dtype).dtype if is_inexact(kind) else kind.dtype
    return family(kind) if isinstance(kind, Container | Tuple) else None


def _rule_for(primitive: Primitive) -> Callable[[Activity, CNode], None]:
    if primitive.is_view or primitive.is_loop:
        return Activity._view if primitive.is_view else Activity._loop
    if primitive.stores_item or primitive.gives_item:
        return Activity._container_store if primitive.stores_item else Activity._container_read
    return _RULES.get(primitive, Activity._foreign if primitive.draws else Activity._compute)


_RULES: dict[Any, Callable[[Activity, CNode], None]] = {
    **dict.fromkeys(RECORD_OPERATIONS, Activity._record),
    **dict.fromkeys((prim.branch, prim.try_except), Activity._branch),
    **dict.fromkeys((prim.py_call, prim.unbox, prim.c_call, prim.lapack), Activity._foreign),
    prim.freeze: Activity._freeze,
    **dict.fromkeys((prim.link, prim.follow), Activity._link_up),
    prim.track: Activity._track,
    prim.custom_rule: Activity._custom_rule,
}
