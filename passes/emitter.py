"""Writes typed nodes and regions, and folds what is known."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, as_node, dependencies
from anfjit.ir.primitive import Primitive
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import DEAD, NEVER, OBJECT, Abstract, Never, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import join
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.analysis.folding import evaluate_constant, simplify_integers

_CARRY_DEAD_VALUES = (prim.make_tuple, prim.tuple_get)
_PURE = frozenset(
    map(id, (prim.make_tuple, prim.make_record, prim.tuple_get, prim.switch, prim.partial))
)


class Diverged(Exception):
    """The node just written never returns, so the rest of its region is unreachable."""


class Emitter:
    def __init__(self) -> None:
        self.graph = FuncGraph()  # where nodes are being written
        self.span: Span | None = None

    def emit(self, primitive: Primitive, *operands: Any) -> Node:
        """Write a primitive whose operands suit it as they are."""
        nodes = self._operands_of(primitive, [as_node(operand) for operand in operands])
        kinds = [node.type for node in nodes]
        if Never in map(type, kinds) and primitive not in _CARRY_DEAD_VALUES:
            self.unreachable()
        if primitive.infer is None:
            raise CompileError(f"`{primitive.name}` is applied to the wrong kind of operands")
        try:
            if (constant := evaluate_constant(primitive, kinds)) is not None:
                return ValueNode(constant.value)
            if (simpler := simplify_integers(primitive, nodes)) is not None:
                return simpler
            result = primitive.infer(*kinds)
        except AlwaysRaises as failure:
            self.fail(failure.error)
        if is_known(result) and not (primitive.writes or primitive.may_raise(kinds)):
            return constant_of(result)
        if primitive is prim.tuple_get:
            return self.graph.new_cnode(primitive, *nodes, abstract=result, span=self.span)
        return self.write(result, primitive, *nodes)

    def _operands_of(self, primitive: Primitive, nodes: list[Node]) -> list[Node]:
        return nodes

    def write(self, result: Abstract, *inputs: Any) -> Node:
        """Append a node of a given type."""
        node = self.graph.new_cnode(*inputs, abstract=result, span=self.span)
        if type(result) is Never:
            raise Diverged
        return as_constant(node)

    def fail(self, error: BaseException) -> NoReturn:
        self.write(NEVER, prim.raise_, error)
        raise Diverged

    def unreachable(self) -> NoReturn:
        self.fail(SystemError("anfjit reached code that it had found unreachable"))

    def pack(self, *items: Any) -> Node:
        nodes = self._operands_of(prim.make_tuple, [as_node(item) for item in items])
        if is_known(kind := Tuple(tuple([node.type for node in nodes]))):
            return constant_of(kind)
        return self.graph.new_cnode(prim.make_tuple, *nodes, abstract=kind, span=self.span)

    def record(self, kind: Kind, label: Any, *items: Any) -> Node:
        if kind == Kind.TUPLE and label is None:
            return self.pack(*items)
        return self.emit(prim.make_record, kind, label, *items)

    def item(self, record: Node, position: int) -> Node:
        if isinstance(record, CNode) and record.callee is prim.make_tuple:
            return record.inputs[position + 1]
        if isinstance(record, CNode) and record.callee is prim.make_record:
            return record.inputs[position + 3]
        kinds = record.type.items if type(record.type) is Tuple else ()
        if 0 <= position < len(kinds) and is_known(kinds[position]):
            return constant_of(kinds[position])
        return self.emit(prim.tuple_get, record, position)

    def items(self, record: Node) -> list[Node]:
        assert isinstance(record.type, Tuple)
        return [self.item(record, position) for position in range(len(record.type.items))]

    @contextmanager
    def writing(self, graph: FuncGraph) -> Iterator[None]:
        saved, self.graph = self.graph, graph
        try:
            yield
        finally:
            self.graph = saved

    def fill(self, graph: FuncGraph, body: Callable[..., Node]) -> Abstract:
        """Write `body(*parameters)` into an empty graph. Returns the type of its output."""
        with self.writing(graph):
            try:
                try:
                    graph.output = body(*map(as_constant, graph.parameters))
                except AlwaysRaises as failure:  # it raises here, not in the region around
                    self.fail(failure.error)
            except Diverged:
                graph.output = ValueNode(DEAD)
        drop_unused(graph)
        return graph.output.type

    def region(
        self, name: str, body: Callable[..., Node], parameters: Sequence[tuple[str, Abstract]] = ()
    ) -> FuncGraph:
        graph = FuncGraph(name, is_region=True)
        for parameter, abstract in parameters:
            graph.add_parameter(parameter, abstract)
        self.fill(graph, body)
        return graph

    def branch(self, test: Node, then: Callable[[], Node], otherwise: Callable[[], Node]) -> Node:
        if is_known(test.type):
            return then() if known_value(test.type) else otherwise()
        if test.type == NEVER:
            self.unreachable()
        yes, no = self.region("then", then), self.region("else", otherwise)
        return self.write(join(yes.output.type, no.output.type), prim.branch, test, yes, no)

    def try_except(self, body: Callable[[], Node], handler: Callable[[Node], Node]) -> Node:
        tried, caught = (
            self.region("try", body),
            self.region("except", handler, [("error", OBJECT)]),
        )
        kind = join(tried.output.type, caught.output.type)
        return self.write(kind, prim.try_except, tried, caught)


def constant_of(kind: Abstract) -> ValueNode:
    """The one value of a known type."""
    return ValueNode(known_value(kind), kind if type(kind) is Tuple else None)


def as_constant(node: Node) -> Node:
    return constant_of(node.type) if is_known(node.type) else node


def drop_unused(graph: FuncGraph) -> None:
    """Remove the unused nodes that only build or take apart records."""
    used: set[Node] = {graph.output}
    kept = []
    for node in reversed(graph.order):
        if node in used or id(node.callee) not in _PURE:
            kept.append(node)
            used.update(dependencies(node))
    graph.order = kept[::-1]
