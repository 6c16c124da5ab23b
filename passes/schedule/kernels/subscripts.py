"""Copies loop IR into a kernel's form, in which addresses are buffers and their subscripts."""

from __future__ import annotations

from collections.abc import Container
from contextlib import ExitStack
from typing import NamedTuple

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.buffers import Buffer
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, leaves
from anfjit.ir.loops.types import Type
from anfjit.passes.lower.array_values import Element
from anfjit.passes.schedule.copying import Copier

MIN_ROW = 16  # elements in the last axis of an array whose flat loop is taken apart


class Rotation(NamedTuple):
    """A pointer that is one of several, in turn."""

    members: tuple[Expr, ...]
    turn: Expr


class Subscripting(Copier):
    """An access keeps its address if it is to the kernel's own scratch, or its subscripts are not
    known. With `by_rows`, a flat loop over whole arrays becomes a loop for each axis."""

    def __init__(self, dropped: Container[st.Statement], by_rows: bool) -> None:
        super().__init__(dropped)
        self.by_rows = by_rows
        self.rotations: dict[Expr, Rotation] = {}
        self._scratch: set[Expr] = set()

    def _statement(self, old: st.Statement) -> st.Body:
        if self.by_rows and isinstance(old, st.For):
            old = _by_axes(old) or old
        copied = super()._statement(old)
        if isinstance(old, st.Stack):
            self._scratch.add(old.result)
        if isinstance(old, st.Load | st.Store) and old.element is not None:
            [new] = copied
            assert isinstance(new, st.Load | st.Store)
            kind = old.result.type if isinstance(old, st.Load) else old.value.type
            is_scratch = ops.base_and_offset(old.address)[0] in self._scratch
            if not is_scratch and not _may_be_flat(old.element):
                new.address = self._element(old.element, kind)
            new.element = None
        return copied

    def _element(self, element: Element, kind: Type) -> Expr:
        array, index = element.array.in_whole(element.indices, self.expr)
        axes = [axis for axis in array.type.order if array.shape[axis] is not ops.ONE]
        subscripts, shape, strides = (
            [self.expr(own[axis]) for axis in axes] for own in (index, array.shape, array.strides)
        )
        if array.type.dtype.itemsize > kind.size:
            subscripts.append(ops.const(element.part))
            shape.append(ops.const(2))
            strides.append(ops.const(kind.size))
        data: tuple[Expr, ...] = (self.expr(array.data),)
        if (rotation := self.rotations.get(data[0])) is not None:
            data, subscripts = rotation.members, [self.expr(rotation.turn), *subscripts]
        return Buffer(kind, data, tuple(shape), tuple(strides)).element(subscripts)


def _may_be_flat(element: Element) -> bool:
    """A flat loop runs one index on past its extent, and leaves the slower ones at zero."""
    array, is_after_zero = element.array, False
    for axis in array.type.order if array.is_flat else ():
        index, extent = element.indices[axis], array.shape[axis]
        if is_after_zero and (index < extent) is not ops.TRUE:
            return True
        is_after_zero |= index is ops.ZERO and extent is not ops.ONE
    return False


def _by_axes(loop: st.For) -> st.For | None:
    accesses = [s for s in loop.body if isinstance(s, st.Load | st.Store)]
    moving = [s for s in accesses if loop.index in leaves([s.address])]
    if not loop.independent or len(accesses) < len(loop.body) or loop.start is not ops.ZERO:
        return None
    if not moving or any(s.element is None for s in moving):
        return None
    like = moving[0].element.array
    axes = [axis for axis in like.type.order if like.shape[axis] is not ops.ONE]
    if len(axes) < 2 or like.shape[axes[-1]].hi < MIN_ROW or like.size is not loop.stop:
        return None
    flat = tuple(loop.index if axis == axes[-1] else ops.ZERO for axis in range(like.type.ndim))
    for array, index, _ in (s.element for s in moving):
        is_alike = (list(array.shape), array.type.order) == (list(like.shape), like.type.order)
        if not (is_alike and array.is_flat and index == flat):
            return None
    if loop.index in leaves(s.value for s in accesses if isinstance(s, st.Store)):
        return None
    b, point = Builder.scratch(), [ops.ZERO] * like.type.ndim
    b.span = loop.span
    with ExitStack() as loops:
        for axis in axes:
            point[axis] = loops.enter_context(b.count(0, like.shape[axis], independent=True))
        for statement in accesses:
            if statement in moving:
                element = statement.element._replace(indices=tuple(point))
                part = element.part * element.array.type.dtype.itemsize // 2
                address = ops.offset(element.array.address(point), part)
                statement = statement.replaced(address=address, element=element)
            b.emit(statement)
    return b.function.body[0]  # type: ignore[return-value]
