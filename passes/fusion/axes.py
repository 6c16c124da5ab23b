"""Which axes the loops of a nest run along. The planner and the lowering must agree on that."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from anfjit.ir.types.abstract import Array

SHORT_AXIS = 4  # elements
UNROLLED_TERMS, FEW_TERMS = 8, 64


def moving_axes(kind: Array) -> list[int]:
    """Those that need a loop, from the outermost."""
    return [axis for axis in kind.order if kind.shape[axis] != 1]


def count_along(kind: Array, axes: Sequence[int]) -> int | None:
    return Array.fresh(kind.dtype, tuple(kind.shape[axis] for axis in axes)).size


def is_at_most(kind: Array, size: int) -> bool:
    """Whether it is known to take no more bytes than that."""
    return kind.size is not None and kind.size * kind.dtype.itemsize <= size


def short_axis(source: Array, reduced: Collection[int]) -> int | None:
    """The last axis, if a long sum keeps it and it is too short for lanes, as that of points is.

    Its few sums then run side by side in the loop over the terms, which gets the lanes.
    """
    moving = moving_axes(source)
    if len(moving) < 2 or moving[-1] in reduced or moving[-2] not in reduced:
        return None
    extent, terms = source.shape[moving[-1]], count_along(source, list(reduced))
    is_short = isinstance(extent, int) and 0 < extent <= SHORT_AXIS
    return moving[-1] if is_short and (terms is None or terms > FEW_TERMS) else None
