"""Broadcasting and memory order, on abstract shapes."""

from __future__ import annotations

from collections.abc import Sequence

from anfjit.ir.errors import AlwaysRaises
from anfjit.ir.types.abstract import Abstract, Array, Extent

Shape = tuple[Extent, ...]


def shapes_of(operands: Sequence[Abstract]) -> list[Shape]:
    return [operand.shape for operand in operands if isinstance(operand, Array)]


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """The shape of an elementwise result, if the operation succeeds."""
    result: list[Extent] = []
    for extents in _columns(shapes):
        known = {extent for extent in extents if isinstance(extent, int)}
        if len(known) > 1:
            listed = " ".join(f"({','.join(map(str, shape))})" for shape in shapes)
            raise AlwaysRaises(
                ValueError(f"operands could not be broadcast together with shapes {listed}")
            )
        named = [extent for extent in extents if isinstance(extent, str)]
        result.append(next(iter([*known, *named, *extents, 1])))
    return tuple(result)


def may_mismatch(shapes: Sequence[Shape]) -> bool:
    return any(
        len(extents) > 1 and (None in extents or len(set(extents)) > 1)
        for extents in _columns(shapes)
    )


def _columns(shapes: Sequence[Shape]) -> list[list[Extent]]:
    """For each axis of the result, the operands' extents other than 1."""
    ndim = max(map(len, shapes), default=0)
    return [
        [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        for axis in range(-ndim, 0)
    ]


def result_order(operands: Sequence[Abstract], ndim: int) -> tuple[int, ...]:
    """NumPy's order "K": follow the operands' strides, and C order where they disagree."""
    ranks = [
        {
            axis + ndim - array.ndim: rank
            for rank, axis in enumerate(array.order)
            if array.shape[axis] != 1
        }
        for array in operands
        if isinstance(array, Array)
    ]
    fastest_first: list[int] = []
    for axis in reversed(range(ndim)):
        position = len(fastest_first)
        for index in reversed(range(position)):
            other = fastest_first[index]
            faster = [rank[axis] > rank[other] for rank in ranks if axis in rank and other in rank]
            if faster and not all(faster):
                break
            if faster:
                position = index
        fastest_first.insert(position, axis)
    return tuple(reversed(fastest_first))
