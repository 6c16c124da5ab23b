"""What the values of a graph are called in its text, and how they keep that from stage to stage."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from anfjit.ir.graph import CNode, FuncGraph, Node, Parameter, all_graphs
from anfjit.ir.text.names import Namer
from anfjit.ir.types.abstract import Const

Value = CNode | Parameter
_NONE = Const(None)


def node_names(function: FuncGraph) -> dict[Node, str]:
    """For each value of a function and its regions, its variable's name or else a number."""
    values, namer = list(_values(function)), Namer()
    wishes = _wishes(values)
    # A number that was read from text is kept too.
    numbered = {x.name: x for x in reversed(values) if x.name and x not in wishes}
    free = (str(number) for number in itertools.count() if str(number) not in numbered)
    names = {x: namer.fresh(wishes[x]) for x in values if x in wishes}
    names |= {x: name for name, x in numbered.items()}
    return {x: f"%{names.get(x) or next(free)}" for x in values}


def _values(function: FuncGraph) -> Iterator[Value]:
    """Each once, as they print."""
    seen: set[FuncGraph | CNode] = set()
    pending: list[FuncGraph | CNode] = [function]
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        if isinstance(item, FuncGraph):
            yield from item.parameters
            pending += reversed(item.order)
        else:
            yield item
            pending += reversed(item.regions)


def variables(function: FuncGraph) -> dict[Node, str]:
    """The values that the user has names for."""
    return _wishes(list(_values(function)))


def _wishes(values: list[Value]) -> dict[Node, str]:
    wishes: dict[Node, str] = {}
    ends = _ends(values, lambda node: (node.span, node.span and node.span.variable))
    for value in values:
        if isinstance(value, Parameter) or (value.name and not value.name.isdigit()):
            wishes[value] = value.name or ""
        elif value.span and value.span.variable and value in ends and value.abstract != _NONE:
            wishes[value] = value.span.variable
    return wishes


def _ends(values: list[Value], origin: Callable[[CNode], Hashable]) -> set[Node]:
    """Of the nodes that one expression became, those that hold its value.

    Such a one is used outside the expression, and leads to no other that is. Failing that, it is
    the last.
    """
    origins: dict[Any, Hashable] = {x: origin(x) for x in values if isinstance(x, CNode)}
    operands = {x: [*x.inputs, *(region.output for region in x.regions)] for x in origins}
    used = {x for node, own in origins.items() for x in operands[node] if origins.get(x) != own}
    used |= {node.graph.output for node in origins if not node.graph.is_region}
    ends: set[Node] = set()
    leading: set[Node] = set()
    for node in reversed(list(_as_they_end(origins))):
        if node in used and node not in leading:
            ends.add(node)
        if node in ends or node in leading:
            leading.update(x for x in operands[node] if origins.get(x) == origins[node])
    last = {own: node for node, own in origins.items()}
    return ends | {last[own] for own in last.keys() - {origins[node] for node in ends}}


def _as_they_end(nodes: Iterable[CNode]) -> Iterator[CNode]:
    """A node prints before its regions, but ends after them."""
    open_nodes: list[CNode] = []
    for node in nodes:
        while open_nodes and node.graph not in open_nodes[-1].regions:
            yield open_nodes.pop()
        open_nodes.append(node)
    yield from reversed(open_nodes)


def _origin(value: Value) -> Hashable:
    """The stretch of source, whoever called it."""
    if isinstance(value, Parameter):
        return value.graph.name, value.name
    if (span := value.span) is None:
        return value.graph.name
    stretch = span.file, span.line, span.column, span.end_line, span.end_column
    return stretch, span.variable, span.is_backward


class Lineage:
    """Follows the values of one compilation. Each keeps a number, and a name, while it lasts.

    A pass that rewrites a node in place leaves it the same. Where passes copy nodes, as
    specialising and inlining do, a new one succeeds one that is gone and had its origin.
    """

    def __init__(self) -> None:
        self.numbers: dict[Node, int] = {}
        self._values: list[Value] = []
        self._ends: set[Node] = set()
        self._names: dict[int, str] = {}
        self._count = itertools.count()

    def advance(self, top: FuncGraph) -> None:
        """Take the graph as it now is."""
        values = [x for graph in all_graphs(top) if not graph.is_region for x in _values(graph)]
        ends, numbers = _ends(values, _origin), self.numbers
        kept: dict[Node, int] = {x: numbers[x] for x in values if x in numbers}
        gone: defaultdict[Hashable, list[int]] = defaultdict(list)
        for old in reversed(self._values):
            if old not in kept:
                gone[_role(old, self._ends)].append(numbers[old])
        for new in values:
            if new not in kept:
                earlier = gone.get(_role(new, ends))
                kept[new] = earlier.pop() if earlier else next(self._count)
        self.numbers, self._values, self._ends = kept, values, ends

    def names(self, function: FuncGraph) -> dict[Node, str]:
        values, namer = list(_values(function)), Namer()
        wishes = _wishes(values)
        names: dict[Node, str] = {}
        for value in sorted(values, key=lambda own: self.numbers[own] not in self._names):
            number = self.numbers[value]
            name = self._names.get(number) or wishes.get(value) or str(number)
            if not name.isdigit():
                name = self._names[number] = namer.fresh(name)
            names[value] = f"%{name}"
        return names


def _role(value: Value, ends: set[Node]) -> Hashable:
    """The end of an expression succeeds its end. A step on the way succeeds one of its kind."""
    is_told_by_callee = isinstance(value, CNode) and (value not in ends or value.span is None)
    callee = getattr(value, "callee", None) if is_told_by_callee else None
    return _origin(value), is_told_by_callee, getattr(callee, "name", None)
