"""The manager indexes who uses each node, and edits graphs so that the index stays right."""

from __future__ import annotations

import difflib
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from anfjit.ir.errors import VerifyError
from anfjit.ir.graph import (
    CNode,
    FuncGraph,
    Node,
    Parameter,
    ValueNode,
    all_graphs,
    as_node,
    dependencies,
)
from anfjit.ir.retyping import retype
from anfjit.ir.types.abstract import Abstract
from anfjit.ir.verifier import verify

_ABSENT: Any = object()


class Manager:
    """An index over a graph and all that it reaches. A graph is the user of its output.

    Each edit is checked, and undone if it raises `VerifyError`. `adopt` and `redirect` are for
    passes, and check nothing.
    """

    def __init__(self, top: FuncGraph) -> None:
        self.top = top
        self._users: defaultdict[Node, dict[CNode | FuncGraph, None]] = defaultdict(dict)
        self._depth = 0  # of transactions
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

    def find(self, callee: Any = None, where: Callable[[CNode], Any] | None = None) -> list[CNode]:
        """The nodes that apply a callee, which may be given by its name, and that pass a test."""
        found = [node for node in self.nodes if callee is None or _applies(node, callee)]
        return list(filter(where, found))

    def named(self, name: str) -> CNode:
        """The node that gives the tensor of that name in an ONNX model."""
        found = self.find(where=lambda node: node.name == name)
        if len(found) > 1:
            raise ValueError(f"{self.top.name} has {len(found)} tensors named {name!r}; use `find`")
        if not found:
            alike = difflib.get_close_matches(name, {x.name for x in self.nodes if x.name})
            hint = f"; the nearest are {alike}" if alike else ""
            raise ValueError(f"{self.top.name} has no tensor named {name!r}{hint}")
        return found[0]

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

    @contextmanager
    def transaction(self) -> Iterator[Manager]:
        """Edits that are checked together, at the end. Any exception undoes them all."""
        with self._editing():
            yield self

    @contextmanager
    def _editing(self, *brought: Node) -> Iterator[None]:
        """Nodes that were made for this edit are among `brought`, and go if it fails."""
        fresh = {
            node
            for node in _closure(*brought)
            if isinstance(node, CNode) and node not in self._users.get(node.inputs[0], ())
        }
        before = _State(self.top, fresh)
        self._index()
        self._depth += 1
        try:
            yield
            if self._depth == 1:
                self._settle(before)
        except BaseException:
            before.restore()
            raise
        finally:
            self._depth -= 1
            self._index()

    def _settle(self, before: _State) -> None:
        for graph in self.graphs:
            graph.explicit_effects = False
            for node in graph.order:
                node.placement, node.after = None, ()  # these were decided for another graph
            sort_nodes(graph)
        verify(self.top)
        retype(self.top, before.changed())

    def replace(self, old: Node, new: Any) -> None:
        """Put `new` wherever `old` is used. `new` may itself be built on `old`."""
        new = as_node(new)
        if new is old:
            return
        with self._editing(new):
            self._expect(old)
            needed = _closure(new)
            if isinstance(old, CNode):
                self._give_turn(old, needed)
            self.redirect(old, new, needed)
            if isinstance(old, CNode) and old not in needed:
                self._remove(old)

    def _give_turn(self, old: CNode, needed: frozenset[Node]) -> None:
        """The nodes that serve only to replace `old` run when it does, and see the same memory."""
        order, place = old.graph.order, old.graph.order.index(old) + 1
        moved: set[CNode] = set()
        for node in reversed(order[place:]):
            if node in needed and moved.issuperset(self.users(node)):
                moved.add(node)
                node.span = node.span or old.span
        order[place:] = sorted(order[place:], key=lambda node: node not in moved)

    def set_input(self, node: CNode, position: int, new: Any) -> None:
        """Change one input of one node. Input 0 is the callee."""
        new = as_node(new)
        with self._editing(new):
            self._expect(node)
            if not 0 <= position < len(node.inputs):
                raise VerifyError(f"{node!r} has no input {position}", node)
            node.inputs = list(node.inputs)
            node.inputs[position] = new

    def insert_before(self, node: CNode, *inputs: Any) -> CNode:
        """A new node that runs just before `node`. Nothing uses it yet."""
        with self._editing(*map(as_node, inputs)):
            self._expect(node)
            new = node.graph.new_cnode(*inputs, span=node.span)
            order = node.graph.order
            order.insert(order.index(node), order.pop())
        return new

    def insert_after(self, node: CNode | Parameter, callee: Any, *operands: Any) -> CNode:
        """Make the users of `node` use `callee(node, *operands)`."""
        new = node.graph.new_cnode(callee, node, *operands)
        self.replace(node, new)
        return new

    def cut_after(self, node: CNode) -> None:
        """Make the graph return `node` as soon as it has it. All the later nodes go."""
        with self._editing():
            self._expect(node)
            if node not in self.top.order:
                problem = f"cannot cut after {node!r}: it is no operation of {self.top.name} itself"
                raise VerifyError(problem, node)
            del self.top.order[self.top.order.index(node) + 1 :]
            self.top.output = node
            outputs = (node.name,) if node.name and not node.name.isdigit() else ()
            self.top.names = replace(self.top.names, outputs=outputs)

    def remove(self, node: CNode) -> None:
        """Delete a node that nothing uses."""
        with self._editing():
            self._expect(node)
            self._remove(node)

    def _remove(self, node: CNode) -> None:
        if users := self.users(node):
            raise VerifyError(f"cannot remove {node!r}: {users[0]!r} still uses it", node)
        node.graph.order.remove(node)

    def add_parameter(
        self, graph: FuncGraph, name: str, abstract: Abstract | None = None, argument: Any = _ABSENT
    ) -> Parameter:
        """A last parameter. The calls that the graph already has pass `argument` for it."""
        with self._editing(as_node(argument)):
            calls = self._calls(graph)
            if calls and argument is _ABSENT:
                raise VerifyError(f"{calls[0]!r} needs an `argument` for `{name}`", calls[0])
            for call in calls:
                call.inputs = [*call.inputs, as_node(argument)]
            parameter = graph.add_parameter(name, abstract)
            if graph.signature is not None:
                graph.signature = _with_parameter(graph.signature, parameter)
        return parameter

    def drop_parameter(self, parameter: Parameter) -> None:
        """Delete a parameter that nothing uses, and the arguments that calls pass for it."""
        graph = parameter.graph
        with self._editing():
            self._expect(parameter)
            if users := self.users(parameter):
                problem = f"cannot drop {parameter!r}: {users[0]!r} still uses it"
                raise VerifyError(problem, parameter)
            position = graph.parameters.index(parameter)
            for call in self._calls(graph):
                call.inputs = call.inputs[: position + 1] + call.inputs[position + 2 :]
            del graph.parameters[position]
            if graph.signature is not None:
                kept = list(graph.signature.parameters.values())
                graph.signature = inspect.Signature(kept[:position] + kept[position + 1 :])

    def _calls(self, graph: FuncGraph) -> list[CNode]:
        """Every use of a graph whose parameters change. Each must be a plain call."""
        uses = [node for node in self.nodes if graph in node.graphs]
        for node in uses:
            is_call = node.graphs == [graph] and node.callee is graph
            if not is_call or len(node.operands) != len(graph.parameters):
                problem = f"{node!r} uses {graph.name} otherwise than by passing each parameter"
                raise VerifyError(problem, node)
        return uses

    def _expect(self, node: Node) -> None:
        if isinstance(node, CNode | Parameter):
            is_there = node.graph in self.graphs and (
                node in node.graph.order or node in node.graph.parameters
            )
        else:
            is_there = isinstance(node, ValueNode) and bool(self.users(node))
        if not is_there:
            raise VerifyError(f"{node!r} is not a node of {self.top.name}", node)


def manage(graph: FuncGraph) -> Manager:
    return Manager(graph)


class _State:
    """All that an edit can change of a graph, without the nodes that are `left_out`."""

    def __init__(self, top: FuncGraph, left_out: set[CNode]) -> None:
        self.top = top
        self.graphs: dict[FuncGraph, dict[str, Any]] = {
            graph: {
                **vars(graph),
                "parameters": list(graph.parameters),
                "order": [node for node in graph.order if node not in left_out],
            }
            for graph in all_graphs(top)
        }
        self.nodes: dict[CNode, Any] = {
            node: (list(node.inputs), node.abstract, node.after, node.placement, node.span)
            for fields in self.graphs.values()
            for node in fields["order"]
        }

    def changed(self) -> set[CNode | FuncGraph]:
        """The nodes that have other inputs now, and the graphs that have another output."""
        found: set[CNode | FuncGraph] = set()
        for graph in all_graphs(self.top):
            if graph in self.graphs and self.graphs[graph]["output"] is not graph.output:
                found.add(graph)
            found.update(n for n in graph.order if self.nodes.get(n, [None])[0] != n.inputs)
        return found

    def restore(self) -> None:
        for graph, fields in self.graphs.items():
            vars(graph).update(fields)
        for node, state in self.nodes.items():
            node.inputs, node.abstract, node.after, node.placement, node.span = state


def _applies(node: CNode, wanted: Any) -> bool:
    callee = node.callee
    if isinstance(wanted, str):
        return wanted in (getattr(callee, "name", None), getattr(callee, "__name__", None))
    reference = callee.reference if isinstance(callee, FuncGraph) else None
    stands_for = reference.function if reference else getattr(callee, "ufunc", None)
    return callee is wanted or stands_for is wanted


def _with_parameter(signature: inspect.Signature, new: Parameter) -> inspect.Signature:
    old = list(signature.parameters.values())
    is_plain = all(p.kind < p.VAR_POSITIONAL and p.default is p.empty for p in old)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if is_plain else inspect.Parameter.KEYWORD_ONLY
    try:
        return inspect.Signature([*old, inspect.Parameter(new.name, kind)])
    except ValueError as error:
        raise VerifyError(f"cannot add {new!r}: {error}", new) from None


def _closure(*nodes: Node) -> frozenset[Node]:
    found, pending = set(nodes), list(nodes)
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
            raise VerifyError(f"{node!r} depends on itself", node)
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
