"""Copies what a loop reads down a column into a temporary in which it reads along a row."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TypeVar

from anfjit.ir.abi import layout
from anfjit.ir.kernels import Kernel, Transpose
from anfjit.ir.kernels.kernel import buffers_in, element_of, elements_in
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.buffers import Buffer
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import leaves, temporary
from anfjit.ir.loops.types import REF
from anfjit.passes.schedule.kernels.distances import IllegalSchedule
from anfjit.passes.schedule.kernels.nests import loop_named

T = TypeVar("T")
_LARGEST = 1 << 40  # bytes


def columns(kernel: Kernel, loop: st.For) -> list[tuple[Buffer, int]]:
    """The buffers that the kernel only reads, each with the slow axis that the loop runs down."""
    written, found = buffers_in(kernel.body, st.Store), []
    for element in elements_in(loop.body):
        buffer = element.value
        moving = [axis for axis, x in enumerate(element.args) if loop.index in leaves([x])]
        is_small = ops.product(buffer.shape).hi * buffer.type.size <= _LARGEST
        if buffer not in written and is_small and not buffer.rotates and len(moving) == 1:
            found += [(buffer, moving[0])] * (moving[0] < len(buffer.shape) - 1)
    return list(dict.fromkeys(found))


def transpose(kernel: Kernel, step: Transpose) -> None:
    loop, b = loop_named(kernel, step.loop), Builder.scratch()
    if not (found := columns(kernel, loop)):
        raise IllegalSchedule("it reads no array of a known size down a column")
    b.span = loop.span
    for number, (buffer, axis) in enumerate(found):
        owner, shape, size = temporary(REF, 0), _last(buffer.shape, axis), buffer.type.size
        strides = tuple(ops.product(shape[own + 1 :]) * size for own in range(len(shape)))
        copy = Buffer(buffer.type, (ops.offset(owner, layout.BUFFER_DATA),), shape, strides)
        kernel.temporaries[owner] = shape[0] * strides[0]
        with ExitStack() as loops:
            names = (f"{step.loop}{number}{own}" for own in range(len(shape)))
            index = [loops.enter_context(b.count(0, n, True, name=next(names))) for n in shape]
            source = buffer.element([*index[:axis], index[-1], *index[axis:-1]])
            b.store(copy.element(index), b.load(buffer.type, source))
        for load in st.walk(loop.body):
            element = element_of(load)
            if isinstance(load, st.Load) and element is not None and element.value == buffer:
                if loop.index in leaves([element.args[axis]]):
                    load.address, load.alias_scope = copy.element(_last(element.args, axis)), 0
    kernel.body[:0] = b.function.body


def _last(items: tuple[T, ...], position: int) -> tuple[T, ...]:
    return (*items[:position], *items[position + 1 :], items[position])
