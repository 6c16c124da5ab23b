"""Reads the numbers of the tensors that steer an operator: shapes, axes, counts and flags."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import element_type
from anfjit.ir.types.abstract import NONE, PYTHON_TYPES, Array, Scalar, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import S, kind, typeof
from anfjit.passes.library.nn.tracking import elements_of, python_integer
from anfjit.passes.library.numpy.common import each, unwrapped
from anfjit.passes.library.registry import compile_time, macro


@macro()
def numbers(s: S, given: Node) -> Node:
    """A tuple of Python numbers, which are constants or named extents where that is known."""
    if given.type == NONE:
        return given
    if isinstance(given.type, Tuple):
        return s.pack(*(number(s, item) for item in s.items(given)))
    if not isinstance(given.type, Array):
        return s.pack(_as_python(s, given))
    if given.type.size is None:
        raise CompileError("the length of a list of axes or extents must be known while compiling")
    if (known := elements_of(s, given)) is not None:
        return s.pack(*(_as_python(s, element) for element in known.flat))
    places = np.ndindex(*given.type.shape)  # type: ignore[arg-type]
    return s.pack(*(_as_python(s, s.emit(prim.load, given, *place)) for place in places))


@macro()
def number(s: S, given: Node) -> Node:
    """The one number that a tensor holds."""
    if given.type == NONE:
        return given
    if isinstance(given.type, Array) and given.type.size is None:
        return _as_python(s, s.call(np.ndarray.item, given))
    found = s.items(numbers(s, given))
    if len(found) != 1:
        raise AlwaysRaises(ValueError(f"one number is needed, not {len(found)}"))
    return found[0]


def _as_python(s: S, element: Node) -> Node:
    scalar = element_type(element.type)
    if scalar.python:
        return element
    wanted = PYTHON_TYPES[scalar.dtype.kind.replace("u", "i")]
    return python_integer(element) or s.emit(prim.as_python, element, wanted)


@macro()
def is_same(s: S, first: Node, second: Node) -> Node:
    """Whether two numbers are known to be equal while compiling."""
    kind = first.type
    is_named = is_known(kind) or (isinstance(kind, Scalar) and kind.extent is not None)
    return ValueNode(first is second or (is_named and kind == second.type))


@macro()
def for_axes(s: S, axes: Node, ndim: Node, function: Node, *operands: Node) -> Node:
    """`function(axes, *operands)`, with constant axes that are sorted and not negative.

    Axes that only the call can tell lead to a branch for each choice.
    """
    count = known_value(ndim.type)
    if is_known(axes.type):
        return s.call(function, s.call(_normalized, axes, count), *operands)
    mask = s.call(axis_mask, axes, count)
    otherwise: Callable[[], Node] = functools.partial(s.fail, ValueError("an axis is repeated"))
    for choice in itertools.combinations(range(count), len(s.items(axes))):
        test = s.emit(prim.equal, mask, sum(1 << axis for axis in choice))
        then = functools.partial(s.call, function, choice, *operands)
        otherwise = functools.partial(s.branch, test, then, otherwise)
    return otherwise()


@compile_time
def _normalized(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple(sorted(np.lib.array_utils.normalize_axis_tuple(axes, ndim)))


def axis_index(axis: Any, ndim: int) -> Any:
    """As `one_axis`, for an axis that need not be a constant."""
    if axis < -ndim or axis >= ndim:
        raise ValueError("an axis is out of range")
    return axis + ndim if axis < 0 else axis


def axis_mask(axes: Any, ndim: int) -> Any:
    mask = 0
    for axis in axes:
        mask |= 1 << axis_index(axis, ndim)
    return mask


def like(value: Any, x: Any) -> Any:
    """A number, or a tensor of one element, as a scalar of the dtype of `x`."""
    return prim.astype(value.reshape(())[()] if kind(value) == Kind.ARRAY else value, x.dtype)


def on_axis(vector: Any, axis: int, ndim: int) -> Any:
    """A vector as an operand that broadcasts along one of `ndim` axes."""
    return vector[(slice(None),) + (None,) * (ndim - 1 - axis)]


def tensor(x: Any) -> Any:
    """One type for a tensor without dimensions, as is needed where paths meet."""
    return each(tensor, x) if kind(x) == Kind.TUPLE else unwrapped(x)


def result(x: Any) -> Any:
    """An output of a model is an array that its caller may write to."""
    if kind(x) == Kind.TUPLE:
        return each(result, x)
    if kind(x) == Kind.NUMBER:
        return np.asarray(x)
    # An export does not know whether its input is writeable. A copy would lose a write to it.
    return np.copy(x) if kind(x) == Kind.ARRAY and typeof(x).writeable is False else x


@compile_time
def extreme(dtype: np.dtype[Any], is_high: bool) -> Any:
    if dtype.kind == "b":
        return np.bool_(is_high)
    if dtype.kind == "f":
        return dtype.type(np.inf if is_high else -np.inf)
    return dtype.type(np.iinfo(dtype).max if is_high else np.iinfo(dtype).min)


@compile_time
def one_of(what: str, given: Any, *known: Any) -> Any:
    if given not in known:
        raise CompileError(f"cannot compile the {what} {given!r}; it must be one of {known}")
    return given
