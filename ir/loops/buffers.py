"""Typed memory, whose elements a kernel names by subscripts and not by addresses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr, make
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import PTR, Type


@dataclass(frozen=True)
class Buffer:
    """Its axes are in memory order, slowest first, and its strides are in bytes.

    Arrays that a loop swaps are one buffer with several `data`. A further subscript, ahead of the
    others, then picks one.
    """

    type: Type
    data: tuple[Expr, ...]
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]

    @property
    def rotates(self) -> bool:
        return len(self.data) > 1

    def element(self, subscripts: Sequence[Expr]) -> Expr:
        return make(Op.ELEMENT, PTR, tuple(subscripts), self)

    def address(self, subscripts: Sequence[Expr]) -> Expr:
        data = ops.pick(subscripts[0], self.data) if self.rotates else self.data[0]
        steps = zip(subscripts[self.rotates :], self.strides, strict=True)
        return ops.offset(data, sum((i * stride for i, stride in steps), ops.ZERO))

    def byte_ranges(self) -> list[tuple[Expr, Expr]]:
        return [byte_range(data, self.shape, self.strides, self.type.size) for data in self.data]

    def has_distinct_elements(self) -> Expr:
        """The test that each stride steps over all that the faster axes reach."""
        test, reach = ops.TRUE, ops.const(self.type.size)
        for extent, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            step = ops.magnitude(stride)
            test &= (reach <= step) | (extent <= 1)
            reach += (extent - 1) * step
        return test


def byte_range(
    data: Expr, shape: Sequence[Expr], strides: Sequence[Expr], itemsize: int
) -> tuple[Expr, Expr]:
    low, high = ops.ZERO, ops.const(itemsize)
    for extent, stride in zip(shape, strides, strict=True):
        reach = (extent - 1) * stride
        low, high = low + ops.minimum(reach, 0), high + ops.maximum(reach, 0)
    return ops.offset(data, low), ops.offset(data, high)
