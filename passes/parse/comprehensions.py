"""Parses comprehensions as loops in the function around them."""

from __future__ import annotations

import ast
import operator
from typing import Any, NamedTuple

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import UNBOUND
from anfjit.passes.parse import expressions, intrinsics
from anfjit.passes.parse.frame import FALLS_THROUGH, Frame, Outcomes
from anfjit.passes.parse.scopes import assigned, free_names, lasting_functions

FOLDED = "folded"  # names the loop that stands for a generator expression
_SO_FAR = "$items"
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Fold(NamedTuple):
    """A builtin that takes in a generator expression's items one by one, with no generator."""

    initial: Any
    prepare: Any  # (state, what a loop is about to run over)
    step: Any  # (state, item)
    finish: Any


FOLDS = {
    "tuple": Fold((), intrinsics.growable, intrinsics.extended, tuple),
    "sum": Fold((0, 0.0, 0.0, True), None, intrinsics.add_to_sum, intrinsics.finish_sum),
}


def comprehension(frame: Frame, tree: _Comprehension, fold: Fold | None = None) -> Node:
    if fold and any(isinstance(node, ast.NamedExpr) for node in ast.walk(tree)):
        raise frame.refuse("`:=` in a generator expression")
    outermost = expressions.read_only(frame, tree.generators[0].iter)
    kinds: dict[type, Any] = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}
    result = ValueNode(fold.initial) if fold else frame.emit(kinds[type(tree)])

    # Its variables are its own, whatever the function has under their names.
    own = assigned(clause.target for clause in tree.generators)
    saved = frame.cells, frame.handler_cells, frame.local_names, frame.variables.get(_SO_FAR)
    frame.local_names |= own
    frame.handler_cells = [
        {n: c for n, c in cells.items() if n not in own} for cells in frame.handler_cells
    ]
    frame.cells = {name: cell for name, cell in frame.cells.items() if name not in own}
    nested = lasting_functions(ast.iter_child_nodes(tree), frame.is_builtin)
    for name in sorted(own & frozenset().union(*map(free_names, nested))):
        frame.cells[name] = frame.new_cell(UNBOUND)

    def add() -> Outcomes:
        if isinstance(tree, ast.DictComp):
            entry = (
                expressions.expression(frame, tree.key),
                expressions.expression(frame, tree.value),
            )
            frame.emit(operator.setitem, result, *entry)
        elif fold:
            item = expressions.expression(frame, tree.elt)
            frame.variables[_SO_FAR] = frame.emit(fold.step, frame.variables[_SO_FAR], item)
        else:
            method = list.append if isinstance(tree, ast.ListComp) else set.add
            frame.emit(method, result, expressions.expression(frame, tree.elt))
        return FALLS_THROUGH

    def filtered(tests: list[ast.expr], clauses: list[ast.comprehension]) -> Outcomes:
        if not tests:
            return (
                iterate(expressions.read_only(frame, clauses[0].iter), clauses)
                if clauses
                else add()
            )
        test = expressions.condition(frame, tests[0])
        return frame.branch(test, lambda: filtered(tests[1:], clauses), FALLS_THROUGH.copy)

    def iterate(items: Node, clauses: list[ast.comprehension]) -> Outcomes:
        names = [_SO_FAR] if fold else []

        def body() -> Outcomes:
            item = frame.graph.add_parameter("item")
            frame.variables.update({name: frame.graph.add_parameter("items") for name in names})
            expressions.bind(frame, clauses[0].target, item)
            filtered(clauses[0].ifs, clauses[1:])
            frame.graph.set_output(frame.emit(prim.make_tuple, True, *map(frame.peek, names)))
            return FALLS_THROUGH

        if fold and fold.prepare:
            items = frame.emit(intrinsics.unrollable, items)
            frame.variables[_SO_FAR] = frame.emit(fold.prepare, frame.peek(_SO_FAR), items)
        is_generator = isinstance(tree, ast.GeneratorExp) and clauses is tree.generators
        region = frame.arm(FOLDED if is_generator else "body", body).graph
        loop = frame.emit(prim.for_each, items, region, *map(frame.peek, names))
        frame.take(loop, names, ())
        return FALLS_THROUGH

    frame.variables[_SO_FAR] = result
    iterate(outermost, tree.generators)
    if fold:
        result = frame.emit(fold.finish, frame.variables[_SO_FAR])
    frame.cells, frame.handler_cells, frame.local_names = saved[:3]
    del frame.variables[_SO_FAR]
    if saved[3] is not None:
        frame.variables[_SO_FAR] = saved[3]
    return result
