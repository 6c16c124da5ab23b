"""The manager indexes who uses each node, and edits graphs so that the index stays right."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from anfjit.ir.abstract import Abstract
from anfjit.ir.errors import VerifyError
from anfjit.ir.graph import CNode, FuncGraph, Node, all_graphs, as_node, dependencies
from anfjit.ir.primitive import Primitive
from anfjit.ir.verifier import verify


class Manager:
    """An index over a graph and all that it reaches. A graph is the user of its output."""

    def __init__(self, top: FuncGraph) -> None:
        self.top = top
        self._users: defaultdict[Node, dict[CNode | FuncGraph, None]] = defaultdict(dict)
        self._index()

    def _index(self) -> None:
        self._users.clear()
        for graph in all_graphs(self.top):
            self.adopt(graph.order)
            self._users[graph.output][graph] = None

    @property
    def graphs(self) -> list[FuncGraph]:
        return all_graphs(self.top)

    @property
    def nodes(self) -> list[CNode]:
        return [node for graph in self.graphs for node in graph.order]

    def users(self, node: Node) -> list[CNode | FuncGraph]:
        return list(self._users.get(node, ()))

    def adopt(self, nodes: Iterable[CNode]) -> None:
        """Index nodes that were made after the manager."""
        for node in nodes:
            for item in node.inputs:
                self._users[item][node] = None

    def redirect(self, old: Node, new: Node, spare: frozenset[Node] = frozenset()) -> None:
        """Make the users of `old`, but for those in `spare`, use `new`. Nothing moves."""
        for user in self.users(old):
            if isinstance(user, FuncGraph):
                user.output = new
            elif user in spare:
                continue
            else:
                user.inputs = [new if item is old else item for item in user.inputs]
            del self._users[old][user]
            self._users[new][user] = None

    def replace(self, old: Node, new: Any) -> None:
        """Put `new` wherever `old` is used. `new` may itself be built on `old`.

        In a typed graph, the new nodes and all that depends on them get their types.
        """
        new = as_node(new)
        if new is old:
            return
        self._index()
        needed = _closure(new)
        self.redirect(old, new, needed)
        if isinstance(old, CNode):
            if isinstance(new, CNode) and new.graph is old.graph:
                # It takes the old node's turn, which matters if either has an effect.
                order = old.graph.order
                if order.index(new) > order.index(old):
                    order.remove(new)
                    order.insert(order.index(old) + 1, new)
            if old not in needed:
                self.remove(old)
        for graph in self.graphs:
            graph.explicit_effects = False
            sort_nodes(graph)
            for node in graph.order:
                node.placement = None  # fusion decided on another graph
        if old.abstract is not None:
            self._infer_types(old, new)

    def _infer_types(self, old: Node, new: Node) -> None:
        untyped = [node for node in self.nodes if node.abstract is None]
        for node in untyped:
            node.abstract = _infer(node)
            if node.abstract is None:
                raise VerifyError(f"cannot infer the type of {node!r}; pass it as `abstract=`")
        changed = [new] if new.abstract != old.abstract else []
        while changed:
            for user in self.users(changed.pop()):
                if isinstance(user, CNode) and (found := _infer(user)) not in (None, user.abstract):
                    user.abstract = found
                    changed.append(user)
        if new.abstract != old.abstract:
            verify(self.top, typed=True)  # a loop or a callee keeps the types that it was made for

    def remove(self, node: CNode) -> None:
        """Delete a node that nothing uses."""
        if users := self.users(node):
            raise VerifyError(f"cannot remove {node!r}: {users[0]!r} still uses it")
        node.graph.order.remove(node)
        for item in node.inputs:
            self._users[item].pop(node, None)
        for other in node.graph.order:
            if node in other.after:
                kept = (earlier for earlier in other.after if earlier is not node)
                other.after = tuple(dict.fromkeys((*kept, *node.after)))


def manage(graph: FuncGraph) -> Manager:
    return Manager(graph)


def _infer(node: CNode) -> Abstract | None:
    callee = node.callee
    if isinstance(callee, FuncGraph):
        return callee.output.abstract
    if isinstance(callee, Primitive) and callee.infer is not None:
        return callee.infer(*(operand.type for operand in node.operands))
    return None


def _closure(node: Node) -> frozenset[Node]:
    found, pending = {node}, [node]
    while pending:
        current = pending.pop()
        if isinstance(current, CNode):
            fresh = set(dependencies(current)) - found
            found |= fresh
            pending.extend(fresh)
    return frozenset(found)


def sort_nodes(graph: FuncGraph, roots: Iterable[CNode] = ()) -> None:
    """Reorder `graph`: `roots` first, then the rest, each preceded by what it still needs."""
    position = {node: index for index, node in enumerate(graph.order)}
    placed: dict[CNode, None] = {}
    open_nodes: set[CNode] = set()
    pending = [(node, False) for node in reversed([*roots, *graph.order])]
    while pending:
        node, ready = pending.pop()
        if ready:
            open_nodes.remove(node)
            placed[node] = None
        elif node in open_nodes:
            raise VerifyError(f"{node!r} depends on itself")
        elif node not in placed:
            open_nodes.add(node)
            pending.append((node, True))
            earlier = {
                item
                for item in (*dependencies(node), *node.after)
                if isinstance(item, CNode) and item in position
            }
            pending.extend((n, False) for n in sorted(earlier, key=lambda n: -position[n]))
    graph.order = list(placed)
