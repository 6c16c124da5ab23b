"""Brings the types of an edited graph up to date, and finds the node that an edit breaks.

Only the specialiser can type a call of a Python function, a `partial` or a `switch`. Such a node
stays untyped, and so do its users, until the graph is compiled.
"""

from __future__ import annotations

from anfjit.ir.errors import AlwaysRaises, CompileError, VerifyError
from anfjit.ir.graph import CNode, FuncGraph, Node
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import Abstract
from anfjit.ir.types.fitting import fits
from anfjit.ir.types.lattice import is_subtype
from anfjit.ir.verifier import check_type


def retype(top: FuncGraph, changed: set[CNode | FuncGraph]) -> None:
    """`changed` has the nodes with new inputs, and the graphs with a new output."""
    retyped: set[Node] = set()
    visited: set[FuncGraph] = set()

    def visit(graph: FuncGraph) -> None:
        visited.add(graph)
        for node in graph.order:
            for inner in node.graphs:
                if inner not in visited:
                    visit(inner)
            is_touched = not retyped.isdisjoint(node.inputs) or not changed.isdisjoint(node.graphs)
            if (node in changed or is_touched) and (found := infer(node)) != node.abstract:
                node.abstract = found
                retyped.add(node)
        if graph.output in retyped:
            changed.add(graph)

    if all(p.abstract is not None for p in top.parameters):
        visit(top)


def infer(node: CNode) -> Abstract | None:
    """The type of a node from those of its operands, if it can be had. Raises `VerifyError`."""
    callee = node.callee
    values = [*node.operands, *(graph.output for graph in node.graphs)]
    values += [parameter for graph in node.graphs for parameter in graph.parameters]
    if any(value.abstract is None for value in values):
        return None
    types = node.operand_types
    if isinstance(callee, FuncGraph):
        return _result_of(callee, types, node)
    if not isinstance(callee, Primitive):
        return None
    if callee.infer is None:
        if node.regions and node.abstract is not None:
            check_type(node)  # a loop or a branch keeps the types that it was made for
        return node.abstract
    try:
        return callee.infer(*types)
    except (AlwaysRaises, CompileError, TypeError, LookupError) as error:
        listed = ", ".join(map(str, types))
        raise VerifyError(f"{node!r} does not accept ({listed}): {error}", node) from None


def _result_of(callee: FuncGraph, types: list[Abstract], call: CNode) -> Abstract | None:
    if len(types) != len(callee.parameters):
        if callee.signature is not None:
            return None  # there may be defaults
        raise VerifyError(f"{call!r} passes {len(types)} values to {callee.name}", call)
    for given, parameter in zip(types, callee.parameters):
        if not fits(given, parameter.type):
            problem = f"passes {given} for `{parameter.name}`, which takes {parameter.type}"
            raise VerifyError(f"{call!r} {problem}", call)
    is_exact = all(is_subtype(given, p.type) for given, p in zip(types, callee.parameters))
    return callee.output.type if is_exact else None
