"""Python's operators as functions, their in-place forms, truth and identity."""

from __future__ import annotations

import operator
from collections import Counter, deque
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError, LeavesNativeRange
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise, element_type, is_numeric, sample
from anfjit.ir.types.abstract import BOOL, NONE, OBJECT, Array, Const, Container
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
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
from anfjit.passes.library.numpy import versions, wrapped_access
from anfjit.passes.library.numpy.common import without_root
from anfjit.passes.library.numpy.wrapping import as_ndarray
from anfjit.passes.library.python import (
    buffers,
    instances,
    lists,
    mixed_complex,
    sets,
    wide_integers,
)
from anfjit.passes.library.python.object_operators import by_special_method
from anfjit.passes.library.registry import compile_time, expands, macro


def _register_operator(primitive: Elementwise) -> None:
    if primitive.operator is not None and primitive is not prim.power:
        macro(primitive.operator)(lambda s, *operands: s.call(primitive, *operands))


_GROWERS = {
    (Kind.LIST, operator.iadd): list.extend,
    (Kind.DEQUE, operator.iadd): deque.extend,
    (Kind.DICT, operator.ior): dict.update,
}
_SET_UPDATES = {
    operator.ior: set.update,
    operator.iand: set.intersection_update,
    operator.isub: set.difference_update,
    operator.ixor: set.symmetric_difference_update,
}


def _register_in_place(in_place: Any, plain: Any) -> None:
    @macro(in_place)
    def update(s: S, target: Node, operand: Node) -> Node:
        if target.type == OBJECT or operand.type == OBJECT:
            raise CompileError(f"cannot compile arithmetic on {name_of(OBJECT)}")
        if method := instances.special(s, target, f"__{in_place.__name__}__"):
            return s.call(method, target, operand)
        what = kind_of(target.type)
        if what == Kind.WRAPPED and target.type.label.is_array:  # type: ignore[attr-defined]
            return wrapped_access.update(s, in_place, plain, target, operand)
        if what == Kind.EXPORTER or (what == Kind.BUFFER and not buffers.is_bytes(target.type)):
            raise CompileError(f"cannot compile an in-place operator on {name_of(target.type)}")
        if what == Kind.DICT and class_of(target.type) is Counter:
            raise CompileError("cannot compile an in-place operator on a `Counter`")
        # Python asks the right operand before it extends a sequence.
        is_taken = in_place is operator.iadd and (
            kind_of(operand.type) in (Kind.ARRAY, Kind.NUMBER)
            or (what in (Kind.LIST, Kind.DEQUE) and instances.special(s, operand, "__radd__"))
        )
        if (what, in_place) in _GROWERS and not is_taken:
            s.call(_GROWERS[what, in_place], target, operand)
            return target
        if (what, in_place) == (Kind.LIST, operator.imul) and kind_of(operand.type) == Kind.NUMBER:
            s.call(lists.repeat_in_place, target, operand)
            return target
        is_set = what == kind_of(operand.type) == Kind.SET and class_of(target.type) is set
        if is_set and in_place in _SET_UPDATES:
            s.call(_SET_UPDATES[in_place], target, sets.keys_if_listed(s, operand))
            return target
        result = s.call(plain, target, operand)
        if isinstance(target.type, Array):
            if not is_numeric(result.type):
                raise CompileError(
                    f"cannot compile an update of an array by {name_of(operand.type)}"
                )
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


@macro(operator.pow)
def _power_operator(s: S, base: Node, exponent: Node) -> Node:
    base, exponent = as_ndarray(s, base), as_ndarray(s, exponent)
    return by_special_method(s, operator.pow, [base, exponent]) or s.call(power, base, exponent)


@expands(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if type(base) is not int or type(exp) is not int or type(mod) is not int:
        unsupported("`pow` with a modulus on {}", base)
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    if exp < 0:
        raise LeavesNativeRange("a modular inverse needs wider numbers")
    result = 1 % mod
    while exp:
        result = result * base % mod if exp & 1 else result
        base, exp = base * base % mod, exp >> 1
    return result


@compile_time
def _widens(base: np.dtype[Any], exponent: np.dtype[Any]) -> bool:
    """Otherwise than from integers to `float64`, on which all releases agree."""
    is_agreed = base.kind in "iu" and exponent == np.float64
    return not is_agreed and np.result_type(base, exponent) != np.result_type(base)


def power(base: Any, exponent: Any) -> Any:
    if is_constant(base) and is_constant(exponent):
        return prim.power(base, exponent)
    if kind(base) not in (Kind.NUMBER, Kind.ARRAY) or kind(exponent) not in (
        Kind.NUMBER,
        Kind.ARRAY,
    ):
        unsupported("`**` on {} and {}", base, exponent)
    if kind(base) == Kind.ARRAY and not is_python_number(exponent) and np.ndim(exponent) == 0:
        if _widens(base.dtype, dtype_of(exponent)) and not versions.powers_promote():
            unsupported("`**` by {}, whose value decides the dtype in this NumPy", exponent)
    if dtype_of(base).kind in "biu" and dtype_of(exponent).kind in "biu":
        if is_python_number(base) and is_python_number(exponent):
            if exponent < 0:
                return prim.power(float(base), exponent)
        elif dtype_of(base).kind == "b":
            unsupported("`**` on NumPy booleans")
        elif dtype_of(base).kind == "u" and is_python_number(exponent):
            pass  # a negative one does not fit the dtype, which the primitive reports
        elif (exponent < 0).any() if kind(exponent) == Kind.ARRAY else exponent < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
    elif kind(base) == Kind.ARRAY and type(exponent) is float and is_constant(exponent):
        if exponent == 0.5 and dtype_of(base).kind == "f":
            return prim.sqrt(base)  # NumPy's own shortcut, which differs at -0.0 and -inf
    result = prim.power(base, exponent)
    if type(result) is complex:
        return mixed_complex.recovered_power(result, base, exponent)
    if Kind.ARRAY in (kind(base), kind(exponent)) and not _takes_root(base, exponent, result.dtype):
        return without_root(result, base, exponent)
    return result


def _takes_root(base: Any, exponent: Any, dtype: Any) -> bool:
    """Whether NumPy's `**` does, by its own shortcut or by the ufunc's, for an exponent of 0.5."""
    if versions.power_takes_roots():
        return dtype != np.float16 or type(exponent) is float
    return kind(base) == Kind.ARRAY and np.ndim(exponent) == 0


@macro(operator.truth)
def truth(s: S, x: Node) -> Node:
    if x.type == BOOL:
        return x
    if method := instances.special(s, x, "__bool__"):
        return s.call(_as_truth, s.call(method, x))
    if instances.special(s, x, "__len__"):
        return s.call(operator.truth, s.call(len, x))
    if kind_of(x.type) in (
        Kind.INSTANCE,
        Kind.CLOSURE,
        Kind.PARTIAL,
        Kind.GENERATOR,
        Kind.ITERATOR,
        Kind.RANDOM_GENERATOR,
    ):
        return ValueNode(True)
    if s.can_fold(bool, x):
        return ValueNode(bool(known_value(x.type)))
    if kind_of(x.type) == Kind.NUMBER:
        return s.emit(prim.as_python, x, bool)
    if kind_of(x.type) == Kind.WRAPPED:
        return s.call(wrapped_access.truth, x)
    if wide_integers.is_wide(x.type):
        return s.call(prim.not_equal, x, 0)
    return s.call(_truth_of_collection, x)


def _as_truth(given: Any) -> bool:
    if type(given) is not bool:
        raise TypeError("__bool__ should return bool")
    return given


def _truth_of_collection(x: Any) -> bool:
    if kind(x) != Kind.ARRAY:
        return len(x) != 0
    if versions.empty_is_false() and x.size == 0:
        return False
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
    elif NONE in (a.type, b.type) or class_of(a.type) is not class_of(b.type):
        return ValueNode(False)
    elif isinstance(a.type, Container) and isinstance(b.type, Container):
        return s.emit(prim.same_object, a, b)
    elif isinstance(a.type, Array) and isinstance(b.type, Array):
        return s.emit(prim.equal, *s.items(s.emit(prim.identities, a, b)))
    elif class_of(a.type) is bool:
        return s.emit(prim.equal, a, b)
    raise CompileError(f"cannot compile `is` on {name_of(a.type)} and {name_of(b.type)}")
