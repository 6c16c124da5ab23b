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

from anfjit.ir.abi.python_calls import called, site_of
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, ValueNode, all_graphs, all_nodes
from anfjit.ir.types import records
from anfjit.ir.types.abstract import (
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
from anfjit.ir.types.contents import recursive_type_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.origins import is_foreign
from anfjit.passes.library.python.models import Reads, has_models
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.nested import Nested
from anfjit.passes.specialize.interpreter import Interpreter, PythonCalls

_READERS = ("numpy", "scipy", "math", "cmath", "statistics")
_FORMATTERS = (print, str, repr, format, str.join, intrinsics.format_text)
# They neither change nor keep a container, but may pass on its items.
_COPIERS = (len, sum, min, max, sorted, any, all, tuple, list, set, frozenset, dict, deque, Counter)
_VIEWS = (Kind.DICT_KEYS, Kind.DICT_VALUES, Kind.DICT_ITEMS)


def _is_library(value: Any) -> bool:
    """Whether a constant runs none of the user's code, and holds none of the user's objects."""
    if isinstance(value, np.vectorize):
        return _is_library(value.pyfunc)
    if isinstance(value, np.ufunc):  # `frompyfunc` makes one whose only loop is over objects
        return not set("".join(value.types)) <= set("O->")
    if isinstance(value, types.BuiltinFunctionType | types.MethodType):
        return not isinstance(value.__self__, list | dict | set) and _is_library(value.__self__)
    if isinstance(value, types.FunctionType | types.ModuleType | type):
        return is_foreign(value)
    return not isinstance(value, Nested | Wrapper) and is_foreign(type(value))


def _is_numerical(function: Any) -> bool:
    home = getattr(function, "__module__", None) or type(function).__module__
    return _is_library(function) and str(home).partition(".")[0] in _READERS


def can_hand_over(abstract: Abstract) -> bool:
    """Whether a value can reach Python, now or once its parts have been left to Python."""
    for part in _surface(abstract):
        if isinstance(part, Tuple) and part.kind == Kind.CLOSURE:
            origin = part.label.graph.origin
            if origin is None or origin.codes is None:
                return False
        elif isinstance(part, Tuple) and part.kind not in (*records.VISIBLE, *_VIEWS, Kind.PARTIAL):
            return False
    return True


def _surface(abstract: Abstract) -> list[Abstract]:
    """The parts of a type that lie in no mutable container."""
    parts = [abstract]
    for part in parts:
        match part:
            case Tuple(items=inner) | Union(members=inner):
                parts.extend(inner)
            case Container(kind=Kind.SEQUENCE, item=item):
                parts.append(item)
    return parts


def exposed(s: Interpreter, top: FuncGraph, calls: list[CNode]) -> dict[object, CompileError]:
    """The keys of all that `calls` could reach and that is not Python's yet, each with a cause."""
    if not calls:
        return {}
    reads, python = s.state(Reads), s.state(PythonCalls)
    values = [item for node in all_nodes(top) for item in node.inputs]
    values += [graph.output for graph in all_graphs(top)]
    inputs = {value.type for value in (*top.parameters, *values) if not isinstance(value, CNode)}
    parts = [part for abstract in inputs for part in parts_of(abstract)]
    has_copies = reads.variables or any(map(_is_copy, parts))
    if s.bindings.results is not None and not stores_outside(top):
        has_copies = False  # Python sees what compiled code does, and a check follows each call
    keys = {site: key for key, site in s.heap.sites.items()}
    found: dict[object, CompileError] = {}
    for call in calls:
        given = [part for operand in called(call)[1] for part in parts_of(operand.type)]
        runs_users_code = any(_may_run_users_code(part, OBJECT in parts) for part in given)
        # Python could change a cell that has been read, or use a weight unseen by a derivative.
        # But a gradient cannot run in Python, so it keeps a call that only logs.
        gets_models = any(has_models(operand.type) for operand in call.operands)
        result = python.under_derivative.get(call)
        only_logs = result is not None and (isinstance(result, ValueNode) or result not in values)
        if reads.models and (gets_models or (runs_users_code and not only_logs)):
            names_users_code = any(_may_run_users_code(part, False) for part in given)
            if gets_models or names_users_code or result is None or not (site := site_of(call)):
                raise python.reasons[call]
            site.is_self_contained = True  # which only the call itself can show
        # Python cannot resize a buffer while compiled code holds its memory.
        if any(map(_is_resizable, parts if runs_users_code else given)):
            raise python.reasons[call]
        for key in _handed_over(call, keys):
            found.setdefault(key, python.reasons[call])
        if has_copies and runs_users_code:
            found.setdefault(OUTSIDE, python.reasons[call])
    return found


def stores_outside(top: FuncGraph) -> bool:
    """Whether compiled code changes one of Python's containers, or assigns a global."""
    stores = (node for node in all_nodes(top) if getattr(node.callee, "writes", False))
    return any(_is_copy(node.inputs[1].type) for node in stores)


def _is_resizable(part: Abstract) -> bool:
    return isinstance(part, Tuple) and part.kind == Kind.BUFFER and part.label is not bytes


def _is_copy(part: Abstract) -> bool:
    return isinstance(part, Container) and OUTSIDE in part.sites and part.kind != Kind.SEQUENCE


def _may_run_users_code(part: Abstract, has_objects: bool) -> bool:
    """With no objects from outside, every object was made by one of the calls."""
    if isinstance(part, Const):
        return not (isinstance(part.value, enum.Enum) or _is_library(part.value))
    return part == OBJECT and has_objects


def _handed_over(call: CNode, keys: dict[Site, object]) -> Iterator[object]:
    function, given = called(call)
    kinds = [operand.type for operand in given]
    reads = only_reads(function, kinds)
    for abstract in kinds:
        if _is_plain(abstract) and (reads or _copies(function, abstract)):
            continue
        for part in _surface(abstract):
            match part:
                case Container() if (link := recursive_type_of(part)) is not None:
                    yield from [link.key, *[OUTSIDE] * (OUTSIDE in part.sites)]
                case Container(sites=sites) if part.kind != Kind.SEQUENCE:
                    yield from [OUTSIDE] if OUTSIDE in sites else [keys[site] for site in sites]
                case Tuple(kind=Kind.CLOSURE, label=code):
                    yield code.graph
                case Tuple(kind=Kind.PARTIAL):
                    yield functools.partial
                case Tuple(kind=kind) if kind not in (*records.VISIBLE, *_VIEWS):
                    raise CompileError(f"cannot hand a {kind} to Python", call.span)


def _is_plain(abstract: Abstract) -> bool:
    """Whether a copy of the value is as good to read as the value."""
    return not any(
        part.kind not in records.VISIBLE
        if isinstance(part, Tuple)
        else isinstance(part, Container) and part.kind in (Kind.INSTANCE, Kind.CELL)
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
    if not _is_numerical(function):
        return False
    if "shuffle" in getattr(function, "__name__", ""):
        return False
    # A function among the arguments may be called with the others.
    return not any(map(_may_be_a_callback, (part for x in kinds[1:] for part in parts_of(x))))


def _may_be_a_callback(part: Abstract) -> bool:
    if isinstance(part, Const):
        return callable(part.value) and not _is_library(part.value)
    return part == OBJECT or (isinstance(part, Tuple) and part.kind in (Kind.CLOSURE, Kind.PARTIAL))
