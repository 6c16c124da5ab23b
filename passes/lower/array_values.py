"""Arrays during lowering: in memory, in registers, or still a function of their indices."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from anfjit.ir.loops import numbers, ops, storage
from anfjit.ir.loops.buffers import byte_range
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.statements import Body
from anfjit.ir.loops.types import BOOL, U8, Type, machine_type, number_type
from anfjit.ir.types.abstract import Array

EXTENT_BOUNDS = 0, 2**48
WHOLE = ops.const(-1)
T = TypeVar("T")
Index = Sequence[Expr]


@dataclass
class Band:
    """The outer loop of a nest, as the windows that slide with it know it."""

    row: Expr
    counters: list[Expr]  # that, and the rows of the windows that are being filled
    shared_rows: int = 0  # that one iteration's windows have in common with the next one's


class Nest:
    """One loop nest being written. Memory that it reads does not change while it runs."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.root = b.depth
        self.band: Band | None = None
        self.step: Expr | None = None  # the index of its one loop, if scans run along in that
        self._known: dict[Hashable, tuple[int, Body, Any]] = {}

    def once(self, key: Hashable, index: Index, compute: Callable[[], T]) -> T:
        """Write `compute()` in the outermost loop that defines `index`, unless it is there.

        So `index` must hold all that `compute` takes from the nest's own loops.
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

    def at(self, k: Nest, index: Index) -> Number:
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
    view: View | None = None

    @property
    def is_flat(self) -> bool:
        return self.type.dense

    @property
    def reads(self) -> list[tuple[Memory, bool]]:
        return [(self, True)]

    def address(self, index: Index) -> Expr:
        steps = (i * stride for i, stride in zip(index, self.strides, strict=True))
        return ops.offset(self.data, sum(steps, ops.ZERO))

    def at(self, k: Nest, index: Index) -> Number:
        address = self.address(index)
        return k.once((address, self.type.dtype), index, lambda: self.get(k.b, index))

    def get(self, b: Builder, index: Index) -> Number:
        element = Element(self, tuple(index))
        return load_number(b, self.address(index), self.type.dtype, self.alias_scope, element)

    def put(self, b: Builder, index: Index, value: Number) -> None:
        element = Element(self, tuple(index))
        store_number(b, self.address(index), value, self.type.dtype, self.alias_scope, element)

    def in_whole(
        self, index: Index, simplify: Callable[[Expr], Expr] = lambda expr: expr
    ) -> tuple[Memory, Index]:
        """The array that this is a view of, as far as is known, and the element's index in that."""

        def layout(array: Memory) -> list[object]:
            return [array.type.dtype, *map(simplify, (array.data, *array.shape, *array.strides))]

        array = self
        while (view := array.view) and layout(array) == layout(view.made):
            array, index = view.base, view.locate(index)
        return array, index

    def byte_range(self) -> tuple[Expr, Expr]:
        return byte_range(self.data, self.shape, self.strides, self.type.dtype.itemsize)


class View(NamedTuple):
    """The array that was `made` has the elements of `base` that `locate` gives for its indices."""

    made: Memory
    base: Memory
    locate: Callable[[Index], Index]


class Element(NamedTuple):
    array: Memory
    indices: tuple[Expr, ...]
    part: int = 0  # 1 for the imaginary part


@dataclass(eq=False)
class Lazy(ArrayValue):
    element: Callable[[Nest, Index], Number]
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

    def at(self, k: Nest, index: Index) -> Number:
        return k.once(self, index, lambda: self.element(k, index))


@dataclass(eq=False)
class Registers(ArrayValue):
    elements: dict[tuple[int, ...], Number]

    def at(self, k: Nest, index: Index) -> Number:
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


def _stored_type(dtype: np.dtype[Any]) -> Type:
    """That in which memory is accessed for a real dtype, or for each half of a complex one."""
    kind = machine_type(dtype)
    if kind is BOOL:
        return U8
    is_same = dtype.isnative and dtype.char != "e"
    return kind if is_same else number_type("u", min(kind.size, dtype.itemsize))


def load_number(
    b: Builder,
    address: Expr,
    dtype: np.dtype[Any],
    alias_scope: int = 0,
    element: Element | None = None,
) -> Number:
    stored, kind = _stored_type(dtype), machine_type(dtype)

    def part(offset: int) -> Expr:
        own = element and element._replace(part=offset // stored.size)
        bits = b.load(stored, ops.offset(address, offset), alias_scope, element=own)
        bits = bits if dtype.isnative else storage.swapped(bits)
        return storage.from_half(bits) if dtype.char == "e" else ops.reinterpret(bits, kind)

    return numbers.from_parts(list(map(part, range(0, dtype.itemsize, stored.size))))


def store_number(
    b: Builder,
    address: Expr,
    value: Number,
    dtype: np.dtype[Any],
    alias_scope: int = 0,
    element: Element | None = None,
) -> None:
    stored = _stored_type(dtype)
    for position, part in enumerate(numbers.parts(value)):
        if part.type is not stored:
            part = storage.to_half(part) if dtype.char == "e" else ops.reinterpret(part, stored)
        bits = part if dtype.isnative else storage.swapped(part)
        own = element and element._replace(part=position)
        b.store(ops.offset(address, position * stored.size), bits, alias_scope, own)
