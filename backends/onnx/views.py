"""The steps that lead from a buffer to a view of it. Each can be read, and written back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.backends.onnx import ops
from anfjit.backends.onnx.tensors import F32, Shape, Tensor, constant, lift, settled, static_size


@dataclass(frozen=True)
class Layout:
    """Where the elements lie in memory, counted in elements."""

    offset: Any
    shape: Shape
    strides: Shape

    @staticmethod
    def dense(shape: Shape, order: Sequence[int], offset: Any = 0) -> Layout:
        strides, step = [0] * len(shape), 1
        for axis in reversed(order):
            strides[axis], step = step, settled(step * shape[axis])
        return Layout(offset, shape, tuple(strides))


class Step:
    """`read` gives the view of a tensor, and `write` the tensor with new values in the view."""

    def read(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def applied(self, layout: Layout) -> Layout:
        raise NotImplementedError

    def write(self, x: Tensor, values: Tensor) -> Tensor:
        size, count = ops.product(x.shape), ops.product(values.shape)
        _bound_size(size)
        places = ops.reshape(self.read(ops.reshape(ops.iota(size), x.shape)), (count, 1))
        flat = ops.put_points(ops.reshape(x, (size,)), places, ops.reshape(values, (count,)))
        return ops.reshape(flat, x.shape)


def _bound_size(size: Any) -> None:
    ops.bound_integers(lambda: ops.cast(lift(size), F32), 0, lift(size).high)


@dataclass(frozen=True)
class Run:
    start: Any
    length: Any
    step: Any


@dataclass(frozen=True)
class Index(Step):
    """Each part of the key is a position that is in range, a `Run`, or None for a new axis."""

    key: tuple[Any, ...]

    def read(self, x: Tensor) -> Tensor:
        axis = 0
        for part in self.key:
            if part is None:
                x = ops.unsqueeze(x, axis)
            elif isinstance(part, Run):
                x = ops.stretch(x, axis, part.start, part.length, part.step)
            else:
                x, axis = ops.take(x, part, axis), axis - 1
            axis += 1
        return x

    def applied(self, layout: Layout) -> Layout:
        offset, axes, strides = layout.offset, [], iter(layout.strides)
        for part in self.key:
            if part is None:
                axes.append((1, 0))
            elif isinstance(part, Run):
                offset += part.start * (stride := next(strides))
                axes.append((part.length, settled(stride * part.step)))
            else:
                offset += part * next(strides)
        return Layout(settled(offset), tuple(n for n, _ in axes), tuple(s for _, s in axes))

    def write(self, x: Tensor, values: Tensor) -> Tensor:
        parts = [part for part in self.key if part is not None]
        runs = [part if isinstance(part, Run) else Run(settled(part), 1, 1) for part in parts]
        if any(run.step != 1 for run in runs):
            return super().write(x, values)
        count = next((i for i, part in enumerate(parts) if isinstance(part, Run)), len(parts))
        is_row = all(run == Run(0, n, 1) for run, n in zip(runs[count:], x.shape[count:]))
        is_fixed = count == 1 and static_size((runs[0].start, x.shape[0])) is not None
        if count and is_row and not is_fixed:
            point = ops.unsqueeze(ops.vector(parts[:count]), 0)
            return ops.put_points(x, point, ops.reshape(values, (1, *x.shape[count:])))
        return spliced(x, runs, ops.reshape(values, tuple(run.length for run in runs)))


def spliced(x: Tensor, runs: Sequence[Run], values: Tensor, axis: int = 0) -> Tensor:
    """`x` with a block replaced."""
    if axis == x.ndim:
        return values
    start, length = runs[axis].start, runs[axis].length
    middle = spliced(ops.stretch(x, axis, start, length), runs, values, axis + 1)
    if (start, length) == (0, x.shape[axis]):
        return middle
    rest = x.shape[axis] - (start + length)
    pieces = ops.stretch(x, axis, 0, start), middle, ops.stretch(x, axis, start + length, rest)
    result = ops.concat(pieces, axis)
    if result.made_by("Concat"):
        result.shape = x.shape  # the sum of the three lengths says the same less plainly
    return result


@dataclass(frozen=True)
class Transpose(Step):
    axes: tuple[int, ...]

    def read(self, x: Tensor) -> Tensor:
        return ops.transpose(x, self.axes)

    def applied(self, layout: Layout) -> Layout:
        shape, strides = (tuple(x[i] for i in self.axes) for x in (layout.shape, layout.strides))
        return Layout(layout.offset, shape, strides)

    def write(self, x: Tensor, values: Tensor) -> Tensor:
        return ops.transpose(values, np.argsort(self.axes).tolist())


@dataclass(frozen=True)
class Reshape(Step):
    """Of what is contiguous in C order."""

    shape: Shape

    def read(self, x: Tensor) -> Tensor:
        return ops.reshape(x, self.shape)

    def applied(self, layout: Layout) -> Layout:
        return Layout.dense(self.shape, range(len(self.shape)), layout.offset)

    def write(self, x: Tensor, values: Tensor) -> Tensor:
        return ops.reshape(values, x.shape)


@dataclass(frozen=True)
class Broadcast(Step):
    shape: Shape

    def read(self, x: Tensor) -> Tensor:
        return ops.expand(x, self.shape)

    def applied(self, layout: Layout) -> Layout:
        own = [ops.where(lift(n) > 1, s, 0) for n, s in zip(layout.shape, layout.strides)]
        strides = (0,) * (len(self.shape) - len(own)) + tuple(map(settled, own))
        return Layout(layout.offset, self.shape, strides)


@dataclass(frozen=True)
class Windows(Step):
    """A new last axis, which runs through the window that starts at each place along `axis`."""

    axis: int
    width: Any

    def read(self, x: Tensor) -> Tensor:
        starts = ops.iota(x.shape[self.axis] - self.width + 1)
        both = ops.take(x, ops.unsqueeze(starts, 1) + ops.iota(self.width), self.axis)
        others = [axis for axis in range(both.ndim) if axis != self.axis + 1]
        return ops.transpose(both, [*others, self.axis + 1])

    def applied(self, layout: Layout) -> Layout:
        shape = ops.replaced(layout.shape, self.axis, layout.shape[self.axis] - self.width + 1)
        strides = (*layout.strides, layout.strides[self.axis])
        return Layout(layout.offset, (*shape, self.width), strides)


@dataclass(frozen=True)
class Strided(Step):
    """Any view of a tensor whose axes lie in memory in C order."""

    layout: Layout

    def read(self, x: Tensor) -> Tensor:
        layout, size = self.layout, ops.product(x.shape)
        _bound_size(size)
        places = lift(layout.offset)
        for n, stride in zip(layout.shape, layout.strides):
            places = ops.unsqueeze(places, places.ndim) + ops.iota(n) * stride
        # After a failed check they may point anywhere.
        places = ops.maximum(ops.minimum(places, size - 1), constant(0))
        return ops.take(ops.reshape(x, (size,)), places)

    def applied(self, layout: Layout) -> Layout:
        return self.layout
