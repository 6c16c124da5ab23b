"""Machine types."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Type:
    name: str
    kind: str  # NumPy's letter, or "p" for a pointer
    size: int  # bytes in memory
    lowest: int = 0
    highest: int = 0

    @property
    def bits(self) -> int:
        return 8 * self.size

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    def wrap(self, value: int) -> int:
        return (value - self.lowest) % (self.highest - self.lowest + 1) + self.lowest

    def __repr__(self) -> str:
        return self.name


BOOL = Type("bool", "b", 1, 0, 1)
I8, I16, I32, I64 = (
    Type(f"i{bits}", "i", bits // 8, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for bits in (8, 16, 32, 64)
)
U8, U16, U32, U64 = (Type(f"u{bits}", "u", bits // 8, 0, 2**bits - 1) for bits in (8, 16, 32, 64))
F32 = Type("f32", "f", 4)
F64 = Type("f64", "f", 8)
PTR = Type("ptr", "p", 8)
REF = Type("ref", "p", 8)  # a pointer to a counted object, or null

_NUMBERS = {(t.kind, t.size): t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)}


def number_type(kind: str, size: int) -> Type:
    return _NUMBERS[kind, size]


def machine_type(dtype: np.dtype[Any]) -> Type:
    """The type that holds a real dtype, or each half of a complex one, in a register."""
    if dtype.kind == "c":
        return _NUMBERS["f", dtype.itemsize // 2]
    return F32 if dtype.char == "e" else _NUMBERS[dtype.kind, dtype.itemsize]
