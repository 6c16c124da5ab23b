"""The invariants of the graph IR.

1. A node stands once, in the order of the graph that it names.
2. Each operand is a constant, or is defined earlier in the same graph or in one around it.
3. A region has one user. A function graph uses nothing from outside.
4. An effect edge points to an earlier node of the same graph.

And in a typed graph:

5. Every node has a type, and its callee is a primitive or a function graph.
6. A node's type holds all that its primitive, callee or regions can give.
7. The parameters of a callee or region hold all that is passed to them.
"""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError, VerifyError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import BOOL, INT, NEVER, OBJECT, Abstract, Tuple
from anfjit.ir.types.lattice import is_subtype


def verify(top: FuncGraph, typed: bool = False) -> None:
    """Raise `VerifyError`, naming the node at fault, unless every invariant holds."""
    graphs = all_graphs(top)
    entered: set[FuncGraph] = set()
    for graph in graphs:
        if not graph.is_region:
            _check_scopes(graph, set(), entered)
    if typed:
        for graph in graphs:
            for value in (*graph.parameters, *graph.order):
                if value.abstract is None:
                    raise VerifyError(f"{value!r} has no type", value)
        for graph in graphs:
            for node in graph.order:
                check_type(node)


def _check_scopes(graph: FuncGraph, visible: set[Node], entered: set[FuncGraph]) -> None:
    def check_use(item: Node, user: object) -> None:
        if not isinstance(item, ValueNode) and item not in visible:
            raise VerifyError(f"{user!r} uses {item!r}, which is not defined before it", user)

    visible.update(graph.parameters)
    for node in graph.order:
        if node.graph is not graph or node in visible:
            raise VerifyError(f"{node!r} stands twice, or in another graph than its own")
        for item in node.inputs:
            check_use(item, node)
        for earlier in node.after:
            if earlier.graph is not graph or earlier not in visible:
                raise VerifyError(f"{node!r} is ordered after {earlier!r}, which is not before it")
        for region in node.regions:
            if region in entered:
                raise VerifyError(f"region {region.name} has a second user, {node!r}")
            entered.add(region)
            _check_scopes(region, visible, entered)
        visible.add(node)
    check_use(graph.output, graph)
    visible.difference_update(graph.parameters, graph.order)


def check_type(node: CNode) -> None:
    def expect(found: Abstract, wanted: Abstract, what: str) -> None:
        if not is_subtype(found, wanted):
            raise VerifyError(f"{what} of {node!r} is {found}, which does not fit {wanted}", node)

    def enter(graph: FuncGraph, arguments: list[Abstract]) -> Abstract:
        if len(arguments) != len(graph.parameters):
            raise VerifyError(f"{node!r} passes {len(arguments)} values to {graph.name}")
        for argument, parameter in zip(arguments, graph.parameters, strict=True):
            expect(argument, parameter.type, f"argument {parameter.name}")
        return graph.output.type

    callee, regions = node.callee, node.regions
    types = node.operand_types
    if isinstance(callee, FuncGraph) and not callee.is_region:
        expect(enter(callee, types), node.type, "the result")
    elif callee is prim.branch and len(regions) == 2:
        expect(types[0], BOOL, "the test")
        for region in regions:
            expect(enter(region, []), node.type, f"the result of {region.name}")
    elif callee is prim.try_except and len(regions) == 2:
        expect(enter(regions[0], []), node.type, "the result of the body")
        expect(enter(regions[1], [OBJECT]), node.type, "the result of the handler")
    elif callee is prim.custom_rule and len(regions) == 1:
        expect(types[1], node.type, "the result")
    elif node.traits.is_loop and len(regions) == 1:
        counter: list[Abstract] = [INT] if callee is prim.for_range else []
        initial = types[3 * len(counter) + 1 :]
        result = enter(regions[0], counter + initial)
        carried = tuple(parameter.type for parameter in regions[0].parameters[len(counter) :])
        expect(result, Tuple((BOOL, *carried)), "the result of the body")
        if node.type != NEVER:
            expect(Tuple(carried), node.type, "the result")
    elif isinstance(callee, Primitive) and callee.infer is not None:
        try:
            expect(callee.infer(*types), node.type, "the result")
        except AlwaysRaises:
            pass  # sharper operand types can reveal this; the node's run-time check then fails
        except (CompileError, TypeError) as error:
            raise VerifyError(f"{node!r} does not accept {types}: {error}", node) from None
    else:
        raise VerifyError(f"the callee of {node!r} is neither a typed primitive nor a graph")
