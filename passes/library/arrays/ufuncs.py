"""Calls of ufuncs, and their `reduce`, `accumulate` and `outer` methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import DTYPE_NAMES, NONE, Array, scalar_of
from anfjit.ir.elementwise import Elementwise, element_type, is_numeric
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node
from anfjit.passes.library.arrays.creation import cast
from anfjit.passes.library.meta import (
    S,
    all_axes,
    dtype_of,
    is_python_number,
    kind,
    one_axis,
    unsupported,
    with_new_axes,
)
from anfjit.passes.library.registry import compile_time, expands, implements, macro

PRIMITIVES: dict[np.ufunc, Elementwise] = {
    p.ufunc: p for p in prim.BY_NAME.values() if isinstance(p, Elementwise) and p.ufunc
}
PRIMITIVES.update({np.degrees: prim.rad2deg, np.radians: prim.deg2rad})


def _register(ufunc: np.ufunc, primitive: Elementwise) -> None:
    @macro(ufunc)
    def apply(s: S, *operands: Node, out: Node | None = None) -> Node:
        if len(operands) == ufunc.nin + 1 and out is None:
            operands, out = operands[:-1], operands[-1]
        if len(operands) != ufunc.nin:
            raise CompileError(f"cannot compile `{ufunc.__name__}` with {len(operands)} arguments")
        nodes = [x if is_numeric(x.type) else s.call(np.asarray, x) for x in operands]
        if all(scalar_of(x.type) for x in nodes):
            # On Python numbers the primitive is Python's operator, and a ufunc is not.
            python = [element_type(x.type).python for x in nodes]
            if all(python) or (any(python) and primitive.signature(x.type for x in nodes).python):
                nodes = [s.emit(prim.astype, x, element_type(x.type).dtype) for x in nodes]
        result = s.call(pow if primitive is prim.power else primitive, *nodes)
        if out is None or out.type == NONE:
            return result
        if not isinstance(out.type, Array):
            raise CompileError("cannot compile an `out` that is not an array")
        return s.call(write_out, result, out)


def write_out(result: Any, out: Any) -> Any:
    _check_cast(dtype_of(result), out.dtype)
    if result.ndim > out.ndim:
        raise ValueError("non-broadcastable output operand")
    prim.assign(out, result)
    return out


@compile_time
def _check_cast(source: np.dtype[Any], target: np.dtype[Any]) -> None:
    np.maximum(np.zeros(0, source), np.zeros(0, source), out=np.zeros(0, target))


for _ufunc, _primitive in PRIMITIVES.items():
    _register(_ufunc, _primitive)


@compile_time
def _primitive_of(ufunc: np.ufunc) -> Elementwise:
    if ufunc not in PRIMITIVES:
        raise CompileError(f"cannot compile the ufunc `{ufunc.__name__}`")
    return PRIMITIVES[ufunc]


@compile_time
def _accumulator(ufunc: np.ufunc, source: np.dtype[Any], wanted: Any) -> np.dtype[Any]:
    """NumPy widens small integers in sums and products."""
    return ufunc.reduce(np.ones(1, source), dtype=wanted).dtype  # type: ignore[no-any-return]


@implements(np.ufunc.reduce)
def reduce(
    ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    array = np.asarray(array)
    axes = all_axes(axis, array.ndim) if array.ndim else ()
    terms = cast(array, _accumulator(ufunc, array.dtype, dtype))
    result = prim.reduce(_primitive_of(ufunc), terms, axes)
    return np.asarray(result)[with_new_axes(axes, array.ndim)] if keepdims else result


@implements(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    array = np.asarray(array)
    terms = cast(array, _accumulator(ufunc, array.dtype, dtype))
    return prim.scan(_primitive_of(ufunc), terms, one_axis(axis, array.ndim))


@implements(np.ufunc.outer)
def _outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    b = np.asarray(b)
    return ufunc(np.asarray(a)[(...,) + (None,) * b.ndim], b)


@implements(np.where)
def _where(condition: Any, x: Any, y: Any, /) -> Any:
    x, y = _operand(x), _operand(y)
    dtype = dtype_of(prim.where(True, _stand_in(x), _stand_in(y)))
    # Unlike a ufunc, `where` wraps a Python int that the dtype cannot hold.
    return np.asarray(prim.where(_operand(condition), cast(x, dtype), cast(y, dtype)))


def _operand(x: Any) -> Any:
    return x if kind(x) == "number" else np.asarray(x)


def _stand_in(x: Any) -> Any:
    """A constant that promotes as `x` does."""
    return type(x)(0) if is_python_number(x) else dtype_of(x).type(0)


@implements(np.clip, np.ndarray.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    a = np.asarray(a)
    if a.dtype.kind in "biu" and a.dtype != np.int64 and int in (type(a_min), type(a_max)):
        a_min, a_max = _within(a_min, a.dtype, max, 0), _within(a_max, a.dtype, min, 1)
    if a_min is None and a_max is None:
        return +a
    if a_min is None or a_max is None:
        return np.minimum(a, a_max) if a_min is None else np.maximum(a, a_min)
    return np.minimum(a_max, np.maximum(a_min, a))


def _within(bound: Any, dtype: Any, tighter: Any, side: int) -> Any:
    if type(bound) is not int:
        return bound
    if dtype.kind == "b" or dtype == np.uint64:
        unsupported("`clip` of this dtype with Python ints")
    return tighter(bound, _limits(dtype)[side])


@compile_time
def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _register_scalar_type(dtype: np.dtype[Any]) -> None:
    @expands(dtype.type)
    def convert(value: Any = 0, /) -> Any:
        if is_python_number(value):
            return prim.as_element(value, dtype)
        if kind(value) == "number":
            return prim.astype(value, dtype)
        converted = np.asarray(value, dtype)
        return converted if converted.ndim else converted[()]


for _dtype in DTYPE_NAMES:
    _register_scalar_type(_dtype)
