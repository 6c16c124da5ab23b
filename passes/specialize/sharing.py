"""Finds what a call into Python could see or change, so that the next attempt leaves it to Python.

Compiled code holds containers and closures in forms of its own. One that Python code can reach is
a Python object from the start instead. So there is one copy of it, which may hold anything.
"""

from __future__ import annotations

import enum
import functools
import types
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from anfjit.ir import prim, records
from anfjit.ir.abstract import (
    OBJECT,
    OUTSIDE,
    Abstract,
    Const,
    Container,
    Site,
    Tuple,
    Union,
    members_of,
    parts_of,
)
from anfjit.ir.contents import link_of
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, all_nodes
from anfjit.ir.source import Span
from anfjit.passes import intrinsics
from anfjit.passes.library.language.models import has_models
from anfjit.passes.parse.nested import Nested
from anfjit.passes.specialize.interpreter import Interpreter

_READERS = ("numpy", "scipy", "math", "cmath", "statistics")
# Their code reaches nothing of the user's but what it is given.
_SELF_CONTAINED = frozenset(
    {*_READERS, "anfjit", "builtins", "collections", "copy", "datetime", "decimal", "fractions"}
    | {"functools", "itertools", "json", "operator", "random", "re", "string", "time"}
)
_FORMATTERS = (print, str, repr, format, str.join, intrinsics.format_text)
# They neither change nor keep a container, but may pass on its items.
_COPIERS = (len, sum, min, max, sorted, any, all, tuple, list, set, frozenset, dict, deque, Counter)
_VIEWS = ("dict_keys", "dict_values", "dict_items")


def package_of(value: Any) -> str:
    if isinstance(value, np.vectorize):
        return package_of(value.pyfunc)
    if isinstance(value, np.ufunc):  # `frompyfunc` makes one whose only loop is over objects
        return "" if set("".join(value.types)) <= set("O->") else "numpy"
    if isinstance(value, types.FunctionType):
        name = value.__globals__.get("__name__")
    elif isinstance(value, types.ModuleType):
        name = value.__name__
    elif isinstance(value, types.BuiltinFunctionType):
        owner = value.__self__
        if isinstance(owner, list | dict | set):
            return ""
        return package_of(owner) if owner is not None else str(value.__module__).partition(".")[0]
    else:
        name = getattr(value, "__module__", None) or type(value).__module__
    return str(name).partition(".")[0].lstrip("_")


def can_hand_over(abstract: Abstract) -> bool:
    """Whether a value can reach Python, now or once its parts have been left to Python."""
    for part in _surface(abstract):
        if isinstance(part, Tuple) and part.kind == "closure":
            origin = part.label.graph.origin
            if origin is None or origin.codes is None:
                return False
        elif isinstance(part, Tuple) and part.kind not in (*records.VISIBLE, *_VIEWS, "partial"):
            return False
    return True


def _surface(abstract: Abstract) -> list[Abstract]:
    """The parts of a type that lie in no mutable container."""
    parts = [abstract]
    for part in parts:
        match part:
            case Tuple(items=inner) | Union(members=inner):
                parts.extend(inner)
            case Container(kind="sequence", item=item):
                parts.append(item)
    return parts


def exposed(s: Interpreter, top: FuncGraph, calls: list[CNode]) -> dict[object, CompileError]:
    """The keys of all that `calls` could reach and that is not Python's yet, each with a cause."""
    if not calls:
        return {}
    values = [item for node in all_nodes(top) for item in node.inputs]
    inputs = {value.type for value in (*top.parameters, *values) if not isinstance(value, CNode)}
    parts = [part for abstract in inputs for part in parts_of(abstract)]
    has_copies = s.uses_variables or any(map(_is_copy, parts))
    keys = {site: key for key, site in s.sites.items()}
    found: dict[object, CompileError] = {}
    for call in calls:
        # An attribute of a cell is read once, so no Python code may come between.
        gets_models = any(has_models(operand.type) for operand in call.operands)
        if s.reads_models and (gets_models or _may_run_users_code(call, OBJECT in parts)):
            # A gradient cannot run in Python, so it keeps a call that only logs.
            if gets_models or call not in s.under_derivative or call in values:
                raise s.reasons[call]
        # Python cannot resize a buffer while compiled code holds its memory.
        given = (part for operand in call.operands for part in parts_of(operand.type))
        if any(map(_is_resizable, parts if _may_run_users_code(call, OBJECT in parts) else given)):
            raise s.reasons[call]
        for key in _handed_over(call, keys):
            found.setdefault(key, s.reasons[call])
        if has_copies and _may_run_users_code(call, has_objects=OBJECT in parts):
            found.setdefault(OUTSIDE, s.reasons[call])
    return found


def costs_more_than_it_saves(top: FuncGraph, calls: list[CNode], causes: set[Span | None]) -> bool:
    """Whether sharing alone has put calls into Python in all of the most deeply nested loops.

    An operation through such a call is several times slower than in CPython. `causes` are the
    places of the calls that had to be made anyway.
    """
    induced = {call for call in calls if call.span not in causes}
    deepest = {True: 0, False: 0}  # of the loops that sharing alone has spoilt, and of the others
    pending, seen = [(top, 0)], {top}
    for graph, depth in pending:
        for node in graph.order:
            is_loop = node.callee is prim.for_range or node.callee is prim.while_loop
            if is_loop:
                inside = {x for region in node.regions for x in all_nodes(region)}.intersection(
                    calls
                )
                is_spoilt = bool(inside) and inside <= induced
                deepest[is_spoilt] = max(deepest[is_spoilt], depth + 1)
            pending += [(inner, depth + is_loop) for inner in node.graphs if inner not in seen]
            seen.update(node.graphs)
    return deepest[True] > deepest[False]


def _is_resizable(part: Abstract) -> bool:
    return isinstance(part, Tuple) and part.kind == "buffer" and part.label is not bytes


def _is_copy(part: Abstract) -> bool:
    return isinstance(part, Container) and OUTSIDE in part.sites and part.kind != "sequence"


def _may_run_users_code(call: CNode, has_objects: bool) -> bool:
    """With no objects from outside, every object was made by one of the calls."""
    for part in (part for operand in call.operands for part in parts_of(operand.type)):
        if part == OBJECT and has_objects:
            return True
        if isinstance(part, Const) and not isinstance(part.value, enum.Enum):
            if isinstance(part.value, Nested) or package_of(part.value) not in _SELF_CONTAINED:
                return True
    return False


def _handed_over(call: CNode, keys: dict[Site, object]) -> Iterator[object]:
    assert call.callee is prim.py_call
    function, kinds = getattr(call.inputs[1], "value", None), [x.type for x in call.operands]
    reads = only_reads(function, kinds)
    for abstract in kinds:
        if _is_plain(abstract) and (reads or _copies(function, abstract)):
            continue
        for part in _surface(abstract):
            match part:
                case Container() if (link := link_of(part)) is not None:
                    yield link.key
                case Container(sites=sites) if part.kind != "sequence":
                    yield from [OUTSIDE] if OUTSIDE in sites else [keys[site] for site in sites]
                case Tuple(kind="closure", label=code):
                    yield code.graph
                case Tuple(kind="partial"):
                    yield functools.partial
                case Tuple(kind=kind) if kind not in (*records.VISIBLE, *_VIEWS):
                    raise CompileError(f"cannot hand a {kind} to Python", call.span)


def _is_plain(abstract: Abstract) -> bool:
    """Whether a copy of the value is as good to read as the value."""
    return not any(
        part.kind not in records.VISIBLE
        if isinstance(part, Tuple)
        else isinstance(part, Container) and part.kind in ("instance", "cell")
        for part in parts_of(abstract)
    )


def _copies(function: Any, abstract: Abstract) -> bool:
    inner = (part for member in members_of(abstract) for part in parts_of(member)[1:])
    is_flat = not any(isinstance(part, Container) for part in inner)
    return is_flat and any(function is copier for copier in _COPIERS)


def only_reads(function: Any, kinds: list[Abstract]) -> bool:
    """Whether a call is known to neither change nor keep the lists that it is given."""
    if any(function is formatter for formatter in _FORMATTERS):
        return True
    if package_of(function) not in _READERS:
        return False
    if "shuffle" in getattr(function, "__name__", ""):
        return False
    # A function among the arguments may be called with the others.
    return not any(map(_may_be_a_callback, (part for x in kinds[1:] for part in parts_of(x))))


def _may_be_a_callback(part: Abstract) -> bool:
    if isinstance(part, Const):
        return callable(part.value) and package_of(part.value) not in (*_READERS, "builtins")
    return part == OBJECT or (isinstance(part, Tuple) and part.kind in ("closure", "partial"))
