"""Small builders of syntax trees, for the rewrites that come before parsing."""

from __future__ import annotations

import ast
from typing import Any, TypeVar

T = TypeVar("T", bound=ast.AST)


class Unchecked(ast.Name):
    """Reads a local variable that may hold UNBOUND, and gives that without an error."""


def value(item: Any) -> ast.expr:
    """An expression as it is, and anything else as a constant. The parser takes any object."""
    return item if isinstance(item, ast.expr) else ast.Constant(item)


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def assign(name: str, item: Any) -> ast.stmt:
    return ast.Assign([store(name)], value(item))


def call(function: Any, *arguments: Any) -> ast.expr:
    return ast.Call(value(function), [value(argument) for argument in arguments], [])


def compare(left: ast.expr, op: type[ast.cmpop], right: Any) -> ast.expr:
    return ast.Compare(left, [op()], [value(right)])


def all_of(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), [*tests, value(True)])


def any_of(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.Or(), [*tests, value(False)])


def when(test: ast.expr, body: list[ast.stmt], orelse: list[ast.stmt] | None = None) -> ast.stmt:
    return ast.If(test, body, orelse or [])


def function(name: str, parameters: list[str], body: list[ast.stmt]) -> ast.FunctionDef:
    arguments = ast.arguments([], [ast.arg(p) for p in parameters], None, [], [], None, [])
    return ast.FunctionDef(name=name, args=arguments, body=body, decorator_list=[])


def placed(tree: T, like: ast.AST) -> T:
    """Give the nodes that have no place in the source that of `like`."""
    return ast.fix_missing_locations(ast.copy_location(tree, like))


def hidden(purpose: str, near: ast.AST) -> str:
    """A variable's name that no program can use."""
    return f".{purpose}{getattr(near, 'lineno', 0)}_{getattr(near, 'col_offset', 0)}"
