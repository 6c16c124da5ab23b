"""Whether a function calls anything that may look at its variables, as a debugger does."""

from __future__ import annotations

import ast
import builtins
import functools
import gc
import types

import numpy as np

from anfjit.ir.types.classes import class_member
from anfjit.ir.types.origins import is_foreign, is_installed
from anfjit.passes.parse.scopes import walk
from anfjit.passes.resolve.symbols import MISSING
from anfjit.passes.split.callees import Callees

_READERS = frozenset(
    {"breakpoint", "set_trace", "embed", "interact", "currentframe", "_getframe", "locals"}
    | {"query", "eval", "evaluate"}  # of pandas and numexpr
)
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
    if _leads_to_a_reader(called, callees):
        return True
    # The class of a method's owner may be out of sight, and an attribute may hold any function.
    methods = {x.attr for x in called if type(x) is ast.Attribute and callees.value(x) is MISSING}
    return bool(methods) and _may_be_readers(methods)


def _leads_to_a_reader(called: list[ast.expr], callees: Callees) -> bool:
    reached = [callees.value(callee) for callee in called]
    reached += [x for own in called for x in callees.methods(getattr(own, "attr", "__call__"))]
    for callee in reached:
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
                named = callees.named_by(callee, [callee.__code__])
                reached += [x for x in named if not any(x is known for known in reached)]
    return False


def _may_be_readers(methods: set[str]) -> bool:
    """Every function refers to the builtins, so the collector finds all that exist."""
    found = [x for x in gc.get_referrers(vars(builtins)) if type(x) is types.FunctionType]
    if types.new_class not in found:  # `gc.freeze` has hidden the older ones
        return True
    readers = {x.__name__ for x in found if _is_reader(x) and not is_installed(x)}
    return bool(readers and (methods - _COMMON_METHODS or methods & readers))


def _is_reader(function: types.FunctionType) -> bool:
    return "f_locals" in function.__code__.co_names
