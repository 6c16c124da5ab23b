"""`export`."""

from __future__ import annotations

import inspect
import os
import types
from typing import Any

from anfjit._arguments import Binder, Dynamic
from anfjit._cell import Cell
from anfjit._jit import Jitted
from anfjit._transformed import Transformed
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types.abstract import Abstract
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import External, Held, abstract_of


def export(f: Any, /, *args: Any, path: str | os.PathLike[str], dynamic: Dynamic = False) -> None:
    """Save a function, a cell or a graph, with the arrays that it reads, for arguments like `args`.

    dynamic: the axes that may have other lengths, as `{"x": 0}` or `{"x": (0, 1)}`; or True for all
    A graph whose parameters have types, such as a loaded one, needs no `args`.
    """
    from anfjit.pipeline.exporting import operators_of, write

    write(graph_for(f, args, dynamic, operators_of(path)), path, args)


def graph_for(
    f: Any, args: tuple[Any, ...], dynamic: Dynamic, whole: frozenset[Any] = frozenset()
) -> FuncGraph:
    from anfjit.pipeline.exporting import standalone_graph, with_any_flags

    if isinstance(f, Transformed):
        f = f._jitted(len(args))
    if isinstance(f, Cell):
        f = f._compiled()
    jitted = f if isinstance(f, Jitted) else Jitted(f, None, True, (), None, False)
    source, static = jitted._source, jitted._binder.declared_names
    if jitted._receiver:
        source = _bound(source, *jitted._receiver)
    binder = Binder(source, static, dynamic)
    declared = [p.abstract for p in source.parameters] if isinstance(source, FuncGraph) else [None]
    any_layout = True
    while True:
        signature: Any = declared
        if args or None in declared:
            given = binder.loosened(binder.types(binder.values(args, {})))
            signature = [with_any_flags(kind, any_layout) for kind in given]
        elif dynamic:
            raise TypeError("`dynamic` needs example arguments")
        try:
            return standalone_graph(source, tuple(signature), whole)
        except CompileError as error:
            if binder.make_static(error.wants_constant):
                continue
            if not any_layout:
                raise error.with_traceback(None) from None
            any_layout = False  # a few operations, such as `ravel("K")`, must know the layout


def _bound(method: types.FunctionType, receiver: Any) -> FuncGraph:
    """The object of a method is saved with it."""
    from anfjit.ir import prim

    graph = FuncGraph(method.__name__)
    graph.signature = inspect.signature(types.MethodType(method, receiver), follow_wrapped=False)
    kind: Abstract = abstract_of(receiver)
    operands: list[Any] = [
        receiver if isinstance(receiver, Cell) else External("self", Held(receiver), kind)
    ]
    for name, own in graph.signature.parameters.items():
        if own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
            raise TypeError(f"cannot export a method that takes {own}")
        operand: Any = graph.add_parameter(name)
        if own.kind is own.KEYWORD_ONLY:
            operand = graph.new_cnode(prim.make_record, Kind.KEYWORD, name, operand)
        operands.append(operand)
    graph.set_output(graph.new_cnode(method, *operands))
    return graph
