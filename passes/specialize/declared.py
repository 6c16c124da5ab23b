"""Graphs that are typed already, such as loaded ones, are specialised again for each call.

Their nodes were chosen for the declared types, so the arguments must be of those types, and new
arrays must keep the layouts that later nodes count on.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError, DerivativeError
from anfjit.ir.graph import CNode, FuncGraph, Node, Parameter, ValueNode
from anfjit.ir.prim.elementwise import sample
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types.abstract import Abstract, Array, Const, Tuple, members_of, parts_of, scalar_of
from anfjit.ir.types.fitting import fits, has_layout
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import join_all, member_like
from anfjit.ir.types.typed_dicts import Keys, NeedsPlainDicts, is_typed_dict
from anfjit.passes.library.autodiff.levels import Derivatives
from anfjit.passes.specialize.interpreter import Interpreter


def admit(s: Interpreter, source: FuncGraph, arguments: Sequence[Node]) -> list[Node]:
    """The arguments, once they are checked."""
    arguments = list(map(functools.partial(_as_declared, s), source.parameters, arguments))
    if source.omits_rules:
        s.depend_on_place()
        s.state(Derivatives).omits_rules = True
        if s.state(Derivatives).levels:
            raise DerivativeError(
                f"`{source.name}` was compiled from a function with a custom_vjp, without its rule",
                hint="differentiate the function, and export the result",
            )
    named: dict[str, Node] = {}
    for parameter, argument in zip(source.parameters, arguments, strict=True):
        if parameter.abstract is None or parameter.abstract == argument.type:
            continue
        if not fits(argument.type, parameter.type):
            typed = _keys_in(argument.type) - _keys_in(parameter.type)
            if typed and Kind.DICT in [getattr(x, "kind", None) for x in parts_of(parameter.type)]:
                raise NeedsPlainDicts(*typed)
            s.fail(TypeError(f"{_complaint(parameter)}, not {argument.type}"))
        _check(s, parameter, argument, parameter.type, named)
    return arguments


def _keys_in(abstract: Abstract) -> set[Keys]:
    return {part.label.names for part in parts_of(abstract) if is_typed_dict(part)}


def _as_declared(s: Interpreter, parameter: Parameter, argument: Node) -> Node:
    """A number will do for an array without dimensions."""
    wanted, given = parameter.abstract, scalar_of(argument.type)
    if not isinstance(wanted, Array) or wanted.ndim or given is None:
        return argument
    if np.result_type(sample(given), wanted.dtype) != wanted.dtype:
        return argument
    return s.emit(prim.pack, (), s.emit(prim.as_element, argument, wanted.dtype))


def _complaint(parameter: Parameter) -> str:
    return f"the parameter `{parameter.name}` takes {_shown(parameter.type)}"


def _shown(abstract: Abstract) -> str:
    """What takes every layout needs no word on it."""
    return str(abstract).replace("; strided", "").replace("; maybe_readonly", "")


def _check(
    s: Interpreter, parameter: Parameter, value: Node, wanted: Abstract, named: dict[str, Node]
) -> None:
    """What the argument's type leaves open."""

    def expect(test: Node, problem: str) -> None:
        error = TypeError(f"{_complaint(parameter)}, but {problem}")
        s.branch(test, lambda: ValueNode(None), lambda: s.fail(error))

    match value.type, wanted:
        case Const(), _:
            pass
        case _, Const():
            error = CompileError(f"{_complaint(parameter)}, which must be passed as a constant")
            error.wants_constant = s.blame.deciding_parameters([value])
            raise error
        case Tuple(), Tuple(items=items):
            for item, kind in zip(s.items(value), items, strict=True):
                _check(s, parameter, item, kind, named)
        case Array(), Array(shape=shape):
            for axis, want in enumerate(shape):
                have = s.emit(prim.extent, value, axis)
                if isinstance(want, str):
                    expect(s.emit(prim.not_equal, have, 1), f"`{want}` may not be 1")
                other = named.setdefault(want, have) if isinstance(want, str) else want
                if other is not None and other is not have:
                    expect(s.emit(prim.equal, have, other), f"axis {axis} has another length")


def narrowed(s: Interpreter, value: Node, wanted: Abstract) -> Node:
    """`narrow` to the members that `wanted` names, which may be known better now."""
    found = (member_like(value.type, example) for example in members_of(wanted))
    if not (members := [member for member in found if member is not None]):
        s.unreachable()
    kind = join_all(members)
    return value if kind == value.type else s.emit(prim.narrow, value, kind)


def laid_out_as(s: Interpreter, node: CNode, value: Node) -> Node:
    """NumPy lays a result out like its operands, whose layouts may differ from call to call."""
    found, recorded, callee = value.type, node.type, node.callee
    if not (isinstance(found, Array) and isinstance(recorded, Array) and recorded.dense):
        return value
    is_new = isinstance(callee, Primitive) and callee.infer and callee.result is Result.FRESH
    if not is_new or found.ndim != recorded.ndim:
        return value
    if has_layout(found, replace(recorded, dtype=found.dtype)):
        return value
    extents = (s.emit(prim.extent, value, axis) for axis in range(found.ndim))
    copy = s.emit(prim.empty, found.dtype, recorded.order, *extents)
    s.emit(prim.assign, copy, value)
    return copy
