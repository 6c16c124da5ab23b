"""What library code may ask about its operands while it is being compiled."""

from __future__ import annotations

import types
from typing import Any, NoReturn, TypeAlias

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types import classes, contents
from anfjit.ir.types.abstract import (
    NONE,
    OBJECT,
    PYTHON_TYPES,
    Abstract,
    Array,
    Const,
    Container,
    Scalar,
    Tuple,
    native,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.opaque import UNNAMED
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.ir.types.values import STATIC_TYPES, is_known, known_value
from anfjit.passes.library.interface import Specializer
from anfjit.passes.library.registry import compile_time, macro

S: TypeAlias = Specializer

_PLAIN_CONSTANTS = (bool, int, float, complex, str, list, dict, types.MethodType)
_KNOWN_CONSTANTS = (*STATIC_TYPES, Wrapper, np.generic, BaseException)
_LABELLED_BY_CLASS = (Kind.EXCEPTION, Kind.TUPLE, Kind.BUFFER, Kind.RANDOM_GENERATOR)
_RECORD_CLASSES: dict[Kind, type] = {
    Kind.TUPLE: tuple,
    Kind.SLICE: slice,
    Kind.RANGE: range,
    Kind.UNSIGNED: int,
    Kind.LOW_BITS: int,
    Kind.TEXT: str,
    Kind.STR: str,
    Kind.OPTIONS: dict,
    Kind.FLAT: np.flatiter,
    Kind.FLAGS: type(np.empty(0).flags),
    Kind.RANDOM_GENERATOR: np.random.Generator,
    Kind.LOCAL_RANDOM_GENERATOR: np.random.Generator,
}


def kind_of(abstract: Abstract) -> Kind:
    match abstract:
        case Array():
            return Kind.ARRAY
        case Tuple(kind=name) | Container(kind=name):
            return Kind.DICT if is_typed_dict(abstract) else name
    if scalar_of(abstract) is not None:
        return Kind.NUMBER
    return Kind.NONE if abstract == NONE else Kind.OBJECT if abstract == OBJECT else Kind.CONSTANT


def is_string(abstract: Abstract) -> bool:
    """In any of its forms: a constant, code points, or text that is still to be formatted."""
    return kind_of(abstract) in (Kind.STR, Kind.TEXT) or (
        isinstance(abstract, Const) and type(abstract.value) is str
    )


def is_opaque(abstract: Abstract) -> bool:
    """Whether it is of a class that the library knows nothing of, constant or not."""
    if not isinstance(abstract, Const):
        return abstract == OBJECT
    value = abstract.value
    is_own = str(type(value).__module__).startswith("anfjit.")
    return not (is_own or type(value) in _PLAIN_CONSTANTS or isinstance(value, _KNOWN_CONSTANTS))


def class_of(abstract: Abstract) -> type:
    match abstract:
        case Const(value=value):
            return type(value)
        case Scalar(dtype=dtype, python=python):
            return PYTHON_TYPES[dtype.kind] if python else dtype.type
        case Array():
            return np.ndarray
        case Tuple(kind=Kind.WRAPPED, label=label):
            return label.cls
        case Tuple(kind=Kind.EXPORTER, label=cls):
            return cls
        case Container():
            return contents.class_of(abstract)
        case Tuple(kind=name, label=type() as cls) if name in _LABELLED_BY_CLASS:
            return cls
        case Tuple(kind=name) if name in _RECORD_CLASSES:
            return _RECORD_CLASSES[name]
    raise CompileError(f"cannot compile this operation on {name_of(abstract)}")


def name_of(abstract: Abstract) -> str:
    """For messages."""
    if abstract == OBJECT:
        return UNNAMED
    if isinstance(abstract, Tuple) and abstract.kind == Kind.WRAPPED:
        return f"a value of type `{abstract.label}`"
    if isinstance(abstract, Tuple | Container) and abstract.kind not in (
        Kind.BUFFER,
        Kind.EXPORTER,
    ):
        return f"a value of type `{kind_of(abstract)}`"
    if isinstance(abstract, Const | Scalar | Array | Tuple):
        return f"a value of type `{class_of(abstract).__name__}`"
    return f"a value of type {abstract}"


@macro()
def kind(s: S, value: Node) -> Node:
    return ValueNode(kind_of(value.type))


@macro(keeps_unions=True)
def typeof(s: S, value: Node) -> Node:
    """The abstract value itself, for `compile_time` helpers."""
    return ValueNode(value.type)


@macro()
def is_constant(s: S, value: Node) -> Node:
    return ValueNode(is_known(value.type))


@macro()
def is_python_number(s: S, value: Node) -> Node:
    scalar = scalar_of(value.type)
    return ValueNode(scalar is not None and scalar.python)


@macro()
def is_sparse(s: S, value: Node) -> Node:
    is_instance = kind_of(value.type) == Kind.INSTANCE
    return ValueNode(is_instance and classes.is_sparse(class_of(value.type)))


@macro()
def dtype_of(s: S, value: Node) -> Node:
    """That of an array's elements, in native byte order, or the one that NumPy gives a number."""
    found = value.type if isinstance(value.type, Array) else scalar_of(value.type)
    if found is None:
        raise CompileError(f"cannot compile arithmetic on {name_of(value.type)}")
    return ValueNode(native(found.dtype))


@macro()
def unsupported(s: S, what: Node, *operands: Node) -> NoReturn:
    """Refuse to compile. Each `{}` in `what` stands for the type of one of the operands."""
    described = known_value(what.type).format(*(name_of(node.type) for node in operands))
    raise CompileError(f"cannot compile {described}")


@compile_time
def unrolled(*bounds: int) -> tuple[int, ...]:
    """A `range` whose loop is unrolled, so that its variable is a constant."""
    return tuple(range(*bounds))


@compile_time
def as_dtype(given: Any, default: Any = None) -> np.dtype[Any]:
    if (dtype := np.dtype(default if given is None else given)).shape:
        raise CompileError(f"cannot compile the dtype {dtype}, which adds axes")
    return dtype


@compile_time
def one_axis(axis: int, ndim: int) -> int:
    return np.lib.array_utils.normalize_axis_index(axis, ndim)


@compile_time
def all_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """An `axis` argument as a tuple of non-negative axes."""
    if axis is None:
        return tuple(range(ndim))
    return np.lib.array_utils.normalize_axis_tuple(axis, ndim)


@compile_time
def with_new_axes(axes: tuple[int, ...], ndim: int) -> tuple[Any, ...]:
    """The index that gives a result of `ndim` dimensions, with new ones at `axes`."""
    return tuple(None if axis in axes else slice(None) for axis in range(ndim))


@compile_time
def along(axis: int) -> tuple[slice, ...]:
    """The start of an index whose next part applies to `axis`."""
    return (slice(None),) * axis
