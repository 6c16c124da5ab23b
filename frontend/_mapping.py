"""`vmap`."""

from __future__ import annotations

from typing import Any

from anfjit._transformed import transformed
from anfjit.ir.types.markers import recognised


def _frozen(axes: Any) -> Any:
    return tuple(map(_frozen, axes)) if isinstance(axes, list | tuple) else axes


@recognised
def vmap(fn: Any, in_axes: Any = 0, out_axes: Any = 0) -> Any:
    """The function that applies `fn` to each example along an axis, and stacks the results.

    in_axes: the axis to map over, or None to pass an argument whole; a tuple has one per argument
    out_axes: where the results have the mapped axis
    """
    return transformed(vmap, fn, fn, _frozen(in_axes), _frozen(out_axes))
