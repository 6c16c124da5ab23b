"""Convolutions, whose axes are (batch, channels, *space)."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from anfjit._cell import Cell
from anfjit.nn._checks import count, sizes
from anfjit.nn._random import uniform
from anfjit.passes.library.meta import unrolled
from anfjit.passes.library.nn.convolution import convolve
from anfjit.passes.library.nn.windows import overlap_add, span

_Sizes = int | tuple[int, ...]


def _check_groups(inputs: int, outputs: int, groups: int) -> int:
    if count("inputs", inputs) % count("groups", groups) or count("outputs", outputs) % groups:
        raise ValueError(f"{groups} groups do not divide {inputs} inputs and {outputs} outputs")
    return count("groups", groups)


def _biased(y: Any, bias: Any) -> Any:
    return y if bias is None else y + bias[(slice(None),) + (None,) * (y.ndim - 2)]


class _Convolution(Cell):
    _rank: ClassVar[int]

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: _Sizes | str = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        rank = self._rank
        taps, self.stride = sizes("kernel_size", kernel_size, rank), sizes("stride", stride, rank)
        self.dilation = sizes("dilation", dilation, rank)
        self.groups = _check_groups(inputs, outputs, groups)
        if padding == "same":
            reach = [(k - 1) * d for k, d in zip(taps, self.dilation)]
            self.padding = tuple((n // 2, n - n // 2) for n in reach)
        else:
            self.padding = tuple((n, n) for n in sizes("padding", padding, rank, 0))
        shape = outputs, inputs // groups, *taps
        self.weight = uniform(shape, math.prod(shape[1:]), dtype)
        self.bias = uniform(shape[:1], math.prod(shape[1:]), dtype) if bias else None

    def construct(self, x: Any) -> Any:
        y = convolve(x, self.weight.value, self.stride, self.padding, self.dilation, self.groups)
        return _biased(y, self.bias)


class Conv1d(_Convolution):
    """`padding` is the zeros at each end, or "same" to keep the length at a stride of 1."""

    _rank = 1


class Conv2d(_Convolution):
    """`padding` is the zeros on each side, or "same" to keep the size at a stride of 1."""

    _rank = 2


class _Transposed(Cell):
    _rank: ClassVar[int]

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: _Sizes = 0,
        output_padding: _Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: _Sizes = 1,
        dtype: Any = np.float32,
    ) -> None:
        rank = self._rank
        self.stride, self.padding = (
            sizes("stride", stride, rank),
            sizes("padding", padding, rank, 0),
        )
        self.dilation = sizes("dilation", dilation, rank)
        self.output_padding = sizes("output_padding", output_padding, rank, 0)
        if any(n >= max(own) for n, *own in zip(self.output_padding, self.stride, self.dilation)):
            raise ValueError("`output_padding` must be less than the stride or the dilation")
        self.groups = _check_groups(inputs, outputs, groups)
        shape = inputs, outputs // groups, *sizes("kernel_size", kernel_size, rank)
        self.weight = uniform(shape, math.prod(shape[1:]), dtype)
        self.bias = uniform((outputs,), math.prod(shape[1:]), dtype) if bias else None

    def construct(self, x: Any) -> Any:
        weight = self.weight.value
        if x.ndim != weight.ndim or x.shape[1] != len(weight):
            raise ValueError(
                f"the layer takes {weight.ndim} axes and {len(weight)} channels, not {x.shape}"
            )
        taps = weight.shape[2:]
        whole: Any = ()
        kept: Any = slice(None), slice(None)
        for axis in unrolled(len(taps)):
            length = self.stride[axis] * (x.shape[2 + axis] - 1) + self.output_padding[axis]
            whole += (length + span(taps[axis], self.dilation[axis]),)
            if x.shape[2 + axis] < 1 or whole[axis] <= 2 * self.padding[axis]:
                raise ValueError("the transposed convolution would give an empty result")
            kept += (slice(self.padding[axis], whole[axis] - self.padding[axis]),)
        groups, each = self.groups, len(weight) // self.groups
        rows = np.ascontiguousarray(x).reshape(len(x), groups, each, math.prod(x.shape[2:]))
        kernel = np.ascontiguousarray(weight).reshape(groups, each, math.prod(weight.shape[1:]))
        shape = (len(x), groups * weight.shape[1], math.prod(taps)) + x.shape[2:]
        patches = (kernel.mT @ rows).reshape(shape)
        return _biased(
            overlap_add(patches, whole, taps, self.stride, self.dilation)[kept], self.bias
        )


class ConvTranspose1d(_Transposed):
    """`padding` is cut from each end of the result, and `output_padding` added at its end."""

    _rank = 1


class ConvTranspose2d(_Transposed):
    """`padding` is cut from each side of the result, and `output_padding` added at its ends."""

    _rank = 2
