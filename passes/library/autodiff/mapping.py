"""`vmap`: a loop over the examples. The `batch` pass then lifts matrix products out of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import DerivativeError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import element_type
from anfjit.ir.types.abstract import (
    NONE,
    Abstract,
    Array,
    Marker,
    Tuple,
    Union,
    members_of,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.autodiff.trees import shape_of, tree_map
from anfjit.passes.library.meta import S, dtype_of, kind, unrolled
from anfjit.passes.library.registry import compile_time, expands, macro


@compile_time
def _axes_of_items(axes: Any, count: int) -> tuple[Any, ...]:
    if not isinstance(axes, tuple):
        if axes is not None and not isinstance(axes, int | np.integer):
            raise DerivativeError(f"in_axes takes integers, None and tuples of these, not {axes!r}")
        return (axes,) * count
    if len(axes) != count:
        raise DerivativeError(f"in_axes has {len(axes)} items where the arguments have {count}")
    return axes


@compile_time
def _check_mappable(what: str, ndim: int, axis: int) -> None:
    if what != Kind.ARRAY or not -ndim <= axis < ndim:
        given = f"an array of {ndim} dimensions" if what == Kind.ARRAY else "a number"
        raise DerivativeError(
            f"cannot map over axis {axis} of {given}", hint="give it None in in_axes"
        )


@macro()
def _rebuilt(s: S, record: Node, items: Node) -> Node:
    assert isinstance(record.type, Tuple)
    return s.record(Kind.TUPLE, record.type.label, *s.items(items))


def _over_mapped(function: Any, tree: Any, axes: Any) -> Any:
    """`tree`, with `function(array, axis)` for each array that has an axis to map over."""
    if kind(tree) == Kind.TUPLE:
        own, items = _axes_of_items(axes, len(tree)), ()
        for position in unrolled(len(tree)):
            items += (_over_mapped(function, tree[position], own[position]),)  # type: ignore[assignment]
        return _rebuilt(tree, items)
    axis = _axes_of_items(axes, 1)[0]
    return tree if axis is None else tree_map(lambda leaf: function(leaf, axis), tree)


def _count(args: Any, axes: Any) -> int:
    found = np.full(1, -1)

    def note(array: Any, axis: int) -> None:
        _check_mappable(kind(array), np.ndim(array), axis)
        if found[0] >= 0 and found[0] != array.shape[axis]:
            raise ValueError(f"the mapped axes have the sizes {found[0]} and {array.shape[axis]}")
        found[0] = array.shape[axis]

    _over_mapped(note, args, axes)
    if found[0] < 0:
        raise ValueError("vmap needs at least one array to map over")
    known = _first_size(args, axes)
    return int(found[0]) if known is None else known


def _first_size(tree: Any, axes: Any) -> Any:
    """Of a mapped array that is not in a container, whose type may tell the size; or None."""
    size = None
    if kind(tree) == Kind.TUPLE:
        own = _axes_of_items(axes, len(tree))
        for position in unrolled(len(tree)):
            if size is None:
                size = _first_size(tree[position], own[position])
    elif kind(tree) == Kind.ARRAY and axes is not None:
        size = tree.shape[_axes_of_items(axes, 1)[0]]
    return size


@macro(keeps_unions=True)
def _unified(s: S, result: Node) -> Node:
    """A number that is an int for one example and a float for another is a float for all."""
    if isinstance(result.type, Tuple) and result.type.kind == Kind.TUPLE:
        return s.record(Kind.TUPLE, result.type.label, *(_unified(s, x) for x in s.items(result)))
    scalars = [scalar_of(member) for member in members_of(result.type)]
    if not isinstance(result.type, Union) or None in scalars:
        return result
    kinds: list[Any] = [x.dtype.type(0).item() if x.python else x.dtype for x in scalars if x]
    return s.call(prim.astype, result, np.result_type(*kinds))


@macro()
def _blank(s: S, call: Node, count: Node) -> Node:
    """The arrays for the results, if their type says all about them; and else None."""

    def is_fixed(own: Abstract) -> bool:
        if isinstance(own, Tuple):
            return own.kind == Kind.TUPLE and all(map(is_fixed, own.items))
        return (
            own.size is not None if isinstance(own, Array) else own == NONE or bool(scalar_of(own))
        )

    def allocate(own: Any) -> Node:
        if isinstance(own, Tuple):
            return s.record(Kind.TUPLE, own.label, *map(allocate, own.items))
        shape = s.pack(count, *(own.shape if isinstance(own, Array) else ()))
        return ValueNode(None) if own == NONE else s.call(np.empty, shape, element_type(own).dtype)

    result = s.region("example", lambda: s.call(call, s.emit(prim.mapped, count))).output.type
    return allocate(result) if is_fixed(result) else ValueNode(None)


def _put(outputs: Any, result: Any, index: int) -> None:
    def put(block: Any, leaf: Any) -> None:
        if block.shape[1:] != shape_of(leaf) or block.dtype != dtype_of(leaf):
            raise ValueError("the mapped function gives results of different shapes or dtypes")
        block[index] = leaf

    tree_map(put, outputs, result)


def _mapped(fn: Any, in_axes: Any, out_axes: Any, /, *args: Any, **kwargs: Any) -> Any:
    count = _count(args, in_axes)
    ordered = _over_mapped(lambda array, axis: np.moveaxis(array, axis, 0), args, in_axes)

    def call(index: int) -> Any:
        return _unified(
            fn(*_over_mapped(lambda array, _: array[index], ordered, in_axes), **kwargs)
        )

    outputs = _blank(call, count)
    if outputs is None:
        outputs = _collected(call, count)
    else:
        for index in range(count):
            _put(outputs, call(prim.mapped(index)), index)
    return _over_mapped(
        lambda array, axis: np.moveaxis(array, 0, axis) if axis else array, outputs, out_axes
    )


def _collected(call: Any, count: int) -> Any:
    """The first result shows how large the others are."""
    outputs = None
    for index in range(count):
        result = call(prim.mapped(index))
        if index == 0:
            outputs = tree_map(lambda x: np.empty((count,) + shape_of(x), dtype_of(x)), result)
        _put(outputs, result, index)
    if count == 0:
        raise ValueError("with no examples, the shapes of this function's results cannot be known")
    return _present(outputs)


@macro(keeps_unions=True)
def _present(s: S, value: Node) -> Node:
    if not isinstance(value.type, Union):
        return value
    return s.split([value], lambda one: s.unreachable() if one.type == NONE else one)


@expands(Marker("vmap"))
def vmap(fn: Any, in_axes: Any = 0, out_axes: Any = 0) -> Any:
    return prim.partial(_mapped, fn, in_axes, out_axes)


def aligned(batch: Any, ndim: int) -> Any:
    """A batch of examples, each of which is to broadcast as one of `ndim` dimensions."""
    return batch[(slice(None),) + (None,) * (ndim + 1 - batch.ndim)]


def rows_times_matrix(batch: Any, matrix: Any) -> Any:
    count, rows, inner = batch.shape
    flat = batch[:, 0] if rows == 1 else batch.reshape(count * rows, inner)
    return prim.reshape(prim.matmul(flat, matrix), count, rows, matrix.shape[1])


def matrix_times_columns(matrix: Any, batch: Any) -> Any:
    return np.swapaxes(rows_times_matrix(np.swapaxes(batch, 1, 2), matrix.T), 1, 2)
