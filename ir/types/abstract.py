"""Abstract values: what is known of a value before the program runs."""

from __future__ import annotations

import functools
import math
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from anfjit.ir.types.kinds import Kind

# A known extent; a named one, equal wherever the name recurs and never 1; or an unknown one.
Extent: TypeAlias = int | str | None

DTYPES = {
    name: np.dtype(kind)
    for name, kind in {
        "b8": np.bool_,
        "i8": np.int8,
        "i16": np.int16,
        "i32": np.int32,
        "i64": np.int64,
        "u8": np.uint8,
        "u16": np.uint16,
        "u32": np.uint32,
        "u64": np.uint64,
        "f16": np.float16,
        "f32": np.float32,
        "f64": np.float64,
        "c64": np.complex64,
        "c128": np.complex128,
    }.items()
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of an element once it is loaded."""
    return dtype if dtype.isnative else dtype.newbyteorder()


class Abstract:
    """The base of all abstract values. They are immutable and hashable."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, slots=True, repr=False)
class Never(Abstract):
    """No value: the node does not return, or the variable is dead on this path."""

    def __str__(self) -> str:
        return "never"


@dataclass(frozen=True, slots=True, repr=False)
class Object(Abstract):
    """Any Python object. Only Python can operate on it."""

    def __str__(self) -> str:
        return "object"


@functools.lru_cache(maxsize=512)
def _identifier(kind: type) -> Callable[[Any], object] | None:
    """What tells constants of a class apart, unless that is equality."""
    if issubclass(kind, float | complex | np.inexact):
        return lambda value: np.asarray(value).tobytes()  # tells -0.0 from 0.0
    if kind is types.MethodType:  # each look-up of a method makes a new one
        return lambda method: (id(method.__func__), id(method.__self__))
    return None if issubclass(kind, int | str | bytes | np.generic | np.dtype | Abstract) else id


class Const(Abstract):
    """One known, immutable value. It takes no space at run time."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        identify = _identifier(kind := type(value))  # type: ignore[arg-type]
        self._key = kind, identify(value) if identify else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> Any:
        """The key may be an address."""
        return Const, (self.value,)

    def __str__(self) -> str:
        name = getattr(self.value, "__name__", None)
        return f"const[{name if isinstance(name, str) else repr(self.value)}]"


@dataclass(frozen=True, slots=True, repr=False)
class Scalar(Abstract):
    """A NumPy scalar, or a Python number held in `dtype`. An `int` may be a named extent."""

    dtype: np.dtype[Any]
    python: bool = False
    extent: str | None = None

    def __str__(self) -> str:
        if not self.python:
            return DTYPE_NAMES[self.dtype]
        name = PYTHON_TYPES[self.dtype.kind].__name__
        return f"{name}[{self.extent}]" if self.extent else name


@dataclass(frozen=True, slots=True, repr=False)
class Array(Abstract):
    """An ndarray.

    `order` lists the axes from the largest stride to the smallest. It is a promise only if
    `dense`, which says that the elements fill one block of memory in that order. The bytes of
    `dtype` may be swapped. Unless `aligned`, an element may be at any address.
    """

    dtype: np.dtype[Any]
    shape: tuple[Extent, ...]
    order: tuple[int, ...]
    dense: bool = True
    writeable: bool | None = True
    aligned: bool = True

    @staticmethod
    def fresh(
        dtype: np.dtype[Any], shape: tuple[Extent, ...], order: tuple[int, ...] | None = None
    ) -> Array:
        return Array(dtype, shape, plain_order(shape, order))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int | None:
        known = [extent for extent in self.shape if isinstance(extent, int)]
        return math.prod(known) if len(known) == self.ndim else None

    @property
    def is_plain(self) -> bool:
        """Whether C code can read its elements."""
        return self.aligned and self.dtype.isnative

    @property
    def c_contiguous(self) -> bool:
        return self.dense and self.order == tuple(range(self.ndim))

    def __str__(self) -> str:
        extents = ",".join("?" if extent is None else str(extent) for extent in self.shape)
        notes = []
        if self.order != tuple(range(self.ndim)):
            notes.append(f"order({','.join(map(str, self.order))})")
        if not self.dense:
            notes.append("strided")
        if not self.writeable:
            notes.append("readonly" if self.writeable is False else "maybe_readonly")
        notes += ["unaligned"] * (not self.aligned) + ["swapped"] * (not self.dtype.isnative)
        return f"{DTYPE_NAMES[native(self.dtype)]}[{'; '.join([extents, *notes])}]"


def plain_order(shape: tuple[Extent, ...], order: tuple[int, ...] | None) -> tuple[int, ...]:
    """One spelling per axis order: axes of extent 1, whose strides mean nothing, stay put."""
    if order is None:
        return tuple(range(len(shape)))
    moved = (axis for axis in order if shape[axis] != 1)
    return tuple(axis if extent == 1 else next(moved) for axis, extent in enumerate(shape))


@dataclass(frozen=True, slots=True, repr=False)
class Tuple(Abstract):
    """An immutable record: a tuple, or another `kind` from `records`, with its `label`."""

    items: tuple[Abstract, ...]
    kind: Kind = Kind.TUPLE
    label: Any = None

    def __str__(self) -> str:
        head = "" if self.kind == Kind.TUPLE else str(self.kind)
        if self.label is not None:
            head += f"[{getattr(self.label, '__name__', None) or repr(self.label)}]"
        return f"{head}({', '.join(map(str, self.items))})"


@dataclass(eq=False, slots=True)
class Site:
    """A place that creates containers, and the type of all that they are seen to hold."""

    item: Abstract = field(default_factory=Never)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return "OUTSIDE" if self is OUTSIDE else (Site, (), (None, {"item": self.item}))


# Marks the containers that Python passes in.
OUTSIDE = Site()


@dataclass(frozen=True, slots=True, repr=False)
class Container(Abstract):
    """Items of one type in counted memory: one of the kinds in `contents`."""

    kind: Kind
    item: Abstract
    sites: frozenset[Site] = frozenset()
    label: Any = None  # the `Fields` of an instance

    def is_among(self, parts: list[Abstract]) -> bool:
        """Whether one of the parts may have been made at the same site."""
        own = self.sites - {OUTSIDE}
        return any(isinstance(x, Container) and not own.isdisjoint(x.sites) for x in parts)

    def __str__(self) -> str:
        return f"{self.label or self.kind}[{self.item}]"


@dataclass(frozen=True, slots=True, repr=False)
class Union(Abstract):
    """A tagged value of one of several families. Build it with `lattice.join`."""

    members: tuple[Abstract, ...]

    def __str__(self) -> str:
        return f"union[{', '.join(map(str, self.members))}]"


@dataclass(frozen=True, slots=True)
class Marker:
    """A value that exists only inside the compiler."""

    name: str

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


UNBOUND = Marker("unbound")  # a variable that has not been assigned
DEAD = Marker("dead")  # a variable that nothing will read; its type is NEVER

NEVER = Never()
OBJECT = Object()
NONE = Const(None)
BOOL = Scalar(DTYPES["b8"], python=True)
INT = Scalar(DTYPES["i64"], python=True)
FLOAT = Scalar(DTYPES["f64"], python=True)
COMPLEX = Scalar(DTYPES["c128"], python=True)

# A string that is not a constant: a record of its code points.
STR = Tuple((Array(DTYPES["u32"], (None,), (0,), writeable=None),), Kind.STR)

UNSIGNED = Tuple((Scalar(DTYPES["u64"]),), Kind.UNSIGNED)

SCALAR_TYPES: dict[type, Scalar] = {
    bool: BOOL,
    int: INT,
    float: FLOAT,
    complex: COMPLEX,
    **{dtype.type: Scalar(dtype) for dtype in DTYPE_NAMES},
}


def fits_int64(value: int) -> bool:
    return -(2**63) <= value < 2**63


def integer_type(least: int, most: int) -> Abstract:
    """That which holds Python's integers of a range."""
    if fits_int64(least) and fits_int64(most):
        return INT
    return UNSIGNED if least >= 0 and most < 2**64 else OBJECT


def scalar_of(abstract: Abstract) -> Scalar | None:
    """The scalar type of a number, constant or not; None for anything else."""
    if isinstance(abstract, Scalar):
        return INT if abstract.extent else abstract
    if isinstance(abstract, Const):
        scalar = SCALAR_TYPES.get(type(abstract.value))
        return None if scalar is INT and not fits_int64(abstract.value) else scalar
    return None


def members_of(abstract: Abstract) -> tuple[Abstract, ...]:
    if isinstance(abstract, Union):
        return abstract.members
    return () if isinstance(abstract, Never) else (abstract,)


def parts_of(abstract: Abstract) -> list[Abstract]:
    """`abstract` and every type nested in it."""
    parts = [abstract]
    for part in parts:
        if type(part) is Tuple:
            parts += part.items
        elif type(part) is Union:
            parts += part.members
        elif type(part) is Container:
            parts.append(part.item)
    return parts


def has_containers(abstract: Abstract) -> bool:
    return any(type(part) is Container for part in parts_of(abstract))


def has_memory(abstract: Abstract) -> bool:
    """Whether a value of this type can reach mutable memory."""
    if type(abstract) is Tuple:
        return any(map(has_memory, abstract.items))
    if type(abstract) is Union:
        return any(map(has_memory, abstract.members))
    return type(abstract) not in (Scalar, Const, Never)


def extent_of(abstract: Abstract) -> Extent:
    """What an integer says when it is used as an extent."""
    if isinstance(abstract, Const):
        return int(abstract.value)
    return abstract.extent if isinstance(abstract, Scalar) else None


def extent_type(extent: Extent) -> Abstract:
    return Const(extent) if isinstance(extent, int) else Scalar(INT.dtype, True, extent)
