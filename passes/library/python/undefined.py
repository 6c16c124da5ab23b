"""Operations that cannot work for their operands' types. They compile, and raise if reached.

So a branch for other types, or a member of a union that a test excludes, stops no compilation.
CPython is asked, with a sample of each type.
"""

from __future__ import annotations

import operator
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError, LeavesNativeRange
from anfjit.ir.graph import Node
from anfjit.ir.prim.elementwise import Elementwise, element_type, is_numeric, sample
from anfjit.ir.types.abstract import INT, Abstract, Array, Const, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, class_of, is_string, kind_of
from anfjit.passes.library.numpy.overrides import is_array_method
from anfjit.passes.library.numpy.wrapping import wrapping
from anfjit.passes.library.python.containers import is_built_in

_OPERATORS = (
    operator.matmul,
    *(
        own.operator
        for own in prim.BY_NAME.values()
        if isinstance(own, Elementwise) and own.operator
    ),
)
_MATMULS = (operator.matmul, np.matmul)
_UNKNOWN = object()


def or_raise(
    s: S, target: Any, positional: list[Node], keywords: dict[str, Node], call: Callable[[], Node]
) -> Node:
    graph, written = s.graph, len(s.graph.order)
    try:
        return call()
    except CompileError as refusal:
        function = target.operator if isinstance(target, Elementwise) else target
        error = None if refusal.wants_constant else _error(function, positional, keywords)
        if error is None:
            raise
    del graph.order[written:]
    arrays = [x for x in (*positional, *keywords.values()) if _is_array(x.type)]
    if any(_is_object(x.type) for x in positional):
        s.call(_leave_if_empty, s.pack(*arrays))
    s.fail(error)


def _is_array(abstract: Abstract) -> bool:
    return isinstance(abstract, Array) or getattr(wrapping(abstract), "is_array", False)


def _leave_if_empty(arrays: Any) -> None:
    for array in arrays:
        if array.size == 0:
            raise LeavesNativeRange("an empty array meets what is not a number")


def _is_object(abstract: Abstract) -> bool:
    """Whether NumPy would try it on each element."""
    return not (is_numeric(abstract) or is_string(abstract) or wrapping(abstract))


def _error(function: Any, positional: list[Node], keywords: dict[str, Node]) -> Exception | None:
    kinds = [node.type for node in (*positional, *keywords.values())]
    if function is operator.mod and is_string(kinds[0]):
        return None  # a template decides what it takes
    if any(map(wrapping, kinds)) and any(map(is_string, kinds)):
        return None  # the text may be a date, or name a field
    is_operator = any(function is own for own in _OPERATORS)
    if is_operator or type(function) is np.ufunc:
        has_numpy = any(
            isinstance(x, Array) or wrapping(x) or not (scalar_of(x) or INT).python for x in kinds
        )
        samples = [_operand(kind, has_numpy) for kind in kinds]
    elif type(function) is type(np.sum) or is_array_method(function):
        samples = list(map(_argument, kinds))
    else:
        return None
    if any(value is _UNKNOWN for value in samples):
        return None
    count = len(positional)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            function(*samples[:count], **dict(zip(keywords, samples[count:])))
    except TypeError as error:
        return error.with_traceback(None)
    except ValueError as error:
        if function in _MATMULS and any(np.ndim(value) == 0 for value in samples):
            return error.with_traceback(None)
    except (ArithmeticError, AttributeError, LookupError):
        pass  # these, and most of the above, may be due to the samples' values
    return None


def _argument(abstract: Abstract) -> Any:
    if isinstance(abstract, Array):
        return np.ones((1,) * abstract.ndim, abstract.dtype)
    if (label := wrapping(abstract)) is not None and label.dtype.kind in "mM":
        ones = np.ones((1,) * label.ndim, np.int64).view(label.dtype)
        return ones if label.is_array else ones[()]
    if is_numeric(abstract):
        return sample(element_type(abstract))
    is_plain = isinstance(abstract, Const) and type(abstract.value) in (str, types.NoneType)
    return abstract.value if is_plain else _UNKNOWN  # type: ignore[attr-defined]


def _operand(abstract: Abstract, has_numpy: bool) -> Any:
    if (value := _argument(abstract)) is not _UNKNOWN:
        return value
    if isinstance(abstract, Const) and type(abstract.value) is types.FunctionType:
        return abstract.value
    is_converted = has_numpy and kind_of(abstract) not in (Kind.DICT, Kind.SET)
    if is_string(abstract) or (is_built_in(abstract) and not is_converted):
        return range(0) if class_of(abstract) is range else class_of(abstract)()
    return _UNKNOWN
