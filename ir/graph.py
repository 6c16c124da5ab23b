"""Graphs in A-normal form: every operand is a parameter, a constant or an earlier node."""

from __future__ import annotations

import graphlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anfjit.ir.placement import AnyPlacement
from anfjit.ir.primitive import Primitive
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import Abstract
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import constant_type

_CALL = Primitive("call")


class Node:
    """A value in a graph. `abstract` is None until the graph is specialised."""

    __slots__ = ("abstract",)

    abstract: Abstract | None

    @property
    def type(self) -> Abstract:
        """The abstract value of a node that is known to have one."""
        assert self.abstract is not None, f"{self!r} has no type yet"
        return self.abstract


class Parameter(Node):
    __slots__ = ("graph", "name")

    def __init__(self, graph: FuncGraph, name: str, abstract: Abstract | None = None) -> None:
        self.graph = graph
        self.name = name
        self.abstract = abstract

    def __repr__(self) -> str:
        return f"<parameter {self.name} of {self.graph.name}>"


class ValueNode(Node):
    """A constant: a Python value, a primitive, a graph, or an `External` reference."""

    __slots__ = ("value",)

    def __init__(self, value: Any, abstract: Abstract | None = None) -> None:
        self.value: Any = value.value if type(value) is Kind else value  # as a file holds it
        self.abstract = abstract or constant_type(self.value)

    def __repr__(self) -> str:
        return f"<constant {self.value!r}>"

    def __reduce__(self) -> Any:
        if type(self.value) is np.ndarray:
            return _array_node, (self.value, self.value.flags.writeable)
        return ValueNode, (self.value, self.abstract)


def _array_node(array: Any, is_writeable: bool) -> ValueNode:
    """`pickle` may lose the flag, which lets the numbers be compiled in, and change the layout."""
    array = np.asarray(array)
    if not is_writeable:
        array.flags.writeable = False
    return ValueNode(array)


class CNode(Node):
    """The application of `inputs[0]` to the other inputs.

    `after` holds the effect edges: earlier nodes of the same graph that must run first although
    no value comes from them. `placement` is the `fuse` pass's decision on where an array lives:
    None means the heap, and `why_stored` then tells the user why. `name` and `note` are for dumps.
    If the node `is_users_operator`, it is a `+ - * /` of the user's own source, which `fastmath`
    may relax.
    """

    __slots__ = (
        "after",
        "graph",
        "inputs",
        "is_users_operator",
        "name",
        "note",
        "placement",
        "span",
        "why_stored",
    )

    def __init__(
        self,
        graph: FuncGraph,
        inputs: list[Node],
        abstract: Abstract | None = None,
        span: Span | None = None,
    ) -> None:
        self.graph = graph
        self.inputs = inputs
        self.abstract = abstract
        self.span = span
        self.after: tuple[CNode, ...] = ()
        self.placement: AnyPlacement | None = None
        self.name: str | None = None
        self.note: str | None = None
        self.why_stored: str | None = None
        self.is_users_operator = False

    @property
    def callee(self) -> Any:
        """The primitive, graph or function that is applied, if it is a constant."""
        head = self.inputs[0]
        return head.value if type(head) is ValueNode else None

    @property
    def traits(self) -> Primitive:
        """The primitive that is applied. For any other call, one that has no traits."""
        callee = self.callee
        return callee if isinstance(callee, Primitive) else _CALL

    @property
    def operands(self) -> list[Node]:
        return self.inputs[1:]

    @property
    def operand_types(self) -> list[Abstract]:
        return [operand.type for operand in self.inputs[1:]]

    @property
    def regions(self) -> list[FuncGraph]:
        graphs = self.graphs
        return graphs and [graph for graph in graphs if graph.is_region]

    @property
    def graphs(self) -> list[FuncGraph]:
        found = []
        for node in self.inputs:  # a plain loop is faster
            if type(node) is ValueNode and type(node.value) is FuncGraph:
                found.append(node.value)
        return found

    def __repr__(self) -> str:
        name = getattr(self.callee, "name", None) or getattr(self.callee, "__name__", "call")
        return f"<{name} in {self.graph.name}{f' at {self.span}' if self.span else ''}>"


@dataclass(frozen=True)
class Reference:
    """The real function that a library graph stands for. Its last parameters are `keywords`."""

    function: Callable[..., Any]
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelNames:
    """What another framework's model calls its parts. `inputs` goes by the names of parameters."""

    weights: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()


class FuncGraph:
    """Parameters, nodes in the order in which they run, and an output.

    A function graph is closed. A region (a branch, a loop body) is the operand of exactly one
    node, and may use the nodes of the graphs around it.
    """

    names = ModelNames()

    def __init__(self, name: str = "graph", *, is_region: bool = False) -> None:
        self.name = name
        self.is_region = is_region
        self.parameters: list[Parameter] = []
        self.order: list[CNode] = []
        self.output: Node = ValueNode(None)
        self.span: Span | None = None
        self.signature: inspect.Signature | None = None  # None: positional parameters only
        self.reference: Reference | None = None
        self.origin: Any = None  # of a nested function: makes Python's own form of it
        self.is_library = False
        self.derivative: Any = None  # a library rule that replaces the body's
        self.omits_rules = False  # it has the body of a `custom_vjp` function, but not the rule
        self.explicit_effects = False  # whether `after` edges carry every ordering constraint
        self.placeholders: tuple[str, ...] = ()  # the `$names` that its text gave no values for

    def add_parameter(self, name: str | None = None, abstract: Abstract | None = None) -> Parameter:
        parameter = Parameter(self, name or f"x{len(self.parameters)}", abstract)
        self.parameters.append(parameter)
        return parameter

    def new_cnode(
        self, *inputs: Any, abstract: Abstract | None = None, span: Span | None = None
    ) -> CNode:
        """Append an application. Inputs that are not nodes become constants."""
        if not inputs:
            raise TypeError("new_cnode needs a callee")
        node = CNode(self, [as_node(item) for item in inputs], abstract, span)
        self.order.append(node)
        return node

    def set_output(self, output: Any) -> None:
        self.output = as_node(output)

    def __repr__(self) -> str:
        return f"<graph {self.name}>"

    # The printers are built on graphs, so a graph finds them by name, as it would a plug-in.
    def __str__(self) -> str:
        return pkgutil.resolve_name("anfjit.ir.text:to_text")(self)

    def _repr_svg_(self) -> str | None:
        return pkgutil.resolve_name("anfjit.ir.viz.drawing:to_svg")(self)


def as_node(value: Any) -> Node:
    return value if isinstance(value, Node) else ValueNode(value)


def region_of(node: Node) -> FuncGraph | None:
    value = node.value if type(node) is ValueNode else None
    return value if type(value) is FuncGraph and value.is_region else None


def is_call(node: Node, primitive: Primitive) -> bool:
    return isinstance(node, CNode) and node.callee is primitive


def record_items(node: Node) -> list[Node] | None:
    """The items, if the node makes a record of them."""
    if isinstance(node, CNode) and (first := node.traits.first_item) is not None:
        return node.operands[first:]
    return None


def loop_parts(loop: CNode) -> tuple[FuncGraph, list[Node], list[Node]]:
    """The body, its carried parameters, and their initial values."""
    place, body = next((i, body) for i, x in enumerate(loop.inputs) if (body := region_of(x)))
    initial = loop.inputs[place + 1 :]
    return body, [*body.parameters[len(body.parameters) - len(initial) :]], initial


def _named_in(graph: FuncGraph) -> list[FuncGraph]:
    """The `graphs` of all its nodes, without a call for each: every walk comes through here."""
    return [
        item.value
        for node in graph.order
        for item in node.inputs
        if type(item) is ValueNode and type(item.value) is FuncGraph
    ]


def all_graphs(top: FuncGraph) -> list[FuncGraph]:
    """`top` and every region and callee that it reaches, each after the first that uses it."""
    graphs, seen = [top], {top}
    for graph in graphs:
        found = _named_in(graph)
        if isinstance(graph.output, ValueNode) and isinstance(graph.output.value, FuncGraph):
            found.append(graph.output.value)
        for inner in found:
            if inner not in seen:
                seen.add(inner)
                graphs.append(inner)
    return graphs


def all_nodes(top: FuncGraph) -> Iterator[CNode]:
    for graph in all_graphs(top):
        yield from graph.order


def all_constants(top: FuncGraph) -> Iterator[Any]:
    """The value of each use of a `ValueNode`, as an input or as a graph's output."""
    for graph in all_graphs(top):
        used = (*(item for node in graph.order for item in node.inputs), graph.output)
        yield from (item.value for item in used if isinstance(item, ValueNode))


def recursive_graphs(top: FuncGraph) -> set[FuncGraph]:
    """The function graphs that can call themselves."""
    calls = {
        graph: {
            node.callee
            for region in local_graphs(graph)
            for node in region.order
            if isinstance(node.callee, FuncGraph)
        }
        for graph in all_graphs(top)
        if not graph.is_region
    }
    recursive = {graph for graph, callees in calls.items() if graph in callees}
    try:
        graphlib.TopologicalSorter({graph: calls[graph] - {graph} for graph in calls}).prepare()
    except graphlib.CycleError:
        import networkx  # only mutual recursion pays for this slow import

        parts = networkx.strongly_connected_components(networkx.DiGraph(calls))
        recursive.update(*(part for part in parts if len(part) > 1))
    return recursive


def local_graphs(graph: FuncGraph) -> list[FuncGraph]:
    """`graph` and the regions nested in it, outer ones first."""
    graphs = [graph]
    for inner in graphs:
        graphs += [region for region in _named_in(inner) if region.is_region]
    return graphs


def dependencies(node: CNode) -> list[Node]:
    """The inputs of `node`, and what its regions use from outside themselves."""
    regions = node.regions
    if not regions:
        return node.inputs
    inside = [graph for region in regions for graph in local_graphs(region)]
    used = [graph.output for graph in inside]
    used += [item for graph in inside for inner in graph.order for item in inner.inputs]
    own = set(inside)
    free = [item for item in used if isinstance(item, CNode | Parameter) and item.graph not in own]
    return node.inputs + free
