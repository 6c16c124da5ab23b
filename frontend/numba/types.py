"""Numba's names for types. They make signatures, and those of numbers are dtypes and casts too."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.numba import ANYTHING, NOTHING, Form


class Signature(NamedTuple):
    return_type: Type
    args: tuple[Type, ...]


class Type(Wrapper):
    def __init__(self, name: str, form: Form) -> None:
        self.name, self.form = name, form

    def __call__(self, *args: Any) -> Any:
        if all(isinstance(x, Type) for x in args):
            return Signature(self, args)
        if self.__wrapped__ is None or len(args) != 1:
            raise TypeError(f"a signature is made of types, as in `{self}(float64[:], int64)`")
        return self.__wrapped__(*args)

    __wrapped__: Any = None

    def __eq__(self, other: object) -> builtins.bool:
        return isinstance(other, Type) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class Number(Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)  # which is where NumPy looks, in `np.zeros(3, float32)`
        super().__init__(self.dtype.name, ("number", self.dtype))

    @functools.cached_property
    def __wrapped__(self) -> Any:  # type: ignore[override]
        from anfjit.passes.library.numba.signatures import caster  # which loads the compiler

        return caster(self.dtype)

    def __getitem__(self, axes: Any) -> Type:
        axes = axes if isinstance(axes, tuple) else (axes,)
        if not all(isinstance(axis, slice) for axis in axes):
            raise TypeError(f"an array's type has a slice for each axis, as in `{self}[:, ::1]`")
        return Array(self, len(axes), "A")

    def __reduce__(self) -> Any:
        return Number, (self.dtype,)


def Array(dtype: Number, ndim: int, layout: str, *_: Any, **__: Any) -> Type:
    """Code is compiled for the layout that an argument has, so any is taken."""
    return Type(f"{dtype}[{', '.join(':' * ndim)}]", ("array", dtype.dtype, ndim))


def Tuple(types: Iterable[Type]) -> Type:
    items = tuple(types)
    return Type(f"Tuple({items})", ("tuple", *(item.form for item in items)))


def UniTuple(dtype: Type, count: int) -> Type:
    return Tuple((dtype,) * count)


def Optional(typ: Type) -> Type:
    return Type(f"Optional({typ})", ("optional", typ.form))


def _unchecked(name: str) -> Any:
    """Makes the types of values that are passed on as they are."""
    return lambda *parts, **_: Type(f"{name}{parts}", ANYTHING)


List, ListType, DictType = _unchecked("List"), _unchecked("ListType"), _unchecked("DictType")
Set, FunctionType, Omitted = _unchecked("Set"), _unchecked("FunctionType"), _unchecked("Omitted")
optional = Optional

boolean = bool_ = bool = b1 = Number(np.bool_)
int8 = i1 = char = Number(np.int8)
int16 = i2 = short = Number(np.int16)
int32 = i4 = intc = Number(np.int32)
int64 = i8 = intp = int_ = long_ = longlong = Number(np.int64)
uint8 = u1 = byte = uchar = Number(np.uint8)
uint16 = u2 = ushort = Number(np.uint16)
uint32 = u4 = uintc = Number(np.uint32)
uint64 = u8 = uintp = uint = ulong = ulonglong = Number(np.uint64)
float32 = f4 = Number(np.float32)
float64 = f8 = double = Number(np.float64)
complex64 = c8 = Number(np.complex64)
complex128 = c16 = Number(np.complex128)
void = none = Type("none", NOTHING)
string = unicode_type = Type("unicode_type", ANYTHING)
pyobject = Type("pyobject", ANYTHING)


def typeof(value: Any) -> Type:
    if isinstance(value, np.ndarray):
        return Array(Number(value.dtype), value.ndim, "A")
    if isinstance(value, int | float | complex | np.number | np.bool_):
        return Number(type(value))
    if type(value) is tuple:
        return Tuple(map(typeof, value))
    return none if value is None else pyobject


from_dtype = Number
