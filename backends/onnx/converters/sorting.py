"""Sorts and partitions. All are a stable sort here, whatever order NumPy gives to ties."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.backends.onnx import ops
from anfjit.backends.onnx.converters import floats, integers
from anfjit.backends.onnx.converters.table import converts, fresh
from anfjit.backends.onnx.tensors import (
    F32,
    I64,
    Tensor,
    constant,
    current,
    lift,
    output,
    record,
    require,
)
from anfjit.backends.onnx.values import View, read
from anfjit.ir import prim
from anfjit.ir.graph import CNode


def _ascending(x: Tensor) -> Tensor:
    """`TopK` gives equal elements in their order."""
    operation = record("TopK", [x, ops.vector([x.shape[-1]])], axis=x.ndim - 1, largest=0)
    output(operation, x.dtype, x.shape)
    return output(operation, I64, x.shape).within(0, lift(x.shape[-1]).high)


def _picked(x: Tensor, places: Tensor) -> Tensor:
    found = output(record("GatherElements", [x, places], axis=x.ndim - 1), x.dtype, x.shape)
    return found if x.dtype.kind == "f" else found.within(x.low, x.high)


def _order(x: Tensor) -> Tensor:
    keys = x if x.dtype.kind == "f" else integers.as_signed(x)
    if not current().target.has_stable_top_k:
        return _by_network(keys)
    if x.dtype.kind != "f":
        return _ascending(keys)
    is_nan = floats.isnan(x)  # they go last, behind the infinities
    first = _ascending(ops.where(is_nan, np.inf, x))
    return _picked(first, _ascending(_picked(ops.cast(is_nan, F32), first)))


def _is_before(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind != "f":
        return a < b
    return ~floats.isnan(a) & (floats.isnan(b) | (a < b))


def _by_network(keys: Tensor) -> Tensor:
    """A bitonic sort of the places, in the form whose comparators all point one way.

    So an element whose partner is beyond the end stays where it is, and any length will do.
    """
    length, last = lift(keys.shape[-1]), keys.ndim - 1
    levels = (current().target.largest_integer or 2**48).bit_length() - 1
    steps = [(1 << level, 1 << own) for level in range(levels) for own in range(level, -1, -1)]
    runs, halves = map(constant, np.array(steps).T.copy())
    count = ops.cast(ops.reduce("Sum", ops.cast(runs < length, F32), [0]), I64)
    positions = ops.iota(keys.shape[-1])

    def step(turn: Tensor, places: Tensor) -> list[Tensor]:
        half = ops.take(halves, turn).within(1, 1 << levels - 1)
        offset = ops.modulo(positions, half * 2)
        is_low = offset < half
        mirrored = positions + (half * 2 - 1) - offset * 2
        shifted = ops.where(is_low, positions + half, positions - half)
        partners = ops.where(ops.take(runs, turn) > half, shifted, mirrored)
        others = ops.take(places, ops.where(partners < length, partners, positions), last)
        own, other = _picked(keys, places), _picked(keys, others)
        is_first = _is_before(own, other) | (~_is_before(other, own) & (places < others))
        return [ops.select((is_first & is_low) | (~is_first & ~is_low), places, others)]

    return ops.repeat(count, step, ops.expand(positions, keys.shape))[0].within(0, length.high)


@converts(prim.sort, prim.argsort, prim.partition, prim.argpartition)
def _sort(node: CNode, array: View, option: Any) -> Any:
    x, gives_places = read(array), node.callee in (prim.argsort, prim.argpartition)
    if 0 in x.shape:
        return fresh(node, ops.zeros(I64, x.shape) if gives_places else x)
    if isinstance(option, View) and 0 not in option.shape:
        kth, length = read(option), lift(x.shape[-1])
        require(ops.all_of((kth >= -length) & (kth < length)) | (lift(ops.product(x.shape)) < 1))
    return fresh(node, _order(x) if gives_places else _picked(x, _order(x)))
