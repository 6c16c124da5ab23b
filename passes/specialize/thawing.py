"""Gives a call the lists that `frozen_lists` turned into tuples, where it could tell them apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, Node, ValueNode, all_nodes
from anfjit.ir.types.abstract import Abstract, Array, Tuple, members_of, parts_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.models import Weight
from anfjit.ir.types.values import constant_type, is_known, known_value
from anfjit.passes.library.meta import is_string, kind_of
from anfjit.passes.library.numpy.overrides import is_structured
from anfjit.passes.resolve.frozen_lists import BUILDERS, holds_frozen, is_frozen, takes_sequences
from anfjit.passes.specialize.interpreter import Environment, Interpreter

_Evaluate = Callable[[Interpreter, CNode, Environment], Node]


def takes_frozen(call: CNode) -> bool:
    return takes_sequences(call) and any(map(holds_frozen, call.operands))


def evaluate(s: Interpreter, call: CNode, values: Environment, plainly: _Evaluate) -> Node:
    """Only the library's own code may see a tuple: not a user's method, and not real NumPy."""
    if not _is_of_numpy(call, values):
        _check_unshared(call)
    elif (given := _with_dtypes(s, call, values)) is not None:
        graph, written, strict = s.graph, len(s.graph.order), s.strict
        s.strict = True
        try:
            if _makes_records(call, given):
                given = _with_lists(s, call, given, plainly, call.operands[:1])
            return plainly(s, call, given)
        except CompileError as error:
            if strict or error.wants_constant:
                raise
            del graph.order[written:]
        finally:
            s.strict = strict
    return plainly(s, call, _with_lists(s, call, values, plainly))


def _makes_records(call: CNode, values: Environment) -> bool:
    """There a list is an axis, and a tuple is one record."""
    kinds = (values[x].type if x in values else x.type for x in call.operands[1:])
    known = (getattr(part, "value", None) for kind in kinds for part in parts_of(kind))
    return call.callee in (np.array, np.asarray) and any(map(is_structured, known))


def _is_of_numpy(call: CNode, values: Environment) -> bool:
    """A method was taken for an array's by its name alone."""
    head = call.inputs[0]
    if not isinstance(head, CNode) or head.operands[0] not in values:
        return True
    owners = members_of(values[head.operands[0]].type)
    return all(isinstance(x, Array) or scalar_of(x) or _is_weight(x) for x in owners)


def _check_unshared(node: CNode) -> None:
    """The user's method gets a new list, so nothing else may see what it does to it."""
    for operand in filter(holds_frozen, node.operands):
        users = [other for other in all_nodes(node.graph) if operand in other.inputs]
        if operand.graph is not node.graph or users != [node]:
            raise CompileError("cannot compile a list that both this method and NumPy may take")
        _check_unshared(operand)


def _is_weight(abstract: Abstract) -> bool:
    return isinstance(getattr(abstract, "value", None), Weight)


def _has_unknown_length(abstract: Abstract) -> bool:
    """What was taken for a rank may be any attribute named `ndim`. A tuple then gains nothing."""
    return any(getattr(part, "kind", None) == Kind.SEQUENCE for part in parts_of(abstract))


def _with_dtypes(s: Interpreter, call: CNode, values: Environment) -> Environment | None:
    """A list of `(name, type)` behind the data is a dtype. None if lists must stay lists."""
    changed: Environment = {}
    for operand in filter(holds_frozen, call.operands):
        value = values[operand]
        if _has_unknown_length(value.type):
            return None
        if not _names_fields(value.type):
            continue
        is_keyword = kind_of(value.type) == Kind.KEYWORD
        fields = s.item(value, 0).type if is_keyword else value.type
        if not is_known(fields) or (operand is call.operands[0] and call.callee is not np.dtype):
            return None
        try:
            options = _options(call, values) if call.callee is np.dtype else {}
            dtype = ValueNode(np.dtype(_as_fields(known_value(fields)), **options))
        except (TypeError, ValueError):
            return None
        changed[operand] = s.record(Kind.KEYWORD, value.type.label, dtype) if is_keyword else dtype  # type: ignore[attr-defined]
    return {**values, **changed} if changed else values


def _options(call: CNode, values: Environment) -> dict[str, Any]:
    """Those of `np.dtype`, which ignores `align` once its fields are a dtype."""
    options = {}
    for name, operand in zip(("dtype", "align", "copy"), call.operands, strict=False):
        kind = values[operand].type if operand in values else operand.type
        if isinstance(kind, Tuple) and kind.kind == Kind.KEYWORD:
            name, kind = kind.label, kind.items[0]
        if not is_known(kind):
            raise ValueError(name)
        if name != "dtype":
            options[name] = known_value(kind)
    return options


def _as_fields(rows: Any) -> list[Any]:
    return [
        (name, _as_fields(own) if _names_fields(constant_type(own)) else own, *shape)
        for name, own, *shape in rows
    ]


def _names_fields(abstract: Abstract) -> bool:
    """A list of `(name, type)` is a dtype with fields. A tuple of them means something else."""
    if not isinstance(abstract, Tuple) or is_string(abstract):
        return False
    rows = [x.items for x in abstract.items if isinstance(x, Tuple) and x.kind == Kind.TUPLE]
    is_table = abstract.kind == Kind.TUPLE and any(row and is_string(row[0]) for row in rows)
    return is_table or any(map(_names_fields, abstract.items))


def _with_lists(
    s: Interpreter, node: CNode, values: Environment, plainly: _Evaluate, only: Any = None
) -> Environment:
    changed = dict(values)
    for operand in filter(holds_frozen, only or node.operands):
        s.path.append(operand)
        try:
            value = values[operand]
            if any(map(holds_frozen, operand.operands)) and operand.callee in BUILDERS:
                value = plainly(s, operand, _with_lists(s, operand, values, plainly))
            changed[operand] = s.call(list, value) if is_frozen(operand) else value
        finally:
            s.path.pop()
    return changed
