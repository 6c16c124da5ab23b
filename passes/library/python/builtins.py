"""Python's built-in functions."""

from __future__ import annotations

import enum
import math
import sys
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError, LeavesNativeRange
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import OBJECT, Array, Const, Container, Tuple, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import (
    S,
    class_of,
    dtype_of,
    is_python_number,
    is_string,
    kind,
    kind_of,
    name_of,
    unsupported,
)
from anfjit.passes.library.numpy import wrapped_access
from anfjit.passes.library.python import (
    containers,
    instances,
    string_methods,
    strings,
    wide_integers,
)
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.registry import expands, macro


def _as_length(given: Any) -> int:
    length = int(as_index(given))
    if length < 0:
        raise ValueError("__len__() should return >= 0")
    return length


@macro(len)
def _len(s: S, x: Node) -> Node:
    if method := instances.special(s, x, "__len__"):
        return s.call(_as_length, s.call(method, x))
    match x.type:
        case Tuple(
            kind=Kind.STR | Kind.BUFFER | Kind.DICT_KEYS | Kind.DICT_VALUES | Kind.DICT_ITEMS
        ):
            return s.call(len, s.item(x, 0))
        case Tuple(kind=Kind.WRAPPED):
            return s.call(wrapped_access.length, x)
        case Tuple(kind=Kind.TEXT):
            return s.call(len, s.call(strings.as_text, x))
        case Array(shape=()):
            raise AlwaysRaises(TypeError("len() of unsized object"))
        case Array():
            return s.emit(prim.extent, x, 0)
        case Container(label=label) if is_typed_dict(x.type):
            return ValueNode(len(label.names))
        case Container(kind=what) if what != Kind.INSTANCE:
            return s.emit(prim.length, x)
        case Tuple(kind=Kind.TUPLE | Kind.OPTIONS, items=items):
            return ValueNode(len(items))
        case Tuple(kind=Kind.RANGE):
            return s.call(containers.range_length, *s.items(x))
        case Const(value=str() | bytes() | enum.EnumMeta() as text):
            return ValueNode(len(text))
    if kind_of(x.type) in (Kind.NUMBER, Kind.NONE):
        raise AlwaysRaises(TypeError(f"object of type '{class_of(x.type).__name__}' has no len()"))
    raise CompileError(f"cannot compile `len` of {name_of(x.type)}")


@macro(type)
def _type(s: S, x: Node) -> Node:
    return ValueNode(instances.class_now(s, x))


@macro(isinstance)
def _isinstance(s: S, x: Node, classes: Node) -> Node:
    if kind_of(x.type) in (Kind.CLOSURE, Kind.PARTIAL, Kind.GENERATOR, Kind.ITERATOR):
        raise CompileError(f"cannot compile `isinstance` of {name_of(x.type)}")
    if not is_known(classes.type):
        raise CompileError("cannot compile `isinstance` with classes that are not constants")
    try:
        if x.type != OBJECT:
            return ValueNode(
                s.bindings.is_instance(instances.class_now(s, x), known_value(classes.type))
            )
        s.bindings.is_instance(object, known_value(classes.type))
    except TypeError as error:
        raise AlwaysRaises(error.with_traceback(None)) from None
    return s.emit(prim.is_instance, x, classes)


@macro(slice)
def _slice(s: S, first: Node, *others: Node) -> Node:
    bounds = [first, *others, None][:3] if others else [None, first, None]
    return s.record(Kind.SLICE, None, *bounds)


def _register_conversion(cls: type) -> None:
    @macro(cls)
    def convert(s: S, x: Node | None = None, base: Node | None = None) -> Node:
        if x is not None and base is not None:
            if not (is_known(x.type) and is_known(base.type)):
                raise CompileError("cannot compile `int` with a base on text that is not constant")
            return s.fold(cls, x, base)
        if x is None or s.can_fold(cls, x):
            try:
                return ValueNode(cls(known_value(x.type)) if x else cls())
            except (ArithmeticError, TypeError, ValueError) as error:
                raise AlwaysRaises(error.with_traceback(None)) from None
        if method := instances.special(s, x, f"__{cls.__name__}__"):
            return s.call(method, x)
        if wide_integers.is_wide(x.type):
            return x if cls is int else s.call(cls, s.call(wide_integers.as_uint64, x))
        if is_string(x.type):
            parse = string_methods.parse_integer if cls is int else string_methods.parse_float
            return s.call(parse, s.call(strings.as_text, x))
        if kind_of(x.type) != Kind.NUMBER and containers.is_built_in(x.type):
            name = class_of(x.type).__name__
            raise AlwaysRaises(
                TypeError(f"{cls.__name__}() needs a string or a number, not {name}")
            )
        if isinstance(x.type, Array) and x.type.ndim == 0:
            x = s.emit(prim.load, x)
        if scalar_of(x.type) is None:
            raise CompileError(f"cannot compile `{cls.__name__}` of {name_of(x.type)}")
        return x if class_of(x.type) is cls else s.emit(prim.as_python, x, cls)


_register_conversion(int)
_register_conversion(float)


@expands(bool)
def _bool(x: Any = False) -> bool:
    return True if x else False  # noqa: SIM210


@expands(complex)
def _complex(real: Any = 0.0, imag: Any = None) -> Any:
    if kind(real) != Kind.NUMBER or kind(imag) not in (Kind.NUMBER, Kind.NONE):
        unsupported("`complex` of {}", real)
    if imag is None:
        return prim.as_python(real, complex)
    if dtype_of(real).kind == "c" or dtype_of(imag).kind == "c":
        unsupported("`complex` with complex parts")
    return prim.make_complex(float(real), float(imag))


@expands(complex.conjugate)
def _conjugate(z: complex) -> complex:
    return complex(z.real, -z.imag)


@expands(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if kind(number) != Kind.NUMBER and containers.is_plain(number):
        raise TypeError("the type doesn't define __round__ method")
    if kind(number) != Kind.NUMBER or dtype_of(number).kind == "c":
        unsupported("`round` of {}", number)
    if ndigits is None:
        return int(prim.rint(number)) if dtype_of(number).kind == "f" else int(number)
    if not is_python_number(number):
        return np.round(number, ndigits)
    digits = containers.as_index(ndigits)
    if type(number) is float:
        return _round_float(number, digits)
    if digits >= 0:
        return int(number)
    unit = int(prim.power(10, -digits))
    quotient, rest = divmod(number, unit)
    return (quotient + (2 * rest > unit or (2 * rest == unit and quotient % 2 == 1))) * unit


def _round_float(x: float, digits: int) -> float:
    """Python rounds the exact value, so a tie that scaling made is settled by scaling's error."""
    if abs(digits) > 22:
        raise LeavesNativeRange("`round` to more than 22 digits needs wider numbers")
    scale = 1.0
    for _ in range(abs(digits)):
        scale *= 10.0
    scaled = x * scale if digits >= 0 else x / scale
    if not abs(scaled) < 2.0**52:
        if abs(scaled) < 2.0**54:
            raise LeavesNativeRange("`round` to the last digits of a float needs wider numbers")
        return x
    whole = float(prim.rint(scaled))
    if abs(scaled - whole) == 0.5:
        error = (
            _product_error(x, scale)
            if digits >= 0
            else x - scaled * scale - _product_error(scaled, scale)
        )
        whole = whole if error == 0 else scaled + math.copysign(0.5, error)
    return math.copysign(whole / scale if digits >= 0 else whole * scale, x)


def _product_error(a: float, b: float) -> float:
    """The exact product less the rounded one, by Dekker's splitting."""
    a_high, b_high = a * 134217729.0, b * 134217729.0
    a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


@expands(int.bit_length)
def _bit_length(n: int) -> int:
    rest, length = abs(n), 0
    while rest:
        rest, length = rest >> 1, length + 1
    return length


@expands(int.bit_count)
def _bit_count(n: int) -> int:
    rest, count = abs(n), 0
    while rest:
        rest, count = rest & (rest - 1), count + 1
    return count


@expands(float.is_integer)
def _is_integer(x: float) -> bool:
    return bool(prim.isfinite(x) & (prim.floor(x) == x))


if sys.version_info >= (3, 12):

    @expands(int.is_integer)
    def _is_whole(n: int) -> bool:
        return True


@expands(divmod)
def _divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


@expands(any)
def _any(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@expands(all)
def _all(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True
