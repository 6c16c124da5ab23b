"""Whether a function calls anything that may look at its variables, as a debugger does."""

from __future__ import annotations

import ast
import builtins
import functools
import gc
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from anfjit.ir.types.classes import class_member
from anfjit.ir.types.origins import is_foreign, is_installed
from anfjit.passes.parse.scopes import NOTHING, walk
from anfjit.passes.resolve.symbols import MISSING
from anfjit.passes.split.callees import Callees, codes_within

_READERS = frozenset(
    {"breakpoint", "set_trace", "embed", "interact", "currentframe", "_getframe", "locals"}
    | {"query", "eval", "evaluate"}  # of pandas and numexpr
)
_FRAME_GETTERS = frozenset({"_getframe", "currentframe", "f_back", "f_locals"})
_COMMON_METHODS = frozenset().union(*map(dir, (list, dict, set, str, np.ndarray)))


def may_read_frame(tree: ast.AST, callees: Callees) -> bool:
    nodes = walk(tree)
    if not _READERS.isdisjoint(getattr(node, "id", getattr(node, "attr", "")) for node in nodes):
        return True
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    nested = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for callee in called:  # each call may bring another `hooks[0]`, or another parameter
        is_named = isinstance(callee, ast.Name | ast.Attribute)
        if not is_named or (callees.is_local(callee) and ast.unparse(callee) not in nested):
            return True
    reached = [callees.value(callee) for callee in called]
    reached += [x for own in called for x in callees.methods(getattr(own, "attr", "__call__"))]
    if _leads_to_a_reader(reached, callees):
        return True
    # The class of a method's owner may be out of sight, and an attribute may hold any function.
    methods = {x.attr for x in called if type(x) is ast.Attribute and callees.value(x) is MISSING}
    return bool(methods) and _may_be_readers(methods)


def may_read_callers_frame(function: types.FunctionType) -> bool:
    """Such a function counts the frames above it, so none may come between it and its caller."""
    return _leads_to_a_reader([function], Callees(function, NOTHING, {}))


def _leads_to_a_reader(reached: list[Any], callees: Callees) -> bool:
    seen: set[int] = set()
    for callee in reached:
        if id(callee) in seen:
            continue
        seen.add(id(callee))
        if issubclass(type(callee), type):
            reached.append(class_member(callee, "__init__"))
        elif type(callee) is types.MethodType:
            reached.append(callee.__func__)
        elif type(callee) is functools.partial:
            reached.append(callee.func)
        elif type(callee) is types.FunctionType:
            if _is_reader(callee):
                return True
            if not is_foreign(callee):
                reached += _named(callee, callees)
    return False


def _named(function: types.FunctionType, callees: Callees) -> Iterator[Any]:
    """What it may call: by name, as a default, or as a member of one of the user's modules."""
    codes = codes_within(function.__code__)
    names = {name for code in codes for name in code.co_names}
    values = [*callees.named_by(function, codes), *(function.__defaults__ or ())]
    yield from (*values, *(function.__kwdefaults__ or {}).values())
    if is_installed(function):
        return  # its modules would lead through the whole package
    for module in (*values, *map(sys.modules.get, names)):
        if type(module) is types.ModuleType and not is_foreign(module):
            yield from map(vars(module).get, names)


def _may_be_readers(methods: set[str]) -> bool:
    """Every function refers to the builtins, so the collector finds all that exist."""
    found = [x for x in gc.get_referrers(vars(builtins)) if type(x) is types.FunctionType]
    if types.new_class not in found:  # `gc.freeze` has hidden the older ones
        return True
    found = [x for x in found if not _FRAME_GETTERS.isdisjoint(x.__code__.co_names)]
    readers = {x.__name__ for x in found if not is_installed(x)}
    return bool(readers and (methods - _COMMON_METHODS or methods & readers))


def _is_reader(function: types.FunctionType) -> bool:
    names = {name for code in codes_within(function.__code__) for name in code.co_names}
    if _FRAME_GETTERS.isdisjoint(names):
        return False
    # A library mostly wants just its caller's line or module, for a warning or a log.
    return "f_locals" in names or not is_installed(function)
