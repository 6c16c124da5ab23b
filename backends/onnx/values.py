"""What a node stands for while its graph is converted, and the memory that such values reach.

ONNX has no memory, so the builder's state maps each buffer and container to its present contents.
Where control flow merges two arrays, a new buffer stands for both. A write to one of several
buffers that may be the same reaches the others under a run-time test, or else makes them `Stale`.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from anfjit.backends.onnx import ops
from anfjit.backends.onnx.tensors import (
    CLOCK,
    DType,
    Shape,
    Tensor,
    current,
    equal,
    known,
    refuse,
    require,
)
from anfjit.backends.onnx.views import Layout, Step
from anfjit.ir.errors import CompileError
from anfjit.ir.source import Span
from anfjit.ir.types import lattice
from anfjit.ir.types.abstract import Const, Container, Scalar

# Where memory may come from: pairs of the place that allocates it, and whether it is all of that.
Sources = frozenset[tuple[Hashable, bool]]


class NeedsLayout(Exception):
    """The strides of an input were asked for, which its type does not tell."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer


@dataclass(frozen=True)
class Stale:
    """The contents of memory that a write may or may not have changed."""

    span: Span | None = field(compare=False)


@dataclass(eq=False)
class Memory:
    sources: Sources
    is_merged: bool  # it is one of the memories of its sources, rather than a new one
    born: int = field(init=False, default_factory=lambda: next(current().serials))


@dataclass(eq=False)
class Buffer(Memory):
    """`order` lists the axes from the slowest in memory; None if that is not known."""

    dtype: DType
    shape: Shape
    order: tuple[int, ...] | None
    identity: Tensor
    has_guessed_layout: bool = False
    is_compared: bool = False  # the code counts on its having no overlap with other inputs


@dataclass(eq=False)
class Box(Memory):
    """A container. It holds a `Record` whose label has its keys, or a `Stack`."""

    type: Container


@dataclass(frozen=True)
class Number:
    tensor: Tensor
    python: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """An array. Without steps, it is the very object that owns the buffer."""

    buffer: Buffer
    steps: tuple[Step, ...]
    shape: Shape
    writeable: bool | None
    spans: tuple[Span | None, ...] = ()  # where each step was taken

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def sources(self) -> Sources:
        own = self.buffer.sources
        return partly(own) if self.steps else own

    def then(self, step: Step) -> View:
        shape = step.applied(Layout(0, self.shape, (0,) * len(self.shape))).shape
        spans = (*self.spans, current().span)
        return replace(self, steps=(*self.steps, step), shape=shape, spans=spans)


@dataclass(frozen=True)
class Record:
    kind: Any  # a `Kind`, or "items" for the contents of a container
    label: Any
    items: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Choice:
    """A union: `tag` is the position of the member that it holds."""

    tag: Tensor
    members: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Stack:
    """A list whose length varies: a vector or a sequence for each tensor of its items."""

    length: Tensor
    columns: tuple[Tensor, ...]
    sources: Sources  # of the arrays in it
    born: int = field(init=False, default_factory=lambda: next(current().serials))


@dataclass(frozen=True)
class Foreign:
    """An input that no tensor can hold. It may be passed on, but not used."""

    description: str
    place: int


def partly(sources: Sources) -> Sources:
    return frozenset((site, False) for site, _ in sources)


def family(value: Any) -> Hashable:
    """That of the value's type."""
    match value:
        case Number(tensor=tensor, python=python):
            return Scalar(tensor.dtype, python)
        case View():
            return "array", value.dtype, len(value.shape)
        case Record(kind=kind, label=label, items=items):
            return kind, label, len(items)
        case Box(type=kind):
            return lattice.family(kind)
    return value


def new_identity() -> Tensor:
    state = current().state
    clock, step = state[CLOCK], 1
    if (made := clock.made_by("Add")) and known(made.inputs[1]) is not None:
        clock, step = made.inputs[0], known(made.inputs[1]) + 1
    state[CLOCK] = clock + step
    return state[CLOCK]


def allocate(
    tensor: Tensor,
    sources: Sources,
    order: tuple[int, ...] | None,
    writeable: bool | None = True,
    identity: Tensor | None = None,
) -> View:
    """With an `identity`, the array is one that exists already."""
    own = new_identity() if identity is None else identity
    buffer = Buffer(sources, identity is not None, tensor.dtype, tensor.shape, order, own)
    current().state[buffer] = tensor
    return View(buffer, (), tensor.shape, writeable)


def contents(memory: Memory) -> Any:
    if isinstance(found := current().state[memory], Stale):
        raise CompileError(
            f"{current().target.name} cannot follow this write: which array or container it "
            "changes is known only at run time",
            found.span,
            "write to a copy, or index the array that owns the memory",
        )
    return found


def read(value: Any) -> Tensor:
    """Of a number or an array."""
    if isinstance(value, Number):
        return value.tensor
    if not isinstance(value, View):
        refuse(f"compute with {describe(value)}")
    builder, tensor = current(), contents(value.buffer)
    reader = builder.span
    try:
        for step, span in zip(value.steps, value.spans, strict=True):
            builder.span = span
            tensor = step.read(tensor)
    finally:
        builder.span = reader
    return tensor


def describe(value: Any) -> str:
    if isinstance(value, Const):
        return "complex numbers" if isinstance(value.value, complex) else repr(value.value)[:40]
    return value.description if isinstance(value, Foreign) else "a value of this type"


def layout(array: View) -> Layout:
    buffer = array.buffer
    if buffer.order is None and not buffer.is_merged:
        raise NeedsLayout(buffer)
    buffer.has_guessed_layout = buffer.order is None
    found = Layout.dense(buffer.shape, buffer.order or range(len(buffer.shape)))
    for step in array.steps:
        found = step.applied(found)
    return found


def write(array: View, values: Tensor) -> None:
    """`values` has the array's shape and dtype."""
    if array.writeable is None or array.buffer.has_guessed_layout:
        refuse("write to an array whose flags or strides depend on the path taken")
    require(array.writeable)
    if array.steps:
        tensors = [contents(array.buffer)]
        for step in array.steps[:-1]:
            tensors.append(step.read(tensors[-1]))
        for step, tensor in zip(array.steps[::-1], tensors[::-1]):
            values = step.write(tensor, values)
    update(array.buffer, values)


def update(memory: Memory, new: Any) -> None:
    builder = current()
    state, sites = builder.state, {site for site, _ in memory.sources}
    for other, held in list(state.items()):
        if not isinstance(other, Memory) or other is memory or isinstance(held, Stale):
            continue
        if isinstance(held, Stack) and (memory.is_merged or memory.born < held.born):
            if any(site in sites for site, _ in held.sources):
                state[other] = Stale(builder.span)
        if not (other if other.born > memory.born else memory).is_merged:
            continue
        if not (shared := {site for site, _ in other.sources} & sites):
            continue
        is_whole = all(whole for site, whole in other.sources | memory.sources if site in shared)
        if not (is_whole and isinstance(memory, Buffer) and isinstance(other, Buffer)):
            state[other] = Stale(builder.span)
        elif all(n == m or Tensor in (type(n), type(m)) for n, m in zip(new.shape, other.shape)):
            state[other] = ops.either(
                equal(memory.identity, other.identity), new, held, other.shape
            )
    state[memory] = new
