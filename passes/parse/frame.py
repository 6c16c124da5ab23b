"""The parser's state: the graph being written, and the node that each variable holds."""

from __future__ import annotations

import ast
import builtins
import operator
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import DEAD, UNBOUND
from anfjit.ir.types.kinds import Kind
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.liveness import Live, Outcome
from anfjit.passes.parse.scopes import Names
from anfjit.passes.parse.source import is_library
from anfjit.passes.resolve.symbols import Symbol

# Variables of the parser's own. No Python name starts with "$".
STATUS, RESULT, VALUE = "$status", "$result", "$value"

Outcomes: TypeAlias = frozenset[Outcome]
FALLS_THROUGH: Outcomes = frozenset({Outcome.NEXT})
RAISES: Outcomes = frozenset()

_DEAD, _UNBOUND = ValueNode(DEAD), ValueNode(UNBOUND)
_STATUS_NODES = {outcome: ValueNode(int(outcome)) for outcome in Outcome}


@dataclass
class Arm:
    """A parsed region whose output is still open: its final variables, and how it can end."""

    graph: FuncGraph
    variables: dict[str, Node]
    outcomes: Outcomes

    def value(self, name: str, live: Live | None) -> Node:
        if not self.needs(name, live):
            return _DEAD
        return self.variables.get(name, _DEAD if name.startswith("$") else _UNBOUND)

    def needs(self, name: str, live: Live | None) -> bool:
        if name == RESULT:
            return Outcome.RETURN in self.outcomes
        if live is None or name.startswith("$"):
            return bool(self.outcomes)
        return any(name in live[outcome] for outcome in self.outcomes)


_BUILTINS = dict(vars(builtins))


def _name(node: Node, variable: str) -> None:
    """A value is called after the first variable that holds it."""
    if isinstance(node, CNode) and node.span and not node.span.variable and variable.isidentifier():
        node.span = node.span.assigned_to(variable)


class Frame:
    def __init__(
        self, function: types.FunctionType, name: str, closures: Callable[[Frame, Any], list[Node]]
    ) -> None:
        self.function = function  # the outermost, whose globals and file these are
        self.name = name
        self.closures = closures  # parses a group of nested functions
        self.groups: Mapping[ast.AST, tuple[ast.FunctionDef, ...]] = {}
        self.local_names: Names = frozenset()
        self.first_parameter: str | None = None
        self.cells: dict[str, Node] = {}
        self.graph = FuncGraph(name)
        self.graph.is_library = is_library(function)
        self.variables: dict[str, Node] = {STATUS: _STATUS_NODES[Outcome.NEXT], RESULT: _DEAD}
        self.span: Span | None = None
        self._symbols: dict[str, Symbol] = {}
        self.maybe_unbound: set[Node] = {_UNBOUND}
        # For each open `try`, the cells that carry variables to its handlers.
        self.handler_cells: list[dict[str, Node]] = []

    @contextmanager
    def at(self, tree: Any) -> Iterator[None]:
        saved, code = self.span, self.function.__code__
        if not self.graph.is_library:  # errors in library code belong to the user's call
            end = tree.end_lineno or 0, tree.end_col_offset or 0
            self.span = Span(code.co_filename, tree.lineno, tree.col_offset, *end, self.name)
        yield
        self.span = saved

    def refuse(self, what: str) -> CompileError:
        return CompileError(f"cannot compile {what}", self.span)

    def refuse_at(self, tree: ast.AST, what: str) -> CompileError:
        with self.at(tree):
            return self.refuse(what)

    def symbol(self, name: str) -> Symbol:
        """One object for each name, so that the text form gives it one name."""
        return self._symbols.setdefault(name, Symbol(name, self.function))

    def is_builtin(self, name: str) -> bool:
        shadowed = name in self.local_names or name in self.variables or name in self.cells
        symbol = self.symbol(name)
        if shadowed or symbol.read() is not _BUILTINS[name]:
            return False
        self.emit(prim.resolve, symbol)  # for its guard, since the name may be shadowed later
        return True

    def closure(self, tree: ast.AST) -> Node:
        return self.closures(self, (tree,))[0]

    def new_cell(self, initial: Any) -> Node:
        cell = self.emit(prim.new_container, Kind.CELL)
        self.emit(prim.append, cell, initial)
        return cell

    def emit(self, *inputs: Any) -> CNode:
        return self.graph.new_cnode(*inputs, span=self.span)

    def record(self, kind: Kind, label: Any, *items: Any) -> CNode:
        return self.emit(prim.make_record, kind, label, *items)

    def read(self, name: str) -> Node:
        if name in self.cells:
            held = self.emit(prim.list_get, self.cells[name], 0)
            return self.emit(intrinsics.check_bound, held, name, name in self.local_names)
        if name not in self.variables and name not in self.local_names:
            return self.emit(prim.resolve, self.symbol(name))
        node = self.peek(name)
        if node not in self.maybe_unbound:
            return node
        return self.emit(intrinsics.check_bound, node, name, name in self.local_names)

    def read_unchecked(self, name: str) -> Node:
        """A local variable's value, or UNBOUND."""
        if name in self.cells:
            return self.emit(prim.list_get, self.cells[name], 0)
        return self.peek(name)

    def peek(self, name: str) -> Node:
        return self.variables.get(name, _UNBOUND)

    def write(self, name: str, node: Node) -> None:
        _name(node, name)
        if name in self.cells:
            self.emit(prim.list_set, self.cells[name], 0, node)
            return
        self.variables[name] = node
        for cells in self.handler_cells:
            if name in cells:
                self.emit(prim.list_set, cells[name], 0, node)

    def delete(self, name: str) -> None:
        self.write(name, _UNBOUND)

    def end(self, outcome: Outcome) -> Outcomes:
        self.variables[STATUS] = _STATUS_NODES[outcome]
        return frozenset({outcome})

    def status_is(self, outcome: Outcome) -> Node:
        return self.emit(prim.equal, self.variables[STATUS], int(outcome))

    def arm(self, name: str, parse: Callable[[], Outcomes]) -> Arm:
        """Run `parse` in a new region, and on a copy of the variables."""
        outer, variables = self.graph, self.variables
        self.graph = FuncGraph(name, is_region=True)
        self.graph.is_library = outer.is_library
        self.variables = dict(variables)
        outcomes = parse()
        if len(outcomes) == 1:
            self.end(*outcomes)
        arm = Arm(self.graph, self.variables, outcomes)
        self.graph, self.variables = outer, variables
        return arm

    def branch(
        self,
        test: Node,
        then: Callable[[], Outcomes],
        otherwise: Callable[[], Outcomes],
        live: Live | None = None,
    ) -> Outcomes:
        return self.rejoin(test, self.arm("then", then), self.arm("else", otherwise), live)

    def rejoin(self, test: Node, then: Arm, otherwise: Arm, live: Live | None) -> Outcomes:
        def run() -> Node:
            return self.emit(self.emit(prim.switch, test, then.graph, otherwise.graph))

        return self.merge([then, otherwise], live, run)

    def merge(self, arms: list[Arm], live: Live | None, run: Callable[[], Node]) -> Outcomes:
        """Make the arms return the variables that they change, and take those from `run()`."""
        before = self.variables
        changed = dict.fromkeys(
            name
            for arm in arms
            for name, node in arm.variables.items()
            if node is not before.get(name) or (name == STATUS and len(arms) > 1)
        )
        outcomes = RAISES.union(*(arm.outcomes for arm in arms))
        names = [name for name in changed if any(arm.needs(name, live) for arm in arms)]
        if len(outcomes) == 1 and STATUS in names:
            names.remove(STATUS)
        unsure = set()
        for arm in arms:
            values = [arm.value(name, live) for name in names]
            unsure |= {n for n, v in zip(names, values, strict=True) if v in self.maybe_unbound}
            arm.graph.set_output(arm.graph.new_cnode(prim.make_tuple, *values, span=self.span))
        self.variables.update(dict.fromkeys(changed, _DEAD))
        self.take(run(), names, unsure)
        if len(outcomes) == 1:
            self.end(*outcomes)
        return outcomes

    def take(self, results: Node, names: list[str], unsure: Iterable[str]) -> None:
        for position, name in enumerate(names):
            self.variables[name] = self.emit(prim.tuple_get, results, position)
            _name(self.variables[name], name)
        self.maybe_unbound.update(self.variables[name] for name in unsure)

    def choose(self, test: Node, then: Callable[[], Node], otherwise: Callable[[], Node]) -> Node:
        """A conditional expression."""

        def yielding(parse: Callable[[], Node]) -> Callable[[], Outcomes]:
            def run() -> Outcomes:
                self.variables[VALUE] = parse()
                return FALLS_THROUGH

            return run

        self.branch(test, yielding(then), yielding(otherwise))
        return self.variables.pop(VALUE)

    def truth(self, node: Node) -> Node:
        return self.emit(operator.truth, node)
