"""Python's operators on everything but plain numbers and arrays, and their in-place forms."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import BOOL, NONE, OBJECT, UNBOUND, Array, Const, Union, members_of
from anfjit.ir.elementwise import Elementwise, element_type, is_numeric, sample
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.lattice import join_all
from anfjit.ir.values import is_known, known_value
from anfjit.passes import intrinsics
from anfjit.passes.library.language import containers
from anfjit.passes.library.meta import (
    S,
    class_of,
    dtype_of,
    is_constant,
    is_python_number,
    kind,
    kind_of,
    name_of,
    unsupported,
)
from anfjit.passes.library.registry import expands, macro

_SEQUENCES = ("tuple", "list", "range")


def operate_on_objects(s: S, primitive: Elementwise, operands: list[Node]) -> Node:
    """An operator with an operand that is neither a number nor an array."""
    types = [node.type for node in operands]
    kinds = [kind_of(abstract) for abstract in types]
    if all(map(is_known, types)):
        try:
            return ValueNode(primitive(*map(known_value, types)))
        except (ArithmeticError, TypeError, ValueError) as error:
            raise AlwaysRaises(error.with_traceback(None)) from None
    if "array" in kinds and set(kinds) & set(_SEQUENCES):
        arrays = [s.call(np.asarray, n) if k in _SEQUENCES else n for n, k in zip(operands, kinds)]
        return s.call(primitive, *arrays)
    if primitive in (prim.equal, prim.not_equal) and not {"array", "object"} & set(kinds):
        same = s.call(_equal, *operands)
        return same if primitive is prim.equal else s.call(prim.not_, same)
    if primitive is prim.add and kinds[0] == kinds[1] in ("tuple", "list"):
        return s.call(containers.concatenate, *operands)
    if primitive is prim.multiply and "number" in kinds and set(kinds) & {"tuple", "list"}:
        sequence, count = operands[::-1] if kinds[0] == "number" else operands
        if class_of(count.type) is int or kind_of(sequence.type) == "list":
            return s.call(containers.repeat, sequence, count)
    if NONE in types and "number" in kinds:
        names = " and ".join(f"'{class_of(abstract).__name__}'" for abstract in types)
        raise AlwaysRaises(TypeError(f"unsupported operand type(s): {names}"))
    listed = " and ".join(map(name_of, types))
    raise CompileError(f"cannot compile `{primitive.name}` on {listed}")


def _equal(a: Any, b: Any) -> Any:
    if kind(a) == kind(b) == "tuple":
        if len(a) != len(b):
            return False
        same = True
        for position in containers.positions(a):
            same = same and bool(a[position] == b[position])
        return same
    if a is None or b is None or (type(a) is str) != (type(b) is str):
        return False
    return unsupported("`==` on {} and {}", a, b)


def _register_operator(primitive: Elementwise) -> None:
    if primitive.operator is not None and primitive is not prim.power:
        macro(primitive.operator)(lambda s, *operands: s.call(primitive, *operands))


def _register_in_place(in_place: Any, plain: Any) -> None:
    @macro(in_place)
    def update(s: S, target: Node, operand: Node) -> Node:
        if target.type == OBJECT or operand.type == OBJECT:
            raise CompileError(f"cannot compile arithmetic on {name_of(OBJECT)}")
        if kind_of(target.type) == "list":
            if in_place is not operator.iadd or is_numeric(operand.type):
                raise CompileError("cannot compile this in-place operator on a list")
            s.call(list.extend, target, operand)
            return target
        result = s.call(plain, target, operand)
        if isinstance(target.type, Array):
            _check_update(in_place, target.type, operand, result)
            s.emit(prim.assign, target, result)
            return target
        return result


def _check_update(in_place: Any, target: Array, operand: Node, result: Node) -> None:
    if isinstance(result.type, Array) and result.type.ndim > target.ndim:
        raise AlwaysRaises(ValueError("non-broadcastable output operand"))
    produced = element_type(result.type).dtype
    if not np.can_cast(produced, target.dtype, "same_kind"):
        other = element_type(operand.type if is_numeric(operand.type) else result.type)
        try:
            in_place(np.ones(1, target.dtype), sample(other))
        except TypeError as error:
            raise AlwaysRaises(error.with_traceback(None)) from None


for _primitive in prim.BY_NAME.values():
    if isinstance(_primitive, Elementwise):
        _register_operator(_primitive)
for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and_",
    "or_",
    "xor",
]:
    _register_in_place(getattr(operator, f"i{_name.rstrip('_')}"), getattr(operator, _name))


@expands(operator.pow, pow)
def power(base: Any, exponent: Any) -> Any:
    if is_constant(base) and is_constant(exponent):
        return prim.power(base, exponent)
    if kind(base) not in ("number", "array") or kind(exponent) not in ("number", "array"):
        unsupported("`**` on {} and {}", base, exponent)
    if dtype_of(base).kind in "biu" and dtype_of(exponent).kind in "biu":
        if is_python_number(base) and is_python_number(exponent):
            if exponent < 0:
                return prim.power(float(base), exponent)
        elif dtype_of(base).kind == "b":
            unsupported("`**` on NumPy booleans")
        elif (exponent < 0).any() if kind(exponent) == "array" else exponent < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
    elif kind(base) == "array" and type(exponent) is float and is_constant(exponent):
        if exponent == 0.5 and dtype_of(base).kind == "f":
            return prim.sqrt(base)  # NumPy's own shortcut, which differs at -0.0 and -inf
    return prim.power(base, exponent)


@macro(operator.truth)
def truth(s: S, x: Node) -> Node:
    if x.type == BOOL:
        return x
    if is_known(x.type):
        return ValueNode(bool(known_value(x.type)))
    if kind_of(x.type) == "number":
        return s.emit(prim.as_python, x, bool)
    return s.call(_truth_of_collection, x)


def _truth_of_collection(x: Any) -> bool:
    if kind(x) != "array":
        return len(x) != 0
    if x.size != 1:
        raise ValueError("The truth value of an array with other than one element is ambiguous")
    return bool(x[(0,) * x.ndim])


@expands(operator.not_)
def _not(x: Any) -> bool:
    return not x


@macro(operator.is_)
def _is(s: S, a: Node, b: Node) -> Node:
    if isinstance(a.type, Const) and isinstance(b.type, Const):
        return ValueNode(a.type == b.type)
    if OBJECT in (a.type, b.type):
        if NONE in (a.type, b.type):
            return s.emit(prim.is_instance, b if a.type == NONE else a, type(None))
    elif class_of(a.type) is not class_of(b.type):
        return ValueNode(False)
    elif class_of(a.type) is bool:
        return s.emit(prim.equal, a, b)
    raise CompileError(f"cannot compile `is` on {name_of(a.type)} and {name_of(b.type)}")


@macro(intrinsics.check_bound, keeps_unions=True)
def _check_bound(s: S, value: Node, name: Node) -> Node:
    unbound, error = Const(UNBOUND), intrinsics.unbound_error(known_value(name.type))
    if value.type == unbound:
        s.fail(error)
    if not isinstance(value.type, Union) or unbound not in value.type.members:
        return value
    test = s.emit(prim.is_member, value, unbound)
    s.branch(test, lambda: s.fail(error), lambda: ValueNode(None))
    return s.emit(prim.narrow, value, join_all(m for m in members_of(value.type) if m != unbound))
