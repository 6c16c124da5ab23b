"""Guesses from the names in a call whether it needs Python, or has work that is worth compiling.

The guesses only decide where a function is cut, and which dead variables it keeps for whoever looks
at its frame, so they have no guards.
"""

from __future__ import annotations

import ast
import dis
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from anfjit.ir.types.abstract import OBJECT
from anfjit.ir.types.markers import IMPLEMENTATIONS, Wrapper
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.values import abstract_of
from anfjit.passes import library
from anfjit.passes.parse.scopes import Names, own_nodes, walk
from anfjit.passes.parse.source import is_library
from anfjit.passes.resolve.symbols import MISSING, Symbol

_REDUCTIONS = ("all", "any", "max", "mean", "min", "sum")
_FUSING = (np.where, np.clip, abs, *(getattr(np, name) for name in _REDUCTIONS))
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.AugAssign)
_PLAIN = (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.keyword)
_ROUTINES = (types.BuiltinFunctionType, np.ufunc, type(np.sum), type(np.random.default_rng))
_LONG_FORMULA = 6  # operators in a helper that has no loop


def codes_within(outer: types.CodeType) -> list[types.CodeType]:
    codes = [outer]
    for code in codes:
        codes += [item for item in code.co_consts if isinstance(item, types.CodeType)]
    return codes


class Callees:
    def __init__(
        self, function: types.FunctionType, local_names: Names, arguments: Mapping[str, Any]
    ) -> None:
        self._function, self._locals, self._arguments = function, local_names, arguments
        self._has_work: dict[types.FunctionType, bool] = {}
        known = [*function.__globals__.values(), *arguments.values()]
        known += [Symbol(name, function).read() for name in function.__code__.co_freevars]
        modules = [x for x in known if type(x) is types.ModuleType and not is_foreign(x)]
        known += [value for module in modules for value in vars(module).values()]
        classes = {x if issubclass(type(x), type) else type(x) for x in known}
        self._classes = {base for cls in classes for base in cls.__mro__ if not is_foreign(base)}

    def value(self, tree: ast.expr) -> Any:
        """What a dotted name stands for now, as far as modules lead; or MISSING."""
        match tree:
            case ast.Name(id=name) if name in self._locals:
                return self._arguments.get(name, MISSING)
            case ast.Name(id=name):
                return Symbol(name, self._function).read()
            case ast.Attribute(value=owner, attr=name):
                if type(module := self.value(owner)) is types.ModuleType:
                    return vars(module).get(name, MISSING)
        return MISSING

    def is_local(self, tree: ast.expr) -> bool:
        return isinstance(tree, ast.Name) and tree.id in self._locals

    def needs_python(self, tree: ast.AST) -> bool:
        calls = (node for node in walk(tree) if isinstance(node, ast.Call))
        suspends = any(isinstance(x, ast.Yield | ast.YieldFrom) for x in own_nodes([tree]))
        return suspends or any(self._is_left_to_python(call.func) for call in calls)

    def _is_left_to_python(self, callee: ast.expr) -> bool:
        """`print` would compile, but then a call whose integer grows could not be redone."""
        root = callee
        while isinstance(root, ast.Attribute):
            root = root.value
        if self.is_local(root):
            return False  # the next call may bring something else
        if (found := self.value(callee)) is MISSING:
            owner = self.value(callee.value) if isinstance(callee, ast.Attribute) else MISSING
            return owner is not MISSING and is_foreign(type(owner)) and abstract_of(owner) == OBJECT
        if library.rule_for(found) is not None or id(found) in IMPLEMENTATIONS:
            return found is print
        if issubclass(type(found), type):
            return is_foreign(found) and not issubclass(found, BaseException)
        if type(found) is types.FunctionType:
            return is_foreign(found) and not is_library(found)
        return abstract_of(found) == OBJECT or type(found) in _ROUTINES

    def fusable_operations(self, tree: ast.stmt) -> int | None:
        """How many a statement has, or None unless it is made of elementwise arithmetic alone."""
        if not isinstance(tree, ast.Assign | ast.AugAssign | ast.Return):
            return None
        nodes = walk(tree)
        for node in nodes:
            if node is not tree and not isinstance(node, (*_ARITHMETIC, *_PLAIN)):
                return None
            if isinstance(getattr(node, "op", None), ast.MatMult):
                return None
            if isinstance(node, ast.Call) and not self._fuses(node.func):
                return None
        return sum(isinstance(node, _ARITHMETIC) for node in nodes)

    def _fuses(self, callee: ast.expr) -> bool:
        if (found := self.value(callee)) is MISSING:
            return isinstance(callee, ast.Attribute) and callee.attr in _REDUCTIONS
        if type(found) is np.ufunc:
            return found.signature is None and library.rule_for(found) is not None
        return any(found is function for function in _FUSING)

    def is_itself(self, callee: ast.expr) -> bool:
        found = self.value(callee)
        return (found.__wrapped__ if issubclass(type(found), Wrapper) else found) is self._function

    def may_have_work(self, callee: ast.expr) -> bool:
        """A method is known by its name alone, among the user's classes that are in sight."""
        found = self.value(callee)
        if found is MISSING and isinstance(callee, ast.Attribute):
            return any(map(self._is_worth_compiling, self.methods(callee.attr)))
        return self._is_worth_compiling(
            found.__func__ if type(found) is types.MethodType else found
        )

    def methods(self, name: str) -> Iterator[Any]:
        for cls in self._classes:
            member: Any = vars(cls).get(name)
            yield member.__func__ if type(member) in (staticmethod, classmethod) else member

    def named_by(self, function: Any, codes: list[types.CodeType]) -> Iterator[Any]:
        """The values and the methods that the names in a function's code may stand for."""
        for name in (name for code in codes for name in (*code.co_names, *code.co_freevars)):
            yield from (Symbol(name, function).read(), *self.methods(name))

    def _is_worth_compiling(self, function: Any) -> bool:
        """Whether it has a loop, a recursion or a long formula, or calls what has."""
        if type(function) is not types.FunctionType or is_foreign(function):
            return False
        if function not in self._has_work:
            self._has_work[function] = True  # which is the answer if it is met again
            codes = codes_within(function.__code__)
            steps = [step.opname for code in codes for step in dis.get_instructions(code)]
            self._has_work[function] = (
                any("BACKWARD" in step for step in steps)
                or steps.count("BINARY_OP") >= _LONG_FORMULA
                or any(map(self._is_worth_compiling, self.named_by(function, codes)))
            )
        return self._has_work[function]
