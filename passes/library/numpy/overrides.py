"""Calls of NumPy that an operand overrides: an array or a dtype unknown to the usual rules.

Dates and structured data have functions of their own. For a memmap or swapped bytes the usual
function serves, and NumPy is asked, on samples, what class and byte order the result has.
"""

from __future__ import annotations

import contextlib
import inspect
import operator
import re
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import element_type, is_numeric, sample
from anfjit.ir.types.abstract import NONE, Abstract, Array, Const, Extent, Tuple, native, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family
from anfjit.ir.types.values import is_known, known_value
from anfjit.ir.types.wrapped import needs_wrapping
from anfjit.passes.library.meta import S, as_dtype, class_of, is_string, kind_of, name_of
from anfjit.passes.library.numpy import time_functions, times
from anfjit.passes.library.numpy.dtypes import QUESTIONS
from anfjit.passes.library.numpy.wrapping import as_memmap, as_ndarray, is_memmap, wrapping
from anfjit.passes.library.registry import compile_time

Keywords = dict[str, Node]
Usual = Callable[[list[Node], Keywords], Node]

_DTYPE_TEXT = re.compile(
    r"[<>=]?(M8|m8|datetime64|timedelta64)(\[\w+\])?|[<>][a-z]\d+|(?=.*\d)[^,]+(,[^,]*)+"
)
_CONVERTERS = (np.asarray, np.array, np.ascontiguousarray)
_KNOWING = (np.datetime64, np.timedelta64, np.frombuffer, np.from_dlpack, *QUESTIONS)
# They keep the class and the byte order, and samples would not suit their other arguments.
_RESHAPERS = (np.reshape, np.ndarray.reshape)


def _dtype_in(abstract: Abstract) -> np.dtype[Any] | None:
    """That which a constant names, if it needs wrapping or is swapped."""
    value = abstract.value if isinstance(abstract, Const) else None
    if isinstance(value, np.dtype) or (type(value) is str and _DTYPE_TEXT.fullmatch(value)):
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            dtype = np.dtype(value)
            return dtype if needs_wrapping(dtype) or not dtype.isnative else None
    return None


def is_structured(value: Any) -> bool:
    return (dtype := _dtype_in(Const(value))) is not None and dtype.names is not None


def takes_arrays(target: Any) -> bool:
    """Whether it is one of NumPy's whose rule is expanded at once, but needs care all the same."""
    return (_is_numpys(target) or target is np.generic.astype) and target not in _KNOWING


def _is_numpys(target: Any) -> bool:
    """Whether it is a function or a class of NumPy's, or a method of an array."""
    home = str(getattr(target, "__module__", "")).partition(".")[0]
    return home == "numpy" or type(target) is np.ufunc or is_array_method(target)


def is_array_method(target: Any) -> bool:
    return (
        type(target) is types.MethodDescriptorType
        and getattr(target, "__objclass__", None) is np.ndarray
    )


def overrides_numpy(part: Abstract, is_users_call: bool) -> bool:
    if isinstance(part, Tuple):
        return part.kind in (Kind.WRAPPED, Kind.BUFFER, Kind.EXPORTER)
    if isinstance(part, Array):
        return is_users_call and not part.dtype.isnative
    return is_users_call and _dtype_in(part) is not None


def call(s: S, target: Any, positional: list[Node], keywords: Keywords, usual: Usual) -> Node:
    operands = [*positional, *keywords.values()]
    parts = [part for operand in operands for part in parts_of(operand.type)]

    def regrouped(given: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        return given[: len(positional)], dict(zip(keywords, given[len(positional) :]))

    def again(given: list[Node]) -> Node:
        first, named = regrouped(given)
        return s.call(target, *first, **named)

    if any(kind_of(part) in (Kind.BUFFER, Kind.EXPORTER) for part in parts):
        if type(target) is np.ufunc and (len(positional) > target.nin or "out" in keywords):
            raise _refusal(target, parts)
        if type(target) is np.ufunc or target in _CONVERTERS:
            return again([_as_array(s, x, target) for x in operands])
        if _is_numpys(target) and any(kind_of(part) == Kind.EXPORTER for part in parts):
            raise _refusal(target, parts)  # NumPy hands such a call to the object's own methods
        return usual(positional, keywords)
    if any(is_memmap(part) for part in parts):
        if _may_copy(target, positional, keywords):
            raise _refusal(target, parts)
        result = again(given := [_unmapped(s, x) for x in operands])
    elif any(wrapping(part) or _is_wrapped_dtype(part) for part in parts):
        return _on_wrapped(s, target, positional, keywords, parts)
    elif target is np.ndarray.view and len(operands) == 2:
        return s.call(_swapped_view, *operands)
    else:
        # Our own code is expanded on every back end, since NumPy's would give another byte order.
        was_in_library, s.in_library = s.in_library, True
        try:
            result = usual(*regrouped(given := list(map(_in_native_order, operands))))
        finally:
            s.in_library = was_in_library
    if not any(isinstance(part, Array) for part in parts_of(result.type)):
        if any(_dtype_in(part) is not None for part in parts):  # a ufunc takes no byte order
            raise _refusal(target, parts)
        return result
    try:
        samples = [_sample(x.type) for x in operands]
    except LookupError:
        raise _refusal(target, parts) from None
    found = samples[0] if target in _RESHAPERS else _ask(target, *regrouped(samples))
    origins = {id(own): pair for own, *pair in _side_by_side(s, samples, given, operands)}
    return _like(s, result, found, origins, _refusal(target, parts))


def _may_copy(target: Any, positional: list[Node], keywords: Keywords) -> bool:
    """Whether its strides decide if the result is still in the file, which its slices show."""
    if target not in (*_RESHAPERS, np.ravel, np.ndarray.ravel):
        return False
    others = [*positional[1:], *keywords.values()]
    inner = positional[0].type.items[0] if positional and is_memmap(positional[0].type) else None  # type: ignore[attr-defined]
    is_whole = isinstance(inner, Array) and inner.c_contiguous
    return not is_whole or any(is_string(x.type) for x in others)


def _swapped_view(a: Any, dtype: Any) -> Any:
    view = a.view(_native(dtype))
    return prim.restride(view, as_dtype(dtype), True, 0, *view.shape, *view.strides)


@compile_time
def _native(dtype: Any) -> np.dtype[Any]:
    return native(np.dtype(dtype))


def _side_by_side(s: S, samples: Any, *nodes: Sequence[Node]) -> Iterator[tuple[Any, ...]]:
    """Each sample with its nodes, in tuples too: `out` may be one."""
    for own, *same in zip(samples, *nodes):
        if kind_of(same[0].type) == Kind.TUPLE:
            yield from _side_by_side(s, own, *map(s.items, same))
        else:
            yield (own, *same)


def _refusal(target: Any, parts: list[Abstract]) -> CompileError:
    odd = next(part for part in parts if overrides_numpy(part, True))
    what = name_of(odd) if isinstance(odd, Tuple) else f"the dtype {_dtype_in(odd) or odd.dtype}"  # type: ignore[attr-defined]
    return CompileError(f"cannot compile this call of `{target.__name__}` with {what}")


def _is_wrapped_dtype(part: Abstract) -> bool:
    return (dtype := _dtype_in(part)) is not None and needs_wrapping(dtype)


def _as_array(s: S, x: Node, target: Any) -> Node:
    what = kind_of(x.type)
    if what == Kind.EXPORTER and target in _CONVERTERS:
        return exported_array(s, x, 1)
    if what == Kind.BUFFER and class_of(x.type) is not bytes:
        return s.emit(prim.view, s.item(x, 0), slice(None))
    if any(kind_of(part) in (Kind.BUFFER, Kind.EXPORTER) for part in parts_of(x.type)):
        raise CompileError(f"cannot compile `{target.__name__}` on {name_of(x.type)}")
    return x


def exported_array(s: S, exporter: Node, position: int) -> Node:
    """It was taken when the call began, so no Python code may have run since."""
    if (array := s.item(exporter, position)).type == NONE or not s.strict:
        raise CompileError(f"cannot compile an array made from {name_of(exporter.type)}")
    return s.call(_whole_view, array)


def _whole_view(array: Any) -> Any:
    return array[...]


def _unmapped(s: S, x: Node) -> Node:
    if kind_of(x.type) == Kind.TUPLE:
        return s.pack(*(_unmapped(s, item) for item in s.items(x)))
    if not is_memmap(x.type) and any(map(is_memmap, parts_of(x.type))):
        raise CompileError("cannot compile a list of memmaps as an operand")
    return as_ndarray(s, x)


def _in_native_order(x: Node) -> Node:
    return x if (dtype := _dtype_in(x.type)) is None else ValueNode(native(dtype))


def _on_wrapped(s: S, target: Any, positional: list[Node], kw: Keywords, parts: Any) -> Node:
    if type(target) is np.ufunc and not kw and len(positional) == target.nin:
        return s.call(times.apply, target, *positional)
    if (function := _function_for(target, positional, kw)) is None:
        raise _refusal(target, parts)
    return s.call(function, *positional, **kw)


def _function_for(target: Any, positional: list[Node], keywords: Keywords) -> Any:
    """Ours for wrapped values, if there is one that takes these arguments."""
    try:
        inspect.signature(function := time_functions.FUNCTIONS[target]).bind(
            *positional, **keywords
        )
    except (KeyError, TypeError):
        return None
    return function


def _sample(abstract: Abstract) -> Any:
    """Raises `LookupError` if there is none, or if NumPy could run code with it."""
    if kind_of(abstract) == Kind.TUPLE:
        return tuple(map(_sample, abstract.items))  # type: ignore[attr-defined]
    if is_known(abstract):
        if callable(value := known_value(abstract)) and not isinstance(value, type | np.ufunc):
            raise LookupError(value)
        return value
    if (label := wrapping(abstract)) is not None and label.is_array:
        inner = abstract.items[0]  # type: ignore[attr-defined]
        array = _sample_array(inner.shape[: label.ndim], label.dtype).view(label.cls)
        if label.is_mapped:
            array._mmap = True
        return array
    if isinstance(abstract, Array):
        return _sample_array(abstract.shape, abstract.dtype)
    if not is_numeric(abstract):
        raise LookupError(abstract)
    return type(sample(element_type(abstract)))(2)


def _sample_array(extents: tuple[Extent, ...], dtype: np.dtype[Any]) -> Any:
    """Its integers can be indices, and a matrix of its floats is positive definite."""
    array = np.ones([n if n in (0, 1) else 3 for n in extents], dtype)
    if dtype.kind in "fc":
        array.flat[::4] = 2
    return array


def _ask(target: Any, positional: list[Any], keywords: dict[str, Any]) -> Any:
    """What NumPy gives for samples; or None. It is asked only if that can have no effect."""
    is_pure = _is_numpys(target) and "random" not in str(getattr(target, "__module__", ""))
    if not (is_pure or target is operator.matmul):
        return None
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return target(*positional, **keywords)
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
        return None


def _like(
    s: S, result: Node, found: Any, origins: dict[int, list[Node]], refusal: CompileError
) -> Node:
    """The result, in the class and the byte order of what NumPy found.

    `origins` has, for each sample, what our function was given and what the user gave.
    """
    kind = result.type
    if isinstance(kind, Tuple) and kind.kind == Kind.TUPLE and isinstance(found, tuple):
        pairs = zip(s.items(result), found, strict=True)
        return s.record(kind.kind, kind.label, *(_like(s, *x, origins, refusal) for x in pairs))
    if not any(isinstance(part, Array) for part in parts_of(kind)):
        return result
    if not isinstance(found, np.ndarray) or not (isinstance(kind, Array) or wrapping(kind)):
        raise refusal
    if isinstance(kind, Array) and kind.dtype.isnative != found.dtype.isnative:
        return _in_class(s, s.call(stored_as, result, kind.dtype.newbyteorder(), kind.order), found)
    given, original = origins.get(id(found), (result, result))
    if given is original or family(given.type) != family(kind):
        return _in_class(s, result, found)
    is_same = s.call(
        operator.is_, *(s.item(x, 0) if wrapping(kind) else x for x in (result, given))
    )
    return s.branch(is_same, lambda: original, lambda: _in_class(s, result, found))


def _in_class(s: S, result: Node, found: Any) -> Node:
    is_mapped = getattr(found, "_mmap", None) is not None
    return as_memmap(s, result, is_mapped) if type(found) is np.memmap else result


def stored_as(array: Any, dtype: Any, order: Any) -> Any:
    result = prim.empty(dtype, order, *array.shape)
    prim.assign(result, array)
    return result
