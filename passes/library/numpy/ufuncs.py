"""Calls of ufuncs, of the functions that act like them, and of the scalar types."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise, element_type, is_numeric, weak_type
from anfjit.ir.types.abstract import DTYPE_NAMES, NONE, Array, Tuple, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    S,
    dtype_of,
    is_python_number,
    kind,
    typeof,
    unrolled,
)
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.common import dtype_from, operand, replaced, without_root
from anfjit.passes.library.numpy.creation import cast, cast_weak
from anfjit.passes.library.numpy.selection import assign_where
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.wide_integers import as_uint64
from anfjit.passes.library.registry import compile_time, expands, implements, macro

PRIMITIVES: dict[np.ufunc, Elementwise] = {
    p.ufunc: p
    for p in prim.BY_NAME.values()
    # Some primitives, such as `scale`, only borrow the dtype rule of a ufunc.
    if isinstance(p, Elementwise) and p.ufunc and p.ufunc.__name__ == p.name
}
PRIMITIVES.update({np.degrees: prim.rad2deg, np.radians: prim.deg2rad})
_NONE, _TRUE, _SAME_KIND = map(ValueNode, (None, True, "same_kind"))


def _register(ufunc: np.ufunc, primitive: Elementwise) -> None:
    @macro(ufunc)
    def apply(
        s: S,
        *operands: Node,
        out: Node = _NONE,
        where: Node = _TRUE,
        dtype: Node = _NONE,
        casting: Node = _SAME_KIND,
    ) -> Node:
        if len(operands) == ufunc.nin + 1 and out is _NONE:
            operands, out = operands[:-1], operands[-1]
        if len(operands) != ufunc.nin:
            raise CompileError(f"cannot compile `{ufunc.__name__}` with {len(operands)} arguments")
        if isinstance(out.type, Tuple) and len(out.type.items) == 1:
            out = s.item(out, 0)
        nodes = [x if is_numeric(x.type) else s.call(np.asarray, x) for x in operands]
        if dtype.type != NONE or casting is not _SAME_KIND:
            nodes = s.items(s.call(_cast_operands, ufunc, s.pack(*nodes), dtype, casting))
        if all(scalar_of(x.type) for x in nodes):
            # On Python numbers the primitive is Python's operator, and a ufunc is not.
            python = [element_type(x.type).python for x in nodes]
            if all(python) or (any(python) and primitive.signature(x.type for x in nodes).python):
                nodes = [s.emit(prim.astype, x, element_type(x.type).dtype) for x in nodes]
        result = s.call(_power if primitive is prim.power else primitive, *nodes)
        if out.type == NONE and where.type == _TRUE.type:
            return result
        if not isinstance(out.type, Array):
            raise CompileError("cannot compile `out` or `where` unless `out` is an array")
        return s.call(write_out, result, out, where, casting)


def _power(base: Any, exponent: Any) -> Any:
    """The ufunc takes a root of a scalar too, unlike the operator."""
    result = base**exponent
    if dtype_of(result) == np.float16 or not versions.power_takes_roots():
        return without_root(result, base, exponent)
    if kind(result) != Kind.ARRAY and dtype_of(result).kind == "f":
        return np.sqrt(dtype_of(result).type(base)) if (exponent == 0.5) & (base <= 0) else result
    return result


@compile_time
def _loop_dtypes(ufunc: np.ufunc, operands: Tuple, dtype: Any, casting: Any) -> Any:
    kinds = [weak_type(element_type(item)) for item in operands.items]
    signature = (*[None] * ufunc.nin, None if dtype is None else np.dtype(dtype))
    return ufunc.resolve_dtypes((*kinds, None), signature=signature, casting=casting)


def _cast_operands(ufunc: Any, operands: Any, dtype: Any, casting: str) -> Any:
    dtypes = _loop_dtypes(ufunc, typeof(operands), dtype, casting)
    for place in unrolled(len(operands)):
        x, wanted = operands[place], dtypes[place]
        operands = replaced(
            operands, place, wanted.type(x) if is_python_number(x) else cast(x, wanted)
        )
    return operands


def write_out(result: Any, out: Any, where: Any, casting: str) -> Any:
    _check_output(dtype_of(result), out.dtype, casting)
    if result.ndim > out.ndim or np.ndim(where) > out.ndim:
        raise ValueError("non-broadcastable output operand")
    assign_where(out, result, where)
    return out


@compile_time
def _check_output(source: np.dtype[Any], target: np.dtype[Any], casting: Any) -> None:
    np.maximum(np.zeros(0, source), np.zeros(0, source), out=np.zeros(0, target), casting=casting)


for _ufunc, _primitive in PRIMITIVES.items():
    _register(_ufunc, _primitive)


@implements(np.divmod)
def _divmod(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def _as_float(x: Any) -> Any:
    return cast(operand(x), dtype_from(np.fabs, typeof(x)))


@implements(np.modf)
def _modf(x: Any, /) -> Any:
    x = _as_float(x)
    whole = np.trunc(x)
    return np.copysign(prim.where(np.isinf(x), 0, x - whole), x), whole


@implements(np.frexp)
def _frexp(x: Any, /) -> Any:
    x = _as_float(x)
    exponent = prim.float_exponent(x)
    return np.ldexp(x, -exponent), exponent


@implements(np.where)
def _where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    x, y = operand(choices[0]), operand(choices[1])
    dtype = dtype_of(prim.where(True, _stand_in(x), _stand_in(y)))
    x, y = cast_weak(x, dtype, versions.where_wraps()), cast_weak(y, dtype, versions.where_wraps())
    return np.asarray(prim.where(operand(condition), x, y))


def _stand_in(x: Any) -> Any:
    """A constant that promotes as `x` does."""
    return type(x)(0) if is_python_number(x) else dtype_of(x).type(0)


@implements(np.clip)
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip takes a_min and a_max, or min and max, but not both")
    return _clip_method(a, min if a_min is None else a_min, max if a_max is None else a_max, out)


@implements(np.ndarray.clip, np.generic.clip)
def _clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    result = _clipped(np.asarray(a), min, max)
    return result if out is None else write_out(result, out, True, "same_kind")


def _clipped(a: Any, a_min: Any, a_max: Any) -> Any:
    if a.dtype.kind in "iu" and a.dtype != np.int64 and int in (type(a_min), type(a_max)):
        if versions.clip_takes_any_integer():
            a_min, a_max = _within(a_min, a.dtype, max, 0), _within(a_max, a.dtype, min, 1)
    if a_min is None and a_max is None:
        if not versions.clip_needs_no_bound():
            raise ValueError("One of max or min must be given")
        return +a
    if a_min is None or a_max is None:
        return np.minimum(a, a_max) if a_min is None else np.maximum(a, a_min)
    return np.minimum(a_max, np.maximum(a_min, a))


def _within(bound: Any, dtype: Any, tighter: Any, side: int) -> Any:
    if type(bound) is not int:
        return bound
    return tighter(bound, integer_limits(dtype)[side])


@compile_time
def integer_limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    """Among the integers that compiled code holds."""
    return np.iinfo(dtype).min, min(np.iinfo(dtype).max, np.iinfo(np.int64).max)


def _register_scalar_type(dtype: np.dtype[Any]) -> None:
    @expands(dtype.type)
    def convert(value: Any = 0, /) -> Any:
        if is_python_number(value):
            return prim.as_element(value, dtype)
        if kind(value) in (Kind.UNSIGNED, Kind.CONSTANT) and isinstance(value, int):
            if dtype == np.uint64 and type(value) is int:
                return as_uint64(value)
            return prim.as_element(float(value) if dtype.kind == "f" else as_index(value), dtype)
        if kind(value) == Kind.NUMBER:
            return prim.astype(value, dtype)
        converted = np.asarray(value, dtype)
        return converted if converted.ndim else converted[()]


for _dtype in DTYPE_NAMES:
    _register_scalar_type(_dtype)
