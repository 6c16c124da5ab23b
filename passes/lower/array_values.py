"""Arrays during lowering: in memory, in registers, or still a function of their indices."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.statements import Body
from anfjit.ir.loops.types import BOOL, U8, machine_type
from anfjit.ir.types.abstract import Array

EXTENT_BOUNDS = 0, 2**48
WHOLE = ops.const(-1)
T = TypeVar("T")
Index = Sequence[Expr]


class Kernel:
    """One loop nest being written. Memory that it reads does not change while it runs."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.root = b.depth
        self._known: dict[Hashable, tuple[int, Body, Any]] = {}

    def once(self, key: Hashable, index: Index, compute: Callable[[], T]) -> T:
        """Write `compute()` in the outermost loop that defines `index`, unless it is there.

        So `index` must hold all that `compute` takes from the kernel's own loops.
        """
        bodies = self.b.bodies
        if (found := self._known.get((key, *index))) is not None:
            depth, body, value = found
            if depth < len(bodies) and bodies[depth] is body:
                return value
        depth = max([self.root, *(part.depth for part in index)])
        assert depth <= self.b.depth, "an element was hoisted out of a loop whose index it uses"
        with self.b.at_depth(depth):
            value = compute()
        self._known[key, *index] = depth, bodies[depth], value
        return value


@dataclass(eq=False)
class ArrayValue:
    type: Array
    shape: Sequence[Expr]

    @property
    def size(self) -> Expr:
        return ops.product(self.shape)

    @property
    def cost(self) -> int:
        """About how many instructions one element takes."""
        return 1

    @property
    def is_flat(self) -> bool:
        """Whether running the fastest index on past its extent reaches all the elements."""
        return False

    @property
    def reads(self) -> list[tuple[Memory, bool]]:
        """The memory behind the elements, and whether each element reads it at its own index."""
        return []

    def at(self, k: Kernel, index: Index) -> Number:
        raise NotImplementedError


@dataclass(eq=False)
class Memory(ArrayValue):
    """Strides are in bytes. `identity` says which object Python sees: the owner's own array if it
    is WHOLE, a new view if 0, and otherwise the one view with that number."""

    data: Expr
    strides: Sequence[Expr]
    owner: Expr
    writeable: Expr = ops.TRUE
    identity: Expr = ops.ZERO
    alias_scope: int = 0

    @property
    def is_flat(self) -> bool:
        return self.type.dense

    @property
    def reads(self) -> list[tuple[Memory, bool]]:
        return [(self, True)]

    def address(self, index: Index) -> Expr:
        steps = (i * stride for i, stride in zip(index, self.strides, strict=True))
        return ops.offset(self.data, sum(steps, ops.ZERO))

    def at(self, k: Kernel, index: Index) -> Number:
        address = self.address(index)
        return k.once((address, self.type.dtype), index, lambda: self.get(k.b, index))

    def get(self, b: Builder, index: Index) -> Number:
        return load_number(b, self.address(index), self.type.dtype, self.alias_scope)

    def put(self, b: Builder, index: Index, value: Number) -> None:
        store_number(b, self.address(index), value, self.alias_scope)

    def byte_range(self) -> tuple[Expr, Expr]:
        low, high = ops.ZERO, ops.const(self.type.dtype.itemsize)
        for extent, stride in zip(self.shape, self.strides, strict=True):
            reach = (extent - 1) * stride
            low, high = low + ops.minimum(reach, 0), high + ops.maximum(reach, 0)
        return ops.offset(self.data, low), ops.offset(self.data, high)


@dataclass(eq=False)
class Lazy(ArrayValue):
    element: Callable[[Kernel, Index], Number]
    sources: list[tuple[Memory, bool]] = field(default_factory=list)
    weight: int = 1
    flat: bool = False

    @property
    def cost(self) -> int:
        return self.weight

    @property
    def is_flat(self) -> bool:
        return self.flat

    @property
    def reads(self) -> list[tuple[Memory, bool]]:
        return self.sources

    def at(self, k: Kernel, index: Index) -> Number:
        return k.once(self, index, lambda: self.element(k, index))


@dataclass(eq=False)
class Registers(ArrayValue):
    elements: dict[tuple[int, ...], Number]

    def at(self, k: Kernel, index: Index) -> Number:
        known = tuple(part.constant for part in index)
        if known in self.elements:
            return self.elements[known]
        return k.once(self, (), lambda: self._spill(k.b)).at(k, index)

    def _spill(self, b: Builder) -> Memory:
        data = b.stack(len(self.elements) * self.type.dtype.itemsize)
        copy = Memory(self.type, self.shape, data, dense_strides(self.type, self.shape), ops.NO_REF)
        for index, value in self.elements.items():
            copy.put(b, [ops.const(i) for i in index], value)
        return copy


def scattered(*arrays: ArrayValue) -> list[tuple[Memory, bool]]:
    """What the arrays read, for a user that indexes them in its own way."""
    return list(dict.fromkeys((memory, False) for array in arrays for memory, _ in array.reads))


def dense_strides(kind: Array, shape: Sequence[Expr]) -> list[Expr]:
    strides, step = [ops.ZERO] * len(shape), ops.const(kind.dtype.itemsize)
    for axis in reversed(kind.order):
        strides[axis], step = step, step * shape[axis]
    return strides


def load_number(b: Builder, address: Expr, dtype: np.dtype[Any], alias_scope: int = 0) -> Number:
    kind = machine_type(dtype)
    if kind is BOOL:
        return b.load(U8, address, alias_scope).ne(0)
    places = range(0, dtype.itemsize, kind.size)
    return numbers.from_parts([b.load(kind, ops.offset(address, at), alias_scope) for at in places])


def store_number(b: Builder, address: Expr, value: Number, alias_scope: int = 0) -> None:
    for position, part in enumerate(numbers.parts(value)):
        stored = ops.convert(part, U8) if part.type is BOOL else part
        b.store(ops.offset(address, position * stored.type.size), stored, alias_scope)
