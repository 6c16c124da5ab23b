"""Stores whose mask or values share memory with the target.

NumPy makes no copy for these, so what it reads late is what it has already written.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode, Node, Parameter, ValueNode
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.abstract import Const, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, kind_of, typeof, unrolled
from anfjit.passes.library.numpy.common import coordinates
from anfjit.passes.library.registry import macro


def _base(array: Node) -> Node:
    while isinstance(array, CNode) and array.traits.is_view and array.traits.selects:
        array = array.operands[0]
    return array


def _is_new(base: Node) -> bool:
    callee = getattr(base, "callee", None)
    makers = (prim.gather, prim.select_masked, prim.empty, prim.full)
    return isinstance(callee, Elementwise) or callee in makers


@macro()
def overlaps(s: S, target: Node, other: Node) -> Node:
    if kind_of(other.type) != Kind.ARRAY:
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
        is_moved &= values.dtype == target.dtype
        source = values[used : used + count].copy() if is_moved else values[used:]
        for step in range(count):
            item = values[0] if len(values) == 1 else source[step]
            target[coordinates(position + step, shape)] = prim.astype(item, target.dtype)
        position, used = max(stop, position + 1), used + count


def store_row_by_row(target: Any, rows: Any) -> None:
    """`target[...] = rows`, for a list or tuple of arrays, as in `a[:2] = a[1], a[0]`."""
    stacked, is_tangled = np.array(rows, target.dtype), False
    for row in rows:
        is_tangled |= overlaps(target, row)
    if stacked.ndim == target.ndim and is_tangled and stacked.shape == target.shape:
        for position, row in enumerate(rows):
            target[position] = row
    else:
        prim.assign(target, stacked)


def uneven_source(owner: Node, key: Node, value: Node) -> Node | None:
    """The other slice in `a[::2] = a[:4]`: of the same vector, with another step the same way."""
    if not isinstance(value, CNode) or value.callee is not prim.view or len(value.operands) != 2:
        return None
    base, source = value.operands
    step, other = _step(key), _step(source)
    return source if base is owner and step != other and step * other > 0 else None


def _step(key: Node) -> int:
    """0 unless it is a slice with a constant step."""
    kind = key.type
    step = kind.items[2] if isinstance(kind, Tuple) and kind.kind == Kind.SLICE else None
    return 0 if not isinstance(step, Const) else 1 if step.value is None else int(step.value)


def _first_and_step(key: Any, length: int) -> Any:
    """Of a slice that is not empty."""
    step = 1 if key.step is None else int(key.step)
    start = (0 if step > 0 else -1) if key.start is None else int(key.start)
    return max(start + length, 0) if start < 0 else min(start, length - 1), step


def copy_within(a: Any, key: Any, source: Any) -> None:
    """NumPy only picks a direction for such a copy, which is not enough if the steps differ."""
    target, values = a[key], a[source]
    count = len(target)
    if count != len(values) or count < 2:
        return prim.assign(target, values)
    sign = 1 if typeof(a).dense or a.strides[0] > 0 else -1
    (place, step), (origin, other) = _first_and_step(key, len(a)), _first_and_step(source, len(a))
    is_rising = sign * step > 0
    lowest = 0 if is_rising else count - 1
    is_downward = sign * (origin + other * lowest) < sign * (place + step * lowest)
    if not is_downward and abs(step) < abs(other):
        return prim.assign(target, values)  # the reads stay ahead of the writes
    for turn in range(count):
        position = count - 1 - turn if is_downward == is_rising else turn
        target[position] = values[position]
    return None
