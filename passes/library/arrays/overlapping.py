"""Masked stores whose mask or values share memory with the target.

NumPy makes no copy for these, so what it reads late is what it has already written.
"""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.elementwise import Elementwise
from anfjit.ir.graph import CNode, Node, Parameter, ValueNode
from anfjit.passes.library.arrays.common import coordinates
from anfjit.passes.library.meta import S, kind_of, unrolled
from anfjit.passes.library.registry import macro


def _base(array: Node) -> Node:
    while isinstance(array, CNode) and array.callee in (prim.view, prim.transpose, prim.reshape):
        array = array.operands[0]
    return array


def _is_new(base: Node) -> bool:
    callee = getattr(base, "callee", None)
    return isinstance(callee, Elementwise) or callee in (prim.gather, prim.empty, prim.full)


@macro()
def overlaps(s: S, target: Node, other: Node) -> Node:
    """Arrays of different dtypes are taken to be apart."""
    if kind_of(other.type) != "array" or target.type.dtype != other.type.dtype:  # type: ignore[attr-defined]
        return ValueNode(False)
    bases = {_base(target), _base(other)}
    given = {x for x in bases if isinstance(x, Parameter) and not x.graph.is_region}
    if len(bases) == 2 and bases != given and all(map(_is_new, bases - given)):
        return ValueNode(False)
    return s.emit(prim.may_overlap, target, other)


def _line_length(target: Any, mask: Any) -> Any:
    """NumPy goes through the last axes as one line, as far as the strides allow."""
    length, is_joined = target.shape[-1], True
    for axis in unrolled(target.ndim - 2, -1, -1):
        for array in (target, mask):
            is_joined &= array.strides[axis] == array.strides[-1] * length
        length = length * target.shape[axis] if is_joined else length
    return length


def store_run_by_run(target: Any, mask: Any, values: Any) -> None:
    """`target[mask] = values`. Each run of the mask is found whole, and then written."""
    length, shape, position, used = _line_length(target, mask), target.shape, 0, 0
    while position < target.size:
        stop, end = position, (position // length + 1) * length
        while stop < end and mask[coordinates(stop, shape)]:
            stop += 1
        count = stop - position
        # Between contiguous stretches it is a `memmove`.
        is_moved = len(values) > 1 and values.strides[0] == target.strides[-1] == values.itemsize
        source = values[used : used + count].copy() if is_moved else values[used:]
        for step in range(count):
            item = values[0] if len(values) == 1 else source[step]
            target[coordinates(position + step, shape)] = item
        position, used = max(stop, position + 1), used + count
