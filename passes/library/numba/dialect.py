"""Numba's arithmetic, where it is not Python's.

CPython would hand a helper that Numba has wrapped to Numba, so that is the meaning to keep.
"""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types import bit_sources, numba
from anfjit.ir.types.abstract import DTYPES, Const, members_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.interface import Global
from anfjit.passes.library.meta import (
    S,
    class_of,
    dtype_of,
    is_constant,
    is_python_number,
    kind,
    kind_of,
)
from anfjit.passes.library.numba import signatures, ufuncs
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.numpy.ufuncs import PRIMITIVES
from anfjit.passes.library.registry import compile_time, macro

Keywords = dict[str, Node]


@dataclass
class Dialect(Global):
    """That of the user's code which is being compiled."""

    is_numbas: bool = False
    checks_division: bool = True

    @property
    def key(self) -> tuple[bool, bool]:
        return self.is_numbas, self.checks_division


_DIVISIONS = (prim.divide, prim.floor_divide, prim.remainder)
_BITWISE = (prim.bitwise_and, prim.bitwise_or, prim.bitwise_xor)
_SHIFTS = (prim.left_shift, prim.right_shift)
_COMPARISONS: Any = [own for own in prim.BY_NAME.values() if getattr(own, "compares", False)]
_ARITHMETIC: Any = (prim.add, prim.subtract, prim.multiply, *_DIVISIONS, *_BITWISE, *_SHIFTS)
# Each operator, with its form on numbers.
_BINARY: dict[Any, Any] = {own: own for own in (*_ARITHMETIC, *_COMPARISONS)}
_BINARY |= {own.operator: own for own in _BINARY}
_BINARY |= {pow: prim.power, operator.pow: prim.power}
_UPDATES = {getattr(operator, f"i{own.operator.__name__.rstrip('_')}"): own for own in _ARITHMETIC}
_UPDATES[operator.ipow] = prim.power
_BINARY |= _UPDATES
_UNARY: dict[Any, Any] = {own: own for own in (prim.negative, prim.invert)}
_UNARY |= {own.operator: own for own in _UNARY}
# Numba's never raise, and keep a float32.
_MATH: dict[Any, Any] = {
    getattr(math, name): getattr(np, name)
    for name in (
        *("sqrt", "pow", "exp", "expm1", "log", "log2", "log10", "log1p", "fabs", "copysign"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
        *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    )
}
_NUMERIC = (Kind.NUMBER, Kind.ARRAY)
_OWN_STREAM = (np.random.seed, np.random.ranf, np.random.sample)


def translate(
    s: S, callee: Node, positional: list[Node], keywords: Keywords
) -> tuple[Node, list[Node], Keywords]:
    """One call of the user's code, as the present dialect means it."""
    dialect = s.state(Dialect)
    if dialect == Dialect():
        return callee, positional, keywords
    target = callee.type.value if isinstance(callee.type, Const) else None
    if dialect.is_numbas:
        _check_known(target, len(positional) + len(keywords))
        positional = list(map(_numpys, positional))
        keywords = {name: _numpys(node) for name, node in keywords.items()}
        if (dtype := numba.dtype_for(target)) is not None:
            return ValueNode(signatures.cast), [*positional, ValueNode(dtype)], keywords
    if not keywords and (form := _form_for(dialect, target, len(positional))):
        return ValueNode(form[0]), [*map(ValueNode, form[1:]), *positional], keywords
    return callee, positional, keywords


def _check_known(target: Any, count: int) -> None:
    """Refuse a call whose meaning only Numba has."""
    where = "in a function that Numba has wrapped"
    if bit_sources.unbound(target) is not None or any(target is own for own in _OWN_STREAM):
        raise CompileError(
            f"cannot compile a draw {where}, which has Numba's own stream",
            hint="import the decorator from anfjit.numba, or pass in a np.random.Generator",
        )
    if numba.is_overloaded(target):
        raise CompileError(f"cannot compile `{target.__name__}` {where}: it has an `overload`")
    if target is round and count > 1:
        raise CompileError(f"cannot compile `round` to some digits {where}")


def _numpys(node: Node) -> Node:
    dtype = numba.dtype_for(node.type.value) if isinstance(node.type, Const) else None
    return node if dtype is None else ValueNode(dtype)


def _form_for(dialect: Dialect, target: Any, count: int) -> tuple[Any, ...]:
    """A function below, and its first arguments."""
    plain = _look_up(_BINARY, target) if count == 2 else None
    if not dialect.is_numbas:
        return (_unchecked, target, plain) if plain in _DIVISIONS else ()
    if plain is not None:
        form = _update if target in _UPDATES else _binary
        return form, target, plain, dialect.checks_division and plain in _DIVISIONS
    if (unary := _look_up(_UNARY, target)) is not None:
        return _unary, unary
    if target is divmod:
        return _divmod, dialect.checks_division
    if target is sum:
        return (_sum,)
    if type(target) is np.ufunc and f"{'d' * count}->d" in target.types and not target.signature:
        return _ufunc, target
    if count == 1 and any(target is own.type for own in DTYPES.values()):
        return _as_type, target
    if (target is min or target is max) and count > 1:
        return _extreme, target
    if (target is int or target is float) and count == 1:
        return _converted, target
    if (ufunc := _look_up(_MATH, target)) is not None and count == ufunc.nin:
        return _elementary, ufunc, prim.float_power if ufunc is np.pow else PRIMITIVES[ufunc]
    return (_store,) if target is operator.setitem else ()


def _look_up(table: dict[Any, Any], target: Any) -> Any:
    """By identity, since a callee need not be hashable."""
    return next((value for key, value in table.items() if key is target), None)


def _unchecked(written: Any, plain: Any, a: Any, b: Any) -> Any:
    if is_python_number(a) and is_python_number(b) and b == 0:
        return plain(_typed(a), _typed(b)).item()
    return written(a, b)


def _typed(x: Any) -> Any:
    """To Numba a Python number has a size, as NumPy's have."""
    return prim.astype(x, dtype_of(x))


@compile_time
def _operand_dtype(plain: Any, a: np.dtype[Any], b: np.dtype[Any]) -> np.dtype[Any]:
    if a.kind in "fc" or b.kind in "fc":
        return a if plain is prim.power and b.kind in "biu" else np.result_type(a, b)
    if a.kind == b.kind == "b" and plain in _BITWISE:
        return a
    if plain is prim.divide:
        return np.dtype(np.float64)
    is_unsigned = a.kind == "u" and (b.kind == "u" or plain in _SHIFTS)
    return np.dtype(np.uint64 if is_unsigned else np.int64)


@compile_time
def _needs_types(plain: Any, are_python: bool, a: np.dtype[Any], b: np.dtype[Any]) -> bool:
    """Python's integers stay as they are in sums, which keeps what is known of extents."""
    if a.kind in "biu" and b.kind in "biu" and plain in _COMPARISONS:
        return False
    return not are_python or plain not in (prim.add, prim.subtract, *_BITWISE, *_COMPARISONS)


def _beside(x: Any, other: Any) -> Any:
    """One operand of a ufunc. An integer beside a float takes that one's dtype."""
    if dtype_of(x).kind in "iu" and dtype_of(other).kind in "fc":
        return x if type(x) is int else prim.astype(x, dtype_of(other))
    return _typed(x) if is_python_number(x) and dtype_of(x) != dtype_of(other) else x


@compile_time
def _gives_half(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...]) -> bool:
    return ufunc.resolve_dtypes((*dtypes, None))[-1] == np.float16


def _ufunc(ufunc: Any, *operands: Any) -> Any:
    """Numba has no `float16`, which NumPy makes of the root of a byte."""
    if not all(tuple(kind(x) in _NUMERIC for x in operands)):
        return ufunc(*operands)
    if len(operands) == 2:
        operands = _beside(operands[0], operands[1]), _beside(operands[1], operands[0])
    if _gives_half(ufunc, each(dtype_of, operands)):
        operands = each(prim.astype, operands, np.dtype(np.float32))
    return ufunc(*operands)


def _update(written: Any, plain: Any, is_checked: bool, a: Any, b: Any) -> Any:
    if kind(a) == Kind.ARRAY and kind(b) in _NUMERIC:
        return written(a, b if type(b) is int else _beside(b, a))
    return _binary(written, plain, is_checked, a, b)


def _binary(written: Any, plain: Any, is_checked: bool, a: Any, b: Any) -> Any:
    if kind(a) not in _NUMERIC or kind(b) not in _NUMERIC:
        return written(a, b)
    if Kind.ARRAY in (kind(a), kind(b)):
        return (np.power if plain is prim.power else plain)(_beside(a, b), _beside(b, a))
    are_python = is_python_number(a) and is_python_number(b)
    if not _needs_types(plain, are_python, dtype_of(a), dtype_of(b)):
        return written(a, b)
    if is_constant(a) and is_constant(b) and are_python and b > 0:
        return written(a, b)  # it may be an axis, or the length of a tuple
    if is_checked and b == 0:
        raise ZeroDivisionError("division by zero")
    dtype = _operand_dtype(plain, dtype_of(a), dtype_of(b))
    x, y = prim.astype(a, dtype), prim.astype(b, dtype)
    if plain is prim.power and dtype.kind == "i" and y < 0:
        if x == 0:
            raise ZeroDivisionError("0 cannot be raised to a negative power")
        return plain(x, y & 1) if abs(x) == 1 else np.int64(0)
    return plain(x, b if plain is prim.power and is_python_number(b) and dtype.kind == "f" else y)


def _divmod(is_checked: bool, a: Any, b: Any) -> Any:
    """Unlike the operators, it takes a `uint64` and a signed integer as floats."""
    if kind(a) == Kind.NUMBER and kind(b) == Kind.NUMBER:
        if np.result_type(dtype_of(a), dtype_of(b)) == np.float64:
            a, b = prim.astype(a, np.dtype(np.float64)), prim.astype(b, np.dtype(np.float64))
    quotient = _binary(prim.floor_divide, prim.floor_divide, is_checked, a, b)
    return quotient, _binary(prim.remainder, prim.remainder, False, a, b)


def _sum(items: Any, total: Any = 0) -> Any:
    for item in items:
        total = _binary(prim.add, prim.add, False, total, item)
    return total


def _unary(written: Any, x: Any) -> Any:
    if kind(x) == Kind.NUMBER and dtype_of(x).kind in "biu" and type(x) is not int:
        if dtype_of(x).kind == "b" and written is prim.invert:
            return not x
        wide = _operand_dtype(written, dtype_of(x), dtype_of(x))
        if dtype_of(x).kind == "b":
            return written(prim.astype(x, wide))
        return prim.astype(written(x), wide)  # it wraps before it is widened
    return written(x)


def _extreme(written: Any, best: Any, *others: Any) -> Any:
    """Numbers take their common dtype."""
    for other in others:
        if kind(best) == Kind.NUMBER and kind(other) == Kind.NUMBER:
            dtype = np.result_type(dtype_of(best), dtype_of(other))
            best = best if dtype_of(best) == dtype else prim.astype(best, dtype)
            other = other if dtype_of(other) == dtype else prim.astype(other, dtype)
        best = written(best, other)
    return best


def _converted(cls: Any, x: Any) -> Any:
    """A number that is of the right kind keeps its size."""
    is_kept = kind(x) == Kind.NUMBER and dtype_of(x).kind in ("iu" if cls is int else "f")
    return x if is_kept else cls(x)


def _as_type(cls: Any, x: Any) -> Any:
    return signatures.cast(x, np.dtype(cls)) if kind(x) == Kind.NUMBER else cls(x)


def _elementary(ufunc: Any, primitive: Any, *operands: Any) -> Any:
    """On Python's floats the primitive calls the C library, as Numba does."""
    if each(type, operands) == (np.float32,) * len(operands):
        return ufunc(*operands)
    return primitive(*each(float, operands))


def _store(container: Any, key: Any, value: Any) -> None:
    if kind(container) == Kind.ARRAY and kind(value) == Kind.NUMBER:
        container[key] = prim.astype(value, container.dtype)
    else:
        container[key] = value


def unchecked_call(function: Any, /, *arguments: Any) -> Any:
    """With `error_model="numpy"`. CPython itself cannot divide by zero."""
    return function(*arguments)


def _in_dialect(s: S, key: tuple[bool, bool], function: Any, *given: Any, **named: Any) -> Node:
    dialect = s.state(Dialect)
    outer, (dialect.is_numbas, dialect.checks_division) = dialect.key, key
    try:
        return s.call(function, *given, **named)
    finally:
        dialect.is_numbas, dialect.checks_division = outer


@macro(unchecked_call, keeps_unions=True)
def _unchecked_call(s: S, function: Node, *arguments: Node) -> Node:
    return _in_dialect(s, (s.state(Dialect).is_numbas, False), function, *arguments)


def call_helper(s: S, helper: numba.Helper, positional: list[Node], keywords: Keywords) -> Node:
    function, forms = helper.function, helper.signatures
    if helper.obstacle:
        raise CompileError(
            f"cannot compile `{function.__name__}`, which Numba runs with {helper.obstacle}"
        )
    key = True, helper.checks_division
    if helper.is_ufunc:
        if keywords or len(positional) != function.__code__.co_argcount:
            raise CompileError(f"cannot compile Numba's ufunc `{function.__name__}` with `out`")
        return _in_dialect(s, key, ufuncs.map_elements, function, forms, False, None, *positional)
    if forms:
        given = s.bind(function, positional, keywords).values()
        result = _in_dialect(s, key, signatures.typed_call, function, forms, *given)
    else:
        result = _unified(s, _in_dialect(s, key, function, *positional, **keywords))
    return result if s.state(Dialect).is_numbas else s.call(signatures.boxed, result)


def _unified(s: S, x: Node) -> Node:
    """To Numba a result has one type, so the 0 that a sum of floats starts from is a float."""
    members = members_of(x.type)
    if len(members) == 1 and kind_of(x.type) == Kind.TUPLE and class_of(x.type) is tuple:
        return s.pack(*(_unified(s, item) for item in s.items(x)))
    dtypes = [scalar.dtype for scalar in map(scalar_of, members) if scalar is not None]
    if len(dtypes) < len(members) or len(set(dtypes)) < 2:
        return x
    return s.call(prim.astype, x, np.result_type(*dtypes))
