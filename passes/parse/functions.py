"""Parses a function, or one nested in it.

A nested function's graph takes what it captures as its first parameters, which `partial` binds.
A variable that can change after it is captured lives in a cell; any other is passed by value.
"""

from __future__ import annotations

import ast
import inspect
import types

from anfjit.ir import prim
from anfjit.ir.abstract import UNBOUND
from anfjit.ir.graph import FuncGraph, Node
from anfjit.passes import intrinsics
from anfjit.passes.parse import generators, scopes
from anfjit.passes.parse.desugar import desugar
from anfjit.passes.parse.expressions import expression
from anfjit.passes.parse.frame import RESULT, Frame
from anfjit.passes.parse.liveness import Liveness
from anfjit.passes.parse.source import Definition, find_definition
from anfjit.passes.parse.statements import Statements

_Parameter = inspect.Parameter


def parse_function(function: types.FunctionType) -> FuncGraph:
    definition = find_definition(function)
    frame = Frame(function, function.__name__, _closure)
    frame.graph.signature = inspect.signature(_bare(function))
    for name in frame.graph.signature.parameters:
        frame.variables[name] = frame.graph.add_parameter(name)
    _parse_body(frame, definition, desugar(_statements(definition), frame.refuse_at))
    return frame.graph


def _bare(function: types.FunctionType) -> types.FunctionType:
    """A copy without the attributes by which a wrapper claims another's signature."""
    bare = types.FunctionType(
        function.__code__, {}, function.__name__, function.__defaults__, function.__closure__
    )
    bare.__kwdefaults__ = function.__kwdefaults__
    return bare


def _statements(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.FunctionDef):
        return definition.body
    return [ast.copy_location(ast.Return(definition.body), definition.body)]


def _parse_body(frame: Frame, definition: Definition, body: list[ast.stmt]) -> None:
    parameters = scopes.parameter_names(definition.args)
    if generators.is_generator(body):
        body = generators.as_closure(desugar(body, frame.refuse_at), parameters, frame.refuse_at)
    body = [*body, ast.copy_location(ast.Return(None), body[-1])]
    written, shared = scopes.assigned(body), scopes.declared(body, ast.Nonlocal)
    with frame.at(definition):
        frame.graph.span = frame.span
        for name in written & (scopes.declared(body, ast.Global) | shared - frame.cells.keys()):
            raise frame.refuse(f"an assignment to `{name}`, which belongs to Python")
        own = written - shared | set(parameters)
        frame.local_names |= own
        frame.first_parameter = parameters[0] if parameters else None
        for name in sorted(scopes.cell_names(body, frame.is_builtin) & own):
            frame.cells[name] = frame.new_cell(frame.variables.pop(name, UNBOUND))
    Statements(frame, Liveness(body)).block(body)
    frame.graph.set_output(frame.variables[RESULT])


def _closure(outer: Frame, tree: Definition) -> Node:
    name = tree.name if isinstance(tree, ast.FunctionDef) else "<lambda>"
    visible = outer.local_names | outer.variables.keys() | outer.cells.keys()
    captured = sorted(scopes.free_names(tree) & visible)
    # A function that calls itself finds itself, unless its name may come to mean another.
    is_recursive = name in captured and name not in outer.cells
    if is_recursive and getattr(tree, "decorator_list", None):
        raise outer.refuse("a decorated function that calls itself, inside a function")
    captured = [n for n in captured if not (is_recursive and n == name)]
    parameters = _parameters(tree.args)
    defaults = {n: expression(outer, default) for n, _, default in parameters if default}
    bound = [*(outer.cells.get(n) or outer.peek(n) for n in captured), *defaults.values()]

    frame = Frame(outer.function, name, _closure)
    given = [frame.graph.add_parameter(n) for n in (*captured, *(f"{n}.default" for n in defaults))]
    for captured_name, node in zip(captured, given, strict=False):
        (frame.cells if captured_name in outer.cells else frame.variables)[captured_name] = node
        frame.maybe_unbound.add(node)
    for parameter, _, _ in parameters:
        frame.variables[parameter] = frame.graph.add_parameter(parameter)
    for parameter, default in zip(defaults, given[len(captured) :], strict=True):
        passed = frame.variables[parameter]
        frame.variables[parameter] = frame.emit(intrinsics.or_default, passed, default)
    if is_recursive:
        frame.variables[name] = frame.emit(prim.partial, frame.graph, *given)
    frame.graph.signature = inspect.Signature(
        [_Parameter(f"_bound{i}_", _Parameter.POSITIONAL_ONLY) for i in range(len(given))]
        + [
            _Parameter(n.replace(".", "_"), kind, default=UNBOUND if default else _Parameter.empty)
            for n, kind, default in parameters
        ]
    )
    _parse_body(frame, tree, _statements(tree))
    return outer.emit(prim.partial, frame.graph, *bound)


def _parameters(given: ast.arguments) -> list[tuple[str, inspect._ParameterKind, ast.expr | None]]:
    kinds: list[inspect._ParameterKind] = [_Parameter.POSITIONAL_ONLY] * len(given.posonlyargs)
    kinds += [_Parameter.POSITIONAL_OR_KEYWORD] * len(given.args)
    defaults = [None] * (len(kinds) - len(given.defaults)) + given.defaults
    found = list(zip([*given.posonlyargs, *given.args], kinds, defaults, strict=True))
    found += [(given.vararg, _Parameter.VAR_POSITIONAL, None)] if given.vararg else []
    found += [(a, _Parameter.KEYWORD_ONLY, d) for a, d in zip(given.kwonlyargs, given.kw_defaults)]
    found += [(given.kwarg, _Parameter.VAR_KEYWORD, None)] if given.kwarg else []
    return [(argument.arg, kind, default) for argument, kind, default in found]
