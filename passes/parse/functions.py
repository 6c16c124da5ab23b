"""Parses a function, or one nested in it.

A nested function's graph takes what it captures as its first parameters, which `partial` binds.
A variable that can change after it is captured lives in a cell; any other is passed by value.
"""

from __future__ import annotations

import ast
import inspect
import types

from anfjit.ir import prim
from anfjit.ir.graph import FuncGraph, Node, ValueNode
from anfjit.ir.types.abstract import UNBOUND
from anfjit.passes.parse import generators, intrinsics, scopes
from anfjit.passes.parse.desugar import desugar
from anfjit.passes.parse.expressions import expression
from anfjit.passes.parse.frame import RESULT, Frame
from anfjit.passes.parse.liveness import Liveness
from anfjit.passes.parse.nested import Nested, name_of
from anfjit.passes.parse.source import Definition, find_definition
from anfjit.passes.parse.statements import Statements
from anfjit.passes.resolve.symbols import Symbol

_Parameter = inspect.Parameter


def parse_function(function: types.FunctionType) -> FuncGraph:
    definition = find_definition(function)
    frame = Frame(function, function.__name__, _closures)
    frame.graph.signature = inspect.signature(_bare(function))
    for name in frame.graph.signature.parameters:
        frame.variables[name] = frame.graph.add_parameter(name)
    _parse_body(frame, definition, _desugar(frame, _statements(definition)))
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


def _desugar(frame: Frame, body: list[ast.stmt]) -> list[ast.stmt]:
    return desugar(body, frame.refuse_at, frame.function.__globals__.get("__package__"))


def _parse_body(frame: Frame, definition: Definition, body: list[ast.stmt]) -> None:
    parameters = scopes.parameter_names(definition.args)
    if generators.is_generator(body):
        body = generators.as_closure(_desugar(frame, body), parameters, frame.refuse_at)
    body = [*body, ast.copy_location(ast.Return(None), body[-1])]
    written, shared = scopes.assigned(body), scopes.declared(body, ast.Nonlocal)
    with frame.at(definition):
        frame.graph.span = frame.span
        globals_ = scopes.declared(body, ast.Global)
        if clash := sorted(globals_.intersection(frame.function.__code__.co_freevars)):
            raise frame.refuse(f"`global {clash[0]}` inside a closure over that name")
        for name in sorted(written & (globals_ | shared - frame.cells.keys())):
            frame.cells[name] = ValueNode(Symbol(name, frame.function))
        own = written - shared - globals_ | set(parameters)
        frame.groups = scopes.function_groups(body)
        frame.local_names |= own
        frame.first_parameter = parameters[0] if parameters else None
        for name in sorted(scopes.cell_names(body, frame.is_builtin) & own):
            frame.cells[name] = frame.new_cell(frame.variables.pop(name, UNBOUND))
    Statements(frame, Liveness(body)).block(body)
    frame.graph.set_output(frame.variables[RESULT])


def _closures(outer: Frame, group: tuple[Definition, ...]) -> list[Node]:
    """The functions of a group bind the same values, so that each can make any other anew."""
    names = list(map(name_of, group))
    visible = outer.local_names | outer.variables.keys() | outer.cells.keys()
    mentioned = visible & scopes.NOTHING.union(*map(scopes.free_names, group))
    # A function that calls itself finds itself, unless its name may come to mean another.
    members = mentioned.intersection(names) - outer.cells.keys()
    captured = tuple(sorted(mentioned - members))
    defaults = {
        (tree, name): expression(outer, default)
        for tree in group
        for name, _, default in _parameters(tree.args)
        if default
    }
    bound = [*(outer.cells.get(n) or outer.peek(n) for n in captured), *defaults.values()]
    frames = [Frame(outer.function, name, _closures) for name in names]
    for tree, frame in zip(group, frames, strict=True):
        frame.graph.origin = Nested(outer.function, tree, group, captured, frozenset(outer.cells))
        labels = (*captured, *(f"{name}.default" for _, name in defaults))
        given: list[Node] = list(map(frame.graph.add_parameter, labels))
        for name, node in zip(captured, given, strict=False):
            if name in scopes.free_names(tree):
                (frame.cells if name in outer.cells else frame.variables)[name] = node
                frame.maybe_unbound.add(node)
        for name, other in zip(names, frames, strict=True):
            if name in members & scopes.free_names(tree):
                frame.variables[name] = frame.emit(prim.partial, other.graph, *given)
        own = zip(defaults, given[len(captured) :], strict=True)
        _add_parameters(frame, tree, {name: node for (owner, name), node in own if owner is tree})
        _parse_body(frame, tree, _statements(tree))
    return [outer.emit(prim.partial, frame.graph, *bound) for frame in frames]


def _add_parameters(frame: Frame, tree: Definition, defaults: dict[str, Node]) -> None:
    parameters, bound = _parameters(tree.args), len(frame.graph.parameters)
    for name, _, _ in parameters:
        frame.variables[name] = frame.graph.add_parameter(name)
    for name, default in defaults.items():
        frame.variables[name] = frame.emit(intrinsics.or_default, frame.variables[name], default)
    frame.graph.signature = inspect.Signature(
        [_Parameter(f"_bound{i}_", _Parameter.POSITIONAL_ONLY) for i in range(bound)]
        + [
            _Parameter(n.replace(".", "_"), kind, default=UNBOUND if default else _Parameter.empty)
            for n, kind, default in parameters
        ]
    )


def _parameters(given: ast.arguments) -> list[tuple[str, inspect._ParameterKind, ast.expr | None]]:
    kinds: list[inspect._ParameterKind] = [_Parameter.POSITIONAL_ONLY] * len(given.posonlyargs)
    kinds += [_Parameter.POSITIONAL_OR_KEYWORD] * len(given.args)
    defaults = [None] * (len(kinds) - len(given.defaults)) + given.defaults
    found = list(zip([*given.posonlyargs, *given.args], kinds, defaults, strict=True))
    found += [(given.vararg, _Parameter.VAR_POSITIONAL, None)] if given.vararg else []
    found += [(a, _Parameter.KEYWORD_ONLY, d) for a, d in zip(given.kwonlyargs, given.kw_defaults)]
    found += [(given.kwarg, _Parameter.VAR_KEYWORD, None)] if given.kwarg else []
    return [(argument.arg, kind, default) for argument, kind, default in found]
