"""Where cotangents are added up while the backward pass is written.

Those of numbers, and of arrays that never change, are values, and so fuse. An array that gets
contributions from a nested region, or element by element, gets a buffer. Any other has a shadow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.lattice import is_subtype
from anfjit.passes.analysis.leaves import Leaf, Mark
from anfjit.passes.autodiff.shadows import Shadowing
from anfjit.passes.library.autodiff import transposes
from anfjit.passes.specialize.writer import derivative_type


@dataclass(eq=False)
class Scope:
    """A region or function, with what its adjoint region is to do, in forward order."""

    forward: FuncGraph
    backward: FuncGraph
    steps: list[tuple[Span | None, Callable[[], None]]] = field(default_factory=list)
    sums: dict[Leaf, Node] = field(default_factory=dict)


class Cotangents:
    def __init__(self, sweep: Shadowing) -> None:
        self.sweep, self.w, self.activity = sweep, sweep.w, sweep.activity
        top = sweep.activity.top
        self.scopes = {top: Scope(top, top)}
        self.scope = self.scopes[top]
        self.buffers: dict[Leaf, Node] = {}
        self.sinks: dict[Leaf, Node] = {}  # the arrays in which gradients are wanted

    def scope_of(self, graph: FuncGraph) -> Scope:
        if graph not in self.scopes:
            backward = FuncGraph(f"{graph.name}_backward", is_region=graph.is_region)
            backward.span = graph.span
            self.scopes[graph] = Scope(graph, backward)
        return self.scopes[graph]

    @contextmanager
    def entering(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            with self.w.writing(scope.backward):
                yield
        finally:
            self.scope = outer

    def wants(self, leaf: Leaf | None) -> bool:
        if leaf is None or leaf.group not in self.activity.active:
            return False
        return leaf in self.sweep.shadows or leaf.node not in self.activity.outside

    def is_value(self, leaf: Leaf) -> bool:
        """Whether the leaf has a cotangent that is handed on, rather than a shadow."""
        return leaf.group in self.activity.active and not self.sweep.is_shadowed(
            leaf.group, leaf.type
        )

    def add(self, leaf: Leaf | None, cotangent: Node) -> None:
        """The cotangent has the leaf's shape and dtype."""
        if leaf is None or not self.wants(leaf):
            return
        is_local = getattr(leaf.node, "graph", None) is self.scope.forward
        if not isinstance(leaf.type, Array) or (is_local and self.is_value(leaf)):
            before = self.scope.sums.get(leaf)
            self.scope.sums[leaf] = cotangent if before is None else self.w.add([before, cotangent])
        else:
            self.add_in_place(leaf, cotangent)

    def add_in_place(self, leaf: Leaf, cotangent: Node) -> None:
        w, memory = self.w, self.memory(leaf)
        if Mark.RESTRIDED in leaf.group.marks and not leaf.type.dense and leaf.type.ndim:
            w.call(transposes.add_one_by_one, memory, cotangent)
        else:
            w.emit(prim.assign, memory, w.emit(prim.add, memory, cotangent))

    def memory(self, leaf: Leaf) -> Node:
        """The shadow or buffer of an array. That of a view is a view of its source's."""
        if leaf in self.sweep.shadows:
            return self.sweep.shadows[leaf]
        if leaf not in self.buffers:
            w, node = self.w, leaf.node
            home = self.scopes[getattr(node, "graph", self.activity.top)]
            with w.writing(home.backward):
                sink = self.sinks.get(leaf)
                if isinstance(node, CNode) and node.traits.is_view:
                    source = self.activity.leaf(node.inputs[1])
                    assert source is not None
                    self.buffers[leaf] = self.sweep.same_view(node, self.memory(source))
                elif sink is not None and is_subtype(sink.type, derivative_type(leaf.type)):
                    w.emit(prim.assign, sink, 0)
                    self.buffers[leaf] = sink
                else:
                    self.buffers[leaf] = self.zero(leaf)
        return self.buffers[leaf]

    def take(self, leaf: Leaf) -> Node | None:
        """The whole cotangent of a leaf of this scope, once all its users have had their turn."""
        terms = self.scope.sums.pop(leaf, None), self.buffers.get(leaf)
        if leaf in self.sweep.shadows:
            return self.sweep.shadows[leaf]
        found = [term for term in terms if term is not None]
        return self.w.add(found) if found else None

    def take_as_own_type(self, leaf: Leaf) -> Node:
        found = self.take(leaf)
        return self.zero(leaf) if found is None else self.conform(found, leaf)

    def conform(self, cotangent: Node, leaf: Leaf) -> Node:
        kind = derivative_type(leaf.type)
        if is_subtype(cotangent.type, kind):
            return cotangent
        like = self.primal(leaf)
        return self.w.laid_out(self.w.spread(cotangent, like, False), like, kind)

    def zero(self, leaf: Leaf) -> Node:
        if not isinstance(leaf.type, Array):
            return ValueNode(leaf.type.dtype.type(0))
        return self.w.filled(self.primal(leaf), 0)

    def primal(self, leaf: Leaf) -> Node:
        """An array itself, for its shape."""
        with self.w.writing(getattr(leaf.node, "graph", self.activity.top)):
            return self.w.within(leaf.node, leaf.path, lambda array: array)
