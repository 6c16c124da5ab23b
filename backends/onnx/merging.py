"""Slots: the form in which values pass out of a branch, round a loop, or into a list.

A slot says what is the same on every path, and which tensors carry the rest. `flatten` gives the
tensors of a value, and `build` makes a value of new ones, which it asks `make` for in that order.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anfjit.backends.onnx import ops, values
from anfjit.backends.onnx.tensors import (
    I64,
    DType,
    Shape,
    Tensor,
    constant,
    current,
    emit,
    equal,
    output,
    record,
    refuse,
)
from anfjit.backends.onnx.values import Box, Choice, Number, Record, Sources, Stack, Stale, View
from anfjit.ir.types import lattice
from anfjit.ir.types.abstract import (
    DEAD,
    Abstract,
    Array,
    Const,
    Container,
    Never,
    Scalar,
    Tuple,
    Union,
)
from anfjit.ir.types.kinds import Kind

Make = Callable[..., Tensor]  # takes a dtype, a shape, and whether it is to be a sequence
VARIES: Any = object()


@dataclass(frozen=True, kw_only=True)
class Slot:
    """By itself, that of a value that takes no space."""

    same: Any = VARIES
    family: Hashable = None

    def flatten(self, value: Any) -> list[Tensor]:
        if self.same is not VARIES:
            return []
        if value is not DEAD:
            return self._flatten(value)
        fillers: list[Tensor] = []

        def make(dtype: DType, shape: Shape, is_sequence: bool = False) -> Tensor:
            extents = tuple(0 if n is None else n for n in shape)
            fillers.append(no_items(dtype, shape) if is_sequence else ops.zeros(dtype, extents))
            return fillers[-1]

        self._build(make)
        return fillers

    def build(self, make: Make) -> Any:
        return self._build(make) if self.same is VARIES else self.same

    def loosened(self) -> Slot:
        """With no reference to a tensor or a memory, which other paths would not see."""
        return self

    def _join(self, other: Any) -> Slot:
        refuse("choose between such values at run time")

    def _flatten(self, value: Any) -> list[Tensor]:
        raise NotImplementedError

    def _build(self, make: Make) -> Any:
        raise NotImplementedError


NOTHING = Slot(same=DEAD, family=DEAD)


def no_items(dtype: DType, shape: Shape) -> Tensor:
    if not current().target.has_sequences:
        refuse("keep a list of arrays whose length is known only at run time")
    return output(record("SequenceEmpty", [], dtype=dtype), dtype, shape, True)


def _static(shape: Shape) -> Shape:
    return tuple(n if type(n) is int else None for n in shape)


def _common(a: Shape, b: Shape) -> Shape:
    return tuple(n if n == m else None for n, m in zip(a, b))


@dataclass(frozen=True, kw_only=True)
class TensorSlot(Slot):
    """The contents of a buffer, or a variable of the builder's own."""

    dtype: DType
    shape: Shape

    def _join(self, other: Any) -> Slot:
        return self

    def _flatten(self, value: Tensor) -> list[Tensor]:
        return [value]

    def _build(self, make: Make) -> Tensor:
        return make(self.dtype, self.shape)


@dataclass(frozen=True, kw_only=True)
class NumberSlot(Slot):
    family: Scalar

    def loosened(self) -> Slot:
        return replace(self, same=VARIES)

    def _join(self, other: Any) -> Slot:
        return self

    def _flatten(self, value: Number) -> list[Tensor]:
        return [value.tensor]

    def _build(self, make: Make) -> Number:
        return Number(make(self.family.dtype, ()), self.family.python)


@dataclass(frozen=True, kw_only=True)
class ArraySlot(Slot):
    dtype: DType
    shape: Shape
    order: tuple[int, ...] | None
    writeable: bool | None
    sources: Sources

    def loosened(self) -> Slot:
        return replace(self, same=VARIES, shape=_static(self.shape))

    def _join(self, other: ArraySlot) -> Slot:
        return replace(
            self,
            shape=_common(self.shape, other.shape),
            order=self.order if self.order == other.order else None,
            writeable=self.writeable if self.writeable == other.writeable else None,
            sources=self.sources | other.sources,
        )

    def _flatten(self, value: View) -> list[Tensor]:
        return [values.read(value), constant(-1) if value.steps else value.buffer.identity]

    def _build(self, make: Make) -> View:
        tensor, identity = make(self.dtype, self.shape), make(I64, ())
        return values.allocate(tensor, self.sources, self.order, self.writeable, identity)


@dataclass(frozen=True, kw_only=True)
class RecordSlot(Slot):
    family: tuple[str, Any, int]
    items: tuple[Slot, ...]

    def loosened(self) -> Slot:
        return replace(self, same=VARIES, items=tuple(item.loosened() for item in self.items))

    def _join(self, other: RecordSlot) -> Slot:
        return replace(self, items=tuple(map(join, self.items, other.items)))

    def _flatten(self, value: Record) -> list[Tensor]:
        return [x for slot, item in zip(self.items, value.items) for x in slot.flatten(item)]

    def _build(self, make: Make) -> Record:
        return Record(*self.family[:2], tuple(slot.build(make) for slot in self.items))


@dataclass(frozen=True, kw_only=True)
class ChoiceSlot(Slot):
    members: tuple[Slot, ...]

    def loosened(self) -> Slot:
        return ChoiceSlot(members=tuple(member.loosened() for member in self.members))

    def _flatten(self, value: Any) -> list[Tensor]:
        given = value.members if isinstance(value, Choice) else (value,)
        found = {values.family(member): member for member in given}
        places = [[slot.family for slot in self.members].index(key) for key in found]
        tag = ops.take(constant(places), value.tag) if len(given) > 1 else constant(places[0])
        return [tag] + [x for m in self.members for x in m.flatten(found.get(m.family, DEAD))]

    def _build(self, make: Make) -> Choice:
        tag = make(I64, ())
        return Choice(tag, tuple(member.build(make) for member in self.members))


@dataclass(frozen=True, kw_only=True)
class BoxSlot(Slot):
    type: Container
    contents: Slot
    sources: Sources

    def loosened(self) -> Slot:
        return replace(self, same=VARIES, contents=self.contents.loosened())

    def _join(self, other: BoxSlot) -> Slot:
        held = join_contents(self.type, self.contents, other.contents)
        return replace(self, contents=held, sources=self.sources | other.sources)

    def _flatten(self, value: Box) -> list[Tensor]:
        return self.contents.flatten(current().state[value])

    def _build(self, make: Make) -> Box:
        held = self.contents.build(make)
        current().state[box := Box(self.sources, True, self.type)] = held
        return box


@dataclass(frozen=True, kw_only=True)
class StackSlot(Slot):
    item: Abstract
    sources: Sources

    def loosened(self) -> Slot:
        return replace(self, same=VARIES)

    def _flatten(self, value: Any) -> list[Tensor]:
        stack = as_stack(value, self.item)
        return [stack.length, *stack.columns]

    def _build(self, make: Make) -> Stack:
        length = make(I64, ()).within(0, 2**48)
        columns = [
            make(dtype, shape, True) if shape else make(dtype, (None,))
            for dtype, shape in _columns(self.item)
        ]
        return Stack(length, tuple(columns), self.sources)


def slot_of(value: Any) -> Slot:
    common: dict[str, Any] = {"same": value, "family": values.family(value)}
    match value:
        case Number():
            return NumberSlot(**common)
        case View(buffer=buffer):
            return ArraySlot(
                **common,
                dtype=value.dtype,
                shape=value.shape,
                order=None if value.steps else buffer.order,
                writeable=value.writeable,
                sources=value.sources,
            )
        case Record(items=items):
            return RecordSlot(**common, items=tuple(map(slot_of, items)))
        case Choice(members=members):
            return ChoiceSlot(same=value, members=tuple(map(slot_of, members)))
        case Box():
            held = held_slot(value, current().state[value])
            return BoxSlot(**common, type=value.type, contents=held, sources=value.sources)
    return Slot(**common)


def held_slot(key: Any, held: Any) -> Slot:
    """That of an entry of the state."""
    if isinstance(held, Tensor):
        return TensorSlot(same=held, dtype=held.dtype, shape=getattr(key, "shape", ()))
    if isinstance(held, Stack):
        return StackSlot(same=held, item=key.type.item, sources=held.sources)
    return slot_of(held)


def join(a: Slot, b: Slot) -> Slot:
    if a.same is not VARIES and a.same == b.same:
        return a
    if NOTHING in (a, b):
        return (a if b == NOTHING else b).loosened()
    if a.family == b.family and ChoiceSlot not in (type(a), type(b)):
        return replace(a._join(b), same=VARIES)
    left, right = ({m.family: m for m in getattr(x, "members", (x,))} for x in (a, b))
    members = [join(left.get(key, NOTHING), right.get(key, NOTHING)) for key in left | right]
    return ChoiceSlot(members=tuple(members))


def join_held(key: Any, a: Slot, b: Slot) -> Slot:
    return join_contents(key.type if isinstance(key, Box) else None, a, b)


def join_contents(kind: Container | None, a: Slot, b: Slot) -> Slot:
    if stale := [slot for slot in (a, b) if isinstance(slot.same, Stale)]:
        return stale[0]
    if kind is None or (a.family == b.family and (a.family or a.same is b.same is not VARIES)):
        return join(a, b)
    if kind.kind not in (Kind.LIST, Kind.DEQUE, Kind.SEQUENCE):
        refuse(f"keep a {kind.kind} whose keys are known only at run time")
    return StackSlot(item=kind.item, sources=_sources(a) | _sources(b))


def _sources(slot: Slot) -> Sources:
    inner = [*getattr(slot, "items", ()), *getattr(slot, "members", ())]
    return values.partly(getattr(slot, "sources", frozenset())).union(*map(_sources, inner))


def _item_slot(kind: Abstract, sources: Sources) -> Slot:
    own: Any = lattice.family(kind)
    match kind:
        case Never():
            return NOTHING
        case Const() | Scalar() if isinstance(own, Scalar):
            if own.dtype.kind == "c":
                refuse("compute with complex numbers")
            return NumberSlot(family=own)
        case Const():
            return Slot(same=kind, family=own)
        case Array(dtype=dtype, writeable=writeable):
            order, shape = kind.order if kind.dense else None, _static(kind.shape)
            return ArraySlot(
                family=own,
                dtype=dtype,
                shape=shape,
                order=order,
                writeable=writeable,
                sources=sources,
            )
        case Tuple(items=items):
            return RecordSlot(family=own, items=tuple(_item_slot(x, sources) for x in items))
        case Union(members=members):
            return ChoiceSlot(members=tuple(_item_slot(x, sources) for x in members))
    refuse("keep containers in a list whose length is known only at run time")


def _columns(item: Abstract) -> list[tuple[DType, Shape]]:
    found: list[tuple[DType, Shape]] = []

    def make(dtype: DType, shape: Shape) -> Tensor:
        found.append((dtype, shape))
        return constant(np.zeros([0] * len(shape), dtype))

    _item_slot(item, frozenset()).build(make)
    return found


def as_stack(held: Record | Stack, item: Abstract) -> Stack:
    if isinstance(held, Stack):
        return held
    columns = [
        no_items(dtype, shape) if shape else ops.zeros(dtype, (0,))
        for dtype, shape in _columns(item)
    ]
    stack = Stack(constant(0), tuple(columns), frozenset())
    for value in held.items:
        stack = inserted(stack, item, stack.length, value)
    return stack


def inserted(stack: Stack, item: Abstract, place: Tensor, value: Any) -> Stack:
    columns = []
    for column, x in zip(stack.columns, _item_slot(item, frozenset()).flatten(value)):
        if column.is_sequence:
            column = emit("SequenceInsert", [column, x, place], x.dtype, column.shape, None, True)
        else:
            before = column if place is stack.length else ops.stretch(column, 0, 0, place)
            after = ops.stretch(column, 0, place, stack.length - place)
            column = ops.concat([before, ops.unsqueeze(x, 0), after], 0)
        columns.append(column)
    return Stack(stack.length + 1, tuple(columns), stack.sources | _sources(slot_of(value)))


def erased(stack: Stack, place: Tensor) -> Stack:
    length = ops.maximum(stack.length - 1, 0)
    columns = [
        emit("SequenceErase", [x, place], x.dtype, x.shape, None, True)
        if x.is_sequence
        else ops.concat(
            [ops.stretch(x, 0, 0, place), ops.stretch(x, 0, place + 1, length - place)], 0
        )
        for x in stack.columns
    ]
    return Stack(length, tuple(columns), stack.sources)


def rotated(stack: Stack, first: Tensor, middle: Tensor) -> Stack:
    """With the items from `first` up to `middle` moved to the end."""

    def send_back(_: Tensor, x: Tensor) -> list[Tensor]:
        item = emit("SequenceAt", [x, first], x.dtype, x.shape)
        rest = emit("SequenceErase", [x, first], x.dtype, x.shape, None, True)
        return [emit("SequenceInsert", [rest, item], x.dtype, x.shape, None, True)]

    runs = (0, first), (middle, stack.length - middle), (first, middle - first)
    columns = [
        ops.repeat(middle - first, send_back, x)[0]
        if x.is_sequence
        else ops.concat([ops.stretch(x, 0, *run) for run in runs], 0)
        for x in stack.columns
    ]
    return Stack(stack.length, tuple(columns), stack.sources)


def item_at(stack: Stack, item: Abstract, place: Tensor) -> Any:
    return item_of(
        stack,
        item,
        [
            emit("SequenceAt", [x, place], x.dtype, x.shape)
            if x.is_sequence
            else ops.take(x, place)
            for x in stack.columns
        ],
    )


def item_of(stack: Stack, item: Abstract, tensors: list[Tensor]) -> Any:
    remaining = iter(tensors)
    return _item_slot(item, stack.sources).build(lambda *_: next(remaining))


def holds(value: Any, wanted: Hashable) -> Tensor:
    """Whether a value, which may be a union, is of a family."""
    if not isinstance(value, Choice):
        return constant(values.family(value) == wanted)
    families = list(map(values.family, value.members))
    return equal(value.tag, families.index(wanted)) if wanted in families else constant(False)
