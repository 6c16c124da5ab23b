"""Has CPython compile a syntax tree as if it stood where another function is defined."""

from __future__ import annotations
import __future__

import ast
import copy
import itertools
import types
import warnings
from typing import Any

from anfjit.passes.parse import trees

_LITERALS = (type(None), type(Ellipsis), bool, int, float, complex, str, bytes)


def function_like(original: types.FunctionType, tree: ast.FunctionDef) -> types.FunctionType:
    """It shares the original's globals and cells. The tree's constants may be any objects."""
    code, objects = original.__code__, dict[str, Any]()
    owner = _class_around(code)
    members = ast.ClassDef(
        name=owner,
        bases=[],
        keywords=[],
        body=[_with_placeholders(tree, objects)],
        decorator_list=[],
    )
    hiding = [] if owner in code.co_freevars else [ast.Global([owner])]
    scope = trees.function("scope", list(code.co_freevars), [*hiding, members])
    module = ast.Module([trees.placed(scope, tree)], [])
    with warnings.catch_warnings(action="ignore"):  # of placeholders that are called
        flags = code.co_flags & __future__.annotations.compiler_flag
        made = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    for _ in ("scope", "class", "function"):
        made = next(item for item in made.co_consts if isinstance(item, types.CodeType))
    made = _restored(made, objects, made.co_qualname, code.co_qualname)
    cells = dict(zip(code.co_freevars, original.__closure__ or ()))
    closure = tuple(cells[name] for name in made.co_freevars)
    return types.FunctionType(made, original.__globals__, original.__name__, None, closure)


def _class_around(code: types.CodeType) -> str:
    """Its name goes in front of private names. A class called `_` leaves them alone."""
    scopes = itertools.pairwise(code.co_qualname.split("."))
    return ["_", *(name for name, inner in scopes if name[0] != "<" and inner != "<locals>")][-1]


def _with_placeholders(tree: Any, objects: dict[str, Any]) -> Any:
    if isinstance(tree, list):
        return [_with_placeholders(item, objects) for item in tree]
    if not isinstance(tree, ast.AST):
        return tree
    twin = copy.copy(tree)
    if not isinstance(twin, ast.Constant):
        for name, child in ast.iter_fields(tree):
            setattr(twin, name, _with_placeholders(child, objects))
    elif type(twin.value) not in _LITERALS:
        placeholder = f"\0anfjit object {len(objects)}"
        objects[placeholder], twin.value = twin.value, placeholder
    return twin


def _restored(constant: Any, objects: dict[str, Any], old_name: str, name: str) -> Any:
    if type(constant) is tuple:
        return tuple(_restored(item, objects, old_name, name) for item in constant)
    if type(constant) is str and constant.startswith(f"{old_name}.<locals>."):
        return name + constant.removeprefix(old_name)  # the `__qualname__` of a nested class
    if not isinstance(constant, types.CodeType):
        return objects.get(constant, constant) if type(constant) is str else constant
    return constant.replace(
        co_consts=_restored(constant.co_consts, objects, old_name, name),
        co_qualname=name + constant.co_qualname.removeprefix(old_name),
    )
