"""The `symbol_resolve` action: outside names become values and graphs, under guards."""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, ValueNode, all_graphs
from anfjit.ir.manager import Manager
from anfjit.ir.types.abstract import OUTSIDE, UNBOUND, Const, Container, Tuple
from anfjit.ir.types.classes import Fields
from anfjit.ir.types.fields import Globals
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.numba import is_overloaded
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.values import External, Held, abstract_of
from anfjit.passes import library
from anfjit.passes.emitter import drop_unused
from anfjit.passes.library.registry import DERIVATIVES
from anfjit.passes.parse import intrinsics, parse
from anfjit.passes.parse.source import is_library
from anfjit.passes.resolve.displays import fold_displays, fold_searches
from anfjit.passes.resolve.frozen_lists import freeze_displays, freeze_named_list, takes_sequences
from anfjit.passes.resolve.reads import Reader
from anfjit.passes.resolve.symbols import MISSING, Symbol

_KINDS = dict(Kind.__members__)  # library code names them often, so they are settled once


class Bindings(Reader):
    """The graphs of the user's functions, and the variables that they assign."""

    def __init__(self, changing: frozenset[Symbol] = frozenset()) -> None:
        super().__init__(changing)
        self.graphs: dict[types.FunctionType, FuncGraph] = {}
        self.prefers_plain_dicts = False  # so that the code serves for other keys
        self.kept_whole: frozenset[Any] = frozenset()  # library functions, each call one node
        self.calls_python = False  # through a `CallSite`
        self.results: dict[Any, Any] | None = None  # the sites' types, if results come back in
        self.containers: list[ValueNode] = []  # from outside; the code counts on their types
        self._holders: dict[object, tuple[External, str]] = {}
        self._refused: dict[types.FunctionType, CompileError] = {}

    def forget(self, symbol: Symbol) -> None:
        """Drop the guard of a variable whose value turns out not to be compiled in."""
        for table in (self.constants, self.externals):
            for other in [o for o in table if o.place == symbol.place and self.is_rebindable(o)]:
                del table[other]

    def holder(self, symbol: Symbol) -> tuple[External, str]:
        """An instance, and its one field, that is a variable which compiled code assigns."""
        if symbol.place not in self._holders:
            home, value = symbol.home, symbol.read()
            is_global = isinstance(home, dict)
            if (value is MISSING) != (isinstance(home, dict) and symbol.name not in home):
                raise CompileError(f"cannot compile an assignment to `{symbol}` while it is unset")
            self.forget(symbol)
            abstract = Const(UNBOUND) if value is MISSING else abstract_of(value)
            if value is MISSING:
                self.constants[symbol] = value
            else:
                self.externals[symbol] = External(symbol.name, symbol.read, abstract)
            instance, field = (Globals(home), symbol.name) if is_global else (home, "cell_contents")
            label = Fields(type(instance), (field,))
            kind = Container(Kind.INSTANCE, Tuple((abstract,)), frozenset({OUTSIDE}), label)
            self._holders[symbol.place] = External(symbol.name, Held(instance), kind), field
        return self._holders[symbol.place]

    def graph(self, function: types.FunctionType) -> FuncGraph:
        """The resolved graph of a function that compiled code calls."""
        if is_library(function):
            return _library_graph(function)
        if refusal := self._refused.get(function):
            raise CompileError(refusal.reason, refusal.span, refusal.hint)
        if function not in self.graphs:
            if is_foreign(function):
                raise CompileError(f"cannot compile a call to `{library.describe(function)}`")
            self.watch(function)  # a refusal too lasts only as long as the code
            try:
                graph = parse(function)
            except CompileError as error:
                self._refused[function] = error
                raise
            self.graphs[function] = graph
            resolve_symbols(graph, self)
        return self.graphs[function]

    def check_assigned(self) -> None:
        """Refuse if a variable that is assigned was also taken for a constant."""
        for symbol in (*self.constants, *self.externals) if self.assigned else ():
            if symbol.place in self.assigned and not self.is_rebindable(symbol):
                raise CompileError(f"cannot compile an assignment to `{symbol}`")


@functools.cache
def _library_graph(function: types.FunctionType) -> FuncGraph:
    graph = parse(function)
    resolve_symbols(graph, None)
    graph.derivative = DERIVATIVES.get(function)
    return graph


def resolve_symbols(top: FuncGraph, bindings: Bindings | None) -> None:
    """Resolve `top`, and the user's functions that it calls. The library needs no bindings."""
    manager = Manager(top)
    graphs = all_graphs(top)  # so far, only its regions and the functions nested in it
    for graph in graphs:
        replaced = set()
        for node in graph.order:
            symbol = _symbol_read_by(node)
            if symbol is None:
                continue
            is_import = symbol.owner is sys.modules
            if bindings is not None and not is_import and bindings.is_rebindable(symbol):
                # Only the specialiser learns whether the call itself may assign it.
                node.inputs = [ValueNode(prim.list_get), ValueNode(symbol), ValueNode(0)]
                continue
            value = symbol.read() if bindings is None else bindings.value(symbol)
            if value is MISSING:
                raise CompileError(f"`{symbol.name}` is not defined", node.span)
            manager.redirect(node, ValueNode(value))
            replaced.add(node)
        graph.order = [node for node in graph.order if node not in replaced]
    for graph in graphs:
        for node in graph.order:
            if node.callee is intrinsics.make_dict and _is_only_spread(node, manager):
                node.inputs[0] = ValueNode(intrinsics.options)
            elif takes_sequences(node):
                freeze_displays(node, manager)
            elif bindings is not None and _is_users_function(node.callee):
                if node.callee in bindings.kept_whole:
                    continue
                try:
                    node.inputs[0] = ValueNode(bindings.graph(node.callee))
                except CompileError:
                    continue  # it matters only if the call turns out to be reachable
    for graph in reversed(graphs):
        for node in graph.order[::-1]:
            freeze_named_list(node, manager)
        fold_displays(graph, manager)
        fold_searches(graph, manager)
        drop_unused(graph)


def _symbol_read_by(node: CNode) -> Symbol | None:
    values = [item.value for item in node.operands if isinstance(item, ValueNode)]
    if node.callee is prim.resolve:
        return values[0]
    if node.callee is intrinsics.module and type(sys.modules.get(values[0])) is types.ModuleType:
        return Symbol(values[0], sys.modules)
    if node.callee is getattr and len(values) == len(node.operands) == 2:
        owner, name = values
        if isinstance(owner, types.ModuleType) and hasattr(owner, name):
            return Symbol(name, owner)
        if owner is Kind:
            return Symbol(name, _KINDS)
    return None


def _is_users_function(value: Any) -> bool:
    """One whose call means its body, wherever it stands."""
    is_function = isinstance(value, types.FunctionType)
    return is_function and library.rule_for(value) is None and not is_overloaded(value)


def _is_only_spread(display: CNode, manager: Manager) -> bool:
    users = manager.users(display)
    return bool(users) and all(
        isinstance(user, CNode)
        and user.callee is prim.make_record
        and user.inputs[1].abstract == ValueNode(Kind.KEYWORDS).type
        for user in users
    )
