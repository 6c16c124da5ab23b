"""Makes the Python function that a nested `def` or `lambda` stands for, for Python to call."""

from __future__ import annotations

import ast
import functools
import types
from dataclasses import dataclass
from typing import Any

from anfjit.ir.types.abstract import UNBOUND
from anfjit.passes.parse.source import Definition, is_library, nested_code
from anfjit.passes.resolve.symbols import Symbol


def name_of(tree: Definition) -> str:
    return tree.name if isinstance(tree, ast.FunctionDef) else "<lambda>"


@dataclass(frozen=True, eq=False)
class Nested:
    """Called with what a closure binds: the `captured` variables, then the group's defaults."""

    outermost: types.FunctionType
    tree: Definition
    group: tuple[Definition, ...]  # it, and the functions beside it that it finds by name
    captured: tuple[str, ...]
    cells: frozenset[str]  # those of the captured variables that come as cells

    @functools.cached_property
    def codes(self) -> list[types.CodeType] | None:
        """None if the parser made the function up, or if it is part of the library."""
        found = [nested_code(self.outermost.__code__, tree) for tree in self.group]
        codes = [code for code in found if code is not None]
        known = {*self.captured, *self.outermost.__code__.co_freevars, *map(name_of, self.group)}
        is_whole = len(codes) == len(found) and all(known >= set(c.co_freevars) for c in codes)
        return codes if is_whole and not is_library(self.outermost) else None

    @functools.cached_property
    def without_captures(self) -> types.FunctionType:
        return self()

    def __call__(self, *bound: Any) -> types.FunctionType:
        outermost, defaults = self.outermost, iter(bound[len(self.captured) :])
        cells = dict(zip(outermost.__code__.co_freevars, outermost.__closure__ or ()))
        own = {name_of(tree): types.CellType() for tree in self.group}
        cells |= own
        for name, value in zip(self.captured, bound):
            if name not in self.cells:
                cells[name] = types.CellType() if value is UNBOUND else types.CellType(value)
            elif not isinstance(value, Symbol):
                cells[name] = value
        for tree, code in zip(self.group, self.codes or (), strict=True):
            closure = tuple(cells[name] for name in code.co_freevars)
            positional = tuple(next(defaults) for _ in tree.args.defaults) or None
            made = types.FunctionType(code, outermost.__globals__, None, positional, closure)
            named = zip(tree.args.kwonlyargs, tree.args.kw_defaults, strict=True)
            made.__kwdefaults__ = {a.arg: next(defaults) for a, given in named if given} or None
            own[name_of(tree)].cell_contents = made
        return own[name_of(self.tree)].cell_contents
